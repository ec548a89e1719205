"""A model's predictions as CSV, at full precision and with spreadsheet formulas escaped."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ebm_engine.errors import InputError
from ebm_engine.formats.exports.threshold_flag import ThresholdFlag
from ebm_engine.formatting import format_list
from ebm_engine.model import FloatArray, Model, Rows, scoring
from ebm_engine.model.target import Target

_VALUES_PER_BATCH = 2_000_000
_FORMULA_START = re.compile(r"\s*[=+\-@]|[\t\r]")
# Numbers, ranges and bare signs, such as the labels "-1", "+" and "-5 - 0", cannot call a function.
_NUMERIC_TEXT = re.compile(r"[0-9+\-., ]*(e[+-]?[0-9]+)?", re.IGNORECASE)
# Identifiers such as "-Nx3f" and "@ann" must stay unchanged. Text that starts with +, - or @ is therefore escaped
# only if it contains one of ( | ! [, which a function call or an external reference requires.
_PASSTHROUGH_FORMULA = r"^([\s\pZ]*(?:=|[+\-@][^(|!\[]*[(|!\[]))"
_MAX_POSITIONAL_INTEGER = 1e21


def escape_formula(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet would otherwise evaluate it as a formula."""
    return "'" + text if _FORMULA_START.match(text) and not _NUMERIC_TEXT.fullmatch(text) else text


def format_csv_line(texts: Sequence[str]) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="\r\n").writerow(map(escape_formula, texts))
    return line.getvalue().removesuffix("\r\n")


def _iterate_prediction_columns(
    model: Model, rows: Rows, include_terms: bool, offsets: FloatArray | None
) -> Iterator[tuple[str, pa.Array | np.ndarray]]:
    scores, classes = scoring.compute_scores(model, rows), model.class_names
    if offsets is not None:
        scores = scores + offsets
    suffixes = [f"_{name}" for name in classes] if model.n_outputs > 1 else [""]
    if not model.link_function.is_invertible:
        yield from zip([f"score{suffix}" for suffix in suffixes], scores.T, strict=True)
    elif classes:
        labels = pa.array([format_csv_line([name]) for name in classes])
        yield "prediction", labels.take(scoring.predict_class_indices(model, scores))
        probabilities = scoring.convert_to_predictions(model, scores).T
        yield from zip([f"probability_{name}" for name in classes], probabilities, strict=True)
    else:
        yield "prediction", scoring.convert_to_predictions(model, scores)
    if include_terms:
        if offsets is not None:
            yield "offset", offsets[:, 0]
        for suffix, intercept in zip(suffixes, model.intercept, strict=True):
            yield f"intercept{suffix}", np.full(len(rows), intercept)
        for term in model.terms:
            names = [f"contribution_{term.name}{suffix}" for suffix in suffixes]
            yield from zip(names, scoring.compute_term_contribution(term, rows).T, strict=True)


def compute_batch_size(model: Model, include_terms: bool) -> int:
    """Return the number of rows to score per batch, which limits a batch's CSV output to tens of megabytes."""
    return max(_VALUES_PER_BATCH // (model.n_outputs * (3 + include_terms * len(model.terms))), 1)


def _format_value(value: object) -> str:
    """Format the float or Decimal `value` as text, without adding digits beyond the precision of its type.

    A Decimal, or an integral float below `_MAX_POSITIONAL_INTEGER` in magnitude, is written without an exponent.
    """
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, np.floating) and value.is_integer() and abs(float(value)) < _MAX_POSITIONAL_INTEGER:
        return str(int(value))
    return str(value)


def _convert_column_to_text(values: pd.Series) -> pa.ChunkedArray:
    array = pa.chunked_array(pa.array(values))
    if pa.types.is_dictionary(array.type):
        array = array.cast(array.type.value_type)
    # Arrow would write some integer identifiers and small decimals with an exponent.
    if pa.types.is_floating(array.type) or pa.types.is_decimal(array.type):
        encoded = array.combine_chunks().dictionary_encode()
        texts = map(_format_value, encoded.dictionary.to_numpy(zero_copy_only=False))
        array = pa.chunked_array([pa.array(texts, pa.string()).take(encoded.indices)])
    return array.cast(pa.string()).fill_null("")


def format_table_column(values: pd.Series, escapes_signs: bool = False) -> pa.Array:
    """Return the CSV fields of a column of the input table, with function calls and references escaped.

    If `escapes_signs` is true, all that `escape_formula` escapes is escaped, including identifiers such as "-Nx3f".
    """
    texts = pc.replace_substring_regex(_convert_column_to_text(values), _PASSTHROUGH_FORMULA, r"'\1")
    if escapes_signs:
        is_formula = pc.and_not(
            pc.match_substring_regex(texts, f"^(?:{_FORMULA_START.pattern})"),
            pc.match_substring_regex(texts, f"^{_NUMERIC_TEXT.pattern}$", ignore_case=True),
        )
        texts = pc.if_else(is_formula, pc.binary_join_element_wise("'", texts, ""), texts)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(texts, '[",\r\n]'), quoted, texts).combine_chunks()


def format_output_column(values: pa.Array | np.ndarray, target: Target | None) -> pa.Array:
    """Return the CSV fields of computed `values`. A field is empty if its row has an invalid offset in `target`."""
    fields = pa.array(values).cast(pa.string())
    if target is None or target.has_invalid_offset is None:
        return fields
    return pc.if_else(target.has_invalid_offset, "", fields)


def encode_csv_lines(columns: Sequence[pa.Array]) -> bytes:
    """Join `columns` of CSV fields into UTF-8 lines. An empty line is quoted, because readers skip blank lines."""
    lines = pc.binary_join_element_wise(*columns, ",").to_pylist()
    return "".join(f"{line}\n" if line else '""\n' for line in lines).encode()


def encode_predictions(
    model: Model,
    rows: Rows,
    include_terms: bool = False,
    passthrough_frame: pd.DataFrame | None = None,
    flag: ThresholdFlag | None = None,
    target: Target | None = None,
) -> tuple[bytes, bytes]:
    """Encode the predictions of `model` for `rows` as UTF-8 CSV, and return `(header_line, data_lines)`.

    `include_terms` adds the intercept and each term's score, on the link scale. The columns of `passthrough_frame`
    precede the predictions. If `flag` is given, its column comes last. The offsets of `target` are added to
    the scores, and are a column of their own with `include_terms`.
    """
    passthrough_columns = (
        []
        if passthrough_frame is None
        else [(str(name), format_table_column(values)) for name, values in passthrough_frame.items()]
    )
    offsets = None if target is None else target.offsets
    outputs = list(_iterate_prediction_columns(model, rows, include_terms, offsets))
    if flag is not None:
        is_flagged = np.asarray(dict(outputs)[flag.source_column_name]) >= flag.threshold
        outputs.append((flag.column_name, is_flagged.astype(np.int8)))
    output_columns = [(name, format_output_column(values, target)) for name, values in outputs]
    names, columns = zip(*passthrough_columns, *output_columns, strict=True)
    if conflicting_names := [name for name, _ in passthrough_columns if names.count(name) > 1]:
        raise InputError(
            f"The output has a column {format_list(conflicting_names)} already; rename it in the table."
        )
    return f"{format_csv_line(names)}\n".encode(), encode_csv_lines(columns)
