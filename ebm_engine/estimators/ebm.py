"""The classifier and the regressor, composed of the mixins in this package."""

import copy
import io
import os
from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import IO, Any, ClassVar, Self, cast

import msgspec
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
lazy from sklearn.metrics import accuracy_score, r2_score

from ebm_engine.estimators.argument_types import InitScore, TableLike
from ebm_engine.estimators.attributes import FittedMetadata
from ebm_engine.estimators.docstrings import fill_docstring
from ebm_engine.estimators.editing import reorder_model_classes
from ebm_engine.estimators.explanations import ExplanationMethods
from ebm_engine.estimators.fitting import ClassifierFitting, RegressorFitting
from ebm_engine.estimators.pickling import decode_history, decode_struct, encode_history, encode_struct
from ebm_engine.estimators.prediction import squeeze_class_axis
from ebm_engine.estimators.refitting import RefitMethods
from ebm_engine.file_io import open_atomic_writer
from ebm_engine.formats.documents.interpretml.writer import Detail, prepare_for_interpret
from ebm_engine.formats.documents.json_text import JsonValue
from ebm_engine.formats.documents.redaction.history import redact_document
from ebm_engine.formats.documents.writer import iterate_document_chunks, save_json
from ebm_engine.model import ClassLabel, FloatArray, Model, scoring
from ebm_engine.model.validation import validate_model
from ebm_engine.training import RegressionSettings
lazy from ebm_engine.formats.exports.registry import export


