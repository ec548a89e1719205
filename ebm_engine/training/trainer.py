"""The stages of a fit: main effects, pair selection, then interactions."""

import threading
from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any, cast

import numpy as np
from msgspec.structs import replace

from ebm_engine.errors import InputError
from ebm_engine.model import Axis, ClassLabel, Feature, FloatArray, IndexArray, Model, Rows
from ebm_engine.model.target import Target
from ebm_engine.training import postprocessing
from ebm_engine.training.bagging import BagCounts, draw_bags, parse_bags
from ebm_engine.training.boosting import boost_stage
from ebm_engine.training.grid_layout import build_layout, compute_cell_limit, count_cells, validate_term_sizes
from ebm_engine.training.interactions import select_pairs
from ebm_engine.training.kernel_inputs import build_kernel_inputs, group_bags
from ebm_engine.training.preprocessing.features import BinnedFeature, bin_features
from ebm_engine.training.preprocessing.targets import (
    TrainingTarget,
    build_training_target,
    parse_training_target,
)
from ebm_engine.training.preprocessing.terms import (
    parse_exclusions,
    parse_interactions,
    parse_monotone_constraints,
)
from ebm_engine.training.progress import Progress, ProgressMonitor, Stage
from ebm_engine.training.settings import Settings, serialize_settings, validate_settings

Axes = tuple[Axis, ...]


def _compute_bag_intercept_shifts(
    training_target: TrainingTarget, initial_scores: FloatArray, counts: BagCounts
) -> FloatArray:
    """Estimate the difference between each bag's optimal intercept and the optimal intercept for all rows.

    The estimate is one Newton step from `initial_scores` on the bag's training rows. The result has shape (n_bags,
    n_outputs).
    """
    derivatives = np.hstack(
        training_target.objective.compute_derivatives(
            initial_scores, training_target.target.outcomes[:, np.newaxis]
        )
    )
    sums = np.array([(np.maximum(bag, 0) * training_target.target.weights) @ derivatives for bag in counts])
    return training_target.objective.compute_newton_step(*np.hsplit(sums, 2))


