"""Synthetic files of InterpretML 0.7.6 and GAM Changer, which need no real data."""

import json

import numpy as np
import pytest

import ebm_engine
from app.report import report_page
from ebm_engine.evaluation import ScoreCache, bind, propose_binding
from ebm_engine.formats.documents.document import Document
from ebm_engine.formats.documents.reader import load_document, parse_document
from ebm_engine.formats.documents.writer import encode_document
from ebm_engine.formats.replaying import carry_over
from ebm_engine.formats.tables import read_table_for
from ebm_engine.model.hashing import hash_model
from tests.support.factories import load_with_interpretml
from tests.support.foreign_files import build_gamchanger_document, build_legacy_category_model


def write_json(path, content):
    path.write_text(json.dumps(content))
    return path


def score_sample(model, path):
    frame = read_table_for(model, path)
    return ScoreCache(bind(model, frame, propose_binding(model, frame))).scored(model).scores[:, 0]


@pytest.fixture(params=[True, False], ids=["classifier", "regressor"])
def session(request, tmp_path):
    content, scores_before, scores_after = build_gamchanger_document(is_classifier=request.param)
    return write_json(tmp_path / "session.gamchanger", content), scores_before, scores_after


def test_legacy_category_labels_predict_in_both_libraries(tmp_path):
    content, X, expected = build_legacy_category_model()
    estimator = ebm_engine.load(write_json(tmp_path / "model.json", content))
    for model in (estimator, estimator.to_interpret(), load_with_interpretml(estimator.to_jsonable())):
        np.testing.assert_allclose(model.predict(X), expected, atol=1e-12)


@pytest.mark.parametrize(
    "content",
    [build_legacy_category_model()[0], build_gamchanger_document(True)[0]],
    ids=["0.7.6", "gamchanger"],
)
def test_model_hash_survives_minimal_export(content):
    document = parse_document(json.dumps(content).encode())
    assert hash_model(parse_document(encode_document(document, "minimal")).model) == hash_model(
        document.model
    )


def test_gamchanger_model_scores_separate_sample(session, tmp_path):
    path, expected, _ = session
    content = json.loads(path.read_text())
    model = load_document(write_json(tmp_path / "model.json", content["modelData"])).model
    sample_path = write_json(tmp_path / "sample.json", content["sampleData"])
    np.testing.assert_allclose(score_sample(model, sample_path), expected, atol=1e-12)


def test_gamchanger_history_survives_export(session):
    path, scores_before, scores_after = session
    document = parse_document(encode_document(load_document(path)))
    assert (len(document.entries), document.unverified) == (2, ())
    np.testing.assert_allclose(score_sample(document.original, path), scores_before, atol=1e-12)
    np.testing.assert_allclose(score_sample(document.model, path), scores_after, atol=1e-12)


def test_gamchanger_history_replays_on_original_model(session):
    path, _, expected = session
    edited = load_document(path)
    replayed = carry_over(edited, Document(edited.original, edited.original)).document
    assert len(replayed.entries) == 2
    np.testing.assert_allclose(score_sample(replayed.model, path), expected, atol=1e-12)


def test_report_lists_gamchanger_history(session):
    html = report_page(load_document(session[0]))
    assert "Applied align" in html
    assert "Applied equal-interpolate" in html
