"""Replay is idempotent, and records the edits that it skips."""

import numpy as np
import pytest
from msgspec.structs import replace
from typer.testing import CliRunner

from app.cli.main import cli
from app.report import report_page
from ebm_engine import editing as e
from ebm_engine.editing.history import entry_for, get_current_time
from ebm_engine.editing.revert import propose_revert
from ebm_engine.evaluation.findings import Expectation
from ebm_engine.evaluation.notes import Expected, get_left_out_notes
from ebm_engine.formats.documents.interpretml.writer import DETAIL_LEVELS
from ebm_engine.formats.documents.reader import load_document, parse_document
from ebm_engine.formats.documents.writer import encode_document, save_json
from ebm_engine.formats.replaying import carry_over
from ebm_engine.model.hashing import hash_model
from tests.support.documents import BINARY, build_edited_document
from tests.support.factories import generate_model

SHIFT, RESCALE = e.Shift(term=("x",), amount=9), e.Rescale(term=("y",), factor=2)
# CAP changes scores only after SHIFT has been applied, so initially it affects only the source.
CAP, RECALIBRATE = e.Cap(term=("x",), ceiling=5), e.Recalibrate(shift=(0.3,), aim="<b>local cases</b>")
SOURCE_MODEL, TARGET_MODEL = generate_model(BINARY), generate_model(BINARY + 4)


def round_trip_document(document, history=True, detail="all"):
    return parse_document(encode_document(document, detail, history))


def replay_document(source, target):
    return round_trip_document(carry_over(source, target).document)


def get_statuses(source, target):
    return [outcome.status for outcome in carry_over(source, target).replay.outcomes]


def list_skipped_edits(document):
    return [(note.status, note.reason) for note in get_left_out_notes(document.notes, document.entries)]


def revert_entry(document, entry_id):
    proposal, last_id = propose_revert(document.original, document.entries, entry_id), document.entries[-1].id
    entries = (*document.entries, entry_for(proposal, last_id + 1, last_id, "tester", ""))
    return replace(document, model=proposal.result, entries=entries)


@pytest.mark.parametrize("seed", range(4))
def test_replay_is_idempotent(seed):
    expectation = Expected(author="a", time=get_current_time(), expectation=Expectation("x", "should rise"))
    source = build_edited_document(
        generate_model(seed), CAP, SHIFT, RESCALE, SHIFT, RESCALE, 5, notes=[expectation]
    )
    replayed = replay_document(source, build_edited_document(generate_model(seed + 4)))
    assert encode_document(carry_over(round_trip_document(source), replayed).document) == encode_document(
        replayed
    )
    assert get_statuses(source, replayed) == ["not needed", *["already applied"] * 3, "reverted"]


def test_replay_onto_source_is_no_op():
    source = build_edited_document(SOURCE_MODEL, SHIFT, RECALIBRATE)
    assert encode_document(carry_over(source, source).document) == encode_document(source)


def test_second_replay_applies_only_new_edits():
    source = build_edited_document(SOURCE_MODEL, SHIFT, RESCALE, e.Restore(term=("x",)), RESCALE)
    replayed = replay_document(
        replace(source, entries=source.entries[:2]), build_edited_document(TARGET_MODEL)
    )
    expected = build_edited_document(TARGET_MODEL, RESCALE, RESCALE).model
    assert hash_model(replay_document(source, replayed).model) == hash_model(expected)


def test_replay_recognises_edits_across_two_generations():
    source = build_edited_document(SOURCE_MODEL, SHIFT, RECALIBRATE)
    second = replay_document(source, build_edited_document(TARGET_MODEL))
    third = replay_document(second, build_edited_document(generate_model(BINARY + 8)))
    assert list_skipped_edits(third) == [("no longer applies", "reason 2")]
    assert get_statuses(source, third) == ["already applied", "no longer applies"]
    assert replay_document(second, third).notes == third.notes


def test_replay_recognises_copies_without_origin():
    source = build_edited_document(SOURCE_MODEL, SHIFT, RESCALE)
    replayed = replay_document(source, build_edited_document(TARGET_MODEL))
    version_1 = replace(replayed, entries=tuple(replace(entry, origin="") for entry in replayed.entries))
    assert get_statuses(source, version_1) == ["already applied"] * 2


