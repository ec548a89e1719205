import copy
import json
from bisect import bisect_right

import numpy as np
import pandas as pd
import pytest

import ebm_engine
from ebm_engine.editing.history import iterate_entry_models, propose
from ebm_engine.editing.revert import propose_revert
from ebm_engine.errors import InputError
from ebm_engine.evaluation import ScoreCache, bind, compute_summary_metrics, propose_binding
from ebm_engine.formats.documents.reader import load_document, parse_document
from ebm_engine.formats.documents.verification import are_models_equivalent
from ebm_engine.formats.documents.writer import encode_document
from ebm_engine.formats.tables.reader import read_embedded_table, read_table, read_table_for
from ebm_engine.model import scoring
from ebm_engine.model.inputs import parse_rows

# Follows the format's rules. The pair term has the grades in lexicographic order: 1, 10, 2.
MODEL = {
    "intercept": -1.0,
    "isClassifier": True,
    "labelEncoder": {"grade": {"1": "1", "2": "2", "3": "10"}},
    "scoreRange": [-1, 1],
    "features": [
        {
            "name": "age",
            "type": "continuous",
            "binEdge": [0, 50, 50, 80, 100],
            "additive": [0.1, 9, 0.3, -0.4],
            "error": [0.1] * 4,
            "count": [5, 1, 3, 1],
        },
        {
            "name": "grade",
            "type": "categorical",
            "binLabel": [1, 2, 3],
            "additive": [0.01, 0.02, 0.1],
            "count": [2, 3, 5],
            "histCount": [2, 3, 5],
        },
        {
            "name": "grade x age",
            "type": "interaction",
            **{"name1": "grade", "type1": "categorical", "binLabel1": [1, 2, 3], "histCount1": [2, 5, 3]},
            **{"name2": "age", "type2": "continuous", "binLabel2": [0, 60, 100]},
            "additive": [[0, 1], [0, 10], [0, 2]],
        },
    ],
}
SAMPLE = {
    "featureNames": ["age", "grade"],
    "featureTypes": ["continuous", "categorical"],
    "samples": [[50, 1], [80, 3.0], [95.12345, 2], [-5, 4]],
    "labels": [0, 1, 1, 0],
}


def build_history_step(feature_name, step_type, points):
    return {
        "featureName": feature_name,
        "type": step_type,
        "time": 1700000000123,
        "description": "Why <b>",
        "state": {"pointData": points},
    }


def build_linked_points(*points):
    """Return the (x, y) `points` as GAM Changer's linked list, with the keys in reverse order."""
    ids = ["0", *(f"q-{index}" for index in range(1, len(points))), None]
    items = [
        (ids[index], {"x": x, "y": y, "rightPointID": ids[index + 1]}) for index, (x, y) in enumerate(points)
    ]
    return dict(reversed(items))


DOCUMENT = {
    "modelData": MODEL,
    "sampleData": SAMPLE,
    "historyList": [
        build_history_step(
            "age", "equal-interpolate", build_linked_points((0, 0.1), (50, 0.3), (70, 0.4), (90, 0.5))
        ),
        build_history_step(
            "grade",
            "delete",
            {"1": {"x": "1", "y": 0.01}, "2": {"x": "2", "y": 0.02}, "3": {"x": "10", "y": 0}},
        ),
        build_history_step("age", "original", build_linked_points((0, 7.0))),
    ],
}


@pytest.fixture
def write_file(tmp_path):
    def write_json(content, name="upload"):
        (tmp_path / name).write_text(json.dumps(content))
        return tmp_path / name

    return write_json


def score_sample(model, path):
    """Return the dataset of the sample file at `path`, and the predictions of `model` for it."""
    frame = read_table_for(model, path)
    dataset = bind(model, frame, propose_binding(model, frame))
    return dataset, ScoreCache(dataset).scored(model)


