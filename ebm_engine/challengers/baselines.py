"""The baseline model families and their training."""

import math
import time
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn import ensemble, linear_model, preprocessing, tree
from sklearn.compose import ColumnTransformer
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.model_selection import GroupKFold, KFold
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from ebm_engine.challengers.baseline_targets import (
    append_offset_features,
    build_fit_arguments,
    compute_predictions,
    has_exposure,
)
from ebm_engine.evaluation import Predictions
from ebm_engine.evaluation.performance.metric_formulas import compute_row_losses, compute_squared_errors
from ebm_engine.model import FloatArray, IndexArray, LabelColumn, Model, Rows
from ebm_engine.model.target import Target
from ebm_engine.training import holdout

_VALIDATION_FRACTION, _FOLD_COUNT = 0.2, 5
# Up to this many rows, hyperparameters are selected by cross-validation; above it, on one validation set.
_SMALL_DATASET_ROWS = 3000
_MAX_CATEGORIES, _KNOT_COUNT = 200, 6
_MAX_TREES, _TREES_PER_BATCH, _EARLY_STOPPING_ROUNDS = 1000, 100, 10
_ROWS_PER_TREE = 10_000
_SEED = 0


def _build_feature_matrix(model: Model, rows: Rows, category_codes: dict[str, dict[str, int]]) -> FloatArray:
    """Build a numeric matrix from `rows`, with one column per feature that `model` uses.

    A category is encoded by its code in `category_codes`, and a missing category as -1. New categories are added to
    `category_codes` in place.
    """
    columns = []
    for feature in model.used_features:
        column = rows.columns[feature.name]
        if isinstance(column, LabelColumn):
            code_by_label = category_codes.setdefault(feature.name, {})
            label_codes = [code_by_label.setdefault(label, len(code_by_label)) for label in column.labels]
            columns.append(np.array([*label_codes, -1.0])[column.codes])
        else:
            # scikit-learn's trees work in float32.
            columns.append(np.where(abs(column.values) < 1e38, column.values, np.nan))
    return np.column_stack(columns)


def _describe_stop(round_count: int) -> str:
    return "stopped early" if round_count < _MAX_TREES else "stopped at the round limit"


class _FittedBaseline(NamedTuple):
    encoder: Any
    estimator: Any
    details: str


