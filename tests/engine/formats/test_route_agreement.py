"""Every scoring route reproduces the dashboard's predictions for inconsistently formatted data, for every task.

To cover a new export, add a function to ROUTES. It takes a `Session`, and returns one row of responses (the
prediction, or the probabilities of the model's outputs) for each row of the table.
"""

import io
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import ebm_engine
from app.cli.main import cli
from ebm_engine.formats.documents.document import Document
from ebm_engine.formats.documents.writer import iterate_document_chunks, save_json
from ebm_engine.formats.exports.registry import EXPORT_FORMATS
from ebm_engine.model import links
from tests.support import databases
from tests.support.dashboard_client import DashboardClient
from tests.support.factories import compute_interpretml_scores, load_with_interpretml, score_frame
from tests.support.mapped_tables import build_mapped_table, fetch_download, open_mapped_review
from tests.support.untidy_tables import FILE_FORMATS, UntidyTable, build_model, write_untidy_table

FEATURE_NAMES = {"X": "x", "Colour": "colour"}


class Session(NamedTuple):
    #: A dashboard client with the edited review open.
    client: DashboardClient
    #: The review's JSON export.
    model_path: Path
    table: UntidyTable
    #: Functions that run a query on a frame, by database name.
    databases: dict


def run_command(*arguments):
    result = CliRunner().invoke(cli, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    return result.stdout


def extract_responses(output):
    """Return the responses among the columns of `score`. A binary model has one output."""
    output = output.sort_values("id")
    probabilities = output.filter(like="probability_").to_numpy(float)
    if probabilities.shape[1] == 0:
        return output[["prediction"]].to_numpy(float)
    return probabilities[:, 1:] if probabilities.shape[1] == 2 else probabilities


def predict_with_score_command(session):
    output = run_command("score", session.model_path, session.table.path, "--keep", "id")
    return extract_responses(pd.read_csv(io.StringIO(output)))


def predict_with_downloaded_sql(database, session):
    query = session.client.download_export(to="sql", keep="id").content.decode()
    return extract_responses(session.databases[database](query, session.table.stored))


def predict_after_duckdb_import(session):
    """Let DuckDB infer the column types. The CSV imports of SQLite and PostgreSQL infer none."""
    query, path = session.client.download_export(to="sql", keep="id").content.decode(), session.table.path
    return extract_responses(databases.query_file_in_duckdb(query, path))


def predict_with_exported_sql(session):
    query = run_command("export", session.model_path, "--to=sql", "--keep=id", "--data", session.table.path)
    return extract_responses(databases.query_sqlite(query, session.table.stored))


def predict_with_estimator(session):
    estimator = ebm_engine.load(session.model_path)
    with pytest.warns(ebm_engine.UnseenValueWarning):
        contributions = estimator.eval_terms(session.table.stored.rename(columns=FEATURE_NAMES))
    scores = (contributions.sum(axis=1) + estimator.intercept_).reshape(len(contributions), -1)
    return links.get_link(estimator.link_).compute_responses(scores)


def predict_with_interpretml(session):
    """Follow the Export dialog: add the spellings, rename the columns and convert the numbers."""
    table = session.table
    estimator = load_with_interpretml(session.client.send_command("add_spellings").download_export().json())
    if table.path.suffix == ".parquet":
        frame = pd.read_parquet(table.path)
    else:
        frame = pd.read_csv(table.path, sep=None, engine="python")
    frame = frame.rename(columns=FEATURE_NAMES).assign(x=table.clean["x"], y=table.clean["y"])
    return links.get_link(estimator.link_).compute_responses(compute_interpretml_scores(estimator, frame))


#: Prediction functions, keyed by (export format, route name).
ROUTES = {
    ("json", "score"): predict_with_score_command,
    ("json", "estimator"): predict_with_estimator,
    ("json", "InterpretML"): predict_with_interpretml,
    ("sql", "SQLite"): partial(predict_with_downloaded_sql, "sqlite"),
    ("sql", "DuckDB"): partial(predict_with_downloaded_sql, "duckdb"),
    ("sql", "DuckDB's import"): predict_after_duckdb_import,
    ("sql", "PostgreSQL"): partial(predict_with_downloaded_sql, "postgresql"),
    ("sql", "export --data"): predict_with_exported_sql,
}
#: Lookup tables are for reading, and score no rows.
UNSCORED_FORMATS = {"xlsx", "csv"}


def test_routes_cover_every_export_format():
    assert {export_format for export_format, _ in ROUTES} == set(EXPORT_FORMATS) - UNSCORED_FORMATS


@pytest.mark.parametrize("file_format", FILE_FORMATS)
@pytest.mark.parametrize("task", range(4), ids=["regression", "log_link", "binary", "multiclass"])
def test_routes_agree_on_inconsistently_formatted_data(serve, in_postgresql, tmp_path, task, file_format):
    # Seeds 4 to 7 have numeric categories. Each task and each file format is tested with numeric and with text
    # categories.
    seed = task + 4 * ((task // 2 + FILE_FORMATS.index(file_format)) % 2)
    model, table = build_model(seed), write_untidy_table(tmp_path, seed, file_format)
    model_path = tmp_path / "model.json"
    save_json(iterate_document_chunks(Document(model, model)), model_path)
    server = serve()
    client = DashboardClient(server.url).open_files(model_path, table.path)
    assert client.apply_shift(term="colour")
    model_path.write_bytes(client.download_export().content)

    service = server.app.server.extensions["reviews"]
    review = service.load_review(client.view["review"])
    expected = service.datasets.load_score_cache(review).scored(review.model).responses
    np.testing.assert_allclose(
        expected, model.link_function.compute_responses(score_frame(review.model, table.clean))
    )
    runners = {
        "sqlite": databases.query_sqlite,
        "duckdb": databases.query_duckdb,
        "postgresql": in_postgresql,
    }
    for (_, name), predict in ROUTES.items():
        actual = predict(Session(client, model_path, table, runners))
        np.testing.assert_allclose(actual, expected, rtol=1e-11, atol=1e-11, err_msg=name)


def test_routes_agree_with_exposure_and_mappings(serve, in_postgresql, tmp_path):
    (frame, rates), server = build_mapped_table(), serve()
    client = open_mapped_review(server, tmp_path, frame)
    assert client.apply_shift(term="sex", amount="0.25")
    model_path, table_path, mapping_path = (
        tmp_path / name for name in ("model.json", "cases.csv", "mapping.json")
    )
    model_path.write_bytes(client.download_export().content)
    service = server.app.server.extensions["reviews"]
    review = service.load_review(client.view["review"])
    mapping_url = f"{client.url}reviews/{review.id}/datasets/{review.datasets[0].id}/mappings"
    mapping_path.write_bytes(client.http.get(mapping_url).content)

    expected = service.datasets.load_score_cache(review).scored(review.model).responses
    np.testing.assert_allclose(expected[:, 0], rates * frame["years"] * np.exp(0.25))
    options = ("--keep=id", "--mapping", mapping_path)
    query = fetch_download(client.set_field("dialog.keep", "id"), "export", to="sql").text
    cases = pd.read_csv(io.BytesIO(fetch_download(client, "download_cases", is_filtered=False).content))
    outputs = {
        "score": pd.read_csv(io.StringIO(run_command("score", model_path, table_path, *options))),
        "cases": cases.rename(columns={"current_prediction": "prediction"}),
        "SQLite": databases.query_sqlite(query, frame),
        "DuckDB": databases.query_duckdb(query, frame),
        "DuckDB's import": databases.query_file_in_duckdb(query, table_path),
        "PostgreSQL": in_postgresql(query, frame),
        "export --mapping": databases.query_sqlite(
            run_command("export", model_path, "--to=sql", *options), frame
        ),
    }
    for name, output in outputs.items():
        np.testing.assert_allclose(extract_responses(output), expected, rtol=1e-11, err_msg=name)
