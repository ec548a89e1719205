import gzip
import io
import json
import warnings
import zipfile

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from typer.testing import CliRunner

from app.cli.main import cli
from ebm_engine.editing import Region, Shift
from ebm_engine.errors import InputError
from ebm_engine.formats.documents.document import Document
from ebm_engine.formats.documents.interpretml.writer import DETAIL_LEVELS
from ebm_engine.formats.documents.reader import load_document, parse_document
from ebm_engine.formats.documents.writer import encode_document
from ebm_engine.formats.exports.lookup_tables import encode_term_csv
from ebm_engine.formats.exports.registry import EXPORT_FORMATS, export
from ebm_engine.model import CategoricalAxis, Feature, Model, Term
from tests.support.databases import query_sqlite
from tests.support.factories import (
    build_edited_document,
    generate_model,
    generate_rows,
    generate_sized_model,
    score_frame,
)

EDIT = Shift(term=("x",), where=(Region("x", 2.25, 7.1, missing=True),), amount=1)


def export_bytes(document, export_format, **options):
    return b"".join(export(document, export_format, **options))


def read_csv(data):
    return pd.read_csv(io.BytesIO(data), keep_default_na=False, na_values=[""])


def read_sheets(data, **options):
    # pandas calls calamine with a deprecated default.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return pd.read_excel(io.BytesIO(data), sheet_name=None, engine="calamine", **options)


def look_up_scores(table, columns, rows):
    """Return each row's scores from the exported lookup `table`, without using the engine.

    `columns` maps each feature to a function that returns the column name for a field such as "bin".
    """
    matches = np.ones((len(rows), len(table)), dtype=bool)
    for feature, get_column_name in columns.items():
        values, kinds = rows[[feature]].to_numpy(), table[get_column_name("bin")].to_numpy()
        if "range" in kinds:
            low, high = (
                table[get_column_name("from")].fillna(-np.inf),
                table[get_column_name("to under")].fillna(np.inf),
            )
            in_bin = (kinds == "range") & (values >= low.to_numpy()) & (values < high.to_numpy())
        else:
            in_bin = (kinds == "category") & (values == table[get_column_name("category")].to_numpy())
        missing = pd.isna(values)
        matches &= (
            in_bin
            | (missing & (kinds == "missing"))
            | (~missing & ~in_bin.any(axis=1, keepdims=True) & (kinds == "unseen"))
        )
    assert (matches.sum(axis=1) == 1).all()
    return table.filter(regex="^score").to_numpy()[matches.argmax(axis=1)]


def look_up_scores_by_header(table, rows):
    features = [name.removesuffix(": bin") for name in table if name.endswith(": bin")]
    return look_up_scores(table, {feature: f"{feature}: {{}}".format for feature in features}, rows)


def flatten_interaction_grid(grid):
    """Convert an interaction's grid to a table with one row per cell."""
    header_row, first_score_column = grid[0].first_valid_index(), grid.iloc[0].first_valid_index() + 1
    row_bins = grid.iloc[header_row + 1 :, :first_score_column].set_axis(
        grid.iloc[header_row, :first_score_column], axis=1
    )
    column_bins = grid.iloc[:header_row, first_score_column - 1 :].set_index(first_score_column - 1).T
    n_classes = row_bins.pop("class").nunique() if "class" in row_bins else 1
    scores = grid.iloc[header_row + 1 :, first_score_column:].to_numpy(float)
    cells = row_bins[::n_classes].merge(column_bins, how="cross").infer_objects()
    return cells.assign(
        **{f"score {class_index}": scores[class_index::n_classes].ravel() for class_index in range(n_classes)}
    )


@pytest.mark.parametrize("seed", range(4))
def test_csv_export_reproduces_model_scores(seed):
    document, rows = build_edited_document(generate_model(seed), EDIT), generate_rows(seed)
    table = read_csv(export_bytes(document, "csv"))
    total = table.filter(regex="^score").to_numpy()[0]
    for _, term_table in table[1:].groupby("term"):
        features = term_table.filter(regex="^feature").iloc[0].dropna()
        total = total + look_up_scores(
            term_table, {name: f"{{}} {key[-1]}".format for key, name in features.items()}, rows
        )
    np.testing.assert_allclose(total, score_frame(document.model, rows), atol=1e-12)
    assert document.model.link in table.term[0]
    assert set(table.term[table.edited == "yes"]) == {"x"}


@pytest.mark.parametrize("seed", range(4))
def test_xlsx_export_reproduces_model_scores(seed):
    document, rows = (
        build_edited_document(generate_model(seed), replace(EDIT, term=("colour", "x"))),
        generate_rows(seed),
    )
    data = export_bytes(document, "xlsx")
    summary = read_sheets(data, header=None)["Model"].set_index(0)
    total = summary.filter(regex="^intercept", axis=0)[1].to_numpy(float)
    sheets, grids = read_sheets(data), read_sheets(data, header=None)
    for name in summary["sheet":].index[1:]:
        total = total + look_up_scores_by_header(
            flatten_interaction_grid(grids[name]) if "&" in name else sheets[name], rows
        )
    np.testing.assert_allclose(total, score_frame(document.model, rows), atol=1e-12)
    assert sheets["Edits"].edit.tolist() == [document.entries[0].summary]
    assert "Edits" not in read_sheets(export_bytes(document, "xlsx", history=False))


