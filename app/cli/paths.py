"""Loading of a command's model files, and validation of its output path."""

from collections.abc import Sequence
from pathlib import Path

import typer

lazy from ebm_engine.errors import InputError
lazy from ebm_engine.formats.documents.document import Document
lazy from ebm_engine.formats.documents.reader import load_document

# Suffixes that imply a file format to other programs.
_KNOWN_FORMAT_SUFFIXES = {
    "csv",
    "tsv",
    "json",
    "sql",
    "xlsx",
    "xls",
    "ods",
    "parquet",
    "html",
    "pdf",
    "zip",
    "pkl",
}


def load_model_file(path: Path) -> Document:
    """Load the document at `path`, and print its notices to standard error.

    The message of an `InputError` is prefixed with `path`, because a command may take several model files.
    """

    try:
        document = load_document(path)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    for notice in document.notices:
        typer.echo(notice, err=True)
    return document


def get_format_suffix(path: Path) -> str:
    """Return the lowercase suffix of `path` without the dot, ignoring a final .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix[1:]


def validate_output_path(output: Path | None, format_name: str, *input_paths: Path | None) -> None:
    """Reject an `output` that is one of `input_paths`, or whose suffix implies a format other than `format_name`."""
    if output is None:
        return
    if output.is_file() and any(path and path.exists() and output.samefile(path) for path in input_paths):
        raise typer.BadParameter(f"--output '{output}' is also an input file; choose another path.")
    if get_format_suffix(output) in _KNOWN_FORMAT_SUFFIXES - {format_name}:
        raise typer.BadParameter(
            f"--output '{output}' must end in .{format_name} for {format_name.upper()} output."
        )


def parse_named_path(text: str) -> tuple[str, Path]:
    """Parse NAME=FILE into `(name, path)`. The name is "" if `text` has no "=" or is the path of an existing file."""
    name, separator, path = text.partition("=")
    if not separator or Path(text).exists():
        return "", Path(text)
    return name.strip(), Path(path).expanduser()


def parse_table_paths(texts: Sequence[str]) -> dict[str, Path]:
    """Parse the values of --data. The default name of a table is its file name."""
    tables = {}
    for name, path in map(parse_named_path, texts):
        if (name := name or path.name) in tables:
            raise typer.BadParameter(f"Two datasets are named '{name}'; name each with --data NAME=FILE.")
        tables[name] = path
    return tables


def parse_mapping_paths(texts: Sequence[str]) -> dict[str, Path]:
    """Parse the values of --mapping by dataset name. The file for all other datasets has the name ""."""
    paths = dict(map(parse_named_path, texts))
    if len(paths) < len(texts):
        raise typer.BadParameter("A dataset can have only one --mapping; name each with --mapping NAME=FILE.")
    return paths
