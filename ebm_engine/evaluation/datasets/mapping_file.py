"""The mapping file: how a table's columns and values are read for a model, for reuse on other tables."""

import json
import os
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.binding import Binding, validate_mappings
from ebm_engine.file_io import open_atomic_writer
from ebm_engine.formatting import format_list
from ebm_engine.model import Model
from ebm_engine.parsing.column_mapping import ColumnMapping
from ebm_engine.parsing.headers import build_header_matcher

FORMAT_NAME, FORMAT_VERSION = "ebm-workbench-mappings", 1
_ROLE_FIELDS = ("weight", "exposure", "offset", "group", "date", "identifier")


class MappingFile(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """The settings of a `Binding` that describe a table's layout. Each field is that of `Binding` with its name."""

    format: str
    version: int
    columns: dict[str, str] = {}
    mappings: dict[str, ColumnMapping] = {}
    decimal_separators: dict[str, Literal[".", ","]] = {}
    unreadable_as_missing: bool = False
    target: str | None = None
    outcome_classes: dict[str, str] = {}
    outcome_mapping: ColumnMapping | None = None
    weight: str | None = None
    exposure: str | None = None
    offset: str | None = None
    group: str | None = None
    date: str | None = None
    identifier: str | None = None

    @property
    def column_names(self) -> list[str]:
        """The names of all columns that the file refers to."""
        role_columns = (getattr(self, field) for field in ("target", *_ROLE_FIELDS))
        return list(dict.fromkeys(filter(None, (*self.columns.values(), *role_columns))))


def build_mapping_file(binding: Binding) -> MappingFile:
    """Extract the reusable settings of `binding`. The result has no table values other than the mapped codes."""
    columns = {feature: column for feature, column in binding.columns.items() if column is not None}
    return MappingFile(
        format=FORMAT_NAME,
        version=FORMAT_VERSION,
        columns=columns,
        mappings={feature: mapping for feature, mapping in binding.mappings.items() if feature in columns},
        decimal_separators=binding.decimal_separators,
        unreadable_as_missing=binding.unreadable_as_missing,
        target=binding.target,
        outcome_classes=binding.outcome_classes,
        outcome_mapping=binding.outcome_mappings.get(binding.target or ""),
        **{field: getattr(binding, field) for field in _ROLE_FIELDS},
    )


def encode_mapping_file(binding: Binding) -> bytes:
    """Encode the reusable settings of `binding` as indented JSON."""
    return msgspec.json.format(msgspec.json.encode(build_mapping_file(binding))) + b"\n"


def write_mapping_file(binding: Binding, path: str | os.PathLike[str]) -> None:
    """Write the reusable settings of `binding` to the JSON file `path`.

    Parameters
    ----------
    binding : Binding
        Its columns, mappings, decimal separators, outcome classes and role columns are written.
    path : str or path-like
        The output file, which is replaced atomically.
    """
    with open_atomic_writer(Path(path)) as file:
        file.write(encode_mapping_file(binding))


def _build_json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if duplicates := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
        raise ValueError(f"the key {format_list(duplicates)} occurs twice in one object")
    return dict(pairs)


def decode_mapping_file(content: bytes, file_name: str) -> MappingFile:
    """Decode the `content` of a mapping file, or raise an InputError that names `file_name`."""
    try:
        # Numbers stay text, so that a code can be written as -9 or as "-9".
        document = json.loads(content, parse_int=str, parse_float=str, object_pairs_hook=_build_json_object)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"'{file_name}' is not a mapping file, because it is not valid JSON: {error}."
        ) from error
    if not isinstance(document, dict) or document.get("format") != FORMAT_NAME:
        raise InputError(
            f'\'{file_name}\' is not a mapping file: it lacks "format": "{FORMAT_NAME}". '
            "Download one from a dataset's match report."
        )
    if str(document.get("version", FORMAT_VERSION)).removesuffix(".0") != str(FORMAT_VERSION):
        raise InputError(
            f"'{file_name}' is a mapping file of version {document['version']}, and this release reads version "
            f"{FORMAT_VERSION}. Upgrade EBM Workbench."
        )
    try:
        return msgspec.convert(document, MappingFile, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"The mapping file '{file_name}' is invalid: {error}.") from error


def read_mapping_file(path: str | os.PathLike[str]) -> MappingFile:
    """Read a mapping file.

    Parameters
    ----------
    path : str or path-like
        A file from `write_mapping_file` or from the match report.

    Returns
    -------
    MappingFile
        The argument for `apply_mapping_file`.

    Raises
    ------
    InputError
        If the file is of another kind or is invalid.
    """
    return decode_mapping_file(Path(path).read_bytes(), Path(path).name)


