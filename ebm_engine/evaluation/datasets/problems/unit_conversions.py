"""The unit conversions that the match report can propose."""

import re
from typing import NamedTuple


class UnitConversion(NamedTuple):
    """The conversion `value * factor + addend`."""

    factor: float
    addend: float = 0.0
    #: The two units, such as "mmol/L to mg/dL"; "" for a power of ten.
    description: str = ""
    #: Matches the lowercase names of the quantities to which the conversion applies.
    name_pattern: str = ""

    def matches_name(self, name: str) -> bool:
        return bool(self.name_pattern and re.search(self.name_pattern, name.casefold()))


# The name pattern, the source unit, the target unit, and the factor from source to target.
_UNIT_PAIRS = (
    ("chol|ldl|hdl", "mmol/L", "mg/dL", 38.67),
    ("gluc|sugar", "mmol/L", "mg/dL", 18.016),
    ("trig", "mmol/L", "mg/dL", 88.57),
    ("crea", "mg/dL", "µmol/L", 88.42),
    ("bili", "mg/dL", "µmol/L", 17.1),
    ("urea|bun", "mmol/L", "mg/dL of urea nitrogen", 2.801),
    ("urea", "mmol/L", "mg/dL of urea", 6.006),
    ("uric|urate", "mg/dL", "µmol/L", 59.48),
    ("calcium", "mmol/L", "mg/dL", 4.008),
    ("lactate", "mmol/L", "mg/dL", 9.008),
    (r"ha?emoglobin|hgb|\bhb\b", "mmol/L", "g/dL", 1.611),
    ("o2|pafi|press|bp", "kPa", "mmHg", 7.50062),
    (r"weight|mass|\bwt\b", "lb", "kg", 0.45359237),
    (r"height|length|waist|\bht\b", "inches", "cm", 2.54),
    ("dist|mile|speed", "miles", "km", 1.609344),
    (r"(?<![a-z])age|year|month|duration|tenure|term", "years", "months", 12.0),
    (r"(?<![a-z])age|year|day|duration|time", "years", "days", 365.25),
    ("week|day|gestation", "weeks", "days", 7.0),
    ("day|hour|stay|time", "days", "hours", 24.0),
    ("hour|min|time|delay|duration", "hours", "minutes", 60.0),
)

UNIT_CONVERSIONS = (
    *(UnitConversion(float(f"1e{exponent}")) for exponent in (-6, -3, -2, -1, 1, 2, 3, 6)),
    *(
        conversion
        for pattern, source, target, factor in _UNIT_PAIRS
        for conversion in (
            UnitConversion(factor, 0.0, f"{source} to {target}", pattern),
            UnitConversion(1 / factor, 0.0, f"{target} to {source}", pattern),
        )
    ),
    UnitConversion(1.8, 32.0, "°C to °F", "temp"),
    UnitConversion(5 / 9, -160 / 9, "°F to °C", "temp"),
)