class _TrainingRun:
    """The bags of one fit, and the terms that each stage has trained."""

    def __init__(
        self,
        features: Sequence[Feature],
        rows: Rows,
        training_target: TrainingTarget,
        settings: Settings,
        bags: Any,
        monitor: ProgressMonitor,
    ) -> None:
        self.features, self.rows, self.training_target = tuple(features), rows, training_target
        self.settings, self.monitor = settings, monitor
        self.directions = parse_monotone_constraints(
            settings.monotone_constraints, features, training_target.n_outputs
        )
        seed = cast("int | None", settings.random_state)  # `validate_settings` has converted any generator.
        rng = np.random.default_rng(None if seed is None else seed % 2**64)
        counts = (
            draw_bags(training_target, settings, rng)
            if bags is None
            else parse_bags(bags, training_target, settings.outer_bags)
        )
        self.bag_weights = np.array([np.maximum(bag, 0) @ training_target.target.weights for bag in counts])
        self.trained_terms: dict[Axes, list[postprocessing.BaggedTerm]] = {}
        self.n_steps: list[IndexArray] = []
        #: True if no further stage should run: `y` has one class, or the callback requested a stop.
        self.is_finished = self.has_one_class = training_target.objective.link_function.is_single_class
        self.bag_intercepts = np.full((len(counts), 1), -np.inf)
        if not self.has_one_class:
            initial_scores = (
                np.zeros((len(rows), training_target.n_outputs))
                if training_target.target.offsets is None
                else training_target.target.offsets
            )
            intercept = training_target.objective.fit_constant(
                initial_scores, training_target.target.outcomes, training_target.target.weights
            )
            shifts = _compute_bag_intercept_shifts(training_target, initial_scores + intercept, counts)
            self.bag_intercepts = intercept + shifts
            self.kernel_inputs, initial_scores = build_kernel_inputs(
                training_target, initial_scores + intercept, settings
            )
            self.groups = group_bags(
                self.kernel_inputs, counts, initial_scores, shifts / self.kernel_inputs.units.score, rng
            )

    def boost_terms(
        self,
        terms: Sequence[Axes],
        stage: Stage,
        end_fraction: float,
        is_last_stage: bool,
        selected_fraction: float = 1.0,
    ) -> None:
        """Boost `terms` as one `stage` of the fit, and add the result to `self.trained_terms`.

        `end_fraction` is the fraction of the whole fit that is complete when the stage ends. `is_last_stage` and
        `selected_fraction` are passed to `boost_stage`.
        """
        settings = self.settings
        if not terms or self.has_one_class:
            self.trained_terms |= {axes: [] for axes in terms}
            self.n_steps.append(np.zeros(settings.outer_bags, dtype=np.int64))
            return
        self.monitor.begin_stage(stage, end_fraction, len(self.groups))
        nominal = frozenset(feature.name for feature in self.features if not feature.is_ordered)
        layout = build_layout(terms, self.rows, settings.missing, nominal, self.directions)
        smoothing = (
            settings.smoothing_rounds if stage == "main effects" else settings.interaction_smoothing_rounds
        )
        results, self.is_finished = boost_stage(
            self.kernel_inputs,
            layout,
            self.groups,
            smoothing,
            settings,
            self.monitor,
            is_last_stage,
            selected_fraction,
        )
        self.groups = [result.group for result in results]
        self.n_steps.append(np.concatenate([result.n_steps for result in results]))
        for index, (axes, axis_orders) in enumerate(zip(terms, layout.axis_orders, strict=True)):
            grids = [
                layout.get_term_grid(index, group_result.table, self.training_target.n_outputs)[
                    : group_result.group.n_bags
                ]
                for group_result in results
            ]
            self.trained_terms.setdefault(axes, []).append(
                postprocessing.BaggedTerm(axes, [axis_order.bins for axis_order in axis_orders], grids)
            )

    def select_pairs(self, candidates: Sequence[Axes], count: int) -> list[Axes]:
        self.monitor.begin_stage("ranking pairs", 0.4, len(self.groups))
        cell_limit = compute_cell_limit(self.training_target.n_outputs) - sum(
            map(count_cells, self.trained_terms)
        )
        return select_pairs(
            candidates,
            count,
            cell_limit,
            self.rows,
            self.kernel_inputs,
            self.groups,
            self.settings.n_jobs,
            self.monitor,
        )

    def build_model(self) -> Model:
        training_target, bag_fractions = self.training_target, self.bag_weights / self.bag_weights.sum()
        feature_indices = {feature.name: index for index, feature in enumerate(self.features)}
        terms, bag_intercepts = [], self.bag_intercepts
        for axes in sorted(
            self.trained_terms,
            key=lambda axes: (len(axes), sorted(feature_indices[axis.feature] for axis in axes)),
        ):
            weights = postprocessing.compute_bin_weights(axes, self.rows, training_target.target.weights)
            if self.has_one_class:
                terms.append(postprocessing.build_single_class_term(axes, weights, len(bag_fractions)))
            else:
                term, means = postprocessing.build_centered_term(
                    self.trained_terms[axes], self.kernel_inputs.units.score, weights, bag_fractions
                )
                terms.append(term)
                bag_intercepts = bag_intercepts + means
            self.monitor.raise_if_cancelled()
        self.trained_terms.clear()
        model = Model(
            self.features,
            tuple(terms),
            bag_fractions @ bag_intercepts,
            training_target.objective.link,
            training_target.classes,
            bag_intercepts=bag_intercepts,
            bag_weights=self.bag_weights,
            best_iteration=np.array(self.n_steps),
            target_bounds=None
            if training_target.classes
            else (float(training_target.target.outcomes.min()), float(training_target.target.outcomes.max())),
            params=serialize_settings(self.settings),
            needs_init_score=training_target.target.offsets is not None,
        )
        if not self.has_one_class:
            model = postprocessing.fit_intercept(model, self.rows, training_target)
        self.monitor.report_completion()
        return model


def get_term_axes(features: Sequence[BinnedFeature], indices: Sequence[int]) -> Axes:
    """Return the axes of the term that consists of the `features` at `indices`.

    A term with one feature uses that feature's main axis. A term with several features uses their interaction axes.
    """
    if len(indices) == 1:
        return (features[indices[0]].main_axis,)
    return tuple([features[index].interaction_axis for index in indices])


