"""Verification that predictions are monotone in a feature for every row, with a counter-example if they are not.

A step is the score difference between two consecutive bins, on the union of the feature's cuts. At each cut, the main
effect's step plus each interaction's worst step over its other features must have the required sign.

Two pairwise interactions share no other feature, so one row can attain both worst steps and the test is exact. Terms
of three or more features may share other features with other terms. The test is then sufficient but not necessary.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
lazy from scipy.optimize import isotonic_regression

from ebm_engine.editing.anchors import find_anchors
from ebm_engine.editing.selection import (
    Region,
    build_bin_mask,
    build_region,
    describe_region,
    insert_region_cuts,
)
from ebm_engine.errors import InputError
from ebm_engine.formatting import format_count
from ebm_engine.model import (
    MISSING,
    REAL,
    Axis,
    BoolArray,
    ClassLabel,
    FloatArray,
    IndexArray,
    Model,
    Term,
    links,
)
from ebm_engine.model.descriptions import (
    find_no_yes_bins,
    find_representative_value,
    format_effect,
    format_feature_value,
    format_response_name,
    get_complement_class,
)
from ebm_engine.model.rebinning import find_source_bins, merge_axes, rebin_table

type Direction = Literal["up", "down"]
type FeatureValue = float | str | None

#: A placeholder for any value that did not occur in training. As an input value it maps to the unseen bin.
UNSEEN_VALUE = "(unseen)"
#: Steps below this fraction of the largest absolute score count as rounding error.
ROUNDING_TOLERANCE = 1e-13
_MAX_CANDIDATE_STEPS = 6
_MAX_DESCRIBED_VALUES = 4


class CounterExample(Struct, frozen=True):
    """A row whose prediction violates the direction when the feature increases from `start` to `end`."""

    start: float | str
    end: float | str
    #: The values of the interacting features; None is missing. The remaining features may have any value, except in a
    #: multiclass model, for which every feature is included.
    other_values: dict[str, FeatureValue]
    #: The change in score or, for a multiclass model, in the log-odds of the class.
    change: float
    #: The bins from `start` to `end`, to highlight.
    region: Region


class MonotonicityResult(Struct, frozen=True):
    """The result of `check_monotone`.

    Attributes
    ----------
    feature : str
        The name of the feature.
    direction : {'up', 'down'}
        The direction that was checked.
    status : {'guaranteed', 'violated', 'unproven'}
        'unproven' occurs only with terms of three or more features, or with several outputs.
    holds : bool
        Whether `status` is 'guaranteed'.
    sentence : str
        A description of the result.
    counter_example : CounterExample or None
        A violating row, if `status` is 'violated'.
    """

    feature: str
    direction: Direction
    status: Literal["guaranteed", "violated", "unproven"]
    sentence: str
    counter_example: CounterExample | None = None

    @property
    def holds(self) -> bool:
        return self.status == "guaranteed"


class BinPath(NamedTuple):
    """The bins of one feature in increasing order, on the union of that feature's axes."""

    terms: tuple[Term, ...]
    axis: Axis
    bins: IndexArray
    #: The cache of `map_to_term_bins`, by the term's axis.
    cached_term_bins: dict[Axis, IndexArray]
    #: For each of `bins`, whether it is only adjacent to the requested range and must keep its scores.
    is_anchor: BoolArray

    def map_to_term_bins(self, term: Term) -> IndexArray:
        """Map `bins` to the bin indices of the feature's axis in `term`."""
        term_axis = term.get_axis(self.axis.feature)
        if term_axis not in self.cached_term_bins:
            self.cached_term_bins[term_axis] = find_source_bins(term_axis, self.axis)[self.bins]
        return self.cached_term_bins[term_axis]

    def move_axis_to_front(self, term: Term, table: np.ndarray) -> np.ndarray:
        """Return a view of `table`, an array of `term`, with the path's feature as its first axis."""
        axis_index = term.features.index(self.axis.feature)
        return np.moveaxis(table, axis_index, 0) if axis_index else table


