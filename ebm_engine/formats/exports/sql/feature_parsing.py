"""The steps of a query that parse each feature's values by the rules of `model.text_values`.

Feature N has up to three columns. The value column xN holds its number or bin index. The text column tN holds its
text. The shape column sN holds the digit pattern of that text, as defined in `number_parsing`. A continuous
feature with a mapping also has the marker column mN of `mappings`. The exposure or offset is feature 0.

The first step sets xN for values of a numeric type, strings of plain digits and exact category labels. Later steps
parse tN only in the rows where xN is still NULL.
"""

from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from ebm_engine.evaluation.datasets.binding import Binding, list_known_labels
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.formats.exports.offset_source import OffsetSource
from ebm_engine.formats.exports.sql import converted_columns, number_parsing, text_normalization
from ebm_engine.formats.exports.sql import dialect as sql
from ebm_engine.formats.exports.sql.converted_columns import Branch
from ebm_engine.formats.exports.sql.mappings import NumberMapper
from ebm_engine.formats.exports.sql.number_parsing import INFINITY, UNREADABLE_SENTINEL, NumberSyntax
from ebm_engine.model import MISSING, CategoricalAxis, ContinuousAxis, Feature, Model
from ebm_engine.model.columns import convert_legacy_label
from ebm_engine.model.text_values import normalization
from ebm_engine.model.text_values.number_evidence import UNIT_SYMBOLS, convert_to_text, has_numeric_dtype
from ebm_engine.model.text_values.number_formats import (
    RANGE_TOLERANCE,
    NumberFormat,
    expects_fraction,
    get_training_range,
)
from ebm_engine.parsing.column_mapping import ColumnMapping

_MISSING_TOKENS = sorted(normalization.CASEFOLDED_MISSING_TOKENS)
# A double holds every integer of this many digits. Longer labels are matched as text only.
_MAX_EXACT_DIGITS = 15
_COLUMNS_PER_FEATURE = 3
_OFFSET_INDEX = 0


class Stage(Enum):
    """The parsing stages in execution order. Each value is the SQL comment of that stage's steps."""

    CAST = "Read typed numbers, plain digits and exact labels into xN. Other cells continue as the text tN."
    NORMALIZE = (
        "Normalize spaces, accents and character widths. Some of these literals are invisible characters."
    )
    CASEFOLD = "Fold the case."
    MARK = "Mark the texts that a mapping replaces in mN, and read a value such as <0.1 as its limit."
    MATCH = "Match labels, words and missing-value tokens, and remove units."
    SHAPE = "Reduce each number to its shape sN, such as 9G,99 for -1 234,50."
    PARSE = f"Parse the numbers whose shape is valid. {UNREADABLE_SENTINEL} stands for an unreadable number."
    MAP = "Apply the mappings: missing codes, replaced values and unit conversions."


class TableLayout(NamedTuple):
    """What is known about the table that a query reads."""

    #: The column names, the mappings and the handling of unreadable numbers.
    binding: Binding
    #: A sample of the table, which determines its number formats.
    dataset: Dataset | None = None
    offset_source: OffsetSource | None = None


class Step(NamedTuple):
    comment: str
    #: Alias to expression.
    columns: dict[str, str]


#: One feature's columns after each of its steps, by stage.
type _FeatureSteps = dict[Stage, list[dict[str, str]]]


def _list_observed_characters(values: pd.Series | None) -> str:
    """Return the sorted distinct characters of those `values` that contain anything other than printable ASCII."""
    if values is None or has_numeric_dtype(values):
        return ""
    texts = convert_to_text(values)
    distinct = pc.unique(texts.filter(pc.invert(pc.ascii_is_printable(texts))))
    return "".join(sorted(set("".join(distinct.to_pylist()))))


