"""Further boosting of a reviewed model on a dataset, preserving the reviewer's edits."""

import dataclasses
import threading
from collections.abc import Callable, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from ebm_engine.editing import Edit, Recalibrate, Refit
from ebm_engine.editing.expectations import (
    Expectation,
)
from ebm_engine.editing.history import Entry
from ebm_engine.editing.revert import find_reverted_ids
from ebm_engine.errors import InputError
from ebm_engine.formatting import format_list
from ebm_engine.model import (
    MISSING,
    REAL,
    Axis,
    ContinuousAxis,
    FloatArray,
    Model,
    Rows,
    Term,
    TermKey,
    scoring,
)
from ebm_engine.model.target import Target
from ebm_engine.objectives.definitions import get_default_regression_objective
from ebm_engine.objectives.parsing import parse_objective
from ebm_engine.training.grid_layout import create_uncached_binner
from ebm_engine.training.holdout import drop_single_group
from ebm_engine.training.interactions import compute_interaction_strengths
from ebm_engine.training.preprocessing import cuts
from ebm_engine.training.preprocessing.targets import (
    TrainingTarget,
    build_training_target,
    parse_sample_weight,
)
from ebm_engine.training.progress import Progress, ProgressMonitor
from ebm_engine.training.refit_constraints import (
    collect_expectations,
    find_edited_feature_sets,
    find_locked_terms,
    restore_expectations,
)
from ebm_engine.training.settings import RegressionSettings, Settings, validate_settings
from ebm_engine.training.trainer import Axes, train_terms

__all__ = ["PairSuggestion", "build_refit_settings", "find_locked_terms", "refit", "suggest_pairs"]

_MIN_ROWS = 30
# Pairs are suggested among this many of the most important features.
_MAX_CANDIDATE_FEATURES = 100


class PairSuggestion(NamedTuple):
    features: TermKey
    #: FAST's estimate of the decrease in mean loss; meaningful mainly relative to other pairs.
    strength: float


def build_refit_settings(model: Model) -> Settings:
    """Return the default settings with the objective of `model`, or raise InputError if it cannot be refitted."""
    if not model.link_function.is_canonical:
        raise InputError(f"This model has the link '{model.link}', so it cannot be refitted here.")
    if model.is_classifier:
        return validate_settings(Settings())
    default = get_default_regression_objective(model.link_function).name
    objective = str((model.params or {}).get("objective") or default)
    is_usable = parse_objective(objective).link == model.link
    return validate_settings(RegressionSettings(objective=objective if is_usable else default))


def _select_labelled_rows(
    model: Model, rows: Rows, outcomes: Target | FloatArray | None, sample_weight: ArrayLike | None = None
) -> tuple[Rows, Target]:
    """Select the `rows` that have an outcome, and return them with their target.

    Raise InputError if there are fewer than `_MIN_ROWS` such rows, if a feature that `model` needs has only missing
    values, if a class has no row, or if `model` needs offsets and `outcomes` has none.
    """
    target = (
        outcomes
        if isinstance(outcomes, Target)
        else Target.from_outcomes(np.empty(0) if outcomes is None else outcomes)
    )
    if model.needs_init_score and target.offsets is None:
        raise InputError(
            "This model was fitted on top of another score, such as an exposure. A refit needs it for every row."
        )
    labelled_indices = target.find_labelled_indices()
    if len(labelled_indices) < _MIN_ROWS:
        raise InputError(
            f"A refit needs {_MIN_ROWS} rows with an outcome; the table has {len(labelled_indices)}."
        )
    rows = rows if len(labelled_indices) == len(rows) else rows.take_rows(labelled_indices)
    empty_features = [
        axis.feature
        for term in model.terms
        for axis_index, axis in enumerate(term.axes)
        if (rows.get_bins(axis) == MISSING).all()
        and np.delete(term.get_effective_weights(), MISSING, axis_index).any()
    ]
    if empty_features:
        raise InputError(
            f"A refit needs every feature, but the table has no value of {format_list(set(empty_features))}."
        )
    if absent_classes := [
        label for index, label in enumerate(model.classes or ()) if index not in target.outcomes
    ]:
        raise InputError(
            f"A refit needs every class, but no row of the table has {format_list(absent_classes)}."
        )
    if sample_weight is not None:
        target = replace(target, weights=parse_sample_weight(sample_weight, len(target)))
    return rows, drop_single_group(target.take_rows(labelled_indices))


