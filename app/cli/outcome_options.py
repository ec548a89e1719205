"""The options that specify a table's outcome column and classes."""

from typing import Annotated

import typer

lazy from ebm_engine.model import Model

TargetOption = Annotated[
    str | None,
    typer.Option(
        "--target",
        metavar="COLUMN",
        help="The table's outcome column. Required unless the model names it or its predictions identify it.",
    ),
]
OutcomeValueOption = Annotated[
    list[str] | None,
    typer.Option(
        "--outcome-value",
        metavar="VALUE=CLASS",
        help="The model's class for a value of the outcome column, such as died=1. Repeatable.",
    ),
]
PositiveClassOption = Annotated[
    str | None,
    typer.Option("--positive-class", metavar="CLASS", help="The class to show; the last by default."),
]
AdverseClassOption = Annotated[
    str | None,
    typer.Option(
        "--adverse-class",
        metavar="CLASS",
        help="The adverse class of a binary model, if the names do not identify it.",
    ),
]


def parse_outcome_values(model: Model, outcome_values: list[str]) -> dict[str, str]:
    """Parse the VALUE=CLASS strings in `outcome_values` into a mapping from outcome value to class label.

    A value or a label may itself contain "=", as "<=50K" does.
    """
    mapping = {}
    for text in outcome_values:
        labels = [label for label in model.class_names if text.endswith(f"={label}")]
        label = max(labels, key=len, default=text.rpartition("=")[2])
        if "=" not in text:
            raise typer.BadParameter(f"--outcome-value must be VALUE=CLASS, got '{text}'.")
        mapping[text.removesuffix(f"={label}")] = label
    return mapping