def _build_numeric_type_test(column: str) -> str:
    """Build a SQL condition that is true if `column` has a numeric type.

    In such a column, the point in 2.174 is never a thousands separator. In SQLite, the condition relies on numbers
    sorting before all text. In DuckDB and PostgreSQL, it relies on the text literal ' 1' being converted to the
    column's type, which removes the leading space.
    """
    text = sql.cast_to_text(column)
    converted = sql.cast_to_text(f"COALESCE(NULLIF({column}, {column}), ' 1')")
    return f"{converted} <> ' 1' OR (COALESCE({column}, {column}) < ' 0' AND {text} > ' 0')"


def _iterate_numeric_variants(label: str) -> Iterator[float]:
    """Yield the float64 and float32 values that a database may store for the category `label`, if it is numeric."""
    for text in (label, normalization.narrow_float32_label(label)):
        number = normalization.normalize_number(text, ".")
        if number is None or (number.lstrip("+-").isdecimal() and len(number) > _MAX_EXACT_DIGITS):
            return
        with np.errstate(over="ignore"):
            yield from filter(np.isfinite, [float(number), float(np.float32(number))])


def _convert_to_syntax(number_format: NumberFormat) -> NumberSyntax:
    separator = number_format.decimal_separator
    return NumberSyntax(
        separator or ".", "" if separator else ".,", number_format.unit, number_format.is_fraction
    )


class _FeatureReader:
    def __init__(self, model: Model, feature: Feature, index: int, layout: TableLayout) -> None:
        self.model, self.feature = model, feature
        self.binding, self.dataset = layout.binding, layout.dataset
        self.value_alias, self.text_alias, self.shape_alias, self.marker_alias = (
            f"{prefix}{index}" for prefix in "xtsm"
        )
        self.column = self.binding.columns.get(feature.name)
        self.values = None if self.dataset is None or self.column is None else self.dataset.frame[self.column]
        self.text_values = None if self.values is None or has_numeric_dtype(self.values) else self.values
        self.mapping = ColumnMapping() if self.column is None else self.binding.get_mapping(feature.name)

    def build_steps(self, source: str) -> _FeatureSteps:
        """Build the query steps that parse the SQL expression `source`, grouped by stage.

        The last step has only the value column, `self.value_alias`.
        """
        raise NotImplementedError

    def _build_thousands_guard(self, source: str, decimal_separator: str | None) -> list[Branch]:
        if self.text_values is None or decimal_separator != ",":
            return []
        return converted_columns.build_thousands_guard(source, self.text_values)

    def _build_text_steps(self, expressions: Iterable[str]) -> list[dict[str, str]]:
        """Build one query step per item of `expressions`, which assigns that expression to the text column.

        In rows where the value column is already set, the text column becomes NULL instead.
        """
        return [
            {
                self.value_alias: self.value_alias,
                self.text_alias: sql.build_case([(f"{self.value_alias} IS NULL", expression)], "NULL"),
            }
            for expression in expressions
        ]

    def _build_normalization_steps(self, keys: Sequence[str], characters: str = "") -> list[dict[str, str]]:
        characters += _list_observed_characters(self.values)
        return self._build_text_steps(
            text_normalization.build_normalization_steps(self.text_alias, keys, characters)
        )

    def _build_shape_step(self) -> dict[str, str]:
        return {
            self.value_alias: self.value_alias,
            self.text_alias: number_parsing.build_ungrouped_text(self.text_alias),
            self.shape_alias: sql.build_case(
                [(f"{self.text_alias} IS NOT NULL", number_parsing.build_shape_expression(self.text_alias))],
                "NULL",
            ),
        }


