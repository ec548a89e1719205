"""Data dictionaries: tables that give the display names, units, labels and reference ranges of features."""

import html
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from msgspec import Struct
from msgspec.structs import replace

from ebm_engine.editing.feature_descriptions import (
    DescribeFeatures,
    FeatureDescription,
    describe_feature,
    list_categories,
)
from ebm_engine.errors import InputError
from ebm_engine.formats.exports.predictions_csv import escape_formula, format_csv_line
from ebm_engine.formats.tables.reader import read_table
from ebm_engine.formatting import format_list
from ebm_engine.model import Feature, Model
from ebm_engine.model.columns import format_label
from ebm_engine.model.labels import find_title_conflicts, format_reference_range, normalize_title
from ebm_engine.model.text_values.normalization import is_missing_token
from ebm_engine.parsing.descriptions import (
    find_unit_in_note,
    format_labels,
    parse_labels,
    parse_range_bound,
    parse_reference_range,
)
from ebm_engine.parsing.headers import build_header_matcher

#: The text of one row, keyed by the roles in `_HEADERS`.
type _Row = dict[str, str]

#: The headers of each role, in order of preference. "Min" and "Max" are validation limits, so they are not listed.
_HEADERS = {
    "variable": "Variable / Field Name;Variable;Variable name;Feature;Feature name;Column;Column name;"
    "Field name;Field;Name",
    "display_name": "Display name;Field Label;Variable label;Label;Title;Name;Description",
    "unit": "Unit;Units;Unit of measure;Unit of measurement;Units of measure;UoM",
    "choices": "Choices, Calculations, OR Slider Labels;select_choices_or_calculations",
    "labels": "Labels;Category labels;Value labels;Choices;Categories;Coding;Codes;Values;Levels",
    "code": "Code;Value;Category;Level",
    "code_label": "Value label;Code label;Category label;Meaning",
    "range": "Reference range;Normal range;Reference interval;Ref range;Normal values",
    "low": "Reference low;Reference min;Ref low;Normal low;Normal min;Lower limit of normal;LLN",
    "high": "Reference high;Reference max;Ref high;Normal high;Normal max;Upper limit of normal;ULN",
    "type": "Field Type",
    "note": "Field Note",
}
_LABELS_BY_FIELD_TYPE = {"yesno": [("0", "No"), ("1", "Yes")], "truefalse": [("0", "False"), ("1", "True")]}
_HTML_TAG = re.compile(
    r"</?(?:(?P<block>br|p|div|h[1-6]|li|ul|ol|td|tr|table|tbody|hr|center)|span|font|b|i|u|a|em|strong|su[bp]|img|small)"
    r"(?:\s+[\w-]+=[^<>]*)?\s*/?>",
    re.IGNORECASE,
)
_MAX_TEMPLATE_CATEGORIES = 30


class DataDictionary(Struct, frozen=True):
    """A data dictionary, matched to the features of a model.

    Attributes
    ----------
    edit : DescribeFeatures
        The edit that applies every usable entry.
    unmatched_rows : tuple of str
        The variables that match no feature.
    unlisted_features : tuple of str
        The features that no row describes.
    warnings : tuple of str
        One message for each entry that is unusable or doubtful.
    unused_columns : tuple of str
        The headers of the columns that were not read.
    """

    edit: DescribeFeatures
    unmatched_rows: tuple[str, ...]
    unlisted_features: tuple[str, ...]
    warnings: tuple[str, ...]
    unused_columns: tuple[str, ...]


def _strip_html(text: str) -> str:
    return " ".join(html.unescape(_HTML_TAG.sub(lambda tag: " " if tag["block"] else "", text)).split())


def _read_cell(value: Any) -> str:
    """Return the text of a cell, without the apostrophe that `escape_formula` adds."""
    text = "" if pd.isna(value) else format_label(value).strip()
    return text[1:] if text and escape_formula(text[1:]) == text else text


def _assign_columns(frame: pd.DataFrame) -> dict[str, str]:
    """Return the column of `frame` for each role that it has."""
    unassigned = {re.sub(r"[\W_]", "", column.casefold()): column for column in frame.columns[::-1]}
    columns = {}
    for role, headers in _HEADERS.items():
        keys = (re.sub(r"[\W_]", "", header.casefold()) for header in headers.split(";"))
        if key := next((key for key in keys if key in unassigned), None):
            columns[role] = unassigned.pop(key)
    if "variable" not in columns or len(columns) < 2:
        raise InputError(
            "A data dictionary needs a column 'Variable' and one of 'Display name', 'Unit', 'Labels' or "
            f"'Reference range'. This table has {format_list(frame.columns)}."
        )
    # In a table with one row per code, a plain "Label" column belongs to the code.
    if "code" in columns and "code_label" not in columns and "display_name" in columns:
        columns["code_label"] = columns["display_name"]
    return columns


