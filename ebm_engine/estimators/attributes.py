"""Conversion between an estimator's fitted attributes and a Model.

The attributes are the estimator's state: users assign to them, and the next call must use the new values.
"""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from ebm_engine.errors import InputError
from ebm_engine.model import (
    Axis,
    BoolArray,
    CategoricalAxis,
    ContinuousAxis,
    Feature,
    FloatArray,
    Model,
    Term,
    TermKey,
)
from ebm_engine.model.model import FeatureKind
from ebm_engine.model.outcome_names import OutcomeNames
from ebm_engine.model.rebinning import compute_shared_levels, get_level_axis, refine_to_shared_levels
from ebm_engine.model.scoring import Scorer

Bins = FloatArray | dict[str, int]


class _TermMetadata(Struct):
    term: TermKey = ()
    edited: BoolArray | None = None
    weights_estimated: bool = False
    extras: dict[str, Any] = {}


class FittedMetadata(Struct):
    """The fields of a Model for which InterpretML has no attribute."""

    features: dict[str, Feature] = {}
    terms: tuple[_TermMetadata, ...] = ()
    target_name: str = ""
    params: dict[str, Any] | None = None
    extras: dict[str, dict[str, Any]] = {}
    outcome_names: OutcomeNames = OutcomeNames()


class _CachedScorer(NamedTuple):
    cache_key: object
    #: Referenced so that their ids, which are part of `cache_key`, are not reused for other arrays.
    tables: list[Any]
    scorer: Scorer


# Stored outside the estimators, so that a scorer is neither copied nor pickled with them.
_SCORER_CACHE: WeakKeyDictionary[Any, _CachedScorer] = WeakKeyDictionary()


def _convert_to_bytes(values: Any) -> bytes:
    return np.asarray(values, dtype=np.float64).tobytes()


def _is_contiguous_float64(table: Any) -> bool:
    return isinstance(table, np.ndarray) and table.dtype == np.float64 and table.flags.c_contiguous


def _convert_bins_to_axis(name: str, bins: Bins) -> Axis:
    if not isinstance(bins, dict):
        return ContinuousAxis(name, np.array(bins, dtype=np.float64))
    if list(bins.values()) == list(range(1, len(bins) + 1)):
        return CategoricalAxis.from_labels(name, list(bins))
    if min(bins.values()) < 1:
        raise InputError(
            f"The bins_ of '{name}' must be at least 1 (bin 0 is for missing values), got {min(bins.values())}."
        )
    labels_by_bin: list[list[str]] = [[] for _ in range(max(bins.values()))]
    for label, bin_index in bins.items():
        labels_by_bin[bin_index - 1].append(label)
    return CategoricalAxis(name, tuple(map(tuple, labels_by_bin)))


def _convert_axis_to_bins(axis: Axis) -> Bins:
    return axis.cuts.copy() if isinstance(axis, ContinuousAxis) else dict(axis.bin_by_label)


def _build_finite_bounds(low: float, high: float) -> tuple[float, float] | None:
    """Return `(low, high)` as floats, or None unless both are finite."""
    return (float(low), float(high)) if np.isfinite([low, high]).all() else None


def _recenter_bags(bags: FloatArray, table: FloatArray, bag_weights: FloatArray | None) -> FloatArray:
    """Return `bags` shifted so that their mean, weighted by `bag_weights`, equals `table`.

    `table` holds a term's scores or the intercept. It differs from the mean of `bags` if the user has modified it.
    """
    if bags.shape[1:] != table.shape or (bag_weights is not None and len(bag_weights) != len(bags)):
        raise InputError(
            f"Bags of shape {bags.shape} must match their scores, of shape {table.shape}, and the length of "
            "bag_weights_. Set bagged_scores_ and bagged_intercept_ to None to discard them."
        )
    with np.errstate(invalid="ignore"):
        weights = np.ones(len(bags)) if bag_weights is None else bag_weights
        difference = table - np.tensordot(weights / weights.sum(), bags, axes=1)
        is_changed = np.abs(difference) > 1e-11 * (1 + np.abs(table))
    return bags + np.where(is_changed, difference, 0.0) if is_changed.any() else bags