def test_replay_is_idempotent_for_entries_without_origin():
    source = build_edited_document(SOURCE_MODEL, SHIFT, SHIFT)
    source = replace(source, entries=tuple(replace(entry, origin="") for entry in source.entries))
    replayed = replay_document(source, build_edited_document(TARGET_MODEL))
    assert len(replayed.entries) == 2
    assert get_statuses(round_trip_document(source), replayed) == ["already applied"] * 2


def test_replay_applies_equal_edit_with_different_origin():
    assert get_statuses(
        build_edited_document(SOURCE_MODEL, SHIFT), build_edited_document(TARGET_MODEL, SHIFT)
    ) == ["applied"]


@pytest.mark.parametrize("detail", DETAIL_LEVELS)
def test_replay_skips_terms_with_unlogged_edits(detail):
    source = build_edited_document(SOURCE_MODEL, SHIFT, RESCALE)
    target = round_trip_document(
        replay_document(source, build_edited_document(TARGET_MODEL)), history=False, detail=detail
    )
    result = carry_over(source, target)
    assert len(result.replay.left_out) == 2
    assert hash_model(result.document.model) == hash_model(target.model)


def test_second_replay_respects_reverts_on_either_side():
    source = build_edited_document(SOURCE_MODEL, SHIFT, RESCALE)
    target = revert_entry(replay_document(source, build_edited_document(TARGET_MODEL)), 1)
    result = carry_over(revert_entry(source, 2), target)
    assert [outcome.status for outcome in result.replay.outcomes] == ["reverted", "reverted since"]
    assert len(result.replay.left_out) == 1
    assert result.document.model is target.model


def test_second_replay_applies_edit_restored_in_source():
    source = build_edited_document(SOURCE_MODEL, SHIFT, 1)
    target = replay_document(source, build_edited_document(TARGET_MODEL))
    assert list_skipped_edits(target) == [("reverted", "reason 1")]
    result = replay_document(revert_entry(source, 2), target)
    assert list_skipped_edits(result) == []
    np.testing.assert_array_equal(
        result.model.get_term(("x",)).scores, TARGET_MODEL.get_term(("x",)).scores + 9
    )


def test_report_lists_skipped_edits_with_html_escaped():
    report = report_page(
        replay_document(
            build_edited_document(SOURCE_MODEL, RECALIBRATE), build_edited_document(TARGET_MODEL)
        ),
        None,
        "",
    )
    assert "left out 1 edit" in report
    assert "&lt;b&gt;local cases" in report
    assert "reason 1" in report


def test_replay_command_is_idempotent(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_json(encode_document(build_edited_document(SOURCE_MODEL, SHIFT, RECALIBRATE)), "old.json")
    save_json(encode_document(build_edited_document(TARGET_MODEL)), "0.json")
    for index in range(2):
        result = CliRunner().invoke(cli, ["replay", "old.json", f"{index}.json", "-o", f"{index + 1}.json"])
    assert "1 already applied, 1 no longer applies" in result.stdout
    assert (tmp_path / "1.json").read_bytes() == (tmp_path / "2.json").read_bytes()
    assert list_skipped_edits(load_document("2.json")) == [("no longer applies", "reason 2")]


@pytest.mark.parametrize("later_edits", [(), (RESCALE,), (e.RemoveFeature(feature="x"),)])
def test_second_replay_retries_edits_after_target_reverts_removal(later_edits):
    source = build_edited_document(SOURCE_MODEL, SHIFT, *later_edits)
    replayed = replay_document(source, build_edited_document(TARGET_MODEL, e.RemoveFeature(feature="x")))
    assert list_skipped_edits(replayed)[0] == ("no longer applies", "reason 1")
    assert replay_document(source, replayed).notes == replayed.notes
    result = replay_document(source, revert_entry(replayed, 1))
    assert list_skipped_edits(result) == []
    assert hash_model(result.model) == hash_model(
        build_edited_document(TARGET_MODEL, SHIFT, *later_edits).model
    )


def test_second_replay_resolves_undone_skipped_edit():
    source = build_edited_document(SOURCE_MODEL, RECALIBRATE)
    replayed = replay_document(source, build_edited_document(TARGET_MODEL))
    undone = replace(build_edited_document(SOURCE_MODEL), undone_origins=(source.entries[0].origin,))
    result = replay_document(undone, replayed)
    assert list_skipped_edits(result) == [("reverted", "reason 1")]
    assert replay_document(undone, result).notes == result.notes
    assert list_skipped_edits(replay_document(source, result)) == [("no longer applies", "reason 1")]
