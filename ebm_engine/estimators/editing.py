"""The estimators' methods that modify a fitted model in place, through the engine's edits."""

import copy
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike
lazy from sklearn.isotonic import check_increasing

from ebm_engine.editing import Centre, Monotonize, MonotonizeFeature, RemoveFeature, RemoveTerm, Rescale
from ebm_engine.editing.monotone import check_monotone
from ebm_engine.editing.monotone_defaults import find_expected_direction
from ebm_engine.errors import InputError
from ebm_engine.estimators.argument_types import InitScore, Selector, TableLike
from ebm_engine.estimators.docstrings import fill_docstring
from ebm_engine.estimators.history import HistoryMethods
from ebm_engine.estimators.prediction import PredictionMethods
from ebm_engine.evaluation.notes import standing
from ebm_engine.formatting import format_list
from ebm_engine.model import REAL, ClassLabel, Model, Term, TermKey
from ebm_engine.model.target import Target
from ebm_engine.training.preprocessing.targets import encode_target, parse_sample_weight
lazy from ebm_engine.evaluation.datasets.predictions import Predictions, get_class_index
lazy from ebm_engine.evaluation.performance.recalibration import recalibrate_to_mean, recalibrate_to_outcomes


def _resolve_selector(selector: Any, names: Sequence[str], item_kind: str) -> list[int]:
    """Return the indices in `names` of the items that `selector` gives by name, by index or as a mask."""
    items: list[Any] = [selector] if np.isscalar(selector) else list(selector)
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != len(names):
            raise InputError(f"The mask has {len(items)} entries, but there are {len(names)} {item_kind}s.")
        return np.flatnonzero(items).tolist()
    indices = []
    for item in items:
        if isinstance(item, str) and item in names:
            indices.append(list(names).index(item))
        elif isinstance(item, int | np.integer) and -len(names) <= item < len(names):
            indices.append(int(item) % len(names))
        else:
            raise InputError(f"The model has no {item_kind} {item!r}; it has {format_list(names)}.")
    return list(dict.fromkeys(indices))


def _has_increasing_rank_correlation(term: Term) -> bool:
    """Return whether the scores of `term` increase with the bin index, according to Spearman correlation.

    Constant scores count as increasing. InterpretML selects a monotone direction by the same test.
    """

    scores = term.scores[REAL, 0]
    return len(scores) < 2 or not np.ptp(scores) or bool(check_increasing(np.arange(len(scores)), scores))


def _parse_direction(increasing: bool | Literal["auto"]) -> Literal["up", "down", "auto"]:
    if increasing not in ("auto", True, False):
        raise InputError(f"increasing must be True, False or 'auto', got {increasing!r}.")
    return "auto" if increasing == "auto" else "up" if increasing else "down"


