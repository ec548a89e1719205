"""Builders of SQL expressions that have the same meaning in SQLite, DuckDB and PostgreSQL."""

import math
from collections.abc import Iterable, Sequence
from decimal import Decimal

from ebm_engine.errors import InputError

# SQLite's parser allows about 20 nested CASEs. SQLite and DuckDB limit the expression depth to 1,000.
_MAX_CASE_BRANCHES = 12
_MAX_ADDENDS = 50


def _enclose_in_quotes(value: str, quote_character: str) -> str:
    if "\0" in value:
        raise InputError(f"SQL cannot hold the NUL character in {value!r}.")
    return quote_character + value.replace(quote_character, quote_character * 2) + quote_character


def quote_name(value: str) -> str:
    if not value:
        raise InputError("SQL needs a name for the table and for each column.")
    return _enclose_in_quotes(value, '"')


def quote_text(value: str) -> str:
    return _enclose_in_quotes(value, "'")


def format_exact_digits(value: float) -> str:
    """Format `value` as a decimal string that every supported database parses to the same double.

    SQLite's parser rounds twice, so 17 significant digits are used if the shortest representation is close to a
    rounding boundary.
    """
    shortest = repr(float(value))
    is_near_rounding_boundary = abs(Decimal(shortest) - Decimal(value)) > Decimal(0.49 * math.ulp(value))
    return f"{value:.17g}" if is_near_rounding_boundary else shortest


def format_number(value: float) -> str:
    """Return a literal for `value` with an exponent, so that DuckDB parses it as a double and not a decimal."""
    literal = format_exact_digits(value)
    return literal if "e" in literal else f"{literal}e0"


def cast_to_double(expression: str) -> str:
    return f"CAST({expression} AS DOUBLE PRECISION)"


def cast_to_text(expression: str) -> str:
    return f"CAST({expression} AS TEXT)"


def format_text_list(values: Iterable[str]) -> str:
    return f"({', '.join(map(quote_text, values))})"


def build_replacements(expression: str, replacements: Iterable[tuple[str, str]]) -> str:
    """Return `expression` with each (old, new) pair of `replacements` applied in turn."""
    for old, new in replacements:
        expression = f"REPLACE({expression}, {quote_text(old)}, {quote_text(new)})"
    return expression


def build_case(branches: Iterable[tuple[str, str]], default: str, operand: str = "") -> str:
    """Build a CASE expression from the `(condition, result)` pairs in `branches`, with `default` as its ELSE.

    If `operand` is given, each condition is a value that is compared with `operand`. If `branches` is empty, return
    `default`.
    """
    when_clauses = "".join(f" WHEN {condition} THEN {result}" for condition, result in branches)
    return f"CASE{operand and ' '}{operand}{when_clauses} ELSE {default} END" if when_clauses else default


def build_error(message: str) -> str:
    """Build an integer SQL expression that raises a database error containing the text expression `message`.

    The expression uses `message` as a JSON path, which fails in SQLite and DuckDB, and casts `message` to an integer,
    which fails in PostgreSQL. `message` must depend on a column. Otherwise PostgreSQL evaluates the expression while
    planning the query.
    """
    return f"CAST(COALESCE(CAST('0' AS JSON) ->> ('$ ' || {message}), {message}) AS INTEGER)"


def build_clamp(expression: str, low: int, high: int) -> str:
    return build_case(
        [(f"{expression} < {low}", str(low)), (f"{expression} > {high}", str(high))], expression
    )


def build_sum(addends: Sequence[str], separator: str = " + ") -> str:
    """Return the sum of `addends`, grouped in parentheses to limit the expression depth."""
    if len(addends) <= _MAX_ADDENDS:
        return separator.join(addends)
    groups = [addends[start : start + _MAX_ADDENDS] for start in range(0, len(addends), _MAX_ADDENDS)]
    return build_sum([f"({separator.join(group)})" for group in groups], separator)


def build_interval_search(operand: str, cuts: Sequence[str], results: Sequence[str]) -> str:
    """Build nested CASE expressions that select the item of `results` for the interval that contains `operand`.

    `cuts` are SQL literals in ascending order, and `results` has one more item than `cuts`. `cuts[i]` is the
    inclusive lower bound of the interval of `results[i + 1]`.
    """
    step = math.ceil(len(results) / _MAX_CASE_BRANCHES)
    starts = range(0, len(results), step)
    branch_results = (
        results
        if step == 1
        else [
            build_interval_search(operand, cuts[start : start + step - 1], results[start : start + step])
            for start in starts
        ]
    )
    return build_case(
        (
            (f"{operand} < {cuts[end - 1]}", result)
            for end, result in zip(starts[1:], branch_results, strict=False)
        ),
        branch_results[-1],
    )