class _BaseEbm(ExplanationMethods, RefitMethods):
    __metadata_request__score: ClassVar = {"init_score": True}

    def __getstate__(self) -> dict[str, Any]:
        """Return the state to pickle, with the model and its history redacted by `redact_document`.

        Redaction omits the values of identifying features that an edit has removed from the model.
        """
        history = getattr(self, "_history", None)
        if history is None or redact_document(history) is history:
            return self._encode_state()
        document, redacted_estimator = self.to_document(), copy.copy(self)
        redacted = redact_document(document)
        redacted_estimator._set_model(redacted.model)
        redacted_estimator._history = redacted
        feature_types = (redacted.model.params or {}).get("feature_types")
        if feature_types != (document.model.params or {}).get("feature_types"):
            redacted_estimator.set_params(feature_types=feature_types)
        return redacted_estimator._encode_state()

    def __copy__(self) -> Self:
        """Return a shallow copy. Unlike a pickle, it is not redacted."""
        duplicate = type(self).__new__(type(self))
        duplicate.__dict__ = dict(vars(self))
        return duplicate

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Return a deep copy. Unlike a pickle, it is not redacted, so a feature removal can still be reverted."""
        duplicate = memo[id(self)] = type(self).__new__(type(self))
        duplicate.__setstate__(copy.deepcopy(self._encode_state(), memo))
        if self._default_init_score is not None:
            duplicate._default_init_score = self._default_init_score
        return duplicate

    def _encode_state(self) -> dict[str, Any]:
        """Return the estimator's attributes as a dict of builtin values and arrays.

        The keys are part of the pickle format, so renaming one breaks existing pickles.
        """
        state = dict(super().__getstate__())
        # Another library's model may hold training rows, or may not support pickling.
        if isinstance(self._default_init_score, BaseEstimator) and not isinstance(
            self._default_init_score, _BaseEbm
        ):
            del state["_default_init_score"]
        if "_metadata" in state:
            state["_metadata"] = encode_struct(state.pop("_metadata"))
        if "_history" in state:
            state["_history"] = encode_history(state.pop("_history"))
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        attributes = dict(state)
        if "_metadata" in attributes:
            self._metadata = decode_struct(attributes.pop("_metadata"), FittedMetadata)
        if "_history" in attributes:
            self._history = decode_history(attributes.pop("_history"))
        super().__setstate__(attributes)

    def _encode_json_chunks(
        self, detail: Detail, history: bool | None, indent: int | str | None = None
    ) -> Iterator[bytes]:
        document = self.to_document()
        validate_model(document.model)
        return iterate_document_chunks(
            document, detail, self._is_reviewed(document) if history is None else history, indent
        )

    @fill_docstring()
    def to_jsonable(self, detail: Detail = "all", history: bool | None = None) -> dict[str, JsonValue]:
        """Convert the model to InterpretML's JSON format.

        Parameters
        ----------
        $detail_and_history

        Returns
        -------
        dict
            The content of the model file, as builtin values.
        """
        return msgspec.json.decode(b"".join(self._encode_json_chunks(detail, history)))

    @fill_docstring()
    def to_json(
        self,
        file: str | os.PathLike[str] | IO[str] | IO[bytes],
        detail: Detail = "all",
        indent: int | str | None = 2,
        history: bool | None = None,
    ) -> None:
        """Write the model in InterpretML's JSON format.

        Parameters
        ----------
        file : str, path-like or file object
            The destination. A path that ends in .gz is gzipped.
        $detail_and_history
        indent : int, str or None, default=2
            The indentation; None writes compact JSON.
        """
        chunks = self._encode_json_chunks(detail, history, indent)
        if isinstance(file, str | os.PathLike):
            save_json(chunks, file)
        elif isinstance(file, io.RawIOBase | io.BufferedIOBase) or "b" in getattr(file, "mode", ""):
            cast("IO[bytes]", file).writelines(chunks)
        else:
            cast("IO[str]", file).writelines(chunk.decode() for chunk in chunks)

    def to_excel(self, file: str | os.PathLike[str]) -> None:
        """Write the lookup tables as an Excel workbook.

        Parameters
        ----------
        file : str or path-like
            The destination.
        """
        document = self.to_document()
        validate_model(document.model)
        with open_atomic_writer(file) as stream:
            stream.writelines(export(document, "xlsx", history=self._is_reviewed(document)))

    def to_interpret(self) -> BaseEstimator:
        """Convert the model to an InterpretML estimator. InterpretML must be installed.

        Returns
        -------
        BaseEstimator
            A fitted estimator from `interpret.glassbox` with the same predictions.
        """
        # Imported dynamically, because nothing else in the engine may depend on InterpretML.
        glassbox, model = import_module("interpret.glassbox"), self.to_model()
        validate_model(model)
        converted = build_estimator(prepare_for_interpret(model))
        interpretml_model = getattr(glassbox, type(converted).__name__)()
        parameter_names = interpretml_model.get_params()
        interpretml_model.set_params(
            **{
                name: copy.deepcopy(value)
                for name, value in self.get_params().items()
                if name in parameter_names and name != "callback"
            }
        )
        vars(interpretml_model).update(
            (name, value) for name, value in vars(converted).items() if name.endswith("_")
        )
        return interpretml_model


@fill_docstring()
class ExplainableBoostingClassifier(ClassifierMixin, _BaseEbm, ClassifierFitting):
    """An Explainable Boosting Machine for binary and multiclass classification.

    The model is a sum of lookup tables, one per feature and per interaction, fitted by gradient boosting.
    Parameters and fitted attributes are compatible with InterpretML 0.7.8. The fitted attributes define
    the model: assigning to one changes the predictions.

    Parameters
    ----------
    $settings

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        Class labels, in the column order of `predict_proba`.
    $fitted_attributes

    Examples
    --------
    >>> X, y = [[0], [1]] * 50, ["no", "yes"] * 50
    >>> ExplainableBoostingClassifier(max_rounds=100).fit(X, y).predict([[0], [1]]).tolist()
    ['no', 'yes']
    """

    # Pickles name the public import path, which stays valid if this module moves.
    __module__ = "ebm_engine"

    @fill_docstring()
    def decision_function(self, X: TableLike, init_score: InitScore | None = None) -> FloatArray:
        """Compute the scores on the link scale.

        Parameters
        ----------
        $X
        $init_score

        Returns
        -------
        ndarray
            Shape (n_rows,), or (n_rows, n_classes) for three or more classes.
        """
        return squeeze_class_axis(self._compute_scores(X, init_score)[1])

    @fill_docstring()
    def predict_proba(self, X: TableLike, init_score: InitScore | None = None) -> FloatArray:
        """Predict class probabilities.

        Parameters
        ----------
        $X
        $init_score

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            Probabilities, in the order of `classes_`.
        """
        return scoring.convert_to_predictions(*self._compute_scores(X, init_score))

    @fill_docstring()
    def predict(self, X: TableLike, init_score: InitScore | None = None) -> np.ndarray:
        """Predict the most probable class.

        Parameters
        ----------
        $X
        $init_score

        Returns
        -------
        ndarray of shape (n_rows,)
            Labels from `classes_`.
        """
        class_indices = scoring.predict_class_indices(*self._compute_scores(X, init_score))
        return np.asarray(self.classes_)[class_indices]

    @fill_docstring()
    def score(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        init_score: InitScore | None = None,
    ) -> float:
        """Compute the accuracy of `predict`.

        Parameters
        ----------
        $X
        $y
        $sample_weight
        $init_score

        Returns
        -------
        float
            The weighted fraction of correct predictions.
        """
        weights = self._resolve_sample_weight(X, sample_weight, is_required=False)
        return float(accuracy_score(y, self.predict(X, init_score), sample_weight=weights))

    @fill_docstring()
    def reorder_classes(self, classes: Sequence[ClassLabel]) -> Self:
        """Reorder `classes_` and the columns of `predict_proba`.

        Parameters
        ----------
        classes : sequence
            Every class label once, in the new order.

        $returns_self
        """
        model = self.to_model()
        self._set_model(reorder_model_classes(model, classes), previous=model)
        return self


@fill_docstring(RegressionSettings)
class ExplainableBoostingRegressor(RegressorMixin, _BaseEbm, RegressorFitting):
    """An Explainable Boosting Machine for regression.

    The model is a sum of lookup tables, one per feature and per interaction, fitted by gradient boosting.
    Parameters and fitted attributes are compatible with InterpretML 0.7.8. The fitted attributes define
    the model: assigning to one changes the predictions.

    Parameters
    ----------
    $settings

    Attributes
    ----------
    min_target_ : float
        Minimum of the training target.
    max_target_ : float
        Maximum of the training target.
    $fitted_attributes

    Examples
    --------
    >>> X, y = [[0], [1]] * 50, [10.0, 20.0] * 50
    >>> ExplainableBoostingRegressor(max_rounds=500).fit(X, y).predict([[0], [1]]).round().tolist()
    [10.0, 20.0]
    """

    __module__ = "ebm_engine"

    @fill_docstring()
    def predict(self, X: TableLike, init_score: InitScore | None = None) -> FloatArray:
        """Predict the target.

        Parameters
        ----------
        $X
        $init_score

        Returns
        -------
        ndarray of shape (n_rows,)
            Predictions on the scale of the target.
        """
        return scoring.convert_to_predictions(*self._compute_scores(X, init_score))

    @fill_docstring()
    def score(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        init_score: InitScore | None = None,
    ) -> float:
        """Compute the coefficient of determination of `predict`.

        Parameters
        ----------
        $X
        $y
        $sample_weight
        $init_score

        Returns
        -------
        float
            The weighted R².
        """
        weights = self._resolve_sample_weight(X, sample_weight, is_required=False)
        return float(r2_score(y, self.predict(X, init_score), sample_weight=weights))

    @fill_docstring()
    def predict_score(self, X: TableLike, init_score: InitScore | None = None) -> FloatArray:
        """Compute the scores on the link scale. Unlike `predict`, this supports a custom link.

        Parameters
        ----------
        $X
        $init_score

        Returns
        -------
        ndarray of shape (n_rows,)
            The scores.
        """
        return squeeze_class_axis(self._compute_scores(X, init_score)[1])


Estimator = ExplainableBoostingClassifier | ExplainableBoostingRegressor


def build_estimator(model: Model) -> Estimator:
    """Build a fitted estimator from `model`, with the constructor arguments that `model` records."""
    estimator = ExplainableBoostingClassifier() if model.is_classifier else ExplainableBoostingRegressor()
    parameter_names = estimator.get_params()
    estimator.set_params(
        **{key: value for key, value in (model.params or {}).items() if key in parameter_names}
    )
    estimator._set_model(model)
    return estimator