class EditMethods(HistoryMethods, PredictionMethods):
    def _resolve_term_keys(self, terms: Selector) -> list[TermKey]:
        self._check_fitted()
        return [
            tuple(self.feature_names_in_[index] for index in self.term_features_[term_index])
            for term_index in _resolve_selector(terms, self.term_names_, "term")
        ]

    def _resolve_feature_names(self, features: Selector) -> list[str]:
        self._check_fitted()
        names = self.feature_names_in_
        return [names[index] for index in _resolve_selector(features, names, "feature")]

    @fill_docstring()
    def monotonize(
        self, term: int | str, increasing: bool | Literal["auto"] = "auto", passthrough: float = 0.0
    ) -> Self:
        """Replace a main effect by its isotonic regression, which has the same weighted mean.

        Interactions are unchanged, with a warning if they violate monotonicity; see `monotonize_feature`.

        Parameters
        ----------
        term : int or str
            The index or name of a main effect of a binary or regression model.
        $increasing
        passthrough : float, default=0.0
            Above 0, the term's weighted mean then moves to the intercept. Range: [0, 1].

        $returns_self
        """
        keys, model = self._resolve_term_keys(term), self._build_scoring_model()
        if model.n_outputs > 1 or list(map(len, keys)) != [1]:
            raise InputError(
                f"term must be one main effect of a binary or regression model, got {term!r}; see `edit`."
            )
        (key,) = keys
        direction = _parse_direction(increasing)
        if not 0 <= passthrough <= 1:
            raise InputError(f"passthrough must be in [0, 1], got {passthrough}.")
        if direction == "auto":
            expectations = standing(self.to_document().notes, model).expectations
            direction = find_expected_direction(Monotonize(term=key), model, expectations)
        if direction == "auto":
            direction = _parse_direction(_has_increasing_rank_correlation(model.get_term(key)))
        self._apply_interpretml_edits(
            Monotonize(term=key, direction=direction), *([Centre(term=key)] if passthrough else [])
        )
        result = check_monotone(self.to_model(), key[0], direction)
        if not result.holds:
            warnings.warn(
                f"The term '{key[0]}' is now monotone, but its interactions are not. {result.sentence} "
                f"Use monotonize_feature({key[0]!r}, {direction == 'up'}) for a guarantee.",
                stacklevel=2,
            )
        return self

    @fill_docstring()
    def monotonize_feature(
        self,
        feature: int | str,
        increasing: bool | Literal["auto"] = "auto",
        class_label: ClassLabel | None = None,
    ) -> Self:
        """Make predictions monotone in a feature for every row, by a minimal change to its terms.

        Parameters
        ----------
        feature : int or str
            The index or name of the feature.
        $increasing
        class_label : str, int, float or bool, optional
            For a multiclass model, the class whose probability must be monotone.

        $returns_self
        """
        (name,) = self._resolve_feature_names(feature)
        return self.edit(
            MonotonizeFeature(feature=name, direction=_parse_direction(increasing), class_label=class_label)
        )

    @fill_docstring()
    def scale(self, term: int | str, factor: float) -> Self:
        """Multiply a term's scores, and those of its bags, by a factor.

        Parameters
        ----------
        term : int or str
            The index or name of the term.
        factor : float
            The multiplier.

        $returns_self
        """
        return self._apply_interpretml_edits(
            *(Rescale(term=key, factor=float(factor)) for key in self._resolve_term_keys(term))
        )

    @fill_docstring()
    def remove_terms(self, terms: Selector) -> Self:
        """Remove terms, and add their weighted means to the intercept.

        Parameters
        ----------
        terms : int, str, or iterable of int, str or bool
            Indices, names or a boolean mask.

        $returns_self
        """
        return self._apply_interpretml_edits(
            *(RemoveTerm(term=key) for key in self._resolve_term_keys(terms))
        )

    @fill_docstring()
    def remove_features(self, features: Selector) -> Self:
        """Remove features and every term that uses them.

        Parameters
        ----------
        features : int, str, or iterable of int, str or bool
            Indices, names or a boolean mask.

        $returns_self
        """
        return self._apply_interpretml_edits(
            *(RemoveFeature(feature=name) for name in self._resolve_feature_names(features))
        )

    @fill_docstring()
    def recalibrate(
        self,
        X: TableLike,
        y: ArrayLike | None = None,
        mean: float | Mapping[ClassLabel, float] | None = None,
        init_score: InitScore | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        reason: str = "",
        author: str = "",
    ) -> Self:
        """Shift the intercept so that the mean prediction for `X` equals the mean of `y`, or `mean`.

        Parameters
        ----------
        $X
        y : array-like of shape (n_rows,), optional
            Class labels or target values. Pass either `y` or `mean`.
        mean : float or dict, optional
            The target mean; for a classifier, the prevalence of the last class or a fraction per class.
        $init_score
        $sample_weight
        $reason_and_author

        $returns_self
        """
        if (y is None) == (mean is None):
            raise InputError("recalibrate requires either y or mean, but not both.")
        model, scores = self._compute_scores(X, init_score)
        weights = self._resolve_sample_weight(X, sample_weight, is_required=True)
        target = Target.from_row_count(len(scores)) if y is None else encode_target(model, y, len(scores))
        target = replace(target, weights=parse_sample_weight(weights, len(scores)))
        predictions = Predictions(model, scores, target, get_class_index(model, None))
        if np.ndim(mean):  # type: ignore[arg-type]
            raise InputError(f"mean must be one number, or a dict with a fraction per class; got {mean!r}.")
        target_mean = (
            {str(label): fraction for label, fraction in mean.items()} if isinstance(mean, Mapping) else mean
        )
        edit = (
            recalibrate_to_outcomes(predictions)
            if target_mean is None
            else recalibrate_to_mean(predictions, target_mean)
        )
        return self.edit(edit, reason=reason, author=author)

    @fill_docstring()
    def sweep(self, terms: bool = True, bins: bool = True, features: bool = False) -> Self:
        """Remove the unused parts of the model.

        Parameters
        ----------
        terms : bool, default=True
            Whether to remove terms whose scores are all zero.
        bins : bool, default=True
            Whether to remove the levels of `bins_` that no term uses.
        features : bool, default=False
            Whether to remove features that no term uses.

        $returns_self
        """
        self._check_fitted()
        if terms:
            self.remove_terms([not np.any(scores) for scores in self.term_scores_])
        if features:
            used_indices = {index for feature_indices in self.term_features_ for index in feature_indices}
            self.remove_features([index not in used_indices for index in range(len(self.feature_names_in_))])
        if bins:
            self._set_features(self.to_model(), previous=None)
        return self

    def copy(self) -> Self:
        """Copy the estimator and its history.

        Returns
        -------
        Self
            A deep copy.
        """
        return copy.deepcopy(self)


def reorder_model_classes(model: Model, classes: Sequence[Any]) -> Model:
    """Return the equivalent classifier whose classes are in the order of `classes`."""
    current_classes, requested_classes = list(model.classes or ()), np.asarray(classes).tolist()
    if len(requested_classes) != len(current_classes) or set(requested_classes) != set(current_classes):
        raise InputError(
            f"classes must contain each of {format_list(current_classes)} once, got {requested_classes}."
        )
    order = [current_classes.index(label) for label in requested_classes]
    if order == sorted(order):
        return model
    is_binary = model.n_outputs == 1

    def reorder_table(table: Any, is_signed: bool = True) -> Any:
        if table is None or not is_binary:
            return None if table is None else table[..., order]
        return -table if is_signed else table

    terms = tuple(
        replace(
            term,
            scores=reorder_table(term.scores),
            bags=reorder_table(term.bags),
            deviations=reorder_table(term.deviations, is_signed=False),
            edited=reorder_table(term.edited, is_signed=False),
        )
        for term in model.terms
    )
    return replace(
        model,
        terms=terms,
        classes=tuple(current_classes[index] for index in order),
        intercept=reorder_table(model.intercept),
        bag_intercepts=reorder_table(model.bag_intercepts),
        link=model.link_function.mirror_name or model.link,
    )
