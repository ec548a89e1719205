"""A plain-language summary of a model's performance, from the estimates of `estimate_metrics`."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from ebm_engine.evaluation.datasets.predictions import Predictions
from ebm_engine.evaluation.edit_impact.description import describe_impact, format_predicted_outcome
from ebm_engine.evaluation.edit_impact.metric_intervals import estimate_metric_change
from ebm_engine.evaluation.performance.confusion import compute_confusion_fractions
from ebm_engine.evaluation.performance.event_counts import count_events, has_enough_events
from ebm_engine.evaluation.performance.formatting import (
    format_event_counts,
    format_metric_value,
    format_prediction,
    has_probabilities,
)
from ebm_engine.evaluation.performance.intervals import Estimate, estimate_metrics
from ebm_engine.evaluation.performance.metric_definitions import METRICS
from ebm_engine.evaluation.validation.dataset_validation import list_main_metric_keys
from ebm_engine.formatting import format_count, format_list, format_percentage
from ebm_engine.model import Model

type Bias = Literal["high", "low"]

#: The denominator of a frequency grows tenfold until the outcome's count reaches `_MIN_DISPLAYED_EVENTS`.
_MIN_DISPLAYED_EVENTS, _MAX_DENOMINATOR = 5, 1_000_000
_AUC_GRADES = ((0.9, "very well"), (0.8, "well"), (0.7, "moderately well"), (0.0, "poorly"))
#: Tolerances of the mean prediction: as a log ratio or, for an identity link, in multiples of the RMSE.
_BIAS_TOLERANCE, _LARGE_BIAS = math.log(1.1), math.log(1.25)
#: The mean prediction is not called right if its interval extends beyond this.
_MAX_UNCERTAIN_BIAS = math.log(1.5)
_SLOPE_TOLERANCE = math.log(1.25)
#: Another dataset ranks clearly worse if its metric is lower by this much, and by this many standard errors.
_MIN_RANKING_GAP, _MIN_RANKING_Z = 0.03, 2.58
#: With fewer events, an estimate is called rough.
_MIN_PRECISE_EVENTS = 100
#: Relative clauses for common outcome names, in the plural.
_EVENT_CLAUSES = {
    **dict.fromkeys(("death", "died", "mortality"), "who die"),
    **dict.fromkeys(("readmission", "readmitted"), "who are readmitted"),
}


class VerdictSample(NamedTuple):
    """The predictions of the current model for one dataset."""

    name: str
    predictions: Predictions
    #: The result of `describe_usage`.
    apparent_reason: str | None = None
    serious_problem_count: int = 0
    is_threshold_proposed: bool = False


class Verdict(NamedTuple):
    #: One to three sentences: the frequencies, the ranking and calibration, and the other datasets.
    sentences: list[str]
    #: The reasons to distrust `sentences`.
    caveats: list[str] = []  # noqa: RUF012
    #: The effect of the edits; empty if they affect no row.
    edit_effect: str = ""
    #: The rows and the threshold on which `sentences` are based.
    source: str = ""


def format_event_qualifier(predictions: Predictions) -> str:
    """Format the phrase that follows a count of the positive rows, such as "who die"."""
    name = format_predicted_outcome(predictions)
    if clause := _EVENT_CLAUSES.get(name.casefold()):
        return clause
    return f"with {name}" if name == "the outcome" or " '" in name else f"whose outcome is {name}"


def _estimate_metric(predictions: Predictions, key: str) -> Estimate:
    return estimate_metrics(predictions, [key])[key]


def _format_metric(predictions: Predictions, key: str) -> str:
    return format_metric_value(predictions.model, key, _estimate_metric(predictions, key).value)


def _choose_denominator(event_fraction: float, flagged_fraction: float = 0.0) -> int:
    """Return the smallest power of ten from 100 at which neither positive fraction rounds to too small a count."""
    denominator = 100
    while denominator < _MAX_DENOMINATOR and (
        0 < event_fraction * denominator < _MIN_DISPLAYED_EVENTS or 0 < flagged_fraction * denominator < 1
    ):
        denominator *= 10
    return denominator


def _format_subset_count(part: float, total: float) -> str:
    """Format the rounded `part` of `total`, without letting rounding suggest all or none."""
    if round(part) == round(total):
        return "all" if math.isclose(part, total) else "nearly all"
    return f"{round(part):,}" if round(part) else "hardly any" if part else "none"


def _describe_flagged(noun: str, denominator: int, fraction: float) -> str:
    count = round(denominator * fraction)
    return f"Of {denominator:,} {noun}, {f'{count:,}' if count else 'none'} {'are' if count > 1 else 'is'} flagged"


def _describe_frequencies(predictions: Predictions) -> str:
    """Describe the decisions or the errors of `predictions`, which must have enough events."""
    model, name = predictions.model, format_predicted_outcome(predictions)
    noun = model.outcome_names.case_noun
    if predictions.task == "multiclass":
        accuracy = _estimate_metric(predictions, "accuracy").value or 0.0
        if accuracy == 1:
            return f"The model picks the right class for all {len(predictions.labelled):,} {noun}."
        count = _format_subset_count(100 * accuracy, 100)
        return f"Of 100 {noun}, the model picks the right class for {count}."
    if predictions.task == "regression":
        predicted, observed = (
            _estimate_metric(predictions, key).value or 0.0 for key in ("mean_predicted", "mean_observed")
        )
        if not model.link_function.is_log:
            return (
                f"Predictions of {name} are off by {_format_metric(predictions, 'mae')} on average, "
                f"where the average value is {_format_metric(predictions, 'mean_observed')}."
            )
        if observed >= _MIN_DISPLAYED_EVENTS:
            return (
                f"On average, the model predicts {_format_metric(predictions, 'mean_predicted')} for {name}, "
                f"against {_format_metric(predictions, 'mean_observed')} observed."
            )
        denominator = _choose_denominator(observed)
        return (
            f"For {denominator:,} {noun}, the model predicts a total of {denominator * predicted:,.0f} for {name}, "
            f"against {denominator * observed:,.0f} observed."
        )
    confusion = compute_confusion_fractions(predictions)
    assert confusion is not None
    events = confusion.true_positives + confusion.false_negatives
    if predictions.threshold is None:
        denominator = _choose_denominator(events)
        expected = denominator * (_estimate_metric(predictions, "mean_predicted").value or 0.0)
        return (
            f"Of {denominator:,} {noun}, the model expects {expected:,.0f} {format_event_qualifier(predictions)}, "
            f"against {denominator * events:,.0f} observed."
        )
    flagged = confusion.true_positives + confusion.false_positives
    denominator = _choose_denominator(events, flagged)
    opening, event_text = (
        _describe_flagged(noun, denominator, flagged),
        f"{denominator * events:,.0f} {format_event_qualifier(predictions)}",
    )
    if not flagged:
        return f"{opening}, so the {event_text} are missed."
    detected = _format_subset_count(denominator * confusion.true_positives, denominator * events)
    return f"{opening}; they include {detected} of the {event_text}."


def _describe_predictions(predictions: Predictions) -> str:
    """Describe `predictions` without their outcomes."""
    noun, mean = (
        predictions.model.outcome_names.case_noun,
        _estimate_metric(predictions, "mean_predicted").value,
    )
    subject = f" for {format_predicted_outcome(predictions)}" if predictions.task != "scores" else ""
    average = f"average prediction{subject} is {format_prediction(predictions.model, mean)}."
    flagged = _estimate_metric(predictions, "share_flagged").value
    if predictions.task != "binary" or predictions.threshold is None or flagged is None:
        return f"The {average}"
    return f"{_describe_flagged(noun, _choose_denominator(0, flagged), flagged)}, and the {average}"


def _describe_ranking(predictions: Predictions) -> str | None:
    key, noun = list_main_metric_keys(predictions.model)[0], predictions.model.outcome_names.case_noun
    value, low, _, _ = _estimate_metric(predictions, key)
    if value is None:
        return None
    metric = f"({METRICS[key].label} {_format_metric(predictions, key)})"
    is_informative = (value if low is None else low) > (0.5 if key == "auc" else 0.0)
    if key == "r2":
        if not is_informative:
            return f"does not clearly beat predicting the average {metric}"
        return f"explains {format_percentage(value, is_approximate=True)} of the variation between {noun}"
    if not is_informative:
        return f"does not clearly rank {noun} better than chance {metric}"
    if key == "gini":
        return f"ranks {noun} better than chance {metric}"
    return f"ranks {noun} {next(grade for limit, grade in _AUC_GRADES if value >= limit)} {metric}"


def _estimate_bias(predictions: Predictions) -> tuple[float, float, float] | None:
    """Return `(value, low, high)` of the mean outcome's excess over the mean prediction, in the tolerances' unit."""
    if has_probabilities(predictions.model) and has_enough_events(predictions):
        # A log odds ratio also reveals a bias in a very common outcome.
        value, low, high, _ = _estimate_metric(predictions, "calibration_intercept")
        return None if value is None or low is None or high is None else (value, low, high)
    if has_probabilities(predictions.model) or predictions.model.link_function.is_log:
        value, low, high, _ = _estimate_metric(predictions, "observed_expected_ratio")
        return (
            (math.log(value), math.log(low), math.log(high)) if value and high and low and low > 0 else None
        )
    value, low, high, _ = _estimate_metric(predictions, "calibration_intercept")
    rmse = _estimate_metric(predictions, "rmse").value
    if value is None or low is None or high is None or not rmse:
        return None
    return value / rmse, low / rmse, high / rmse


def _find_bias(predictions: Predictions, tolerance: float) -> Bias | None:
    """Return the direction in which the mean prediction errs by more than both chance and `tolerance`, or None."""
    value, low, high = _estimate_bias(predictions) or (0.0, 0.0, 0.0)
    return None if low * high <= 0 or abs(value) <= tolerance else "low" if value > 0 else "high"


def _describe_calibration(predictions: Predictions) -> str | None:
    subject = "its risks" if has_probabilities(predictions.model) else "its predictions"
    if predictions.task == "multiclass":
        subject += f" of {format_predicted_outcome(predictions)}"
    if direction := _find_bias(predictions, _BIAS_TOLERANCE):
        predicted, observed = (
            _format_metric(predictions, key) for key in ("mean_predicted", "mean_observed")
        )
        return f"{subject} are too {direction}: {predicted} on average, against {observed} observed"
    slope, low, high, _ = _estimate_metric(predictions, "calibration_slope")
    if slope is not None and low is not None and high is not None and not low <= 1 <= high:
        if slope < math.exp(-_SLOPE_TOLERANCE):
            return f"{subject} are too extreme: the high ones too high and the low ones too low"
        if slope > math.exp(_SLOPE_TOLERANCE):
            return f"{subject} are too close to the average"
    if (bias := _estimate_bias(predictions)) is None:
        return None
    if abs(bias[0]) > _BIAS_TOLERANCE or max(map(abs, bias)) > _MAX_UNCERTAIN_BIAS:
        return f"{subject} are not clearly too high or too low"
    return f"{subject} are about right on average"


def _describe_small_sample(predictions: Predictions) -> str:
    """Say that `predictions` has too few events or non-events, and report a bias that is clear regardless."""
    row_count, event_count = count_events(predictions)
    is_mostly_events = has_probabilities(predictions.model) and 2 * (event_count or 0) > row_count
    scarce = "Those without the outcome are" if is_mostly_events else "These are"
    text = f"There are {format_event_counts(predictions)}. {scarce} too few to judge the model"
    if direction := _find_bias(predictions, _LARGE_BIAS):
        observed = _format_metric(predictions, "mean_observed")
        return f"{text}, but it predicts too {direction}: {observed} was observed."
    return f"{text}."


def _has_worse_ranking(other: Predictions, displayed: Predictions) -> bool:
    key = list_main_metric_keys(displayed.model)[0]
    first, second = _estimate_metric(displayed, key), _estimate_metric(other, key)
    if first.value is None or second.value is None or second.standard_error is None:
        return False
    margin = _MIN_RANKING_Z * math.hypot(first.standard_error or 0.0, second.standard_error)
    return first.value - second.value > max(margin, _MIN_RANKING_GAP)


def _describe_other_datasets(displayed: Predictions, others: Sequence[VerdictSample]) -> str | None:
    judged = [
        sample
        for sample in others
        if has_enough_events(sample.predictions) or _find_bias(sample.predictions, _LARGE_BIAS)
    ]
    if not judged:
        return None
    names_by_clause: dict[str, list[str]] = {}
    for name, predictions, *_ in judged:
        if _has_worse_ranking(predictions, displayed):
            names_by_clause.setdefault("it ranks clearly worse", []).append(name)
        if direction := _find_bias(predictions, _LARGE_BIAS):
            names_by_clause.setdefault(f"it predicts too {direction}", []).append(name)
    if not names_by_clause:
        subject = f"'{judged[0].name}'" if len(judged) == 1 else f"any of {len(judged)} other datasets"
        return f"It does not do clearly worse in {subject}."
    clauses = (f"{clause} in {format_list(names, 3)}" for clause, names in names_by_clause.items())
    return f"Elsewhere, {'; '.join(clauses)}."


def _describe_edits(original: Predictions, current: Predictions) -> str:
    if (effect := describe_impact(original, current)) is None:
        return ""
    text = f"The edits {effect}."
    if current.task == "scores" or not has_enough_events(current):
        return text
    key = list_main_metric_keys(current.model)[0]
    _, before, after, _, low, high = estimate_metric_change(METRICS[key], original, current)
    old, new = (format_metric_value(current.model, key, value) for value in (before, after))
    if old == new:
        return text
    is_chance = low is not None and high is not None and low * high <= 0
    return f"{text} {METRICS[key].label} went from {old} to {new}{', which may be chance' * is_chance}."


def _list_caveats(sample: VerdictSample, others: Sequence[VerdictSample]) -> list[str]:
    caveats, predictions = [], sample.predictions
    if sample.serious_problem_count:
        problems = format_count(sample.serious_problem_count, "serious problem")
        caveats.append(f"Do not rely on this yet: the table has {problems} in how it is read.")
    if names := [other.name for other in others if other.serious_problem_count]:
        caveats.append(f"Results in {format_list(names, 3)} may be due to misread columns.")
    if has_enough_events(predictions):
        caveats += filter(None, [sample.apparent_reason])
        row_count, event_count = count_events(predictions)
        if (row_count if event_count is None else event_count) < _MIN_PRECISE_EVENTS:
            caveats.append(f"This is a rough estimate, from only {format_event_counts(predictions)}.")
    return caveats


def _describe_source(sample: VerdictSample) -> str:
    predictions = sample.predictions
    rows = predictions.labelled if has_enough_events(predictions) else predictions
    text = f"From {len(rows):,} {rows.model.outcome_names.case_noun} in '{sample.name}'"
    text += ", weighted." if rows.is_weighted else "."
    if rows.task != "binary" or rows.threshold is None:
        return text
    suffix = ", a proposed threshold" * sample.is_threshold_proposed
    return f"{text} Flagged means a prediction of {format_percentage(rows.threshold)} or more{suffix}."


def compute_verdict(
    sample: VerdictSample, others: Sequence[VerdictSample] = (), original: Predictions | None = None
) -> Verdict:
    """Summarize the performance on `sample`, and compare it with `others`.

    `original` holds the predictions before the edits for the rows of `sample`, or is None if there are no edits.
    """
    predictions = sample.predictions
    if not predictions.weights.any():
        return Verdict(
            [f"There are no {predictions.model.outcome_names.case_noun} here to judge the model by."]
        )
    sentences: list[str | None]
    if has_enough_events(predictions):
        calibration = _describe_calibration(predictions)
        ranking = _describe_ranking(predictions)
        quality = ", and ".join(filter(None, [ranking and f"it {ranking}", calibration]))
        sentences = [
            _describe_frequencies(predictions),
            quality and f"{quality[0].upper()}{quality[1:]}.",
            _describe_other_datasets(predictions, others),
        ]
    elif len(predictions.labelled):
        sentences = [_describe_predictions(predictions), _describe_small_sample(predictions)]
    else:
        sentences = [_describe_predictions(predictions), "Without outcomes, its accuracy cannot be judged."]
    edit_effect = "" if original is None else _describe_edits(original, predictions)
    return Verdict(
        list(filter(None, sentences)), _list_caveats(sample, others), edit_effect, _describe_source(sample)
    )


def describe_unmeasured_model(model: Model, prediction_name: str, reason: str) -> Verdict:
    """Summarize a model that has no predictions to judge. `reason` is the clause that says why."""
    features = format_count(len(model.used_features), "feature")
    return Verdict(
        [
            f"This model predicts {prediction_name} from {features}.",
            f"How well it works is not known: {reason}.",
        ]
    )
