import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from numpy.testing import assert_allclose, assert_array_equal

from ebm_engine.evaluation import ScoreCache, apply_remedies, bind, list_problems
from ebm_engine.evaluation.datasets.converted_values import annotate_converted_values
from ebm_engine.evaluation.datasets.problems.detection import list_offered_remedies
from ebm_engine.evaluation.datasets.problems.effects import describe_effect
from ebm_engine.parsing.column_mapping import ColumnMapping
from ebm_engine.recipes import Recipe, train_recipe
from tests.support.clinic_dataset import bind_clinic_table, fit_clinic_model, generate_clinic_table
from tests.support.factories import generate_model, generate_rows

CLEAN = generate_clinic_table()
IS_SELECTED = np.arange(len(CLEAN)) % 4 == 0


def list_serious_problems(dataset):
    return [problem for problem in list_problems(dataset) if problem.is_serious]


def resolve_first_problem(dataset):
    return bind(
        dataset.model, dataset.frame, apply_remedies(dataset.binding, list_problems(dataset)[0]), dataset
    )


def compute_predictions(dataset):
    return ScoreCache(dataset).scored(dataset.model).prediction


@pytest.mark.parametrize("row_count", [1, 12, 60, 500, 12_000])
def test_clean_tables_have_no_serious_problem_or_shift(row_count):
    for seed in range(1, 6):
        problems = list_problems(bind_clinic_table(generate_clinic_table(row_count, seed)))
        assert [item.message for item in problems if item.is_serious or item.kind == "level_shift"] == []


@pytest.mark.parametrize(
    ("changes", "kind", "expected_changes"),
    [
        ({"chol": 0}, "missing_code", {"chol": np.nan}),
        ({"crp": CLEAN.crp.mask(IS_SELECTED, 999)}, "missing_code", {"crp": CLEAN.crp.mask(IS_SELECTED)}),
        (
            {"sex": CLEAN.sex.mask(IS_SELECTED, "Unknown")},
            "missing_code",
            {"sex": CLEAN.sex.mask(IS_SELECTED)},
        ),
        ({"chol": CLEAN.chol / 38.67}, "unit_error", {}),
        ({"chol": CLEAN.chol.mask(IS_SELECTED, CLEAN.chol / 38.67)}, "unit_error", {}),
        ({"crp": CLEAN.crp * 10}, "unit_error", {}),
        ({"temp": CLEAN.temp * 1.8 + 32}, "unit_error", {}),
        ({"temp": CLEAN.temp.mask(IS_SELECTED, CLEAN.temp * 1.8 + 32)}, "unit_error", {}),
        ({"sex": CLEAN.sex.map({"male": "M", "female": "F"})}, "unseen_category", {}),
        ({"smoker": (CLEAN.smoker == "yes").astype(int)}, "unseen_category", {}),
        ({"smoker": CLEAN.smoker.where(CLEAN.smoker == "yes")}, "blank_value", {}),
        (
            {"crp": CLEAN.crp.astype(str).mask(CLEAN.crp < 1, "<1")},
            "censored",
            {"crp": CLEAN.crp.clip(lower=1)},
        ),
        ({"event": CLEAN.event.where(CLEAN.event == "yes")}, "blank_value", {}),
    ],
)
def test_remedy_restores_the_intended_table(changes, kind, expected_changes):
    dataset = bind_clinic_table(CLEAN.assign(**changes))
    assert [problem.kind for problem in list_serious_problems(dataset)] == [kind]
    resolved, expected = resolve_first_problem(dataset), bind_clinic_table(CLEAN.assign(**expected_changes))
    assert list_serious_problems(resolved) == []
    # A converted value that lies on a cut can round into the adjacent bin.
    assert_allclose(
        compute_predictions(resolved), compute_predictions(expected), atol=0.02 * (kind == "unit_error")
    )
    assert_array_equal(resolved.outcomes, expected.outcomes)


def test_one_remedy_covers_a_code_in_all_columns():
    columns = ["chol", "visits", "sex"]
    dataset = bind_clinic_table(
        CLEAN.assign(**{name: CLEAN[name].astype(str).mask(IS_SELECTED, "-9") for name in columns})
    )
    (problem,) = list_serious_problems(dataset)
    assert (sorted(problem.features), problem.row_count) == (sorted(columns), IS_SELECTED.sum())
    assert resolve_first_problem(dataset).binding.mappings == dict.fromkeys(
        columns, ColumnMapping(missing_codes=("-9",))
    )


def test_code_outside_the_sample_is_found_and_counted():
    frame = generate_clinic_table(60_000)
    frame.loc[7, "chol"] = -99
    assert [(item.code, item.row_count) for item in list_serious_problems(bind_clinic_table(frame))] == [
        ("-99", 1)
    ]


def test_partial_unit_error_names_its_rows():
    problem = list_problems(
        bind_clinic_table(CLEAN.assign(chol=CLEAN.chol.mask(IS_SELECTED, CLEAN.chol / 38.67)))
    )[0]
    assert "Only the 100 rows below" in problem.message
    assert "mmol/L to mg/dL" in problem.message


def test_inherited_conversion_of_correct_values_is_reported():
    clean = bind_clinic_table(CLEAN)
    dataset = bind(clean.model, CLEAN, clean.binding.replace_mapping("chol", ColumnMapping(factor=38.67)))
    assert resolve_first_problem(dataset).binding.mappings == {}


@pytest.mark.parametrize(
    "changes", [{"sex": (CLEAN.sex == "male").astype(int)}, {"smoker": (CLEAN.smoker == "yes") + 1}]
)
def test_ambiguous_codes_get_no_remedy(changes):
    problem = list_problems(bind_clinic_table(CLEAN.assign(**changes)))[0]
    assert (problem.kind, problem.is_serious, problem.remedies) == ("unseen_category", True, ())


