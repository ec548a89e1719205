"""Label variants that InterpretML would misread are reported, and one `AddSpellings` edit adds them to the model."""

import json

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from typer.testing import CliRunner

import ebm_engine
from app.cli.main import cli
from ebm_engine.editing import Describe, Region, Shift, apply
from ebm_engine.editing.edits import AddSpellings
from ebm_engine.editing.replay import replay_entries
from ebm_engine.editing.revert import propose_revert
from ebm_engine.errors import InputError
from ebm_engine.evaluation import bind, propose_binding
from ebm_engine.evaluation.datasets.spellings import find_differences, propose_spellings
from ebm_engine.formats.documents.document import Document
from ebm_engine.formats.documents.reader import load_document
from ebm_engine.formats.documents.writer import encode_document
from ebm_engine.formats.tables.reader import read_table_for
from ebm_engine.model import CategoricalAxis, ContinuousAxis, Feature, Model, Term, scoring
from ebm_engine.model.hashing import hash_model
from tests.support.dashboard_client import DashboardClient
from tests.support.factories import (
    build_edited_document,
    compute_interpretml_scores,
    generate_model,
    generate_rows,
    load_with_interpretml,
    score_frame,
)

SPELLINGS = AddSpellings(feature="colour", spellings=(("Red", "red"), ("blue ", "blue"), ("?", None)))
BUTTON_LABEL = "Add the spellings to the model"


def build_model(axis):
    feature = Feature("x", "continuous" if isinstance(axis, ContinuousAxis) else "nominal")
    term = Term((axis,), np.arange(1.0, axis.size + 1)[:, np.newaxis], np.ones(axis.size))
    return Model((feature,), (term,), np.zeros(1), "identity")


def bind_csv(model, texts, path):
    pd.DataFrame({"x": texts, "id": range(len(texts))}).to_csv(path, index=False)
    frame = read_table_for(model, path)
    return bind(model, frame, propose_binding(model, frame))


def score_with_interpretml(model, frame):
    return compute_interpretml_scores(
        load_with_interpretml(json.loads(encode_document(Document(model, model)))), frame
    )


def generate_rows_with_label_variants():
    return generate_rows(0, 60).replace({"colour": {"red": "Red", "blue": "blue ", "pink": "?"}})


@pytest.mark.parametrize(
    ("labels", "texts", "expected"),
    [
        (["male", "yes"], ["male", "NA", "", "other"], {}),
        (["male", "yes"], ["Male", "yes\u00a0", "?"], {"Male": "male", "yes\u00a0": "yes", "?": None}),
        (["1", "2"], ["1.0", "2.00", ""], {}),
        (["3.00", "01"], ["3.00", "01"], {"3": "3.00", "1": "01"}),
        (["1.9", "3"], ["1,9", "3.0"], {"1,9": "1.9", "3.0": "3"}),
        (["False", "True"], ["TRUE", "FALSE", ""], {}),
        (["true", "false"], ["true", "false"], {"1": "true", "0": "false"}),
    ],
)
def test_proposed_spellings_make_interpretml_agree(tmp_path, labels, texts, expected):
    model, path = build_model(CategoricalAxis.from_labels("x", labels)), tmp_path / "cases.csv"
    dataset = bind_csv(model, texts, path)
    scores, frame = scoring.compute_scores(model, dataset.rows), pd.read_csv(path)[["x"]]
    assert np.array_equal(score_with_interpretml(model, frame), scores) == (not expected)
    edits = propose_spellings(find_differences(model, dataset))
    assert [dict(edit.spellings) for edit in edits] == ([expected] if expected else [])
    edited = apply(model, edits[0]) if edits else model
    np.testing.assert_array_equal(score_with_interpretml(edited, frame), scores)
    assert find_differences(edited, dataset) == []