def has_ordered_bins(model: Model, feature: str) -> bool:
    """Return whether `feature` is used by a term and is continuous, ordinal or yes/no."""
    terms = model.get_feature_terms(feature)
    return bool(terms) and (
        model.get_feature(feature).is_ordered
        or find_no_yes_bins(model, terms[0].get_axis(feature)) is not None
    )


def build_bin_path(
    model: Model, feature: str, where: Region | None = None, include_edges: bool = True
) -> BinPath:
    """Build the ordered bins of `feature` within `where`, with the adjacent anchor bins if `include_edges`."""
    title, terms = model.get_feature(feature).title, model.get_feature_terms(feature)
    if not terms:
        raise InputError(f"No term of the model reads '{title}'.")
    if not has_ordered_bins(model, feature):
        raise InputError(f"The categories of '{title}' have no order to follow.")
    where = where or Region(feature)
    if where.feature != feature:
        raise InputError(f"where.feature must be '{feature}', got '{where.feature}'.")
    axis = insert_region_cuts(merge_axes([*dict.fromkeys(term.get_axis(feature) for term in terms)]), where)
    bins = np.arange(axis.size)[REAL]
    if not model.get_feature(feature).is_ordered:
        bins = np.array(find_no_yes_bins(model, axis))
    is_selected, is_anchor = (
        build_bin_mask(axis, where)[bins],
        find_anchors(axis, where, bins) & include_edges,
    )
    if not is_selected.any():
        raise InputError("The selection holds no bin that this tool can work on.")
    return BinPath(terms, axis, bins[is_selected | is_anchor], {}, is_anchor[is_selected | is_anchor])


def build_contrasts(model: Model, class_label: ClassLabel | None) -> FloatArray:
    """Build the matrix of contrasts for `class_label`, with shape (n_outputs, n_contrasts).

    A contrast is a linear combination of a cell's per-class scores. The prediction is guaranteed to be monotone if
    every contrast is monotone. A softmax model has one contrast per other class: the score of `class_label` minus the
    score of that class. Any other model has one contrast, which selects the output's score.
    """
    if model.n_outputs == 1 and class_label is None:
        return np.ones((1, 1))
    if class_label is None:
        raise InputError("Choose a class: the probabilities sum to 1, so they cannot all move the same way.")
    output_index, identity = model.get_output_index(class_label), np.eye(model.n_outputs)
    return identity[:, [output_index]] - (
        np.delete(identity, output_index, axis=1) if model.link_function.is_softmax else 0
    )


def compute_max_absolute_score(terms: tuple[Term, ...]) -> float:
    return max(float(np.abs(term.scores).max()) for term in terms)


def _compute_term_steps(
    path: BinPath, term: Term, signed_contrasts: FloatArray
) -> tuple[IndexArray, FloatArray]:
    """Compute the score differences of `term` between consecutive bins of `path`.

    Return `(step_indices, differences)`. `step_indices` lists the steps of `path` that cross a bin boundary of
    `term`. `differences` has shape (n_steps, *other_axes, n_contrasts), with one contrast per column of
    `signed_contrasts`.
    """
    bins = path.map_to_term_bins(term)
    step_indices = np.flatnonzero(np.diff(bins))
    table = path.move_axis_to_front(term, term.scores)
    table = table * signed_contrasts[0] if len(signed_contrasts) == 1 else table @ signed_contrasts
    lower, upper = table[bins[step_indices]], table[bins[step_indices + 1]]
    # The step between two equal infinite scores is 0, not NaN.
    return step_indices, np.subtract(upper, lower, out=np.zeros_like(upper), where=upper != lower)


def compute_min_steps(path: BinPath, signed_contrasts: FloatArray) -> FloatArray:
    """Compute a lower bound, over all rows, on the score difference between each two consecutive bins of `path`.

    The result has shape (n_steps, n_contrasts), with one column per column of `signed_contrasts`.
    """
    min_steps = np.zeros((len(path.bins) - 1, signed_contrasts.shape[1]))
    for term in path.terms:
        step_indices, steps = _compute_term_steps(path, term, signed_contrasts)
        min_steps[step_indices] += steps.min(axis=tuple(range(1, steps.ndim - 1)))
    return min_steps


