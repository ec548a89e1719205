"""The options that name a table's exposure or offset column."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

lazy from ebm_engine.errors import InputError
lazy from ebm_engine.formats.exports.offset_source import OffsetError
lazy from ebm_engine.model import Model

ExposureOption = Annotated[
    str | None,
    typer.Option(
        "--exposure",
        metavar="COLUMN",
        help="The column that multiplies each predicted rate. By default, the one that the model records.",
    ),
]
OffsetOption = Annotated[
    str | None,
    typer.Option("--offset", metavar="COLUMN", help="The column that is added to each score (init_score)."),
]
PerUnitOption = Annotated[
    bool,
    typer.Option("--per-unit", "--no-offset", help="Use no exposure or offset: predict the rate per unit."),
]


@contextmanager
def add_offset_remedy(model: Model) -> Iterator[None]:
    """Re-raise an `OffsetError` with the options that resolve it for `model`."""
    try:
        yield
    except OffsetError as error:
        if model.link_function.is_log:
            remedy = (
                "Pass --exposure COLUMN or --offset COLUMN, or --per-unit for the rate per unit of exposure."
            )
        elif model.n_outputs == 1:
            remedy = "Pass --offset COLUMN, or --no-offset to predict without it."
        else:
            remedy = "Score it from Python with its init_score, or pass --no-offset to predict without it."
        raise InputError(f"{error} {remedy}") from error
