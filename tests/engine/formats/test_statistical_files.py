"""SPSS, Stata and SAS files."""

import datetime
import gzip
import io
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from msgspec.structs import replace

from ebm_engine.errors import InputError
from ebm_engine.formats.batch_scoring import score_table
from ebm_engine.formats.tables import limits
from ebm_engine.formats.tables.reader import read_table, read_table_for
from ebm_engine.formats.tables.statistical import reader
from ebm_engine.formats.tables.statistical.sas_catalogs import bundle_sas_catalog
from tests.engine.formats.test_table_layouts import build_model

#: Defines the format SEXF: 1 = Male, 2 = Female.
CATALOG = gzip.decompress((Path(__file__).parent / "fixtures/sex_formats.sas7bcat.gz").read_bytes())
FRAME = pd.DataFrame({"age": [40.5, np.nan, 70.0], "sex": [2.0, 1.0, np.nan], "ward": ["A", "", "B"]})
LABELS = {"sex": {1: "Male", 2: "Female"}}
WRITERS = {
    "sav": partial(pyreadstat.write_sav, variable_value_labels=LABELS),
    "zsav": partial(pyreadstat.write_sav, variable_value_labels=LABELS, compress=True),
    "dta": partial(pyreadstat.write_dta, variable_value_labels=LABELS),
    "dta 10": partial(pyreadstat.write_dta, variable_value_labels=LABELS, version=10),
    "sas7bdat": partial(pyreadstat.write_sas7bdat, variable_format={"sex": "SEXF."}),
    "xpt": partial(pyreadstat.write_xport, variable_format={"sex": "SEXF."}),
    "xpt 5": partial(pyreadstat.write_xport, variable_format={"sex": "SEXF."}, file_format_version=5),
    "por": pyreadstat.write_por,
}


def write_table(directory, file_format, frame=FRAME, **options):
    path = directory / "upload"
    WRITERS[file_format](frame, path, **options)
    return path


def get_values(column):
    return [None if pd.isna(value) else value for value in column]


def score_file(model, path, **options):
    output = io.BytesIO()
    score_table(model, path, output, **options)
    return output.getvalue()


@pytest.mark.parametrize("file_format", WRITERS)
def test_model_matches_codes_or_labels(tmp_path, file_format):
    path = write_table(tmp_path, file_format)
    (tmp_path / "formats.sas7bcat").write_bytes(CATALOG)
    (tmp_path / "codes.csv").write_text(FRAME.to_csv(index=False))
    by_code = build_model("age", categories={"sex": ["1", "2"], "ward": ["A", "B"]})
    expected = score_file(by_code, tmp_path / "codes.csv")
    assert score_file(by_code, path) == expected
    if file_format != "por":  # pyreadstat writes no labels in this format.
        by_label = build_model("age", categories={"sex": ["male", "female"], "ward": ["A", "B"]})
        assert score_file(by_label, path) == expected
        assert get_values(read_table(path).sex) == ["Female", "Male", None]


def test_continuous_feature_reads_codes_from_gzipped_file(tmp_path):
    path = write_table(tmp_path, "sav")
    path.write_bytes(gzip.compress(path.read_bytes()))
    assert get_values(read_table_for(build_model("sex"), path).sex) == [2, 1, None]


def test_parser_crash_raises_input_error(tmp_path, monkeypatch):
    (tmp_path / "worker.py").write_text("import os\nos._exit(139)")
    monkeypatch.setattr(reader, "_WORKER_PATH", tmp_path / "worker.py")
    with pytest.raises(InputError, match=r"SPSS file cannot be read \(the parser exited with status 139"):
        read_table(write_table(tmp_path, "sav"))


@pytest.mark.parametrize("categories", [["1", "2"], ["Male", "Female"]])
def test_mapped_column_matches_codes_or_labels(tmp_path, categories):
    path = write_table(tmp_path, "sav")
    expected = score_file(build_model(categories={"sex": categories}), path)
    assert (
        score_file(build_model(categories={"gender": categories}), path, mapped={"gender": "sex"}) == expected
    )


