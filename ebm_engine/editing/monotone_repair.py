"""Computation of the smallest change to a feature's terms that makes the model pass `check_monotone`.

The size of a change is its weighted sum of squares, called the cost. A line is a 1-D slice of a term's scores along
the feature. A step is the score difference between two adjacent bins of a line, and a floor is a lower bound on a
step.

Each interaction is assigned a floor at every cut. Given the floors, each line of an interaction is an independent
isotonic regression. The main effect is one too, and its steps must compensate for the sum of the floors. Every choice
of floors gives a monotone model, and the cost is convex and smooth in the floors, so a quasi-Newton search finds the
optimum.

Anchors, the unselected bins adjacent to a range, have a large weight during the search. Their scores are restored
exactly afterwards.
"""

from collections.abc import Collection
from functools import cache
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.optimize import Bounds, minimize
lazy from threadpoolctl import ThreadpoolController

from ebm_engine.editing.anchors import build_anchor_error, clip_to_anchors
from ebm_engine.editing.base_edit import validate_complement
from ebm_engine.editing.changes import Change, Patch, build_patches
from ebm_engine.editing.edits import MonotonizeFeature
from ebm_engine.editing.monotone import (
    ROUNDING_TOLERANCE,
    BinPath,
    build_bin_path,
    build_contrasts,
    compute_max_absolute_score,
    compute_min_steps,
    resolve_direction,
)
from ebm_engine.editing.resolution import compute_positive_weights, resolve_edit
from ebm_engine.editing.selection import Region, align_representations, insert_region_cuts
from ebm_engine.jit import compile_cached
from ebm_engine.model import (
    MISSING,
    UNSEEN,
    BoolArray,
    ContinuousAxis,
    FloatArray,
    IndexArray,
    Model,
    Term,
    TermKey,
)
from ebm_engine.model.rebinning import refine_term

_MAX_ITERATIONS = 400
# With several classes, each search is warm-started from the previous sweep, so it needs few iterations.
_MAX_SWEEPS, _ITERATIONS_PER_SWEEP = 30, 30
_COST_TOLERANCE = 1e-6
_SWEEP_TOLERANCE = 5e-3
#: The weight of each anchor cell, relative to the total weight of the cells that may change.
_ANCHOR_WEIGHT = 100.0
_BLEND_FRACTIONS = (0.0, *np.logspace(-8, 0, 17).tolist())


@compile_cached()
def _fit_lines(
    lines: FloatArray,
    weights: FloatArray,
    floors: FloatArray,
    fitted: FloatArray,
    floor_gradients: FloatArray,
) -> float:
    """Fit each row of `lines` by weighted least squares, with each step between adjacent bins at least its floor.

    The fit is written to `fitted`, and the derivative of the cost with respect to each of `floors` is written to
    `floor_gradients`. Return the cost, which is half the weighted squared error.

    lines, weights, fitted : (n_lines, n_bins); scores are scaled to about 1
    floors, floor_gradients : (n_bins - 1,)
    """
    n_bins = lines.shape[1]
    cumulative_floors = np.zeros(n_bins)
    cumulative_floors[1:] = np.cumsum(floors)
    pool_means, pool_weights, starts = (
        np.empty(n_bins),
        np.empty(n_bins),
        np.empty(n_bins + 1, dtype=np.int64),
    )
    floor_gradients[:] = 0.0
    cost = 0.0
    for line_index in range(len(lines)):
        line, line_weights, fitted_line = lines[line_index], weights[line_index], fitted[line_index]
        n_pools = 0
        for bin_index in range(n_bins):
            mean, pool_weight, start = (
                line[bin_index] - cumulative_floors[bin_index],
                line_weights[bin_index],
                bin_index,
            )
            while n_pools and pool_means[n_pools - 1] > mean + ROUNDING_TOLERANCE / 100:
                n_pools -= 1
                pool_weight += pool_weights[n_pools]
                mean += (pool_means[n_pools] - mean) * pool_weights[n_pools] / pool_weight
                start = starts[n_pools]
            pool_means[n_pools], pool_weights[n_pools], starts[n_pools] = mean, pool_weight, start
            n_pools += 1
        starts[n_pools] = n_bins
        for pool_index in range(n_pools):
            start, stop = starts[pool_index], starts[pool_index + 1]
            if stop - start == 1:
                fitted_line[start] = line[start]
                continue
            multiplier = 0.0
            for bin_index in range(start, stop):
                fitted_line[bin_index] = pool_means[pool_index] + cumulative_floors[bin_index]
                residual = fitted_line[bin_index] - line[bin_index]
                cost += line_weights[bin_index] * residual * residual / 2
                multiplier -= line_weights[bin_index] * residual
                if bin_index < stop - 1:
                    floor_gradients[bin_index] += multiplier
        # Remove decreases due to rounding where the floor is non-negative.
        for bin_index in range(n_bins - 1):
            if floors[bin_index] >= 0 and fitted_line[bin_index + 1] < fitted_line[bin_index]:
                fitted_line[bin_index + 1] = fitted_line[bin_index]
    return cost


