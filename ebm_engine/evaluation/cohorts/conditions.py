"""Conditions on a table's columns, and their text form, such as `sex = female and age > 80`."""

import math
import re
from collections.abc import Iterable
from typing import Literal, NamedTuple, NoReturn, cast

from ebm_engine.errors import InputError
from ebm_engine.model.text_values.normalization import normalize_number

type Operator = Literal["in", "not in", "<", "<=", ">", ">=", "is missing", "is not missing"]

ISO_DATE_PATTERN = re.compile(r"\d{4}-\d{2}-\d{2}")
#: Each comparison, and the one that is equivalent when the operands are swapped.
SWAPPED_COMPARISONS: dict[str, Operator] = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_SYMBOL_ALIASES = {"==": "=", "<>": "!=", "≠": "!=", "≤": "<=", "≥": ">="}
_KEYWORDS = frozenset(("and", "or", "in", "not", "is", "missing", "between"))
_WORD = r"""[^\s"'<>=!≠≤≥(),](?:[^\s"<>=!≠≤≥(),]*)"""
_TOKEN_PATTERN = re.compile(
    rf"""(?P<quoted>"(?:[^"]|"")*"|'(?:[^']|'')*')|(?P<symbol>[<>=!]=|<>|[<>=≠≤≥(),])|(?P<word>{_WORD})|\S"""
)


class Condition(NamedTuple):
    """A condition on one column. A missing value satisfies only "is missing".

    Attributes
    ----------
    column : str
        The name of a feature of the model, or of any column of the table.
    operator : {"in", "not in", "<", "<=", ">", ">=", "is missing", "is not missing"}
        The comparison.
    values : tuple of str
        The categories for "in" and "not in". For an inequality, one number or one date such as "2024-01-31".
    """

    column: str
    operator: Operator
    values: tuple[str, ...] = ()


#: The conditions that define a subgroup, all of which must hold. No conditions select all rows.
type Conditions = tuple[Condition, ...]


def parse_bound(column: str, text: str) -> str:
    """Return the bound `text` of `column` as an ISO date or in Python's number syntax, or raise InputError."""
    text = text.strip()
    if ISO_DATE_PATTERN.fullmatch(text):
        return text
    number = normalize_number(text, None if "," in text else ".")
    if number is None or text[-1].isalpha() or not math.isfinite(float(number)):
        raise InputError(
            f"The bound '{text}' for '{column}' is not a clear number or date. Write it like 1234.5 or 2024-01-31."
        )
    return number


class _Token(NamedTuple):
    kind: str
    text: str


def _split_tokens(text: str) -> list[_Token]:
    tokens = []
    for match in _TOKEN_PATTERN.finditer(text):
        value = match[0]
        if match.lastgroup is None:
            raise InputError(f"The subgroup has an unmatched {value} at character {match.start() + 1}.")
        if match.lastgroup == "quoted":
            tokens.append(_Token("quoted", value[1:-1].replace(value[0] * 2, value[0])))
        elif match.lastgroup == "symbol" or value.lower() in _KEYWORDS:
            tokens.append(_Token("symbol", _SYMBOL_ALIASES.get(value, value.lower())))
        else:
            tokens.append(_Token("word", value))
    return tokens


