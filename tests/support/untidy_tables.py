"""Seeded, inconsistently formatted data files for `build_model`, with the values that they should parse to."""

from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from msgspec.structs import replace
from pyarrow import parquet

from ebm_engine.model import CategoricalAxis, ContinuousAxis
from tests.support.factories import GRADES, generate_model

ROW_COUNT = 120
FILE_FORMATS = ["comma", "semicolon", "parquet"]
COLOURS = ["rot", "grün", "weiß", "not stated"]
#: The labels of "grade" in models for the seeds 4 to 7.
NUMERIC_GRADES = ["0.1", "2.5", "3"]
#: "y" is in thousands, so that its values can have a thousands separator.
Y_SCALE = 1000
MISSING_TOKENS = ["", "NA", "n/a", "?", " ", "NULL", "NaN"]
PADDINGS = ["{}", "{}", " {}", "{} ", "{}\u00a0", "\u202f{}  "]


class UntidyTable(NamedTuple):
    path: Path
    #: The file's raw values, column names and types, as a database would load them.
    stored: pd.DataFrame
    #: The same rows, parsed, with the model's feature names and category labels.
    clean: pd.DataFrame


def build_model(seed):
    """Build a model with non-ASCII labels. `seed` % 4 selects regression, log link, binary or multiclass."""
    model = generate_model(seed)

    def convert_axis(axis):
        if axis.feature == "y":
            return ContinuousAxis("y", axis.cuts * Y_SCALE)
        labels = {"colour": COLOURS, "grade": get_grades(seed)}.get(axis.feature)
        return axis if labels is None else CategoricalAxis.from_labels(axis.feature, labels)

    return replace(
        model,
        features=tuple(
            replace(feature, bounds=(0.0, 10.0 * Y_SCALE)) if feature.name == "y" else feature
            for feature in model.features
        ),
        terms=tuple(replace(term, axes=tuple(map(convert_axis, term.axes))) for term in model.terms),
    )


def get_grades(seed):
    return NUMERIC_GRADES if seed // 4 % 2 else GRADES


def _generate_clean_rows(rng, grades):
    def sample_values(values):
        return rng.choice(np.array([*values, None], dtype=object), ROW_COUNT)

    return pd.DataFrame(
        {
            "x": sample_values(np.arange(-2, 44, 3) / 4).astype(float),
            "y": sample_values(np.arange(0, 44, 3) * Y_SCALE / 4).astype(float),
            "colour": sample_values([*COLOURS, "pink"]),
            "grade": sample_values([*grades, "7"]),
        }
    )


def _format_values(rng, values, format_value):
    return [
        str(rng.choice(MISSING_TOKENS))
        if pd.isna(value)
        else rng.choice(PADDINGS).format(format_value(value))
        for value in values
    ]


def _generate_texts(rng, clean, decimal_separator):
    group_separator = rng.choice(["," if decimal_separator == "." else ".", " ", "\u00a0", "'"])
    separators = str.maketrans({".": decimal_separator, ",": group_separator})
    unit_template = rng.choice(["{}", "${}", "{} €"])

    def format_label(label):
        if label[0].isdigit():
            return f"{float(label):.{rng.integers(1, 3)}f}".translate(separators)
        return rng.choice([str, str.upper, str.title, lambda text: text.replace(" ", "\u00a0 ")])(label)

    def format_amount(value):
        return unit_template.format(f"{value:,.{rng.choice([0, 2])}f}".translate(separators))

    formatters = {
        "x": lambda value: f"{value:{rng.choice(['g', '+.2f', '.4e'])}}".translate(separators),
        "y": format_amount,
        "colour": format_label,
        "grade": format_label,
    }
    return pd.DataFrame({name: _format_values(rng, clean[name], formatters[name]) for name in clean})


def _convert_to_decimals(values):
    decimals = [None if pd.isna(value) else Decimal(f"{float(value):.2f}") for value in values]
    return pd.array(decimals, pd.ArrowDtype(pa.decimal128(9, 2)))


def write_untidy_table(directory, seed, file_format):
    """Write a table for `build_model(seed)` in one of FILE_FORMATS."""
    rng, grades = np.random.default_rng([seed, FILE_FORMATS.index(file_format)]), get_grades(seed)
    clean = _generate_clean_rows(rng, grades)
    stored = _generate_texts(rng, clean, "," if file_format == "semicolon" else ".")
    if file_format == "parquet":
        stored["x"], stored["y"] = clean["x"].astype(np.float32), _convert_to_decimals(clean["y"])
        if grades == NUMERIC_GRADES:
            grade = clean["grade"].astype(np.float32)
            stored["grade"] = grade if seed % 2 else _convert_to_decimals(grade)
    stored = stored.rename(columns={"x": "X", "colour": "Colour"}).assign(id=range(ROW_COUNT))
    path = directory / ("cases.parquet" if file_format == "parquet" else "cases.csv")
    if file_format == "parquet":
        parquet.write_table(pa.Table.from_pandas(stored).replace_schema_metadata(), path)
    else:
        stored.to_csv(path, sep=";" if file_format == "semicolon" else ",", index=False)
    return UntidyTable(path, stored, clean)
