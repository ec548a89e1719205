"""Resolution of a column's number format from its values, the rest of its file and the model."""

from typing import Literal, NamedTuple, cast

import numpy as np

from ebm_engine.model.axes import ContinuousAxis
from ebm_engine.model.model import Feature, Model
from ebm_engine.model.text_values.normalization import DecimalSeparator
from ebm_engine.model.text_values.number_evidence import MAX_AMBIGUOUS_VALUES, NumberEvidence

#: The source of the decimal separator of a column whose values do not determine it.
type SeparatorSource = Literal["user", "file", "model", "digits"]

# An interpretation of ambiguous values is plausible if they exceed the training range by at most this factor.
RANGE_TOLERANCE = 3.0
_PERCENT_TOLERANCE = 1.5
# A feature is presumed to store percentages as fractions (5% as 0.05) if its largest training magnitude is at most
# _MAX_PRESUMED_FRACTION. Above _MAX_POSSIBLE_FRACTION, it is treated as storing percentage points (5% as 5).
_MAX_PRESUMED_FRACTION, _MAX_POSSIBLE_FRACTION = 2.0, 10.0
_MIN_INTEGER_CUT_COUNT = 5
_OTHER_SEPARATOR: dict[str, DecimalSeparator] = {".": ",", ",": "."}


class NumberFormat(NamedTuple):
    #: The separator affects only ambiguous values such as 2.174 and 1,234. None makes those values unreadable.
    decimal_separator: DecimalSeparator = "."
    #: The symbol that every number of the column has, or "".
    unit: str = ""
    #: Whether 5% is 0.05 rather than 5.
    is_fraction: bool = False
    #: A value such as 2.174, if the column has one and none of its values determines the decimal separator.
    ambiguous_value: str = ""
    source: SeparatorSource | None = None
    #: Whether 5% could be 5 or 0.05 for the model. The column is then unreadable, and `unit` is "".
    has_ambiguous_percent: bool = False

    @property
    def needs_separator(self) -> bool:
        return bool(self.ambiguous_value) and self.decimal_separator is None


class TrainingRange(NamedTuple):
    """The range of the absolute values of a feature in the training data."""

    minimum: float
    maximum: float
    is_integer: bool = False
    #: See `Feature.is_fraction`.
    is_fraction: bool = False

    @classmethod
    def from_bounds(cls, low: float, high: float) -> TrainingRange:
        return cls(max(low, -high, 0.0), max(-low, high))

    @property
    def expects_fraction(self) -> bool:
        return self.is_fraction or self.maximum <= _MAX_PRESUMED_FRACTION

    def contains_range(self, magnitudes: tuple[float, float], scale: float, tolerance: float) -> bool:
        """Return whether `magnitudes` times `scale` lie in this range, widened by the factor `tolerance`."""
        low, high = magnitudes
        return self.minimum / tolerance <= low * scale and high * scale <= self.maximum * tolerance


def get_training_range(model: Model, feature: Feature) -> TrainingRange | None:
    """Return the range of `feature` from its bounds, or else from its cuts; None if it has neither."""
    axes = (term.get_axis(feature.name) for term in model.get_feature_terms(feature.name))
    cuts = max((axis.cuts for axis in axes if isinstance(axis, ContinuousAxis)), key=len, default=np.empty(0))
    if feature.bounds is None and not len(cuts):
        return None
    low, high = feature.bounds or (min(cuts[0], 0.0), cuts[-1])
    # Cuts are midpoints between training values, so those of an integer feature are multiples of 0.5. Only 90% must
    # be, because edits can insert arbitrary cuts.
    is_integer = (
        feature.bounds is not None
        and low % 1 == high % 1 == 0
        and len(cuts) >= _MIN_INTEGER_CUT_COUNT
        and bool(np.mean(cuts % 0.5 == 0) >= 0.9)
    )
    return TrainingRange.from_bounds(low, high)._replace(
        is_integer=is_integer, is_fraction=feature.is_fraction
    )


def expects_fraction(model: Model, feature: Feature) -> bool:
    """Return whether `feature` stores percentages as fractions (5% as 0.05), based only on `model`."""
    training_range = get_training_range(model, feature)
    return training_range is None or training_range.expects_fraction


