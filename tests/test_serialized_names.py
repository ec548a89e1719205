"""The names in stored reviews and model files.

Renaming or removing a listed name makes existing files unreadable, or silently resets a field to its default.
Add each new field here. To rename an attribute, keep its serialized name with `msgspec.field(name=...)`.
"""

import dataclasses

import msgspec.inspect
import pytest

from app.review.activity import EventData
from app.storage.records import DatasetRole, EventKind
from ebm_engine.editing import Edit, Region
from ebm_engine.editing.changes import Change, Patch
from ebm_engine.editing.expectations import Expectation, Rule
from ebm_engine.editing.history import Entry
from ebm_engine.editing.units import UnitKind
from ebm_engine.evaluation.datasets.binding import Binding
from ebm_engine.evaluation.findings.finding import Finding
from ebm_engine.evaluation.notes import Note
from ebm_engine.formats.documents.document import Envelope
from ebm_engine.formats.documents.interpretml.reader import WorkbenchMetadata
from ebm_engine.formats.documents.json_arrays import _StoredArray
from ebm_engine.model import Axis, Feature, Model, Term
from ebm_engine.model.outcome_names import OutcomeNames
from ebm_engine.parsing.column_mapping import ColumnMapping
from ebm_engine.training import RegressionSettings, Settings

TERM_EDIT = "term where class_label along unit is_complement"
EDIT_FIELDS = {
    "flatten": f"{TERM_EDIT} to",
    "monotonize": f"{TERM_EDIT} direction include_edges",
    "rescale": f"{TERM_EDIT} factor",
    "shift": f"{TERM_EDIT} amount",
    "setvalue": f"{TERM_EDIT} value",
    "cap": f"{TERM_EDIT} floor ceiling",
    "interpolate": f"{TERM_EDIT} method",
    "smooth": f"{TERM_EDIT} method strength degrees",
    "simplify": f"{TERM_EDIT} steps cuts",
    "draw": f"{TERM_EDIT} points",
    "restore": TERM_EDIT,
    "monotonizefeature": "feature direction where class_label include_edges is_complement",
    "purify": "term",
    "centre": "term",
    "removeterm": "term",
    "removefeature": "feature",
    "treatmissingas": "feature value term",
    "recalibrate": "shift aim is_complement table_name table_hash",
    "nameoutcome": "outcome event_class classes cases",
    "describefeatures": "descriptions source",
    "declareoffset": "exposure_name is_required",
    "refit": "refitted added shift n_locked n_rows table_name table_hash update_step",
    "describe": "feature display_name unit",
    "addspellings": "feature spellings",
    "revert": "entry summary replayed",
}
NOTE_FIELDS = {
    "reviewed": "author time term term_hash",
    "unreviewed": "author time term",
    "commented": "author time term text",
    "replied": "author time comment text",
    "commentresolved": "author time comment",
    "commentreopened": "author time comment",
    "commentwithdrawn": "author time comment",
    "expected": "author time expectation",
    "withdrawn": "author time expectation",
    "dismissed": "author time finding message reason",
    "reopened": "author time finding",
    "signedoff": "author time model_hash statement",
    "leftout": "author time origin summary reason status remarks features is_inherited",
}
AXIS_FIELDS = {"continuous": "feature cuts", "categorical": "feature slots"}
STRUCT_FIELDS = {
    Entry: "id parent summary reason author time edits changes origin",
    Change: """patches put_terms put_features removed_terms removed_features intercept bag_intercepts
        offset_declaration outcome_names""",
    OutcomeNames: "outcome event_class classes cases",
    Patch: "term cells scores axes weights spread marks",
    Region: "feature low high categories values missing unseen exact_bounds rounded_bounds",
    Expectation: "feature rule class_label",
    Term: "axes scores weights deviations bags edited weights_estimated extras",
    Feature: """name kind bounds histogram n_unique display_name unit extras spellings is_fraction labels
        reference_range""",
    Model: """features terms intercept link classes link_param bag_intercepts bag_weights best_iteration
        target_bounds target_name params needs_init_score extras weight_name exposure_name group_name
        outcome_names""",
    Binding: """table_hash table_name columns target outcome_classes positive_class threshold
        unreadable_as_missing used_for_fitting target_candidates adverse_class decimal_separators
        mappings weight exposure offset group date identifier outcome_mappings declined_questions
        source_hashes accepted_problems part_hashes declared_offset has_optional_outcomes
        is_threshold_proposed""",
    ColumnMapping: "values missing_codes factor reads_limits addend converts_above converts_below",
    Finding: "id kind features low high message score term where class_label edits dataset_name",
    WorkbenchMetadata: """placeholders target_name needs_init_score display_name unit is_fraction added_spellings
        spellings edited_cells weights_estimated weight_name exposure_name group_name
        outcome_names labels reference_range""",
    Envelope: "format_version unverified notices notes initial_terms undone_origins",
    _StoredArray: "dtype shape values",
    EventData: "browser_id entry_id appended_id has_chosen_name",
}
SETTINGS_FIELDS = """feature_names feature_types max_bins max_interaction_bins interactions exclude
    validation_size outer_bags inner_bags learning_rate greedy_ratio cyclic_progress smoothing_rounds
    interaction_smoothing_rounds max_rounds early_stopping_rounds early_stopping_tolerance callback
    min_samples_leaf min_hessian reg_alpha reg_lambda max_delta_step gain_scale min_cat_samples cat_smooth
    missing max_leaves monotone_constraints objective n_jobs random_state"""


def get_encoded_names(struct_type):
    return set(struct_type.__struct_encode_fields__)


@pytest.mark.parametrize(
    ("union", "tag_field", "expected_fields"),
    [(Edit, "operation", EDIT_FIELDS), (Note, "note", NOTE_FIELDS), (Axis, "type", AXIS_FIELDS)],
    ids=["edits", "notes", "axes"],
)
def test_tagged_union_keeps_serialized_names(union, tag_field, expected_fields):
    members = msgspec.inspect.type_info(union).types
    assert {member.tag_field for member in members} == {tag_field}
    assert {member.tag: get_encoded_names(member.cls) for member in members} == {
        tag: set(names.split()) for tag, names in expected_fields.items()
    }


@pytest.mark.parametrize("struct_type", STRUCT_FIELDS, ids=lambda struct_type: struct_type.__name__)
def test_struct_keeps_serialized_names(struct_type):
    assert get_encoded_names(struct_type) == set(STRUCT_FIELDS[struct_type].split())


@pytest.mark.parametrize("settings_type", [Settings, RegressionSettings])
def test_settings_keep_field_names_in_order(settings_type):
    assert [field.name for field in dataclasses.fields(settings_type)] == SETTINGS_FIELDS.split()


@pytest.mark.parametrize(
    ("literal_type", "stored_values"),
    [
        (EventKind, {"open", "edit", "undo", "redo", "bind", "note", "rename", "acknowledge"}),
        (DatasetRole, {"training", "validation", "monitoring"}),
        (Rule, {"should rise", "should fall", "should not lower risk"}),
        (UnitKind, {"score", "ratio", "outcome"}),
    ],
    ids=["event kinds", "dataset roles", "expectation rules", "units"],
)
def test_literal_accepts_stored_values(literal_type, stored_values):
    assert set(msgspec.inspect.type_info(literal_type).values) >= stored_values