class _TermBlock(NamedTuple):
    """One term's cells on the path, as lines along the feature.

    weights : (n_lines, n_bins), positive
    step_indices : (n_bins - 1,), the index on the path of each of the term's steps
    """

    term: Term
    bins: IndexArray
    weights: FloatArray
    step_indices: IndexArray
    #: Whether a missing or unseen line has zero weight and zero scores, which must stay zero.
    has_empty_line: bool
    is_anchor: BoolArray

    def fit_lines(self, lines: FloatArray, floors: FloatArray) -> tuple[float, FloatArray, FloatArray]:
        """Fit `lines` with steps of at least `floors`, and return `(cost, floor_gradients, fitted_lines)`."""
        fitted, floor_gradients = np.empty(lines.shape), np.empty(len(floors))
        return _fit_lines(lines, self.weights, floors, fitted, floor_gradients), floor_gradients, fitted

    def fit_anchored_lines(self, lines: FloatArray, floors: FloatArray) -> FloatArray:
        """Fit `lines` with steps of at least `floors`, keeping the scores of the anchor bins, and return the fit.

        A step next to an anchor can therefore be below its floor.
        """
        fitted = self.fit_lines(lines, floors)[2]
        if not self.is_anchor.any():
            return fitted
        cumulative_floors = np.append(0.0, floors.cumsum())
        clipped = clip_to_anchors(fitted - cumulative_floors, lines - cumulative_floors, self.is_anchor)
        is_unchanged = self.is_anchor | (clipped == lines - cumulative_floors)
        return np.where(
            is_unchanged,
            lines,
            np.where(clipped == fitted - cumulative_floors, fitted, clipped + cumulative_floors),
        )

    def blend_with_anchors(self, lines: FloatArray, fraction: float) -> FloatArray:
        """Return `lines` with each score moved by `fraction` of its distance to the preceding anchor's score.

        A bin that no anchor precedes uses the first anchor.
        """
        if not fraction:
            return lines
        filled = lines[:, np.flatnonzero(self.is_anchor)[(self.is_anchor.cumsum() - 1).clip(0)]]
        return filled + (1 - fraction) * (lines - filled)


def _extract_lines(path: BinPath, term: Term, bins: IndexArray, table: FloatArray) -> FloatArray:
    """Extract `bins` of `table` as contiguous lines along the path's feature, shape (n_lines, n_bins)."""
    return np.ascontiguousarray(path.move_axis_to_front(term, table)[bins].reshape(len(bins), -1).T)


def _has_empty_line(path: BinPath, term: Term) -> bool:
    """Return whether a missing or unseen bin of another feature of `term` has zero weight and zero scores."""
    is_used = path.move_axis_to_front(
        term, term.scores.any(axis=-1) | (term.get_effective_weights() > 0)
    ).any(axis=0)
    return any(
        not is_used.take(special_bin, axis=axis_index).any()
        for axis_index in range(is_used.ndim)
        for special_bin in (MISSING, UNSEEN)
    )


