"""The immutable model. Arrays are shared between models and never written to."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, Literal

import numpy as np
from msgspec import Struct

from ebm_engine.errors import InputError
from ebm_engine.formatting import format_list
from ebm_engine.model.axes import REAL, Axis
from ebm_engine.model.outcome_names import OutcomeNames
from ebm_engine.model.types import BoolArray, ClassLabel, FloatArray, IndexArray, TermKey
lazy from ebm_engine.model.links import Link, get_link

type FeatureKind = Literal["continuous", "nominal", "ordinal"]


def format_term_name(features: Iterable[str]) -> str:
    return " & ".join(features)


class Feature(Struct, frozen=True, eq=False, omit_defaults=True):
    name: str
    kind: FeatureKind
    #: The lowest and highest training value; None unless both are finite.
    bounds: tuple[float, float] | None = None
    #: Training weight in equal-width bins between the bounds, with missing first and unseen last.
    histogram: FloatArray | None = None
    n_unique: int | None = None
    display_name: str = ""
    unit: str = ""
    #: Unrecognized keys of the model file, preserved for export.
    extras: dict[str, Any] = {}
    #: Alternative spellings, each mapped to a category label or to None for missing; see `model.spellings`.
    spellings: dict[str, str | None] = {}
    #: Whether training parsed percentages as fractions, so that "5%" is 0.05 regardless of `bounds`.
    is_fraction: bool = False
    #: The display label of each category or coded number, keyed as `format_label` writes it; see `model.labels`.
    labels: dict[str, str] = {}
    #: The lowest and highest normal value, for display. None is an open end.
    reference_range: tuple[float | None, float | None] | None = None

    @property
    def title(self) -> str:
        return self.display_name or self.name

    @property
    def is_ordered(self) -> bool:
        return self.kind != "nominal"


class Term(Struct, frozen=True, eq=False, omit_defaults=True, weakref=True, dict=True):
    """One additive component of a model: a lookup table of scores with one axis per feature.

    The arrays have these shapes, where `shape` is the tuple of axis sizes:

    scores, deviations, edited : (*shape, n_outputs)
    weights : shape
    bags : (n_bags, *shape, n_outputs)
    """

    axes: tuple[Axis, ...]
    scores: FloatArray
    weights: FloatArray | None = None
    deviations: FloatArray | None = None
    bags: FloatArray | None = None
    edited: BoolArray | None = None
    #: True if a bin was split, and its weight distributed by width.
    weights_estimated: bool = False
    extras: dict[str, Any] = {}

    def __post_init__(self) -> None:
        # The scoring kernel has no bounds checks, and relies on this validation.
        if not self.axes or self.scores.shape[:-1] != self.shape:
            raise InputError(
                f"The term '{self.name}' has scores of shape {self.scores.shape[:-1]} "
                f"but its bins need {self.shape}."
            )

    @cached_property
    def features(self) -> TermKey:
        return tuple([axis.feature for axis in self.axes])

    @cached_property
    def feature_set(self) -> frozenset[str]:
        """The term's identity, independent of the order of its axes."""
        return frozenset(self.features)

    @property
    def name(self) -> str:
        return format_term_name(self.features)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple([axis.size for axis in self.axes])

    def get_axis(self, feature: str) -> Axis:
        return self.axes[self.features.index(feature)]

    def get_effective_weights(self) -> FloatArray:
        """Return the training weights or, if there are none, a uniform weight on every real cell."""
        if self.weights is not None and self.weights.any():
            return self.weights
        uniform = np.zeros(self.shape)
        uniform[(REAL,) * len(self.axes)] = 1.0
        return uniform if uniform.any() else np.ones(self.shape)

    def compute_mean(self, table: FloatArray) -> FloatArray:
        """Return the mean of `table` over this term's cells, weighted by `get_effective_weights`.

        `table` has shape (..., *shape, n_outputs), and the result has shape (..., n_outputs).
        """
        weights = self.get_effective_weights().ravel()
        cells = table.reshape(*table.shape[: -len(self.axes) - 1], len(weights), table.shape[-1])
        has_weight = weights > 0
        return weights[has_weight] @ cells[..., has_weight, :] / weights.sum()


