"""Local explanations: the contributions to one row's prediction, and what-if changes of its values."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.binding import list_known_labels
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.datasets.predictions import Predictions, get_class_index
from ebm_engine.formatting import format_exact_number, format_list, format_number, shorten_cell_text
from ebm_engine.model import (
    Column,
    FloatArray,
    LabelColumn,
    Model,
    NumberColumn,
    Rows,
    Term,
    TermKey,
    scoring,
)
from ebm_engine.model.columns import format_label
from ebm_engine.model.text_values.normalization import is_missing_token, normalize_number
from ebm_engine.parsing.columns import read_categories


class Contribution(NamedTuple):
    #: A term's features, or one feature. It is empty for the exposure or offset.
    key: TermKey
    title: str
    #: The sample's values of those features, as text.
    value: str
    score: float
    #: The standard deviation between bags; None where the model does not record it, or a reviewer set the score.
    standard_deviation: float | None


class Explanation(NamedTuple):
    """The decomposition of one prediction. Scores are on the link scale of `class_name`.

    `intercept` plus the scores of either `terms` or `features` equals `score`.
    """

    #: The requested class, by default the model's last. None for regression.
    class_name: str | None
    intercept: float
    #: Both lists are sorted by decreasing absolute score. A feature's contribution is its main effect plus an equal
    #: fraction of each of its interactions.
    terms: list[Contribution]
    features: list[Contribution]
    score: float
    standard_deviation: float | None
    #: `prediction` is defined like `Predictions.prediction`. `prediction_range` holds the predictions at `score` minus
    #: and plus `standard_deviation`, in ascending order.
    prediction: float
    prediction_range: tuple[float, float] | None
    #: Each class's probability; empty for regression.
    probabilities: dict[str, float]


def extract_sample(dataset: Dataset, row_index: int) -> Rows:
    """Return one row of `dataset`, for `explain_sample`, `override_sample_values` and `format_sample_values`."""
    if not 0 <= row_index < len(dataset):
        raise InputError(f"The table has no row {row_index + 1:,}; it has {len(dataset):,}.")
    columns = dict(dataset.rows.take_rows(np.array([row_index])).columns)
    for name, column in columns.items():
        if isinstance(column, LabelColumn):
            columns[name] = _drop_unused_labels(column)
        elif column.unreadable is not None and column.unreadable[0]:
            text = format_label(dataset.frame[dataset.binding.columns[name]].iat[row_index])
            columns[name] = NumberColumn(column.values, column.unreadable, (text,))
    return Rows(columns, 1)


def _drop_unused_labels(column: LabelColumn) -> LabelColumn:
    """Return the one-row `column` with only the label that it uses."""
    code = column.codes[0]
    return LabelColumn(np.array([min(code, 0)]), () if code < 0 else (column.labels[code],))


def format_sample_values(sample: Rows) -> dict[str, str]:
    """Format each feature value of `sample` as text that `override_sample_values` accepts.

    A missing value is formatted as an empty string. A long number is rounded; `override_sample_values` keeps the exact
    value while its text is unchanged.
    """

    def format_value(column: Column) -> str:
        if isinstance(column, LabelColumn):
            return "" if column.codes[0] < 0 else column.labels[column.codes[0]]
        if column.unreadable is not None and column.unreadable[0]:
            return column.unreadable_texts[0]
        if np.isnan(value := float(column.values[0])):
            return ""
        return shorten_cell_text(format_exact_number(value))

    return {name: format_value(column) for name, column in sample.columns.items()}


def _parse_entered_value(model: Model, name: str, text: str) -> Column:
    """Parse the user's `text` as a one-row column of the feature `name`."""
    feature = model.get_feature(name)
    if feature.kind == "continuous":
        number = "nan" if is_missing_token(text) else normalize_number(text)
        if number is None:
            raise InputError(f"'{text}' is not a clear number for {feature.title}; write it like 1234.5.")
        return NumberColumn(np.array([float(number)]))
    labels = list_known_labels(model, name)
    column = read_categories(pd.Series([text]), labels, None)
    if labels and column.labels and column.labels[0] not in labels:
        raise InputError(f"{feature.title} has no category '{text}'; it has {format_list(labels)}.")
    return column


def override_sample_values(model: Model, sample: Rows | None, overrides: Mapping[str, str]) -> Rows:
    """Return a copy of `sample` in which the features in `overrides` have the values parsed from their texts.

    `model` must be the original, unedited model. An empty text denotes a missing value. If `sample` is None, every
    feature outside `overrides` is missing. Raise InputError if a text cannot be parsed.
    """
    columns = (
        dict(sample.columns)
        if sample
        else {feature.name: _parse_entered_value(model, feature.name, "") for feature in model.features}
    )
    unchanged = format_sample_values(Rows(columns, 1)).items()
    changed = {
        name: _parse_entered_value(model, name, text)
        for name, text in overrides.items()
        if (name, text) not in unchanged
    }
    return Rows(columns | changed, 1)


