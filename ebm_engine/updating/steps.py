"""The steps of a model update. Each step is fitted on top of the previous one."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from msgspec.structs import replace

from ebm_engine.editing.expectations import Expectation
from ebm_engine.evaluation.datasets.predictions import Predictions, get_class_index
from ebm_engine.evaluation.drift.changed_effects import find_changed_effects
from ebm_engine.evaluation.performance.recalibration import recalibrate_to_outcomes
from ebm_engine.formatting import format_count, format_list
from ebm_engine.model import REAL, ContinuousAxis, FloatArray, IndexArray, Model, Rows, Term, TermKey, scoring
from ebm_engine.model.target import Target
from ebm_engine.training.refit_constraints import restore_expectations
from ebm_engine.updating.penalized_fit import PenalizedFit

type UpdateStep = Literal["none", "intercept", "slope", "scales", "reshape"]

#: From the smallest update to the largest.
STEP_LABELS: dict[UpdateStep, str] = {
    "none": "No change",
    "intercept": "Intercept",
    "slope": "Intercept and slope",
    "scales": "A scale for each term",
    "reshape": "Reshape the changed terms",
}
# This prior only keeps the slope finite when the outcomes are separable.
_SLOPE_PRIOR_DEVIATION = 3.0
_MAX_SCALE_PRIOR_DEVIATION = 1.0
# Subtracting at most the whole term never reverses its direction.
_MIN_SCALE_CHANGE = -1.0
_MAX_RESHAPED_TERMS = 10


class UpdateConstraints(NamedTuple):
    #: The terms that keep their scores.
    locked: Sequence[TermKey]
    #: The expectations that the model satisfies before the update, and must satisfy after it.
    expectations: Sequence[Expectation]

    def list_unlocked_terms(self, model: Model) -> list[Term]:
        return [
            term
            for term in model.terms
            if term.features not in self.locked and np.isfinite(term.scores).all()
        ]


class UpdatedModel(NamedTuple):
    step: UpdateStep
    model: Model
    #: The object of "Update the ..." in the history, such as "intercept and slope (× 0.8)".
    description: str


class LabelledRows(NamedTuple):
    """Feature values and their target, in which every row has an outcome."""

    rows: Rows
    target: Target

    def take_rows(self, indices: IndexArray) -> LabelledRows:
        return LabelledRows(self.rows.take_rows(indices), self.target.take_rows(indices))

    def compute_predictions(self, model: Model) -> Predictions:
        scores = scoring.compute_scores(model, self.rows, self.target.offsets)
        return Predictions(model, scores, self.target, get_class_index(model, None))


def recalibrate_intercept(model: Model, data: LabelledRows) -> Model:
    """Return `model` with the intercept at which its mean prediction for `data` equals the mean outcome."""
    shift = recalibrate_to_outcomes(data.compute_predictions(model)).shift
    return replace(model, intercept=model.intercept + shift)


def _add_tables(model: Model, tables: dict[TermKey, FloatArray]) -> Model:
    """Return `model` with each of `tables` added to the scores of its term."""
    terms = (
        replace(term, scores=term.scores + tables[term.features]) if term.features in tables else term
        for term in model.terms
    )
    return replace(model, terms=tuple(terms))


def _build_design(rows: Rows, directions: Sequence[tuple[Term, FloatArray]]) -> FloatArray:
    """Look up `rows` in each table of `directions`, which has the shape of its term's scores."""
    design = np.zeros((len(directions), len(rows), directions[0][1].shape[-1]))
    for (term, table), scores in zip(directions, design, strict=True):
        scoring.add_table(term.axes, table, rows, scores)
    return design


def _build_step_basis(term: Term, cell_steps: IndexArray) -> FloatArray:
    """Return one basis function per distinct value of `cell_steps`, with shape (n_steps, *term.shape).

    Each is the indicator of its step. For a numeric main effect, the indicators are replaced by linear interpolation
    between the centres of the steps, so that the update adds no jump to the graph.
    """
    basis = np.array([cell_steps == step for step in np.unique(cell_steps)], dtype=np.float64)
    if len(term.axes) == 1 and isinstance(term.axes[0], ContinuousAxis):
        real_basis = basis[:, REAL]
        (real_steps,) = np.nonzero(real_basis.any(axis=1))
        weights = term.get_effective_weights()[REAL]
        weights = weights + 1e-9 * (weights.sum() or 1)
        quantiles = weights.cumsum() - weights / 2
        centres = real_basis[real_steps] @ (weights * quantiles) / (real_basis[real_steps] @ weights)
        order = np.argsort(centres)
        for step, knot_values in zip(real_steps[order], np.eye(len(order)), strict=True):
            real_basis[step] = np.interp(quantiles, centres[order], knot_values)
    return basis