def _group_rows(frame: pd.DataFrame, columns: dict[str, str]) -> dict[str, list[_Row]]:
    """Group the rows by variable. A row that has a code but no variable continues the previous row."""
    rows_by_variable: dict[str, list[_Row]] = {}
    variable = ""
    for values in frame[list(columns.values())].itertuples(index=False):
        row = dict.fromkeys(_HEADERS, "") | dict(zip(columns, map(_read_cell, values), strict=True))
        row |= {role: "" for role in ("labels", "range", "low", "high") if is_missing_token(row[role])}
        row["unit"] = "" if row["unit"].casefold() in ("na", "n/a", "none") else row["unit"]
        if row["code"] and columns.get("code_label") == columns.get("display_name"):
            row["display_name"] = ""
        variable = row["variable"] or (variable if row["code"] else "")
        if variable:
            rows_by_variable.setdefault(variable, []).append(row)
    return rows_by_variable


def _iterate_checkbox_rows(variable: str, row: _Row) -> Iterator[tuple[str, _Row]]:
    """Yield the name and row of each column `variable___code` that REDCap exports for a checkbox field."""
    for code, label in parse_labels(row["choices"], is_redcap=True):
        title = f"{_strip_html(row['display_name']).rstrip(':') or variable}: {label}"
        column_row = dict.fromkeys(_HEADERS, "") | {"display_name": title, "type": "yesno"}
        yield f"{variable}___{re.sub(r'\W', '_', code.lower())}", column_row


def _get_text(rows: list[_Row], role: str) -> str:
    texts = list(dict.fromkeys(row[role] for row in rows if row[role]))
    if len(texts) > 1:
        raise InputError(f"Its rows disagree: {format_list(texts)}.")
    return texts[0] if texts else ""


def _read_display_name(model: Model, feature: Feature, rows: list[_Row]) -> dict[str, object]:
    return {"display_name": _strip_html(_get_text(rows, "display_name")).rstrip(": ") or None}


def _read_unit(model: Model, feature: Feature, rows: list[_Row]) -> dict[str, object]:
    unit, note = _strip_html(_get_text(rows, "unit")).strip("-–—"), _strip_html(_get_text(rows, "note"))
    if unit or not note or feature.kind != "continuous" or _get_text(rows, "type") in _LABELS_BY_FIELD_TYPE:
        return {"unit": unit or None}
    if (note_unit := find_unit_in_note(note)) is None:
        raise InputError(f"The field note '{note[:60]}' is not a known unit, so it is not used.")
    return {"unit": note_unit}


def _read_labels(model: Model, feature: Feature, rows: list[_Row]) -> dict[str, object]:
    field_type = _get_text(rows, "type").lower()
    choices = "" if field_type in ("calc", "slider", "sql", "text") else _get_text(rows, "choices")
    pairs = [
        *_LABELS_BY_FIELD_TYPE.get(field_type, parse_labels(choices, is_redcap=True)),
        *parse_labels(_get_text(rows, "labels")),
        *((row["code"], row["code_label"]) for row in rows if row["code"]),
    ]
    if not (labels := [(code, _strip_html(label)) for code, label in pairs if label]):
        return {}
    categories = list_categories(model, feature.name)
    described = describe_feature(model, FeatureDescription(feature.name, labels=tuple(labels)))
    if categories and described.labels.keys().isdisjoint(categories):
        if set(map(normalize_title, categories)) <= {normalize_title(label) for _, label in labels}:
            return {}
        raise InputError(f"None of its codes is among the model's categories, {format_list(categories)}.")
    return {"labels": tuple(labels)}


def _read_reference_range(model: Model, feature: Feature, rows: list[_Row]) -> dict[str, object]:
    bounds, unit = parse_reference_range(_get_text(rows, "range"))
    if bounds == (None, None):
        bounds = parse_range_bound(_get_text(rows, "low")), parse_range_bound(_get_text(rows, "high"))
    stated_unit = _get_text(rows, "unit") or feature.unit
    if unit and stated_unit and normalize_title(unit) != normalize_title(stated_unit):
        raise InputError(f"Its reference range is in {unit}, but its unit is {stated_unit}.")
    unit_field = {"unit": unit} if unit and not stated_unit else {}
    return {} if bounds == (None, None) else {"reference_range": bounds, **unit_field}


