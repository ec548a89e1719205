"""Reading of stored tables, with fallbacks for tables that only the more lenient parser of version 1 accepted."""

import json
from contextlib import suppress
from pathlib import Path

from app.storage.store import Store
from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.binding import Binding
from ebm_engine.evaluation.datasets.dataset import Dataset, bind
from ebm_engine.file_io import open_decompressed
from ebm_engine.formats.tables.reader import read_table_for
from ebm_engine.formatting import format_list
from ebm_engine.model import Model
from ebm_engine.parsing.mismatches import NOTICES_KEY


class UnreadableTableError(InputError):
    """An intact stored table that the readers reject, or that lacks a column of its binding."""


def read_stored_dataset(store: Store, model: Model, binding: Binding) -> Dataset:
    """Read the stored table that `binding` refers to, and bind it to `model`.

    If parsing fails or a bound column is absent, retry with the column names in `binding` to locate the header, and
    then also with the text decoding of version 1. Raise `UnreadableTableError` if every attempt fails.
    """
    path = store.get_verified_path(binding.table_hash, binding.table_name)
    try:
        frame = read_table_for(model, path)
    except InputError as error:
        cause = str(error)
    else:
        if not (absent_names := set(binding.bound_columns) - set(frame.columns)):
            return bind(model, frame, binding)
        cause = f"No column is named {format_list(sorted(absent_names))}; check its header row."
    with suppress(InputError):
        notice = "Its header is the row with the column names that the review uses."
        return _read_with_stored_names(model, path, binding, notice)
    with suppress(InputError), store.create_temporary_directory() as directory:
        encoding = _transcode_to_utf8(path, directory / "table")
        return _read_with_stored_names(model, directory / "table", binding, f"It is decoded as {encoding}.")
    raise UnreadableTableError(
        f"The table {binding.table_name} was attached by an earlier version, and is now rejected: {cause} "
        "Then attach the corrected file. The edits are intact, and the model can be exported."
    )


def _read_with_stored_names(model: Model, path: Path, binding: Binding, notice: str) -> Dataset:
    frame = read_table_for(model, path, sorted(set(binding.bound_columns)))
    notice = f"A new upload of this file would be rejected, so it is read as when it was attached. {notice}"
    frame.attrs[NOTICES_KEY] = [*frame.attrs.get(NOTICES_KEY, ()), notice]
    return bind(model, frame, binding)


def _transcode_to_utf8(source: Path, target: Path) -> str:
    """Write the text of `source` to `target` as UTF-8, and return the name of the encoding of `source`.

    The encoding is detected as in version 1: UTF-8, UTF-16 or UTF-32, with cp1252 as the fallback.
    """
    with open_decompressed(source) as file:
        content = file.read()
    encoding: str = json.detect_encoding(content)
    try:
        text = content.decode(encoding)
    except UnicodeError:
        encoding, text = "cp1252", content.decode("cp1252", errors="replace")
    target.write_bytes(text.encode())
    return encoding