def _validate_model(model: Model, mapping_file: MappingFile) -> None:
    """Raise InputError if `mapping_file` is for another model. That of a model with a few more features is valid."""
    names = dict.fromkeys([*mapping_file.columns, *mapping_file.mappings])
    features = [feature.name for feature in model.features]
    unknown_names = [name for name in names if name not in features]
    if 2 * len(unknown_names) > len(names) or any(
        name in mapping_file.mappings or mapping_file.columns[name] != name for name in unknown_names
    ):
        raise InputError(
            f"The mappings are for another model: this one has no feature {format_list(unknown_names)}; "
            f"it has {format_list(features)}."
        )
    if unknown_classes := sorted(set(mapping_file.outcome_classes.values()) - set(model.class_names)):
        raise InputError(
            f"The mappings are for another model: this one has no class {format_list(unknown_classes)}."
        )


def _copy_settings(mapping_file: MappingFile, binding: Binding, column_names: Collection[str]) -> Binding:
    """Copy to `binding` each setting of `mapping_file` whose column is one of `column_names`."""
    match_column = build_header_matcher(column_names)
    columns = {
        feature: column
        for feature, name in mapping_file.columns.items()
        if feature in binding.columns and (column := match_column(name))
    }
    mappings = {
        feature: mapping
        for feature, mapping in mapping_file.mappings.items()
        if feature in columns or feature not in mapping_file.columns
    }
    separators = {
        column: separator
        for name, separator in mapping_file.decimal_separators.items()
        if (column := match_column(name))
    }
    role_columns: dict[str, Any] = {
        field: column
        for field in _ROLE_FIELDS
        if (name := getattr(mapping_file, field)) and (column := match_column(name))
    }
    outcome_mappings = dict(binding.outcome_mappings)
    if mapping_file.outcome_mapping and (target := match_column(mapping_file.target or "") or None):
        outcome_mappings[target] = mapping_file.outcome_mapping
    # A mapping describes one column, so it is dropped when its feature gets another.
    retained_mappings = {
        feature: mapping
        for feature, mapping in binding.mappings.items()
        if columns.get(feature) in (None, binding.columns.get(feature))
    }
    return replace(
        binding,
        columns=binding.columns | columns,
        mappings=retained_mappings | mappings,
        outcome_mappings=outcome_mappings,
        decimal_separators=binding.decimal_separators | separators,
        unreadable_as_missing=binding.unreadable_as_missing or mapping_file.unreadable_as_missing,
        **role_columns,
    )


def apply_mapping_file(
    model: Model, mapping_file: MappingFile, binding: Binding, column_names: Collection[str]
) -> Binding:
    """Return a copy of a binding with the settings of a mapping file.

    Parameters
    ----------
    model : Model
        The model to evaluate.
    mapping_file : MappingFile
        The result of `read_mapping_file`.
    binding : Binding
        The result of `propose_binding`. It keeps the settings that the file does not have.
    column_names : collection of str
        The table's columns. An outcome, weight or other role column that is not among them is skipped.

    Returns
    -------
    Binding

    Raises
    ------
    InputError
        If the file is for another model, or the table lacks a column that the file renames.
    """
    _validate_model(model, mapping_file)
    match_column = build_header_matcher(column_names)
    if absent_columns := [
        name
        for feature, name in mapping_file.columns.items()
        if match_column(name) is None and name != feature
    ]:
        raise InputError(
            f"The mappings are for another table layout: this table has no column {format_list(absent_columns)}."
        )
    binding = _copy_settings(mapping_file, binding, column_names)
    if mapping_file.target and (target := match_column(mapping_file.target)):
        inferred_classes = binding.outcome_classes if target == binding.target else {}
        outcome_classes = mapping_file.outcome_classes or inferred_classes
        binding = replace(binding, target=target, outcome_classes=outcome_classes, target_candidates=())
    validate_mappings(model, binding)
    return binding


def inherit_mappings(binding: Binding, previous: Binding, column_names: Collection[str]) -> Binding:
    """Copy the settings of a replaced table's binding, `previous`, to `binding`, that of its replacement.

    The feature columns, mappings, decimal separators and role columns are copied if their column is one of
    `column_names`. The outcome column and its classes are not, because the replacement may contradict them.
    """
    return _copy_settings(build_mapping_file(previous), binding, column_names)