def _resolve_is_fraction(evidence: NumberEvidence, training_range: TrainingRange | None) -> bool | None:
    """Return whether the percentages in `evidence` must be parsed as fractions (5% as 0.05).

    Return None if `training_range` does not determine the scale. `training_range` is None during training, which
    always uses fractions.
    """
    if training_range is None or training_range.is_fraction:
        return True
    if training_range.maximum > _MAX_POSSIBLE_FRACTION:
        return False
    fits_points, fits_fractions = (
        training_range.contains_range(evidence.percent_range, scale, _PERCENT_TOLERANCE)
        for scale in (1, 0.01)
    )
    if training_range.maximum <= _MAX_PRESUMED_FRACTION:
        return None if fits_points and fits_fractions else not fits_points
    return None if fits_fractions and not fits_points else False


def _infer_separator_from_values(
    evidence: NumberEvidence, training_range: TrainingRange | None
) -> tuple[DecimalSeparator, SeparatorSource | None]:
    """Infer the decimal separator of an ambiguous column from its `evidence`.

    Compare the values with `training_range` first, and then examine their digit patterns. Return the separator and
    its source, or `(None, None)` if neither test is conclusive.
    """
    if len(evidence.ambiguous_characters) > 1:
        return None, None
    character = cast(DecimalSeparator, min(evidence.ambiguous_characters))
    other_character = _OTHER_SEPARATOR[min(evidence.ambiguous_characters)]
    if training_range is not None and "%" not in evidence.units:
        fits_decimals, fits_thousands = (
            training_range.contains_range(evidence.ambiguous_range, scale, RANGE_TOLERANCE)
            for scale in (1, 1000)
        )
        has_fractional_part = not all(text.endswith("000") for text in evidence.ambiguous_values)
        if fits_thousands and (not fits_decimals or (training_range.is_integer and has_fractional_part)):
            return other_character, "model"
        if fits_decimals and not fits_thousands:
            return character, "model"
    if evidence.has_ungrouped_integer:
        return character, "digits"
    # A program that writes 594 without decimals also omits trailing zeros, so one decimal number in ten would have
    # fewer than three decimals. Many values with exactly three therefore indicate a thousands separator.
    if evidence.has_short_integer and len(evidence.ambiguous_values) == MAX_AMBIGUOUS_VALUES:
        return other_character, "digits"
    return None, None


def _resolve_separator(
    evidence: NumberEvidence,
    table_separator: DecimalSeparator,
    field_separator: str | None,
    training_range: TrainingRange | None,
) -> tuple[DecimalSeparator, SeparatorSource | None]:
    """Resolve the decimal separator of the ambiguous column that `evidence` describes.

    Return the separator and its source, or `(None, None)` if the evidence is absent or contradictory. The other
    parameters are those of `resolve_format`.
    """
    # Locales with a decimal comma separate fields by another character.
    is_plain_csv = field_separator in (",", None) and (
        evidence.ambiguous_characters == {"."} or evidence.units - {"", "%"}
    )
    inferred, source = _infer_separator_from_values(evidence, training_range)
    if (
        is_plain_csv
        and field_separator == ","
        and table_separator != ","
        and (inferred, source) == (",", "model")
    ):
        # The file's format implies a decimal point, and the model contradicts it.
        return None, None
    if is_plain_csv and table_separator != "," and (field_separator == "," or inferred != ","):
        return ".", "file"
    if table_separator is None or (is_plain_csv and field_separator == ","):
        return inferred, source
    return (table_separator, "file") if inferred in (None, table_separator) else (None, None)


def resolve_format(
    evidence: NumberEvidence,
    *,
    table_separator: DecimalSeparator = None,
    field_separator: str | None = None,
    user_separator: DecimalSeparator = None,
    training_range: TrainingRange | None = None,
) -> NumberFormat:
    """Resolve the format of the column that `evidence` describes.

    `table_separator` is the decimal separator of the other columns, `field_separator` is None for a table that
    is not from a text file or workbook, and `training_range` is None in training.
    """
    unit = min(evidence.units) if len(evidence.units) == 1 else ""
    is_fraction = _resolve_is_fraction(evidence, training_range) if unit == "%" else False
    number_format = (
        NumberFormat(has_ambiguous_percent=True)
        if is_fraction is None
        else NumberFormat(unit=unit, is_fraction=is_fraction)
    )
    if len(evidence.separators) == 1:
        return number_format._replace(decimal_separator=cast(DecimalSeparator, min(evidence.separators)))
    if evidence.separators:
        return number_format._replace(decimal_separator=user_separator)
    if not evidence.is_ambiguous:
        return number_format
    separator, source = _resolve_separator(evidence, table_separator, field_separator, training_range)
    return number_format._replace(
        decimal_separator=user_separator or separator,
        ambiguous_value=evidence.ambiguous_values[-1],
        source="user" if user_separator else source,
    )