def test_gamchanger_model_scores_sample(write_file):
    model = load_document(write_file(MODEL)).model
    dataset, predictions = score_sample(model, write_file(SAMPLE))
    np.testing.assert_allclose(predictions.scores[:, 0] + 1, [0.31, -0.4 + 0.1 + 10, -0.4 + 0.02 + 2, 0.1])
    assert dataset.frame.grade.tolist() == ["1", "10", "2", "code 4"]
    assert dataset.outcomes.tolist() == SAMPLE["labels"]
    assert model.terms[0].weights.tolist() == [0, 5, 4, 1, 0]


def test_gamchanger_history_converts_to_exportable_edit_log(write_file):
    document = load_document(write_file(DOCUMENT))
    scores = score_sample(document.model, write_file(DOCUMENT))[1].scores[:, 0]
    np.testing.assert_allclose(scores + 1, [0.31, 0.4 + 10, 0.5 + 0.02 + 2, 0.1])
    assert [(entry.summary, entry.reason, entry.time.isoformat()) for entry in document.entries] == [
        (
            "Interpolate age between the ends, in equal steps (age from 70 up)",
            "Why <b>",
            "2023-11-14T22:13:20+00:00",
        ),
        ("Flatten grade to zero (grade is '10')", "Why <b>", "2023-11-14T22:13:20+00:00"),
    ]
    for entry, before, after in iterate_entry_models(document.original, document.entries):
        assert are_models_equivalent(propose(before, entry.edits).result, after)
    reverted = propose_revert(document.original, document.entries, 1).result
    assert score_sample(reverted, write_file(SAMPLE))[1].scores[1, 0] == pytest.approx(-1 - 0.4 + 10)
    exported = encode_document(document)
    reloaded = parse_document(exported)
    assert (len(reloaded.entries), reloaded.unverified, reloaded.notices) == (2, (), document.notices)
    assert b"95.12345" not in exported


def test_load_warns_about_absent_missing_value_scores(write_file):
    with pytest.warns(UserWarning, match="no scores for missing or unseen values"):
        estimator = ebm_engine.load(write_file(MODEL))
    assert estimator.decision_function(pd.DataFrame({"age": [50], "grade": [1]})) == pytest.approx(-0.69)


def test_read_table_rejects_oversized_sample(write_file, monkeypatch):
    monkeypatch.setattr("ebm_engine.formats.tables.gamchanger.MAX_SAMPLE_VALUES", 20)
    with pytest.raises(InputError, match="over the limit of 20 numbers"):
        read_table(write_file(DOCUMENT))


def test_embedded_table_requires_document_with_sample(write_file):
    assert len(read_embedded_table(write_file(DOCUMENT))) == len(read_table(write_file(DOCUMENT))) == 4
    assert read_embedded_table(write_file(DOCUMENT | {"sampleData": None})) is None
    assert read_embedded_table(write_file(MODEL)) is None
    with pytest.raises(InputError, match="attach it as the table"):
        load_document(write_file(SAMPLE))


def test_load_document_reads_levels_without_label_encoder(write_file):
    grade = {
        "name": "grade",
        "type": "categorical",
        "binLabel": ["0.0", "10.0", "2.0"],
        "additive": [1, 2, 3],
    }
    model = load_document(write_file({"intercept": 0, "features": [grade]})).model
    sample = {
        "featureNames": ["grade"],
        "featureTypes": ["categorical"],
        "samples": [[2], [0], [10]],
        "labels": [1],
    }
    dataset, predictions = score_sample(model, write_file(sample))
    assert predictions.prediction.tolist() == [3, 1, 2]
    assert dataset.outcomes is None
    assert "1 labels for 3 rows" in dataset.report[-1].sentence


def test_load_document_rejects_multiclass_model(write_file):
    multiclass_feature = MODEL["features"][1] | {"additive": [[0, 1, 2]] * 3}
    with pytest.raises(InputError, match="multiclass"):
        load_document(write_file(MODEL | {"features": [multiclass_feature]}))