def _add_model_scores(model: Model, rows: Rows, target: Target) -> Target:
    """Return `target` with the scores of `model` on `rows` added to its offsets."""
    scores = scoring.compute_scores(model, rows)
    return replace(target, offsets=scores if target.offsets is None else scores + target.offsets)


def _build_offset_target(
    model: Model, rows: Rows, target: Target, settings: Settings
) -> tuple[TrainingTarget, FloatArray]:
    """Build a training target for boosting on the residuals of `model`.

    Its offsets are those of `target`, plus the scores of `model` on `rows`, plus the intercept shift that minimizes the
    loss. Return the training target and that shift.
    """
    training_target = build_training_target(
        _add_model_scores(model, rows, target), settings.objective, model.classes
    )
    target = training_target.target
    assert target.offsets is not None
    intercept_shift = training_target.objective.fit_constant(target.offsets, target.outcomes, target.weights)
    return replace(
        training_target, target=replace(target, offsets=target.offsets + intercept_shift)
    ), intercept_shift


def _build_pair_axis(model: Model, feature: str, rows: Rows) -> Axis:
    """Return the axis on which to bin `feature` in a new pair.

    Use the axis of an existing pair of `model` if there is one, and otherwise that of the feature's main term. A
    continuous axis with more than `Settings.max_interaction_bins` bins is reduced to a subset of its cuts, at the
    quantiles of `rows`.
    """
    terms = model.get_feature_terms(feature)
    if not terms:
        raise InputError(
            f"No term of the model reads '{model.format_term_title([feature])}', so it cannot be paired."
        )
    axis, max_bins = (
        max(terms, key=lambda term: len(term.axes) == 2).get_axis(feature),
        Settings.max_interaction_bins,
    )
    if not isinstance(axis, ContinuousAxis) or axis.size <= max_bins:
        return axis
    counts = np.bincount(rows.get_bins(axis), minlength=axis.size)[REAL]
    occupied_bins = np.flatnonzero(counts)
    cut_indices = cuts.compute_quantile_cuts(
        occupied_bins.astype(np.float64), counts[occupied_bins], max_bins - 3
    )
    return ContinuousAxis(feature, axis.cuts[cut_indices.astype(np.intp)])


def suggest_pairs(
    original: Model,
    model: Model,
    rows: Rows,
    outcomes: Target | FloatArray | None,
    count: int = 10,
    *,
    progress: Callable[[Progress], object] | None = None,
    cancel: threading.Event | None = None,
) -> list[PairSuggestion]:
    """Suggest up to `count` new pairs for `model`, in descending order of FAST strength on its residuals.

    Pairs that the reviewer removed are excluded. Pairs that contain an edited feature are also excluded, because
    FAST would only detect the edit. Both kinds can still be passed to `refit` in `add_pairs`.
    """
    settings, monitor = build_refit_settings(model), ProgressMonitor(progress, cancel)
    rows, target = _select_labelled_rows(model, rows, outcomes)
    importances: dict[str, float] = {}
    for term in model.terms:
        for name in term.features:
            importances[name] = importances.get(name, 0) + float(term.compute_mean(abs(term.scores)).mean())
    candidate_features = set(
        sorted(importances, key=lambda name: -importances[name])[:_MAX_CANDIDATE_FEATURES]
    )
    axes = {name: _build_pair_axis(model, name, rows) for name in importances if name in candidate_features}
    edited_feature_sets = find_edited_feature_sets(original, model)
    pairs = [
        pair
        for pair in combinations(axes, 2)
        if not model.find_term(pair) and not any(key.issubset(pair) for key in edited_feature_sets)
    ]
    monitor.begin_stage("ranking pairs", 1.0)
    training_target = _build_offset_target(model, rows, target, settings)[0]
    pair_strengths = compute_interaction_strengths(
        [(axes[first], axes[second]) for first, second in pairs],
        create_uncached_binner(rows),
        training_target,
        settings,
        monitor,
    )
    monitor.report_completion()
    best_indices = np.argsort(-pair_strengths, kind="stable")[:count]
    return [
        PairSuggestion(pairs[index], float(pair_strengths[index]))
        for index in best_indices
        if pair_strengths[index] > 0
    ]


