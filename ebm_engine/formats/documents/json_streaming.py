"""Measurement of large JSON text before it is parsed, and encoding in chunks."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import orjson
from msgspec import Raw
from numpy.typing import NDArray

from ebm_engine.formats.documents import json_arrays
from ebm_engine.jit import compile_cached

_QUOTE, _BACKSLASH, _COMMA, _OPEN_BRACKET, _OPEN_BRACE, _CLOSE_BRACKET, _CLOSE_BRACE = b'"\\,[{]}'
_BLOCK_BYTES = 64


@compile_cached()
def measure_json(text: NDArray[np.uint8]) -> tuple[int, int, int]:
    """Return `(value_count, container_count, max_depth)` of the UTF-8 JSON `text`, without parsing it.

    Containers are lists and objects.
    """
    value_count, container_count, depth, max_depth = 1, 0, 0, 0
    in_string = escaped = False
    for start in range(0, len(text), _BLOCK_BYTES):
        block = text[start : start + _BLOCK_BYTES]
        # Most blocks hold only numbers, and are counted without a branch.
        comma_count = has_structure = np.uint8(0)
        for index in range(len(block)):
            comma_count = np.uint8(comma_count + (block[index] == _COMMA))
            has_structure = np.uint8(
                has_structure | (block[index] == _QUOTE) | (block[index] >= _OPEN_BRACKET)
            )
        if not (has_structure or in_string):
            value_count += int(comma_count)
            continue
        for byte in block:
            if in_string:
                in_string = escaped or byte != _QUOTE
                escaped = not escaped and byte == _BACKSLASH
            elif byte == _QUOTE:
                in_string = True
            elif byte == _COMMA:
                value_count += 1
            elif byte in (_OPEN_BRACKET, _OPEN_BRACE):
                container_count, depth = container_count + 1, depth + 1
                max_depth = max(max_depth, depth)
            elif byte in (_CLOSE_BRACKET, _CLOSE_BRACE):
                depth -= 1
    return value_count, container_count, max_depth


def iterate_json_chunks(value: Any, indent: int | str | None, level: int = 0) -> Iterator[bytes]:
    """Yield the JSON encoding of `value` in chunks.

    `indent` is the number of spaces or the string for one indentation level, or None for compact output. Only objects
    and lists of objects are indented, so a numeric array stays on one line. `level` is the nesting depth of `value`.
    """
    if isinstance(value, np.ndarray):
        if value.ndim and value.size and np.isfinite(value).all():
            yield orjson.dumps(np.ascontiguousarray(value), option=orjson.OPT_SERIALIZE_NUMPY)
        else:
            yield json_arrays.encode_json(json_arrays.convert_to_json_numbers(value))
        return
    if isinstance(value, dict) and value:
        colon = b":" if indent is None else b": "
        brackets, items = (
            b"{}",
            [(json_arrays.encode_json(str(key)) + colon, item) for key, item in value.items()],
        )
    elif isinstance(value, list | tuple) and value and isinstance(value[0], dict | Raw):
        brackets, items = b"[]", [(b"", item) for item in value]
    else:
        yield json_arrays.encode_json(value)
        return
    indent_unit = indent.encode() if isinstance(indent, str) else b" " * (indent or 0)
    outer_indent, inner_indent = (
        b"" if indent is None else b"\n" + indent_unit * depth for depth in (level, level + 1)
    )
    for index, (key, item) in enumerate(items):
        yield (b"," if index else brackets[:1]) + inner_indent + key
        yield from iterate_json_chunks(item, indent, level + 1)
    yield outer_indent + brackets[1:]