@pytest.mark.parametrize(
    ("axis", "texts", "examples"),
    [
        (CategoricalAxis.from_labels("x", ["None", "mild"]), ["None", "mild"], "1 row: 'None'."),
        (CategoricalAxis.from_labels("x", ["01", "001"]), ["01", "001"], "2 rows: '01', '001'."),
        (ContinuousAxis("x", np.array([1.0])), ["1,9", "2", "?", "NA", "<1"], "2 rows: '1,9', '?'."),
        (ContinuousAxis("x", np.array([1.0])), ["$5", "$6"], "2 rows: '$5', '$6'."),
    ],
)
def test_find_differences_reports_unfixable_values(tmp_path, axis, texts, examples):
    model, path = build_model(axis), tmp_path / "cases.csv"
    dataset = bind_csv(model, texts, path)
    (difference,) = find_differences(model, dataset)
    assert examples in difference.message
    assert not difference.spellings
    differs = score_with_interpretml(model, pd.read_csv(path)[["x"]]) != scoring.compute_scores(
        model, dataset.rows
    )
    assert differs.sum() == int(examples.split()[0])


@pytest.mark.parametrize("texts", [["1.5", " 2 ", "1e3", "NA", "", "inf", "high"], ["TRUE", "False", ""]])
def test_find_differences_ignores_identically_parsed_numbers(tmp_path, texts):
    model, path = build_model(ContinuousAxis("x", np.array([0.5, 1.7]))), tmp_path / "cases.csv"
    dataset = bind_csv(model, texts, path)
    assert find_differences(model, dataset) == []
    actual = score_with_interpretml(model, pd.read_csv(path)[["x"]])
    np.testing.assert_array_equal(actual, scoring.compute_scores(model, dataset.rows))


@pytest.mark.parametrize("seed", range(4))
def test_exported_spellings_reflect_later_edits(tmp_path, seed):
    shift = Shift(term=("colour",), where=(Region("colour", categories=("red",), missing=True),), amount=1)
    document, rows = (
        build_edited_document(generate_model(seed), SPELLINGS, shift),
        generate_rows_with_label_variants(),
    )
    expected = score_frame(apply(document.original, shift), rows)
    np.testing.assert_allclose(score_with_interpretml(document.model, rows), expected, atol=1e-12)
    path = tmp_path / "model.json"
    path.write_bytes(encode_document(document))
    np.testing.assert_allclose(
        compute_interpretml_scores(ebm_engine.load(path).to_interpret(), rows), expected, atol=1e-12
    )
    loaded = load_document(path)
    assert len(loaded.entries) == 2
    assert not loaded.unverified
    assert loaded.model.get_term(("colour",)).axes == document.original.get_term(("colour",)).axes
    path.write_bytes(encode_document(document, "minimal", False))
    assert hash_model(load_document(path).model) == hash_model(document.model)
    assert hash_model(document.model) != hash_model(apply(document.original, shift))


def test_spelling_with_distinct_scores_loads_as_category(tmp_path):
    content = json.loads(encode_document(build_edited_document(generate_model(0), SPELLINGS), "all", False))
    labels = content["ebm"]["features"][2]["categories"][0]
    content["ebm"]["terms"][2]["scores"][labels.index("Red") + 1] = 9.0
    (path := tmp_path / "model.json").write_text(json.dumps(content))
    model, rows = load_document(path).model, generate_rows_with_label_variants()
    np.testing.assert_allclose(
        score_frame(model, rows), compute_interpretml_scores(load_with_interpretml(content), rows)
    )


def test_revert_spellings_preserves_later_feature_edit():
    document = build_edited_document(
        generate_model(0), SPELLINGS, Describe(feature="colour", display_name="Hue")
    )
    feature = propose_revert(document.original, document.entries, 1).result.get_feature("colour")
    assert (feature.spellings, feature.display_name) == ({}, "Hue")


def test_replay_maps_spellings_to_retrained_labels():
    document, retrained = build_edited_document(generate_model(0), SPELLINGS), generate_model(4)
    axis = CategoricalAxis.from_labels("colour", ["RED", "green", "teal", "grey"])
    terms = [
        replace(
            term, axes=tuple(axis if term_axis.feature == "colour" else term_axis for term_axis in term.axes)
        )
        for term in retrained.terms
    ]
    result = replay_entries(document.original, document.entries, replace(retrained, terms=tuple(terms)))
    assert result.model.get_feature("colour").spellings == {"Red": "RED", "?": None}
    assert [outcome.status for outcome in result.outcomes] == ["applied in part"]


