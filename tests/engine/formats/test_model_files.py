"""Loading of re-encoded, corrupt, third-party, oversized, older and newer model files."""

import codecs
import gzip
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from ebm_engine import file_io
from ebm_engine.editing import Region, Shift
from ebm_engine.editing.history import apply_entries
from ebm_engine.errors import InputError
from ebm_engine.evaluation.notes import standing
from ebm_engine.formats.documents import json_arrays, json_streaming, size_limits
from ebm_engine.formats.documents.interpretml import writer
from ebm_engine.formats.documents.reader import load_document, parse_document
from ebm_engine.formats.documents.writer import encode_document, save_json
from tests.support.factories import (
    build_edited_document,
    compute_interpretml_scores,
    generate_model,
    generate_rows,
    load_with_interpretml,
    score_frame,
)

FIXTURES = Path(__file__).parent / "fixtures"
DOCUMENT = build_edited_document(
    generate_model(2), Shift(term=("x",), where=(Region("x", 2.2),), amount=1), reason="Größe"
)
ENCODED_DOCUMENT = encode_document(DOCUMENT)


def encode_mutated_document(mutate):
    """Return `ENCODED_DOCUMENT` after `mutate` has modified its parsed JSON in place."""
    content = json.loads(ENCODED_DOCUMENT)
    mutate(content)
    return json.dumps(content).encode()


@pytest.fixture
def load_content(tmp_path):
    def load_bytes(data):
        (tmp_path / "model.json").write_bytes(data)
        return load_document(tmp_path / "model.json")

    return load_bytes


