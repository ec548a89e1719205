"""The sample rows of a GAM Changer file as a table."""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
import pandas as pd
from msgspec import Struct

from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.binding import TARGET_ATTRIBUTE
from ebm_engine.formats.documents import json_streaming
from ebm_engine.formats.documents.gamchanger.model import CODES_KEY
from ebm_engine.formats.documents.gamchanger.reader import (
    import_model,
    is_gamchanger_file,
    is_sample,
    translate_read_errors,
)
from ebm_engine.formats.documents.json_text import transcode_to_utf8
from ebm_engine.formats.tables.layout.header_detection import NO_ROWS_MESSAGE, deduplicate_column_names
from ebm_engine.formats.tables.limits import check_table_size
from ebm_engine.model import CategoricalAxis, Model
from ebm_engine.model.columns import format_label
from ebm_engine.model.text_values.normalization import build_category_matcher
from ebm_engine.parsing.mismatches import NOTICES_KEY

MAX_SAMPLE_VALUES = 20_000_000


class _Sample(Struct, rename="camel"):
    feature_names: list[str]
    feature_types: list[str]
    samples: list[list[float | str | None]]
    labels: list[float | str | bool | None] = []


class _SampleDocument(Struct, rename="camel"):
    sample_data: _Sample | None = None


def _decode_top_level(data: bytes) -> Mapping[str, Any]:
    try:
        return msgspec.json.decode(transcode_to_utf8(data), type=dict[str, msgspec.Raw])
    except msgspec.ValidationError:
        return {}
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"This file is not valid JSON ({error}); export it again.") from error


def parse_sample_table(data: bytes, model: Model | None = None) -> pd.DataFrame | None:
    """Parse the rows in `data`, the contents of a GAM Changer sample or document, into a data frame.

    Category codes are replaced by their labels, and the target, if any, is the last column. A document includes the
    model that defines the labels. A sample does not, so it requires `model`. Return None for any other JSON file, and
    for a document without sample data.
    """
    top_level = _decode_top_level(data)
    if not is_gamchanger_file(top_level):
        return None
    value_count, container_count, _ = json_streaming.measure_json(np.frombuffer(data, dtype=np.uint8))
    if value_count + container_count > MAX_SAMPLE_VALUES:
        raise InputError(f"This sample is over the limit of {MAX_SAMPLE_VALUES:,} numbers; attach it as CSV.")
    with translate_read_errors():
        source = {"sampleData": top_level} if is_sample(top_level) else top_level
        sample = msgspec.json.decode(msgspec.json.encode(source), type=_SampleDocument).sample_data
    if sample is None:
        return None
    if "modelData" in top_level:
        model = import_model(top_level).original
    if model is None:
        raise InputError("A GAM Changer sample holds codes for its categories; open it with its model.")
    return _build_sample_frame(sample, model)


def _map_codes_to_labels(model: Model, name: str) -> dict[str, str]:
    """Return the category labels of the feature `name` by their GAM Changer code."""
    axes = [
        term.get_axis(name) for term in sorted(model.get_feature_terms(name), key=lambda term: len(term.axes))
    ]
    if not axes or not isinstance(axes[0], CategoricalAxis):
        return {}
    stored_codes = model.get_feature(name).extras.get(CODES_KEY)
    default_codes = {str(default_code): slot[0] for default_code, slot in enumerate(axes[0].slots, 1)}
    return (
        {str(code): str(label) for code, label in stored_codes.items()}
        if isinstance(stored_codes, dict)
        else default_codes
    )


def _decode_categories(codes: pd.Series, labels_by_code: dict[str, str]) -> pd.Series:
    match_code = build_category_matcher(labels_by_code)
    labels = {
        code: labels_by_code.get(match_code(format_label(code)) or "", f"code {format_label(code)}")
        for code in codes.dropna().unique()
    }
    return codes.map(labels).astype("string")


def _build_sample_frame(sample: _Sample, model: Model) -> pd.DataFrame:
    column_count = len(sample.feature_names)
    if not sample.samples or not column_count:
        raise InputError(NO_ROWS_MESSAGE)
    check_table_size(len(sample.samples), column_count)
    if {len(sample.feature_types), *map(len, sample.samples)} != {column_count}:
        raise InputError("The rows of this GAM Changer sample do not fit its columns; export it again.")
    *names, target = deduplicate_column_names([*sample.feature_names, "label"], ())
    frame = pd.DataFrame(sample.samples, columns=names)
    for name, feature, feature_type in zip(names, sample.feature_names, sample.feature_types, strict=True):
        if feature_type == "categorical":
            frame[name] = _decode_categories(frame[name], _map_codes_to_labels(model, feature))
    frame = frame.copy()
    notices = ["GAM Changer leaves rows with a missing value out of its samples."]
    if len(sample.labels) == len(frame):
        frame[target] = sample.labels
        frame.attrs[TARGET_ATTRIBUTE] = target
    elif sample.labels:
        notices = [
            f"This sample has {len(sample.labels):,} labels for {len(frame):,} rows, so they are not used."
        ]
    frame.attrs[NOTICES_KEY] = notices
    return frame
