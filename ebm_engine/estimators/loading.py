"""Loading of an estimator from a model file."""

import os
import warnings

from msgspec.structs import replace

from ebm_engine.estimators.ebm import Estimator, build_estimator
from ebm_engine.formats.documents.document import Document
from ebm_engine.formats.documents.reader import load_document


def build_estimator_with_history(document: Document) -> Estimator:
    estimator = build_estimator(document.model)
    # Without entries, a second copy of the score tables is not needed.
    empty_model = replace(document.model, terms=())
    estimator._history = (
        document if document.entries else replace(document, model=empty_model, original=empty_model)
    )
    return estimator


def load(path: str | os.PathLike[str]) -> Estimator:
    """Load a fitted estimator from a model file.

    Parameters
    ----------
    path : str or path-like
        A JSON file of InterpretML, GAM Changer or EBM Workbench, optionally gzipped.

    Returns
    -------
    ExplainableBoostingClassifier or ExplainableBoostingRegressor
        The model, with the file's history.

    Raises
    ------
    InputError
        If the file is not a valid model or exceeds the size limits.
    """
    document = load_document(path)
    if document.notices:
        warnings.warn(" ".join(document.notices), stacklevel=2)
    return build_estimator_with_history(document)
