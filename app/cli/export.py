"""`ebm-workbench export`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer
lazy from msgspec.structs import replace

from app.cli.offset_options import ExposureOption, OffsetOption, PerUnitOption, add_offset_remedy
from app.cli.paths import get_format_suffix, load_model_file, validate_output_path
from app.cli.table_options import DecimalOption, MapOption, MappingOption, parse_table_options
from app.cli.threshold_options import FlagClassOption, ThresholdOption, parse_flag_options
lazy from ebm_engine.editing.history import entry_for, propose
lazy from ebm_engine.errors import InputError
lazy from ebm_engine.evaluation.datasets.dataset import Dataset, bind
lazy from ebm_engine.evaluation.datasets.dataset_options import (
    DatasetOptions,
    build_scoring_binding,
    reject_ambiguous_numbers,
)
lazy from ebm_engine.evaluation.datasets.spellings import REASON, find_differences, propose_spellings
lazy from ebm_engine.file_io import open_compressed_writer
lazy from ebm_engine.formats.dataset_loading import read_frame
lazy from ebm_engine.formats.documents.document import Document
lazy from ebm_engine.formats.exports import registry
lazy from ebm_engine.formats.exports.export_format import ExportFormat
lazy from ebm_engine.model import Model

# Maps a field of an export format's `options_type` to the command-line options that set it. A field that is not
# listed is set by the option with the same name.
_OPTIONS_BY_FIELD = {
    "data": ("data", "map", "decimal", "treat-as-missing"),
    "flag": ("threshold", "positive-class"),
    "mapping_file": ("mapping",),
    "per_unit": ("per-unit",),
}
_DATA_OPTIONS = (*_OPTIONS_BY_FIELD["data"], "add-spellings")


def _list_supported_options(export_format: ExportFormat[Any]) -> list[str]:
    names = [name for field in export_format.option_names for name in _OPTIONS_BY_FIELD.get(field, (field,))]
    # For JSON, the command itself compares --data with the categories that InterpretML matches.
    return [*names, *_DATA_OPTIONS, "mapping"] if export_format.name == "json" else names


def _read_dataset(model: Model, path: Path, options: DatasetOptions) -> Dataset:
    """Read and bind the table at `path` with the same parsing and validation as `score`."""

    frame = read_frame(model, path, options)
    dataset = bind(model, frame, build_scoring_binding(model, frame, options))
    reject_ambiguous_numbers(dataset.report, options)
    problems = [
        mismatch.problem for mismatch in dataset.report if mismatch.kind in ("missing_column", "unreadable")
    ]
    if problems and not dataset.binding.unreadable_as_missing:
        remedy = (
            "Name the column with --map FEATURE=COLUMN" if dataset.absent_features else "Correct the table"
        )
        raise InputError(f"{' '.join(problems)} Nothing was exported. {remedy}, or pass --treat-as-missing.")
    for mismatch in dataset.report:
        # The export itself determines the exposure or offset column.
        if mismatch.kind not in ("init_score", "sampling_question"):
            typer.echo(mismatch.sentence, err=True)
    return dataset


def _add_category_aliases(document: Document, dataset: Dataset) -> Document:
    """Add the alternative category labels in `dataset` to the model of `document`, and return the new document.

    The change is recorded as a history entry. If there are no such labels, `document` is returned unchanged.
    """

    proposal = propose(document.model, propose_spellings(find_differences(document.model, dataset)))
    if proposal.is_empty:
        return document
    typer.echo(f"Applied: {proposal.summary}", err=True)
    last_id = document.entries[-1].id if document.entries else 0
    entry = entry_for(proposal, last_id + 1, last_id, "", REASON)
    return replace(document, model=proposal.result, entries=(*document.entries, entry))


def _print_category_differences(model: Model, dataset: Dataset) -> None:

    differences = find_differences(model, dataset)
    for difference in differences:
        typer.echo(f"For InterpretML, {difference.message}", err=True)
    if any(difference.spellings for difference in differences):
        typer.echo("Pass --add-spellings to add these spellings to the model.", err=True)


def export_model(
    model: Annotated[Path, typer.Argument(help="A model file.")],
    to: Annotated[
        str | None,
        typer.Option(
            metavar="FORMAT", help="json, sql, xlsx or csv. By default, inferred from the suffix of --output."
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="The output file; a .gz suffix compresses it. By default, standard output."
        ),
    ] = None,
    detail: Annotated[
        str | None,
        typer.Option(
            metavar="LEVEL", help="json: minimal, interpretable, mergeable or all, which is the default."
        ),
    ] = None,
    history: Annotated[
        bool | None,
        typer.Option("--history/--no-history", help="json and xlsx: include the edit history (the default)."),
    ] = None,
    table: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="sql: the table or schema.table to score. The default is cases."),
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="sql: also select this column, such as an id. Repeatable."),
    ] = None,
    threshold: ThresholdOption = None,
    positive_class: FlagClassOption = None,
    data: Annotated[
        Path | None,
        typer.Option(
            metavar="TABLE",
            help="sql: use this table's columns and number formats. "
            "json: list the values that InterpretML would misread.",
        ),
    ] = None,
    exposure: ExposureOption = None,
    offset: OffsetOption = None,
    per_unit: PerUnitOption = False,
    mapping: MappingOption = None,
    mapped: MapOption = None,
    decimal: DecimalOption = None,
    treat_as_missing: Annotated[
        bool,
        typer.Option("--treat-as-missing", help="Read unreadable values and absent columns as missing."),
    ] = False,
    add_spellings: Annotated[
        bool,
        typer.Option("--add-spellings", help="json: add the spellings of --data to the model's categories."),
    ] = False,
) -> None:
    """Write a model as JSON, as a SQL query that scores a table, or as lookup tables."""

    suffix = get_format_suffix(output) if output else ""
    if not (to or suffix):
        raise typer.BadParameter(
            f"--to is required unless --output has a suffix; choose from: {', '.join(registry.EXPORT_FORMATS)}."
        )
    export_format = registry.get_export_format((to or suffix).lower())
    validate_output_path(output, export_format.name, model, data, mapping)
    option_values: dict[str, Any] = {"detail": detail, "history": history, "table": table, "keep": keep}
    option_values |= {"exposure": exposure, "offset": offset}
    options = {name: value for name, value in option_values.items() if value is not None}
    data_values = (data, mapped, decimal, treat_as_missing, add_spellings)
    data_options = [name for name, value in zip(_DATA_OPTIONS, data_values, strict=True) if value]
    flag_values = zip(_OPTIONS_BY_FIELD["flag"], (threshold, positive_class), strict=True)
    flag_options = [name for name, value in flag_values if value is not None]
    other_options = [name for name, value in (("mapping", mapping), ("per-unit", per_unit)) if value]
    supported_options = _list_supported_options(export_format)
    if unsupported_options := [
        name
        for name in (*options, *data_options, *flag_options, *other_options)
        if name not in supported_options
    ]:
        raise typer.BadParameter(
            f"--{unsupported_options[0]} is not supported with --to {export_format.name}."
        )
    if data_options and data is None:
        raise typer.BadParameter(f"--{data_options[0]} needs --data.")
    if mapping and data is None and export_format.name == "json":
        raise typer.BadParameter("--mapping needs --data with --to json.")
    if export_format.name == "xlsx" and output is None and sys.stdout.isatty():
        raise typer.BadParameter("--to xlsx requires --output when standard output is a terminal.")
    document = load_model_file(model)
    options["flag"] = parse_flag_options(document.model, threshold, positive_class)
    dataset_options = parse_table_options(document.model, mapping, mapped, decimal, treat_as_missing)
    options |= {"mapping_file": dataset_options.mapping_file, "per_unit": per_unit}
    if data is not None:
        dataset = _read_dataset(document.model, data, dataset_options)
        if "data" in export_format.option_names:
            options["data"] = dataset
        else:
            document = _add_category_aliases(document, dataset) if add_spellings else document
            _print_category_differences(document.model, dataset)
    with add_offset_remedy(document.model):
        chunks = registry.export(document, export_format.name, **options)
    if output is None:
        sys.stdout.buffer.writelines(chunks)
        sys.stdout.buffer.flush()
    else:
        with open_compressed_writer(output) as file:
            file.writelines(chunks)
