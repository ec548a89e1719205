"""GAM Changer's three kinds of file: a model, a sample of rows, and a document with both and a history."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from ebm_engine.editing.history import Entry
from ebm_engine.errors import InputError
from ebm_engine.formats.documents.gamchanger.history import HistoryStep, read_history
from ebm_engine.formats.documents.gamchanger.model import ModelRecord, read_model
from ebm_engine.model import Model

_FORMAT_NOTICES = (
    "GAM Changer's format has no scores for missing or unseen values, so here they score 0, the average.",
    "GAM Changer's format rounds scores to four decimals and has no bags, so predictions may differ slightly "
    "from the trained model's, and there is no spread for a single case.",
)
_NO_CLASS_NAMES_NOTICE = (
    "GAM Changer's format has no class names, so they are 0 and 1; scores are log-odds of 1."
)
_NO_LINK_NOTICE = (
    "GAM Changer's format does not record the link, so the summed score is taken as the prediction. For a "
    "model trained with a log link, such as a Poisson model, it is the logarithm of the prediction."
)
_NO_PAIR_WEIGHTS_NOTICE = (
    "GAM Changer's format has no counts for the cells of a pair, so they are estimated as if its two "
    "features were unrelated."
)


class ImportedModel(NamedTuple):
    model: Model
    original: Model
    entries: tuple[Entry, ...]
    notices: tuple[str, ...]


class _Document(Struct, rename="camel"):
    model_data: ModelRecord
    history_list: list[HistoryStep] = []


def is_sample(top_level: Mapping[str, Any]) -> bool:
    return "featureNames" in top_level and "samples" in top_level


def is_gamchanger_file(top_level: Mapping[str, Any]) -> bool:
    """Return whether `top_level` has the keys of a GAM Changer model, sample or document."""
    return "ebm" not in top_level and (
        "modelData" in top_level or is_sample(top_level) or {"features", "intercept"} <= set(top_level)
    )


@contextmanager
def translate_read_errors() -> Iterator[None]:
    try:
        yield
    except (msgspec.DecodeError, ValueError) as error:
        cause = error if isinstance(error, InputError) else f"it is malformed ({error})"
        raise InputError(f"This GAM Changer file cannot be read: {cause}; export it again.") from error


def import_model(top_level: Mapping[str, Any]) -> ImportedModel:
    """Import a GAM Changer model or document from its top-level object, ignoring any sample rows."""
    if is_sample(top_level):
        raise InputError(
            "This is a GAM Changer sample, which holds rows and no model; attach it as the table."
        )
    with translate_read_errors():
        source = top_level if "modelData" in top_level else {"modelData": top_level}
        document = msgspec.json.decode(msgspec.json.encode(source), type=_Document)
        original = read_model(document.model_data)
        model, entries = read_history(document.history_list, original)
    notices = [*_FORMAT_NOTICES, _NO_CLASS_NAMES_NOTICE if model.is_classifier else _NO_LINK_NOTICE]
    notices += [_NO_PAIR_WEIGHTS_NOTICE] * any(len(term.axes) > 1 for term in model.terms)
    return ImportedModel(model, original, entries, tuple(notices))
