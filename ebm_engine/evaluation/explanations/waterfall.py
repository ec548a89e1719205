"""One row's prediction as a sequence of steps from the baseline, on the scale of the outcome."""

import math
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ebm_engine.evaluation.datasets.predictions import Predictions, get_class_index
from ebm_engine.evaluation.explanations.local import Contribution, format_sample_values
from ebm_engine.evaluation.performance.formatting import format_prediction, has_probabilities
from ebm_engine.formatting import format_count, format_number
from ebm_engine.model import FloatArray, Model, NumberColumn, Rows, TermKey, scoring
from ebm_engine.model.labels import find_label, format_category

_MAX_DECIMALS, _MAX_PERCENT_DECIMALS = 12, 3


class WaterfallStep(NamedTuple):
    #: The features of a term, or one feature. It is empty for the exposure or offset, and None for the pooled terms.
    key: TermKey | None
    label: str


class Waterfall(NamedTuple):
    steps: list[WaterfallStep]
    #: The baseline, then the prediction after each of `steps`. The last is the row's prediction.
    totals: FloatArray


class WaterfallTexts(NamedTuple):
    totals: list[str]
    changes: list[str]


def format_feature_value(model: Model, sample: Rows, name: str) -> str:
    """Format the value of the feature `name` in the one-row `sample` for display, as in "82 years"."""
    column, feature = sample.columns[name], model.get_feature(name)
    if isinstance(column, NumberColumn) and not np.isnan(value := float(column.values[0])):
        return find_label(feature, value) or f"{format_number(value, 4)} {feature.unit}".strip()
    return format_category(feature, format_sample_values(Rows({name: column}, 1))[name]) or "missing"


def _format_step_label(model: Model, sample: Rows, names: Iterable[str]) -> str:
    return " & ".join(
        f"{model.get_feature(name).title} {format_feature_value(model, sample, name)}" for name in names
    )


def compute_waterfall(
    model: Model,
    sample: Rows,
    positive_class: str | None = None,
    offset: Contribution | None = None,
    *,
    by_feature: bool = False,
    max_steps: int = 8,
) -> Waterfall:
    """Add the terms of `model` for `sample` to the intercept one by one, and return the prediction after each.

    `offset` is added first. The terms follow, ordered by how far each alone moves the baseline; those beyond
    `max_steps` are pooled if there are at least two. A multiclass term is added to the scores of all classes, since
    each affects the probability of `positive_class`. If `by_feature` is true, a step is one feature, with an equal
    fraction of each of its interactions.
    """
    positive_index = get_class_index(model, positive_class)

    def predict_from_scores(scores: FloatArray) -> FloatArray:
        return Predictions(model, scores, positive_index=positive_index).prediction

    scores_by_key: dict[TermKey, FloatArray] = {}
    for term, scores in zip(model.terms, scoring.compute_contributions(model, sample)[0], strict=True):
        step_keys = [(name,) for name in term.features] if by_feature else [term.features]
        for key in step_keys:
            scores_by_key[key] = scores_by_key.get(key, 0.0) + scores / len(step_keys)
    keys, intercept = list(scores_by_key), model.intercept.reshape(1, -1)
    step_scores = np.reshape(list(scores_by_key.values()), (len(keys), model.n_outputs))
    effects = predict_from_scores(intercept + step_scores) - predict_from_scores(intercept)
    order = np.argsort(-np.abs(effects), kind="stable")
    visible_count = max_steps if len(keys) > max_steps + 1 else len(keys)
    visible_indices, pooled_indices = order[:visible_count], order[visible_count:]
    steps = [
        WaterfallStep(keys[index], _format_step_label(model, sample, keys[index]))
        for index in visible_indices
    ]
    increments = list(step_scores[visible_indices])
    if len(pooled_indices):
        noun = "smaller feature" if by_feature else "smaller effect"
        steps.append(WaterfallStep(None, format_count(len(pooled_indices), noun)))
        increments.append(step_scores[pooled_indices].sum(axis=0))
    if offset is not None:
        steps.insert(0, WaterfallStep((), f"{offset.title} {offset.value}"))
        increments.insert(0, np.full(model.n_outputs, offset.score))
    return Waterfall(steps, predict_from_scores(np.cumsum([intercept[0], *increments], axis=0)))


def _count_decimals(value: float, digits: int) -> int:
    """Return the number of decimals with which `value` has `digits` significant digits."""
    return min(max(digits - 1 - math.floor(math.log10(value)), 0), _MAX_DECIMALS) if value else 0


def format_waterfall_totals(model: Model, totals: FloatArray) -> WaterfallTexts:
    """Format the finite `totals` of a waterfall, and the changes between them.

    Each change is the difference of two rounded totals, so the displayed numbers add up exactly.
    """
    is_probability = has_probabilities(model)
    values = totals * 100 if is_probability else totals
    magnitude = float(np.abs(values).max())
    if is_probability:
        decimals = min(max(_count_decimals(magnitude, 2), 1), _MAX_PERCENT_DECIMALS)
    else:
        # Steps that are small beside the totals need more digits than the totals do.
        step_decimals = min(_count_decimals(float(np.ptp(values)), 2), _count_decimals(magnitude, 7))
        decimals = max(_count_decimals(magnitude, 4), step_decimals)
    rounded = [round(value, decimals) for value in values.tolist()]
    return WaterfallTexts(
        [f"{value:z,.{decimals}f}" + "%" * is_probability for value in rounded],
        [
            f"{after - before:+,.{decimals}f}" if after != before else "0"
            for before, after in pairwise(rounded)
        ],
    )


def compute_axis_fractions(totals: FloatArray) -> list[float]:
    """Map the finite `totals` linearly to [0, 1]. If all are equal, they map to 0.5."""
    span = np.ptp(totals)
    return ((totals - totals.min()) / span if span else np.full(len(totals), 0.5)).tolist()


def format_prediction_pair(model: Model, before: float | None, after: float | None) -> tuple[str, str, str]:
    """Format two predictions and their difference, which is empty unless both are finite."""
    if before is None or after is None or not np.isfinite([before, after]).all():
        return format_prediction(model, before), format_prediction(model, after), ""
    totals, (change,) = format_waterfall_totals(model, np.array([before, after]))
    unit = " percentage points" * has_probabilities(model)
    return totals[0], totals[1], "Little or no change" if change == "0" else change + unit
