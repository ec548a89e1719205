"""A plain-language description of what edits did to the rows of a dataset."""

import numpy as np

from ebm_engine.evaluation.datasets.predictions import Predictions
from ebm_engine.evaluation.edit_impact.affected_rows import impact
from ebm_engine.evaluation.performance.formatting import format_prediction, has_probabilities
from ebm_engine.evaluation.performance.variance import compute_weighted_mean
from ebm_engine.model import BoolArray
from ebm_engine.model.descriptions import format_outcome_name


def format_predicted_outcome(predictions: Predictions) -> str:
    """Return the name of the outcome whose probability or value is `predictions.prediction`."""
    classes = predictions.model.classes
    return format_outcome_name(predictions.model, classes[predictions.positive_index] if classes else None)


def _describe_means(before: Predictions, after: Predictions, mask: BoolArray) -> str:
    """Describe the weighted mean prediction of the rows in `mask`; return "" if it does not visibly change."""
    versions = before.take_rows(mask), after.take_rows(mask)
    if not versions[0].weights.any():
        return ""
    old, new = (
        format_prediction(rows.model, compute_weighted_mean(rows, rows.prediction)) for rows in versions
    )
    return f" (on average from {old} to {new})" if old != new else ""


def _describe_crossing(after: Predictions, mask: BoolArray, state: str) -> str:
    """Count the rows in `mask`, which crossed the threshold, and their events if all their outcomes are known."""
    observed = after.observed[mask]
    text = f"{len(observed):,} {'is' if len(observed) == 1 else 'are'} {state}"
    if not has_probabilities(after.model) or np.isnan(observed).any():
        return text
    return f"{text} ({format_predicted_outcome(after)} in {int(observed.sum()):,})"


def describe_impact(before: Predictions, after: Predictions) -> str | None:
    """Describe the change from `before` to `after` as a predicate, or return None if no row is affected.

    An example is "raised the prediction for 5 cases". Counts are unweighted, and means are weighted.
    """
    effect, row_indices = impact(before, after), after.get_dataset_indices(np.arange(len(after)))
    if not len(effect.affected):
        return None
    is_affected, noun = np.isin(row_indices, effect.affected), after.model.outcome_names.case_noun
    subject = "the prediction" + f" of {format_predicted_outcome(after)}" * (after.task == "multiclass")
    clauses: list[str] = []
    for verb, compare in (("raised", np.greater), ("lowered", np.less)):
        if (mask := is_affected & compare(after.prediction, before.prediction)).any():
            count = f"{mask.sum():,}"
            target = f"it for {count}" if clauses else f"{subject} for {count} of {len(after):,} {noun}"
            clauses.append(f"{verb} {target}{_describe_means(before, after, mask)}")
    text = " and ".join(clauses) or f"changed the scores of {len(effect.affected):,} {noun}"
    if after.task == "multiclass":
        return f"{text}; the most likely class changes for {len(effect.changed_class):,}"
    if after.threshold is None:
        return text
    crossings = [
        _describe_crossing(after, np.isin(row_indices, crossed), state)
        for crossed, state in (
            (effect.crossed_up, "newly flagged"),
            (effect.crossed_down, "no longer flagged"),
        )
        if len(crossed)
    ]
    return f"{text}; {' and '.join(crossings) or 'none crosses the threshold'}"
