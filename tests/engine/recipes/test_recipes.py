import threading

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from ebm_engine.errors import InputError
from ebm_engine.evaluation import ScoreCache, bind, compute_summary_metrics
from ebm_engine.formats.column_types import propose_columns, propose_target
from ebm_engine.formats.tables.reader import read_table
from ebm_engine.parsing.dates import is_date_column, parse_dates
from ebm_engine.recipes.pipeline import train_recipe
from ebm_engine.recipes.specification import Recipe, Split
from ebm_engine.recipes.splitting import plan_recipe
from ebm_engine.training import Cancelled

ROW_COUNT = 600
ADMISSION_TIMES = pd.Timestamp("1999-06-01 15:30") + pd.to_timedelta(
    np.random.default_rng(0).integers(0, 900, ROW_COUNT), "D"
)
RECIPE = Recipe(
    target="died", columns={"age": "continuous", "dose": "continuous", "ward": "nominal"}, outer_bags=2
)


@pytest.fixture(scope="module")
def frame(tmp_path_factory):
    rng = np.random.default_rng(1)
    age = rng.integers(20, 90, ROW_COUNT)
    table = pd.DataFrame(
        {
            "number": np.arange(ROW_COUNT) + 1,
            "patient_id": rng.integers(0, 120, ROW_COUNT),
            "admitted": ADMISSION_TIMES.strftime("%d/%m/%Y"),
            "age": age,
            "dose": [f"{dose:.2f}".replace(".", ",") for dose in rng.lognormal(size=ROW_COUNT)],
            "ward": np.where(ADMISSION_TIMES.year == 2001, rng.choice(["A", "B"], ROW_COUNT), "A"),
            "postcode": rng.choice(["01234", "04321", "12345"], ROW_COUNT),
            "country": "NZ",
            "died": np.where(age + rng.normal(0, 10, ROW_COUNT) > 65, "yes", "no"),
            "remarks": [f"note {row}" for row in range(ROW_COUNT)],
        }
    )
    table.loc[ADMISSION_TIMES > "2001-10-01", "ward"] = "new"
    table.loc[3, "dose"], table.loc[5, "died"], table.loc[7, "admitted"] = "<0,1", "NA", ""
    path = tmp_path_factory.mktemp("recipes") / "table.csv"
    table.to_csv(path, sep=";", index=False)
    return read_table(path)


def test_propose_columns_excludes_unusable_columns(frame):
    columns = propose_columns(frame)
    included_types = {column.name: column.kind for column in columns if not column.left_out_because}
    assert included_types == RECIPE.columns | {"postcode": "nominal", "died": "nominal"}
    assert [column.name for column in columns if column.is_date] == ["admitted"]
    assert propose_target(columns) == "died"


def test_time_split_trains_only_on_earlier_rows(frame):
    trained = train_recipe(frame, replace(RECIPE, split=Split(method="time", column="admitted")))
    assert ADMISSION_TIMES[trained.training_rows].max() < ADMISSION_TIMES[trained.held_out_rows].min()
    assert sorted([*trained.training_rows, *trained.held_out_rows, 5, 7]) == list(range(ROW_COUNT))
    assert len(trained.held_out_rows) == pytest.approx(0.2 * ROW_COUNT, abs=3)
    assert trained.model.get_term(("ward",)).axes[0].names == ("A", "B")
    assert trained.model.get_term(("age",)).weights.sum() == len(trained.training_rows)
    assert [term.name for term in trained.model.terms[:3]] == ["age", "dose", "ward"]
    excluded = [message.split("'")[1] for message in trained.sentences if "' is left out: " in message]
    assert excluded == ["number", "patient_id", "country", "remarks"]
    assert len(trained.sentences) == 4 + len(excluded)
    dataset = bind(trained.model, frame.iloc[trained.held_out_rows], trained.binding)
    assert compute_summary_metrics(ScoreCache(dataset).scored(trained.model))[0].value > 0.85
    assert bind(trained.model, frame, trained.binding).rows.columns["dose"].unreadable is None


