"""Translation of a model into one SELECT that returns the columns of `ebm-workbench score`.

The query has no joins, and returns one row per input row. Its steps parse each feature once, sum the terms, and
apply the inverse link.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.binding import Binding
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.formats.exports.offset_source import OffsetSource, resolve_offset_source
from ebm_engine.formats.exports.sql import dialect as sql
from ebm_engine.formats.exports.sql.feature_parsing import (
    Step,
    TableLayout,
    build_offset_expression,
    build_parsing_steps,
)
from ebm_engine.formats.exports.sql.number_parsing import UNREADABLE_SENTINEL
from ebm_engine.formats.exports.threshold_flag import ThresholdFlag
from ebm_engine.formatting import format_list
from ebm_engine.model import MISSING, Axis, CategoricalAxis, Model, Term
from ebm_engine.model.rebinning import merge_axes, rebin_table

#: PostgreSQL selects at most 1,664 columns.
MAX_COLUMNS = 1600
MAX_SCORES = 10_000_000
# PostgreSQL's limit. `MAX_COLUMNS` is lower, to allow for the intermediate columns of the parsing steps.
_MAX_STEP_COLUMNS = 1664


class _FeatureColumns:
    """The SQL columns that hold the parsed value of each feature that the model uses.

    The column of a continuous feature holds its number. The column of a categorical feature holds its bin index on an
    axis that merges the feature's axes from all terms.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self._aliases = {
            feature.name: f"x{feature_number}"
            for feature_number, feature in enumerate(model.used_features, 1)
        }
        self._categorical_axes = {
            feature.name: merge_axes(
                [term.get_axis(feature.name) for term in model.get_feature_terms(feature.name)]
            )
            for feature in model.used_features
            if feature.kind != "continuous"
        }

    def build_steps(self, layout: TableLayout, max_columns: int) -> list[Step]:
        axes = {
            name: axis for name, axis in self._categorical_axes.items() if isinstance(axis, CategoricalAxis)
        }
        return build_parsing_steps(self._model, axes, layout, max_columns)

    def get_term_axes(self, term: Term) -> list[Axis]:
        return [self._categorical_axes.get(axis.feature, axis) for axis in term.axes]

    def build_bin_lookup(self, axis: Axis, results: Sequence[str]) -> str:
        """Return an expression that selects the element of `results` for the row's bin on `axis`."""
        operand = self._aliases[axis.feature]
        if isinstance(axis, CategoricalAxis):
            return _build_interval_lookup(operand, range(1, axis.size), results, str)
        special_branches = [
            (f"{operand} IS NULL", results[MISSING]),
            (f"{operand} = {UNREADABLE_SENTINEL}", results[-1]),
        ]
        return sql.build_case(
            special_branches,
            _build_interval_lookup(operand, axis.cuts.tolist(), results[1:-1], sql.format_number),
        )


def _build_interval_lookup(
    operand: str, cuts: Sequence[float], results: Sequence[str], format_cut: Callable[[float], str]
) -> str:
    """Build a SQL expression that selects the item of `results` for the interval of `cuts` that contains `operand`.

    Adjacent intervals with equal results are merged first. `format_cut` converts a cut to a SQL literal.
    """
    change_indices = [index for index in range(len(cuts)) if results[index] != results[index + 1]]
    merged_results = [results[0], *(results[index + 1] for index in change_indices)]
    return sql.build_interval_search(
        operand, [format_cut(cuts[index]) for index in change_indices], merged_results
    )


def _build_term_score(feature_columns: _FeatureColumns, term: Term, output_index: int) -> str:
    """Build a SQL expression for the score of `term` in the model output `output_index`.

    For a main effect, the expression searches the bins with nested CASEs. An interaction has too many cells for a
    database to plan one branch per cell. Instead, the bin on its first axis selects a string of fixed-width scores,
    and the bins on the other axes determine the offset in that string.
    """
    axes = feature_columns.get_term_axes(term)
    scores = rebin_table(term.scores[..., output_index], term.axes, axes)
    if len(axes) == 1:
        return sql.cast_to_double(
            feature_columns.build_bin_lookup(axes[0], [sql.format_number(score) for score in scores.tolist()])
        )
    unique_scores, score_indices = np.unique(scores, return_inverse=True)
    score_texts = [repr(score) for score in unique_scores.tolist()]
    width = max(map(len, score_texts)) + 1
    table = np.array([text.ljust(width) for text in score_texts], dtype=object)[score_indices].reshape(
        scores.shape
    )
    row_literals = [f"'{''.join(row.ravel())}'" for row in table]
    strides = width * scores.size // np.cumprod(scores.shape)
    offsets = [
        feature_columns.build_bin_lookup(axis, [str(bin_index * stride) for bin_index in range(axis.size)])
        for axis, stride in zip(axes[1:], strides[1:], strict=True)
    ]
    return sql.cast_to_double(
        f"SUBSTR({feature_columns.build_bin_lookup(axes[0], row_literals)}, {sql.build_sum(['1', *offsets])}, {width})"
    )