class _ConditionParser:
    """A recursive-descent parser that consumes `tokens` from the front."""

    def __init__(self, text: str) -> None:
        self.tokens = _split_tokens(text)

    def accept_symbol(self, *symbols: str) -> str | None:
        if self.tokens and self.tokens[0].kind == "symbol" and self.tokens[0].text in symbols:
            return self.tokens.pop(0).text
        return None

    def require_symbol(self, symbol: str) -> None:
        if not self.accept_symbol(symbol):
            self.raise_syntax_error(f"'{symbol}'")

    def raise_syntax_error(self, expected: str) -> NoReturn:
        actual = f"has '{self.tokens[0].text}'" if self.tokens else "ends"
        raise InputError(
            f"The subgroup {actual} where {expected} is expected. Write it like: "
            'sex = female and age > 80 and ward in (A, "B and C") and bmi is missing.'
        )

    def read_operand(self, expected: str) -> str:
        """Consume a quoted text, or consecutive unquoted words."""
        if self.tokens and self.tokens[0].kind == "quoted":
            return self.tokens.pop(0).text
        words = []
        while self.tokens and self.tokens[0].kind == "word":
            words.append(self.tokens.pop(0).text)
        if not words:
            self.raise_syntax_error(expected)
        return " ".join(words)

    def read_inequality(self, column: str, operator: str) -> Condition:
        bound = parse_bound(column, self.read_operand("a bound"))
        return Condition(column, cast("Operator", operator), (bound,))

    def read_value_list(self) -> tuple[str, ...]:
        self.require_symbol("(")
        values = [self.read_operand("a value")]
        while self.accept_symbol(","):
            values.append(self.read_operand("a value"))
        self.require_symbol(")")
        return tuple(values)

    def read_clause(self) -> list[Condition]:
        """Consume one clause. A range gives two conditions, and any other clause gives one."""
        first = self.read_operand("a column name")
        if operator := self.accept_symbol(*SWAPPED_COMPARISONS):
            second = self.read_operand("a bound")
            if next_operator := self.accept_symbol(*SWAPPED_COMPARISONS):
                first_bound = Condition(second, SWAPPED_COMPARISONS[operator], (parse_bound(second, first),))
                return [first_bound, self.read_inequality(second, next_operator)]
            return [Condition(first, cast("Operator", operator), (parse_bound(first, second),))]
        if operator := self.accept_symbol("=", "!="):
            return [Condition(first, "in" if operator == "=" else "not in", (self.read_operand("a value"),))]
        if self.accept_symbol("between"):
            lower_bound = self.read_inequality(first, ">=")
            self.require_symbol("and")
            return [lower_bound, self.read_inequality(first, "<=")]
        if self.accept_symbol("is"):
            is_negated = self.accept_symbol("not")
            if self.accept_symbol("missing"):
                return [Condition(first, "is not missing" if is_negated else "is missing")]
            return [Condition(first, "not in" if is_negated else "in", (self.read_operand("a value"),))]
        is_negated = self.accept_symbol("not")
        if not self.accept_symbol("in"):
            self.raise_syntax_error("a comparison")
        return [Condition(first, "not in" if is_negated else "in", self.read_value_list())]


def parse_conditions(text: str) -> Conditions:
    """Parse the text form of a subgroup.

    Parameters
    ----------
    text : str
        Clauses joined by `and`: `sex = female`, `sex != male`, `ward in (A, B)`, `ward not in (A, B)`, `age > 80`,
        `60 <= age < 80`, `age between 60 and 79`, `bmi is missing` or `bmi is not missing`. Quote a name or a value
        that contains a keyword or punctuation, and double a quote inside it.

    Returns
    -------
    tuple of Condition
        Empty if `text` is blank.

    Raises
    ------
    InputError
        If `text` has a syntax error.
    """
    parser = _ConditionParser(text)
    conditions = parser.read_clause() if parser.tokens else []
    while parser.tokens:
        parser.require_symbol("and")
        conditions += parser.read_clause()
    return tuple(conditions)


def _quote_operand(text: str) -> str:
    if all(re.fullmatch(_WORD, word) and word.lower() not in _KEYWORDS for word in text.split(" ")):
        return text
    return '"' + text.replace('"', '""') + '"'


def _format_condition(condition: Condition) -> str:
    column, values = _quote_operand(condition.column), [_quote_operand(value) for value in condition.values]
    if condition.operator not in ("in", "not in"):
        return " ".join([column, condition.operator, *values])
    if len(values) == 1:
        return f"{column} {'=' if condition.operator == 'in' else '!='} {values[0]}"
    return f"{column} {condition.operator} ({', '.join(values)})"


def format_conditions(conditions: Iterable[Condition]) -> str:
    """Format `conditions` as the text that `parse_conditions` converts back to them."""
    return " and ".join(map(_format_condition, conditions))
