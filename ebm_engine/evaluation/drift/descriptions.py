"""Descriptions of drift for reviewers."""

import math

import numpy as np

from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.drift.distributions import ValueDistribution
from ebm_engine.evaluation.drift.feature_drift import FeatureDrift
from ebm_engine.formatting import format_number, format_percentage
from ebm_engine.model import (
    MISSING,
    REAL,
    UNSEEN,
    BoolArray,
    CategoricalAxis,
    ContinuousAxis,
    Model,
    NumberColumn,
)
from ebm_engine.model.descriptions import find_representative_value, format_feature_value
from ebm_engine.model.labels import list_bin_names

#: A numeric feature with fewer merged bins is described by a bin's frequency instead of its median.
_MIN_STEPS_FOR_MEDIAN = 5
#: A description quotes no value or median of fewer rows, because a dismissed finding's message is exported.
_MIN_QUOTED_ROWS = 10
#: Values outside the training range are the main difference if they have this fraction of the weight.
_MIN_OUTSIDE_FRACTION = 0.1


def format_fraction(fraction: float) -> str:
    """Format `fraction` as a rounded percentage that is 0% or 100% only if it is exactly so."""
    if not fraction:
        return "0%"
    return "over 99%" if 0.99 < fraction < 1 - 1e-9 else format_percentage(fraction, is_approximate=True)


def format_score_shift(model: Model, score_shift: float) -> str:
    """Format `score_shift` for a table: as a ratio if the link has a ratio scale, else as a signed difference."""
    if model.link_function.is_ratio_scale:
        return f"× {math.exp(min(score_shift, 700)):.2f}"
    return ("−" if score_shift < 0 else "+") + format_number(abs(score_shift), 2)


def describe_effect_size(model: Model, effect_size: float) -> str:
    """Format the root mean square change of a term, such as "odds × 1.4 either way"."""
    link = model.link_function
    if link.is_ratio_scale:
        return f"{'odds' if link.is_log_odds else 'prediction'} {format_score_shift(model, effect_size)} either way"
    return f"± {format_number(effect_size, 2)}"


def _describe_medians(dataset: Dataset, reference: Dataset | None, drift: FeatureDrift) -> str | None:
    """Compare the feature's median with the reference's; return None if that would not show the difference."""
    cumulative, reference_cumulative = (
        np.cumsum(fractions[REAL]) / (fractions[REAL].sum() or np.nan)
        for fractions in (drift.fractions, drift.reference_fractions)
    )
    median_bin = int(np.searchsorted(reference_cumulative, 0.5 - 1e-9))
    if np.isnan(cumulative[0] + reference_cumulative[0]):
        return None
    if abs(cumulative[median_bin] - reference_cumulative[median_bin]) < 0.1:
        return None
    model, name = dataset.model, drift.feature
    if reference is None:
        reference_median = float(find_representative_value(model, drift.axis, median_bin + 1))
    else:
        reference_median = ValueDistribution.from_dataset(reference, name).compute_median()
    distribution = ValueDistribution.from_dataset(dataset, name)
    median = distribution.compute_median()
    if len(distribution.values) < _MIN_QUOTED_ROWS or not np.isfinite([median, reference_median]).all():
        return None
    text, reference_text = format_number(median, 3), format_number(reference_median, 3)
    if text == reference_text:
        return None
    text = f"{text} {model.get_feature(name).unit}".rstrip()
    return f"has a median of {text}, against {'about ' * (reference is None)}{reference_text} in training"


def _format_common_value(dataset: Dataset, feature: str, row_mask: BoolArray) -> str | None:
    """Format the number that nearly all rows in `row_mask` have for `feature`; return None if there is none."""
    column = dataset.rows.columns[feature]
    assert isinstance(column, NumberColumn)
    values, counts = np.unique(column.values[row_mask], return_counts=True)
    if counts.max(initial=0) < max(_MIN_QUOTED_ROWS, 0.995 * counts.sum()) or not np.isfinite(values).all():
        return None
    return format_feature_value(dataset.model, feature, float(values[counts.argmax()]))