class _NumberReader(_FeatureReader):
    def _compute_grouped_limits(self) -> tuple[float, float] | None:
        """Compute `NumberSyntax.grouped_limits` from the feature's training range, or return None if it has none.

        A value such as 1,234 can mean 1234 or 1.234. Outside the two limits, only one of these meanings fits the
        training range.
        """
        training_range = get_training_range(self.model, self.feature)
        if training_range is None:
            return None
        high = training_range.maximum * RANGE_TOLERANCE
        low = high if training_range.is_integer else 1000 * training_range.minimum / RANGE_TOLERANCE
        return min(low, float(INFINITY)), min(high, float(INFINITY))

    def _build_number_syntax(self) -> NumberSyntax:
        if self.dataset is None:
            is_fraction = expects_fraction(self.model, self.feature)
            if separator := self.binding.decimal_separators.get(self.column or ""):
                return NumberSyntax(separator, "", UNIT_SYMBOLS, is_fraction)
            return NumberSyntax(".", ",", UNIT_SYMBOLS, is_fraction, self._compute_grouped_limits())
        return _convert_to_syntax(self.dataset.number_formats[self.feature.name])

    def _may_be_boolean(self) -> bool:
        if self.values is not None and self.values.dtype.kind == "b":
            return True
        if self.feature.bounds is not None:
            return self.feature.bounds == (0, 1) and self.feature.n_unique in (2, None)
        axes = [term.get_axis(self.feature.name) for term in self.model.get_feature_terms(self.feature.name)]
        return all(isinstance(axis, ContinuousAxis) and axis.cuts.tolist() in ([], [0.5]) for axis in axes)

    def build_steps(self, source: str) -> _FeatureSteps:
        unreadable = "NULL" if self.binding.unreadable_as_missing else UNREADABLE_SENTINEL
        if self.mapping.is_identity:
            return self._build_number_steps(source, unreadable)
        value, text, marker = self.value_alias, self.text_alias, self.marker_alias
        mapper = NumberMapper(self.mapping, value, text, marker)
        if self.text_values is not None:
            source = mapper.restore_converted_keys(source)
        steps = self._build_number_steps(source, UNREADABLE_SENTINEL, [*mapper.keys, mapper.characters])
        if case_replacements := text_normalization.list_case_replacements(mapper.keys):
            steps[Stage.CASEFOLD][:0] = self._build_text_steps(
                text_normalization.build_casefold_steps(text, case_replacements)
            )
        for stage in (Stage.MATCH, Stage.SHAPE, Stage.PARSE):
            steps[stage][0][marker] = marker
        return steps | {
            Stage.MARK: [mapper.build_marking_step()],
            Stage.MAP: [{value: mapper.build_mapped_value(unreadable)}],
        }

    def _build_number_steps(self, source: str, unreadable: str, keys: Sequence[str] = ()) -> _FeatureSteps:
        """Build the steps that parse `source`, with the value `unreadable` for text that is not a number.

        `keys` are further case-folded texts whose Unicode variants are normalized.
        """
        value, text, syntax = self.value_alias, self.text_alias, self._build_number_syntax()
        source_text = sql.cast_to_text(source)
        casts = [(number_parsing.build_castable_test(source_text, syntax), sql.cast_to_double(source_text))]
        # PostgreSQL casts a boolean to text, but not to a double.
        if not self._may_be_boolean():
            guard = self._build_thousands_guard(source, syntax.decimal_separator)
            casts.insert(
                0, (_build_numeric_type_test(source), sql.build_case(guard, sql.cast_to_double(source)))
            )
        words = [
            (sql.quote_text(word), sql.cast_to_double(number.replace("inf", INFINITY)))
            for word, number in normalization.NUMBER_WORDS.items()
        ]
        is_resolved = f"{value} IS NOT NULL OR {text} IN {sql.format_text_list(_MISSING_TOKENS)}"
        number = number_parsing.build_number_expression(
            text, self.shape_alias, syntax, sql.cast_to_double(unreadable)
        )
        # NaN is greater than any number in DuckDB and PostgreSQL, and is NULL in SQLite.
        is_nan = f"{value} > {UNREADABLE_SENTINEL} AND LOWER({sql.cast_to_text(value)}) LIKE '%nan'"
        results = [(is_nan, "NULL"), (f"{value} IS NOT NULL OR {text} IS NULL", value)]
        return {
            Stage.CAST: [{value: sql.build_case(casts, "NULL"), text: source_text}],
            Stage.NORMALIZE: self._build_normalization_steps(
                [number_parsing.NUMBER_CHARACTERS, syntax.units, *keys]
            ),
            Stage.CASEFOLD: self._build_text_steps(
                [f"LOWER({number_parsing.build_minus_replacement(text)})"]
            ),
            Stage.MATCH: [
                {
                    value: f"COALESCE({value}, {sql.build_case(words, 'NULL', text)})",
                    text: sql.build_case(
                        [(is_resolved, "NULL"), *number_parsing.build_unit_branches(text, syntax)], text
                    ),
                }
            ],
            Stage.SHAPE: [self._build_shape_step()],
            Stage.PARSE: [{value: sql.build_case(results, number)}],
        }


