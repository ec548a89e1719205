"""Number parsing in SQL. SQLite, DuckDB and PostgreSQL have no common regular expressions, so none are used.

The rules are those of `model.text_values.normalization`. SQLite casts any text to a number ("<0.1" to 0), whereas the
other databases raise an error for invalid text. A value is therefore cast only if its shape is valid.

The shape is the case-folded text without its sign and exponent, with three substitutions: 9 for a digit, O for a
leading zero, and G for a space or apostrophe followed by three digits. For example, the shape of "-1 234,50" is
"9G,99".
"""

import string
from typing import NamedTuple

from ebm_engine.formats.exports.sql import dialect as sql
from ebm_engine.model.text_values.normalization import GROUP_SEPARATORS, MINUS_SIGN

#: Every character of a number, except the exponent's.
NUMBER_CHARACTERS = f"{string.digits}.,+-{GROUP_SEPARATORS}"
#: The value of a parsed column for text that is not a number.
UNREADABLE_SENTINEL = "1.7e308"
INFINITY = "1.6e308"

_DIGITS = sql.quote_text(string.digits)
_FIRST_GROUPS = "('9', '99', '999')"
# PostgreSQL raises an error for a number outside the range of a double.
_MAX_EXPONENT = "290"
# Case-folded text has no upper-case letters, so A and Z can mark the start and the end of the text.
_SHAPE_REPLACEMENTS = [
    *((f"A{sign}", "B") for sign in ("-", "+", "")),
    ("B0", "O"),
    ("B", ""),
    *((digit, "9") for digit in string.digits[:-1]),
    *((f"e{sign}9", "e9") for sign in "-+"),
    *((f"e{'9' * length}Z", "") for length in (3, 2, 1)),
    ("Z", ""),
    *((f"{separator}999", "G") for separator in GROUP_SEPARATORS),
]


class NumberSyntax(NamedTuple):
    #: The decimal separator to assume for ambiguous values such as 2.174 and 1,234.
    decimal_separator: str
    #: A subset of ".,". An ambiguous value with one of these separators is unreadable, regardless of
    #: `decimal_separator`.
    unreadable_separators: str
    #: The symbols that may precede or follow a number.
    units: str = ""
    #: Whether 5% is 0.05 rather than 5.
    is_fraction: bool = False
    #: The `(low, high)` limits that resolve an otherwise unreadable ambiguous value. They are compared with the
    #: value's magnitude after its separator is removed. Above `high`, the separator is a decimal separator.
    #: Otherwise, below `low`, it is a thousands separator.
    grouped_limits: tuple[float, float] | None = None


def build_castable_test(text: str, syntax: NumberSyntax) -> str:
    """Return a cheap condition that holds only if `text` is a number that can be cast as it is."""
    condition = f"TRIM({text}, {_DIGITS}) IN ('', '.') AND {text} NOT IN ('', '.')"
    is_point_decimal = syntax.decimal_separator == "." and "." not in syntax.unreadable_separators
    return condition if is_point_decimal else f"{condition} AND {text} NOT LIKE '%.___'"


def build_unit_branches(text: str, syntax: NumberSyntax) -> list[tuple[str, str]]:
    """Build CASE branches that remove a unit symbol from the case-folded `text`, or cap its exponent.

    The units are `syntax.units`, and the cap is `_MAX_EXPONENT`.
    """
    mantissa = f"RTRIM({text}, {_DIGITS})"
    exponent = f"SUBSTR({text}, LENGTH({mantissa}) + 1)"
    is_too_large = f"LENGTH({exponent}) = 3 AND {exponent} > '{_MAX_EXPONENT}'"
    branches = [
        (f"{text} LIKE '%e%'", sql.build_case([(is_too_large, f"{mantissa} || '{_MAX_EXPONENT}'")], text))
    ]
    if not syntax.units:
        return branches
    units = sql.format_text_list(syntax.units)
    suffix = sql.build_case([(f"{text} <> REPLACE({text}, '%', '')", "'e-2'")], "''")
    scale = f" || {suffix}" if syntax.is_fraction else ""
    return [
        *branches,
        (
            f"SUBSTR({text}, LENGTH({text})) IN {units}",
            f"RTRIM(SUBSTR({text}, 1, LENGTH({text}) - 1)){scale}",
        ),
        (f"SUBSTR({text}, 1, 1) IN {units}", f"LTRIM(SUBSTR({text}, 2)){scale}"),
        (
            f"SUBSTR({text}, 2, 1) IN {units} AND SUBSTR({text}, 1, 1) IN ('+', '-')",
            f"SUBSTR({text}, 1, 1) || LTRIM(SUBSTR({text}, 3)){scale}",
        ),
    ]


def build_minus_replacement(text: str) -> str:
    return sql.build_replacements(text, [(MINUS_SIGN, "-")])


def build_shape_expression(text: str) -> str:
    return sql.build_replacements(f"'A' || {text} || 'Z'", _SHAPE_REPLACEMENTS)


def build_ungrouped_text(text: str) -> str:
    return sql.build_replacements(text, [(separator, "") for separator in GROUP_SEPARATORS])


def _build_validity_test(shape: str, decimal_separator: str, group_separator: str) -> str:
    grouped = f"REPLACE({shape}, '{group_separator}999', 'G')"
    without_fraction = f"REPLACE(RTRIM({grouped}, '9') || 'Z', 'G{decimal_separator}Z', '')"
    return (
        f"TRIM({shape}, '9O') IN ('', '{decimal_separator}')"
        f" OR RTRIM({grouped}, 'G') IN {_FIRST_GROUPS} OR RTRIM({without_fraction}, 'G') IN {_FIRST_GROUPS}"
    )


def _build_ambiguous_number_expression(
    text: str, separator: str, syntax: NumberSyntax, unreadable: str
) -> str:
    if syntax.grouped_limits is None:
        return unreadable
    low, high = map(sql.format_number, syntax.grouped_limits)
    grouped, decimal = (
        sql.cast_to_double(sql.build_replacements(text, [(separator, new)])) for new in ("", ".")
    )
    return sql.build_case(
        [(f"ABS({grouped}) > {high}", decimal), (f"ABS({grouped}) < {low}", grouped)], unreadable
    )


def build_number_expression(text: str, shape: str, syntax: NumberSyntax, unreadable: str) -> str:
    """Build a SQL expression that casts `text` to a number, or evaluates to `unreadable` if `shape` is invalid.

    `text` is a result of `build_ungrouped_text`, and `shape` is a result of `build_shape_expression`. `syntax`
    determines the decimal separator.
    """
    branches = [(f"{shape} IN ('', '.', ',')", unreadable)]
    branches += [
        (
            f"RTRIM(REPLACE({shape} || 'Z', '{separator}999Z', ''), 'G') IN {_FIRST_GROUPS}",
            _build_ambiguous_number_expression(text, separator, syntax, unreadable),
        )
        for separator in syntax.unreadable_separators
    ]
    for decimal_separator, group_separator in (
        (",.", ".,") if syntax.decimal_separator == "," else (".,", ",.")
    ):
        replacements = [(group_separator, ""), *[(",", ".")] * (decimal_separator == ",")]
        branches.append(
            (
                _build_validity_test(shape, decimal_separator, group_separator),
                sql.cast_to_double(sql.build_replacements(text, replacements)),
            )
        )
    return sql.build_case(branches, unreadable)
