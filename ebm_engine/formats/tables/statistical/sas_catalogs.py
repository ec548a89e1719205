"""The catalog (.sas7bcat) that holds the value labels of a SAS table."""

import io
import zipfile
import zlib
from pathlib import Path

from ebm_engine.errors import InputError
from ebm_engine.file_io import FILE_TOO_LARGE_MESSAGE, MAX_FILE_BYTES, read_decompressed
from ebm_engine.formats.tables.limits import SIZE_LIMIT_HINT

CATALOG_MAGIC_BYTES = bytes(12) + b"\xc2\xea\x81\x63"
CATALOG_WITHOUT_TABLE = (
    "A SAS catalog holds only value labels; choose it together with its .sas7bdat or .xpt table."
)
_MEMBER_NAMES = ("table.sas", "formats.sas7bcat")
_ZIP_NAME_OFFSET = 30


def is_sas_bundle(head: bytes) -> bool:
    """Return whether `head` starts an archive that `bundle_sas_catalog` wrote."""
    return head.startswith(b"PK") and head.startswith(_MEMBER_NAMES[0].encode(), _ZIP_NAME_OFFSET)


def bundle_sas_catalog(files: dict[str, Path]) -> dict[str, Path]:
    """Return `files` with an uploaded SAS table and its catalog replaced by one ZIP archive that contains both.

    `files` maps the user's file names to paths, and is returned unchanged if it has no catalog. The archive is
    written to the table's directory and is listed under the table's file name, so that it can be stored like any
    other table.
    """
    catalogs = [name for name in files if name.lower().endswith(".sas7bcat")]
    if not catalogs:
        return files
    tables = [name for name in files if name.lower().removesuffix(".gz").endswith((".sas7bdat", ".xpt"))]
    if len(catalogs) != 1 or len(tables) != 1:
        raise InputError(CATALOG_WITHOUT_TABLE)
    bundle_path = files[tables[0]].with_suffix(".zip")
    with zipfile.ZipFile(bundle_path, "w") as archive:
        for member_name, name in zip(_MEMBER_NAMES, [*tables, *catalogs], strict=True):
            # ZipInfo's default timestamp is constant, so equal uploads have equal hashes.
            archive.writestr(zipfile.ZipInfo(member_name), read_decompressed(files[name], SIZE_LIMIT_HINT))
    return {
        name: bundle_path if name in tables else path for name, path in files.items() if name not in catalogs
    }


def read_sas_bundle(data: bytes) -> tuple[bytes, bytes]:
    """Return the table and the catalog in the archive `data`."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_FILE_BYTES:
                raise InputError(f"{FILE_TOO_LARGE_MESSAGE}; {SIZE_LIMIT_HINT}.")
            return archive.read(_MEMBER_NAMES[0]), archive.read(_MEMBER_NAMES[1])
    except (zipfile.BadZipFile, zlib.error, KeyError, EOFError, RuntimeError) as error:
        raise InputError("This SAS table is damaged; upload it and its catalog again.") from error


def read_adjacent_catalog(table_path: Path) -> bytes | None:
    """Read the SAS catalog in the directory of `table_path`, or return None if no catalog matches.

    A catalog with the same stem as `table_path` is preferred over "formats.sas7bcat", SAS's default name.
    """
    catalogs = {
        path.stem.lower(): path for path in table_path.parent.glob("*.sas7bcat", case_sensitive=False)
    }
    stem = Path(table_path.name.lower().removesuffix(".gz")).stem
    path = catalogs.get(stem) or catalogs.get("formats")
    return read_decompressed(path, SIZE_LIMIT_HINT) if path else None
