"""Conversion of the engine's Structs to plain values, so that a pickle names no internal class."""

from typing import TypedDict

import msgspec
import numpy as np
from msgspec import Raw, Struct
from msgspec.structs import replace

from ebm_engine.formats.documents.document import Document


class PlainValue(TypedDict):
    #: Nested builtin values, in which an index into `arrays` replaces each array.
    tree: object
    arrays: list[np.ndarray]


class _PickledDocument(Struct):
    """A `Document` with its raw JSON fields as bytes, because `msgspec.to_builtins` does not support `Raw`."""

    document: Document
    unverified: list[dict[str, bytes]]
    extras: dict[str, bytes]


def encode_struct(value: Struct) -> PlainValue:
    """Convert `value` to builtin values and arrays. An array that occurs several times is stored once."""
    arrays: list[np.ndarray] = []
    index_by_id: dict[int, int] = {}

    def encode_numpy(leaf: object) -> object:
        if isinstance(leaf, np.generic):
            return leaf.item()
        if not isinstance(leaf, np.ndarray):
            raise TypeError(f"Cannot pickle a model that holds a value of type {type(leaf).__name__}.")
        if id(leaf) not in index_by_id:
            index_by_id[id(leaf)] = len(arrays)
            arrays.append(leaf)
        return index_by_id[id(leaf)]

    tree = msgspec.to_builtins(value, builtin_types=(bytes,), enc_hook=encode_numpy)
    return {"tree": tree, "arrays": arrays}


def decode_struct[T: Struct](plain: PlainValue, struct_type: type[T]) -> T:
    """Rebuild the `struct_type` that `encode_struct` converted."""
    return msgspec.convert(plain["tree"], struct_type, dec_hook=lambda _, index: plain["arrays"][index])


def encode_history(document: Document) -> PlainValue:
    """Convert `document`, with its entries and notes, to builtin values and arrays."""
    unverified = [{key: bytes(text) for key, text in history.items()} for history in document.unverified]
    extras = {key: bytes(text) for key, text in document.extras.items()}
    return encode_struct(_PickledDocument(replace(document, unverified=(), extras={}), unverified, extras))


def decode_history(plain: PlainValue) -> Document:
    """Rebuild the `Document` that `encode_history` converted."""
    pickled = decode_struct(plain, _PickledDocument)
    return replace(
        pickled.document,
        unverified=tuple({key: Raw(text) for key, text in history.items()} for history in pickled.unverified),
        extras={key: Raw(text) for key, text in pickled.extras.items()},
    )
