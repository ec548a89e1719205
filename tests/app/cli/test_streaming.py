import gzip
import io
import os
import threading

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from app.cli.main import cli
from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.binding import Binding
from ebm_engine.evaluation.datasets.binding_inference import match_columns
from ebm_engine.evaluation.datasets.dataset import bind
from ebm_engine.formats.batch_scoring import TableMismatchError, score_table
from ebm_engine.formats.documents.document import Document
from ebm_engine.formats.documents.writer import encode_document, save_json
from ebm_engine.formats.exports.predictions_csv import encode_predictions
from ebm_engine.formats.tables import delimited, limits
from ebm_engine.formats.tables import parquet as parquet_files
from ebm_engine.formats.tables.reader import read_table_for
from ebm_engine.parsing.mismatches import AMBIGUOUS_KINDS
from tests.support.factories import generate_model, generate_rows

MODEL = generate_model(2)
NUMERIC_COLUMN_VALUES = [
    ["1.5", "2", "7.250", "NA", "<0.1", "99"],
    ["1,5", "2", "7,250", ""],
    ["1.234", "3", "4", "5", "6", "7", "8"] * 30 + ["2,5"],
    ["1,234", "3"] * 80 + ["2.5"],
    ["1.5", "2,5", "1.234", "1,234"],
    ["1,234", "1.234", "3"],
]
TEXT_VALUES = ["plain", "two\nlines", 'a "quote"', "a;b,c", '\n"\n', ""]


@pytest.fixture(autouse=True)
def use_model_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_json(encode_document(Document(MODEL, MODEL)), "model.json")


def run_score(arguments):
    return CliRunner().invoke(cli, f"score model.json {arguments}".split(), catch_exceptions=False)


def score_in_memory(path):
    frame = read_table_for(MODEL, path)
    binding = Binding(columns=match_columns(MODEL, frame), unreadable_as_missing=True)
    dataset = bind(MODEL, frame, binding)
    if dataset.ambiguities:
        return b"", summarize_report(dataset.ambiguities)
    return b"".join(encode_predictions(MODEL, dataset.rows, True)), summarize_report(dataset.report)


def score_in_batches(path):
    file = io.BytesIO()
    try:
        report = score_table(MODEL, path, file, terms=True, treat_as_missing=True)
    except TableMismatchError as error:
        return b"", summarize_report(error.mismatches)
    return file.getvalue(), summarize_report(report)


def summarize_report(report):
    return [
        (mismatch.sentence, mismatch.kind in ("file_notice", *AMBIGUOUS_KINDS) or mismatch.count)
        for mismatch in report
    ]


