"""The options of the commands that read tables, such as `--decimal`, `--map` and `--mapping`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import typer

lazy from ebm_engine.evaluation.datasets.dataset_options import DatasetOptions
lazy from ebm_engine.evaluation.datasets.mapping_file import read_mapping_file
lazy from ebm_engine.model import Model

DecimalOption = Annotated[
    Literal["point", "comma"] | None,
    typer.Option(help="The decimal separator of columns with ambiguous numbers, such as 2.174 or 1,234."),
]
MapOption = Annotated[
    list[str] | None,
    typer.Option("--map", metavar="FEATURE=COLUMN", help="Read a feature from this column. Repeatable."),
]
MappingOption = Annotated[
    Path | None,
    typer.Option(
        "--mapping",
        metavar="FILE",
        help="A mapping file from the match report: column names, value maps, missing codes and units.",
    ),
]
NamedMappingOption = Annotated[
    list[str] | None,
    typer.Option(metavar="[NAME=]FILE", help="A mapping file for all datasets, or for one. Repeatable."),
]
SplitOption = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="Make one dataset per value of this site column.")
]
ReferenceOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="The training dataset, to measure drift against.")
]
DECIMAL_SEPARATORS: dict[str | None, Literal[".", ","]] = {"point": ".", "comma": ","}
_COMMAND_LINE_SYNTAX = {
    "target": "--target COLUMN",
    "outcome_classes": "--outcome-value VALUE=CLASS",
    "weight": "--weight COLUMN",
    "exposure": "--exposure COLUMN",
    "offset": "--offset COLUMN",
    "no_weights": "--no-weights",
    "no_offset": "--no-offset",
    "decimal_separator": "--decimal point or --decimal comma",
}
DECIMAL_REMEDY = f"Pass {_COMMAND_LINE_SYNTAX['decimal_separator']}."


def parse_column_map(pairs: Sequence[str], feature_names: Sequence[str]) -> dict[str, str]:
    """Parse the FEATURE=COLUMN strings in `pairs` into a mapping from feature name to column name."""
    column_map = {}
    for pair in pairs:
        # A feature name may contain "=".
        feature = max((name for name in feature_names if pair.startswith(f"{name}=")), key=len, default=None)
        if feature is None:
            raise typer.BadParameter(f"--map '{pair}' must be one of the model's features, '=' and a column.")
        column_map[feature] = pair.removeprefix(f"{feature}=")
    return column_map


def parse_table_options(
    model: Model,
    mapping: Path | None,
    mapped: Sequence[str] | None,
    decimal: str | None,
    treat_as_missing: bool = False,
) -> DatasetOptions:
    """Convert the values of --mapping, --map, --decimal and --treat-as-missing to `DatasetOptions`."""
    return DatasetOptions(
        syntax=_COMMAND_LINE_SYNTAX,
        mapping_file=None if mapping is None else read_mapping_file(mapping),
        columns=parse_column_map(mapped or [], [feature.name for feature in model.features]),
        decimal_separator=DECIMAL_SEPARATORS.get(decimal),
        treat_as_missing=treat_as_missing,
    )