class FittedAttributes(BaseEstimator):
    feature_names_in_: list[str]
    feature_types_in_: list[FeatureKind]
    bins_: list[list[Bins]]
    term_features_: list[tuple[int, ...]]
    term_names_: list[str]
    term_scores_: list[FloatArray]
    intercept_: float | FloatArray
    link_: str

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "term_scores_")

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit, or use load.")

    def _get_attribute_items(self, attribute: str, count: int) -> Any:
        """Return the per-term or per-feature list named `attribute`.

        If the attribute is absent or None, return a list of `count` None values.
        """
        values = getattr(self, attribute, None)
        return [None] * count if values is None else values

    def _ensure_class_axis(self, table: Any) -> FloatArray:
        array = np.asarray(table, dtype=np.float64)
        return array if len(getattr(self, "classes_", ())) > 2 else array[..., np.newaxis]

    def _get_scorer(self) -> Scorer:
        """Return a `Scorer` for the current fitted attributes.

        The scorer is cached, and is rebuilt when an attribute changes. It shares the arrays of `term_scores_`, so
        in-place changes to them need no rebuild.
        """
        self._check_fitted()
        tables = [*self.term_scores_, *self._get_attribute_items("bin_weights_", 0)]
        cache_key = (
            list(map(id, tables)),
            [
                [dict(bins) if isinstance(bins, dict) else _convert_to_bytes(bins) for bins in feature_bins]
                for feature_bins in self.bins_
            ],
            list(map(tuple, self.term_features_)),
            list(self.feature_names_in_),
            list(self.feature_types_in_),
            np.asarray(getattr(self, "classes_", ())).tolist(),
            (_convert_to_bytes(self.intercept_), self.link_, getattr(self, "needs_init_score_", False)),
        )
        cached = _SCORER_CACHE.get(self)
        if cached is not None and cached.cache_key == cache_key:
            return cached.scorer
        scorer = Scorer(self._build_scoring_model())
        if all(map(_is_contiguous_float64, self.term_scores_)):
            _SCORER_CACHE[self] = _CachedScorer(cache_key, tables, scorer)
        return scorer

    def _build_scoring_model(self) -> Model:
        """Build a Model with only the fields that prediction needs. It shares its arrays with the attributes."""
        self._check_fitted()
        names = [str(name) for name in self.feature_names_in_]
        levels = [
            [_convert_bins_to_axis(name, bins) for bins in feature_bins]
            for name, feature_bins in zip(names, self.bins_, strict=True)
        ]
        terms = []
        all_weights = self._get_attribute_items("bin_weights_", len(self.term_scores_))
        for feature_indices, scores, weights in zip(
            self.term_features_, self.term_scores_, all_weights, strict=True
        ):
            if not all(levels[index] for index in feature_indices):
                raise InputError(
                    f"The term on features {feature_indices} reads a feature whose bins_ entry is empty."
                )
            axes = tuple([get_level_axis(levels[index], len(feature_indices)) for index in feature_indices])
            terms.append(Term(axes, self._ensure_class_axis(scores), weights))
        classes = getattr(self, "classes_", None)
        # The bounds and `is_fraction` determine how a text value such as "5%" is parsed.
        stored_features = getattr(self, "_metadata", FittedMetadata()).features
        features = [
            replace(stored_features[name], kind=kind) if name in stored_features else Feature(name, kind)
            for name, kind in zip(names, self.feature_types_in_, strict=True)
        ]
        return Model(
            features=tuple(features),
            terms=tuple(terms),
            intercept=np.array(self.intercept_, dtype=np.float64, ndmin=1),
            link=self.link_,
            classes=None if classes is None else tuple(np.asarray(classes).tolist()),
            needs_init_score=getattr(self, "needs_init_score_", False),
        )

    def to_model(self) -> Model:
        """Convert the fitted attributes to the engine's immutable model.

        Returns
        -------
        Model
            A copy that later changes to the estimator do not affect.
        """
        model, metadata = self._build_scoring_model(), getattr(self, "_metadata", FittedMetadata())
        bag_weights = getattr(self, "bag_weights_", None)
        bag_weights = None if bag_weights is None else np.array(bag_weights, dtype=np.float64)
        terms, metadata_by_term = [], {term_metadata.term: term_metadata for term_metadata in metadata.terms}
        for term, deviations, bags in zip(
            model.terms,
            self._get_attribute_items("standard_deviations_", len(model.terms)),
            self._get_attribute_items("bagged_scores_", len(model.terms)),
            strict=True,
        ):
            term_metadata = metadata_by_term.get(term.features, _TermMetadata())
            edited = term_metadata.edited
            if bags is not None:
                bags = _recenter_bags(self._ensure_class_axis(bags).copy(), term.scores, bag_weights)
            terms.append(
                Term(
                    term.axes,
                    term.scores.copy(),
                    weights=None if term.weights is None else np.array(term.weights, dtype=np.float64),
                    deviations=None if deviations is None else np.abs(self._ensure_class_axis(deviations)),
                    bags=bags,
                    edited=edited if edited is not None and edited.shape == term.scores.shape else None,
                    weights_estimated=term_metadata.weights_estimated,
                    extras=term_metadata.extras,
                )
            )
        features = [
            replace(
                feature,
                bounds=None if bounds is None else _build_finite_bounds(*bounds),
                histogram=np.array(weights) if feature.kind == "continuous" and weights is not None else None,
                n_unique=None if n_unique is None else int(n_unique),
            )
            for feature, bounds, weights, n_unique in zip(
                model.features,
                *(
                    self._get_attribute_items(attribute, len(model.features))
                    for attribute in ("feature_bounds_", "histogram_weights_", "unique_val_counts_")
                ),
                strict=True,
            )
        ]
        bag_intercepts = getattr(self, "bagged_intercept_", None)
        if bag_intercepts is not None:
            bag_intercepts = _recenter_bags(
                self._ensure_class_axis(bag_intercepts).copy(), model.intercept, bag_weights
            )
        return replace(
            model,
            features=tuple(features),
            terms=tuple(terms),
            link_param=float(getattr(self, "link_param_", np.nan)),
            bag_intercepts=bag_intercepts,
            bag_weights=bag_weights,
            best_iteration=getattr(self, "best_iteration_", None),
            target_bounds=_build_finite_bounds(
                getattr(self, "min_target_", np.nan), getattr(self, "max_target_", np.nan)
            ),
            target_name=metadata.target_name,
            outcome_names=metadata.outcome_names,
            params=metadata.params,
            extras=metadata.extras,
            weight_name=getattr(self, "weight_name_", ""),
            exposure_name=getattr(self, "exposure_name_", "") if model.needs_init_score else "",
            group_name=getattr(self, "group_name_", ""),
        )

    def _set_model(self, model: Model, previous: Model | None = None) -> None:
        """Set the estimator's fitted attributes from `model`.

        `previous` is the result of `to_model` before the change. If it is given, the terms that `model` shares with
        `previous` keep their existing attribute arrays.
        """
        model = refine_to_shared_levels(model)
        self._set_features(model, previous)
        self._set_terms(model, previous)
        is_multiclass = model.n_outputs > 1
        self.intercept_ = model.intercept.copy() if model.is_classifier else float(model.intercept[0])
        bag_intercepts = model.bag_intercepts
        self.bagged_intercept_ = (
            None
            if bag_intercepts is None
            else np.array(bag_intercepts if is_multiclass else bag_intercepts[:, 0])
        )
        self.bag_weights_ = None if model.bag_weights is None else model.bag_weights.copy()
        self.best_iteration_ = model.best_iteration
        self.link_, self.link_param_ = model.link, model.link_param
        self.needs_init_score_ = model.needs_init_score
        self.weight_name_, self.group_name_ = model.weight_name, model.group_name
        self.exposure_name_ = model.exposure_name
        if model.classes is None:
            self.min_target_, self.max_target_ = model.target_bounds or (np.nan, np.nan)
        elif previous is None or previous.classes != model.classes:
            self.classes_ = np.array(model.classes)
        self.has_fitted_ = True
        self._metadata = FittedMetadata(
            {feature.name: feature for feature in model.features},
            tuple(
                _TermMetadata(term.features, term.edited, term.weights_estimated, term.extras)
                for term in model.terms
            ),
            model.target_name,
            model.params,
            model.extras,
            model.outcome_names,
        )

    def _set_features(self, model: Model, previous: Model | None) -> None:
        levels = compute_shared_levels(model)
        bins = {name: [_convert_axis_to_bins(axis) for axis in axes] for name, axes in levels.items()}
        for feature, feature_bins in zip(previous.features, self.bins_, strict=True) if previous else ():
            # A feature's `bins_` entry has one level (set of bins) per term order. Keep the existing entry if the
            # levels that terms use are unchanged, so that only `sweep` removes the unused levels.
            old_axes = [_convert_bins_to_axis(feature.name, level) for level in feature_bins]
            orders = {len(term.axes) for term in model.get_feature_terms(feature.name)}
            if old_axes and all(
                get_level_axis(old_axes, order) == get_level_axis(levels[feature.name], order)
                for order in orders
            ):
                bins[feature.name] = feature_bins
        features = model.features
        self.n_features_in_ = len(features)
        self.feature_names_in_ = [feature.name for feature in features]
        self.feature_types_in_ = [feature.kind for feature in features]
        self.bins_ = [bins[feature.name] for feature in features]
        self.feature_bounds_ = np.array([f.bounds or (np.nan, np.nan) for f in features]).reshape(-1, 2)
        counts = [feature.n_unique for feature in features]
        self.unique_val_counts_ = None if None in counts else np.array(counts, dtype=np.int64)
        self.histogram_weights_ = [_copy_histogram_weights(model, feature) for feature in features]
        self.histogram_edges_ = [
            None if f.histogram is None or f.bounds is None else np.linspace(*f.bounds, len(f.histogram) - 1)
            for f in features
        ]

    def _set_terms(self, model: Model, previous: Model | None) -> None:
        def convert_to_attribute(table: FloatArray | None) -> FloatArray | None:
            return None if table is None else np.array(table if model.n_outputs > 1 else table[..., 0])

        old_indices = {
            term: index
            for index, term in enumerate(previous.terms if previous else ())
            if np.shape(self.term_scores_[index])[: len(term.axes)] == term.shape
        }
        getters = {
            "term_names_": lambda term: term.name,
            "term_scores_": lambda term: convert_to_attribute(term.scores),
            "standard_deviations_": lambda term: convert_to_attribute(term.deviations),
            "bagged_scores_": lambda term: convert_to_attribute(term.bags),
            "bin_weights_": lambda term: None if term.weights is None else term.weights.copy(),
        }
        for attribute, get_value in getters.items():
            old_values = getattr(self, attribute, None)
            values = [
                old_values[old_indices[term]]
                if old_values is not None and term in old_indices
                else get_value(term)
                for term in model.terms
            ]
            setattr(self, attribute, None if values and all(value is None for value in values) else values)
        indices = {feature.name: index for index, feature in enumerate(model.features)}
        self.term_features_ = [tuple(indices[name] for name in term.features) for term in model.terms]


def _copy_histogram_weights(model: Model, feature: Feature) -> FloatArray | None:
    if feature.kind == "continuous":
        return None if feature.histogram is None else feature.histogram.copy()
    main_effect = model.find_term([feature.name])
    return None if main_effect is None or main_effect.weights is None else main_effect.weights.copy()