def _describe_outside_values(dataset: Dataset, feature: str) -> str | None:
    """Describe the values on one side of the training range, such as a code of -9; return None if they are few."""
    column, bounds = dataset.rows.columns[feature], dataset.model.get_feature(feature).bounds
    if not isinstance(column, NumberColumn) or bounds is None:
        return None
    weights = dataset.target.weights
    row_mask = max(column.values < bounds[0], column.values > bounds[1], key=lambda mask: weights @ mask)
    if (fraction := float(weights @ row_mask / weights.sum())) < _MIN_OUTSIDE_FRACTION:
        return None
    training_range = f"the training range of {format_number(bounds[0], 4)} to {format_number(bounds[1], 4)}"
    if value := _format_common_value(dataset, feature, row_mask):
        return f"is {value} in {format_fraction(fraction)} of cases, outside {training_range}"
    return f"is outside {training_range} in {format_fraction(fraction)} of cases"


def _describe_step(model: Model, dataset: Dataset, drift: FeatureDrift, step: int) -> str:
    """Describe the values in the merged bin `step`, such as "missing" or "under 40"."""
    axis, bins = drift.axis, np.flatnonzero(drift.bin_steps == step)
    if step == drift.bin_steps[MISSING]:
        return "missing"
    if isinstance(axis, CategoricalAxis):
        if step == drift.bin_steps[UNSEEN]:
            return "a category that the model has not seen"
        return (
            f"'{list_bin_names(model.get_feature(axis.feature), axis)[bins[0] - 1]}'"
            if len(bins) == 1
            else "one of the rarer categories"
        )
    if step == drift.bin_steps[UNSEEN]:
        return "not readable as a number"
    names = list_bin_names(model.get_feature(axis.feature), axis)[bins[0] - 1 : bins[-1]]
    if any(names):
        return " or ".join(f"'{name}'" for name in names if name)
    if value := _format_common_value(
        dataset, axis.feature, drift.bin_steps[dataset.rows.get_bins(axis)] == step
    ):
        return value
    low, high = (
        format_feature_value(dataset.model, axis.feature, float(f"{axis.cuts[index]:.4g}"))
        if 0 <= index < len(axis.cuts)
        else None
        for index in (bins[0] - 2, bins[-1] - 1)
    )
    if low and high:
        return f"from {low} to {high}"
    return f"at least {low}" if low else f"under {high}" if high else "present"


def describe_feature_drift(
    dataset: Dataset, reference: Dataset | None, drift: FeatureDrift, model: Model | None = None
) -> str:
    """Describe the main difference in `drift` as a predicate, such as "is missing in 40% of cases, against ...".

    `model` supplies display labels.
    """
    fractions, expected = (
        np.bincount(drift.bin_steps, values) for values in (drift.fractions, drift.reference_fractions)
    )
    if drift.is_empty:
        problem = "is empty" if dataset.binding.columns.get(drift.feature) else "has no column"
        if not expected[MISSING]:
            return f"{problem}; it was never missing in training"
        return f"{problem}; it was missing in {format_fraction(expected[MISSING])} of cases in training"
    differences = fractions - expected
    # Of two steps that differ equally, the one that became more frequent is described.
    step = int(np.argmax(np.abs(differences) + 1e-9 * np.sign(differences)))
    special_step = max((MISSING, len(differences) - 1), key=lambda index: abs(differences[index]))
    if abs(differences[special_step]) > np.abs(differences).sum() / 4:
        step = special_step
    elif (description := _describe_outside_values(dataset, drift.feature)) or (
        isinstance(drift.axis, ContinuousAxis)
        and len(differences) - 2 >= _MIN_STEPS_FOR_MEDIAN
        and (description := _describe_medians(dataset, reference, drift))
    ):
        return description
    step_description = _describe_step(model or dataset.model, dataset, drift, step)
    return (
        f"is {step_description} in {format_fraction(fractions[step])} of cases, "
        f"against {format_fraction(expected[step])} in training"
    )