@pytest.mark.parametrize("target_name", ["died", None])
@pytest.mark.parametrize(("classes", "expected"), [((0, 1), [1, 0]), (("alive", "dead"), ["dead", "alive"])])
def test_target_column_matches_model_classes(tmp_path, target_name, classes, expected):
    frame, labels = pd.DataFrame({"age": [40, 50], "died": [1, 0]}), {"died": {0: "alive", 1: "dead"}}
    model = replace(build_model("age"), classes=classes, target_name=target_name)
    path = write_table(tmp_path, "sav", frame, variable_value_labels=labels)
    assert read_table_for(model, path).died.tolist() == expected


@pytest.mark.parametrize(
    ("file_format", "values", "options"),
    [
        ("sav", [50, 999, -3], {"missing_ranges": {"age": [999, {"lo": -9, "hi": -1}]}}),
        ("dta", [50, "a", "b"], {"missing_user_values": {"age": ["a", "b"]}}),
        ("sas7bdat", [50, "A", "B"], {"missing_user_values": {"age": ["A", "B"]}}),
    ],
)
def test_user_defined_missing_values_are_missing(tmp_path, file_format, values, options):
    path = write_table(tmp_path, file_format, FRAME.assign(age=values), **options)
    assert get_values(read_table(path).age) == [50, None, None]


def test_partly_labelled_scale_stays_numeric(tmp_path):
    frame = pd.DataFrame({"pain": [0, 4, 10], "seen": [datetime.date(2024, 5, 1), None, None]})
    actual = read_table(
        write_table(tmp_path, "sav", frame, variable_value_labels={"pain": {0: "no", 10: "worst"}})
    )
    assert actual.pain.tolist() == [0, 4, 10]
    assert get_values(actual.seen) == ["2024-05-01", None, None]
    assert "'0 = no'" in actual.attrs["notices"][0]


def test_stata_storage_types_are_preserved(tmp_path):
    pd.DataFrame({"t": np.float32([38.3]), "n": np.int32([7])}).to_stata(tmp_path / "a", write_index=False)
    assert [dtype.numpy_dtype for dtype in read_table(tmp_path / "a").dtypes] == [np.float32, np.int64]


def test_bundle_sas_catalog_attaches_labels_to_table(tmp_path):
    table_path, catalog_path = write_table(tmp_path, "sas7bdat"), tmp_path / "1"
    catalog_path.write_bytes(CATALOG)
    assert get_values(read_table(table_path).sex) == [2, 1, None]
    files = bundle_sas_catalog({"formats.sas7bcat": catalog_path, "ward.sas7bdat": table_path})
    assert list(files) == ["ward.sas7bdat"]
    assert get_values(read_table(files["ward.sas7bdat"]).sex) == ["Female", "Male", None]
    for invalid_call in (
        lambda: read_table(catalog_path),
        lambda: bundle_sas_catalog({"a.sas7bcat": catalog_path}),
    ):
        with pytest.raises(InputError, match="only value labels"):
            invalid_call()


@pytest.mark.parametrize("file_format", WRITERS)
def test_truncated_statistical_file_is_rejected(tmp_path, file_format):
    path = write_table(tmp_path, file_format, pd.concat([FRAME] * 2000))
    data = path.read_bytes()
    path.write_bytes(data[: len(data) * 3 // 4 | 1])
    with pytest.raises(InputError, match=r"copy it again"):
        read_table(path)


@pytest.mark.parametrize("file_format", ["zsav", "xpt", "por"])
@pytest.mark.parametrize(("module", "limit"), [(limits, "MAX_ROWS"), (reader, "MAX_FILE_BYTES")])
def test_read_table_enforces_size_limits(tmp_path, monkeypatch, file_format, module, limit):
    monkeypatch.setattr(module, limit, 2)
    with pytest.raises(InputError, match="over the limit"):
        read_table(write_table(tmp_path, file_format))


def test_read_table_applies_portable_file_metadata(tmp_path):
    path = write_table(tmp_path, "por", pd.DataFrame({"sex": [1.0, 2.0, 9.0]}))
    text = "".join(path.read_text(encoding="latin-1").splitlines())
    # Record 8 declares a missing code and record D value labels. Record F starts the data.
    records = "89/" + "D1/3/SEX2/1/4/Male2/6/Female"
    text = text.replace("5/8/2/F", f"5/8/2/{records}F").rstrip("Z") + "Z" * 160
    path.write_text(
        "".join(f"{text[i : i + 80]}\r\n" for i in range(0, len(text) - 80, 80)), "latin-1", newline=""
    )
    assert get_values(read_table(path).SEX) == ["Male", "Female", None]
