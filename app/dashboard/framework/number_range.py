"""The values that a numeric input accepts."""

import math
from dataclasses import dataclass

from ebm_engine.model import Feature


@dataclass(frozen=True)
class NumberRange:
    minimum: float = -math.inf
    maximum: float = math.inf
    includes_minimum: bool = True
    includes_maximum: bool = True
    #: Whether the number is in percent, and may therefore be followed by a percent sign.
    is_percentage: bool = False

    def __contains__(self, number: float) -> bool:
        return (
            self.minimum < number < self.maximum
            or (self.includes_minimum and number == self.minimum)
            or (self.includes_maximum and number == self.maximum)
        )

    def format_limits(self) -> str:
        """Format the finite limits, such as "at least 0 and below 100"."""
        limits = {
            "at least" if self.includes_minimum else "above": self.minimum,
            "at most" if self.includes_maximum else "below": self.maximum,
        }
        return " and ".join(f"{prefix} {limit:g}" for prefix, limit in limits.items() if math.isfinite(limit))


UNBOUNDED = NumberRange()
PERCENTAGE = NumberRange(is_percentage=True)
POSITIVE = NumberRange(0, includes_minimum=False)
#: A probability in percent. 0 and 100 are excluded because their scores are infinite.
OPEN_PERCENTAGE = NumberRange(0, 100, includes_minimum=False, includes_maximum=False, is_percentage=True)


def get_feature_range(feature: Feature) -> NumberRange:
    """Return the range of an input for a value of `feature`, which accepts a percent sign if that is its unit."""
    return PERCENTAGE if feature.unit.strip() == "%" and not feature.is_fraction else UNBOUNDED