def _is_level_edit(edit: Edit) -> bool:
    """Return whether `edit` set the mean prediction for a population, as a recalibration or a model update does."""
    return isinstance(edit, Recalibrate) or (isinstance(edit, Refit) and bool(edit.update_step))


def _align_term_bags(model: Model, term: Term) -> Term:
    """Make the bags of the new `term` consistent with `model` and with `term.scores`.

    If no term of `model` has bags, return `term` without bags. Otherwise, shift the bags so that their mean,
    weighted by `model.bag_weights`, equals `term.scores`.
    """
    if term.bags is None or not any(other.bags is not None for other in model.terms):
        return replace(term, bags=None)
    mean = np.average(term.bags, axis=0, weights=model.bag_weights)
    return replace(term, bags=term.bags + (term.scores - mean))


class _ResidualBooster(NamedTuple):
    rows: Rows
    target: Target
    progress: Callable[[Progress], object] | None
    cancel: threading.Event | None

    def __call__(
        self, model: Model, terms: list[Axes], settings: Settings, start: float, end: float
    ) -> Model:
        """Train `terms` on the residuals of `model`, and return a model that contains only those terms.

        The reported progress fraction is rescaled from [0, 1] to [`start`, `end`].
        """

        def report_progress(state: Progress) -> None:
            if self.progress is not None and state.stage != "done":
                self.progress(state._replace(fraction=start + (end - start) * state.fraction))

        target = _add_model_scores(model, self.rows, self.target)
        return train_terms(
            model.features,
            terms,
            self.rows,
            target,
            model.classes,
            settings,
            progress=report_progress,
            cancel=self.cancel,
        )


