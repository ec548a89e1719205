"""The `--threshold` option, and the `--positive-class` option of `score` and `export`."""

from decimal import Decimal
from typing import Annotated

import typer

lazy from ebm_engine.evaluation.performance.formatting import has_probabilities
lazy from ebm_engine.formats.exports.threshold_flag import ThresholdFlag, build_threshold_flag
lazy from ebm_engine.model import Model
lazy from ebm_engine.model.text_values.normalization import normalize_number

ThresholdOption = Annotated[
    str | None,
    typer.Option(
        metavar="NUMBER",
        help="Add a flag column that is 1 if the probability (0.2 or 20%) or predicted value is at least this.",
    ),
]
FlagClassOption = Annotated[
    str | None,
    typer.Option(
        metavar="CLASS",
        help="The class that --threshold applies to. For a binary model, the second by default.",
    ),
]


def parse_option_number(text: str, *, is_fraction: bool) -> float:
    """Parse `text` as a number. If `is_fraction`, also accept a percentage, and return 0.2 for "20%".

    Raise ValueError for any other text.
    """
    if not text.rstrip().endswith("%"):
        return float(text)
    number_text = normalize_number(text.strip().removesuffix("%").rstrip())
    if not is_fraction or number_text is None:
        raise ValueError(f"'{text}' is not an accepted percentage.")
    return float(Decimal(number_text) / 100)


def parse_threshold(model: Model, text: str | None) -> float | None:
    """Parse the value of `--threshold`, which may be a percentage if `model` predicts probabilities."""
    is_fraction = text is not None and has_probabilities(model)
    try:
        return None if text is None else parse_option_number(text, is_fraction=is_fraction)
    except ValueError:
        expected = "a probability, such as 0.2 or 20%" if is_fraction else "a number in the outcome's units"
        raise typer.BadParameter(f"--threshold must be {expected}, got '{text}'.") from None


def parse_flag_options(
    model: Model, threshold_text: str | None, positive_class: str | None
) -> ThresholdFlag | None:
    if (threshold := parse_threshold(model, threshold_text)) is not None:
        return build_threshold_flag(model, threshold, positive_class)
    if positive_class is not None:
        raise typer.BadParameter("--positive-class needs --threshold.")
    return None
