"""After an identifying feature is removed, no export or report contains its values."""

import io
import json
import re
import zipfile

import pytest
from msgspec import Raw
from msgspec.structs import replace
from typer.testing import CliRunner

import ebm_engine
from app.cli.main import cli
from app.report import report_page
from ebm_engine import editing, training
from ebm_engine.editing import Region
from ebm_engine.editing.edits import Refit
from ebm_engine.editing.history import get_current_time
from ebm_engine.evaluation import bind, notes, propose_binding
from ebm_engine.evaluation.findings import Scanner
from ebm_engine.formats.documents.document import Document
from ebm_engine.formats.documents.interpretml.writer import DETAIL_LEVELS
from ebm_engine.formats.documents.reader import parse_document
from ebm_engine.formats.documents.redaction.history import redact_document
from ebm_engine.formats.documents.verification import are_models_equivalent
from ebm_engine.formats.documents.writer import encode_document, save_json
from ebm_engine.formats.exports.registry import export
from ebm_engine.formats.replaying import carry_over
from ebm_engine.model.hashing import hash_model
from tests.support.documents import build_edited_document
from tests.support.identifying_tables import generate_patients

PATIENTS = generate_patients(60, 4).rename(columns={"c1": "who", "c2": "contact", "c4": "ref"})
FEATURES = PATIENTS[["who", "age", "contact", "ref", "sex"]]
IDENTIFIERS = ("who", "contact", "ref")
NAME, CONTACT, RECORD_NUMBER = PATIENTS.loc[0, list(IDENTIFIERS)]
TARGETS = {"binary": PATIENTS.died, "multiclass": PATIENTS.age // 30, "regression": PATIENTS.age * 0.1}
SETTINGS = {
    "outer_bags": 2,
    "max_rounds": 5,
    "interactions": [("who", "age"), ("ref", "sex"), ("age", "sex")],
}


@pytest.fixture(scope="module", params=TARGETS)
def model(request):
    settings = training.RegressionSettings if request.param == "regression" else training.Settings
    feature_types = {"who": sorted(set(PATIENTS.who))}
    return training.train_model(
        FEATURES, TARGETS[request.param], settings(feature_types=feature_types, **SETTINGS)
    )


def find_leaks(content):
    """Return the surnames, which the e-mail addresses also contain, and seven-digit numbers in `content`."""
    text = (content if isinstance(content, str) else content.decode()).lower()
    surnames = [name.split()[1].lower() for name in set(PATIENTS.who)]
    numbers = re.findall(r"(?<![\w.,])(?:[1-9]\d{6}|\d,\d{3},\d{3})(?!\w)|>\d(?:\.\d+)?m<", text)
    return [surname for surname in surnames if surname in text] + numbers


def build_review(model, removal):
    """Return a review that quotes identifying values in every kind of record, and then removes the features."""
    if removal == "features":
        removals = [editing.RemoveFeature(feature=name) for name in IDENTIFIERS]
    else:
        keys = [term.features for term in model.terms if term.feature_set.intersection(IDENTIFIERS)]
        removals = [editing.RemoveTerm(term=key) for key in keys]
    refitted = tuple(replace(term, scores=term.scores * 0.9) for term in model.terms)
    document = build_edited_document(
        model,
        editing.Shift(term=("who",), where=(Region("who", categories=(NAME,)),), amount=1),
        editing.Shift(term=("age",), where=(Region("age", low=50.25),), amount=0.5),
        editing.Shift(term=("ref", "sex"), where=(Region("ref", low=int(RECORD_NUMBER)),), amount=1),
        editing.TreatMissingAs(feature="contact", value=CONTACT),
        1,
        editing.Restore(term=("ref", "sex")),
        Refit(refitted=refitted, shift=(0.1,) * model.n_outputs, n_locked=0, n_rows=240),
        editing.Purify(term=("who", "age")),
        removals,
        9,
        *removals,
        editing.Shift(term=("sex",), amount=0.25),
    )
    text = f"Ms {NAME.split()[1]} ({CONTACT.upper()}, {RECORD_NUMBER:,} or {RECORD_NUMBER}) is 50"
    signature = {"author": "reviewer", "time": get_current_time()}
    return replace(
        document,
        entries=tuple(replace(entry, reason=text) for entry in document.entries),
        notes=(
            notes.Commented(term=("age",), text=text, **signature),
            notes.Dismissed(finding=f"spike|who|{NAME}", message=f"{NAME[:-1]}…", reason=text, **signature),
            notes.signed_off(document.model, "reviewer", text),
        ),
        notices=(f"'ref' is not a clear number in row 2: 'x{RECORD_NUMBER}'.",),
        extras={"sample": Raw(json.dumps([NAME, int(RECORD_NUMBER), 50]).encode())},
    )


@pytest.fixture(scope="module", params=["features", "terms"])
def review(request, model):
    return build_review(model, request.param)


def test_identifier_finding_proposes_feature_removal(model):
    scanner = Scanner(model)
    findings = [finding for finding in scanner.scan(model) if set(finding.term).intersection(IDENTIFIERS)]
    assert [(finding.kind, finding.edits) for finding in findings] == [
        ("identifier", (editing.RemoveFeature(feature=name),)) for name in IDENTIFIERS
    ]
    assert not find_leaks(repr(findings))
    fixed = build_edited_document(model, *(finding.edits[0] for finding in findings)).model
    assert "identifier" not in {finding.kind for finding in scanner.scan(fixed)}


@pytest.mark.parametrize("detail", DETAIL_LEVELS)
def test_redacted_json_loads_with_verified_history(review, detail):
    data = encode_document(review, detail)
    assert not find_leaks(data)
    assert not find_leaks(encode_document(review, detail, history=False))
    loaded = parse_document(data)
    assert are_models_equivalent(loaded.model, review.model)
    assert [entry.id for entry in loaded.entries] == [entry.id for entry in review.entries]
    assert not loaded.unverified
    assert notes.standing(loaded.notes, loaded.model).is_signed
    assert redact_document(loaded) is loaded
    assert len(parse_document(encode_document(loaded, detail)).entries) == len(review.entries)


def test_redaction_preserves_unrelated_history(review):
    entry = parse_document(encode_document(review)).entries[1]
    assert (entry.summary, entry.edits) == (review.entries[1].summary, review.entries[1].edits)
    assert entry.reason == "Ms [redacted] ([redacted], [redacted] or [redacted]) is 50"


@pytest.mark.parametrize("convert_case", [str.lower, str.upper, str.swapcase])
def test_name_parts_are_redacted_in_any_case(model, convert_case):
    document = build_edited_document(model, editing.RemoveFeature(feature="who"))
    reason = convert_case(", ".join(reversed(NAME.split())))
    document = replace(document, entries=(replace(document.entries[0], reason=f"see {reason}"),))
    assert parse_document(encode_document(document)).entries[0].reason == "see [redacted], [redacted]"


def test_export_redacts_sql_csv_xlsx_formats(review):
    assert not find_leaks(b"".join([*export(review, "sql"), *export(review, "csv")]))
    with zipfile.ZipFile(io.BytesIO(b"".join(export(review, "xlsx")))) as archive:
        sheets = b"".join(
            archive.read(name) for name in archive.namelist() if re.search("worksheets/|Strings", name)
        )
    assert b"[redacted]" in sheets
    assert not find_leaks(sheets)


def test_redacted_report_retains_original_hash(review):
    dataset = bind(review.original, FEATURES, propose_binding(review.original, FEATURES))
    html = report_page(review, dataset)
    assert not find_leaks(html)
    assert hash_model(review.original) in html
    assert "were redacted on export" in report_page(parse_document(encode_document(review)))


def test_diff_is_redacted(review, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_json(encode_document(Document(review.original, review.original)), "old.json")
    save_json(encode_document(review), "new.json")
    for arguments in (["old.json", "new.json"], ["new.json", "old.json", "--json"]):
        result = CliRunner().invoke(cli, ["diff", *arguments, "-o", "diff.html"])
        assert "who" in result.stdout
        assert not find_leaks(result.stdout + (tmp_path / "diff.html").read_text())


def test_drawn_points_and_cut_points_are_redacted(model):
    document = build_edited_document(
        model,
        editing.Draw(term=("ref",), points=((0, 0), (int(RECORD_NUMBER), 1))),
        editing.Simplify(term=("ref",), cuts=(int(RECORD_NUMBER),)),
        *(editing.RemoveFeature(feature=name) for name in IDENTIFIERS),
    )
    assert all(find_leaks(entry.summary) for entry in document.entries[:2])
    assert [
        find_leaks(f"{entry.summary} {entry.edits}") for entry in redact_document(document).entries[:2]
    ] == [[], []]


def test_redacted_history_replays_its_removals(review):
    retrained = Document(review.original, review.original)
    for source in (review, parse_document(encode_document(review))):
        document = carry_over(source, retrained).document
        assert [feature.name for feature in document.model.used_features] == ["age", "sex"]
        assert not find_leaks(encode_document(document))


def test_replay_onto_model_without_identifiers_is_redacted(review):
    removals = [editing.RemoveFeature(feature=name) for name in IDENTIFIERS]
    retrained = replace(build_edited_document(review.original, removals).model, params=None)
    assert not find_leaks(encode_document(carry_over(review, Document(retrained, retrained)).document))


@pytest.mark.parametrize("keys", [("edits", "initial_ebm"), ("edits",)])
def test_unverified_history_is_redacted(model, keys):
    selection = editing.Shift(term=("contact",), where=(Region("contact", categories=(CONTACT,)),), amount=1)
    content = json.loads(encode_document(build_edited_document(model, selection)))
    removed = build_edited_document(model, [editing.RemoveFeature(feature=name) for name in IDENTIFIERS])
    current = json.loads(encode_document(removed, history=False))
    document = parse_document(json.dumps(current | {key: content[key] for key in keys}).encode())
    assert find_leaks(bytes(document.unverified[0]["edits"]))
    data = encode_document(document)
    assert not find_leaks(data)
    assert b"reason 1" in bytes(parse_document(data).unverified[0]["edits"])


def test_redaction_applies_only_to_removed_identifiers(model):
    document = build_edited_document(
        model, editing.RemoveFeature(feature="sex"), editing.RemoveTerm(term=("who",))
    )
    assert redact_document(document) is document
    assert find_leaks(encode_document(document))


@pytest.mark.parametrize("history", [True, False])
def test_estimator_json_is_redacted(history):
    estimator = ebm_engine.ExplainableBoostingClassifier(**SETTINGS).fit(FEATURES, PATIENTS.died)
    estimator.remove_features(["who", "contact"])
    estimator.remove_terms(["ref", "ref & sex"])
    file = io.BytesIO()
    estimator.to_json(file, history=history)
    assert not find_leaks(file.getvalue())
    assert are_models_equivalent(parse_document(file.getvalue()).model, estimator.to_model())