def _estimate_direction(path: BinPath, contrast: FloatArray) -> Direction:
    """Return the direction whose isotonic fit is closer to the mean curve along `path`."""

    curve, bin_weights = np.zeros(len(path.bins)), np.zeros(len(path.bins))
    for term in path.terms:
        weights = path.move_axis_to_front(term, term.get_effective_weights()).reshape(
            term.get_axis(path.axis.feature).size, -1
        )
        table = (path.move_axis_to_front(term, term.scores) @ contrast.mean(axis=1)).reshape(weights.shape)
        bins, weights = path.map_to_term_bins(term), weights / weights.sum()
        curve += (table @ weights.sum(axis=0))[bins]
        bin_weights += weights.sum(axis=1)[bins] / np.bincount(bins)[bins] + 1e-12
    increasing_error, decreasing_error = (
        bin_weights
        @ (isotonic_regression(curve, weights=bin_weights, increasing=is_increasing).x - curve) ** 2
        for is_increasing in (True, False)
    )
    return "up" if increasing_error <= decreasing_error else "down"


def resolve_direction(
    path: BinPath, contrast: FloatArray, direction: Direction | Literal["auto"]
) -> tuple[Direction, bool]:
    """Return `(direction, is_monotone)`, inferring the direction if it is "auto".

    `is_monotone` is true if the prediction of every row is already monotone along `path` in that direction.
    """
    if direction not in ("up", "down", "auto"):
        raise InputError(f"direction must be 'up', 'down' or 'auto', got {direction!r}.")
    min_allowed_step = -ROUNDING_TOLERANCE * compute_max_absolute_score(path.terms)
    candidates: tuple[Direction, ...] = ("up", "down") if direction == "auto" else (direction,)
    for candidate in candidates:
        if not (
            compute_min_steps(path, contrast if candidate == "up" else -contrast) < min_allowed_step
        ).any():
            return candidate, True
    return (_estimate_direction(path, contrast) if direction == "auto" else direction), False


def check_monotone(
    model: Model,
    feature: str,
    direction: Direction | Literal["auto"] = "auto",
    where: Region | None = None,
    class_label: ClassLabel | None = None,
    include_edges: bool = True,
    is_complement: bool = False,
) -> MonotonicityResult:
    """Check that predictions are monotone in a feature, for any values of the other features.

    The other features may also be missing or unseen.

    Parameters
    ----------
    model : Model
        The model to check.
    feature : str
        The name of a continuous, ordinal or yes/no feature.
    direction : {'up', 'down', 'auto'}, default='auto'
        The required direction; for a binary model, that of its second class. 'auto' uses the feature's trend.
    where : Region, optional
        The range of the feature to check; by default all of it.
    class_label : str, int, float or bool, optional
        The class whose probability is checked. Required for a multiclass model.
    include_edges : bool, default=True
        Whether to check the steps into and out of `where` too.
    is_complement : bool, default=False
        Whether `sentence` refers to a binary model's first class. It does not affect `direction`.

    Returns
    -------
    MonotonicityResult
        The result as `holds`, its description as `sentence`, and any counter-example.

    Raises
    ------
    InputError
        If no term uses `feature`, or its categories have no order.
    """
    path, contrast = build_bin_path(model, feature, where, include_edges), build_contrasts(model, class_label)
    displayed_label = get_complement_class(model, True) if is_complement else class_label
    direction, holds = resolve_direction(path, contrast, direction)
    title, response = model.format_term_title([feature]), format_response_name(model, displayed_label)
    violation_verb = "falls" if (direction == "up") != is_complement else "rises"
    is_yes_no = find_no_yes_bins(model, path.axis) is not None
    increase_text = f"{title} goes from no to yes" if is_yes_no else f"{title} rises"
    statement = f"{response} never {violation_verb} as {increase_text}"
    if where:
        edges_text = "edges included" if include_edges else "the steps at its edges are not checked"
        statement += f" ({describe_region(model, replace(where, missing=False, unseen=False))}; {edges_text})"
    if holds:
        return MonotonicityResult(
            feature, direction, "guaranteed", f"Guaranteed for every case: {statement}."
        )
    example = next(_iterate_counter_examples(model, path, contrast, direction), None)
    if example is None:
        cause = "another class gains on it" if contrast.shape[1] > 1 else "of terms on three or more features"
        message = (
            f"It cannot be guaranteed that {statement}, because {cause}, though no counter-example was found."
        )
        return MonotonicityResult(feature, direction, "unproven", message)
    start, end = (format_feature_value(model, feature, value) for value in (example.start, example.end))
    change = -example.change if is_complement else example.change
    message = (
        f"{response[0].upper()}{response[1:]} {violation_verb} when {title} goes from {start} to {end} "
        f"({format_effect(model, change, displayed_label)}){_describe_example_row(model, path, example.other_values)}."
    )
    return MonotonicityResult(feature, direction, "violated", message, example)


