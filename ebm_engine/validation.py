"""The public function `validate`."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

import pandas as pd
lazy from sklearn.base import BaseEstimator

from ebm_engine.errors import InputError
from ebm_engine.evaluation.cohorts.conditions import parse_conditions
from ebm_engine.evaluation.datasets.dataset_options import DatasetOptions
from ebm_engine.evaluation.datasets.mapping_file import read_mapping_file
from ebm_engine.evaluation.validation.dataset_validation import ValidationSettings
from ebm_engine.evaluation.validation.limits import build_limits
from ebm_engine.evaluation.validation.result import ValidationResult
from ebm_engine.formats.dataset_loading import TableInput
from ebm_engine.formats.documents.document import Document
from ebm_engine.formats.documents.reader import load_document
from ebm_engine.formats.table_validation import MappingPaths, validate_tables
from ebm_engine.model import Model
lazy from ebm_engine.estimators import from_interpret

type ModelInput = BaseEstimator | Document | Model | str | os.PathLike[str]


def _convert_to_document(model: ModelInput) -> Document:
    if isinstance(model, Document):
        return model
    if isinstance(model, Model):
        return Document(model, model)
    if isinstance(model, str | os.PathLike):
        document = load_document(model)
        if document.notices:
            warnings.warn(" ".join(document.notices), stacklevel=3)
        return document
    if not isinstance(model, BaseEstimator):
        raise InputError(f"model must be a fitted estimator or a path, got {type(model).__name__}.")
    return (model if hasattr(model, "to_document") else from_interpret(model)).to_document()


def _name_tables(datasets: Mapping[str, TableInput] | TableInput) -> dict[str, TableInput]:
    if isinstance(datasets, pd.DataFrame):
        return {"data": datasets}
    if isinstance(datasets, str | os.PathLike):
        return {Path(datasets).name: datasets}
    if not isinstance(datasets, Mapping):
        raise InputError(f"datasets must map names to data frames or paths, got {type(datasets).__name__}.")
    return {str(name): table for name, table in datasets.items()}


def validate(
    model: ModelInput,
    datasets: Mapping[str, TableInput] | TableInput,
    *,
    target: str | None = None,
    outcome_classes: Mapping[str, object] | None = None,
    weight: str | None = None,
    exposure: str | None = None,
    offset: str | None = None,
    no_weights: bool = False,
    no_offset: bool = False,
    group: str | None = None,
    date: str | None = None,
    day_first: bool | None = None,
    columns: Mapping[str, str] | None = None,
    mapping: MappingPaths | str | os.PathLike[str] | None = None,
    decimal_separator: Literal[".", ","] | None = None,
    positive_class: object = None,
    threshold: float | None = None,
    split: str | None = None,
    reference: str | None = None,
    subgroup: str = "",
    by: str | Sequence[str] = (),
    minimums: Mapping[str, float] | None = None,
    maximums: Mapping[str, float] | None = None,
) -> ValidationResult:
    """Measure a model's performance, drift and subgroups on one or more datasets.

    Parameters
    ----------
    model : estimator, Document, Model, str or path-like
        A fitted estimator of this package or of InterpretML, or a model file. If it has a history, the original
        model is evaluated too.
    datasets : mapping of str to DataFrame or path, or one DataFrame or path
        The tables by name. A table without outcomes gives only drift.
    target : str, optional
        The outcome column. By default, the one that the model records or that its predictions identify.
    outcome_classes : mapping, optional
        The model's class for values of the outcome column, such as {"died": 1}.
    weight, exposure, offset : str, optional
        The columns of sampling weights, of exposures, and of addends to the score. By default, those that the model
        records.
    no_weights, no_offset : bool, default=False
        Whether a table has no weights, or no exposure or offset, unless it has a column that is named above.
    group : str, optional
        The column of patients or sites, for cluster-robust intervals.
    date : str, optional
        The column of dates for the trend. By default it is inferred.
    day_first : bool, optional
        The order of dates such as 03/04/2024, if the column does not determine it.
    columns : mapping of str to str, optional
        Column names by feature name.
    mapping : path, or mapping of str to path, optional
        A mapping file for all tables, or mapping files by dataset name.
    decimal_separator : {".", ","}, optional
        Resolves ambiguous values such as 2.174 and 1,234.
    positive_class : label, optional
        The class that counts as the event. By default, the last.
    threshold : float, optional
        The decision threshold; 0.5 for a classifier by default.
    split : str, optional
        A site column. Each of its values becomes a dataset.
    reference : str, optional
        The name of the training dataset. By default, drift is measured against the model's bin weights.
    subgroup : str, default=""
        Conditions such as "sex = female and age > 80", which restrict all results except drift.
    by : str or sequence of str, default=()
        The column, or the crossed columns, of the fairness table.
    minimums, maximums : mapping of str to float, optional
        Limits by metric key, "psi" or "score_shift", such as {"auc": 0.75}. They determine `passed`.

    Returns
    -------
    ValidationResult
        Print it, or call `to_dict` or `to_frame`.

    Raises
    ------
    InputError
        If a table or an argument is invalid, or the model seems to need a weight, exposure or offset that is not given.
    """
    if decimal_separator not in (None, ".", ","):
        raise InputError(f"decimal_separator must be '.' or ',', got {decimal_separator!r}.")
    options = DatasetOptions(
        target=target,
        outcome_classes={str(value): str(label) for value, label in (outcome_classes or {}).items()},
        weight=weight,
        exposure=exposure,
        offset=offset,
        no_weights=no_weights,
        no_offset=no_offset,
        group=group,
        date=date,
        columns=columns or {},
        mapping_file=None if mapping is None or isinstance(mapping, Mapping) else read_mapping_file(mapping),
        decimal_separator=decimal_separator,
        positive_class=None if positive_class is None else str(positive_class),
        threshold=threshold,
    )
    by_columns = [by] if isinstance(by, str) else list(by)
    return validate_tables(
        _convert_to_document(model),
        _name_tables(datasets),
        options,
        ValidationSettings(reference, parse_conditions(subgroup), by_columns, day_first, date is not None),
        build_limits((minimums or {}).items(), (maximums or {}).items()),
        split,
        mapping if isinstance(mapping, Mapping) else None,
    )