@pytest.mark.parametrize("seed", range(12))
def test_batch_scoring_matches_in_memory_scoring(seed, tmp_path, monkeypatch):
    rng, frame = np.random.default_rng(seed), generate_rows(seed)
    for name, values in (
        ("x", NUMERIC_COLUMN_VALUES[seed % 6]),
        ("y", NUMERIC_COLUMN_VALUES[rng.integers(6)]),
        ("note", TEXT_VALUES),
    ):
        frame[name] = rng.choice(values, len(frame))
    frame.loc[298, "colour"], frame.loc[150] = "grün", None
    text = frame.to_csv(index=False, sep=";,\t"[seed % 3], lineterminator=["\n", "\r\n"][seed % 2])
    data = text.encode(["utf-8", "cp1252", "utf-16"][seed // 4])
    (tmp_path / "cases").write_bytes(gzip.compress(data) if seed % 2 else data)
    frame.to_parquet("cases.parquet", row_group_size=170)
    expected = {name: score_in_memory(name) for name in ("cases", "cases.parquet")}
    line_counts = [lines.count(b"\n") for lines, _ in expected.values()]
    assert line_counts == ([0, 0] if "ambiguous" in expected["cases"][1][0][0] else [300, 301])
    monkeypatch.setattr(delimited, "_BATCH_CHARACTERS", int(rng.integers(500, 1500)))
    monkeypatch.setattr(parquet_files, "_VALUES_PER_BATCH", 400)
    monkeypatch.setattr(limits, "MAX_ROWS", 10)
    assert {name: score_in_batches(name) for name in expected} == expected


@pytest.mark.parametrize("batch_size", [1, 2, 3, 7, 1000])
def test_batch_boundary_respects_quotes(batch_size, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_BATCH_CHARACTERS", batch_size)
    (tmp_path / "cases").write_text('x,y,note\n1,5\'10",a\n2, "b,\n3,c" ,"""\n"""\n"",4,"d"')
    assert read_table_for(MODEL, "cases").fillna("").to_numpy().tolist() == [
        ["1", "5'10\"", "a"],
        ["2", "b,\n3,c ", '"\n"'],
        ["", "4", "d"],
    ]


@pytest.mark.parametrize(
    ("last_lines", "message"),
    [
        ("<1,2,red,low\n", "in row 501: '<1'"),
        ("1,2,red\n", "Line 502 has 3"),
        ('1,2,red,"low\n1,2,red,low\n1,2,red,"mid"\n', "Line 502 of this table opens a quote"),
    ],
)
def test_error_in_last_batch_leaves_no_output(last_lines, message, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_BATCH_CHARACTERS", 1000)
    (tmp_path / "cases").write_text("x,y,colour,grade\n" + "1,2,red,low\n" * 500 + last_lines)
    (tmp_path / "out.csv").write_text("earlier")
    for result in (run_score("cases"), run_score("cases -o out.csv")):
        assert (result.exit_code, result.stdout) == (1, "")
        assert message in result.stderr
    assert (tmp_path / "out.csv").read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == 3


def test_score_rejects_truncated_gzip(tmp_path):
    (tmp_path / "cases").write_bytes(gzip.compress(generate_rows(0, 3000).to_csv().encode())[:-500])
    result = run_score("cases")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "cut short" in result.stderr


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_score_reads_named_pipe(tmp_path):
    text = generate_rows(0).to_csv()
    (tmp_path / "cases").write_text(text)
    os.mkfifo("pipe")
    threading.Thread(target=(tmp_path / "pipe").write_text, args=[text], daemon=True).start()
    assert run_score("pipe").stdout == run_score("cases").stdout != ""


def write_partitioned_dataset(directory):
    """Write twelve Parquet files per grade to `directory`, and return their rows in reading order."""
    frame = generate_rows(0, 900).assign(
        id=lambda rows: [f"={n}" for n in rows.index], part=np.arange(900) % 12
    )
    frame = frame.fillna({"grade": "__HIVE_DEFAULT_PARTITION__"}).sort_values(["grade", "part"])
    for (grade, part), rows in frame.groupby(["grade", "part"]):
        (directory / f"grade={grade}").mkdir(parents=True, exist_ok=True)
        rows.drop(columns="grade").to_parquet(directory / f"grade={grade}/part.{part}.parquet")
    (directory / "_SUCCESS").touch()
    return frame.replace("__HIVE_DEFAULT_PARTITION__", None)


def test_score_reads_hive_partitioned_directory(tmp_path):
    frame = write_partitioned_dataset(tmp_path / "cases")
    frame.to_parquet("one.parquet")
    directory_result, file_result = run_score("cases --keep ID"), run_score("one.parquet --keep id")
    assert (directory_result.stdout, directory_result.stderr) == (file_result.stdout, file_result.stderr)
    assert pd.read_csv(io.StringIO(directory_result.stdout)).id.tolist() == ("'" + frame.id).tolist()
    assert run_score("cases -o cases/out.csv").exit_code == 2
    frame.drop(columns="x").to_parquet("cases/z.parquet")
    assert "other columns" in run_score("cases").stderr


def test_parquet_size_limit_applies_before_dictionary_decoding():
    import pyarrow as pa
    from pyarrow import parquet

    column = pa.DictionaryArray.from_arrays(np.zeros(1_000_000, dtype=np.int32), ["a" * 100_000])
    parquet.write_table(pa.table({"x": column}), "cases.parquet", store_schema=False)
    with pytest.raises(InputError, match="limit of 1 GB"):
        read_table_for(MODEL, "cases.parquet")


def test_dask_scoring_matches_local_scoring(tmp_path):
    distributed = pytest.importorskip("distributed")
    write_partitioned_dataset(tmp_path / "cases")
    local = run_score("cases --terms --keep id")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    scheduler_options = {"scheduler_kwargs": {"dashboard_address": "127.0.0.1:0", "dashboard": False}}
    with distributed.LocalCluster(**options, **scheduler_options) as cluster:
        remote = run_score(f"cases --terms --keep id --dask {cluster.scheduler_address}")
        with distributed.Client(cluster) as client:
            n_tasks = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert remote.stdout == local.stdout
    assert remote.stdout.count("\n") == 901
    assert remote.stderr == local.stderr != ""
    assert len(n_tasks) == 2
    assert sum(n_tasks.values()) >= 120