def _build_term_blocks(model: Model, path: BinPath, where: Region | None) -> list[_TermBlock]:
    """Build a `_TermBlock` for each term of `path`.

    The first block is the primary block. It is refined to every cut of `path`, so that its steps can compensate for
    decreases in the other blocks.
    """
    feature = path.axis.feature
    blocks: list[_TermBlock] = []
    for term in sorted(path.terms, key=lambda term: (_has_empty_line(path, term), len(term.axes))):
        axis = path.axis
        if blocks and isinstance(axis, ContinuousAxis):
            axis = insert_region_cuts(term.get_axis(feature), where or Region(feature))
        term = refine_term(
            model, term, tuple(axis if term_axis.feature == feature else term_axis for term_axis in term.axes)
        )
        bins = path.map_to_term_bins(term)
        step_indices = np.flatnonzero(np.diff(bins))
        bins, is_anchor = bins[[0, *(step_indices + 1)]], path.is_anchor[[0, *(step_indices + 1)]]
        weights = compute_positive_weights(term)
        weights = _extract_lines(path, term, bins, weights / weights.sum())
        blocks.append(_TermBlock(term, bins, weights, step_indices, _has_empty_line(path, term), is_anchor))
    free_weight = sum(block.weights[:, ~block.is_anchor].sum() for block in blocks)
    for block in blocks:
        block.weights[:, block.is_anchor] = _ANCHOR_WEIGHT * free_weight
    return blocks


@cache
def _get_threadpool_controller() -> Any:

    return ThreadpoolController()


def _fit_increasing_blocks(
    blocks: list[_TermBlock], tables: list[FloatArray], initial_floors: FloatArray | None, n_iterations: int
) -> tuple[list[FloatArray], FloatArray]:
    """Fit the lines in `tables`, one array per block, so that their sum is non-decreasing for every row.

    The fit minimizes the weighted squared change, subject to the blocks' minimum steps having a non-negative sum at
    each cut. Return the fitted arrays and the optimized floors, which can be the `initial_floors` of a later call.
    """

    (primary, *secondaries), (primary_lines, *secondary_lines) = blocks, tables
    step_indices = np.concatenate(
        [np.zeros(0, dtype=np.intp), *(secondary.step_indices for secondary in secondaries)]
    )
    stops = np.cumsum([0, *(len(secondary.step_indices) for secondary in secondaries)])
    spans = list(map(slice, stops[:-1], stops[1:], strict=True))

    def compute_primary_floors(floors: FloatArray) -> FloatArray:
        return np.bincount(step_indices, -floors, minlength=len(primary.step_indices)).astype(np.float64)

    def compute_line_min_steps(lines: list[FloatArray]) -> FloatArray:
        return np.concatenate([np.zeros(0), *(np.diff(item).min(axis=0) for item in lines)])

    def compute_cost(floors: FloatArray) -> tuple[float, FloatArray]:
        total_cost, floor_gradients, _ = primary.fit_lines(primary_lines, compute_primary_floors(floors))
        gradient = -floor_gradients[step_indices]
        for secondary, lines, span in zip(secondaries, secondary_lines, spans, strict=True):
            block_cost, floor_gradients, _ = secondary.fit_lines(lines, floors[span])
            total_cost += block_cost
            gradient[span] += floor_gradients
        return total_cost, gradient

    floors = np.zeros(len(step_indices))
    # If the primary block has an empty line, it cannot compensate for a decrease, so every floor is zero.
    if len(step_indices) and not primary.has_empty_line:
        initial_min_steps = compute_line_min_steps(secondary_lines)
        upper_bounds = np.concatenate(
            [np.full(len(item.step_indices), 0 if item.has_empty_line else np.inf) for item in secondaries]
        )
        # Precondition with `scales`, because a step between low-weight bins barely affects the cost.
        bin_weights = [secondary.weights.sum(axis=0) for secondary in secondaries]
        scales = (
            np.concatenate(
                [np.maximum(np.minimum(weights[1:], weights[:-1]), 1e-6) for weights in bin_weights]
            )
            ** -0.5
        )
        start = np.minimum(
            np.maximum(initial_min_steps, 0) if initial_floors is None else initial_floors, upper_bounds
        )
        initial_cost = compute_cost(start)[0] or 1.0
        scales *= np.sqrt(initial_cost)

        def compute_scaled_cost(scaled_floors: FloatArray) -> tuple[float, FloatArray]:
            total_cost, gradient = compute_cost(scaled_floors * scales)
            return total_cost / initial_cost, gradient * scales / initial_cost

        options = {"maxiter": n_iterations, "ftol": _COST_TOLERANCE, "gtol": 0}
        bounds = Bounds(-np.inf, upper_bounds)
        # The optimizer's matrices are small: multithreaded BLAS made it five times slower.
        with _get_threadpool_controller().limit(limits=1, user_api="blas"):
            floors = (
                scales
                * minimize(compute_scaled_cost, start / scales, jac=True, bounds=bounds, options=options).x
            )
    closest = [
        secondary.fit_anchored_lines(lines, floors[span])
        for secondary, lines, span in zip(secondaries, secondary_lines, spans, strict=True)
    ]
    # Two anchors limit the total increase of the primary block, so it may be unable to compensate for the secondary
    # blocks. In that case, blend the secondary blocks progressively with lines that are constant between anchors. The
    # primary block can always compensate for such constant lines.
    for fraction in _BLEND_FRACTIONS:
        fitted = [
            secondary.blend_with_anchors(lines, fraction)
            for secondary, lines in zip(secondaries, closest, strict=True)
        ]
        min_steps = compute_line_min_steps(fitted)
        # Where one term increases and another decreases, `margin` keeps the rounded sum non-negative.
        margin = (
            10
            * ROUNDING_TOLERANCE
            * (np.bincount(step_indices, min_steps != 0, minlength=len(primary.step_indices)) > 0)
        )
        compensated = primary.fit_anchored_lines(
            primary_lines,
            compute_primary_floors(min_steps) + margin * (compute_primary_floors(min_steps) != 0),
        )
        if (
            primary.is_anchor.sum() < 2
            or (np.diff(compensated) >= compute_primary_floors(min_steps) - ROUNDING_TOLERANCE / 100).all()
        ):
            break
    return [compensated, *fitted], floors


