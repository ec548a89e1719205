"""Weighted performance curves of the rows that have an outcome. If there are none, the arrays are empty."""

from typing import NamedTuple

import numpy as np

from ebm_engine.evaluation.datasets.predictions import Predictions, memoize_on_instance
from ebm_engine.evaluation.performance.calibration import SmoothCalibration, fit_calibration_spline
from ebm_engine.evaluation.performance.confidence_bounds import IDENTITY, LOG
from ebm_engine.evaluation.performance.event_counts import has_enough_events
from ebm_engine.evaluation.performance.metric_formulas import PREVALENCE, Ratio
from ebm_engine.evaluation.performance.ranking import get_exposures, rank_predictions
from ebm_engine.evaluation.performance.variance import Z_95 as Z_95
from ebm_engine.evaluation.performance.variance import estimate_variance
from ebm_engine.model import FloatArray, IndexArray

_CURVE_POINTS = 200
_CALIBRATION_GROUPS = 10
_MIN_RESIDUAL_GROUP_ROWS = 30
_EMPTY_ARRAY = np.empty(0)
_OBSERVED_RATE = Ratio(lambda rows: rows.observed, get_exposures)
_PREDICTED_RATE = Ratio(lambda rows: rows.prediction, get_exposures)


class Calibration(NamedTuple):
    """A calibration curve, with one entry per group of rows.

    The rows are sorted by prediction into groups of about equal weight. `low` and `high` bound the 95% confidence
    interval of each group's `observed` mean. With exposures, the means are rates and the groups have equal exposure.
    """

    predicted: FloatArray
    observed: FloatArray
    low: FloatArray
    high: FloatArray
    counts: IndexArray


class ThresholdCurve(NamedTuple):
    """The points of the ROC and precision-recall curves, by decreasing threshold.

    `thresholds` includes infinity and the user's decision threshold, if one is set.
    """

    thresholds: FloatArray
    sensitivity: FloatArray
    false_positive_rate: FloatArray
    precision: FloatArray


class NetBenefit(NamedTuple):
    thresholds: FloatArray
    model: FloatArray
    treat_all: FloatArray


class ResidualQuantiles(NamedTuple):
    """The spread of the residuals in groups of rows of about equal size, sorted by prediction.

    `predicted` is each group's mean prediction. `low` and `high` are the 10% and 90% quantiles of its residuals.
    """

    predicted: FloatArray
    low: FloatArray
    high: FloatArray


class LorenzCurve(NamedTuple):
    """The cumulative fractions of exposure and of the outcome, by increasing predicted rate."""

    exposure: FloatArray
    outcome: FloatArray


def _summarize_group(rows: Predictions) -> tuple[float, float, float, float]:
    """Return the predicted rate of `rows`, and their observed rate with its 95% interval."""
    rate = _OBSERVED_RATE.compute_value(rows)
    variance = estimate_variance(rows, _OBSERVED_RATE.compute_influences(rows))
    if rows.task == "regression":
        bounds = (LOG if rows.model.link_function.is_log else IDENTITY).compute_bounds(rate, variance)
    else:
        bounds = PREVALENCE.compute_wilson_bounds(rows, rate, variance)
    return _PREDICTED_RATE.compute_value(rows), rate, *bounds


@memoize_on_instance
def compute_calibration_curve(predictions: Predictions) -> Calibration:
    """Compare the observed with the predicted mean in each decile of `predictions`."""
    labelled = predictions.labelled
    if not len(labelled):
        return Calibration(_EMPTY_ARRAY, _EMPTY_ARRAY, _EMPTY_ARRAY, _EMPTY_ARRAY, np.empty(0, np.intp))
    ranking, fractions = rank_predictions(labelled), np.arange(1, _CALIBRATION_GROUPS) / _CALIBRATION_GROUPS
    edges = ranking.find_quantiles(labelled.weights * get_exposures(labelled), fractions)
    deciles = (ranking.level_indices > edges[:, np.newaxis]).sum(axis=0, dtype=np.int8)
    groups = [labelled.take_rows(deciles == decile) for decile in np.flatnonzero(np.bincount(deciles))]
    with np.errstate(all="ignore"):
        predicted, observed, low, high = np.transpose([_summarize_group(rows) for rows in groups])
    return Calibration(predicted, observed, low, high, np.array([len(rows) for rows in groups]))


def compute_smooth_calibration(predictions: Predictions) -> SmoothCalibration | None:
    """Compute the smooth calibration curve of `predictions`; None if it has too few events or cannot be fitted."""
    if not has_enough_events(predictions):
        return None
    with np.errstate(all="ignore"):
        fit = fit_calibration_spline(predictions.labelled)
    return None if fit is None else fit.curve


def has_positive_total(predictions: Predictions) -> bool:
    """Return whether the outcomes are counts or amounts: none is negative, and at least one is positive."""
    observed = predictions.labelled.observed
    return bool(observed.any() and observed.min() >= 0)