@pytest.mark.parametrize(("feature", "message"), [("x", "is continuous"), ("grade", "no category 'blue'")])
def test_invalid_spellings_are_rejected(feature, message):
    with pytest.raises(InputError, match=message):
        apply(generate_model(0), replace(SPELLINGS, feature=feature))


@pytest.fixture
def paths(tmp_path):
    model, paths = generate_model(2), (tmp_path / "model.json", tmp_path / "cases.csv")
    paths[0].write_bytes(encode_document(Document(model, model)))
    generate_rows_with_label_variants().to_csv(paths[1], index=False)
    return paths


@pytest.mark.parametrize("dialog", ["table", "export"])
def test_add_spellings_button_applies_undoable_edit(serve, paths, dialog):
    client = DashboardClient(serve().url).open_files(*paths).send_command("open_dialog", name=dialog)
    assert "'Red' for 'red'" in client.read_text("dialog-body")
    assert BUTTON_LABEL in client.read_text("dialog-body")
    assert client.send_command("add_spellings").notice == "Added 3 spellings to the model."
    assert "differently" not in client.read_text("dialog-body")
    assert len(client.fetch_reasons()) == 1
    assert "change nothing" in client.send_command("add_spellings").notice
    assert BUTTON_LABEL in client.send_command("undo").read_text("dialog-body")
    assert b'"Red"' not in client.download_export().content


def test_downloaded_sql_supports_feature_names_as_columns(serve, paths):
    generate_rows_with_label_variants().rename(columns={"colour": "Colour"}).to_csv(paths[1], index=False)
    client = DashboardClient(serve().url).open_files(*paths).send_command("open_dialog", name="export")
    assert "'Colour' must be renamed to 'colour'" in client.read_text("dialog-body")
    for uses_dataset, column in [(True, "Colour"), (False, "colour")]:
        client.set_field("dialog.follow_table", uses_dataset).send_command("export", to="sql")
        assert f'cases."{column}"' in client.http.get(client.url + client.effects["download"]).text


def run_export(*arguments):
    return CliRunner().invoke(cli, ["export", *map(str, arguments)])


def test_export_command_adds_spellings_only_on_request(paths):
    result = run_export(paths[0], "--to=json", "--data", paths[1])
    assert "'Red' for 'red'" in result.stderr
    assert "--add-spellings" in result.stderr
    assert '"Red"' not in result.stdout
    result = run_export(paths[0], "--to=json", "--data", paths[1], "--add-spellings")
    content, rows = json.loads(result.stdout), pd.read_csv(paths[1])
    assert len(content["edits"]) == 1
    assert "For InterpretML" not in result.stderr
    np.testing.assert_allclose(
        compute_interpretml_scores(load_with_interpretml(content), rows), score_frame(generate_model(2), rows)
    )


def test_export_command_requires_mapping_for_absent_column(paths):
    generate_rows_with_label_variants().rename(columns={"x": "dose"}).to_csv(paths[1], index=False)
    arguments = [paths[0], "--to=sql", "--data", paths[1]]
    result = run_export(*arguments)
    assert result.exit_code
    assert "no column for 'x'" in result.stderr
    assert not result.stdout
    assert 'cases."dose"' in run_export(*arguments, "--map", "x=dose").stdout
    query = run_export(*arguments, "--treat-as-missing").stdout
    assert 'cases."y"' in query
    assert 'cases."x"' not in query


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--to=sql", "--decimal=comma"], "needs --data"), (["--to=sql", "--add-spellings"], "not supported")],
)
def test_export_command_rejects_unused_options(paths, arguments, message):
    result = run_export(paths[0], *arguments)
    assert result.exit_code
    assert message in result.stderr
