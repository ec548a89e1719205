"""Identifiers, dates and free text are excluded from training by default, and measurements are not."""

import numpy as np
import pandas as pd
import pytest

from ebm_engine.formats.column_types import propose_columns
from ebm_engine.formats.documents.document import Document
from ebm_engine.formats.documents.reader import parse_document
from ebm_engine.formats.documents.writer import encode_document
from ebm_engine.formats.tables.reader import read_table
from ebm_engine.parsing.identifiers import classify_features
from ebm_engine.recipes.pipeline import train_recipe
from ebm_engine.recipes.specification import Recipe, Split
from tests.support.identifying_tables import IDENTIFIER_KINDS, SYLLABLES, generate_patients

ROW_COUNT = 600
RNG = np.random.default_rng(0)
DATES = pd.Timestamp("2019-01-01") + pd.to_timedelta(RNG.integers(0, 90, ROW_COUNT), "D")
FAST_SETTINGS = {"outer_bags": 1, "max_rounds": 2, "pairs": 0, "split": Split(share=0)}


def draw_values(values, **options):
    return RNG.choice(values, ROW_COUNT, **options)


def classify_columns(frame):
    return {
        column.name: column.identifier_kind for column in propose_columns(frame) if column.identifier_kind
    }


def classify_csv(frame, directory):
    frame.to_csv(directory / "table.csv", index=False)
    return classify_columns(read_table(directory / "table.csv"))


@pytest.mark.parametrize(("patient_count", "visit_count"), [(25, 1), (300, 1), (60, 5), (40, 30)])
def test_identifiers_are_detected_without_headers(patient_count, visit_count, tmp_path):
    assert classify_csv(generate_patients(patient_count, visit_count), tmp_path) == IDENTIFIER_KINDS