class _OffsetReader(_NumberReader):
    """Parses the exposure or offset column, which has no mapping and no training range."""

    def __init__(self, model: Model, column: str, layout: TableLayout) -> None:
        binding = Binding(columns={column: column}, decimal_separators=layout.binding.decimal_separators)
        super().__init__(
            model, Feature(column, "continuous"), _OFFSET_INDEX, layout._replace(binding=binding)
        )

    def _build_number_syntax(self) -> NumberSyntax:
        if self.dataset is not None:
            return _convert_to_syntax(self.dataset.notation.resolve_format(self.column))
        separator = self.binding.decimal_separators.get(self.feature.name)
        return NumberSyntax(separator or ".", "" if separator else ",")

    def _may_be_boolean(self) -> bool:
        return self.values is not None and self.values.dtype.kind == "b"


def build_offset_expression(source: OffsetSource, allows_invalid: bool) -> str:
    """Build the addend of the score from the parsed column of `source`.

    For an invalid value, the expression is NULL if `allows_invalid` is true, and otherwise fails the query.
    """
    value = f"x{_OFFSET_INDEX}"
    is_valid = f"{value} > {0 if source.is_exposure else f'-{INFINITY}'} AND {value} < {INFINITY}"
    message = f"The column {source.column} has a value that is missing or not {source.requirement}."
    # The empty suffix makes the message depend on a column.
    suffix = f"SUBSTR(COALESCE({sql.cast_to_text(value)}, ''), 1, 0)"
    invalid = "NULL" if allows_invalid else sql.build_error(f"{sql.quote_text(message)} || {suffix}")
    return sql.build_case([(is_valid, f"LN({value})" if source.is_exposure else value)], invalid)


