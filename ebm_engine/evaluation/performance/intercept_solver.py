"""A solver for the score offset at which a group's predictions sum to a given total."""

import numpy as np

from ebm_engine.evaluation.datasets.predictions import Predictions
from ebm_engine.model import FloatArray, IndexArray, links

_MAX_ITERATIONS = 200


def compute_one_vs_rest_scores(predictions: Predictions, output_index: int) -> tuple[FloatArray, links.Link]:
    """Return one score per row and a scalar link that converts it to the response of `output_index`.

    For a softmax model, the scores are the log-odds of that class against all others. Adding a constant to the
    output's score adds the same constant to the returned scores.
    """
    if not predictions.model.link_function.is_softmax:
        return predictions.scores[:, output_index], predictions.model.link_function
    other_log_sum = np.logaddexp.reduce(np.delete(predictions.scores, output_index, axis=1), axis=1)
    return predictions.scores[:, output_index] - other_log_sum, links.LOGIT


def compute_responses_and_slopes(scores: FloatArray, link: links.Link) -> tuple[FloatArray, FloatArray]:
    responses = link.compute_responses(scores)
    return responses, link.compute_derivatives(scores, responses)


def solve_offsets(
    scores: FloatArray,
    link: links.Link,
    groups: IndexArray,
    totals: FloatArray,
    weights: FloatArray | None = None,
) -> FloatArray:
    """Solve for the offset to add to the `scores` of each group so that its responses sum to its `totals` entry.

    `groups` holds the group index of each row, and the sums use the rows' `weights`, if given. The offset is NaN for a
    group without a solution. The solver uses Newton's method, within a bracket that is initialized from the minimum
    and maximum of `scores`.
    """

    def sum_by_group(values: FloatArray) -> FloatArray:
        return np.bincount(groups, values if weights is None else weights * values, len(totals))

    counts = np.bincount(groups, weights, len(totals))
    with np.errstate(all="ignore"):
        target_scores = link.compute_scores(totals / counts)
        if link.is_regression:
            current_means = sum_by_group(link.compute_responses(scores)) / counts
            offsets = target_scores - link.compute_scores(current_means)
            return np.where(np.isfinite(offsets), offsets, np.nan)
        low, high = target_scores - scores.max(initial=-np.inf), target_scores - scores.min(initial=np.inf)
        is_solvable = np.isfinite(low) & np.isfinite(high)
        offsets = np.where(is_solvable, np.clip(0.0, low, high), np.nan)
        for _ in range(_MAX_ITERATIONS):
            responses, slopes = compute_responses_and_slopes(scores + offsets[groups], link)
            residuals = totals - sum_by_group(responses)
            is_unconverged = is_solvable & (np.abs(residuals) > 1e-11 * counts)
            if not is_unconverged.any():
                break
            low, high = np.where(residuals > 0, offsets, low), np.where(residuals < 0, offsets, high)
            newton_offsets = offsets + residuals / sum_by_group(slopes)
            bracketed = np.where(
                (newton_offsets > low) & (newton_offsets < high), newton_offsets, (low + high) / 2
            )
            offsets = np.where(is_unconverged, bracketed, offsets)
    return offsets


def solve_offset(
    scores: FloatArray, link: links.Link, mean: float, weights: FloatArray | None = None
) -> float:
    """Solve for the offset of `scores` at which the mean response, weighted by `weights`, equals `mean`."""
    groups, total_weight = (
        np.zeros(len(scores), dtype=np.intp),
        len(scores) if weights is None else weights.sum(),
    )
    return float(solve_offsets(scores, link, groups, np.array([mean * total_weight]), weights)[0])