def test_xlsx_export_preserves_full_precision():
    model = generate_sized_model(n_features=1, n_cuts=50, n_pairs=0)
    table = read_sheets(export_bytes(Document(model, model), "xlsx"))["1 x0"]
    np.testing.assert_array_equal(table["x0: from"].dropna(), model.terms[0].axes[0].cuts)
    np.testing.assert_array_equal(table.score, model.terms[0].scores[:, 0])


def test_term_csv_contains_exact_scores():
    model, rows = generate_model(3), generate_rows(3)
    contributions = [
        look_up_scores_by_header(read_csv(encode_term_csv(model, term.features)), rows)
        for term in model.terms
    ]
    np.testing.assert_array_equal(sum(contributions, model.intercept), score_frame(model, rows))


def test_spreadsheet_exports_escape_formulas():
    name, labels = (
        "=1+cmd|'/C calc'!A0 [a/b]",
        ["=SUM(A1)", "@x", '"quoted", <script>', "-1", "https://a.example"],
    )
    term = Term((CategoricalAxis.from_labels(name, labels),), np.arange(7.0)[:, np.newaxis])
    model = Model((Feature(name, "nominal"),), (term,), np.zeros(1), "identity")
    document = build_edited_document(model, Shift(term=(name,), amount=1), reason="=HYPERLINK(A1)")
    for data in (export_bytes(document, "csv"), encode_term_csv(model, (name,))):
        values = set(pd.read_csv(io.BytesIO(data), header=None, dtype=str).fillna("").to_numpy().ravel())
        assert not [value for value in values if value.startswith(("=", "@"))]
        assert {"'=SUM(A1)", labels[2], "-1"} <= values
    data = export_bytes(document, "xlsx")
    with zipfile.ZipFile(io.BytesIO(data)) as workbook:
        assert not [
            member_name
            for member_name in workbook.namelist()
            if b"<f>" in workbook.read(member_name) or b"<hyperlink" in workbook.read(member_name)
        ]
    _, edits, table = read_sheets(data, dtype=str).values()
    assert edits.reason[0] == "=HYPERLINK(A1)"
    assert table[f"{name}: category"].dropna().tolist() == labels


@pytest.mark.parametrize("history", [True, False])
@pytest.mark.parametrize("detail", DETAIL_LEVELS)
def test_json_export_round_trips_with_all_options(detail, history):
    document, rows = (
        build_edited_document(generate_model(2), EDIT, reason="A private remark"),
        generate_rows(2),
    )
    data = export_bytes(document, "json", detail=detail, history=history)
    loaded = parse_document(data)
    np.testing.assert_array_equal(score_frame(loaded.model, rows), score_frame(document.model, rows))
    assert (len(loaded.entries), b"private" in data, loaded.unverified) == (history, history, ())
    assert ("bagged_scores" in json.loads(data)["ebm"]["terms"][0]) == (detail in ("mergeable", "all"))


@pytest.mark.parametrize("export_format", EXPORT_FORMATS)
def test_export_supports_model_without_terms(export_format):
    model = replace(generate_model(3), terms=())
    assert str(model.intercept[1])[:12] in str(
        read_sheets(export_bytes(Document(model, model), export_format))["Model"].to_numpy().tolist()
        if export_format == "xlsx"
        else export_bytes(Document(model, model), export_format)
    )


def test_export_raises_before_first_chunk():
    document = build_edited_document(generate_model(0))
    with pytest.raises(InputError, match="choose from json, xlsx, csv, sql"):
        export(document, "pdf")
    with pytest.raises(InputError, match="Unknown detail"):
        export(document, "json", detail="some")


@pytest.fixture
def run_export(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.json").write_bytes(encode_document(build_edited_document(generate_model(0), EDIT)))
    return lambda *options: CliRunner().invoke(
        cli, ["export", "model.json", *options], catch_exceptions=False
    )


def test_export_command_writes_each_format(run_export, tmp_path):
    document, rows = load_document("model.json"), generate_rows(0)
    actual = query_sqlite(
        run_export("--to", "sql", "--table", "visits", "--keep", "colour").stdout, rows, "visits"
    )
    assert list(actual) == ["colour", "prediction"]
    np.testing.assert_allclose(actual.prediction, score_frame(document.model, rows)[:, 0], atol=1e-12)
    for options in (["out.csv"], ["out.xlsx"], ["out.json.gz", "--detail", "minimal", "--no-history"]):
        assert run_export("-o", *options).exit_code == 0
    assert (tmp_path / "out.csv").read_bytes() == export_bytes(document, "csv")
    assert "1 x" in read_sheets((tmp_path / "out.xlsx").read_bytes())
    minimal_json = export_bytes(document, "json", detail="minimal", history=False)
    assert gzip.decompress((tmp_path / "out.json.gz").read_bytes()) == minimal_json


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "--to is required"),
        (["-o", "out.pdf"], "no export format 'pdf'"),
        (["-o", "out.csv", "--table", "cases"], "--table is not supported with --to csv"),
        (["-o", "out.json", "--detail", "some"], "Unknown detail"),
        (["-o", "model.json"], "also an input"),
        (["-o", "absent/out.csv"], "absent/out.csv: No such file"),
    ],
)
def test_export_command_rejects_invalid_options_without_writing(run_export, tmp_path, options, message):
    result = run_export(*options)
    assert result.exit_code
    assert message in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["model.json"]
