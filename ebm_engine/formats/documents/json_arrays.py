"""Arrays in JSON. JSON has no NaN or infinity, so InterpretML encodes them as "nan", "+inf" and "-inf"."""

from functools import cache
from typing import Any, Literal

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from ebm_engine.errors import InputError
from ebm_engine.model import FloatArray

type Number = float | Literal["nan", "+inf", "-inf"]


def convert_to_json_numbers(values: ArrayLike) -> Any:
    """Convert `values` to nested lists or a scalar, with strings for non-finite numbers."""
    array = np.asarray(values)
    if np.isfinite(array).all():
        return array.tolist()
    converted = array.astype(object)
    converted[np.isnan(array)], converted[np.isposinf(array)], converted[np.isneginf(array)] = (
        "nan",
        "+inf",
        "-inf",
    )
    return converted.tolist()


@cache
def _build_nested_list_type(depth: int) -> Any:
    return list[_build_nested_list_type(depth - 1)] if depth else Number  # type: ignore[misc]


def parse_float_array(nested_lists: Any, depth: int, description: str) -> FloatArray:
    """Convert `nested_lists` to an array with `depth` axes. `description` names the values in errors."""
    try:
        return np.array(msgspec.convert(nested_lists, _build_nested_list_type(depth)), dtype=np.float64)
    except (msgspec.ValidationError, ValueError, OverflowError) as error:
        expected_shape = "a list" if depth == 1 else f"a table with {depth} axes"
        raise InputError(f"{description} are not {expected_shape} of numbers") from error


class _StoredArray(msgspec.Struct):
    dtype: Literal["float64", "int64", "bool"]
    shape: tuple[int, ...]
    values: list[bool | Number]


def _encode_array(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    dtype = {"f": "float64", "b": "bool"}.get(value.dtype.kind, "int64")
    return {"dtype": dtype, "shape": value.shape, "values": convert_to_json_numbers(value.ravel())}


def _decode_array(_target_type: type, value: Any) -> np.ndarray:
    stored = msgspec.convert(value, _StoredArray)
    try:
        return np.array(stored.values, dtype=stored.dtype).reshape(stored.shape)
    except OverflowError as error:
        raise ValueError("an integer is out of range") from error


def encode_json(value: Any) -> bytes:
    """Encode any of the engine's typed values as JSON, including arrays."""
    return msgspec.json.encode(value, enc_hook=_encode_array)


def decode_json[T](data: bytes | msgspec.Raw, target_type: type[T]) -> T:
    return msgspec.json.decode(data, type=target_type, dec_hook=_decode_array)
