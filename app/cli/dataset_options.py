"""The options that specify how a table is read by `findings`, `report`, `validate` and `serve`."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Annotated, Any

import typer
lazy from msgspec.structs import replace

from app.cli.offset_options import ExposureOption, OffsetOption
from app.cli.outcome_options import OutcomeValueOption, TargetOption, parse_outcome_values
from app.cli.table_options import DecimalOption, MapOption, MappingOption, parse_table_options
lazy from ebm_engine.evaluation.datasets.dataset import Dataset
lazy from ebm_engine.evaluation.datasets.dataset_options import (
    DatasetOptions,
    describe_open_questions,
)
lazy from ebm_engine.evaluation.datasets.problems.detection import list_problems
lazy from ebm_engine.model import Model

_OPTION_NAMES = {"outcome_values": "outcome-value", "mapped": "map"}


@dataclass(frozen=True)
class DatasetArguments:
    """The values of the shared options. Each field's annotation declares its option."""

    target: TargetOption = None
    outcome_values: OutcomeValueOption = None
    weight: Annotated[
        str | None,
        typer.Option(
            "--weight",
            metavar="COLUMN",
            help="The sampling weights. By default, those that the model records.",
        ),
    ] = None
    no_weights: Annotated[bool, typer.Option("--no-weights", help="The table has no weights.")] = False
    exposure: ExposureOption = None
    offset: OffsetOption = None
    no_offset: Annotated[bool, typer.Option("--no-offset", help="The table has no exposure or offset.")] = (
        False
    )
    group: Annotated[
        str | None,
        typer.Option("--group", metavar="COLUMN", help="The patient or site, for cluster-robust intervals."),
    ] = None
    mapping: MappingOption = None
    mapped: MapOption = None
    decimal: DecimalOption = None

    def list_given_options(self) -> list[str]:
        """List the names of the options that were passed, such as "--target"."""
        names = (field.name for field in fields(self) if getattr(self, field.name) != field.default)
        return [f"--{_OPTION_NAMES.get(name, name.replace('_', '-'))}" for name in names]

    def require_data(self, data: object) -> None:
        """Raise `typer.BadParameter` if an option was passed although `data`, the value of --data, is None."""
        if data is None and (given_options := self.list_given_options()):
            raise typer.BadParameter(f"{given_options[0]} needs --data.")

    def parse_options(self, model: Model, **other_options: Any) -> DatasetOptions:
        """Convert the values to `DatasetOptions` for `model`. `other_options` are further fields of the result."""
        return replace(
            parse_table_options(model, self.mapping, self.mapped, self.decimal),
            target=self.target,
            outcome_classes=parse_outcome_values(model, self.outcome_values or []),
            weight=self.weight,
            no_weights=self.no_weights,
            exposure=self.exposure,
            offset=self.offset,
            no_offset=self.no_offset,
            group=self.group,
            **other_options,
        )


def add_dataset_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace the parameter `dataset_arguments` of `command` with one option per field of `DatasetArguments`.

    A field is skipped if `command` has a parameter of its own with that name.
    """
    own_parameters = inspect.signature(command).parameters
    shared_parameters = {
        name: parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name, parameter in inspect.signature(DatasetArguments).parameters.items()
        if name not in own_parameters
    }

    @functools.wraps(command)
    def run_command(**options: Any) -> None:
        shared_values = {name: options.pop(name) for name in shared_parameters if name in options}
        command(**options, dataset_arguments=DatasetArguments(**shared_values))

    parameters: list[inspect.Parameter] = []
    for name, parameter in own_parameters.items():
        if name == "dataset_arguments":
            parameters += shared_parameters.values()
        else:
            parameters.append(parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY))
    run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return run_command


def print_outcome_status(dataset: Dataset, options: DatasetOptions) -> None:
    """Print the outcome column of `dataset` to standard error, or each open question and the options that answer it."""
    for message in describe_open_questions(dataset, options):
        typer.echo(message, err=True)
    if dataset.outcomes is not None:
        typer.echo(f"Outcomes are read from the column '{dataset.binding.target}'.", err=True)


def print_match_report(dataset: Dataset, options: DatasetOptions) -> None:
    """Print the outcome status and the match problems of `dataset` to standard error, largest effect first."""
    print_outcome_status(dataset, options)
    for problem in list_problems(dataset):
        if problem.kind not in ("outcome_question", "sampling_question"):
            typer.echo(problem.message, err=True)