def _describe_example_row(model: Model, path: BinPath, other_values: dict[str, FeatureValue]) -> str:
    """Describe the other features' values in a counter-example, as a clause to append to a message."""
    interacting_features = [
        name for name in other_values if any(name in term.features for term in path.terms)
    ]
    parts = []
    for name in interacting_features[:_MAX_DESCRIBED_VALUES]:
        value = other_values[name]
        text = (
            "missing"
            if value is None
            else "unseen"
            if value == UNSEEN_VALUE
            else format_feature_value(model, name, value)
        )
        parts.append(f"{model.format_term_title([name])} {text}")
    if omitted_count := len(interacting_features) - len(parts):
        parts.append(format_count(omitted_count, "more given value"))
    if len(interacting_features) < len(other_values):
        parts.append("typical values otherwise" if parts else "typical values")
    listing = " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))
    return f", for a case with {listing}" if parts else ""


def _convert_bin_to_value(model: Model, axis: Axis, bin_index: int) -> FeatureValue:
    if bin_index == MISSING:
        return None
    return UNSEEN_VALUE if bin_index == axis.size - 1 else find_representative_value(model, axis, bin_index)


def _convert_value_to_bin(axis: Axis, value: FeatureValue) -> int:
    if value is None:
        return MISSING
    return axis.size - 1 if value == UNSEEN_VALUE else axis.find_bin(value)


def _find_worst_row(
    model: Model, path: BinPath, step_index: int, signed_contrasts: FloatArray, prefers_observed: bool
) -> dict[str, FeatureValue]:
    """Find the values of the interacting features that minimize the score change at step `step_index` of `path`.

    The search uses coordinate descent. If `prefers_observed` is True, it uses only values that have training weight
    in the two bins of the step, unless there are none.
    """
    feature = path.axis.feature
    other_axes = [axis for term in path.terms for axis in term.axes if axis.feature != feature]
    axes = {
        other_axis.feature: merge_axes([axis for axis in other_axes if axis.feature == other_axis.feature])
        for other_axis in other_axes
    }
    tables = []
    for term in path.terms:
        if term_axes := [axis for axis in term.axes if axis.feature != feature]:
            step_bins = path.map_to_term_bins(term)[[step_index, step_index + 1]]
            before, after = path.move_axis_to_front(term, term.scores)[step_bins] @ signed_contrasts
            weights = path.move_axis_to_front(term, term.get_effective_weights())[step_bins].sum(axis=0)
            scale = np.abs(after - before).max() or 1.0
            # Break ties in favour of the most frequent value.
            table = (
                after - before - ROUNDING_TOLERANCE * scale * weights / (weights.max() or 1) / len(path.terms)
            )
            table = table + prefers_observed * 4 * scale * (weights == 0)
            union_axes = [axes[axis.feature] for axis in term_axes]
            tables.append(([axis.feature for axis in term_axes], rebin_table(table, term_axes, union_axes)))
    bin_by_feature: dict[str, int] = {}
    for names, table in sorted(tables, key=lambda item: -np.ptp(item[1])):
        bin_by_feature = bin_by_feature | dict(
            zip(names, map(int, np.unravel_index(table.argmin(), table.shape)), strict=True)
        )
    for name in [*bin_by_feature] * (2 if any(len(names) > 1 for names, _ in tables) else 0):
        lines = [
            table[tuple(slice(None) if other == name else bin_by_feature[other] for other in names)]
            for names, table in tables
            if name in names
        ]
        bin_by_feature[name] = int(np.sum(lines, axis=0).argmin())
    return {
        name: _convert_bin_to_value(model, axes[name], bin_index)
        for name, bin_index in bin_by_feature.items()
    }