def test_group_split_is_disjoint_across_id_formats(frame):
    ids = frame.patient_id.astype(int).to_numpy()
    reformatted_frame = frame.assign(
        patient_id=[
            [f"{patient_id}", f"00{patient_id}", f" {patient_id}.0"][row % 3]
            for row, patient_id in enumerate(ids)
        ]
    )
    plan = plan_recipe(reformatted_frame, replace(RECIPE, split=Split(method="group", column="patient_id")))
    assert not set(ids[plan.training_rows]) & set(ids[plan.held_out_rows])
    assert len(plan.held_out_rows) == pytest.approx(0.2 * ROW_COUNT, abs=8)


def test_random_split_is_determined_by_seed(frame):
    first, again, other = (plan_recipe(frame, replace(RECIPE, seed=seed)).held_out_rows for seed in (1, 1, 2))
    assert first.tolist() == again.tolist() != other.tolist()


def test_random_split_is_stratified(frame):
    test_indices = plan_recipe(frame, replace(RECIPE, seed=1)).held_out_rows
    assert (frame.died.iloc[test_indices] == "yes").sum() == round(0.2 * (frame.died == "yes").sum())


def test_random_split_with_zero_fraction_holds_out_no_rows(frame):
    assert not len(plan_recipe(frame, replace(RECIPE, split=Split(share=0))).held_out_rows)


@pytest.mark.parametrize(
    "date_format",
    [
        *(
            "%Y-%m-%d",
            "%Y/%m/%d %H:%M",
            "%Y-%m-%dT%H:%M:%S+02:00",
            "%d/%m/%Y",
            "%m/%d/%y",
            "%d.%m.%Y",
            "%d-%m-%y",
        ),
        *("%m/%d/%Y %I:%M %p", "%d %b %Y", "%B %d, %Y", "%d-%b-%y", "%d%b%Y", "%d%b%Y:%H:%M:%S", "%Y%m%d"),
        *("%Y-%m", "%m/%Y", "%m.%Y", "%b %Y", "%Y"),
    ],
)
def test_date_parsing_preserves_chronological_order(date_format):
    values = pd.Series([*ADMISSION_TIMES[:80].strftime(date_format), "", "NA"], name="date")
    times = parse_dates(values, ".")
    assert np.isnan(times[-2:]).all()
    assert (np.diff(times[ADMISSION_TIMES[:80].argsort()]) >= 0).all()
    assert len(set(times[:-2])) == values[:-2].nunique()


def test_date_parsing_rejects_ambiguous_dates():
    values = pd.Series(["03/04/2021", "04/03/2021"], name="date")
    with pytest.raises(InputError, match="day or the month first"):
        parse_dates(values, None)
    assert np.diff(parse_dates(values, None, day_first=True)) < 0 < np.diff(parse_dates(values, None, False))
    assert np.diff(parse_dates(pd.Series(["2020Q4", "Q1 2021"]), None)) > 0
    for invalid_date in ("04/13/2021", "31/02/2021", "soon", "12:30", "3 March"):
        with pytest.raises(InputError, match=f"not a clear date in row 3: '{invalid_date}'"):
            parse_dates(pd.Series(["13/04/2021", "14/04/2021", invalid_date], name="date"), None)
    assert not is_date_column(pd.Series(["married", "10-20", "2021.5", "decreased"]))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"target": "country"}, "two different outcomes"),
        ({"target": "remarks"}, "at most 50 classes"),
        ({"columns": {"died": "nominal"}}, "at least one column"),
        ({"columns": {"height": "continuous"}}, "no column 'height'"),
        ({"split": Split(share=1)}, "share"),
        ({"split": Split(method="group")}, "Choose the column"),
        ({"split": Split(method="group", column="country")}, "one group"),
        ({"split": Split(method="time", column="ward")}, "not a clear date"),
        ({"target": "ward", "split": Split(method="time", column="admitted")}, "no row of 'new'"),
        ({"pairs": -1}, "interactions"),
    ],
)
def test_train_recipe_rejects_invalid_recipe_with_cause(frame, changes, message):
    with pytest.raises(InputError, match=message):
        train_recipe(frame, replace(RECIPE, **changes))


def test_train_recipe_cancels_from_progress_callback(frame):
    cancel = threading.Event()
    with pytest.raises(Cancelled):
        train_recipe(frame, RECIPE, progress=lambda _: cancel.set(), cancel=cancel)
