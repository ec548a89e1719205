"""Numbers, counts, fractions, lists and times as text."""

import math
import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from decimal import ROUND_CEILING, Decimal
from typing import Any

#: A displayed number has at most this many significant digits, unless it has at most `_MAX_FREE_DECIMALS` decimals.
_MAX_DIGITS, _MAX_FREE_DECIMALS = 6, 2
#: The significant digits to which a longer number is rounded.
_ROUNDED_DIGITS = 4
#: A difference below this fraction of the values' scale is floating-point error.
_RELATIVE_NOISE = 1e-11
#: Matches a quoted label, or else captures a decimal number that is not part of a word.
_DECIMAL_PATTERN = re.compile(r"(?<!\w)'[^']*'|(?<![\w.,])(-?\d+\.\d+(?:e[+-]\d+)?)(?!\w|\.\d)")


def format_number(value: float, digits: int = 6) -> str:
    """Format `value` with at most `digits` significant digits, without rounding its integer part."""
    if value and not 1e-5 <= abs(value) < 1e15:
        return f"{value:.{digits}g}"
    decimals = max(0, digits - 1 - math.floor(math.log10(abs(value) or 1)))
    text = f"{value + 0.0:,.{decimals}f}" if abs(value) >= 1e4 else f"{value + 0.0:.{decimals}f}"
    return text.rstrip("0").removesuffix(".") if decimals else text


def find_roundest_number(low: float, high: float) -> float:
    """Return the number in `[low, high)` with the fewest significant digits.

    Among numbers with equally many digits, one that ends in 5 is preferred.
    """
    if low <= 0 < high:
        return 0.0
    max_power = math.floor(math.log10(max(abs(low), abs(high)) or 1))
    for power in range(max_power, max_power - 16, -1):
        for step in (10.0**power, 5 * 10.0 ** (power - 1)):
            candidate = round(math.ceil(low / step) * step, 1 - power)
            if low <= candidate < high:
                return float(candidate)
    return float(low)


def round_up(value: float, decimals: int) -> float:
    """Return the lowest number with `decimals` decimals that is at least `value`, read as its shortest decimal."""
    scaled = Decimal(repr(float(value))).scaleb(decimals).to_integral_value(ROUND_CEILING)
    return float(scaled.scaleb(-decimals)) + 0.0


def remove_noise(value: Any, scale: float = 1.0) -> Any:
    """Zero the number or array `value` where it is floating-point error of arithmetic on numbers of size `scale`."""
    return value * (abs(value) > _RELATIVE_NOISE * abs(scale)) + 0.0


def _has_excess_digits(value: float) -> bool:
    return float(f"{value:.{_MAX_DIGITS}g}") != value and round(value, _MAX_FREE_DECIMALS) != value


def shorten_numbers(values: Sequence[float], min_digits: int = _ROUNDED_DIGITS) -> list[float]:
    """Round those `values` that have too many digits to read, keeping enough for different values to differ."""
    for digits in range(min_digits, 18):
        shortened = [
            float(format_number(value, digits).replace(",", "")) if _has_excess_digits(value) else value
            for value in values
        ]
        if len(set(shortened)) == len(set(values)):
            return shortened
    return list(values)


def shorten_text_numbers(text: str, min_digits: int = _ROUNDED_DIGITS) -> str:
    """Apply `shorten_numbers` to the decimal numbers in `text`, except those in words and in quoted labels."""
    values = [float(number) for number in _DECIMAL_PATTERN.findall(text) if number]
    replacements = {
        value: format_exact_number(shortened)
        for value, shortened in zip(values, shorten_numbers(values, min_digits), strict=True)
        if shortened != value
    }
    return _DECIMAL_PATTERN.sub(lambda match: replacements.get(float(match[1] or "nan"), match[0]), text)


def shorten_cell_text(text: str) -> str:
    """Round the long numbers in the `text` of a table cell, keeping as many digits as any displayed number has."""
    return shorten_text_numbers(text, _MAX_DIGITS)


def format_change(change: float, decimals: int) -> str:
    """Format `change` with a sign and `decimals` decimals, or with one significant digit if those would all be 0."""
    if not remove_noise(change):
        return f"{0:.{decimals}f}"
    if not round(change, decimals):
        decimals = -math.floor(math.log10(abs(float(f"{change:.0e}"))))
    return f"{change:+,.{decimals}f}"


def format_exact_number(value: float) -> str:
    """Format `value` as the shortest text that parses back to it."""
    return repr(float(value) + 0.0).removesuffix(".0")


def format_axis_number(value: float, digits: int = 6) -> str:
    """Format a tick or a bin edge with `digits` significant digits, or as an integer from 1e5 to 1e12."""
    return f"{value:,.0f}" if 1e5 <= abs(value) < 1e12 else f"{value:z.{digits}g}"


def format_statistic(value: float) -> str:
    """Format a mean or a median with four significant digits, or as an integer from 1,000 up."""
    return format_exact_number(float(f"{value:.4g}")) if abs(value) < 1000 else f"{value:,.0f}"


def format_count(count: int, noun: str) -> str:
    """Format `count` followed by `noun`, in the plural unless `count` is 1."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def format_percentage(fraction: float, *, is_approximate: bool = False) -> str:
    """Format `fraction` as a percentage with at most one decimal, never rounded to 0% or 100%.

    With `is_approximate`, round to two digits instead: "4.0%", "37%", "100%".
    """
    if is_approximate:
        if fraction >= 0.095:
            return f"{fraction:.0%}"
        return f"{fraction:.1%}" if fraction >= 0.0005 else "under 0.1%"
    if 0 < fraction < 0.001 or 0.999 < fraction < 1 - 1e-12:
        return "under 0.1%" if fraction < 0.5 else "over 99.9%"
    return f"{fraction:z.1%}".replace(".0%", "%")


def format_timestamp(time: datetime) -> str:
    """Format `time` to the minute, with its UTC offset if it has one."""
    offset = time.utcoffset()
    return f"{time:%Y-%m-%d %H:%M} {'' if offset is None else f'{time:%z}' if offset else 'UTC'}".rstrip()


def format_list(items: Iterable[object], max_count: int = 5) -> str:
    """Format the first `max_count` of `items` in quotes, followed by the number of omitted items."""
    quoted = [f"'{item}'" for item in items]
    suffix = f" and {len(quoted) - max_count:,} more" if len(quoted) > max_count else ""
    return ", ".join(quoted[:max_count]) + suffix
