"""The SQL export applies mappings and exposures as `bind` does, in each database."""

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from ebm_engine.errors import InputError
from ebm_engine.evaluation import ScoreCache, bind
from ebm_engine.evaluation.datasets.binding import Binding
from ebm_engine.evaluation.datasets.mapping_file import build_mapping_file
from ebm_engine.formats.documents.document import Document
from ebm_engine.formats.exports import export
from ebm_engine.formats.exports.threshold_flag import ThresholdFlag
from ebm_engine.parsing.column_mapping import ColumnMapping
from tests.support import databases
from tests.support.mapped_tables import INJECTION, build_rate_model

NUMBER_TEXTS = [
    *("-9", "-9.0", " -9 ", "−9", "0", "0.0", "1", "2.5", "7", "40", "99", "1e300", "inf", "-inf"),
    *("<0.1", "< 3", "<=2", "≥4", ">-9", "<", "<true", "<NA>", "<x1", "＜3"),
    *("yes", "YES ", "no", "Négatif", "NÉGATIF", INJECTION, "other", "NA", "?", "", None),
]
CATEGORY_TEXTS = [
    *("M", "m ", "F", "male", "Female", "1", "1.0", "0", "-9", "-9.00", "true", "Männlich", "MÄNNLICH"),
    *(INJECTION, "other", "NA", "?", "", None),
]
NUMBER_MAPPINGS = [
    ColumnMapping(missing_codes=("-9", "0"), factor=0.1, reads_limits=True),
    ColumnMapping(
        values={"yes": "1", "no": "0", "négatif": "-2", INJECTION: "3", "": "5", "NA": "", "7": "1"}
    ),
    ColumnMapping(values={"<0.1": "4", "": "2"}, missing_codes=("other",), reads_limits=True, factor=-2),
    ColumnMapping(factor=1 / 18, addend=-1.5, converts_above=7, converts_below=99),
]
CATEGORY_MAPPINGS = [
    ColumnMapping(values={"M": "male", "F": "female", "männlich": "male", INJECTION: "female"}),
    ColumnMapping(values={"1": "male", "0": "female", "": "male"}, missing_codes=("-9", "NA")),
    ColumnMapping(values={"male": "female", "female": "male"}),
    ColumnMapping(missing_codes=("Female",)),
]
MODEL = build_rate_model()


def bind_frame(frame, **settings):
    return bind(MODEL, frame, Binding(columns={"dose": "dose", "sex": "sex"}, **settings))


def run_export(run_query, frame, model=MODEL, **options):
    query = b"".join(export(Document(model, model), "sql", keep=["id"], **options)).decode()
    return run_query(query, frame).sort_values("id")


def assert_query_agrees(run_query, dataset, **options):
    actual = run_export(run_query, dataset.frame, per_unit=True, **(options or {"data": dataset}))
    expected = ScoreCache(dataset).scored(MODEL).prediction
    differs = ~np.isclose(actual["prediction"].to_numpy(float), expected, rtol=1e-12)
    assert not differs.any(), dataset.frame[differs]


@pytest.mark.parametrize("index", range(len(NUMBER_MAPPINGS)))
def test_query_applies_mappings_to_text_columns(run_query, index):
    # Each row varies one column, so that a failure identifies the value.
    rows = [(text, "male") for text in NUMBER_TEXTS] + [("2", text) for text in CATEGORY_TEXTS]
    frame = pd.DataFrame(rows, columns=["dose", "sex"], dtype="string").assign(id=range(len(rows)))
    mappings = {"dose": NUMBER_MAPPINGS[index], "sex": CATEGORY_MAPPINGS[index]}
    assert_query_agrees(run_query, bind_frame(frame, mappings=mappings, unreadable_as_missing=index == 2))


def test_query_applies_mapping_file_to_typed_columns(run_query):
    frame = pd.DataFrame({"dose": [-9, 0, 25, 7, np.nan], "sex": [1, 0, -9, np.nan, 2], "id": range(5)})
    dataset = bind_frame(frame, mappings={"dose": NUMBER_MAPPINGS[0], "sex": CATEGORY_MAPPINGS[1]})
    assert_query_agrees(run_query, dataset, mapping_file=build_mapping_file(dataset.binding))


def test_query_maps_words_that_duckdb_imports_as_booleans(tmp_path):
    frame = pd.DataFrame({"dose": ["yes", "no"], "sex": ["no", "yes"], "id": range(2)})
    frame.to_csv(path := tmp_path / "cases.csv", index=False)
    mappings = {
        "dose": ColumnMapping(values={"yes": "4", "no": "2"}),
        "sex": ColumnMapping(values={"yes": "male", "no": "female"}),
    }
    assert_query_agrees(
        lambda query, _: databases.query_file_in_duckdb(query, path), bind_frame(frame, mappings=mappings)
    )


def test_query_adds_exposure_or_offset(run_query):
    frame = pd.DataFrame({"dose": 2.0, "sex": "male", "years": ["0.5", " 2", "1e-3"], "id": range(3)})
    years = np.array([0.5, 2, 1e-3])
    rates = run_export(run_query, frame, per_unit=True)["prediction"]
    np.testing.assert_allclose(run_export(run_query, frame)["prediction"], rates * years)
    np.testing.assert_allclose(
        run_export(run_query, frame, offset="years")["prediction"], rates * np.exp(years)
    )


@pytest.mark.parametrize("invalid_value", ["0", "soon", None])
def test_invalid_exposure_fails_query_unless_read_as_missing(run_query, invalid_value):
    frame = pd.DataFrame({"dose": 2.0, "sex": "male", "years": ["1", invalid_value], "id": range(2)})
    with pytest.raises(Exception, match="years has a value that is missing or not an exposure above 0"):
        run_export(run_query, frame)
    dataset = bind_frame(frame, exposure="years", unreadable_as_missing=True)
    output = run_export(run_query, frame, data=dataset, flag=ThresholdFlag(0.1, None))
    assert output[["prediction", "flag"]].replace("", None).isna().to_numpy().tolist() == [
        [False] * 2,
        [True] * 2,
    ]


def test_export_rejects_unknown_or_absent_offset_column():
    frame = pd.DataFrame({"dose": [2.0], "sex": "male", "id": 0})
    with pytest.raises(InputError, match="does not record its column"):
        run_export(databases.query_sqlite, frame, replace(MODEL, exposure_name=""))
    with pytest.raises(InputError, match="no exposure column 'years'"):
        run_export(databases.query_sqlite, frame, data=bind_frame(frame))
