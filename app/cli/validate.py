"""`ebm-workbench validate`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer
lazy from msgspec.structs import replace

from app.cli.dataset_options import DatasetArguments, add_dataset_options
from app.cli.outcome_options import PositiveClassOption
from app.cli.paths import load_model_file, parse_mapping_paths, parse_table_paths
from app.cli.table_options import NamedMappingOption, ReferenceOption, SplitOption
from app.cli.threshold_options import parse_option_number, parse_threshold
lazy from ebm_engine.errors import InputError
lazy from ebm_engine.evaluation.cohorts.conditions import parse_conditions
lazy from ebm_engine.evaluation.datasets.mapping_file import read_mapping_file
lazy from ebm_engine.evaluation.drift.periods import AmbiguousDateOrderError
lazy from ebm_engine.evaluation.performance.metric_definitions import METRICS
lazy from ebm_engine.evaluation.validation.dataset_validation import ValidationSettings
lazy from ebm_engine.evaluation.validation.limits import build_limits
lazy from ebm_engine.formats.table_validation import validate_tables

#: Invalid input exits with 1, and invalid usage with 2.
LIMIT_FAILED_STATUS = 3


def _parse_bounds(
    option: str, texts: Sequence[str], key: str, bound: float | None
) -> list[tuple[str, float]]:
    """Parse the KEY=NUMBER values of `option`, and add `bound` for `key` unless it is None."""
    bounds = [] if bound is None else [(key, bound)]
    for text in texts:
        name, _, number = text.partition("=")
        is_fraction = name.strip() in METRICS and METRICS[name.strip()].unit == "fraction"
        try:
            bounds.append((name.strip(), parse_option_number(number, is_fraction=is_fraction)))
        except ValueError:
            raise typer.BadParameter(
                f"{option} must be KEY=NUMBER, such as auc=0.75, got '{text}'."
            ) from None
    return bounds


@add_dataset_options
def validate_model(
    model: Annotated[Path, typer.Argument(help="A model file.")],
    data: Annotated[
        list[str],
        typer.Option(metavar="[NAME=]FILE", help="A table to validate on, with its name. Repeatable."),
    ],
    *,
    dataset_arguments: DatasetArguments,
    mapping: NamedMappingOption = None,
    split: SplitOption = None,
    reference: ReferenceOption = None,
    by: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN", help="Add a fairness table by this column. Repeat it to cross columns."
        ),
    ] = None,
    subgroup: Annotated[
        str, typer.Option(metavar="CONDITIONS", help='Use only these cases: "sex = female and age > 80".')
    ] = "",
    date: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The dates for the monthly trend.")
    ] = None,
    day_first: Annotated[
        bool | None, typer.Option("--day-first/--month-first", help="The order of dates such as 03/04/2024.")
    ] = None,
    threshold: Annotated[
        str | None,
        typer.Option(metavar="NUMBER", help="The decision threshold, as 0.2 or 20%; 0.5 for a classifier."),
    ] = None,
    positive_class: PositiveClassOption = None,
    min_auc: Annotated[float | None, typer.Option(help="Fail if a dataset's AUC is lower.")] = None,
    max_psi: Annotated[float | None, typer.Option(help="Fail if any feature's PSI is higher.")] = None,
    minimums: Annotated[
        list[str] | None,
        typer.Option("--min", metavar="KEY=NUMBER", help="Fail if a metric is lower. Repeatable."),
    ] = None,
    maximums: Annotated[
        list[str] | None,
        typer.Option(
            "--max", metavar="KEY=NUMBER", help="Fail if a metric or score_shift is higher. Repeatable."
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print all results as JSON.")] = False,
) -> None:
    """Measure performance, drift and subgroups on datasets. The exit status is 3 if a limit fails."""

    tables, mapping_paths = parse_table_paths(data), parse_mapping_paths(mapping or [])
    limits = build_limits(
        _parse_bounds("--min", minimums or [], "auc", min_auc),
        _parse_bounds("--max", maximums or [], "psi", max_psi),
    )
    settings = ValidationSettings(
        reference, parse_conditions(subgroup), by or (), day_first, date is not None
    )
    document = load_model_file(model)
    options = dataset_arguments.parse_options(
        document.original,
        date=date,
        threshold=parse_threshold(document.original, threshold),
        positive_class=positive_class,
    )
    if "" in mapping_paths:
        options = replace(options, mapping_file=read_mapping_file(mapping_paths.pop("")))
    try:
        result = validate_tables(document, tables, options, settings, limits, split, mapping_paths)
    except AmbiguousDateOrderError as error:
        raise InputError(f"{error} Pass --day-first or --month-first.") from error
    if as_json:
        typer.echo(json.dumps(result.to_dict(), indent=2, allow_nan=False))
        for name, dataset in result.datasets.items():
            for message in (*dataset.problems, *dataset.notices):
                typer.echo(f"{name}: {message}", err=True)
    else:
        typer.echo(repr(result))
    for check in result.limit_checks:
        if not check.passed:
            typer.echo(f"Limit failed: {check.message}", err=True)
    if not result.passed:
        raise typer.Exit(LIMIT_FAILED_STATUS)
