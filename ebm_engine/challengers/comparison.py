"""Comparison of EBMs with scikit-learn baselines on the same test rows, to measure the cost of interpretability or
of edits.
"""

import threading
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ebm_engine.challengers.baseline_targets import has_exposure
from ebm_engine.challengers.baselines import FAMILIES, BaselineTrainer
from ebm_engine.errors import InputError
from ebm_engine.evaluation import Dataset, Metric, Predictions, compute_all_metrics
from ebm_engine.evaluation.datasets.predictions import get_class_index, infer_task
from ebm_engine.evaluation.datasets.sampling_question import require_answer
from ebm_engine.evaluation.datasets.score_cache import ScoreCache
from ebm_engine.formatting import format_list
from ebm_engine.model import IndexArray, Model, Rows
from ebm_engine.model.target import Target
from ebm_engine.training import Cancelled, Progress, holdout
from ebm_engine.training.refit import build_refit_settings
from ebm_engine.training.trainer import train_terms

_TEST_FRACTION, _SPLIT_SEED = 0.3, 0
_MIN_TRAINING_ROWS = 30
_REPORTED_METRIC_KEYS = {"rmse", "mae", "r2", "auc", "log_loss", "brier", "accuracy"}


class ModelResult(NamedTuple):
    """The metrics of one model in a comparison.

    Attributes
    ----------
    name : str
        The model's name.
    details : str
        The selected hyperparameters, or the reason that the fit failed. Empty for a model that was passed in.
    metrics : tuple of Metric
        The same metrics in the same order for every model. Empty if the fit failed.
    seconds : float or None
        CPU time of the fit, including the hyperparameter search. None for an EBM.
    """

    name: str
    #: The selected hyperparameters, as text.
    details: str
    #: Empty if the fit failed.
    metrics: tuple[Metric, ...]
    #: CPU time; None for an EBM.
    seconds: float | None = None


class Comparison(NamedTuple):
    """The result of `compare`.

    Attributes
    ----------
    results : tuple of ModelResult
        The models that were passed in, followed by those that `compare` fitted.
    description : str
        Which rows were used for training and for testing.
    """

    #: The models that were passed in, then those that were fitted here.
    results: tuple[ModelResult, ...]
    #: A description of the training and test rows, to be displayed with the metrics.
    description: str


class _DataSplit(NamedTuple):
    """A subset of a dataset's labelled rows."""

    indices: IndexArray
    rows: Rows
    target: Target

    def select_rows(self, indices: IndexArray) -> _DataSplit:
        return _DataSplit(self.indices[indices], self.rows.take_rows(indices), self.target.take_rows(indices))


RETRAINED_EBM_NAME = "EBM trained afresh"


def _select_labelled_rows(dataset: Dataset) -> _DataSplit:
    name = dataset.binding.table_name or "the table"
    require_answer(dataset.sampling_question)
    if dataset.model.needs_init_score and dataset.target.offsets is None:
        raise InputError(f"A comparison needs the model's exposure or offset; choose its column of {name}.")
    if absent_features := dataset.absent_features:
        raise InputError(
            f"A comparison needs every feature, but {name} has no column for {format_list(absent_features)}."
        )
    if not len(indices := dataset.target.find_labelled_indices()):
        raise InputError(f"A comparison needs outcomes; choose the target column of {name}.")
    return _DataSplit(indices, dataset.rows.take_rows(indices), dataset.target.take_rows(indices))


def _split_datasets(dataset: Dataset, training_dataset: Dataset | None) -> tuple[_DataSplit, _DataSplit, str]:
    """Return the training split, the test split, and a description of both.

    If `training_dataset` is None, both splits are drawn at random from `dataset`.
    """
    labelled_rows = _select_labelled_rows(dataset)
    name = dataset.binding.table_name or "the table"
    if training_dataset is not None:
        train_set = _select_labelled_rows(training_dataset)
        if (train_set.target.offsets is None) != (labelled_rows.target.offsets is None):
            raise InputError(
                f"A comparison needs an exposure or offset in both {name} and the training table, or in neither."
            )
        description = (
            f"The challengers were fitted on the {len(train_set.target):,} rows of "
            f"{training_dataset.binding.table_name or 'the training table'}. "
            f"Every model is judged on the {len(labelled_rows.target):,} rows of {name}."
        )
        return train_set, labelled_rows, description
    strata = holdout.compute_strata(labelled_rows.target.outcomes, dataset.model.is_classifier)
    groups = holdout.drop_single_group(labelled_rows.target).groups
    is_held_out = holdout.select_stratified_groups(strata, groups, _TEST_FRACTION, _SPLIT_SEED)
    train_indices, test_indices = np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)
    description = (
        f"The challengers and the “{RETRAINED_EBM_NAME}” were fitted on {len(train_indices):,} random rows "
        f"of {name}, and every "
        f"model is judged on the other {len(test_indices):,}. The reviewed model was trained elsewhere, "
        f"perhaps on more "
        "rows or on these very ones, so compare the challengers with the fresh EBM."
    )
    return labelled_rows.select_rows(train_indices), labelled_rows.select_rows(test_indices), description