def refit(
    original: Model,
    model: Model,
    rows: Rows,
    outcomes: Target | FloatArray | None,
    *,
    entries: Sequence[Entry] = (),
    expectations: Sequence[Expectation] = (),
    add_pairs: Sequence[TermKey] = (),
    reboost: bool = True,
    sample_weight: ArrayLike | None = None,
    table_name: str = "",
    table_hash: str = "",
    progress: Callable[[Progress], object] | None = None,
    cancel: threading.Event | None = None,
) -> Refit:
    """Boost the unlocked terms of `model` further, optionally add pairs, and return the result as an edit.

    Edited terms are locked, as are interactions that could undo an edit or a removal. Every expectation that `model`
    satisfies still holds for all inputs afterwards. A monotone expectation that `model` violates is also enforced if
    its feature has an unlocked main term. The intercept is fitted to `outcomes`. If the reviewer recalibrated or
    updated the model, the intercept instead keeps its previous offset from the fitted value.

    Parameters
    ----------
    original : Model
        The model before any edit.
    model : Model
        The edited model.
    rows : Rows
        The feature values of a dataset.
    outcomes : Target, ndarray of shape (n_rows,) or None
        The dataset's `target`, whose weights, offsets and groups the fit uses, or only its encoded outcomes. At least
        30 rows must be labelled.
    entries : sequence of Entry, default=()
        The history that leads from `original` to `model`.
    expectations : sequence of Expectation, default=()
        The expectations to preserve.
    add_pairs : sequence of tuple of str, default=()
        Feature pairs to add as new terms.
    reboost : bool, default=True
        If False, existing terms are unchanged and only `add_pairs` are trained.
    sample_weight : array-like of shape (n_rows,) or None, default=None
        Non-negative row weights, which replace those of `outcomes`.
    table_name : str, default=""
        The dataset's name, recorded in the edit.
    table_hash : str, default=""
        The dataset's content hash, recorded in the edit.
    progress : callable or None, default=None
        Called with a `Progress` during the fit.
    cancel : threading.Event or None, default=None
        Setting it raises `Cancelled`.

    Returns
    -------
    Refit
        The edit to apply to `model`.
    """
    settings = build_refit_settings(model)
    rows, target = _select_labelled_rows(model, rows, outcomes, sample_weight)
    expectations = collect_expectations(original, model, entries, expectations)
    locked = (
        find_locked_terms(original, model, expectations)
        if reboost
        else [term.features for term in model.terms]
    )
    unlocked_terms = [term for term in model.terms if term.features not in locked]
    for pair in add_pairs:
        if len(set(pair)) != 2 or model.find_term(pair):
            raise InputError(
                f"'{model.format_term_title(pair)}' is not a pair of features that the model lacks."
            )
    pairs = [tuple(_build_pair_axis(model, name, rows) for name in pair) for pair in add_pairs]
    if not unlocked_terms and not pairs:
        raise InputError("Every term is locked and no pair was chosen, so there is nothing to refit.")

    train_residual_terms, result = _ResidualBooster(rows, target, progress, cancel), model
    pair_stage_start = 0.95 * len(unlocked_terms) / (len(unlocked_terms) + 3 * len(pairs))
    if unlocked_terms:
        # Early stopping does not apply to smoothing rounds, and on a small dataset they would add only noise.
        unsmoothed_settings = dataclasses.replace(
            settings, smoothing_rounds=0, interaction_smoothing_rounds=0
        )
        residual_model = train_residual_terms(
            model, [term.axes for term in unlocked_terms], unsmoothed_settings, 0, pair_stage_start
        )
        score_updates = {term: residual_model.get_term(term.features).scores for term in unlocked_terms}
        terms = [
            replace(term, scores=term.scores + score_updates[term]) if term in score_updates else term
            for term in model.terms
        ]
        result = replace(model, terms=tuple(terms))
    if pairs:
        if any(term.bags is not None for term in model.terms):
            settings.outer_bags = model.n_bags
        # A new pair could relearn the main effect that an edit removed. To prevent that, a temporary main term for each
        # edited feature is trained first to absorb that effect, and is then discarded.
        edited_feature_sets = find_edited_feature_sets(original, model)
        nuisance_terms = dict.fromkeys(
            (axis,) for pair in pairs for axis in pair if {axis.feature} in edited_feature_sets
        )
        residual_model = train_residual_terms(
            result, [*nuisance_terms, *pairs], settings, pair_stage_start, 0.95
        )
        added = [_align_term_bags(model, residual_model.get_term(pair)) for pair in add_pairs]
        result = replace(result, terms=(*result.terms, *added))
    result = restore_expectations(result, model, expectations, locked)

    shift, reverted = _build_offset_target(result, rows, target, settings)[1], find_reverted_ids(entries)
    if any(_is_level_edit(edit) for entry in entries if entry.id not in reverted for edit in entry.edits):
        shift = shift - _build_offset_target(model, rows, target, settings)[1]
    ProgressMonitor(progress, cancel).report_completion()
    return Refit(
        refitted=tuple(
            Term(term.axes, term.scores)
            for term in (result.get_term(item.features) for item in unlocked_terms)
        ),
        added=tuple(replace(result.get_term(pair), edited=None) for pair in add_pairs),
        shift=tuple((shift - (shift.mean() if len(shift) > 1 else 0)).tolist()),
        n_locked=len(locked),
        n_rows=len(rows),
        table_name=table_name,
        table_hash=table_hash,
    )
