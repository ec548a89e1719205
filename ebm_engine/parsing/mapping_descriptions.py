"""Column mappings as text for the user."""

from collections.abc import Mapping

from ebm_engine.formatting import format_exact_number, format_list, format_number
from ebm_engine.parsing.column_mapping import ColumnMapping

_MAX_DESCRIBED_VALUES = 6


def describe_arithmetic(factor: float, addend: float) -> str:
    """Describe `value * factor + addend`, such as "× 1.8 + 32". A factor below 1 can be written as a division."""
    factor_text, divisor_text = format_number(factor), format_number(1 / factor)
    is_division = abs(factor) < 1 and len(divisor_text) <= len(factor_text)
    parts = [] if factor == 1 else [f"÷ {divisor_text}" if is_division else f"× {factor_text}"]
    if addend:
        parts.append(f"{'+' if addend > 0 else '−'} {format_number(abs(addend), 4)}")
    return " ".join(parts)


def describe_values(values: Mapping[str, str]) -> str:
    """Describe the replacements `values`, such as "'M' as 'male', blank as 'no'"."""
    pairs = [
        f"{f"'{key}'" if key else 'blank'} as {f"'{text}'" if text else 'missing'}"
        for key, text in values.items()
    ]
    omitted_count = len(pairs) - _MAX_DESCRIBED_VALUES
    return ", ".join(pairs[:_MAX_DESCRIBED_VALUES]) + (
        f" and {omitted_count:,} more" if omitted_count > 0 else ""
    )


def describe_mapping(mapping: ColumnMapping) -> str:
    """Describe every rule of `mapping` in one line; "" for the identity."""
    parts = []
    if mapping.missing_codes:
        parts.append(f"{format_list(mapping.missing_codes)} as missing")
    if mapping.values:
        parts.append(describe_values(mapping.values))
    if mapping.reads_limits:
        parts.append("values with < or > as their limit")
    if mapping.converts_unit:
        bounds = {"above": mapping.converts_above, "below": mapping.converts_below}
        conditions = [
            f"{side} {format_exact_number(bound)}" for side, bound in bounds.items() if bound is not None
        ]
        subject = " and ".join(conditions)
        parts.append(
            " ".join(filter(None, ["values", subject, describe_arithmetic(mapping.factor, mapping.addend)]))
        )
    return "; ".join(parts)
