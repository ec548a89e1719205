"""The estimators' constructor parameters and `fit`."""

import copy
import threading
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from msgspec import structs
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED

from ebm_engine import training
from ebm_engine.errors import InputError
from ebm_engine.estimators.argument_types import InitScore, TableLike
from ebm_engine.estimators.attributes import FittedAttributes
from ebm_engine.estimators.docstrings import fill_docstring
from ebm_engine.estimators.named_columns import (
    compute_log_exposures,
    drop_column,
    find_offset_column,
    infer_column_name,
)
from ebm_engine.estimators.prediction import compute_init_scores
from ebm_engine.model import FloatArray
from ebm_engine.model.inputs import RawTable
from ebm_engine.objectives.parsing import parse_objective
from ebm_engine.training import Progress, RegressionSettings, Settings
from ebm_engine.training.preprocessing.targets import parse_training_target
from ebm_engine.training.settings import validate_settings


def compute_training_offset(
    init_score: InitScore | None, X: TableLike, y: ArrayLike, objective: str
) -> FloatArray | None:
    """Compute the scores of `init_score`, which may be a model, for the rows of `X`."""
    if init_score is None:
        return None
    target = parse_training_target(y, objective)
    return compute_init_scores(init_score, X, target.n_input_rows, target.classes, target.objective.link)


def _map_renamed_columns(X: TableLike, features: list[str]) -> dict[str, str] | None:
    """Map each name in `features` to the name of the column of `X` at the same index.

    Return None if `X` has no column names, has duplicate column names, or already has a column for every name in
    `features`.
    """
    columns = RawTable(X).names
    if columns is None or set(features) <= set(columns) or len(set(columns)) < len(columns):
        return None
    return dict(zip(features, columns, strict=True))


class _OffsetSource(NamedTuple):
    """The arguments `X` and `init_score` of a fit, and the source of the offsets for prediction."""

    features: TableLike
    init_score: InitScore | None
    exposure_name: str = ""
    default_init_score: Any = None


def _resolve_offset_source(
    X: TableLike, init_score: InitScore | None, exposure: str | None, objective: str
) -> _OffsetSource:
    """Separate a column that `init_score` or `exposure` names from the features in `X`."""
    is_log_link = parse_objective(objective).link_function.is_log
    if exposure is not None:
        if not isinstance(exposure, str):
            raise InputError(
                "exposure must be the name of a column of X. For an array, pass its log as init_score."
            )
        if init_score is not None:
            raise InputError("exposure and init_score cannot both be passed.")
        if not is_log_link:
            raise InputError(
                f"exposure requires a log link, as in objective='poisson_deviance'; got {objective!r}."
            )
        log_exposures = compute_log_exposures(X, exposure)
        return _OffsetSource(drop_column(X, exposure), log_exposures, exposure)
    if isinstance(init_score, str):
        return _OffsetSource(drop_column(X, init_score), init_score, default_init_score=init_score)
    if isinstance(init_score, BaseEstimator):
        # A copy, so that a later change to that model does not change the predictions of this one.
        return _OffsetSource(X, init_score, default_init_score=copy.deepcopy(init_score))
    exposure_name = find_offset_column(init_score, X, is_logarithm=True) if is_log_link else ""
    return _OffsetSource(
        X, init_score, exposure_name, find_offset_column(init_score, X, is_logarithm=False) or None
    )


class _Fitting(FittedAttributes, Settings):
    _default_objective: ClassVar[str]
    # With metadata routing, `fit` receives offsets and groups without a call to `set_fit_request`.
    __metadata_request__fit: ClassVar = {
        "init_score": True,
        "groups": True,
        "exposure": True,
        "progress": UNUSED,
        "cancel": UNUSED,
    }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    @fill_docstring()
    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        bags: ArrayLike | None = None,
        init_score: InitScore | None = None,
        *,
        groups: ArrayLike | None = None,
        exposure: str | None = None,
        progress: Callable[[Progress], object] | None = None,
        cancel: threading.Event | None = None,
    ) -> Self:
        """Fit the model. If fitting fails or is cancelled, an earlier fit is unchanged.

        Parameters
        ----------
        $X
        $y
        $sample_weight
        bags : array-like of int, shape (n_rows, outer_bags) or its transpose, optional
            Explicit splits. A positive entry is the row's count in that bag's training set, a negative
            entry its negated count in the validation set, and 0 excludes the row.
        $init_score
        $groups
        exposure : str, optional
            For a log link, the column of `X` by which each predicted rate is multiplied, such as years at risk.
            It is not a feature, and prediction reads it from `X`.
        progress : callable, optional
            Called with an `ebm_engine.training.Progress` several times per second.
        cancel : threading.Event, optional
            Setting the event makes this call raise `ebm_engine.training.Cancelled`.

        $returns_self

        Raises
        ------
        InputError
            If a parameter or the data is invalid.
        """
        settings = replace(validate_settings(self), objective=self.objective or self._default_objective)
        if parse_objective(settings.objective).is_classification != is_classifier(self):
            raise InputError(f"{type(self).__name__} cannot have the objective {self.objective!r}.")
        if np.asarray(y, dtype=object if isinstance(y, list) else None).shape[1:] == (1,):
            message = "A column-vector y was passed when a 1d array was expected."
            warnings.warn(message, DataConversionWarning, stacklevel=2)
        source = _resolve_offset_source(X, init_score, exposure, settings.objective)
        model = training.train_model(
            source.features,
            y,
            settings,
            sample_weight=sample_weight,
            bags=bags,
            init_score=compute_training_offset(source.init_score, X, y, settings.objective),
            groups=groups,
            progress=progress,
            cancel=cancel,
        )
        model = structs.replace(
            model,
            weight_name=infer_column_name(sample_weight, X, y),
            exposure_name=source.exposure_name,
            group_name=infer_column_name(groups, X, y),
        )
        self.__dict__.pop("_history", None)
        self._default_init_score = source.default_init_score
        self._set_model(model)
        self._column_by_feature = (
            None
            if self.feature_names is None
            else _map_renamed_columns(source.features, self.feature_names_in_)
        )
        return self


class ClassifierFitting(_Fitting):
    _default_objective = Settings.objective


class RegressorFitting(_Fitting, RegressionSettings):
    _default_objective = RegressionSettings.objective