class _CategoryReader(_FeatureReader):
    def __init__(self, model: Model, axis: CategoricalAxis, index: int, layout: TableLayout) -> None:
        super().__init__(model, model.get_feature(axis.feature), index, layout)
        self.axis = axis
        known_labels, replacements = list_known_labels(model, axis.feature), self.mapping.replacements
        match_label = normalization.build_category_matcher(known_labels, ".")
        match_key = normalization.build_category_matcher(replacements, ".")
        self._bin_by_key = {
            key: axis.find_bin(match_label(text) or text) if text else MISSING
            for key, text in replacements.items()
        }
        self._empty_bin = str(self._bin_by_key.pop("", MISSING))
        # The keys of the mapping are matched like labels, and shadow the labels that they match.
        self.labels = [*self._bin_by_key, *(label for label in known_labels if match_key(label) is None)]
        self.match_category = normalization.build_category_matcher(self.labels, ".")

    def _find_bin(self, label: str) -> int:
        return self._bin_by_key[label] if label in self._bin_by_key else self.axis.find_bin(label)

    def _build_bin_branches(self, labels: dict[str, str | None]) -> list[tuple[str, str]]:
        """Build `(literal, bin_index)` CASE branches from `labels`, which maps SQL literals to category labels.

        A literal whose label is None is skipped.
        """
        return [(key, str(self._find_bin(label))) for key, label in labels.items() if label is not None]

    def _build_exact_lookup(self, source: str) -> str:
        """Build a SQL expression for the bin index of a value in `source` that equals a label exactly.

        It also matches the text of a double or boolean column, such as "1.0" or "true". A NULL value gives the
        missing bin, and an unmatched value gives NULL.
        """
        integers = [
            text for text in map(convert_legacy_label, self.labels) if text.removeprefix("-").isdecimal()
        ]
        texts = [*self.labels, *integers, *(f"{text}.0" for text in integers), "true", "false"]
        branches = self._build_bin_branches(
            {sql.quote_text(text): self.match_category(text) for text in texts}
        )
        lookups = [
            *self._iterate_converted_lookups(source),
            sql.build_case(branches, "NULL", sql.cast_to_text(source)),
        ]
        lookup = f"COALESCE({', '.join(lookups)})" if len(lookups) > 1 else lookups[0]
        return sql.build_case([(f"{source} IS NULL", self._empty_bin)], lookup)

    def _iterate_converted_lookups(self, source: str) -> Iterator[str]:
        """Yield SQL expressions that look up or reject values of `source` that an import converted from text."""
        # If the dataset's column is typed or absent, an import cannot have converted the values that the dashboard
        # reads.
        if self.dataset is not None and self.text_values is None:
            return
        if lookup := converted_columns.build_converted_lookup(source, self.labels, self._find_bin):
            yield lookup
        if self.dataset is None or not any(
            normalization.normalize_number(label, ".") for label in self.labels
        ):
            return
        guards = [
            *converted_columns.build_label_collision_guard(source, self.labels, self._find_bin),
            *self._build_thousands_guard(source, self.dataset.decimal_mark),
        ]
        if guards:
            text = sql.cast_to_text(source)
            is_typed = sql.build_case(
                [(f"TRIM({text}, '-.0123456789') = ''", _build_numeric_type_test(source))], "FALSE"
            )
            yield sql.build_case([(is_typed, sql.build_case(guards, "NULL"))], "NULL")

    def _build_case_sensitive_lookup(self) -> str:
        """Build a SQL expression that fills the value column by matching labels that differ only in letter case.

        It must be evaluated before case folding, which makes those labels indistinguishable.
        """
        match_normalized = normalization.build_matcher(self.labels, normalization.normalize_text)
        match_casefolded = normalization.build_matcher(self.labels, normalization.casefold_text)
        labels = [label for label in self.labels if match_casefolded(label) is None]
        branches = self._build_bin_branches(
            {sql.quote_text(normalization.normalize_text(label)): match_normalized(label) for label in labels}
        )
        return (
            f"COALESCE({self.value_alias}, {sql.build_case(branches, 'NULL', self.text_alias)})"
            if branches
            else self.value_alias
        )

    def _list_casefolded_branches(self) -> list[tuple[str, str]]:
        match_casefolded = normalization.build_matcher(self.labels, normalization.casefold_text)
        labels = {sql.quote_text(word): self.match_category(word) for word in normalization.NUMBER_WORDS}
        for label in filter(lambda label: match_casefolded(label) is not None, self.labels):
            labels[sql.quote_text(normalization.casefold_text(label))] = label
        tokens = dict.fromkeys(map(sql.quote_text, _MISSING_TOKENS), self._empty_bin)
        return list((tokens | dict(self._build_bin_branches(labels))).items())

    def _list_value_branches(self) -> list[tuple[str, str]]:
        values = [value for label in self.labels for value in _iterate_numeric_variants(label)]
        # The explicit sign and exponent keep `match_category` from matching by text.
        labels = {
            value: self.match_category(np.format_float_scientific(value, sign=True)) for value in values
        }
        # SQLite before 3.52 casts a double to text with 15 significant digits.
        rounded = {float(f"{value:.15g}"): label for value, label in labels.items()}
        return self._build_bin_branches(
            {sql.format_number(value): label for value, label in (rounded | labels).items()}
        )

    def build_steps(self, source: str) -> _FeatureSteps:
        value, text, unseen = self.value_alias, self.text_alias, str(self.axis.size - 1)
        value_branches = self._list_value_branches()
        keys = [
            *map(normalization.casefold_text, self.labels),
            number_parsing.NUMBER_CHARACTERS * bool(value_branches),
        ]
        case_replacements = text_normalization.list_case_replacements(keys)
        fold_steps = self._build_text_steps(text_normalization.build_casefold_steps(text, case_replacements))
        fold_steps[0][value] = self._build_case_sensitive_lookup()
        steps = {
            Stage.CAST: [{value: self._build_exact_lookup(source), text: sql.cast_to_text(source)}],
            Stage.NORMALIZE: self._build_normalization_steps(keys, "".join(self.labels)),
            Stage.CASEFOLD: fold_steps,
        }
        lookup = sql.build_case(self._list_casefolded_branches(), "NULL" if value_branches else unseen, text)
        if not value_branches:
            return steps | {Stage.MATCH: [{value: f"COALESCE({value}, {lookup})"}]}
        separator = None if self.dataset is None else self.dataset.decimal_mark
        syntax = NumberSyntax(separator or ".", "" if separator else ",")
        branches = [(f"{value} IS NOT NULL", "NULL"), *number_parsing.build_unit_branches(text, syntax)]
        number = number_parsing.build_number_expression(text, self.shape_alias, syntax, "NULL")
        return steps | {
            Stage.MATCH: [
                {
                    value: f"COALESCE({value}, {lookup})",
                    text: number_parsing.build_minus_replacement(sql.build_case(branches, text)),
                }
            ],
            Stage.SHAPE: [self._build_shape_step()],
            Stage.PARSE: [{value: f"COALESCE({value}, {sql.build_case(value_branches, unseen, number)})"}],
        }


