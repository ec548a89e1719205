import json

import pytest
from msgspec.structs import replace

from ebm_engine.errors import InputError
from ebm_engine.evaluation import ColumnMapping, apply_mapping_file, read_mapping_file, write_mapping_file
from ebm_engine.evaluation.datasets.mapping_file import decode_mapping_file, inherit_mappings
from tests.support.clinic_dataset import bind_clinic_table, fit_clinic_model, generate_clinic_table

FRAME = generate_clinic_table(50).rename(columns={"chol": "tc"}).assign(w=2.0)
HEADER = {"format": "ebm-workbench-mappings", "version": 1}


def build_mapped_binding():
    binding = bind_clinic_table(FRAME).binding
    binding = replace(
        binding, columns=binding.columns | {"chol": "tc"}, weight="w", decimal_separators={"tc": ","}
    )
    binding = binding.replace_mapping(
        "chol", ColumnMapping(factor=1 / 3, missing_codes=("0",), converts_below=30)
    )
    return binding.replace_mapping("", ColumnMapping(values={"": "no"}))


def apply_document(content):
    mapping_file = decode_mapping_file(
        content if isinstance(content, bytes) else json.dumps(content).encode(), "m.json"
    )
    return apply_mapping_file(
        fit_clinic_model(), mapping_file, bind_clinic_table(FRAME).binding, FRAME.columns
    )


def test_mapping_file_round_trip(tmp_path):
    write_mapping_file(build_mapped_binding(), tmp_path / "m.json")
    mapping_file, proposed = read_mapping_file(tmp_path / "m.json"), bind_clinic_table(FRAME).binding
    assert (
        apply_mapping_file(fit_clinic_model(), mapping_file, proposed, FRAME.columns)
        == build_mapped_binding()
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_codes_can_be_json_numbers(encoding):
    document = HEADER | {"mappings": {"crp": {"missing_codes": [-9, 99.9], "factor": 10}}}
    binding = apply_document(json.dumps(document).encode(encoding))
    assert binding.mappings == {"crp": ColumnMapping(missing_codes=("-9", "99.9"), factor=10)}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a,b\n1,2", "not valid JSON"),
        (b'{"version": 1, "version": 1}', "occurs twice"),
        ({"ebm": {}}, "not a mapping file"),
        (HEADER | {"version": 2}, "version 2"),
        (HEADER | {"mappings": {"crp": {"factr": 2}}}, "factr"),
        (HEADER | {"columns": {"income": "income", "debt": "debt"}}, "another model"),
        (HEADER | {"outcome_classes": {"1": "default"}}, "no class 'default'"),
        (HEADER | {"columns": {"chol": "ldl"}}, "no column 'ldl'"),
        (HEADER | {"mappings": {"sex": {"values": {"M": "man"}}}}, "no category 'man'"),
    ],
)
def test_invalid_mapping_file_is_rejected(content, message):
    with pytest.raises(InputError, match=message):
        apply_document(content)


def test_inherit_mappings_copies_only_those_whose_column_exists():
    previous, renamed = build_mapped_binding(), FRAME.rename(columns={"tc": "chol"})
    assert inherit_mappings(bind_clinic_table(FRAME).binding, previous, FRAME.columns) == previous
    binding = inherit_mappings(bind_clinic_table(renamed).binding, previous, renamed.columns)
    assert (binding.columns["chol"], binding.mappings, binding.weight) == ("chol", {}, "w")
