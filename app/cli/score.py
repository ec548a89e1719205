"""`ebm-workbench score`."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryFile
from typing import Annotated, BinaryIO

import typer
lazy from joblib import parallel_config

from app.cli.offset_options import ExposureOption, OffsetOption, PerUnitOption, add_offset_remedy
from app.cli.paths import load_model_file, validate_output_path
from app.cli.table_options import DecimalOption, MapOption, MappingOption, parse_table_options
from app.cli.threshold_options import FlagClassOption, ThresholdOption, parse_flag_options
lazy from ebm_engine.errors import InputError
lazy from ebm_engine.evaluation.datasets.dataset_options import reject_ambiguous_numbers
lazy from ebm_engine.file_io import open_compressed_writer
lazy from ebm_engine.formats.batch_scoring import TableMismatchError, score_table


@contextmanager
def _open_atomic_output(output: Path | None) -> Iterator[BinaryIO]:
    """Yield a binary file whose content is written to `output` only if the block does not raise.

    If `output` is None, the content goes to standard output. For standard output, and for an `output` that is not a
    regular file (such as a pipe), the content is buffered in a temporary file.
    """

    if output is not None and (output.is_file() or not output.exists()):
        with open_compressed_writer(output) as file:
            yield file
        return
    with (
        nullcontext(sys.stdout.buffer) if output is None else output.open("wb") as stream,
        TemporaryFile() as buffer_file,
    ):
        yield buffer_file
        buffer_file.seek(0)
        shutil.copyfileobj(buffer_file, stream)
        stream.flush()


@contextmanager
def _use_dask_backend(scheduler_address: str) -> Iterator[None]:

    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("--dask needs Dask: pip install 'dask[distributed]'.") from error
    try:
        client = Client(scheduler_address, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot connect to the Dask scheduler at --dask '{scheduler_address}'.") from error
    with client, parallel_config(backend="dask"):
        yield


def _print_suspect_values(message: str) -> None:
    typer.echo(f"{message} Such values are scored as written; --mapping FILE can correct them.", err=True)


def score_file(
    model: Annotated[Path, typer.Argument(help="A model file.")],
    data: Annotated[
        Path,
        typer.Argument(
            help="A table: CSV, TSV, Excel, Parquet (or a directory of it), SPSS, Stata, SAS or ARFF."
        ),
    ],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="The output file; a .gz suffix compresses it. By default, standard output."
        ),
    ] = None,
    terms: Annotated[
        bool, typer.Option("--terms", help="Add the intercept and each term's contribution.")
    ] = False,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Copy this column, such as an id, to the output. Repeatable."),
    ] = None,
    threshold: ThresholdOption = None,
    positive_class: FlagClassOption = None,
    exposure: ExposureOption = None,
    offset: OffsetOption = None,
    per_unit: PerUnitOption = False,
    mapping: MappingOption = None,
    mapped: MapOption = None,
    treat_as_missing: Annotated[
        bool,
        typer.Option("--treat-as-missing", help="Score unreadable values and absent columns as missing."),
    ] = False,
    decimal: DecimalOption = None,
    dask: Annotated[
        str | None,
        typer.Option(metavar="SCHEDULER", help="Score a Parquet table's row groups on this Dask cluster."),
    ] = None,
) -> None:
    """Print a prediction for each row of a table, as CSV. The match report goes to standard error."""

    validate_output_path(output, "csv", model, data, mapping)
    if output is not None and data.is_dir() and output.resolve().is_relative_to(data.resolve()):
        raise typer.BadParameter(f"--output '{output}' must be outside the input directory '{data}'.")
    document = load_model_file(model)
    options = parse_table_options(document.model, mapping, mapped, decimal)
    flag = parse_flag_options(document.model, threshold, positive_class)
    try:
        with (
            add_offset_remedy(document.model),
            _use_dask_backend(dask) if dask else nullcontext(),
            _open_atomic_output(output) as file,
        ):
            report = score_table(
                document.model,
                data,
                file,
                terms=terms,
                mapped=options.columns,
                keep=keep or (),
                treat_as_missing=treat_as_missing,
                in_parallel=bool(dask),
                decimal_separator=options.decimal_separator,
                flag=flag,
                mapping_file=options.mapping_file,
                exposure=exposure,
                offset=offset,
                per_unit=per_unit,
                report_suspect_values=_print_suspect_values,
            )
            for mismatch in report:
                remedy = " Pass --exposure COLUMN or --per-unit." if mismatch.kind == "init_score" else ""
                typer.echo(mismatch.sentence + remedy, err=True)
    except TableMismatchError as error:
        reject_ambiguous_numbers(error.mismatches, options)
        if error.mismatches[0].kind == "percent_scale":
            raise InputError(f"Nothing was scored. {error}") from error
        for mismatch in error.mismatches:
            typer.echo(mismatch.problem, err=True)
        is_absent = error.mismatches[0].column is None
        remedy_hint = "Name the column with --map FEATURE=COLUMN" if is_absent else "Correct the table"
        raise InputError(f"Nothing was scored. {remedy_hint}, or pass --treat-as-missing.") from error
