"""Redaction of JSON that passes through without a schema: unverified history and unknown keys."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Raw

from ebm_engine.errors import InputError
from ebm_engine.formats.documents.interpretml.reader import read_model
from ebm_engine.formats.documents.redaction.free_text import REDACTED, ValueRedactor
from ebm_engine.model import Model
from ebm_engine.parsing.identifiers import IdentifierKind, classify_labels, find_removed_identifiers
from ebm_engine.parsing.identifiers.headers import classify_header

#: The keys of an unverified edit that the dashboard displays.
_DISPLAYED_KEYS = ("summary", "reason", "author", "time")
#: The keys under which a stored selection, edit or axis holds values of its feature.
_VALUE_KEYS = ("categories", "slots", "spellings", "value", "low", "high", "cuts")


def redact_json(value: Any, redactor: ValueRedactor) -> Any:
    """Return the decoded JSON `value` with identifying strings, keys and numbers replaced."""
    match value:
        case str():
            return redactor.redact_text(value)
        case list():
            return [redact_json(item, redactor) for item in value]
        case dict():
            return {redactor.redact_text(key): redact_json(item, redactor) for key, item in value.items()}
        case int() | float() if redactor.is_identifying_number(value):
            return REDACTED
    return value


def redact_raw_json(text: Raw, redactor: ValueRedactor) -> Raw:
    return Raw(msgspec.json.encode(redact_json(msgspec.json.decode(text), redactor)))


def _iterate_json_nodes(value: Any) -> Iterator[Any]:
    yield value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _iterate_json_nodes(item)


def register_unverified_identifiers(
    history: dict[str, Raw], current: Model, redactor: ValueRedactor
) -> dict[str, IdentifierKind]:
    """Register with `redactor` the values of the identifying features in the unverified `history`.

    Only features that the model `current` does not use are registered. Return their identifier kinds by feature
    name.
    """
    kinds: dict[str, IdentifierKind] = {}
    source = msgspec.json.decode(history.get("initial_ebm", b"null"))
    if isinstance(source, dict) and isinstance(terms := source.pop("terms", None), list):
        # An unreadable initial model gives no evidence; the edits below still may.
        with suppress(InputError):
            initial = read_model(source, terms)
            kinds = find_removed_identifiers(initial, current)
            for name, kind in kinds.items():
                redactor.add_feature(initial, name, kind)
    values_by_feature = defaultdict[str, list[Any]](list)
    for node in _iterate_json_nodes(msgspec.json.decode(history.get("edits", b"null"))):
        feature = node.get("feature") if isinstance(node, dict) else None
        if isinstance(feature, str) and not current.get_feature_terms(feature):
            values_by_feature[feature] += _iterate_json_nodes([node.get(key) for key in _VALUE_KEYS])
    for name, values in values_by_feature.items():
        labels = sorted({value for value in values if isinstance(value, str)})
        if edit_kind := kinds.get(name) or classify_labels(name, labels, None) or classify_header(name).kind:
            kinds[name] = edit_kind
            redactor.add_labels(labels, edit_kind)
            redactor.add_numbers(value for value in values if isinstance(value, int | float))
    return kinds


def redact_unverified_history(history: dict[str, Raw], redactor: ValueRedactor) -> dict[str, Raw]:
    """Reduce `history` to the redacted descriptions of its edits, without its initial model and results."""
    edits = msgspec.json.decode(history.get("edits", b"[]"))
    descriptions = [
        {key: edit[key] for key in _DISPLAYED_KEYS if key in edit} or edit if isinstance(edit, dict) else edit
        for edit in (edits if isinstance(edits, list) else [edits])
    ]
    return {"edits": Raw(msgspec.json.encode(redact_json(descriptions, redactor)))}