def compare(
    models: Mapping[str, Model],
    table: Dataset,
    training: Dataset | None = None,
    *,
    progress: Callable[[Progress], object] | None = None,
    cancel: threading.Event | None = None,
) -> Comparison:
    """Fit five baseline model families on `training`, and evaluate them and `models` on `table`.

    Fits and metrics use each dataset's weights and offsets, and every split keeps its groups whole.

    Parameters
    ----------
    models : mapping of str to Model
        Versions of the model that both datasets are bound to, by name. The baselines use that model's features.
    table : Dataset
        The evaluation dataset.
    training : Dataset or None, default=None
        The training dataset. If None or equal to `table`, 70% of `table` is used for training and the rest for
        evaluation, and an EBM with the same terms is also fitted, so that one comparison uses identical rows.
    progress : callable or None, default=None
        Called with a `Progress` before each fit, and at the end.
    cancel : threading.Event or None, default=None
        Setting it raises `ebm_engine.training.Cancelled`.

    Returns
    -------
    Comparison
        The metrics of each model.
    """
    model, binding = table.model, table.binding
    if infer_task(model) == "scores" or not model.terms:
        raise InputError("This model gives no predictions of its own that others could be compared with.")
    if training is not None and training.frame.equals(table.frame):
        training = None
    train_set, test_set, description = _split_datasets(table, training)
    train_set = train_set._replace(target=holdout.drop_single_group(train_set.target))
    score_cache = ScoreCache(table)
    metric_keys = _REPORTED_METRIC_KEYS | ({"deviance"} if has_exposure(model, test_set.target) else set())
    if len(train_set.target) < _MIN_TRAINING_ROWS or len(np.unique(train_set.target.outcomes)) < 2:
        raise InputError(
            f"A comparison needs {_MIN_TRAINING_ROWS} rows to fit on, with more than one outcome."
        )
    names = [RETRAINED_EBM_NAME] * (training is None) + [*FAMILIES]

    def raise_if_cancelled() -> None:
        if cancel is not None and cancel.is_set():
            raise Cancelled("The comparison was cancelled.")

    def compute_metrics(predictions: Predictions) -> tuple[Metric, ...]:
        predictions = replace(
            predictions,
            positive_index=get_class_index(model, binding.positive_class),
            threshold=binding.threshold,
        )
        return tuple(metric for metric in compute_all_metrics(predictions) if metric.key in metric_keys)

    def evaluate_ebm(ebm: Model) -> tuple[Metric, ...]:
        return compute_metrics(score_cache.scored(ebm, test_set.indices))

    baselines = BaselineTrainer(model, train_set.rows, train_set.target, raise_if_cancelled)

    def evaluate_challenger(name: str) -> ModelResult:
        if name == RETRAINED_EBM_NAME:
            terms, settings = [term.axes for term in model.terms], build_refit_settings(model)
            ebm = train_terms(
                model.features,
                terms,
                train_set.rows,
                train_set.target,
                model.classes,
                settings,
                cancel=cancel,
            )
            return ModelResult(name, "the original's terms and bins", evaluate_ebm(ebm))
        predictions, details, seconds = baselines.evaluate_family(name, test_set.rows, test_set.target)
        return ModelResult(name, details, compute_metrics(predictions), seconds)

    results = [ModelResult(name, "", evaluate_ebm(version)) for name, version in models.items()]
    for index, name in enumerate(names):
        if progress is not None:
            progress(Progress(name, index / len(names)))
        raise_if_cancelled()
        try:
            results.append(evaluate_challenger(name))
        except ValueError as error:
            # Fitting can fail, for example if a class has only one row and cannot be split for early stopping.
            results.append(ModelResult(name, f"Could not be fitted: {str(error).splitlines()[0]}", ()))
    if progress is not None:
        progress(Progress("done", 1.0))
    return Comparison(tuple(results), description)