@pytest.mark.parametrize(
    ("feature", "column"), [("chol", "cholesterol"), ("pressure", "sbp"), ("sex", "gender")]
)
def test_absent_column_is_proposed(feature, column):
    dataset = bind_clinic_table(CLEAN.rename(columns={feature: column}).assign(weight=CLEAN.temp * 2))
    assert resolve_first_problem(dataset).binding.columns[feature] == column


def test_empty_features_and_level_shift_are_reported():
    dataset = bind_clinic_table(CLEAN.assign(crp=np.nan, chol=np.nan, pressure=CLEAN.pressure + 15))
    problems = list_problems(dataset)
    assert [problem.key for problem in problems[:3]] == [
        "empty_feature::chol",
        "empty_feature::crp",
        "level_shift::pressure",
    ]
    accepted = bind(
        dataset.model, dataset.frame, replace(dataset.binding, accepted_problems=(problems[0].key,))
    )
    assert [problem.features for problem in list_serious_problems(accepted)] == [("crp",)]


@pytest.mark.parametrize(
    ("target", "objective"), [("event", None), ("pressure", None), ("visits", "poisson_deviance")]
)
def test_effect_equals_the_change_in_predictions(target, objective):
    frame = CLEAN.assign(chol=CLEAN.chol.mask(IS_SELECTED, -9))
    dataset = bind_clinic_table(frame, fit_clinic_model(target, objective))
    changes = np.abs(compute_predictions(resolve_first_problem(dataset)) - compute_predictions(dataset))
    problem = list_problems(dataset)[0]
    assert problem.total_change == pytest.approx(changes.sum())
    assert ("percentage point" in describe_effect(dataset.model, problem)) == (target == "event")


def test_problems_are_ranked_by_effect():
    frame = CLEAN.assign(temp=CLEAN.temp * 1.8 + 32, chol=CLEAN.chol.mask(IS_SELECTED, 0))
    assert [problem.features for problem in list_serious_problems(bind_clinic_table(frame))] == [
        ("chol",),
        ("temp",),
    ]


def test_blank_count_is_read_as_zero():
    dataset = bind_clinic_table(
        CLEAN.assign(visits=CLEAN.visits.where(CLEAN.visits > 0)),
        fit_clinic_model("visits", "poisson_deviance"),
    )
    assert_array_equal(resolve_first_problem(dataset).outcomes, CLEAN.visits)


def test_mappings_are_offered_only_where_they_resolve_a_problem():
    other = bind_clinic_table(CLEAN).binding.replace_mapping(
        "sex", ColumnMapping(values={"1": "male", "2": "female"})
    )
    other = other.replace_mapping("chol", ColumnMapping(factor=38.67))
    dataset = bind_clinic_table(CLEAN.assign(sex=CLEAN.sex.map({"male": 1, "female": 2})))
    assert [remedy.feature for remedy in list_offered_remedies(dataset, other)] == ["sex"]


def test_annotate_converted_values_marks_only_changed_cells():
    frame = CLEAN.head(2).assign(chol=[6.0, -9.0], sex=["M", "female"])
    binding = bind_clinic_table(frame).binding.replace_mapping("sex", ColumnMapping(values={"M": "male"}))
    binding = binding.replace_mapping("chol", ColumnMapping(factor=38.67, missing_codes=("-9",)))
    dataset, texts = (
        bind(fit_clinic_model(), frame, binding),
        frame[["chol", "sex"]].astype(str).to_dict("records"),
    )
    assert annotate_converted_values(dataset, 0, texts[0]) == {"chol": "232 (was 6.0)", "sex": "male (was M)"}
    assert annotate_converted_values(dataset, 1, texts[1]) == {"chol": "missing (was -9.0)", "sex": "female"}


def test_heart_sites_codes_lead_the_report(shared):
    frame = pd.read_csv(shared / "data/heart_sites.csv.gz", dtype=str)
    sites = {name: rows.drop(columns="site").reset_index(drop=True) for name, rows in frame.groupby("site")}
    model = train_recipe(sites["cleveland"], Recipe(target="disease", pairs=0, outer_bags=2, n_jobs=1)).model
    assert list_serious_problems(bind_clinic_table(sites["cleveland"], model)) == []
    for name, code, feature_count in [("switzerland", "0", 1), ("long_beach", "0", 1), ("hungary", "-9", 9)]:
        problem = list_problems(bind_clinic_table(sites[name], model))[0]
        assert (problem.code, len(problem.features), "chol" in problem.features) == (
            code,
            feature_count,
            True,
        )
    assert {problem.code for problem in list_problems(bind_clinic_table(frame, model))[:2]} == {"-9", "0"}


@pytest.mark.parametrize("seed", range(12))
def test_remedies_converge_on_random_models_and_untidy_values(seed):
    rng, model = np.random.default_rng(seed), generate_model(seed)
    frame = generate_rows(seed, 80)
    for name in frame.columns:
        cells = ["-9", "999", "<1", "unknown", "inf", "-inf", "1e300", "0", "", "yes", "1,5"]
        is_replaced = rng.random(len(frame)) < rng.choice([0, 0.2, 1])
        frame[name] = (
            frame[name].astype("string").mask(is_replaced, rng.choice(rng.choice(cells, 3), len(frame)))
        )
    dataset = bind_clinic_table(frame.rename(columns={frame.columns[seed % frame.shape[1]]: "other"}), model)
    for _ in range(30):
        if problem := next((item for item in list_problems(dataset) if item.remedies), None):
            dataset = bind(model, dataset.frame, apply_remedies(dataset.binding, problem))
    assert [item.message for item in list_problems(dataset) if item.remedies] == []