def train_model(
    X: Any,
    y: Any,
    settings: Settings,
    *,
    sample_weight: Any = None,
    bags: Any = None,
    init_score: Any = None,
    groups: Any = None,
    progress: Callable[[Progress], object] | None = None,
    cancel: threading.Event | None = None,
) -> Model:
    """Fit a model to the features `X` and the target `y`.

    `settings.objective` determines whether the model is a classifier, the default of `Settings`, or a regressor, the
    default of `RegressionSettings`. `init_score` holds each row's initial scores. Rows with the same label in
    `groups` stay on one side of each bag's split. Raise `Cancelled` if the `cancel` event is set during the fit.
    """
    settings, monitor = validate_settings(settings), ProgressMonitor(progress, cancel)
    monitor.begin_stage("binning", 0.02)
    training_target = parse_training_target(y, settings.objective, sample_weight, init_score, groups)
    binned = bin_features(X, training_target, settings, monitor)
    features = [binned_feature.feature for binned_feature in binned]
    names = [feature.name for feature in features]
    excluded, interactions = (
        parse_exclusions(settings.exclude, names),
        parse_interactions(settings.interactions, names),
    )
    interaction_terms: list[Axes] = []
    if not isinstance(interactions, int):
        # With `exclude="mains"`, single features listed in `interactions` are still trained, in the second stage.
        excluded_interactions = set() if isinstance(settings.exclude, str) else excluded
        interaction_terms = [
            get_term_axes(binned, term)
            for term in interactions
            if frozenset(term) not in excluded_interactions
        ]
    main_terms = [
        get_term_axes(binned, [index]) for index in range(len(names)) if frozenset([index]) not in excluded
    ]
    validate_term_sizes([*interaction_terms, *main_terms], training_target.n_outputs)

    rows = Rows(
        {binned_feature.feature.name: binned_feature.column for binned_feature in binned},
        len(training_target.target),
    )
    training_run = _TrainingRun(features, rows, training_target, settings, bags, monitor)
    training_run.boost_terms(
        main_terms,
        "main effects",
        end_fraction=0.35 if interactions else 0.98,
        is_last_stage=not interactions,
    )
    if interactions and not training_run.is_finished:
        selected_fraction = 1.0
        if isinstance(interactions, int):
            unconstrained_indices = [
                index for index, name in enumerate(names) if name not in training_run.directions
            ]
            pairs = [
                get_term_axes(binned, pair)
                for pair in combinations(unconstrained_indices, 2)
                if frozenset(pair) not in excluded
            ]
            interaction_terms = training_run.select_pairs(pairs, interactions)
            selected_fraction = len(interaction_terms) / len(pairs) if interaction_terms else 1.0
        training_run.boost_terms(
            interaction_terms,
            "interactions",
            end_fraction=0.98,
            is_last_stage=True,
            selected_fraction=selected_fraction,
        )
    name = getattr(y, "name", None)
    return replace(training_run.build_model(), target_name=name if isinstance(name, str) else "")


def train_terms(
    features: Sequence[Feature],
    terms: Sequence[Axes],
    rows: Rows,
    target: Target,
    classes: Sequence[ClassLabel] | None,
    settings: Settings,
    *,
    progress: Callable[[Progress], object] | None = None,
    cancel: threading.Event | None = None,
) -> Model:
    """Boost only `terms`, main effects first, starting from `target.offsets`.

    `target.outcomes` are indices into `classes`. Settings that select bins or terms are ignored.
    """
    settings = validate_settings(settings)
    if len({frozenset(axis.feature for axis in axes) for axes in terms}) < len(terms):
        raise InputError("terms must not contain two terms with the same set of features.")
    training_target = build_training_target(target, settings.objective, classes)
    validate_term_sizes(terms, training_target.n_outputs)
    training_run = _TrainingRun(
        features,
        training_target.select_rows(rows),
        training_target,
        settings,
        None,
        ProgressMonitor(progress, cancel),
    )
    main_terms, interaction_terms = (
        [axes for axes in terms if len(axes) == 1],
        [axes for axes in terms if len(axes) > 1],
    )
    training_run.boost_terms(
        main_terms,
        "main effects",
        end_fraction=0.35 if interaction_terms else 0.98,
        is_last_stage=not interaction_terms,
    )
    if interaction_terms and not training_run.is_finished:
        training_run.boost_terms(interaction_terms, "interactions", end_fraction=0.98, is_last_stage=True)
    return training_run.build_model()