def iterate_json_locations(node):
    """Yield `(container, key)` for every value nested in `node`."""
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from iterate_json_locations(node[key])


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    "invalid_value", [None, [], "0", -1, 1e300, "age", "continuous", "categorical"], ids=repr
)
def test_corrupt_document_raises_only_input_error(write_file, invalid_value):
    document, rejected_count = copy.deepcopy(DOCUMENT), 0
    for parent, key in list(iterate_json_locations(document)):
        parent[key], original_value = invalid_value, parent[key]
        try:
            path = write_file(document)
            model = load_document(path).model
            if key in ("sampleData", "featureNames", "featureTypes", "samples", "labels"):
                score_sample(model, path)
            assert are_models_equivalent(parse_document(encode_document(load_document(path))).model, model)
        except InputError:
            rejected_count += 1
        parent[key] = original_value
    assert rejected_count > 20


def compute_reference_scores(source, sample, shapes):
    """Compute scores directly from the file's tables and codes. `shapes` holds the edited main effects."""
    column_indices = {name: column_index for column_index, name in enumerate(sample["featureNames"])}

    def find_bin_index(kind, labels, value):
        if kind == "continuous":
            return bisect_right(labels[1:-1], value)
        return labels.index(value) if value in labels else None

    def compute_contribution(term, row):
        if term["type"] == "interaction":
            bin_index = [
                find_bin_index(term[f"type{n}"], term[f"binLabel{n}"], row[column_indices[term[f"name{n}"]]])
                for n in "12"
            ]
            return 0 if None in bin_index else term["additive"][bin_index[0]][bin_index[1]]
        labels, scores = shapes.get(term["name"], (term.get("binEdge") or term["binLabel"], term["additive"]))
        bin_index = find_bin_index(term["type"], labels, row[column_indices[term["name"]]])
        return 0 if bin_index is None else scores[bin_index]

    return [
        source["intercept"] + sum(compute_contribution(term, row) for term in source["features"])
        for row in sample["samples"]
    ]


@pytest.mark.parametrize(
    ("name", "sample_name"),
    [("adult-model", "adult-sample"), ("lc-model", "lc-data"), ("pneumonia-model", "pneumonia-sample-toy")],
)
def test_public_models_match_reference_scores(shared, name, sample_name):
    model_file, sample_file = (shared / "models/gamchanger" / f"{stem}.json" for stem in (name, sample_name))
    expected = compute_reference_scores(*(json.loads(f.read_text()) for f in (model_file, sample_file)), {})
    predictions = score_sample(load_document(model_file).model, sample_file)[1]
    np.testing.assert_allclose(predictions.scores[:, 0], expected, atol=1e-12)


def test_public_regression_model_fits_sample(shared):
    directory = shared / "models/gamchanger"
    model = load_document(directory / "iowa-house-regression-model.json").model
    predictions = score_sample(model, directory / "iowa-house-regression-sample.json")[1]
    # The pair terms were centred on `rows`, so their means are near 0 only if the re-sorted levels are parsed
    # correctly.
    rows = parse_rows(model, read_table_for(model, directory / "iowa-house-regression-sample.json"))
    for term in model.get_feature_terms("OverallQual")[1:]:
        assert abs(scoring.compute_term_contribution(term, rows).mean()) < 1
    assert {metric.key: metric.value for metric in compute_summary_metrics(predictions)}["r2"] > 0.9


@pytest.mark.parametrize(("name", "n_entries"), [("pneumonia-edited", 5), ("rebinned", 1)])
def test_saved_documents_score_with_final_shapes(shared, name, n_entries):
    path = shared / "models/gamchanger" / f"{name}.gamchanger"
    source, shapes = json.loads(path.read_text()), {}
    for entry in source["historyList"]:
        points = sorted(entry["state"]["pointData"].values(), key=lambda point: point["x"])
        labels = [p["x"] for p in points] + [None] if "ebmID" in points[0] else [p["id"] for p in points]
        shapes[entry["featureName"]] = labels, [point["y"] for point in points]
    document = parse_document(encode_document(load_document(path)))
    assert (len(document.entries), document.unverified) == (n_entries, ())
    expected = compute_reference_scores(source["modelData"], source["sampleData"], shapes)
    np.testing.assert_allclose(score_sample(document.model, path)[1].scores[:, 0], expected, atol=1e-12)
