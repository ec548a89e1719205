"""The Python API that serves a review from a script or a notebook."""

import getpass
import html
import os
import secrets
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from app.auth.config import AccessConfig
from app.review import Actor, ReviewService
from app.review.dataset_files import write_dataset_file
from app.review.dataset_records import make_unique_name
from app.review.uploads import Upload
from app.server.runner import Server
from ebm_engine import from_interpret
from ebm_engine.errors import InputError
from ebm_engine.estimators.argument_types import TableLike
from ebm_engine.estimators.ebm import Estimator
from ebm_engine.estimators.loading import build_estimator_with_history
from ebm_engine.evaluation.datasets.binding_inference import propose_binding, with_target
from ebm_engine.formats.documents.writer import iterate_document_chunks, save_json
from ebm_engine.model import Model
from ebm_engine.model.inputs import RawTable, find_column_indices

# A notebook saves the link with its output, so the token in it must expire with the process.
_PROCESS_TOKEN = secrets.token_urlsafe(32)


class OpenReview:
    """A handle to a served review, returned by `show`. As a context manager, it stops the server on exit.

    The review is stored in the data directory, so it persists after this process exits.

    Attributes
    ----------
    url : str
        The URL of the review, including the access token.
    model : Estimator
        A new estimator with every edit applied so far.
    """

    def __init__(self, service: ReviewService, review_id: str, server: Server) -> None:
        self._service, self._review_id, self._server = service, review_id, server
        self.url = server.build_login_url(review=review_id)

    @property
    def model(self) -> Estimator:
        """A new estimator with every edit applied so far."""
        return build_estimator_with_history(self._service.load_review(self._review_id).document)

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write the edited model with its history as JSON, as the Export button does.

        Parameters
        ----------
        path : str or path-like
            The output file.
        """
        save_json(iterate_document_chunks(self._service.load_review(self._review_id).document), path)

    def wait(self) -> Estimator:
        """Block until Enter is pressed, while the server keeps running.

        Returns
        -------
        Estimator
            A new estimator with every edit applied so far.
        """
        input(f"Review the model at {self.url} and press Enter when you are done. ")
        return self.model

    def close(self) -> None:
        """Stop the server. The review stays in the data directory."""
        self._server.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<review at {self.url}>"

    def _repr_html_(self) -> str:
        return f'<a href="{html.escape(self.url)}" target="_blank">Open the review in EBM Workbench</a>'


def _build_labelled_frame(model: Model, X: TableLike, y: Any) -> tuple[pd.DataFrame, str | None]:
    """Combine the columns of `X`, named after the features of `model`, and the outcomes `y`, into one DataFrame.

    Return `(frame, target_name)`. `target_name` is the name of the column that holds `y`, or None if `y` is None.
    """
    table, feature_names = RawTable(X), [feature.name for feature in model.features]
    column_indices = find_column_indices(
        table, feature_names, [feature.name for feature in model.used_features]
    )
    frame = pd.DataFrame(
        {
            name: pd.Series(table.get_column(column_index)).array
            for name, column_index in column_indices.items()
        }
    )
    if isinstance(X, pd.DataFrame):
        # Keep the other columns, such as a site or an exposure.
        other_indices = sorted(set(range(X.shape[1])) - set(column_indices.values()))
        other_columns = {str(X.columns[index]): X.iloc[:, index].array for index in other_indices}
        frame = frame.assign(**{name: values for name, values in other_columns.items() if name not in frame})
    frame = frame.astype(
        {
            name: "string"
            for name, dtype in frame.dtypes.items()
            if dtype == np.dtype(object) or dtype.kind == "c"
        }
    )
    if y is None:
        return frame, None
    if len(y) != len(frame):
        raise InputError(f"X has {len(frame)} rows and y has {len(y)}.")
    target_name = str(getattr(y, "name", None) or model.target_name or "outcome")
    while target_name in frame.columns:
        target_name += "_"
    return frame.assign(**{target_name: np.ravel(y)}), target_name


def show(
    model: BaseEstimator,
    X: TableLike | None = None,
    y: ArrayLike | None = None,
    *,
    datasets: Mapping[str, tuple[TableLike, ArrayLike | None]] | None = None,
    name: str = "Model",
    home: str | os.PathLike[str] | None = None,
    port: int = 0,
    url_prefix: str | None = None,
    browser: bool | None = None,
) -> OpenReview:
    """Create a review of a fitted EBM and serve it in a background thread.

    Parameters
    ----------
    model : estimator
        A fitted EBM from `ebm_engine` or InterpretML. It is not modified.
    X : table-like of shape (n_rows, n_features), optional
        The features of the evaluation dataset. Every column of a DataFrame is copied to the data directory, so that
        it can serve as a weight, exposure or subgroup. Drop any that must not be stored.
    y : array-like of shape (n_rows,), optional
        The outcomes of `X`. Requires `X`.
    datasets : mapping of str to (X, y), optional
        Further datasets by name, such as one per hospital. Each `y` may be None.
    name : str, default="Model"
        The name of the review.
    home : str or path-like, optional
        The data directory. Defaults to the user's data directory for EBM Workbench.
    port : int, default=0
        The port to listen on; 0 selects a free port.
    url_prefix : str, optional
        The path at which a proxy serves this port; "{port}" is replaced with the port. On JupyterHub it defaults
        to the path of jupyter-server-proxy.
    browser : bool, optional
        Whether to open a web browser. By default a script without `url_prefix` opens one, and a notebook shows a
        link.

    Returns
    -------
    OpenReview
        A handle with the review's URL and its edited model.
    """
    if X is None and y is not None:
        raise InputError("X is required when y is given, got X=None.")
    tables = {} if X is None else {"X": (X, y)}
    for dataset_name, pair in (datasets or {}).items():
        if not (isinstance(pair, tuple) and len(pair) == 2):
            raise InputError(f"datasets[{dataset_name!r}] must be a tuple (X, y), got {type(pair).__name__}.")
        tables[make_unique_name(str(dataset_name), tables)] = pair
    document = from_interpret(model).to_document()
    original_model = document.original
    if url_prefix is None and "JUPYTERHUB_SERVICE_PREFIX" in os.environ:
        url_prefix = os.environ["JUPYTERHUB_SERVICE_PREFIX"] + "proxy/{port}/"
    service = ReviewService.open_directory(None if home is None else Path(home))
    with service.create_temporary_directory() as directory:
        dataset_files = []
        for index, (dataset_name, (features, outcomes)) in enumerate(tables.items()):
            frame, target = _build_labelled_frame(original_model, features, outcomes)
            binding = propose_binding(original_model, frame, table_name=dataset_name)
            binding = with_target(original_model, frame, binding, target)
            dataset_files.append(write_dataset_file(original_model, frame, directory / str(index), binding))
        review_id = service.create_review_from_upload(
            Upload(name, document, dataset_files), Actor(getpass.getuser())
        )
    access_config = AccessConfig(
        prefix=url_prefix or "/", is_proxied=url_prefix is not None, temporary_token=_PROCESS_TOKEN
    )
    server = Server(service, port, access=access_config)
    server.start_background_thread()
    review = OpenReview(service, review_id, server)
    if browser or (browser is None and url_prefix is None and "ipykernel" not in sys.modules):
        server.open_browser(review=review_id)
    return review
