"""A randomly mutated model file is either rejected with a message, or loads as a usable document."""

import copy
import csv
import gzip
import io
import json

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from ebm_engine.editing.history import apply_entries
from ebm_engine.errors import InputError
from ebm_engine.estimators.loading import build_estimator_with_history
from ebm_engine.formats.documents.reader import load_document, parse_document
from ebm_engine.formats.documents.verification import are_models_equivalent
from ebm_engine.formats.documents.writer import encode_document
from ebm_engine.formats.exports.registry import export
from ebm_engine.model import scoring
from tests.engine.formats.test_gamchanger import DOCUMENT, MODEL
from tests.support.factories import generate_model, score_frame
from tests.support.random_edits import choose_option, generate_review

pytestmark = pytest.mark.filterwarnings("ignore")
INVALID_VALUES = [
    None,
    True,
    -1,
    0,
    3,
    2**31,
    2**70,
    1e308,
    -0.5,
    "",
    "x",
    "nan",
    "+inf",
    "nominal",
    "\ud800",
    [],
    [[]],
    {},
]


def build_reviewed_json(seed):
    model = generate_model(seed)
    model = replace(model, terms=tuple(model.terms[index] for index in (0, 3, 5)))
    return json.loads(encode_document(generate_review(seed, model, 4)[0]))


def mutate_json(rng, content):
    """Mutate one random node of `content` in place.

    The search descends from the root, so that structural nodes are selected as often as the many numeric leaves.
    """
    parent, key, node = None, None, content
    while isinstance(node, dict | list) and node and (parent is None or rng.random() < 0.88):
        keys = list(node) if isinstance(node, dict) else range(len(node))
        parent, key = (
            node,
            choose_option(rng, [key for key in keys if isinstance(node[key], dict | list)] * 2 + list(keys)),
        )
        node = parent[key]
    mutation_kind = rng.integers(6)
    if mutation_kind == 0:
        del parent[key]
    elif mutation_kind == 1 and isinstance(parent, list):
        parent.insert(key, copy.deepcopy(node))
    elif mutation_kind == 2:
        parent[key] = copy.deepcopy(
            choose_option(rng, list(parent.values()) if isinstance(parent, dict) else parent)
        )
    elif mutation_kind == 3:
        parent[key] = node[::-1] if isinstance(node, list) else [node]
    else:
        parent[key] = copy.deepcopy(choose_option(rng, INVALID_VALUES))


def assert_document_usable(document):
    """Assert that `document` can be scored, encoded, explained and exported."""
    for model in (document.model, document.original, apply_entries(document.original, document.entries)):
        values = np.array([-np.inf, 3, 1e300, None, "low", "red"], dtype=object)
        score_frame(model, pd.DataFrame({feature.name: values for feature in model.features}))
    assert are_models_equivalent(parse_document(encode_document(document)).model, document.model)
    terms = document.model.terms
    explanation = build_estimator_with_history(document).explain_global().data(-1)
    assert explanation["overall"]["names"] == [term.name for term in terms]
    assert [
        shape["scores"].shape[: len(t.axes)] for shape, t in zip(explanation["specific"], terms, strict=True)
    ] == [tuple(size - 2 for size in term.shape) for term in terms]
    header, *rows = csv.reader(io.StringIO(b"".join(export(document, "csv")).decode("utf-8-sig"), newline=""))
    # One row for the intercept, and one for each cell.
    assert len(rows) == 1 + sum(np.prod(term.shape) for term in terms)
    assert {len(row) for row in rows} == {len(header)}


@pytest.fixture(autouse=True)
def checked_kernel(monkeypatch):
    """Run the lookup kernel as Python, so that an out-of-range index raises IndexError."""
    monkeypatch.setattr(scoring, "_gather_scores", scoring._gather_scores.py_func)


def iterate_load_results(file_contents, path):
    """Write each of `file_contents` to `path`, load it, and yield "read" or "refused"."""
    for data in file_contents:
        path.write_bytes(data)
        try:
            document = load_document(path)
        except InputError as error:
            assert str(error).endswith(".")
            yield "refused"
        else:
            assert_document_usable(document)
            yield "read"


@pytest.mark.parametrize("seed", range(6))
def test_load_document_handles_mutated_structure(seed, tmp_path):
    rng, source = (
        np.random.default_rng(seed),
        json.dumps({4: MODEL, 5: DOCUMENT}.get(seed % 6) or build_reviewed_json(seed)),
    )

    def generate_mutated_json():
        content = json.loads(source)
        for _ in range(rng.integers(1, 3)):
            mutate_json(rng, content)
        return json.dumps(content).encode()

    assert set(iterate_load_results((generate_mutated_json() for _ in range(150)), tmp_path / "model")) == {
        "read",
        "refused",
    }


@pytest.mark.parametrize("seed", range(3))
def test_load_document_handles_mutated_bytes(seed, tmp_path):
    rng, source = (
        np.random.default_rng(seed),
        json.dumps(DOCUMENT if seed % 3 == 2 else build_reviewed_json(seed)).encode(),
    )
    source = gzip.compress(source) if seed % 3 == 1 else source

    def generate_mutated_bytes():
        start = rng.integers(len(source))
        return (
            source[:start]
            + choose_option(rng, [b"", b"7", b'"', b"[", b"\xff", rng.bytes(1)])
            + source[start + rng.integers(3) :]
        )

    assert list(iterate_load_results([source], tmp_path / "model")) == ["read"]
    assert "refused" in set(
        iterate_load_results((generate_mutated_bytes() for _ in range(100)), tmp_path / "model")
    )
