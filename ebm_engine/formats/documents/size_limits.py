"""Keep a model file that is about to be written within the limits that the reader enforces."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ebm_engine.errors import InputError
from ebm_engine.file_io import MAX_FILE_BYTES
from ebm_engine.formats.documents import json_arrays, json_streaming

MAX_JSON_VALUES = 80_000_000
MAX_JSON_LISTS = 20_000_000
#: The longest float64 in JSON, such as -0.000012345678901234567, with its comma.
MAX_BYTES_PER_NUMBER = 25
_BYTES_PER_LIST = 3
_BAGS_OMITTED_NOTICE = (
    "This file was written without its bags, to stay under 1 GB; predictions and bands are unaffected."
)


class _JsonSize(NamedTuple):
    byte_count: int
    value_count: int
    list_count: int

    @property
    def is_within_limits(self) -> bool:
        return (
            self.byte_count <= MAX_FILE_BYTES
            and self.value_count <= MAX_JSON_VALUES
            and self.list_count <= MAX_JSON_LISTS
        )


def _iterate_size_bounds(value: Any, indent_width: int, depth: int = 1) -> Iterator[_JsonSize]:
    """Yield an upper bound on the JSON size of each part of `value`, without encoding any array.

    The sum of the bounds is at least the size of the output of `iterate_json_chunks`.
    """
    if isinstance(value, np.ndarray):
        list_count = sum(math.prod(value.shape[:axis]) for axis in range(value.ndim))
        byte_count = value.size * MAX_BYTES_PER_NUMBER + list_count * _BYTES_PER_LIST
        yield _JsonSize(byte_count, value.size + list_count, list_count)
    elif isinstance(value, dict) or (isinstance(value, list) and value and isinstance(value[0], dict)):
        items = [*map(str, value), *value.values()] if isinstance(value, dict) else value
        yield _JsonSize((len(items) + 1) * (_BYTES_PER_LIST + indent_width * depth), 1, 1)
        for item in items:
            yield from _iterate_size_bounds(item, indent_width, depth + 1)
    else:
        byte_count = len(json_arrays.encode_json(value))
        line_count = len(value) + 1 if isinstance(value, list | tuple) else 0
        yield _JsonSize(byte_count + line_count * (1 + indent_width * depth), byte_count, byte_count // 2)


def _iterate_exact_sizes(value: Any, indent: int | str | None) -> Iterator[_JsonSize]:
    """Encode `value` chunk by chunk, and yield the size of each chunk."""
    yield _JsonSize(0, 1, 0)
    for chunk in json_streaming.iterate_json_chunks(value, indent):
        value_count, list_count, _ = json_streaming.measure_json(np.frombuffer(chunk, dtype=np.uint8))
        yield _JsonSize(len(chunk), value_count - 1, list_count)


def _is_total_within_limits(sizes: Iterator[_JsonSize]) -> bool:
    total = np.zeros(3, dtype=np.int64)
    for size in sizes:
        total += size
        if not _JsonSize(*total).is_within_limits:
            return False
    return True


def _is_within_limits(top_level: dict[str, Any], indent: int | str | None) -> bool:
    indent_width = len(indent.encode()) if isinstance(indent, str) else indent or 0
    if _is_total_within_limits(_iterate_size_bounds(top_level, indent_width)):
        return True
    return _is_total_within_limits(_iterate_exact_sizes(top_level, indent))


def enforce_size_limits(top_level: dict[str, Any], indent: int | str | None) -> None:
    """Remove the bags from the file's JSON object `top_level` if the file would exceed the reader's size limits.

    `top_level` is modified in place, and gets a notice about the removal. `indent` is the indentation that the file
    will be written with. Raise `InputError` if the file exceeds the limits even without bags.
    """
    if _is_within_limits(top_level, indent):
        return
    models = [top_level[key] for key in ("ebm", "initial_ebm") if key in top_level]
    for term in (term for model in models for term in model["terms"] if "bagged_scores" in term):
        term["bagged_scores"] = None
    envelope = top_level["workbench"]
    envelope.notices = tuple(dict.fromkeys([*envelope.notices, _BAGS_OMITTED_NOTICE]))
    if not _is_within_limits(top_level, indent):
        remedy_hint = (
            "without its history"
            if len(models) > 1
            else "at the level of detail 'minimal', or with fewer terms"
        )
        raise InputError(
            f"Even without its bags this model's file would be over the limit of 1 GB or {MAX_JSON_VALUES:,} "
            f"numbers, and could not be opened again. Export it {remedy_hint}."
        )
