"""`explain_global` and `explain_local`, with InterpretML's data layout and the dashboard's figures."""

from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
lazy from plotly.graph_objects import Figure

from ebm_engine.errors import InputError
from ebm_engine.estimators.argument_types import InitScore, TableLike
from ebm_engine.estimators.docstrings import fill_docstring
from ebm_engine.estimators.prediction import PredictionMethods, squeeze_class_axis
from ebm_engine.model import (
    REAL,
    Axis,
    CategoricalAxis,
    ClassLabel,
    FloatArray,
    LabelColumn,
    Model,
    Rows,
    Term,
    scoring,
)
from ebm_engine.model.importance import compute_term_importances
from ebm_engine.training.preprocessing.targets import encode_target
lazy from ebm_engine.evaluation.explanations.local import explain_sample
lazy from ebm_engine.figures.contributions import build_contributions_figure
lazy from ebm_engine.figures.plot_data import PlotData
lazy from ebm_engine.figures.terms import build_importance_figure, build_term_figure
lazy from ebm_engine.figures.units import Unit

ExplanationData = dict[str, Any]


class Explanation:
    """Base class of explanations. A key is a term's or a row's index; None selects the overall summary."""

    explanation_type: ClassVar[str]

    def __init__(self, model: Model, name: str, n_keys: int) -> None:
        self.name, self._model, self._n_keys = name, model, n_keys
        self.feature_names = [term.name for term in model.terms]
        self.feature_types = [
            model.get_feature(term.features[0]).kind if len(term.axes) == 1 else "interaction"
            for term in model.terms
        ]

    def _build_overall_data(self) -> ExplanationData | None:
        return None

    def _build_specific_data(self, index: int) -> ExplanationData:
        """Build the explanation of the term or row at `index`, which InterpretML calls the "specific" data."""
        raise NotImplementedError

    def _build_figure(self, index: int | None, class_label: ClassLabel | None) -> ExplanationData:
        raise NotImplementedError

    def _resolve_key(self, key: int | str) -> int:
        if not (isinstance(key, int | np.integer) and 0 <= key < self._n_keys):
            raise InputError(f"key must be an index from 0 to {self._n_keys - 1}, got {key!r}.")
        return int(key)

    def _build_class_metadata(self) -> ExplanationData:
        return {} if self._model.classes is None else {"meta": {"label_names": list(self._model.classes)}}

    def data(self, key: int | str | None = None) -> ExplanationData | None:
        """Return the values of an explanation, in InterpretML's layout.

        Parameters
        ----------
        key : int or str, optional
            A term's index or name, or a row's index.
            None selects the overall summary, and -1 everything.

        Returns
        -------
        dict or None
            Names and scores. A local explanation has no overall summary, and returns None for it.
        """
        if key == -1:
            return {
                "overall": self._build_overall_data(),
                "specific": list(map(self._build_specific_data, range(self._n_keys))),
            }
        return (
            self._build_overall_data() if key is None else self._build_specific_data(self._resolve_key(key))
        )

    def visualize(self, key: int | str | None = None, class_label: ClassLabel | None = None) -> Figure:
        """Plot an explanation.

        Parameters
        ----------
        key : int or str, optional
            A term's index or name, or a row's index.
            None selects the overall summary, or the first row.
        class_label : str, int, float or bool, optional
            The class to plot, for three or more classes.

        Returns
        -------
        plotly.graph_objects.Figure
            The figure.
        """
        return Figure(self._build_figure(None if key is None else self._resolve_key(key), class_label))