IDENTIFIERS = {
    "sequence": np.arange(ROW_COUNT) + 1,
    "shuffled sequence": RNG.permutation(ROW_COUNT) + 5000,
    "sequence in steps": np.arange(ROW_COUNT) * 10,
    "subset of a sequence": draw_values(3000, replace=False),
    "sparse ascending subset": np.sort(draw_values(60_000, replace=False)),
    "sequence per site": np.arange(ROW_COUNT) % 200 + 100_000 * (1 + np.arange(ROW_COUNT) // 200),
    "contiguous visits": np.arange(ROW_COUNT) // 3 + 1,
    "five digits": RNG.integers(10_000, 100_000, ROW_COUNT),
    "six digits": RNG.integers(100_000, 10**6, ROW_COUNT),
    "up to seven digits": RNG.integers(0, 10**7, ROW_COUNT),
    "narrow seven digits": RNG.integers(4_100_000, 4_300_000, ROW_COUNT),
    "site prefixes": draw_values([1, 2, 7]) * 10**6 + RNG.integers(0, 10**5, ROW_COUNT),
    "missing codes": np.where(RNG.random(ROW_COUNT) < 0.2, -1, RNG.integers(10**6, 10**7, ROW_COUNT)),
    "eighteen digits": RNG.integers(10**17, 10**18, ROW_COUNT),
    "zero padding": [f"{number:05}" for number in draw_values(150)],
    "prefixed visits": [f"P{number}" for number in draw_values(80)],
    "international phones": [f"+49{number}" for number in draw_values(RNG.integers(10**7, 10**10, 30))],
    "rare names": draw_values([f"{a.title()}o {b.title()}sky" for a in SYLLABLES for b in SYLLABLES[:5]]),
    "inverted names": draw_values([f"{each.upper()}SON, MARY" for each in SYLLABLES]),
    "given names": draw_values(["Anna", "John", "Maria", "David", "Priya", "Thorvald"]),
    "sparse comments": [f"fell at home {row} times" if row % 50 == 0 else "none" for row in range(ROW_COUNT)],
    "streets": draw_values([f"{number} Mill Road" for number in range(1, 12)]),
}


@pytest.mark.parametrize("identifier_name", IDENTIFIERS)
def test_identifier_is_detected_by_values(identifier_name, tmp_path):
    assert list(classify_csv(pd.DataFrame({"x": IDENTIFIERS[identifier_name], "y": 1}), tmp_path)) == ["x"]


@pytest.mark.parametrize("header", ["PatientID", "patient", "subjid", "MRN", "Hospital No.", "record_number"])
def test_small_repeated_identifier_is_detected_by_header(header):
    assert list(classify_columns(pd.DataFrame({header: RNG.integers(37, 160, ROW_COUNT)}))) == [header]


def test_shuffled_serial_number_is_detected_by_dependent_column():
    serial_numbers = draw_values(100) + 1
    frame = pd.DataFrame({"x": serial_numbers, "sex": RNG.choice(["f", "m"], 101)[serial_numbers]})
    assert list(classify_columns(frame)) == ["x"]


@pytest.mark.parametrize(
    "date_format",
    [
        *(
            "%Y-%m-%d",
            "%m/%d/%y",
            "%d.%m.%Y %H:%M",
            "%B %d, %Y",
            "%d%b%Y",
            "%Y%m%d",
            "%d%m%Y",
            "%Y%m%d%H%M%S",
        ),
        *("%d. März %Y", "%d de enero de %Y", "%Y年%m月%d日", "%Y-W%W", "%Y %m %d", "%Y-%m", "%m.%Y", "%s"),
    ],
)
def test_dates_are_detected_in_any_format(date_format, tmp_path):
    dates = [date.to_pydatetime() for date in DATES]
    values = (
        (DATES - pd.Timestamp(0)).total_seconds()
        if date_format == "%s"
        else [f"{d:{date_format}}" for d in dates]
    )
    assert list(classify_csv(pd.DataFrame({"x": values, "y": 1}), tmp_path)) == ["x"]


def test_dates_are_detected_in_any_type(tmp_path):
    frame = pd.DataFrame({"a": DATES, "b": DATES.date, "c": DATES.tz_localize("UTC")})
    frame["birth date"] = (DATES - pd.Timestamp("1899-12-30")).days
    frame.to_parquet(tmp_path / "table.parquet")
    expected = dict.fromkeys(frame, "dates")
    assert classify_columns(frame) == expected
    assert classify_columns(read_table(tmp_path / "table.parquet")) == expected


MEASUREMENTS = {
    "lognormal": RNG.lognormal(12.5, 0.6, ROW_COUNT).round(),
    "sorted lognormal": np.sort(RNG.lognormal(12.5, 0.6, ROW_COUNT).round()),
    "normal": RNG.normal(450_000, 60_000, ROW_COUNT).round(),
    "large normal": RNG.normal(4_500_000, 500_000, ROW_COUNT).round(),
    "rounded": RNG.integers(100, 1000, ROW_COUNT) * 1000,
    "uniform": RNG.integers(20_000, 150_000, ROW_COUNT),
    "small uniform": RNG.integers(150, 300, ROW_COUNT),
    "percentage": np.sort(draw_values(101)),
    "year": RNG.integers(1930, 2005, ROW_COUNT),
    "price": RNG.integers(100_000, 10**6, ROW_COUNT),
    "loan": RNG.integers(1000, 30_000, ROW_COUNT),
    "num_admissions": draw_values(40),
    "address": draw_values(35),
    "days_since_date": draw_values(4000),
    "bands": draw_values([f"{low}-{low + 9999}" for low in range(10_000, 90_000, 10_000)]),
    "groups": draw_values(["Lung Cancer", "Colon Cancer", "Heart Failure", "Renal Failure", "Liver Disease"]),
    "ethnicity": draw_values(["White", "Black", "Asian", "Native American", "Pacific Islander", "Other"]),
    "drug_name": draw_values([f"{each}amol" for each in SYLLABLES]),
    "site": draw_values(["St Mary", "St George", "St Thomas", "John Radcliffe Hospital", "St James"]),
    "codes": draw_values([f"{letter}{number}" for letter in "EIJK" for number in range(10, 22)]),
    "origin": [f"land {chr(97 + row % 24)}" if row < 40 else "home" for row in range(ROW_COUNT)],
    "answer": draw_values(["I do not agree with this at all", "I agree with most of this", "I have no view"]),
}


def test_propose_columns_includes_measurements(tmp_path):
    assert classify_csv(pd.DataFrame(MEASUREMENTS), tmp_path) == {}


def test_classify_features_ignores_measurements():
    frame = pd.DataFrame(MEASUREMENTS).assign(y=draw_values(2))
    model = train_recipe(frame, Recipe(target="y", **FAST_SETTINGS)).model
    assert len(model.features) == len(MEASUREMENTS)
    assert classify_features(model, model.features) == {}


def test_propose_columns_includes_all_real_dataset_columns(shared):
    for path in (shared / "data").glob("*.csv.gz"):
        assert [
            column.name for column in propose_columns(read_table(path)) if column.left_out_because
        ] == [], path


def test_propose_columns_includes_rare_flag_outside_sample():
    flag = np.zeros(50_000)
    flag[1] = 1
    assert propose_columns(pd.DataFrame({"flag": flag}))[0].left_out_because == ""


def test_train_recipe_excludes_identifiers_by_default():
    trained = train_recipe(generate_patients(), Recipe(target="died", include=("c4",), **FAST_SETTINGS))
    assert [feature.name for feature in trained.model.features] == ["c4", "age", "sex"]
    assert trained.sentences[1] == "'c1' is left out: it holds names."
    assert trained.sentences[4].startswith("'c4' is included although it holds record identifiers")


@pytest.mark.parametrize("detail", ["minimal", "all"])
@pytest.mark.parametrize("visit_count", [1, 4])
def test_classify_features_detects_identifiers_in_model_file(detail, visit_count):
    recipe = Recipe(target="died", include=tuple(IDENTIFIER_KINDS), **FAST_SETTINGS)
    model = train_recipe(generate_patients(visit_count=visit_count), recipe).model
    model = parse_document(encode_document(Document(model, model), detail)).model
    assert classify_features(model, model.features) == IDENTIFIER_KINDS