class _BaselineFitter:
    """Fits each model family to the same training rows. It has no access to the test rows."""

    def __init__(
        self, model: Model, X: FloatArray, target: Target, check_cancelled: Callable[[], None]
    ) -> None:
        self.model, self.X, self.target, self.check_cancelled = model, X, target, check_cancelled
        self.y, self.weights = build_fit_arguments(model, target)
        self.has_exposure = has_exposure(model, target)
        is_numeric = np.ones(X.shape[1], dtype=bool)
        is_numeric[: len(model.used_features)] = [
            feature.kind == "continuous" for feature in model.used_features
        ]
        self.numeric_columns, self.categorical_columns = (
            np.flatnonzero(is_numeric),
            np.flatnonzero(~is_numeric),
        )

    def _create_estimator(self, classifier: Any, regressor: Any, **settings: Any) -> Any:
        """Instantiate `classifier` or `regressor`, according to the model's task."""
        return (classifier if self.model.is_classifier else regressor)(random_state=_SEED, **settings)

    def _fit_encoder(self, *steps: Any, spline_columns: Sequence[int] = ()) -> Any:
        """Fit the transformer that encodes the training matrix for a baseline model.

        Numeric columns get median imputation, followed by the transformers in `steps`, and missing-value indicators.
        The columns in `spline_columns` also get a spline basis. Categorical columns are one-hot encoded.
        """

        def build_imputing_pipeline(*extra_steps: Any) -> Any:
            return make_pipeline(SimpleImputer(strategy="median", keep_empty_features=True), *extra_steps)

        # The splines are fitted to ranks, so that their knots are at quantiles even if many rows share one value.
        rank_transformer = preprocessing.QuantileTransformer(
            n_quantiles=min(200, len(self.y)), random_state=_SEED
        )
        one_hot_encoder = preprocessing.OneHotEncoder(
            handle_unknown="infrequent_if_exist", max_categories=_MAX_CATEGORIES
        )
        transformers = [
            ("numbers", build_imputing_pipeline(*steps), self.numeric_columns),
            (
                "curves",
                build_imputing_pipeline(rank_transformer, preprocessing.SplineTransformer(_KNOT_COUNT)),
                list(spline_columns),
            ),
            ("missing", MissingIndicator(error_on_new=False), self.numeric_columns),
            ("categories", one_hot_encoder, self.categorical_columns),
        ]
        return ColumnTransformer(transformers, sparse_threshold=0.1).fit(self.X)

    @cached_property
    def _validation_split(self) -> tuple[IndexArray, IndexArray]:
        strata = holdout.compute_strata(self.y, self.model.is_classifier)
        is_held_out = holdout.select_stratified_groups(
            strata, self.target.groups, _VALIDATION_FRACTION, _SEED
        )
        return np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)

    @cached_property
    def _folds(self) -> list[tuple[IndexArray, IndexArray]]:
        if len(self.y) > _SMALL_DATASET_ROWS:
            return [self._validation_split]
        if (groups := self.target.groups) is None:
            return list(KFold(_FOLD_COUNT, shuffle=True, random_state=_SEED).split(self.y))
        fold_count = min(_FOLD_COUNT, len(np.unique(groups)))
        return list(GroupKFold(fold_count, shuffle=True, random_state=_SEED).split(self.y, groups=groups))

    def _fit_estimator(self, estimator: Any, X: Any, indices: IndexArray | slice = slice(None)) -> Any:
        """Fit `estimator` to the rows of the encoded matrix `X` at `indices`."""
        self.check_cancelled()
        weights = None if self.weights is None else self.weights[indices]
        return estimator.fit(X[indices], self.y[indices], sample_weight=weights)

    def _compute_loss(self, estimator: Any, X: Any, indices: IndexArray) -> float:
        """Compute the weighted total loss of `estimator` on the rows of the encoded matrix `X` at `indices`."""
        predictions = compute_predictions(self.model, estimator, X[indices], self.target.take_rows(indices))
        is_squared = not (self.model.is_classifier or self.has_exposure)
        losses = compute_squared_errors(predictions) if is_squared else compute_row_losses(predictions)
        return float(predictions.weights @ losses)

    def _boost_with_group_validation(self, booster: Any, X: Any, round_parameter: str) -> None:
        """Fit `booster` on all rows, with the `round_parameter` that has the lowest loss on held-out groups.

        scikit-learn's own early stopping holds out random rows, so it would reward memorizing the groups.
        """
        train_indices, validation_indices = self._validation_split
        round_count, best_count, best_loss = 0, 1, math.inf
        while round_count < min(best_count + _EARLY_STOPPING_ROUNDS, _MAX_TREES):
            # Each warm start predicts all rows again, so the increments grow with the round count.
            round_count = min(round_count + 1 + round_count // 4, _MAX_TREES)
            booster.set_params(warm_start=True, **{round_parameter: round_count})
            loss = self._compute_loss(self._fit_estimator(booster, X, train_indices), X, validation_indices)
            if loss < best_loss:
                best_count, best_loss = round_count, loss
        self._fit_estimator(booster.set_params(warm_start=False, **{round_parameter: best_count}), X)

    def _tune_hyperparameter(
        self,
        encoder: Any,
        create_estimator: Callable[[Any], Any],
        options: Sequence[Any],
        details_template: str,
    ) -> _FittedBaseline:
        """Select the value in `options` with the lowest validation loss, and fit an estimator with it on all rows.

        `options` must be ordered from the simplest model to the most flexible. The search stops after two
        consecutive values fail to improve on the lowest loss.
        """
        X, losses = encoder.transform(self.X), list[float]()
        for option in options:
            losses.append(0.0)
            for train_indices, test_indices in self._folds:
                estimator = self._fit_estimator(create_estimator(option), X, train_indices)
                losses[-1] += self._compute_loss(estimator, X, test_indices)
            if np.argmin(losses) < len(losses) - 2:
                break
        best_option = options[int(np.argmin(losses))]
        return _FittedBaseline(
            encoder,
            self._fit_estimator(create_estimator(best_option), X),
            details_template.format(best_option),
        )

    def _fit_penalized_model(self, spline_columns: Sequence[int], details_template: str) -> _FittedBaseline:
        """Fit an L2-penalized linear model, with a spline basis for the columns in `spline_columns`.

        The penalty is tuned, and its value is formatted into `details_template`.
        """

        def create_estimator(penalty: float) -> Any:
            if self.model.is_classifier:
                return linear_model.LogisticRegression(C=1 / penalty, max_iter=300)
            if self.has_exposure:
                # This estimator adds the penalty to the mean loss, not to the total.
                return linear_model.PoissonRegressor(alpha=penalty / len(self.y), max_iter=300)
            return linear_model.Ridge(penalty)

        encoder = self._fit_encoder(preprocessing.StandardScaler(), spline_columns=spline_columns)
        return self._tune_hyperparameter(
            encoder, create_estimator, (300, 100, 30, 10, 3, 1, 0.1, 0.01), details_template
        )

    def fit_linear_model(self) -> _FittedBaseline:
        return self._fit_penalized_model((), "L2 penalty {:g}")

    def fit_spline_gam(self) -> _FittedBaseline:
        spline_columns = [
            column for column in self.numeric_columns.tolist() if len(np.unique(self.X[:, column])) > 3
        ]
        return self._fit_penalized_model(
            spline_columns, f"cubic splines with {_KNOT_COUNT} knots, L2 penalty {{:g}}"
        )

    def fit_single_tree(self) -> _FittedBaseline:
        def create_estimator(depth: int) -> Any:
            estimator_classes = tree.DecisionTreeClassifier, tree.DecisionTreeRegressor
            estimator = self._create_estimator(
                *estimator_classes, max_depth=depth, min_samples_leaf=int(math.sqrt(len(self.y)) / 2) + 1
            )
            return estimator.set_params(criterion="poisson") if self.has_exposure else estimator

        return self._tune_hyperparameter(
            self._fit_encoder(), create_estimator, (1, 2, 3, 4, 6, 8, 12, 16), "depth {}"
        )

    def fit_gradient_boosting(self) -> _FittedBaseline:
        encoder, subsample = self._fit_encoder(), min(1.0, _ROWS_PER_TREE / len(self.y))
        estimator_classes = ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor
        depth = 2 if len(self.y) <= _SMALL_DATASET_ROWS else 4
        booster = self._create_estimator(
            *estimator_classes,
            max_depth=depth,
            min_samples_leaf=10,
            n_estimators=_MAX_TREES,
            subsample=subsample,
            n_iter_no_change=_EARLY_STOPPING_ROUNDS,
            validation_fraction=_VALIDATION_FRACTION,
            tol=0,
        )
        X = encoder.transform(self.X)
        if self.target.groups is None:
            booster.fit(X, self.y, sample_weight=self.weights, monitor=lambda *_: self.check_cancelled())
        else:
            self._boost_with_group_validation(booster.set_params(n_iter_no_change=None), X, "n_estimators")
        round_count = booster.n_estimators_
        return _FittedBaseline(
            encoder, booster, f"{round_count} rounds of depth {depth}, {_describe_stop(round_count)}"
        )

    def fit_second_order_boosting(self) -> _FittedBaseline:
        ordinal_encoder = preprocessing.OrdinalEncoder(
            handle_unknown="use_encoded_value", unknown_value=np.nan, max_categories=_MAX_CATEGORIES
        )
        nonempty_columns = [
            column for column in self.numeric_columns if not np.isnan(self.X[:, column]).all()
        ]
        encoder = ColumnTransformer(
            [
                ("categories", ordinal_encoder, self.categorical_columns),
                ("numbers", "passthrough", nonempty_columns),
            ]
        )
        X = encoder.fit_transform(self.X)
        estimator_classes = ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor
        max_leaves = 4 if len(self.y) <= _SMALL_DATASET_ROWS else 31
        booster = self._create_estimator(
            *estimator_classes,
            max_leaf_nodes=max_leaves,
            l2_regularization=1.0,
            early_stopping=True,
            warm_start=True,
            n_iter_no_change=_EARLY_STOPPING_ROUNDS,
            validation_fraction=_VALIDATION_FRACTION,
            tol=0,
            categorical_features=np.arange(X.shape[1]) < len(self.categorical_columns),
        )
        if self.has_exposure:
            booster.set_params(loss="poisson")
        if self.target.groups is None:
            # Fit in batches, because this estimator has no callback through which to cancel it.
            for max_trees in range(_TREES_PER_BATCH, _MAX_TREES + 1, _TREES_PER_BATCH):
                if self._fit_estimator(booster.set_params(max_iter=max_trees), X).n_iter_ < max_trees:
                    break
        else:
            self._boost_with_group_validation(booster.set_params(early_stopping=False), X, "max_iter")
        return _FittedBaseline(
            encoder,
            booster,
            f"{booster.n_iter_} rounds of {max_leaves} leaves, L2 leaf penalty 1, {_describe_stop(booster.n_iter_)}",
        )


FAMILIES: dict[str, Callable[[_BaselineFitter], _FittedBaseline]] = {
    "Linear model": _BaselineFitter.fit_linear_model,
    "Spline GAM": _BaselineFitter.fit_spline_gam,
    "Single tree": _BaselineFitter.fit_single_tree,
    "Gradient boosting": _BaselineFitter.fit_gradient_boosting,
    "Second-order boosting": _BaselineFitter.fit_second_order_boosting,
}


class BaselineResult(NamedTuple):
    predictions: Predictions
    #: The selected hyperparameters, as text.
    details: str
    #: CPU time of the fit, including the hyperparameter search.
    seconds: float


class BaselineTrainer:
    """Fits any of the `FAMILIES` to one training set, on the features that `model` uses.

    `check_cancelled` is called between steps, and interrupts the fit by raising.
    """

    def __init__(self, model: Model, rows: Rows, target: Target, check_cancelled: Callable[[], None]) -> None:
        self._model = model
        self._category_codes: dict[str, dict[str, int]] = {}
        self._fitter = _BaselineFitter(model, self._build_matrix(rows, target), target, check_cancelled)

    def _build_matrix(self, rows: Rows, target: Target) -> FloatArray:
        X = _build_feature_matrix(self._model, rows, self._category_codes)
        return append_offset_features(self._model, X, target)

    def evaluate_family(self, name: str, test_rows: Rows, test_target: Target) -> BaselineResult:
        """Fit the family `name` and predict `test_rows`."""
        X = self._build_matrix(test_rows, test_target)
        start = time.thread_time()
        # Limit the fit to one thread, so that a CPU core remains available for the dashboard.
        with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
            encoder, estimator, details = FAMILIES[name](self._fitter)
            seconds = time.thread_time() - start
            return BaselineResult(
                compute_predictions(self._model, estimator, encoder.transform(X), test_target),
                details,
                seconds,
            )
