"""`ebm-workbench report`."""

from pathlib import Path
from typing import Annotated

import typer
lazy from msgspec.structs import replace

from app.cli.dataset_options import DatasetArguments, add_dataset_options, print_match_report
from app.cli.outcome_options import AdverseClassOption, PositiveClassOption
from app.cli.paths import load_model_file, parse_mapping_paths, parse_table_paths, validate_output_path
from app.cli.table_options import NamedMappingOption, ReferenceOption, SplitOption
from app.cli.threshold_options import parse_threshold
lazy from app.report import report_page
lazy from ebm_engine.evaluation.datasets.mapping_file import read_mapping_file
lazy from ebm_engine.file_io import open_compressed_writer
lazy from ebm_engine.formats.table_validation import bind_tables


@add_dataset_options
def write_report(
    model: Annotated[Path, typer.Argument(help="A model file, exported with its history.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The HTML file to write.")],
    data: Annotated[
        list[str] | None,
        typer.Option(metavar="[NAME=]FILE", help="A table for edit impact and metrics. Repeatable."),
    ] = None,
    *,
    dataset_arguments: DatasetArguments,
    mapping: NamedMappingOption = None,
    split: SplitOption = None,
    reference: ReferenceOption = None,
    positive_class: PositiveClassOption = None,
    adverse_class: AdverseClassOption = None,
    threshold: Annotated[
        str | None,
        typer.Option(
            metavar="NUMBER",
            help="The decision threshold for the positive class, as 0.2 or 20%; 0.5 for a classifier.",
        ),
    ] = None,
    used_for_fitting: Annotated[
        bool | None,
        typer.Option("--training-data/--held-out", help="Whether the model was fitted to the tables."),
    ] = None,
    name: Annotated[str | None, typer.Option(help="The title; the model file's name by default.")] = None,
) -> None:
    """Write the report of a review as one printable HTML file, which contains no dataset rows."""

    paths, mapping_paths = parse_table_paths(data or []), parse_mapping_paths(mapping or [])
    validate_output_path(output, "html", model, *paths.values(), *mapping_paths.values())
    if data is None and (dataset_arguments.target, threshold, used_for_fitting) != (None, None, None):
        raise typer.BadParameter("--target, --threshold, --training-data and --held-out need --data.")
    dataset_arguments.require_data(data)
    if data is None and (positive_class, adverse_class) != (None, None):
        raise typer.BadParameter("--positive-class and --adverse-class need --data.")
    if data is None and (mapping, split, reference) != (None, None, None):
        raise typer.BadParameter("--mapping, --split and --reference need --data.")
    if used_for_fitting and reference is not None:
        raise typer.BadParameter("--training-data applies to every dataset; omit it or --reference.")
    document, datasets = load_model_file(model), {}
    if paths:
        options = dataset_arguments.parse_options(
            document.original,
            positive_class=positive_class,
            adverse_class=adverse_class,
            threshold=parse_threshold(document.original, threshold),
        )
        if "" in mapping_paths:
            options = replace(options, mapping_file=read_mapping_file(mapping_paths.pop("")))
        tables = bind_tables(document, paths, options, reference, split, mapping_paths)
        for dataset_name, (dataset, dataset_options) in tables.items():
            if len(tables) > 1:
                typer.echo(f"{dataset_name}:", err=True)
            print_match_report(dataset, dataset_options)
            binding = replace(dataset.binding, used_for_fitting=dataset_name == reference or used_for_fitting)
            datasets[dataset_name] = replace(dataset, binding=binding)
    report_html = report_page(document, datasets, model.name if name is None else name)
    with open_compressed_writer(output) as file:
        file.write(report_html.encode())
