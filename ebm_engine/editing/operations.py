"""The arithmetic of the term edits. `resolution` selects the cells and writes the results back."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.optimize import isotonic_regression

from ebm_engine.editing import curve_fitting
from ebm_engine.editing.anchors import build_anchor_error, clip_to_anchors
from ebm_engine.editing.drawing import evaluate_curve
from ebm_engine.editing.edits import (
    Cap,
    Draw,
    Flatten,
    Interpolate,
    Monotonize,
    Rescale,
    SetValue,
    Shift,
    Simplify,
    Smooth,
    TermEdit,
)
from ebm_engine.editing.step_cuts import compute_step_cuts
from ebm_engine.editing.units import ValueUnit
from ebm_engine.errors import InputError
from ebm_engine.model import BoolArray, FloatArray


class SelectedBins(NamedTuple):
    """The selected cells of one class, as lines (1-D slices) along one feature. A main effect is a single line.

    scores, weights : (n_lines, n_bins); weights are positive, and negligible for an empty cell
    positions : (n_bins,), increasing coordinates in the feature's units; NaN for the missing and unseen bins
    is_anchor : (n_bins,); True for the unselected bins that bound a monotone fit
    neutral : the value of no effect, in the unit of `scores`
    """

    scores: FloatArray
    weights: FloatArray
    positions: FloatArray
    is_ordered: bool
    is_anchor: BoolArray
    neutral: float = 0.0

    @property
    def is_real(self) -> BoolArray:
        return ~np.isnan(self.positions)

    def fit_each_line(self, fit: Callable[[FloatArray, FloatArray], FloatArray]) -> FloatArray:
        """Apply `fit(scores, weights)` to every line. A constant line is returned unchanged."""
        lines = zip(self.scores, self.weights, strict=True)
        return np.array([fit(scores, weights) if np.ptp(scores) else scores for scores, weights in lines])


type Operation[E: TermEdit] = Callable[[SelectedBins, E], FloatArray | float]
OPERATIONS: dict[type[TermEdit], Operation[Any]] = {}


def register_operation[E: TermEdit](edit_type: type[E]) -> Callable[[Operation[E]], Operation[E]]:
    """Return a decorator that registers a function as the operation of `edit_type`."""

    def register_function(function: Operation[E]) -> Operation[E]:
        OPERATIONS[edit_type] = function
        return function

    return register_function


def run_operation(selected: SelectedBins, edit: TermEdit, unit: ValueUnit) -> FloatArray:
    """Apply the operation of `edit` to the scores of `selected`, computing in `unit`, and return the new scores.

    Cells that the operation does not change keep their exact scores, without rounding error from the unit
    conversion.
    """
    before = unit.convert_scores(unit.add_class_axis(selected.scores))
    with np.errstate(over="ignore", invalid="ignore"):
        result = OPERATIONS[type(edit)](selected._replace(scores=before, neutral=unit.neutral), edit)
    after, effects = np.broadcast_to(result, before.shape), selected.scores.copy()
    is_changed = after != before
    effects[is_changed] = unit.convert_to_effects(after[is_changed])
    return effects


@register_operation(Flatten)
def flatten_scores(selected: SelectedBins, edit: Flatten) -> FloatArray | float:
    if edit.to == "zero":
        return 0.0
    if edit.to == "mean":
        scores = selected.scores
        return float(np.average(scores, weights=selected.weights)) if np.ptp(scores) else scores
    if not selected.is_real.any():
        raise InputError("Missing and unseen values have no left or right edge; flatten to the mean or zero.")
    return selected.scores[:, selected.is_real][:, [0 if edit.to == "left" else -1]]


@register_operation(Monotonize)
def monotonize_scores(selected: SelectedBins, edit: Monotonize) -> FloatArray:
    """Fit the closest monotone lines. Direction "auto" selects the one with the smaller squared change."""

    def fit_lines(lines: SelectedBins, increasing: bool) -> FloatArray:
        def fit_isotonic(scores: FloatArray, weights: FloatArray) -> FloatArray:
            if (np.diff(scores if increasing else -scores) >= 0).all():
                return scores
            result = isotonic_regression(scores, weights=weights, increasing=increasing).x
            return curve_fitting.discard_rounding_changes(scores, result)

        return lines.fit_each_line(fit_isotonic)

    def compute_cost(increasing: bool) -> float:
        return float((selected.weights * (fit_lines(selected, increasing) - selected.scores) ** 2).sum())

    increasing = min(True, False, key=compute_cost) if edit.direction == "auto" else edit.direction == "up"
    sign, is_anchor, fitted = 1 if increasing else -1, selected.is_anchor, selected.scores.copy()
    if (np.diff(sign * selected.scores[:, is_anchor]) < 0).any():
        raise build_anchor_error(increasing)
    unanchored = selected._replace(
        scores=selected.scores[:, ~is_anchor], weights=selected.weights[:, ~is_anchor]
    )
    fitted[:, ~is_anchor] = fit_lines(unanchored, increasing)
    return sign * clip_to_anchors(sign * fitted, sign * selected.scores, is_anchor)


@register_operation(Rescale)
def rescale_scores(selected: SelectedBins, edit: Rescale) -> FloatArray:
    if edit.factor == 1:
        return selected.scores
    return selected.neutral + (selected.scores - selected.neutral) * edit.factor


@register_operation(Shift)
def shift_scores(selected: SelectedBins, edit: Shift) -> FloatArray:
    return selected.scores * edit.amount if edit.unit == "ratio" else selected.scores + edit.amount


@register_operation(SetValue)
def set_value(_selected: SelectedBins, edit: SetValue) -> float:
    return edit.value


@register_operation(Cap)
def cap_scores(selected: SelectedBins, edit: Cap) -> FloatArray:
    if edit.floor is None and edit.ceiling is None:
        raise InputError("Give a lowest value, a highest value or both.")
    if edit.floor is not None and edit.ceiling is not None and edit.floor > edit.ceiling:
        raise InputError(
            f"The lowest value must not be above the highest, got {edit.floor:g} and {edit.ceiling:g}."
        )
    return np.clip(selected.scores, edit.floor, edit.ceiling)


@register_operation(Interpolate)
def interpolate_scores(selected: SelectedBins, edit: Interpolate) -> FloatArray:
    x = selected.positions
    if edit.method == "ends":
        return selected.fit_each_line(lambda scores, _: np.interp(x, x[[0, -1]], scores[[0, -1]]))
    return selected.fit_each_line(lambda scores, weights: curve_fitting.fit_polynomial(x, scores, weights, 1))


@register_operation(Smooth)
def smooth_scores(selected: SelectedBins, edit: Smooth) -> FloatArray:
    x = selected.positions
    if edit.method == "spline":
        if edit.strength is not None and not 0 <= edit.strength <= 1:
            raise InputError(f"The smoothing strength must be between 0 and 1, got {edit.strength:g}.")
        return selected.fit_each_line(
            lambda y, weights: curve_fitting.fit_smoothing_spline(x, y, weights, edit.strength)
        )
    if not 1 <= edit.degrees <= curve_fitting.MAX_DEGREES:
        raise InputError(
            f"The degrees must be an integer from 1 to {curve_fitting.MAX_DEGREES}, got {edit.degrees}."
        )
    fit_curve = curve_fitting.fit_natural_spline if edit.method == "natural" else curve_fitting.fit_polynomial
    return selected.fit_each_line(lambda scores, weights: fit_curve(x, scores, weights, edit.degrees))


@register_operation(Draw)
def draw_curve(selected: SelectedBins, edit: Draw) -> FloatArray:
    return evaluate_curve(edit, selected.positions)


def _average_between_cuts(selected: SelectedBins, cuts: FloatArray) -> FloatArray:
    _, step_indices = np.unique(np.searchsorted(cuts, selected.positions, side="right"), return_inverse=True)

    def fit_means(scores: FloatArray, weights: FloatArray) -> FloatArray:
        means = np.bincount(step_indices, weights * scores) / np.bincount(step_indices, weights)
        return curve_fitting.discard_rounding_changes(scores, means[step_indices])

    return selected.fit_each_line(fit_means)


@register_operation(Simplify)
def simplify_scores(selected: SelectedBins, edit: Simplify) -> FloatArray:
    step_count = edit.steps
    if (step_count is None) != bool(edit.cuts):
        raise InputError(f"Exactly one of steps and cuts is required, got {step_count} and {edit.cuts}.")
    if step_count is None:
        return _average_between_cuts(selected, compute_step_cuts(edit))
    if step_count < 1:
        raise InputError(f"The number of steps must be at least 1, got {step_count}.")

    def fit_steps(scores: FloatArray, weights: FloatArray) -> FloatArray:
        order = np.arange(len(scores)) if selected.is_ordered else np.argsort(scores, kind="stable")
        return curve_fitting.fit_step_function(scores[order], weights[order], step_count)[np.argsort(order)]

    return selected.fit_each_line(fit_steps)
