"""The estimators' methods that score rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_regressor

from ebm_engine.errors import InputError
from ebm_engine.estimators.argument_types import InitScore, TableLike
from ebm_engine.estimators.attributes import FittedAttributes
from ebm_engine.estimators.docstrings import fill_docstring
from ebm_engine.estimators.named_columns import compute_log_exposures, find_column, read_number_column
from ebm_engine.model import ClassLabel, FloatArray, Model, Rows, importance, links, scoring
from ebm_engine.model.columns import convert_legacy_label, format_label
from ebm_engine.model.inputs import parse_rows, warn_about_unseen_values


def _validate_init_model(init_score: Any, classes: Sequence[ClassLabel] | None) -> None:
    """Raise InputError if `init_score` is a model whose task or class order does not match `classes`.

    `classes` is None for regression. The shape of the model's scores would not reveal such a mismatch.
    """
    init_classes = getattr(init_score, "classes_", None)
    if init_classes is None:
        if classes is not None and isinstance(init_score, BaseEstimator) and is_regressor(init_score):
            raise InputError("init_score is a regressor, but this is a classifier; pass its scores instead.")
    elif classes is None:
        raise InputError("init_score is a classifier, but this is a regressor; pass its scores instead.")
    elif [convert_legacy_label(format_label(label)) for label in init_classes] != [
        convert_legacy_label(format_label(label)) for label in classes
    ]:
        raise InputError(
            f"init_score has the classes {np.asarray(init_classes).tolist()}, not {list(classes)}."
        )


def compute_init_scores(
    init_score: Any, X: TableLike, n_rows: int, classes: Sequence[ClassLabel] | None, link: str
) -> FloatArray:
    """Convert `init_score` to link-scale scores of shape (n_rows, n_outputs).

    `init_score` is an array of scores, the name of a column of `X`, or a fitted model, which is evaluated on `X`.
    """
    _validate_init_model(init_score, classes)
    n_outputs = len(classes) if classes and len(classes) > 2 else 1
    values: Any
    if isinstance(init_score, str):
        values = read_number_column(X, init_score, "init_score")
    elif isinstance(init_score, PredictionMethods) and init_score.link_ == link:
        values = init_score._compute_scores(X, None)[1]
    elif hasattr(init_score, "predict_proba") and not links.get_link(link).is_regression:
        values = links.link_func(init_score.predict_proba(X), link)
    elif hasattr(init_score, "decision_function"):
        values = init_score.decision_function(X)
    elif hasattr(init_score, "predict"):
        values = links.link_func(init_score.predict(X), link)
    else:
        values = init_score
    scores = np.asarray(values, dtype=np.float64)
    if n_outputs == 1 and scores.ndim <= 1:
        scores = scores.reshape(-1, 1)
    if scores.shape != (n_rows, n_outputs):
        raise InputError(f"init_score has shape {scores.shape}, but X needs {(n_rows, n_outputs)}.")
    if np.isnan(scores).any():
        raise InputError("init_score must not contain NaN.")
    return scores


def squeeze_class_axis(scores: FloatArray) -> FloatArray:
    """Drop the last axis of `scores` if it has length 1, as it does for fewer than three classes."""
    return scores if scores.shape[-1] > 1 else scores[..., 0]


class PredictionMethods(FittedAttributes):
    #: Each feature's column name, if `feature_names` renamed the columns of the training table.
    _column_by_feature: dict[str, str] | None = None
    #: The column name or the model that `fit` received as `init_score`. Prediction uses it by default.
    _default_init_score: str | BaseEstimator | None = None

    def _prepare_rows(self, scorer: scoring.Scorer, X: TableLike) -> Rows:
        rows = parse_rows(scorer.model, X, training_columns=self._column_by_feature)
        scorer.precompute_bins(rows)
        warn_about_unseen_values(scorer.model, rows)
        return rows

    def _compute_offset(self, model: Model, X: TableLike, rows: Rows, init_score: Any) -> FloatArray | None:
        """Return the offsets of the rows of `X`, from `init_score` or else from the source that `fit` recorded."""
        if init_score is None and model.needs_init_score:
            exposure_name = getattr(self, "exposure_name_", "")
            init_score = (
                compute_log_exposures(X, exposure_name) if exposure_name else self._default_init_score
            )
            if init_score is None:
                raise InputError(
                    "This model was fitted with an init_score, and its predictions are offset without one. Pass "
                    "init_score, or set needs_init_score_ = False to predict without an offset. In cross-validation, "
                    "scikit-learn passes no array to predict: add the offsets to X as a column, and use "
                    "params={'init_score': 'COLUMN'} or params={'exposure': 'COLUMN'}. For the default scorer, "
                    "sklearn.set_config(enable_metadata_routing=True) is also sufficient."
                )
        if init_score is None:
            return None
        return compute_init_scores(init_score, X, len(rows), model.classes, model.link)

    def _resolve_sample_weight(self, X: TableLike, sample_weight: Any, *, is_required: bool) -> Any:
        """Return `sample_weight`, or if it is None the column `weight_name_` of `X`, or None if there is neither.

        If `is_required` is true, raise InputError instead of returning None for a model that has a `weight_name_`.
        """
        name = getattr(self, "weight_name_", "")
        if sample_weight is not None or not name:
            return sample_weight
        if find_column(X, name) is not None:
            return read_number_column(X, name, "sample weight")
        if is_required:
            raise InputError(
                f"This model was fitted with the weights '{name}', and X has no such column. Add it or pass "
                "sample_weight; for unweighted rows, pass sample_weight=np.ones(len(X))."
            )
        return None

    def _compute_scores(self, X: TableLike, init_score: Any) -> tuple[Model, FloatArray]:
        """Score the rows of `X`, and return `(model, scores)`, with link-scale scores of shape (n_rows, n_outputs)."""
        scorer = self._get_scorer()
        rows = self._prepare_rows(scorer, X)
        return scorer.model, scorer.compute_scores(
            rows, self._compute_offset(scorer.model, X, rows, init_score)
        )

    @fill_docstring()
    def eval_terms(self, X: TableLike) -> FloatArray:
        """Compute each term's contribution to the scores, without the intercept.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray
            Shape (n_rows, n_terms), or (n_rows, n_terms, n_classes) for three or more classes.
        """
        scorer = self._get_scorer()
        return squeeze_class_axis(scorer.compute_contributions(self._prepare_rows(scorer, X)))

    @fill_docstring()
    def predict_with_uncertainty(self, X: TableLike, init_score: InitScore | None = None) -> FloatArray:
        """Compute the mean and standard deviation of the outer bags' scores on the link scale.

        Parameters
        ----------
        $X
        $init_score

        Returns
        -------
        ndarray
            Shape (n_rows, 2), or (n_rows, n_classes, 2) for three or more classes.
        """
        model = self.to_model()
        if model.terms and all(term.bags is None for term in model.terms):
            raise InputError("predict_with_uncertainty requires bagged_scores_, but this model has no bags.")
        rows = self._prepare_rows(self._get_scorer(), X)
        offset = self._compute_offset(model, X, rows, init_score)
        scores = squeeze_class_axis(
            scoring.compute_bag_scores(model, rows) + (0.0 if offset is None else offset)
        )
        return np.stack([scores.mean(axis=0), scores.std(axis=0)], axis=-1)

    def term_importances(self, importance_type: importance.ImportanceMeasure = "avg_weight") -> FloatArray:
        """Compute the importance of each term.

        Parameters
        ----------
        importance_type : {'avg_weight', 'min_max', 'variance'}, default='avg_weight'
            The weighted mean absolute score, the range of the scores, or their weighted variance.

        Returns
        -------
        ndarray of shape (n_terms,)
            Importances, in the order of `term_names_`.
        """
        return importance.compute_term_importances(self._build_scoring_model(), importance_type)
