"""Data dictionaries, and the labels and reference ranges that they set. All data is synthetic."""

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from ebm_engine.editing import Describe, DescribeFeatures, FeatureDescription, Region, apply
from ebm_engine.editing.selection import describe_region
from ebm_engine.errors import InputError
from ebm_engine.formats.data_dictionary import encode_dictionary_template, read_dictionary
from ebm_engine.formats.documents.reader import parse_document
from ebm_engine.formats.exports.registry import export
from ebm_engine.formats.replaying import carry_over
from ebm_engine.model.hashing import hash_model, hash_term
from ebm_engine.parsing.descriptions import find_unit_in_note, parse_labels, parse_reference_range
from tests.support.coded_model import REDCAP_DICTIONARY, build_coded_model
from tests.support.factories import build_edited_document

MODEL = build_coded_model()
EXPECTED = {
    "crea": ("Serum creatinine", "mg/dL", {}, None),
    "sex": ("Sex", "", {"1": "Female", "2": "Male, adult"}, None),
    "asthma": ("Asthma & COPD", "", {"0": "No", "1": "Yes"}, None),
    "race___1": ("Race: Asian", "", {"0": "No", "1": "Yes"}, None),
    "total": ("Age <65 or >90", "", {}, None),
}


def list_descriptions(model):
    return {
        item.name: (item.display_name, item.unit, item.labels, item.reference_range)
        for item in model.features
    }


def read_text(tmp_path, text, model=MODEL):
    (tmp_path / "dictionary.csv").write_text(text, encoding="utf-8")
    return read_dictionary(tmp_path / "dictionary.csv", model)


def build_edit(*descriptions):
    return DescribeFeatures(descriptions=descriptions)


@pytest.mark.parametrize("is_workbook", [False, True])
def test_redcap_dictionary_sets_descriptions_but_no_validation_range(tmp_path, is_workbook):
    dictionary = read_text(tmp_path, REDCAP_DICTIONARY)
    if is_workbook:
        pd.read_csv(tmp_path / "dictionary.csv").to_excel(tmp_path / "dictionary.xlsx", index=False)
        dictionary = read_dictionary(tmp_path / "dictionary.xlsx", MODEL)
    described = apply(MODEL, dictionary.edit)
    assert list_descriptions(described) == EXPECTED
    assert dictionary.unmatched_rows == ("record_id",)
    assert dictionary.warnings == (
        "total: The field note 'Ask the patient' is not a known unit, so it is not used.",
    )
    assert list(map(hash_term, described.terms)) == list(map(hash_term, MODEL.terms))
    assert describe_region(described, Region("asthma", low=0.5)) == "Asthma & COPD is 'Yes'"
    assert describe_region(described, Region("sex", categories=["1"])) == "Sex is 'Female'"


def test_template_round_trips(tmp_path):
    described = apply(MODEL, read_text(tmp_path, REDCAP_DICTIONARY).edit)
    described = apply(described, build_edit(FeatureDescription("crea", "=A1", reference_range=(-2, 1.25))))
    for model in (MODEL, described):
        dictionary = read_text(tmp_path, encode_dictionary_template(model).decode())
        assert dictionary.warnings == dictionary.unlisted_features == ()
        assert hash_model(apply(MODEL, dictionary.edit)) == hash_model(model)


def test_dictionary_with_one_row_per_code(tmp_path):
    dictionary = read_text(tmp_path, "Variable,Code,Label\nsex,,Sex\n,1,Female\n,2,Male\nasthma,1,Yes\n")
    descriptions = list_descriptions(apply(MODEL, dictionary.edit))
    assert descriptions["sex"][::2] == ("Sex", {"1": "Female", "2": "Male"})
    assert descriptions["asthma"][::2] == ("", {"1": "Yes"})


def test_unusable_entries_are_reported_and_the_rest_applies(tmp_path):
    text = "Variable,Label,Unit,Reference range\nCREA,Other,mg/dL,3-May\nsex,o ther,,1-2\ntotal,Total,,< 5\n"
    dictionary = read_text(tmp_path, text)
    descriptions = list_descriptions(apply(MODEL, dictionary.edit))
    assert descriptions["crea"] == ("", "mg/dL", {}, None)
    assert descriptions["sex"] == ("", "", {}, None)
    assert descriptions["total"] == ("Total", "", {}, (None, 5))
    assert len(dictionary.warnings) == 4


def test_table_of_cases_is_rejected(tmp_path):
    with pytest.raises(InputError, match="needs a column 'Variable'"):
        read_text(tmp_path, "crea,sex\n1,2\n")


def test_descriptions_survive_export_and_replay(tmp_path):
    edits = (
        read_text(tmp_path, REDCAP_DICTIONARY).edit,
        build_edit(FeatureDescription("crea", reference_range=(0.6, None))),
    )
    document = build_edited_document(MODEL, *edits)
    expected = list_descriptions(document.model)
    for history in (True, False):
        reloaded = parse_document(b"".join(export(document, "json", history=history)))
        assert list_descriptions(reloaded.model) == expected
    retrained = replace(MODEL, features=MODEL.features[:-1], terms=MODEL.terms[:-1], intercept=np.ones(1))
    replayed = carry_over(document, build_edited_document(retrained))[0]
    assert list_descriptions(replayed.model) == {name: expected[name] for name in list(expected)[:-1]}


@pytest.mark.parametrize(
    "edit",
    [
        Describe(feature="crea", display_name=" S E X"),
        build_edit(FeatureDescription("crea", "Kidney test"), FeatureDescription("total", "kidneyTest")),
    ],
)
def test_equal_titles_are_rejected(edit):
    with pytest.raises(InputError, match="would both be shown as"):
        apply(MODEL, edit)


def test_names_can_be_swapped_and_existing_conflict_blocks_no_edit():
    swapped = apply(
        MODEL, build_edit(FeatureDescription("crea", "total"), FeatureDescription("total", "crea"))
    )
    assert swapped.get_feature("crea").title == "total"
    conflicting = replace(MODEL, features=tuple(replace(item, display_name="X") for item in MODEL.features))
    assert (
        apply(conflicting, Describe(feature="crea", display_name="X", unit="g")).get_feature("crea").unit
        == "g"
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0.6-1.2", (0.6, 1.2)),
        ("0,6 – 1,2 mg/dL", (0.6, 1.2)),
        ("-3 to -1", (-3, -1)),
        ("≥ 60", (60, None)),
        ("<5%", (None, 5)),
        ("4-11 x10^9/L", (4, 11)),
    ],
)
def test_parse_reference_range(text, expected):
    assert parse_reference_range(text)[0] == expected


@pytest.mark.parametrize("text", ["2027-03-05", "1,200-1,400", "13-17 (men)", "12-15 F, 13-17 M", "5"])
def test_ambiguous_reference_range_is_rejected(text):
    with pytest.raises(InputError):
        parse_reference_range(text)


@pytest.mark.parametrize(
    "text", ["0=No, 1=Yes", "0: No; 1: Yes", "0, No|1, Yes", "0 = No\n1 = Yes", "0 - No; 1 - Yes"]
)
def test_parse_labels(text):
    assert parse_labels(text) == [("0", "No"), ("1", "Yes")]


def test_list_of_categories_and_instruction_are_not_parsed():
    with pytest.raises(InputError):
        parse_labels("male, female")
    assert [find_unit_in_note(note) for note in ("(mmHg)", "in years", "Optional")] == ["mmHg", "years", None]