def _build_exp(expression: str) -> str:
    """Return EXP of the clamped `expression`, because PostgreSQL raises an error on overflow and underflow."""
    return f"EXP({sql.build_clamp(f'({expression})', -700, 700)})"


def _build_normal_cdf(score: str) -> str:
    """Return the normal CDF of `score` by Gauss-Legendre quadrature, because databases lack the error function."""
    nodes, weights = np.polynomial.legendre.leggauss(24)
    weighted_densities = [
        f"{sql.format_number(weight / np.sqrt(8 * np.pi))} * "
        f"EXP({sql.format_number(-((node + 1) ** 2) / 8)} * {score} * {score})"
        for node, weight in zip(nodes, weights, strict=True)
    ]
    return sql.build_case(
        [(f"{score} < -7", "0"), (f"{score} > 7", "1")],
        f"0.5e0 + {score} * ({sql.build_sum(weighted_densities)})",
    )


def _build_logistic(score: str) -> str:
    return f"1 / (1 + {_build_exp(f'-{score}')})"


_INVERSE_LINK_BUILDERS: dict[str, Callable[[str], str]] = {
    "identity": str,
    "log": _build_exp,
    "logit": _build_logistic,
    "vlogit": _build_logistic,
    "probit": _build_normal_cdf,
    "cloglog": lambda score: f"1 - {_build_exp(f'-{_build_exp(score)}')}",
    "loglog": lambda score: _build_exp(f"-{_build_exp(f'-{score}')}"),
    "cauchit": lambda score: f"0.5e0 + ATAN({score}) / PI()",
}


def _format_class_label(label: object) -> str:
    return str(label) if type(label) is int else sql.quote_text(str(label))


def _build_link_steps(model: Model, scores: list[str]) -> list[dict[str, str]]:
    """Build the query steps that apply the inverse link of `model` to the score columns named in `scores`.

    Each step maps column aliases to SQL expressions. The last step has the output columns.
    """
    names, labels = model.class_names, [_format_class_label(label) for label in model.classes or ()]
    if len({label[0] == "'" for label in labels}) > 1:
        labels = [sql.quote_text(name) for name in names]
    if not model.link_function.is_invertible:
        columns = [f"score_{name}" for name in names] if model.n_outputs > 1 else ["score"]
        return [dict(zip(columns, scores, strict=True))]
    if not labels:
        return [{"prediction": _INVERSE_LINK_BUILDERS[model.link](scores[0])}]
    steps = []
    if len(labels) == 1:
        prediction, probability_expressions = labels[0], [sql.cast_to_double("1")]
    elif len(labels) == 2:
        decision_score = sql.format_number(float(model.link_function.compute_scores(np.array(0.5))))
        prediction = sql.build_case([(f"{scores[0]} > {decision_score}", labels[1])], labels[0])
        probability = _INVERSE_LINK_BUILDERS[model.link](scores[0])
        probability_expressions = [f"1 - ({probability})", probability]
    else:
        maximum_branches = [
            (
                " AND ".join(f"{expression} >= {later_score}" for later_score in scores[index + 1 :]),
                expression,
            )
            for index, expression in enumerate(scores[:-1])
        ]
        steps.append(
            {score: score for score in scores} | {"top": sql.build_case(maximum_branches, scores[-1])}
        )
        prediction = sql.build_case(zip(scores[:-1], labels, strict=False), labels[-1], "top")
        if model.link_function.is_softmax:
            exponentials = [_build_exp(f"{score} - top") for score in scores]
            steps.append({name: name for name in steps[0]} | {"total": sql.build_sum(exponentials)})
            probability_expressions = [f"{expression} / total" for expression in exponentials]
        else:
            probability_expressions = [_INVERSE_LINK_BUILDERS[model.link](score) for score in scores]
    probabilities = {
        f"probability_{name}": probability
        for name, probability in zip(names, probability_expressions, strict=True)
    }
    return [*steps, {"prediction": prediction} | probabilities]


def list_output_columns(model: Model, flag: ThresholdFlag | None) -> list[str]:
    """List the names of the columns that the query computes."""
    outputs = _build_link_steps(model, ["score"] * model.n_outputs)[-1]
    return [*outputs] if flag is None else [*outputs, flag.column_name]


def _validate_sql_export(model: Model, passthrough_columns: Sequence[str]) -> None:
    if max(len(model.used_features), model.n_outputs) + len(passthrough_columns) > MAX_COLUMNS:
        raise InputError(f"SQL can be written for at most {MAX_COLUMNS:,} features or classes.")
    if sum(term.scores.size for term in model.terms) > MAX_SCORES:
        raise InputError(f"SQL can be written for at most {MAX_SCORES:,} scores; use fewer bins or terms.")
    non_finite_names = [term.name for term in model.terms if not np.isfinite(term.scores).all()]
    if non_finite_names := non_finite_names + ["the intercept"] * (not np.isfinite(model.intercept).all()):
        raise InputError(f"SQL has no infinity, so give {format_list(non_finite_names)} finite scores first.")