def _build_typical_row(model: Model) -> dict[str, FeatureValue]:
    """Build a row with the weighted median of each ordered feature and the mode of each other feature."""
    row_values: dict[str, FeatureValue] = {}
    for term in model.terms:
        for axis_index, axis in enumerate(term.axes):
            if axis.feature not in row_values:
                weights = (
                    np.moveaxis(term.get_effective_weights(), axis_index, 0)
                    .reshape(axis.size, -1)
                    .sum(axis=1)
                )
                is_ordered = model.get_feature(axis.feature).is_ordered
                typical_bin = (
                    np.searchsorted(weights.cumsum(), weights.sum() / 2) if is_ordered else weights.argmax()
                )
                row_values[axis.feature] = _convert_bin_to_value(model, axis, int(typical_bin))
    return row_values


def _compute_row_curve(
    path: BinPath, terms: tuple[Term, ...], row_values: dict[str, FeatureValue]
) -> FloatArray:
    """Sum the scores of `terms` for `row_values` along `path`, shape (n_bins, n_outputs)."""
    total = np.zeros((len(path.bins), terms[0].scores.shape[-1]))
    for term in terms:
        cell = [
            path.map_to_term_bins(term)
            if axis.feature == path.axis.feature
            else _convert_value_to_bin(axis, row_values[axis.feature])
            for axis in term.axes
        ]
        total += term.scores[tuple(cell)]
    return total


def _iterate_counter_examples(
    model: Model, path: BinPath, contrast: FloatArray, direction: Direction
) -> Iterator[CounterExample]:
    sign = 1 if direction == "up" else -1
    min_steps, tolerance = (
        compute_min_steps(path, sign * contrast),
        ROUNDING_TOLERANCE * compute_max_absolute_score(path.terms),
    )
    is_softmax = contrast.shape[1] > 1
    typical_values = _build_typical_row(model) if is_softmax else {}
    typical_values.pop(path.axis.feature, None)
    candidate_indices = [
        flat_index
        for flat_index in np.argsort(min_steps, axis=None)[:_MAX_CANDIDATE_STEPS]
        if min_steps.flat[flat_index] < -tolerance
    ]
    for prefers_observed in (True, False):
        for step_index, contrast_index in zip(
            *np.unravel_index(candidate_indices, min_steps.shape), strict=True
        ):
            row_values = _find_worst_row(
                model, path, int(step_index), sign * contrast[:, contrast_index], prefers_observed
            )
            row_values |= {name: value for name, value in typical_values.items() if name not in row_values}
            if is_softmax:
                probabilities = model.link_function.compute_responses(
                    model.intercept + _compute_row_curve(path, model.terms, row_values)
                )
                curve = links.LOGIT.compute_scores(
                    probabilities[:, contrast[:, 0].argmax()].clip(1e-300, 1 - 1e-16)
                )
            else:
                curve = _compute_row_curve(path, path.terms, row_values) @ contrast[:, 0]
            decreases = np.maximum.accumulate(sign * curve) - sign * curve
            end = int(decreases.argmax())
            if decreases[end] > (1e-9 if is_softmax else tolerance / 2):
                start = end - int((sign * curve)[end::-1].argmax())
                values = (
                    find_representative_value(model, path.axis, int(path.bins[path_index]))
                    for path_index in (start, end)
                )
                region = build_region(path.axis, path.bins[start : end + 1])
                yield CounterExample(
                    next(values), next(values), row_values, -sign * float(decreases[end]), region
                )