def _list_reshape_directions(term: Term, cell_steps: IndexArray) -> list[tuple[Term, FloatArray]]:
    """List one table per step and output of `term`. Each has mean 0 over the training weights."""
    tables = (
        function[..., np.newaxis] * output
        for function in _build_step_basis(term, cell_steps)
        for output in np.eye(term.scores.shape[-1])
    )
    return [(term, table - term.compute_mean(table)) for table in tables]


def _fit_shrunken_directions(
    model: Model,
    data: LabelledRows,
    directions: Sequence[tuple[Term, FloatArray]],
    max_prior_deviation: float,
    minimum: float = -np.inf,
) -> Model:
    """Return `model` plus a multiple of each table in `directions`, shrunken by an empirical Bayes prior."""
    fit = PenalizedFit(data.compute_predictions(model), _build_design(data.rows, directions))
    coefficients = fit.fit_coefficients(fit.estimate_prior_deviation(max_prior_deviation), minimum)
    tables: dict[TermKey, FloatArray] = {}
    for (term, table), coefficient in zip(directions, coefficients, strict=True):
        tables[term.features] = tables.get(term.features, 0.0) + coefficient * table
    return _add_tables(model, tables)


def _get_score_unit(model: Model, data: LabelledRows) -> float:
    """Return the size of a large effect on the link scale: the outcome's deviation for the identity link, else 1."""
    return float(data.target.outcomes.std() or 1) if model.link_function.is_identity else 1.0


def iterate_updates(
    model: Model, data: LabelledRows, constraints: UpdateConstraints
) -> Iterator[UpdatedModel]:
    """Yield the updates of `model` for `data`, in the order of `STEP_LABELS`.

    The sequence ends early if every term is locked, or if no unlocked term fails the test for a changed effect after
    it is scaled.
    """

    def complete_update(updated: Model) -> Model:
        repaired = restore_expectations(updated, model, constraints.expectations, constraints.locked)
        return recalibrate_intercept(repaired, data)

    yield UpdatedModel("none", model, "")
    current = recalibrate_intercept(model, data)
    yield UpdatedModel("intercept", current, "intercept")
    if not (terms := constraints.list_unlocked_terms(model)):
        return
    total = scoring.compute_scores(replace(model, terms=tuple(terms)), data.rows) - model.intercept
    slope_fit = PenalizedFit(data.compute_predictions(current), total[np.newaxis])
    (slope_change,) = slope_fit.fit_coefficients(_SLOPE_PRIOR_DEVIATION, _MIN_SCALE_CHANGE)
    current = complete_update(
        _add_tables(current, {term.features: slope_change * term.scores for term in terms})
    )
    yield UpdatedModel("slope", current, f"intercept and slope (× {1 + slope_change:.3g})")
    directions = [(term, term.scores) for term in constraints.list_unlocked_terms(current)]
    current = complete_update(
        _fit_shrunken_directions(current, data, directions, _MAX_SCALE_PRIOR_DEVIATION, _MIN_SCALE_CHANGE)
    )
    description = f"intercept and the scales of {format_count(len(terms), 'term')}"
    yield UpdatedModel("scales", current, description)
    unlocked_keys = {term.features for term in terms}
    effects = [
        effect
        for effect in find_changed_effects(data.compute_predictions(current), data.rows)
        if effect.is_changed and effect.term in unlocked_keys
    ]
    if not (effects := sorted(effects, key=lambda effect: -effect.effect_size)[:_MAX_RESHAPED_TERMS]):
        return
    directions = [
        direction
        for effect in effects
        for direction in _list_reshape_directions(current.get_term(effect.term), effect.cell_steps)
    ]
    current = complete_update(
        _fit_shrunken_directions(current, data, directions, _get_score_unit(model, data))
    )
    titles = format_list([model.format_term_title(effect.term) for effect in effects])
    yield UpdatedModel("reshape", current, f"{description}, and reshape {titles}")