def _fit_increasing_margins(
    blocks: list[_TermBlock], margins: list[list[FloatArray]]
) -> list[list[FloatArray]]:
    """Compute the score changes per class that make every margin in `margins` non-decreasing.

    A margin is the difference between the lines of the edited class and those of one other class, as one array per
    block. The result lists the changes of the edited class, then those of each other class in the order of `margins`.

    The method is Dykstra's projection algorithm. For each margin in turn, it undoes that margin's previous
    correction, fits the margin again, and splits the new correction equally between the two classes.
    """
    corrections = [[np.zeros(lines.shape) for lines in margin] for margin in margins]
    changes, initial_floors = list(corrections), dict[int, FloatArray]()
    class_change = corrections[0]
    for _ in range(_MAX_SWEEPS):
        previous_change = class_change
        for margin_index, margin in enumerate(margins):
            other_changes = [
                total - correction / 2
                for total, correction in zip(class_change, corrections[margin_index], strict=True)
            ]
            tables = list(map(np.add, margin, other_changes, strict=True))
            fitted, initial_floors[margin_index] = _fit_increasing_blocks(
                blocks, tables, initial_floors.get(margin_index), _ITERATIONS_PER_SWEEP
            )
            corrections[margin_index] = list(map(np.subtract, fitted, tables, strict=True))
            changes[margin_index] = list(map(np.subtract, fitted, margin, strict=True))
            class_change = [
                other + correction / 2
                for other, correction in zip(other_changes, corrections[margin_index], strict=True)
            ]
        update_norm, change_norm = (
            sum((block.weights * lines**2).sum() for block, lines in zip(blocks, tables, strict=True))
            for tables in (list(map(np.subtract, class_change, previous_change, strict=True)), class_change)
        )
        if update_norm <= _SWEEP_TOLERANCE**2 * change_norm:
            break
    return [class_change, *(list(map(np.subtract, class_change, change, strict=True)) for change in changes)]