def _build_description(
    model: Model, feature: Feature, rows: list[_Row], warnings: list[str]
) -> FeatureDescription:
    """Build the description of `feature`. Each unusable entry is omitted, and explained in `warnings`."""
    description = FeatureDescription(feature.name)
    for read_fields in (_read_display_name, _read_unit, _read_labels, _read_reference_range):
        try:
            candidate = replace(description, **read_fields(model, feature, rows))
            describe_feature(model, candidate)
            description = candidate
        except InputError as error:
            warnings.append(f"{feature.name}: {error}")
    labels = describe_feature(model, description).labels if description.labels else {}
    if labels and (
        unlabelled := [code for code in list_categories(model, feature.name) if code not in labels]
    ):
        warnings.append(f"{feature.name}: There is no label for {format_list(unlabelled)}.")
    low, high = description.reference_range or (None, None)
    if feature.bounds and (
        (low is not None and low > feature.bounds[1]) or (high is not None and high < feature.bounds[0])
    ):
        warnings.append(f"{feature.name}: No training value is in its reference range; check the unit.")
    return description


def _drop_conflicting_names(
    model: Model, descriptions: dict[str, FeatureDescription], warnings: list[str]
) -> None:
    """Remove from `descriptions` each display name that would be the title of two features."""
    while conflicts := find_title_conflicts(
        model.features,
        [
            describe_feature(model, descriptions.get(f.name, FeatureDescription(f.name)))
            for f in model.features
        ],
    ):
        for name, (feature, other) in {pair[0].name: pair for pair in conflicts}.items():
            descriptions[name] = replace(descriptions[name], display_name=None)
            warnings.append(
                f"{name}: The name '{feature.title}' is not used: '{other.name}' would have it too."
            )


def read_dictionary(path: str | os.PathLike[str], model: Model, name: str | None = None) -> DataDictionary:
    """Read a data dictionary, REDCap's included, and match its rows to the features of a model.

    Parameters
    ----------
    path : str or path-like
        A file in any format that `read_table` supports. An empty cell keeps the feature's current value.
    model : Model
        The model to describe. It is not modified.
    name : str, optional
        The name of the dictionary in the history; by default the file's name.

    Returns
    -------
    DataDictionary
        The edit to apply, and the rows and entries that it omits.

    Raises
    ------
    InputError
        If the file is not a table with the columns of a data dictionary.
    """
    frame = read_table(path, list(dict.fromkeys(";".join(_HEADERS.values()).split(";"))))
    columns = _assign_columns(frame)
    # A doubtful footer that the reader kept needs no notice: it is either a feature or an unmatched row.
    warnings = [notice for notice in frame.attrs.get("notices", ()) if "read as a case" not in notice]
    match_feature = build_header_matcher(feature.name for feature in model.features)
    rows_by_feature: dict[str, list[_Row]] = {}
    unmatched_rows = []
    for variable, rows in _group_rows(frame, columns).items():
        candidates = [(variable, row) for row in rows]
        if rows[0]["type"].lower() == "checkbox":
            try:
                checkbox_rows = list(_iterate_checkbox_rows(variable, rows[0]))
            except InputError as error:
                warnings.append(f"{variable}: {error}")
                checkbox_rows = []
            # `match_feature` ignores underscores, so it would match "race___1" to another variable "race_1".
            candidates += [item for item in checkbox_rows if "___" in (match_feature(item[0]) or "")]
        matches = [(feature_name, row) for text, row in candidates if (feature_name := match_feature(text))]
        for feature_name, row in matches:
            rows_by_feature.setdefault(feature_name, []).append(row)
        unmatched_rows += [variable] * (not matches)
    descriptions = {
        feature_name: _build_description(model, model.get_feature(feature_name), rows, warnings)
        for feature_name, rows in rows_by_feature.items()
    }
    _drop_conflicting_names(model, descriptions, warnings)
    changed = (item for item in descriptions.values() if describe_feature(model, item) not in model.features)
    return DataDictionary(
        DescribeFeatures(descriptions=tuple(changed), source=name or Path(path).name),
        tuple(unmatched_rows),
        tuple(feature.name for feature in model.features if feature.name not in descriptions),
        tuple(warnings),
        tuple(column for column in frame.columns if column not in columns.values()),
    )


def encode_dictionary_template(model: Model) -> bytes:
    """Encode a CSV data dictionary with a row for each feature of `model`, filled with what is already set."""
    lines = [["Variable", "Display name", "Unit", "Labels", "Reference range"]]
    for feature in model.features:
        is_flag = feature.bounds == (0, 1) and feature.n_unique == 2
        codes = ["0", "1"] if is_flag else list_categories(model, feature.name)
        # `parse_labels` could not read a code that contains a separator.
        codes = [code for code in codes if code.strip() and not re.search(r"\s[|=]\s|\n", f" {code} ")]
        labels = (
            dict.fromkeys(codes if 1 < len(codes) <= _MAX_TEMPLATE_CATEGORIES else (), "") | feature.labels
        )
        reference_range = format_reference_range(feature.reference_range)
        lines.append(
            [feature.name, feature.display_name, feature.unit, format_labels(labels), reference_range]
        )
    return "".join(f"{format_csv_line(line)}\r\n" for line in lines).encode("utf-8-sig")