def _iterate_merged_steps(features: Sequence[_FeatureSteps]) -> Iterator[Step]:
    """Merge the per-feature steps in `features`, and yield query steps that parse all of these features together.

    If a feature has fewer steps in a stage than the others, the remaining steps select its columns unchanged.
    """
    columns: list[dict[str, str]] = [{} for _ in features]
    for stage in Stage:
        for step_index in range(max(len(steps.get(stage, ())) for steps in features)):
            columns = [
                steps[stage][step_index]
                if step_index < len(steps.get(stage, ()))
                else _build_passthrough_columns(previous)
                for steps, previous in zip(features, columns, strict=True)
            ]
            yield Step(
                stage.value,
                {alias: value for feature_columns in columns for alias, value in feature_columns.items()},
            )


def _build_passthrough_columns(aliases: Iterable[str]) -> dict[str, str]:
    return {alias: alias for alias in aliases}


def build_parsing_steps(
    model: Model, axes: dict[str, CategoricalAxis], layout: TableLayout, max_columns: int
) -> list[Step]:
    """Build the query steps that parse the table `cases` into one column per feature in `model.used_features`.

    The columns are named x1, x2 and so on. `axes` has the bins of the categorical features. The offset column of
    `layout` is parsed too. Features are parsed in batches, so that no step has more than `max_columns` columns.
    """
    readers = [
        _CategoryReader(model, axes[feature.name], index, layout)
        if feature.name in axes
        else _NumberReader(model, feature, index, layout)
        for index, feature in enumerate(model.used_features, 1)
    ]
    if layout.offset_source is not None:
        readers.append(_OffsetReader(model, layout.offset_source.column, layout))
    sources = {
        reader.value_alias: sql.cast_to_text("NULL")
        if reader.column is None
        else f"cases.{sql.quote_name(reader.column)}"
        for reader in readers
    }
    has_markers = not all(reader.mapping.is_identity for reader in readers)
    batch_size = (max_columns - len(readers)) // (_COLUMNS_PER_FEATURE + has_markers - 1)
    steps = []
    for start in range(0, len(readers), batch_size):
        batch = [
            reader.build_steps(sources[reader.value_alias]) for reader in readers[start : start + batch_size]
        ]
        for comment, columns in _iterate_merged_steps(batch):
            steps.append(Step(comment, sources | columns))
            sources = _build_passthrough_columns(sources)
    return steps