@resolve_edit.register
def _resolve_monotonize_feature(
    edit: MonotonizeFeature, model: Model, original: Model | None = None
) -> Change:
    return compute_minimal_repair(model, edit)


def compute_minimal_repair(
    model: Model, edit: MonotonizeFeature, fixed_terms: Collection[TermKey] = ()
) -> Change:
    """Compute the smallest change to `model` that makes its predictions monotone as `edit` requests.

    The terms in `fixed_terms` are not changed, and the feature's other terms compensate for their violations. The
    change is empty if the predictions are already monotone, or if all of the feature's terms are fixed.
    """
    validate_complement(model, edit.is_complement)
    path = build_bin_path(model, edit.feature, edit.where, edit.include_edges)
    contrast, sign = build_contrasts(model, edit.class_label), -1 if edit.is_complement else 1
    direction, holds = resolve_direction(path, sign * contrast, edit.direction)
    if holds or all(term.features in fixed_terms for term in path.terms):
        return Change()
    if edit.where:
        path = path._replace(
            terms=tuple(align_representations(model, term, (edit.where,)) for term in path.terms)
        )
    anchors = path._replace(bins=path.bins[path.is_anchor], cached_term_bins={})
    if len(anchors.bins) > 1 and not resolve_direction(anchors, sign * contrast, direction)[1]:
        raise build_anchor_error(direction == "up")
    free_terms = tuple(term for term in path.terms if term.features not in fixed_terms)
    blocks = _build_term_blocks(model, path._replace(terms=free_terms), edit.where)
    # A power of two, so that scaling and unscaling an unchanged cell is exact.
    scale = (sign if direction == "up" else -sign) * 2.0 ** np.ceil(
        np.log2(compute_max_absolute_score(path.terms))
    )
    by_output = [
        [
            _extract_lines(path, block.term, block.bins, block.term.scores[..., output_index]) / scale
            for block in blocks
        ]
        for output_index in range(model.n_outputs)
    ]
    class_index, other_indices = int(contrast[:, 0].argmax()), np.flatnonzero(contrast.min(axis=1) < 0)
    # The minimum steps of `fixed_terms` count as steps of the primary block.
    fixed_path = path._replace(terms=tuple(term for term in path.terms if term not in free_terms))
    slack = compute_min_steps(fixed_path, contrast * np.sign(scale)) / abs(scale)
    cumulative_slacks = np.vstack([np.zeros(slack.shape[1]), slack.cumsum(axis=0)]).T
    if len(other_indices):
        margins = [
            list(map(np.subtract, by_output[class_index], by_output[other_index], strict=True))
            for other_index in other_indices
        ]
        for margin, cumulative_slack in zip(margins, cumulative_slacks, strict=True):
            margin[0] += cumulative_slack
        for output_index, additions in zip(
            [class_index, *other_indices], _fit_increasing_margins(blocks, margins), strict=True
        ):
            by_output[output_index] = list(map(np.add, by_output[output_index], additions, strict=True))
    else:
        primary, *secondaries = by_output[class_index]
        offset_lines = primary + cumulative_slacks[0]
        fitted, *secondaries = _fit_increasing_blocks(
            blocks, [offset_lines, *secondaries], None, _MAX_ITERATIONS
        )[0]
        by_output[class_index] = [
            np.where(fitted == offset_lines, primary, fitted - cumulative_slacks[0]),
            *secondaries,
        ]
    patches: list[Patch] = []
    for block_index, block in enumerate(blocks):
        scores = block.term.scores.copy()
        scores_by_bin = path.move_axis_to_front(block.term, scores)
        lines = np.stack([tables[block_index].T for tables in by_output], axis=-1) * scale
        scores_by_bin[block.bins] = lines.reshape(len(block.bins), *scores_by_bin.shape[1:])
        term = model.get_term(block.term.features)
        patches += build_patches(
            term, refine_term(model, term, block.term.axes) if edit.where else block.term, scores
        )
    return Change(tuple(patches))