def _compute_finite_deviation(bag_scores: FloatArray) -> float | None:
    """Return the standard deviation of `bag_scores`, or None if they are infinite, as in a single-class model."""
    return float(bag_scores.std()) if np.isfinite(bag_scores).all() else None


def _compute_bag_deviation(
    sample: Rows, output_index: int, term_weights: Mapping[Term, float]
) -> float | None:
    """Return the standard deviation between bags of a weighted sum of term scores for `sample`.

    `term_weights` maps each term to its weight in the sum. Return None if one of the sample's cells was edited, or if
    the model does not record enough to compute the deviation.
    """
    cells = {term: (*(sample.get_bins(axis)[0] for axis in term.axes), output_index) for term in term_weights}
    if any(term.edited is not None and term.edited[cell] for term, cell in cells.items()):
        return None
    bag_scores = [
        term_weights[term] * term.bags[:, *cell] for term, cell in cells.items() if term.bags is not None
    ]
    if bag_scores:
        return _compute_finite_deviation(np.sum(bag_scores, axis=0))
    # Without bags, only the deviation of a single term is known.
    (term, cell), *others = cells.items()
    return None if others or term.deviations is None else float(term_weights[term] * term.deviations[cell])


def build_offset_contribution(title: str, value: float, is_exposure: bool) -> Contribution:
    """Build the contribution of an exposure or offset `value`. Raise InputError if `value` is invalid."""
    if not np.isfinite(value) or (is_exposure and value <= 0):
        raise InputError(f"A prediction needs a number{' above 0' * is_exposure} for {title}.")
    return Contribution(
        (), title, format_number(value, 4), float(np.log(value) if is_exposure else value), None
    )


def extract_offset_value(dataset: Dataset, row_index: int) -> float | None:
    """Return the exposure or offset of one row of `dataset`; NaN if it is invalid, and None if there is no column."""
    target = dataset.target.take_rows(np.array([row_index]))
    if target.offsets is None:
        return None
    if target.has_invalid_offset is not None and target.has_invalid_offset[0]:
        return np.nan
    return float(target.offsets[0, 0] if dataset.binding.exposure is None else np.exp(target.offsets[0, 0]))


def explain_sample(
    model: Model, sample: Rows, positive_class: str | None = None, offset: Contribution | None = None
) -> Explanation:
    """Decompose the prediction of `model` for `sample` into the contributions of its terms and features.

    `offset`, the result of `build_offset_contribution`, is added to the score and to both lists of contributions.
    """
    positive_index, classes = get_class_index(model, positive_class), model.class_names
    output_index = positive_index if model.n_outputs > 1 else 0
    # A binary model stores the score of its second class.
    sign = -1 if len(classes) == 2 and positive_index == 0 else 1
    signed_scores = sign * scoring.compute_contributions(model, sample)[0, :, output_index] + 0.0
    scores = dict(zip(model.terms, signed_scores.tolist(), strict=True))
    values = format_sample_values(sample)

    def build_contribution(key: TermKey, weights: Mapping[Term, float]) -> Contribution:
        value = ", ".join(values[name] or "missing" for name in key)
        score = sum(weight * scores[term] for term, weight in weights.items())
        return Contribution(
            key,
            model.format_term_title(key),
            value,
            score,
            _compute_bag_deviation(sample, output_index, weights),
        )

    terms = [build_contribution(term.features, {term: 1.0}) for term in model.terms]
    features = [
        build_contribution(
            (feature.name,), {term: 1 / len(term.axes) for term in model.get_feature_terms(feature.name)}
        )
        for feature in model.used_features
    ]
    has_bags = any(term.bags is not None for term in model.terms)
    deviation = (
        _compute_finite_deviation(scoring.compute_bag_scores(model, sample)[:, 0, output_index])
        if has_bags
        else None
    )
    # The sample's score, then that score minus and plus `deviation`.
    totals = scoring.compute_scores(model, sample).repeat(3, axis=0)
    if offset is not None:
        totals += offset.score
        terms.append(offset._replace(score=sign * offset.score))
        features.append(terms[-1])
    totals[:, output_index] += np.array([0, -1, 1]) * (deviation or 0.0)
    predictions = Predictions(model, totals, positive_index=positive_index)
    prediction, *range_bounds = predictions.prediction.tolist()
    weights = (
        []
        if predictions.task in ("regression", "scores")
        else scoring.convert_to_predictions(model, totals)[0].tolist()
    )
    return Explanation(
        classes[positive_index] if classes else None,
        sign * float(model.intercept[output_index]),
        sorted(terms, key=lambda item: -abs(item.score)),
        sorted(features, key=lambda item: -abs(item.score)),
        sign * float(totals[0, output_index]),
        deviation,
        prediction,
        None if deviation is None else (min(range_bounds), max(range_bounds)),
        dict(zip(classes, weights, strict=False)),
    )