class Model(Struct, frozen=True, eq=False, dict=True):
    """An Explainable Boosting Machine.

    `n_outputs` is the number of classes for a model with three or more classes, and 1 for any other model.

    intercept : (n_outputs,)
    bag_intercepts : (n_bags, n_outputs)
    bag_weights : (n_bags,)
    """

    features: tuple[Feature, ...]
    terms: tuple[Term, ...]
    intercept: FloatArray
    link: str
    #: None for regression.
    classes: tuple[ClassLabel, ...] | None = None
    link_param: float = np.nan
    bag_intercepts: FloatArray | None = None
    bag_weights: FloatArray | None = None
    #: The number of retained boosting steps, (n_stages, n_bags).
    best_iteration: IndexArray | None = None
    target_bounds: tuple[float, float] | None = None
    target_name: str = ""
    #: The trainer's arguments, as plain JSON values.
    params: dict[str, Any] | None = None
    #: Fitted on top of an `init_score`, without which predictions are offset.
    needs_init_score: bool = False
    #: Unknown keys of the file, by the object that held them ("ebm", "output").
    extras: dict[str, dict[str, Any]] = {}
    #: The names of the weight, exposure and group columns of the training table; empty if there was none.
    weight_name: str = ""
    #: The logarithm of this column was the `init_score`, so `needs_init_score` is true if it is not empty.
    exposure_name: str = ""
    group_name: str = ""
    outcome_names: OutcomeNames = OutcomeNames()

    def __post_init__(self) -> None:
        n_outputs = self.n_outputs
        for term in self.terms:
            if term.scores.shape[-1] != n_outputs:
                raise InputError(
                    f"The term '{term.name}' has {term.scores.shape[-1]} scores per bin "
                    f"but the intercept has {n_outputs}."
                )

    @property
    def n_outputs(self) -> int:
        return len(self.intercept)

    @property
    def n_bags(self) -> int:
        arrays = [self.bag_weights, self.bag_intercepts, *(term.bags for term in self.terms)]
        return next((len(array) for array in arrays if array is not None), 0)

    @property
    def link_function(self) -> Link:
        """The link that `link` names."""
        return get_link(self.link)

    @property
    def is_classifier(self) -> bool:
        return self.classes is not None

    @cached_property
    def _feature_by_name(self) -> dict[str, Feature]:
        return {feature.name: feature for feature in self.features}

    @cached_property
    def _term_by_features(self) -> dict[frozenset[str], Term]:
        return {term.feature_set: term for term in self.terms}

    @cached_property
    def _terms_by_feature(self) -> dict[str, list[Term]]:
        terms_by_feature: dict[str, list[Term]] = {}
        for term in self.terms:
            for name in term.feature_set:
                terms_by_feature.setdefault(name, []).append(term)
        return terms_by_feature

    @cached_property
    def used_features(self) -> tuple[Feature, ...]:
        """The features that occur in at least one term."""
        return tuple(feature for feature in self.features if feature.name in self._terms_by_feature)

    def get_feature(self, name: str) -> Feature:
        """Return the feature called `name`, or raise InputError."""
        if name not in self._feature_by_name:
            raise InputError(
                f"The model has no feature '{name}'; it has {format_list(self._feature_by_name)}."
            )
        return self._feature_by_name[name]

    def find_term(self, features: Iterable[str]) -> Term | None:
        """Return the term on `features` in any axis order, or None."""
        return self._term_by_features.get(frozenset(features))

    def get_term(self, features: TermKey) -> Term:
        """Return the term on `features` in any axis order, or raise InputError."""
        term = self.find_term(features)
        if term is None:
            raise InputError(f"The model has no term '{format_term_name(features)}'.")
        return term

    def get_feature_terms(self, feature: str) -> tuple[Term, ...]:
        """Return the terms that include `feature`."""
        return tuple(self._terms_by_feature.get(feature, ()))

    @property
    def class_names(self) -> list[str]:
        """The class labels as text; empty for a regressor."""
        return [str(label) for label in self.classes or ()]

    def get_class_title(self, label: ClassLabel) -> str:
        """Return the display name of the class `label`, or else the label as text."""
        return self.outcome_names.find_class_name(label) or str(label)

    def format_class(self, label: ClassLabel) -> str:
        """Format the class `label` for use in a sentence: "'died'" if it has a display name, else "class '1'"."""
        name = self.outcome_names.find_class_name(label)
        return f"'{name}'" if name else f"class '{label}'"

    def format_term_title(self, features: Iterable[str]) -> str:
        """Format the name of the term on `features` with their display names."""
        feature_by_name = self._feature_by_name
        return format_term_name(
            feature_by_name[name].title if name in feature_by_name else name for name in features
        )

    def get_output_index(self, class_label: ClassLabel) -> int:
        """Return the index of `class_label` on the class axis of a multiclass model."""
        labels = self.class_names
        if self.n_outputs == 1:
            raise InputError(
                f"The class '{class_label}' cannot be selected, because this model has one score per bin."
            )
        if str(class_label) not in labels:
            raise InputError(f"The model has no class '{class_label}'; it has {format_list(labels)}.")
        return labels.index(str(class_label))