class GlobalExplanation(Explanation):
    """An explanation of every term's importance and shape function. A key is a term's index or name."""

    explanation_type = "global"

    def _resolve_key(self, key: int | str) -> int:
        return self.feature_names.index(key) if key in self.feature_names else super()._resolve_key(key)

    @property
    def selector(self) -> pd.DataFrame:
        """A table with one row per term. A row's index is its `key` in `data` and `visualize`."""
        main_features = [
            self._model.get_feature(term.features[0]) if len(term.axes) == 1 else None
            for term in self._model.terms
        ]
        kinds = ["categorical" if kind in ("nominal", "ordinal") else kind for kind in self.feature_types]
        counts = np.array([feature and feature.n_unique for feature in main_features], dtype=float)
        return pd.DataFrame(
            {"Name": self.feature_names, "Type": kinds, "# Unique": counts, "% Non-zero": np.nan}
        )

    @cached_property
    def _score_range(self) -> tuple[float, float]:
        scores_and_deviations = [
            (term.scores, 0 if term.deviations is None else term.deviations) for term in self._model.terms
        ]
        with np.errstate(invalid="ignore"):
            minimum = min(
                [np.inf, *((scores - deviations).min() for scores, deviations in scores_and_deviations)]
            )
            return minimum, max(
                [-np.inf, *((scores + deviations).max() for scores, deviations in scores_and_deviations)]
            )

    def _build_overall_data(self) -> ExplanationData:
        return {
            "type": "univariate",
            "names": self.feature_names,
            "scores": list(compute_term_importances(self._model)),
        }

    def _list_bin_names(self, axis: Axis) -> list[Any]:
        if isinstance(axis, CategoricalAxis):
            return list(axis.names)
        return list(axis.compute_edges(self._model.get_feature(axis.feature).bounds))

    def _build_density_data(self, term: Term) -> ExplanationData:
        feature = self._model.get_feature(term.features[0])
        if feature.histogram is None or feature.bounds is None:
            return {
                "names": self._list_bin_names(term.axes[0]),
                "scores": list(term.get_effective_weights()[REAL]),
            }
        edges = np.linspace(*feature.bounds, len(feature.histogram) - 1)
        return {"names": list(edges), "scores": list(feature.histogram[REAL])}

    def _build_specific_data(self, index: int) -> ExplanationData:
        term = self._model.terms[index]
        names, real_slices = list(map(self._list_bin_names, term.axes)), (REAL,) * len(term.axes)
        scores = squeeze_class_axis(term.scores)[real_slices].copy()
        common = {"scores": scores, "scores_range": self._score_range}
        if len(names) > 1:
            extra_names = {"further_names": names[2:]} if names[2:] else {}
            return {
                "type": "interaction",
                "left_names": names[0],
                "right_names": names[1],
                **extra_names,
                **common,
            }
        deviations = None if term.deviations is None else squeeze_class_axis(term.deviations)[real_slices]
        with np.errstate(invalid="ignore"):
            interval_bounds = {
                "upper_bounds": None if deviations is None else scores + deviations,
                "lower_bounds": None if deviations is None else scores - deviations,
            }
        univariate_data = {"type": "univariate", "names": names[0], "density": self._build_density_data(term)}
        return univariate_data | common | interval_bounds | self._build_class_metadata()

    def _build_figure(self, index: int | None, class_label: ClassLabel | None) -> ExplanationData:

        model = self._model
        if index is None:
            titles = [model.format_term_title(term.features) for term in model.terms]
            return build_importance_figure(
                titles, compute_term_importances(model).tolist(), "Mean absolute score"
            )
        output_index = model.n_outputs - 1 if class_label is None else model.get_output_index(class_label)
        return build_term_figure(PlotData(model, model.terms[index].features, output=output_index))


