"""SQL for a continuous feature's `ColumnMapping`. The rules are those of `parsing.column_mapping`.

Before the text is parsed, a marker column records which key it matches, or that it is a censored value. After it is
parsed, the marker and the number select the replacement or the unit conversion.
"""

from collections.abc import Iterator

from ebm_engine.formats.exports.sql import converted_columns
from ebm_engine.formats.exports.sql import dialect as sql
from ebm_engine.formats.exports.sql.converted_columns import Branch
from ebm_engine.formats.exports.sql.number_parsing import INFINITY, UNREADABLE_SENTINEL
from ebm_engine.model.text_values import normalization
from ebm_engine.parsing.column_mapping import LIMIT_OPERATORS, ColumnMapping

_LIMIT_MARKER = "-1"
# PostgreSQL raises an error if a product overflows.
_MAX_PRODUCT = 1e300


def _format_mapped_number(text: str) -> str:
    """Return the literal for the key or replacement `text`, which is NULL unless `text` is a number."""
    number = normalization.normalize_number(text, ".")
    if number is None:
        return "NULL"
    return sql.format_number(min(max(float(number), -float(INFINITY)), float(INFINITY)))


class NumberMapper:
    """Builds the expressions that apply `mapping` to the columns `value`, `text` and `marker` of one feature."""

    def __init__(self, mapping: ColumnMapping, value: str, text: str, marker: str) -> None:
        self._mapping, self._value, self._text, self._marker = mapping, value, text, marker
        self._replacements = {key: text for key, text in mapping.replacements.items() if key}
        #: The case-folded texts that the feature's text is compared with.
        self.keys = [normalization.casefold_text(key) for key in self._replacements]

    @property
    def characters(self) -> str:
        """The characters, other than those of `keys`, that normalization must produce."""
        return "".join(LIMIT_OPERATORS) if self._mapping.reads_limits else ""

    def restore_converted_keys(self, source: str) -> str:
        """Return the text column `source`, with the keys restored that an import converted to booleans or times."""
        keys = list(self._replacements)
        texts = list(self._replacements.values())
        lookup = converted_columns.build_converted_lookup(
            source, keys, lambda key: texts.index(self._replacements[key])
        )
        if lookup is None:
            return source
        branches = [(str(index), sql.quote_text(key)) for index, key in enumerate(keys)]
        return sql.build_case(branches, sql.cast_to_text(source), lookup)

    def build_marking_step(self) -> dict[str, str]:
        """Build the step that sets the marker, and removes the operator of a censored value."""
        text = self._text
        literals = (sql.quote_text(key.replace(normalization.MINUS_SIGN, "-")) for key in self.keys)
        key_branches = [(f"{text} = {literal}", str(index)) for index, literal in enumerate(literals)]
        if not self._mapping.reads_limits:
            marker = sql.build_case(key_branches, "CAST(NULL AS INTEGER)")
            return {self._value: self._value, text: text, self._marker: marker}
        limit_branches = list(self._iterate_limit_branches())
        return {
            self._value: self._value,
            text: sql.build_case([*((test, text) for test, _ in key_branches), *limit_branches], text),
            self._marker: sql.build_case(
                [*key_branches, *((test, _LIMIT_MARKER) for test, _ in limit_branches)], "NULL"
            ),
        }

    def _iterate_limit_branches(self) -> Iterator[Branch]:
        tokens = normalization.CASEFOLDED_MISSING_TOKENS
        words = sql.format_text_list(sorted([*tokens, *normalization.NUMBER_WORDS]))
        for operator in LIMIT_OPERATORS:
            limit = f"LTRIM(SUBSTR({self._text}, {len(operator) + 1}))"
            has_operator = f"SUBSTR({self._text}, 1, {len(operator)}) = {sql.quote_text(operator)}"
            yield f"{has_operator} AND {self._text} <> '<na>' AND {limit} NOT IN {words}", limit

    def _build_conversion(self) -> str:
        mapping, value = self._mapping, self._value
        if not mapping.converts_unit:
            return value
        branches = [
            (f"{value} {operator} {sql.format_number(bound)}", value)
            for operator, bound in (("<=", mapping.converts_above), (">=", mapping.converts_below))
            if bound is not None
        ]
        max_magnitude = sql.format_number(_MAX_PRODUCT / max(abs(mapping.factor), 1))
        branches.append((f"ABS({value}) > {max_magnitude}", value if mapping.factor > 0 else f"-{value}"))
        factor, addend = sql.format_number(mapping.factor), sql.format_number(mapping.addend)
        return sql.build_case(branches, f"{value} * ({factor}) + ({addend})")

    def build_mapped_value(self, unreadable: str) -> str:
        """Build the expression for the mapped number. Text that is still not a number gives `unreadable`."""
        value, marker = self._value, self._marker
        literals = [_format_mapped_number(text) for text in self._replacements.values()]
        text_branches = [(str(index), literal) for index, literal in enumerate(literals)]
        empty_result = _format_mapped_number(self._mapping.replacements.get("", ""))
        number_branches = [
            (f"{value} = {number} AND COALESCE({marker}, 0) <> {_LIMIT_MARKER}", literal)
            for key, literal in zip(self._replacements, literals, strict=True)
            if (number := _format_mapped_number(key)) != "NULL"
        ]
        branches = [
            (f"{value} IS NULL", sql.cast_to_double(sql.build_case(text_branches, empty_result, marker))),
            (
                f"{value} = {UNREADABLE_SENTINEL}",
                sql.cast_to_double(sql.build_case(text_branches, unreadable, marker)),
            ),
            *number_branches,
        ]
        return sql.build_case(branches, self._build_conversion())