def compute_lift(predictions: Predictions) -> Calibration:
    """Divide the rates of `compute_calibration_curve` by the overall observed rate. Requires `has_positive_total`."""
    *rates, counts = compute_calibration_curve(predictions)
    predicted, observed, low, high = np.array(rates) / _OBSERVED_RATE.compute_value(predictions.labelled)
    return Calibration(predicted, observed, low, high, counts)


@memoize_on_instance
def compute_lorenz_curve(predictions: Predictions) -> LorenzCurve:
    """Compute exact points of the Lorenz curve at every 1% of the exposure. Requires `has_positive_total`."""
    labelled = predictions.labelled
    ranking, exposures = rank_predictions(labelled), labelled.weights * get_exposures(labelled)
    level_indices = np.unique(ranking.find_quantiles(exposures, np.linspace(0, 1, 101)))
    totals = (
        ranking.sum_by_level(masses).cumsum() for masses in (exposures, labelled.weights * labelled.observed)
    )
    return LorenzCurve(*(np.r_[0, values[level_indices] / values[-1]] for values in totals))


def _sum_flagged_weights(labelled: Predictions, thresholds: FloatArray) -> list[FloatArray]:
    """Sum the weights of the true positives, and of the false positives, at each of `thresholds`."""
    ranking = rank_predictions(labelled)
    level_indices = np.searchsorted(ranking.levels, thresholds)
    return [
        np.append(ranking.sum_at_or_above(labelled.weights * in_class), 0)[level_indices]
        for in_class in (labelled.observed, 1 - labelled.observed)
    ]


@memoize_on_instance
def compute_threshold_curve(predictions: Predictions) -> ThresholdCurve:
    """Compute the points of the ROC and precision-recall curves of `predictions`.

    Each point is exact, but the thresholds are subsampled in steps of 0.5% of the weight of either class. The arrays
    are empty unless both positive and negative rows occur.
    """
    labelled = predictions.labelled
    if not len(labelled) or not np.ptp(labelled.observed):
        return ThresholdCurve(*[_EMPTY_ARRAY] * 4)
    ranking, fractions = rank_predictions(labelled), np.linspace(0, 1, _CURVE_POINTS + 1)
    sampled_thresholds = [
        ranking.levels[ranking.find_quantiles(labelled.weights * in_class, fractions)]
        for in_class in (labelled.observed, 1 - labelled.observed)
    ]
    user_thresholds = [] if predictions.threshold is None else [predictions.threshold]
    thresholds = np.unique(np.concatenate([*sampled_thresholds, user_thresholds, [np.inf]]))[::-1]
    true_positives, false_positives = _sum_flagged_weights(labelled, thresholds)
    with np.errstate(invalid="ignore"):
        precision = true_positives / (true_positives + false_positives)
    return ThresholdCurve(
        thresholds, true_positives / true_positives[-1], false_positives / false_positives[-1], precision
    )


@memoize_on_instance
def compute_net_benefit_curve(predictions: Predictions) -> NetBenefit:
    """Compute the decision curve of `predictions`, which is the net benefit at each threshold.

    The net benefit is `(true_positives - odds * false_positives) / total_weight`, where `odds` is `threshold / (1 -
    threshold)`.
    """
    labelled = predictions.labelled
    if not len(labelled):
        return NetBenefit(_EMPTY_ARRAY, _EMPTY_ARRAY, _EMPTY_ARRAY)
    # At the threshold 0, all rows are flagged.
    thresholds = np.arange(_CURVE_POINTS) / _CURVE_POINTS
    true_fractions, false_fractions = (
        np.array(_sum_flagged_weights(labelled, thresholds)) / labelled.weights.sum()
    )
    odds = thresholds / (1 - thresholds)
    benefit, treat_all = (
        true_fractions - odds * false_fractions,
        true_fractions[0] - odds * false_fractions[0],
    )
    return NetBenefit(thresholds[1:], benefit[1:], treat_all[1:])


@memoize_on_instance
def compute_residual_quantiles(predictions: Predictions) -> ResidualQuantiles:
    labelled = predictions.labelled
    if not len(labelled):
        return ResidualQuantiles(_EMPTY_ARRAY, _EMPTY_ARRAY, _EMPTY_ARRAY)
    predicted, residuals = labelled.prediction, labelled.observed - labelled.prediction
    groups = np.array_split(np.argsort(predicted), np.clip(len(labelled) // _MIN_RESIDUAL_GROUP_ROWS, 1, 10))
    points = []
    for rows in groups:
        weights = labelled.weights[rows] if labelled.is_weighted else None
        with np.errstate(invalid="ignore"):
            quantiles = np.quantile(residuals[rows], [0.1, 0.9], weights=weights, method="inverted_cdf")
        points.append([np.average(predicted[rows], weights=weights), *quantiles])
    return ResidualQuantiles(*np.transpose(points))
