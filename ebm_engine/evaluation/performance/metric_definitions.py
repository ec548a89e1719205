"""One definition per metric. Add a metric to `METRICS`, and its row to the table in docs/metrics.md."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from ebm_engine.evaluation.datasets.predictions import Predictions, Task
from ebm_engine.evaluation.performance import calibration, discrimination, event_counts
from ebm_engine.evaluation.performance import metric_formulas as formulas
from ebm_engine.evaluation.performance.confidence_bounds import (
    FISHER,
    IDENTITY,
    LOG,
    LOG_COMPLEMENT,
    LOGIT,
    Bounds,
    Scale,
)
from ebm_engine.evaluation.performance.variance import Variance, compute_weighted_mean
from ebm_engine.model import FloatArray

type Unit = Literal["number", "fraction", "prediction"]

_CLASSIFICATION: tuple[Task, ...] = ("binary", "multiclass")
_REGRESSION: tuple[Task, ...] = ("regression",)
_LABELLED = _CLASSIFICATION + _REGRESSION


class MetricDefinition(NamedTuple):
    key: str
    label: str
    #: The text of the metric's row in the manual, and of its tooltip.
    explanation: str
    #: Called with at least one row, and only labelled rows if any exist. Returns NaN where undefined.
    formula: Callable[[Predictions], float]
    #: Computes the influence values (see `variance`). Called only if `formula` is finite.
    influences: Callable[[Predictions], FloatArray]
    tasks: tuple[Task, ...]
    better: Literal["higher", "lower"] | None = None
    #: The value of a calibrated model, for a metric that can be too high or too low.
    ideal: float | None = None
    #: Selects the number format.
    unit: Unit = "number"
    decimals: int = 3
    #: The scale on which the confidence interval is symmetric, and on which datasets are pooled.
    scale: Scale = IDENTITY
    #: Computes the confidence interval from the rows, the value and its variance, instead of `scale`.
    bounds: Callable[[Predictions, float, Variance], Bounds] | None = None
    #: False for a maximum or a norm, whose change between two similar models is not normally distributed.
    has_paired_interval: bool = True
    #: Whether the metric is recomputed for every preview.
    is_summary: bool = False
    requires_outcomes: bool = True
    #: The metric is withheld for rows on which this returns False. None if it has no minimum.
    has_enough_rows: Callable[[Predictions], bool] | None = event_counts.has_enough_events
    #: The value of `Metric.key`, if it differs from `key`.
    short_key: str | None = None

    def is_withheld(self, rows: Predictions) -> bool:
        """Return whether `rows` have too few events or non-events to judge this metric."""
        return self.has_enough_rows is not None and not self.has_enough_rows(rows)


def _define_mean(compute_values: formulas.RowFunction, **fields: Any) -> MetricDefinition:
    """Define a metric that is the weighted mean of the per-row results of `compute_values`."""
    return MetricDefinition(
        formula=lambda predictions: compute_weighted_mean(predictions, compute_values(predictions)),
        influences=compute_values,
        **fields,
    )


def _define_proportion(proportion: formulas.Ratio, **fields: Any) -> MetricDefinition:
    return MetricDefinition(
        formula=proportion.compute_value,
        influences=proportion.compute_influences,
        tasks=_CLASSIFICATION,
        unit="fraction",
        scale=LOGIT,
        bounds=proportion.compute_wilson_bounds,
        **fields,
    )


def _define_coefficient(
    fit: Callable[[Predictions], calibration.Coefficient], **fields: Any
) -> MetricDefinition:
    return MetricDefinition(
        formula=lambda predictions: fit(predictions).value,
        influences=lambda predictions: fit(predictions).influences,
        tasks=_LABELLED,
        **fields,
    )


def _compute_explained_variance(predictions: Predictions) -> float:
    return 1 - formulas.UNEXPLAINED_VARIANCE.compute_value(predictions)


def _compute_explained_variance_influences(predictions: Predictions) -> FloatArray:
    return -formulas.UNEXPLAINED_VARIANCE.compute_influences(predictions)


#: By key, in display order.
METRICS = {
    definition.key: definition
    for definition in (
        MetricDefinition(
            key="auc",
            label="AUC",
            explanation="The chance that a positive case is ranked above a negative one; a tie counts half",
            formula=discrimination.compute_auc,
            influences=discrimination.compute_auc_influences,
            tasks=_CLASSIFICATION,
            better="higher",
            scale=LOGIT,
            is_summary=True,
        ),
        MetricDefinition(
            key="gini",
            label="Gini",
            explanation="Ranking power, where 0 is chance: 2 × AUC − 1, or from the Lorenz curve for amounts",
            formula=discrimination.compute_gini,
            influences=discrimination.compute_gini_influences,
            tasks=_LABELLED,
            better="higher",
            scale=FISHER,
        ),
        MetricDefinition(
            key="ks",
            label="Kolmogorov-Smirnov",
            explanation="The largest gap between sensitivity and the false positive rate at any threshold",
            formula=discrimination.compute_ks,
            influences=discrimination.compute_ks_influences,
            tasks=_CLASSIFICATION,
            better="higher",
            bounds=discrimination.compute_ks_bounds,
            has_paired_interval=False,
        ),
        MetricDefinition(
            key="average_precision",
            label="Average precision",
            explanation="The mean PPV at the thresholds at which each positive case is found",
            formula=discrimination.compute_average_precision,
            influences=discrimination.compute_average_precision_influences,
            tasks=_CLASSIFICATION,
            better="higher",
            scale=LOGIT,
        ),
        MetricDefinition(
            key="log_loss",
            label="Log loss",
            explanation="A penalty for wrong predictions, which is largest for confident ones. Lower is better",
            formula=formulas.compute_log_loss,
            influences=formulas.compute_log_losses,
            tasks=_CLASSIFICATION,
            better="lower",
            scale=LOG,
            is_summary=True,
        ),
        _define_mean(
            formulas.compute_squared_errors,
            key="brier_score",
            label="Brier score",
            explanation="The mean squared difference between probability and outcome. Lower is better",
            tasks=_CLASSIFICATION,
            better="lower",
            scale=LOG,
            is_summary=True,
            short_key="brier",
        ),
        MetricDefinition(
            key="scaled_brier_score",
            label="Scaled Brier score",
            explanation="The fraction by which the Brier score is lower than that of giving every case the same risk",
            formula=_compute_explained_variance,
            influences=_compute_explained_variance_influences,
            tasks=_CLASSIFICATION,
            better="higher",
            scale=LOG_COMPLEMENT,
        ),
        MetricDefinition(
            key="rmse",
            label="RMSE",
            explanation="The typical error, with large errors counting more (root mean squared error)",
            formula=formulas.compute_rmse,
            influences=formulas.compute_rmse_influences,
            tasks=_REGRESSION,
            better="lower",
            scale=LOG,
            is_summary=True,
        ),
        _define_mean(
            formulas.compute_absolute_errors,
            key="mae",
            label="MAE",
            explanation="How far a prediction is off, on average (mean absolute error)",
            tasks=_REGRESSION,
            better="lower",
            scale=LOG,
            is_summary=True,
        ),
        MetricDefinition(
            key="r2",
            label="R²",
            explanation="The share of the variation in the outcome that the model explains",
            formula=_compute_explained_variance,
            influences=_compute_explained_variance_influences,
            tasks=_REGRESSION,
            better="higher",
            scale=LOG_COMPLEMENT,
            is_summary=True,
        ),
        _define_mean(
            formulas.compute_deviances,
            key="deviance",
            label="Mean deviance",
            explanation="The error by the training objective (if unknown, squared or Poisson). Lower is better",
            tasks=_REGRESSION,
            better="lower",
            scale=LOG,
        ),
        _define_mean(
            lambda predictions: predictions.prediction,
            key="mean_predicted",
            label="Mean predicted",
            explanation="The mean prediction",
            tasks=(*_LABELLED, "scores"),
            unit="prediction",
            is_summary=True,
            requires_outcomes=False,
            has_enough_rows=None,
        ),
        _define_mean(
            lambda predictions: predictions.observed,
            key="mean_observed",
            label="Mean observed",
            explanation="The mean outcome",
            tasks=_LABELLED,
            unit="prediction",
            bounds=formulas.compute_mean_observed_bounds,
            has_enough_rows=None,
        ),
        MetricDefinition(
            key="observed_expected_ratio",
            label="Observed/expected",
            explanation="The observed total divided by the predicted total. Above 1, predictions are too low",
            formula=formulas.compute_observed_expected_ratio,
            influences=formulas.OBSERVED_OVER_EXPECTED.compute_influences,
            has_enough_rows=event_counts.has_enough_expected_events,
            tasks=_LABELLED,
            scale=LOG,
            ideal=1,
            decimals=2,
        ),
        _define_coefficient(
            calibration.fit_calibration_slope,
            key="calibration_slope",
            label="Calibration slope",
            explanation="From a regression of the outcome on the prediction. Below 1, predictions are too extreme",
            ideal=1,
            decimals=2,
        ),
        _define_coefficient(
            calibration.fit_calibration_intercept,
            key="calibration_intercept",
            label="Calibration intercept",
            explanation="From that regression with the slope held at 1. Above 0, predictions are too low",
            ideal=0,
            decimals=2,
        ),
        _define_coefficient(
            calibration.fit_calibration_index,
            key="ici",
            label="Calibration error (ICI)",
            explanation="The mean distance between the predictions and the smooth calibration curve",
            better="lower",
            unit="prediction",
            bounds=calibration.compute_calibration_index_bounds,
            has_paired_interval=False,
        ),
        _define_proportion(
            formulas.ACCURACY,
            key="accuracy",
            label="Accuracy",
            explanation="The fraction of cases that are classified correctly",
            better="higher",
        ),
        _define_proportion(
            formulas.SENSITIVITY,
            key="sensitivity",
            has_enough_rows=event_counts.has_enough_positives,
            label="Sensitivity",
            explanation="The fraction of positive cases that are predicted positive",
            better="higher",
        ),
        _define_proportion(
            formulas.SPECIFICITY,
            key="specificity",
            has_enough_rows=event_counts.has_enough_negatives,
            label="Specificity",
            explanation="The fraction of negative cases that are predicted negative",
            better="higher",
        ),
        _define_proportion(
            formulas.PPV,
            key="ppv",
            label="PPV",
            explanation="The fraction of positive predictions that are correct",
            better="higher",
        ),
        _define_proportion(
            formulas.NPV,
            key="npv",
            label="NPV",
            explanation="The fraction of negative predictions that are correct",
            better="higher",
        ),
        _define_proportion(
            formulas.SHARE_FLAGGED,
            key="share_flagged",
            label="Share flagged",
            explanation="The fraction of cases whose prediction is at or above the threshold",
            requires_outcomes=False,
            has_enough_rows=None,
        ),
        _define_mean(
            formulas.compute_net_benefits,
            key="net_benefit",
            label="Net benefit",
            explanation="True positives minus false positives weighted by the threshold's odds, per row",
            tasks=_CLASSIFICATION,
            better="higher",
        ),
    )
}


def list_metric_definitions(task: Task) -> list[MetricDefinition]:
    """List the metrics that apply to `task`, in display order."""
    return [definition for definition in METRICS.values() if task in definition.tasks]


def list_summary_definitions(predictions: Predictions) -> list[MetricDefinition]:
    """List the metrics that accompany every preview of `predictions`, in display order.

    For a log link the deviance replaces the MAE, which improves whenever predictions of rare counts are lowered.
    """
    definitions = [
        definition for definition in list_metric_definitions(predictions.task) if definition.is_summary
    ]
    if predictions.model.link_function.is_log:
        return [METRICS["deviance"] if definition.key == "mae" else definition for definition in definitions]
    return definitions
