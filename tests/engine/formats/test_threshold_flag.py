"""The flag column of the SQL export and of `score` matches the dashboard's classification at the threshold."""

import io

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from typer.testing import CliRunner

from app.cli.main import cli
from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.binding_inference import propose_binding
from ebm_engine.evaluation.datasets.dataset import bind
from ebm_engine.evaluation.datasets.score_cache import ScoreCache
from ebm_engine.formats.documents.document import Document
from ebm_engine.formats.documents.writer import iterate_document_chunks, save_json
from ebm_engine.formats.exports import export
from ebm_engine.formats.exports.threshold_flag import build_review_flag, build_threshold_flag
from tests.support.dashboard_client import DashboardClient
from tests.support.databases import query_sqlite
from tests.support.untidy_tables import build_model, write_untidy_table

REGRESSION, LOG_LINK, BINARY, MULTICLASS = range(4)


def write_files(directory, task):
    model, model_path = build_model(task), directory / "model.json"
    save_json(iterate_document_chunks(Document(model, model)), model_path)
    return model, model_path, write_untidy_table(directory, task, "comma")


def run_command(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)))


@pytest.mark.parametrize(
    ("task", "class_index"), [(REGRESSION, None), (LOG_LINK, None), (BINARY, 0), (BINARY, 1), (MULTICLASS, 1)]
)
def test_threshold_flag_matches_dashboard(run_query, tmp_path, task, class_index):
    model, model_path, table = write_files(tmp_path, task)
    positive_class = None if class_index is None else model.class_names[class_index]
    binding = replace(propose_binding(model, table.stored), positive_class=positive_class)
    dataset = bind(model, table.stored, binding)
    predictions = ScoreCache(dataset).scored(model).prediction
    threshold = float(np.unique(predictions)[10:12].mean())
    expected = (predictions >= threshold).astype(int).tolist()

    flag = build_review_flag(model, replace(binding, threshold=threshold))
    query = b"".join(export(Document(model, model), "sql", keep=["id"], data=dataset, flag=flag)).decode()
    assert run_query(query, table.stored).sort_values("id")[flag.column_name].tolist() == expected

    options = [f"--threshold={threshold}", "--keep=id"]
    if positive_class is not None:
        options.append(f"--positive-class={positive_class}")
    query = run_command("export", model_path, "--to=sql", "--data", table.path, *options).stdout
    assert run_query(query, table.stored).sort_values("id")[flag.column_name].tolist() == expected
    output = pd.read_csv(io.StringIO(run_command("score", model_path, table.path, *options).stdout))
    assert output[flag.column_name].tolist() == expected


@pytest.mark.parametrize("follow_table", ["yes", "no"])
def test_downloaded_sql_flags_selected_class(serve, tmp_path, follow_table):
    model, model_path, table = write_files(tmp_path, MULTICLASS)
    client, class_name = DashboardClient(serve().url).open_files(model_path, table.path), model.class_names[0]
    options = {"to": "sql", "follow_table": follow_table, "class": class_name}
    # A threshold that is only proposed adds no flag.
    assert f"flag_{class_name}" not in query_sqlite(client.download_export(**options).text, table.stored)
    client.set_field("binding.inline.threshold", "50")
    output = query_sqlite(client.download_export(**options).text, table.stored)
    assert output[f"flag_{class_name}"].tolist() == (output[f"probability_{class_name}"] >= 0.5).tolist()


@pytest.mark.parametrize(
    ("task", "threshold", "positive_class", "message"),
    [
        (BINARY, 20, None, "above 0 and below 1"),
        (BINARY, 0.2, "absent", "no class 'absent'"),
        (MULTICLASS, 0.2, None, "needs a positive class"),
        (REGRESSION, np.nan, None, "finite number"),
    ],
)
def test_invalid_threshold_flag_is_rejected(task, threshold, positive_class, message):
    with pytest.raises(InputError, match=message):
        build_threshold_flag(build_model(task), threshold, positive_class)