class LocalExplanation(Explanation):
    """An explanation of each row's prediction by the contributions of the terms.

    For a classifier, the "actual" and "predicted" values in `data` are indices into the estimator's `classes_`.
    """

    explanation_type = "local"

    def __init__(
        self, model: Model, name: str, rows: Rows, offset: FloatArray | None, outcomes: FloatArray
    ) -> None:
        super().__init__(model, name, len(rows))
        self._rows, self._offset, self._targets = rows, offset, outcomes
        self._contributions = squeeze_class_axis(scoring.compute_contributions(model, rows))
        self._scores = scoring.compute_scores(model, rows, offset)

    @cached_property
    def _performance(self) -> dict[str, np.ndarray]:
        model, actual = self._model, self._targets
        if not model.link_function.is_invertible:
            predicted = np.full(len(actual), np.nan)
            return {
                "actual": actual,
                "predicted": predicted,
                "actual_score": actual,
                "predicted_score": predicted,
            }
        predictions = scoring.convert_to_predictions(model, self._scores)
        if not model.is_classifier:
            return {
                "actual": actual,
                "predicted": predictions,
                "actual_score": actual,
                "predicted_score": predictions,
            }
        predicted, row_indices = scoring.predict_class_indices(model, self._scores), np.arange(len(actual))
        is_known = not np.isnan(actual).any()
        return {
            "actual": actual.astype(np.intp) if is_known else actual,
            "predicted": predicted,
            "actual_score": predictions[row_indices, actual.astype(np.intp)] if is_known else actual,
            "predicted_score": predictions[row_indices, predicted],
        }

    @property
    def selector(self) -> pd.DataFrame:
        """A table with one row per explained sample. A row's index is its `key` in `data` and `visualize`."""
        performance = self._performance
        columns = {"Actual": performance["actual"], "Predicted": performance["predicted"]}
        if self._model.is_classifier:
            columns |= {"PrScore": performance["predicted_score"], "AcScore": performance["actual_score"]}
        residuals = performance["actual_score"] - performance["predicted_score"]
        return pd.DataFrame(columns | {"Resid": residuals, "AbsResid": np.abs(residuals)}).round(3)

    def _get_feature_value(self, term: Term, row_index: int) -> Any:
        column = self._rows.columns[term.features[0]]
        if len(term.axes) > 1:
            return ""
        if isinstance(column, LabelColumn):
            return np.nan if column.codes[row_index] < 0 else column.labels[column.codes[row_index]]
        return float(column.values[row_index])

    def _build_specific_data(self, index: int) -> ExplanationData:
        base_scores = {"Intercept": self._model.intercept}
        if self._offset is not None:
            base_scores["init_score"] = self._offset[index]
        performance = {name: values[index] for name, values in self._performance.items()}
        return {
            "type": "univariate",
            "names": self.feature_names,
            "scores": list(self._contributions[index]),
            "values": [self._get_feature_value(term, index) for term in self._model.terms],
            "extra": {
                "names": list(base_scores),
                "scores": [squeeze_class_axis(base_score)[()] for base_score in base_scores.values()],
                "values": [1] * len(base_scores),
            },
            "perf": {"is_classification": self._model.is_classifier, **performance},
        } | self._build_class_metadata()

    def _build_figure(self, index: int | None, class_label: ClassLabel | None) -> ExplanationData:

        model, row_index = self._model, self._resolve_key(index or 0)
        output_index = (
            self._scores[row_index].argmax() if class_label is None else model.get_output_index(class_label)
        )
        class_name = str(model.classes[output_index]) if model.classes and model.n_outputs > 1 else None
        explanation = explain_sample(model, self._rows.take_rows(np.array([row_index])), class_name)
        return build_contributions_figure(
            {"Current": explanation}, axis_title=Unit(model, "score", int(output_index)).title
        )


class ExplanationMethods(PredictionMethods):
    #: The class attributes of InterpretML's explainer interface.
    available_explanations: ClassVar = ["global", "local"]
    explainer_type = "model"

    def explain_global(self, name: str | None = None) -> GlobalExplanation:
        """Explain the model by the importance and shape function of each term.

        Parameters
        ----------
        name : str, optional
            The name of the explanation; by default the estimator's class name.

        Returns
        -------
        GlobalExplanation
            An object whose `data` and `visualize` take a term's index or name.
        """
        model = self.to_model()
        return GlobalExplanation(model, name or type(self).__name__, len(model.terms))

    @fill_docstring()
    def explain_local(
        self,
        X: TableLike,
        y: ArrayLike | None = None,
        name: str | None = None,
        init_score: InitScore | None = None,
    ) -> LocalExplanation:
        """Explain each row's prediction by the contributions of the terms.

        Parameters
        ----------
        $X
        y : array-like of shape (n_rows,), optional
            Observed labels or target values, reported beside the predictions.
        name : str, optional
            The name of the explanation; by default the estimator's class name.
        $init_score

        Returns
        -------
        LocalExplanation
            An object whose `data` and `visualize` take a row's index.
        """
        model = self.to_model()
        rows = self._prepare_rows(self._get_scorer(), X)
        targets = np.full(len(rows), np.nan) if y is None else encode_target(model, y, len(rows)).outcomes
        # Copy the rows, because the columns may be the caller's arrays, which can change before they are read.
        copied_rows, offset = (
            rows.take_rows(np.arange(len(rows))),
            self._compute_offset(model, X, rows, init_score),
        )
        return LocalExplanation(model, name or type(self).__name__, copied_rows, offset, targets)