def _build_source_clause(model: Model, table: str, binding: Binding) -> str:
    """Return the FROM target of the first step, with a WHERE clause that is true for every row."""
    source = ".".join(map(sql.quote_name, table.split("."))) + " AS cases"
    names = (feature.name for feature in model.used_features)
    column = next(filter(None, map(binding.columns.get, names)), None)
    if column is None:
        return source
    return (
        f"{source}\n-- True for every row. It keeps PostgreSQL from spending minutes on compiling this query.\n"
        f"WHERE CASE WHEN cases.{sql.quote_name(column)} IS NULL THEN 1 ELSE 1 END = 1"
    )


def _format_columns(columns: dict[str, str]) -> str:
    return ",\n  ".join(
        alias if value == alias else f"{value} AS {alias}" for alias, value in columns.items()
    )


def build_select_statement(
    model: Model,
    table: str,
    passthrough_columns: Sequence[str] = (),
    dataset: Dataset | None = None,
    flag: ThresholdFlag | None = None,
    offset_source: OffsetSource | None = None,
    binding: Binding | None = None,
    per_unit: bool = False,
) -> str:
    """Build the query that scores `table` with `model`. `table` may have the form `schema.table`.

    `passthrough_columns`, such as a row id, precede the predictions. If `flag` is given, its column comes last. The
    query uses the column names, mappings, number formats and handling of unreadable numbers of `dataset`, or else of
    `binding`. Of a table's values, it contains only those that a mapping names.

    The column of `offset_source` is added to the score. An invalid value in it fails the query, or gives NULL outputs
    if unreadable numbers are read as missing. A model that needs an offset gets none only if `per_unit` is true.
    """
    offset_source = offset_source or resolve_offset_source(model, per_unit=per_unit)
    if model.link_function.is_single_class:
        model = Model((), (), np.zeros(1), model.link, model.classes)
    _validate_sql_export(model, passthrough_columns)
    feature_columns = _FeatureColumns(model)
    if dataset is not None:
        binding = dataset.binding
    elif binding is None:
        binding = Binding(columns={feature.name: feature.name for feature in model.features})
    allows_invalid_offsets = binding.unreadable_as_missing
    offsets = (
        [] if offset_source is None else [build_offset_expression(offset_source, allows_invalid_offsets)]
    )
    scores = {
        f"score{output_index}": sql.build_sum(
            [
                sql.cast_to_double(sql.format_number(intercept)),
                *map(partial(_build_term_score, feature_columns, output_index=output_index), model.terms),
                *offsets,
            ],
            "\n    + ",
        )
        for output_index, intercept in enumerate(model.intercept)
    }
    *link_steps, outputs = _build_link_steps(model, list(scores))
    if flag is not None:
        is_flagged = f"({outputs[flag.source_column_name]}) >= {sql.format_number(flag.threshold)}"
        outputs[flag.column_name] = sql.build_case([(is_flagged, "1")], "0")
    if offsets and allows_invalid_offsets:
        outputs = {
            name: sql.build_case([("score0 IS NOT NULL", value)], "NULL") for name, value in outputs.items()
        }
    if conflicting_names := {column.lower() for column in passthrough_columns} & {
        column.lower() for column in outputs
    }:
        raise InputError(
            f"The column {format_list(sorted(conflicting_names))} cannot be kept: a prediction has its name."
        )
    steps = [
        *feature_columns.build_steps(
            TableLayout(binding, dataset, offset_source), _MAX_STEP_COLUMNS - len(passthrough_columns)
        ),
        Step(f"Add the intercept{', the offset' if offsets else ''} and the score of each term.", scores),
        *(Step("Prepare the link function.", columns) for columns in link_steps),
    ]
    source, passthrough_expressions = (
        _build_source_clause(model, table, binding),
        [f"cases.{sql.quote_name(column)}" for column in passthrough_columns],
    )
    definitions = []
    for step_number, (comment, columns) in enumerate(steps, 1):
        passthrough_aliases = {
            f"kept{column_number}": column for column_number, column in enumerate(passthrough_expressions, 1)
        }
        step_name = sql.quote_name(f"step {step_number} of {table}"[:30])
        # Without MATERIALIZED, a step is inlined at every use of its columns.
        definitions.append(
            f"{step_name} AS MATERIALIZED (\n-- {comment}\n"
            f"SELECT\n  {_format_columns(passthrough_aliases | columns)}\nFROM {source}\n)"
        )
        source, passthrough_expressions = step_name, list(passthrough_aliases)
    final_columns = {
        sql.quote_name(alias): value
        for alias, value in (
            dict(zip(passthrough_columns, passthrough_expressions, strict=True)) | outputs
        ).items()
    }
    return (
        "WITH " + ",\n".join(definitions) + f"\nSELECT\n  {_format_columns(final_columns)}\nFROM {source}\n"
    )