@pytest.mark.parametrize(
    "data",
    [
        codecs.BOM_UTF8 + ENCODED_DOCUMENT,
        ENCODED_DOCUMENT.decode().encode("utf-16"),
        b"\r\n "
        + json.dumps(json.loads(ENCODED_DOCUMENT), indent="\t", sort_keys=True)
        .replace("\n", "\r\n")
        .encode(),
        gzip.compress(ENCODED_DOCUMENT[:999]) + gzip.compress(ENCODED_DOCUMENT[999:]),
    ],
    ids=["mark", "utf-16", "reformatted", "gzip"],
)
def test_reencoded_file_loads_as_same_document(load_content, data):
    assert encode_document(load_content(data)) == ENCODED_DOCUMENT


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "empty"),
        (ENCODED_DOCUMENT[:5000], "cut short"),
        (gzip.compress(ENCODED_DOCUMENT)[:500], "gzip file is damaged"),
        (b"age,outcome\n1,0\n", "not valid JSON"),
        (b"\x89PNG\r\n\x1a\n\0\0", "not valid JSON"),
        (b'{"learner": {}}', "holds no EBM"),
        (b"[1, 2]", "holds no EBM"),
        (pickle.dumps({"ebm": 1}), r'pickle.*ebm\.to_json\("model.json"\)'),
        (gzip.compress(pickle.dumps(1)), "pickle"),
        (
            encode_mutated_document(lambda content: content["ebm"]["terms"][4]["scores"][1].pop()),
            "scores of 'x & y' are not a table",
        ),
        (
            encode_mutated_document(
                lambda content: content["ebm"]["terms"][0]["scores"].__setitem__(1, "nan")
            ),
            "NaN",
        ),
        (
            encode_mutated_document(
                lambda content: content["ebm"]["terms"][0]["bin_weights"].__setitem__(1, -1)
            ),
            "negative",
        ),
        (
            encode_mutated_document(
                lambda content: content["ebm"]["terms"].append(content["ebm"]["terms"][0])
            ),
            "more than once",
        ),
        (
            encode_mutated_document(lambda content: content["ebm"]["features"][0]["cuts"][0].reverse()),
            "cuts of 'x' .* rising order",
        ),
        (encode_mutated_document(lambda content: content["ebm"]["features"].pop()), "reads 'grade'"),
        (
            encode_mutated_document(lambda content: content["ebm"]["outputs"][0].update(link="log")),
            "does not suit 2 classes",
        ),
        (encode_mutated_document(lambda content: content.update(version="2.0")), "newer format"),
        (
            encode_mutated_document(lambda content: content["workbench"].update(format_version=2, notes=7)),
            "newer format",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_file_raises_actionable_one_line_error(load_content, tmp_path, data, message):
    with pytest.raises(InputError, match=message) as error:
        load_content(data)
    assert "; " in str(error.value)
    assert str(error.value).endswith(".")
    assert "\n" not in str(error.value)
    assert (tmp_path / "model.json").read_bytes() == data


def test_round_trip_preserves_unknown_keys():
    def list_extensible_nodes(content):
        ebm = content["ebm"]
        return [content, ebm, ebm["outputs"][0], ebm["features"][0], ebm["terms"][0]]

    data = encode_mutated_document(
        lambda content: [node.update(theirs={"a": [1, None]}) for node in list_extensible_nodes(content)]
    )
    round_tripped = json.loads(encode_document(parse_document(data)))
    assert [node["theirs"] for node in list_extensible_nodes(round_tripped)] == [{"a": [1, None]}] * 5


@pytest.mark.parametrize(
    "mutate",
    [
        lambda content: content["ebm"]["terms"][2]["scores"].__setitem__(1, 9),
        lambda content: content["edits"][0]["changes"][0]["patches"][0]["cells"]["values"].__setitem__(
            0, 10**6
        ),
        lambda content: content.update(edits=[{"tool": "another"}]),
        lambda content: content.pop("initial_ebm"),
    ],
)
def test_inconsistent_history_is_preserved_as_unverified(mutate):
    data = encode_mutated_document(mutate)
    loaded = parse_document(encode_document(parse_document(data)))
    assert not loaded.entries
    assert loaded.original is loaded.model
    assert json.loads(bytes(loaded.unverified[0]["edits"])) == json.loads(data)["edits"]
    assert loaded.model.terms[2].scores[:, 0].tolist() == json.loads(data)["ebm"]["terms"][2]["scores"]


def test_round_trip_deduplicates_bags_of_unedited_terms():
    content, rows = json.loads(ENCODED_DOCUMENT), generate_rows(0)
    assert [term["bagged_scores"] is None for term in content["initial_ebm"]["terms"]] == [False] + [True] * 7
    for expected_term, loaded_term in zip(
        DOCUMENT.original.terms, parse_document(ENCODED_DOCUMENT).original.terms, strict=True
    ):
        np.testing.assert_array_equal(loaded_term.bags, expected_term.bags)
    interpretml_model = load_with_interpretml({"ebm": content["initial_ebm"]})
    np.testing.assert_allclose(
        compute_interpretml_scores(interpretml_model, rows), score_frame(DOCUMENT.original, rows), atol=1e-12
    )


@pytest.mark.filterwarnings("ignore")
def test_encode_document_omits_placeholder_bags_for_large_model(monkeypatch):
    monkeypatch.setattr(writer, "_MAX_PLACEHOLDER_SCORES", 100)
    model = DOCUMENT.model
    content = json.loads(
        encode_document(
            build_edited_document(replace(model, terms=tuple(replace(t, bags=None) for t in model.terms)))
        )
    )
    assert all(term["bagged_scores"] is None for term in content["ebm"]["terms"])
    interpretml_model, rows = load_with_interpretml(content), generate_rows(0)
    np.testing.assert_allclose(
        compute_interpretml_scores(interpretml_model, rows), score_frame(model, rows), atol=1e-12
    )
    assert interpretml_model.explain_global().data(0)["names"]


def test_encode_document_drops_bags_with_notice_when_oversized(monkeypatch):
    monkeypatch.setattr(size_limits, "MAX_FILE_BYTES", len(ENCODED_DOCUMENT) - 1)
    data, rows = encode_document(DOCUMENT), generate_rows(0)
    loaded = parse_document(data)
    assert len(data) < len(ENCODED_DOCUMENT)
    assert loaded.entries
    assert "without its bags" in loaded.notices[0]
    np.testing.assert_array_equal(score_frame(loaded.model, rows), score_frame(DOCUMENT.model, rows))
    assert parse_document(encode_document(DOCUMENT, history=False)).model.terms[0].bags is not None


@pytest.mark.parametrize("history", [True, False])
@pytest.mark.parametrize("limit_name", ["MAX_FILE_BYTES", "MAX_JSON_VALUES", "MAX_JSON_LISTS"])
def test_encode_document_never_exceeds_reader_limit(monkeypatch, limit_name, history):
    def measure_size(data):
        value_count, list_count, _ = json_streaming.measure_json(np.frombuffer(data, dtype=np.uint8))
        return {"MAX_FILE_BYTES": len(data), "MAX_JSON_VALUES": value_count, "MAX_JSON_LISTS": list_count}[
            limit_name
        ]

    complete = encode_document(DOCUMENT, history=history)
    monkeypatch.setattr(size_limits, limit_name, measure_size(complete))
    assert encode_document(DOCUMENT, history=history) == complete
    monkeypatch.setattr(size_limits, limit_name, measure_size(complete) - 1)
    without_bags = encode_document(DOCUMENT, history=history)
    assert measure_size(without_bags) < measure_size(complete)
    assert parse_document(without_bags).model.terms[0].bags is None
    monkeypatch.setattr(size_limits, limit_name, measure_size(without_bags) - 1)
    with pytest.raises(InputError, match="could not be opened again"):
        encode_document(DOCUMENT, history=history)


@pytest.mark.parametrize("padding", range(0, 70, 7))
def test_json_measurement_ignores_string_contents(padding):
    text = json.dumps({"a" * padding: ['[{,"\\', "]" * 99, [[1, 2], [0.5] * 100]]}).encode()
    assert json_streaming.measure_json(np.frombuffer(text, dtype=np.uint8)) == (104, 5, 4)


MEMORY_LIMITED_LOAD_SCRIPT = """
import resource, sys
from ebm_engine.formats.documents import load_document
from ebm_engine import InputError

load_document(sys.argv[1])
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + 600_000_000,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
for path in sys.argv[2:]:
    try:
        load_document(path)
    except InputError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory in Linux's way")
def test_oversized_files_are_rejected_within_memory_limit(tmp_path):
    def compress_repeated_chunk(chunk, millions):
        return gzip.compress(b'{"ebm": [') + gzip.compress(chunk * 1_000_000) * millions

    def set_oversized_term(content):
        content["ebm"]["features"] = [
            {"name": name, "type": "continuous", "cuts": [list(range(9999))]} for name in "abc"
        ]
        content["ebm"]["terms"] = [{"term_features": list("abc"), "scores": [[[0]]]}]

    contents_by_message = {
        "1 GB unpacked": compress_repeated_chunk(b" ", file_io.MAX_FILE_BYTES // 10**6),
        "80,000,000 numbers": compress_repeated_chunk(b"0,", size_limits.MAX_JSON_VALUES // 10**6),
        "20,000,000 lists": compress_repeated_chunk(b"[],", size_limits.MAX_JSON_LISTS // 10**6),
        "64 levels deep": compress_repeated_chunk(b"[", 1),
        "need (10002, 10002, 10002)": encode_mutated_document(set_oversized_term),
        "limit of 10,000": encode_mutated_document(
            lambda content: content["ebm"].update(bag_weights=[1] * 10_001)
        ),
        "over the limit of 1 GB": b"",
    }
    paths = [tmp_path / str(index) for index in range(len(contents_by_message) + 1)]
    for path, data in zip(paths, [ENCODED_DOCUMENT, *contents_by_message.values()], strict=True):
        path.write_bytes(data)
    with paths[-1].open("wb") as sparse_file:
        sparse_file.truncate(file_io.MAX_FILE_BYTES + 1)
    process = subprocess.run(
        [sys.executable, "-c", MEMORY_LIMITED_LOAD_SCRIPT, *paths],
        capture_output=True,
        text=True,
        check=False,
    )
    assert not process.returncode, process.stderr
    for expected, message in zip(contents_by_message, process.stdout.splitlines(), strict=True):
        assert expected in message


def test_history_with_oversized_term_is_not_replayed():
    def set_oversized_axes(content):
        cuts = json.loads(json_arrays.encode_json(np.arange(20_000.0)))
        axes = [{"type": "continuous", "feature": name, "cuts": cuts} for name in "xy"]
        content["edits"][0]["changes"][0]["patches"][0].update(term=["x", "y"], axes=axes)

    assert parse_document(encode_mutated_document(set_oversized_axes)).unverified


def test_save_json_preserves_existing_file_on_failure(tmp_path):
    def iterate_failing_chunks():
        yield b"new"
        raise OSError("No space left on device")

    save_json(b"old", tmp_path / "model.json")
    with pytest.raises(OSError, match="No space"):
        save_json(iterate_failing_chunks(), tmp_path / "model.json")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_load_document_supports_format_version_1():
    """Load a frozen synthetic fixture. Never regenerate it: every later version must load it unchanged."""
    document, rows = load_document(FIXTURES / "version_1.json.gz"), pd.read_csv(FIXTURES / "version_1.csv")
    assert (len(document.entries), len(document.notes), document.unverified) == (21, 9, ())
    assert len({type(edit) for entry in document.entries for edit in entry.edits}) == 20
    models = {"original": document.original, "current": document.model}
    for name, model in [*models.items(), ("current", apply_entries(document.original, document.entries))]:
        np.testing.assert_allclose(score_frame(model, rows)[:, 0], rows[name], atol=1e-12)
    notes = standing(document.notes, document.model)
    assert (notes.signers, notes.get_term_status(("x",)), len(notes.expectations)) == (
        ["tester"],
        "reviewed",
        1,
    )
