"""A review's named datasets: changes, splitting, shared settings, usage and per-tab selection."""

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

import app
from app.report import report_page
from app.review import Actor, ReviewService, dataset_changes
from app.review.usage import describe_dataset_usage
from ebm_engine import InputError, load
from ebm_engine.editing import Recalibrate, Shift
from ebm_engine.evaluation.datasets.splitting import split_rows
from ebm_engine.evaluation.performance.recalibration import recalibrate_to_outcomes
from ebm_engine.parsing.column_mapping import ColumnMapping
from tests.support.dashboard_client import DashboardClient
from tests.support.mortality_dataset import build_model, generate_samples, write_files

ACTOR = Actor("me")
FEATURES, DIED = generate_samples()
FRAME = FEATURES.assign(died=DIED)[:600].assign(
    site=["North", "South", "East"] * 200, w=np.arange(600) % 4 + 1
)


class ReviewFixture:
    """A stored review of `FRAME`, with shortcuts for its use cases."""

    def __init__(self, directory):
        self.directory, self.service = directory, ReviewService.open_directory(directory / "home")
        paths = write_files(directory, build_model(target_name="died"), FRAME)
        self.id = self.service.create_review({path.name: path for path in paths}, ACTOR)
        self.first_id = self.review.datasets[0].id

    @property
    def review(self):
        return self.service.load_review(self.id)

    def run_use_case(self, use_case, *arguments):
        return use_case(self.service, self.review, *arguments, ACTOR)

    def write_table(self, name, frame, **options):
        frame.to_csv(self.directory / name, index=False, **options)
        return self.directory / name

    def add_table(self, name, frame, **options):
        files = {name: self.write_table(name, frame, **options)}
        return self.run_use_case(dataset_changes.add_uploaded_tables, files, "validation").dataset_id

    def update_binding(self, **changes):
        self.service.update_binding(self.review, replace(self.review.binding, **changes), ACTOR)

    def apply_edit(self, edit):
        self.service.apply_proposal(
            self.review, self.service.preview_edits(self.review, [edit]), "Why", ACTOR
        )

    def list_apparent_names(self, preview=()):
        score_caches = self.service.datasets.load_score_caches(self.review)
        return [
            name
            for name, cache in score_caches.items()
            if describe_dataset_usage(self.review, cache, preview)
        ]


@pytest.fixture
def stored(tmp_path):
    return ReviewFixture(tmp_path)


def test_replacement_keeps_choices_and_reports_lost_ones(stored):
    mappings = {"age": ColumnMapping(factor=2.0)}
    stored.update_binding(
        threshold=0.2, mappings=mappings, weight="w", group="site", unreadable_as_missing=True
    )
    path = stored.write_table("new.csv", FRAME[:100].drop(columns="site"))
    result = stored.run_use_case(dataset_changes.replace_table, stored.first_id, "new.csv", path)
    binding = stored.review.binding
    assert (binding.table_name, binding.threshold, binding.weight, binding.group) == (
        "new.csv",
        0.2,
        "w",
        None,
    )
    assert (binding.mappings, binding.unreadable_as_missing) == (mappings, True)
    assert result.message.endswith("Not kept: the group column 'site'.")
    assert stored.service.store.files.list_digests() == {stored.review.row.model_file, binding.table_hash}


def test_added_dataset_inherits_columns_but_no_mappings(stored):
    stored.update_binding(threshold=0.2, mappings={"age": ColumnMapping(factor=2.0)}, weight="w")
    dataset_id = stored.add_table("cases.csv", FRAME[:100])
    added = stored.review.get_dataset(dataset_id)
    assert added.name == "cases.csv (2)"
    assert (added.binding.threshold, added.binding.weight, added.binding.mappings) == (0.2, "w", {})
    assert stored.add_table("copy.csv", FRAME[:100]) == dataset_id


def test_class_settings_survive_removal(stored):
    stored.update_binding(threshold=0.2, positive_class="0")
    stored.run_use_case(dataset_changes.remove_dataset, stored.first_id)
    assert stored.service.store.files.list_digests() == {stored.review.row.model_file}
    assert stored.review.class_binding.threshold == 0.2
    stored.add_table("new.csv", FRAME)
    assert (stored.review.binding.threshold, stored.review.binding.positive_class) == (0.2, "0")


def test_shared_file_is_deleted_with_last_reference(stored):
    other = ReviewFixture(stored.directory)
    digest = stored.review.binding.table_hash
    stored.run_use_case(dataset_changes.remove_dataset, stored.first_id)
    assert stored.service.store.files.is_intact(digest)
    other.service.delete_review(other.id)
    assert digest not in stored.service.store.files.list_digests()


def test_review_has_one_training_dataset(stored):
    second_id = stored.add_table("second.csv", FRAME[:100])
    for dataset_id in (stored.first_id, second_id):
        stored.run_use_case(dataset_changes.set_dataset_role, dataset_id, "training")
    assert [dataset.role for dataset in stored.review.datasets] == ["validation", "training"]
    assert stored.list_apparent_names() == ["second.csv"]


@pytest.mark.parametrize("name", ["", "  ", "x" * 81, "second.csv"])
def test_rename_rejects_invalid_name(stored, name):
    stored.add_table("second.csv", FRAME[:100])
    with pytest.raises(InputError, match="name"):
        stored.run_use_case(dataset_changes.rename_dataset, stored.first_id, name)


def test_split_keeps_scores_after_restart(stored):
    # Only the site North has a value that shows the comma to be the decimal separator.
    ages = ["70,5", *(f"{40 + index % 50},125" for index in range(599))]
    dataset_id = stored.add_table("comma.csv", FRAME.assign(age=ages), sep=";")
    source = stored.service.datasets.load_score_cache(stored.review, dataset_id)
    stored.run_use_case(dataset_changes.split_by_column, dataset_id, "site")
    service = ReviewService.open_directory(stored.service.data_directory)
    review = service.load_review(stored.id)
    score_caches = service.datasets.load_score_caches(review)
    assert list(score_caches) == ["cases.csv", "North", "South", "East"]
    for start, name in enumerate(["North", "South", "East"]):
        expected = source.scored(stored.review.model).scores[start::3]
        np.testing.assert_array_equal(score_caches[name].scored(review.model).scores, expected)
        assert score_caches[name].table.frame["age"].tolist() == ages[start::3]
        assert score_caches[name].table.binding.source_hashes == (source.table.binding.table_hash,)


def test_split_rejects_column_with_many_values(stored):
    expected = stored.review.row
    with pytest.raises(InputError, match="at most 30"):
        stored.run_use_case(dataset_changes.split_by_column, stored.first_id, "age")
    assert stored.review.row == expected


def test_split_rows_assigns_every_row():
    parts = split_rows(pd.DataFrame({"site": ["b", None, " b ", "a", ""]}), "site")
    assert {label: rows.tolist() for label, rows in parts.items()} == {
        "b": [0, 2],
        "(missing)": [1, 4],
        "a": [3],
    }


def test_recalibration_without_hash_is_detected_by_its_mean(stored):
    stored.add_table("second.csv", FRAME[:300])
    stored.apply_edit(Shift(term=("age",), amount=1))
    score_cache = stored.service.datasets.load_score_cache(stored.review)
    stored.apply_edit(
        Recalibrate(shift=recalibrate_to_outcomes(score_cache.scored(stored.review.model)).shift)
    )
    stored.apply_edit(Shift(term=("age",), amount=0.5))
    assert stored.list_apparent_names() == ["cases.csv"]
    assert "Apparent performance: edit 2 was fitted" in report_page(stored.review.document, score_cache.table)
    stored.service.apply_proposal(
        stored.review, stored.service.preview_revert(stored.review, 2), "Why", ACTOR
    )
    assert stored.list_apparent_names() == []


def test_fit_to_source_file_marks_its_parts(stored):
    edit = Recalibrate(shift=(0.1,), table_hash=stored.review.binding.table_hash)
    stored.add_table("second.csv", FRAME[:300])
    assert stored.list_apparent_names([edit]) == ["cases.csv"]
    stored.apply_edit(edit)
    stored.run_use_case(dataset_changes.split_by_column, stored.first_id, "site")
    assert stored.list_apparent_names() == ["North", "South", "East"]
    stored.run_use_case(dataset_changes.split_by_column, stored.review.datasets[1].id, "w")
    assert "w 1" in stored.list_apparent_names()


def test_datasets_of_one_review_stay_cached(stored, monkeypatch):
    monkeypatch.setattr("app.review.datasets._BYTES_PER_CELL", 10**9)
    for row_count in range(50, 58):
        stored.add_table(f"{row_count}.csv", FRAME[:row_count])
    stored.update_binding(threshold=0.3)
    score_caches = [
        stored.service.datasets.find_score_cache(stored.review, item.id) for item in stored.review.datasets
    ]
    assert [cache.table.binding.threshold for cache in score_caches] == [0.3] * 9


def test_displayed_dataset_is_per_tab(serve, stored):
    second_id, url = stored.add_table("second.csv", FRAME[:100]), serve().url
    first_tab, second_tab = (DashboardClient(url).open_page(f"?review={stored.id}") for _ in range(2))
    first_tab.set_field("page.cases", "3").set_field("displayed_dataset", second_id).render_slow_panels()
    assert first_tab.view["fields"]["page.cases"] is None
    assert "100 cases" in first_tab.send_command("refresh").read_text("table-chip")
    assert second_tab.send_command("poll").view["dataset"] == stored.first_id
    assert (
        DashboardClient(url).open_page(f"?review={stored.id}&dataset={second_id}").view["dataset"]
        == second_id
    )
    second_tab.send_command("detach_table", dataset_id=second_id)
    first_tab.set_field("dataset.name", "Renamed")
    assert [dataset.name for dataset in stored.review.datasets] == ["cases.csv"]
    assert first_tab.view["dataset"] == stored.first_id


def test_threshold_can_be_set_without_dataset(serve, stored):
    stored.run_use_case(dataset_changes.remove_dataset, stored.first_id)
    page = (
        DashboardClient(serve().url)
        .open_page(f"?review={stored.id}")
        .send_command("open_dialog", name="table")
    )
    page.set_field("binding.threshold", "20").set_field("binding.positive", "0")
    assert (stored.review.class_settings.positive_class, stored.review.class_settings.threshold) == ("0", 0.8)


def test_multi_site_example_opens_with_all_datasets(serve, stored):
    page = DashboardClient(serve().url).open_page("?home")
    page.open_page(page.send_command("open_example", name="readmission").effects["go"])
    datasets = stored.service.load_review(page.view["review"]).datasets
    assert [dataset.role for dataset in datasets] == ["training", *["validation"] * 4]
    assert {(dataset.binding.target, dataset.binding.date) for dataset in datasets} == {
        ("readmission", "discharge_date")
    }


def test_show_accepts_named_datasets(stored):
    model = load(write_files(stored.directory, build_model(), FRAME)[0])
    datasets = {"North": (FRAME.drop(columns="died"), FRAME["died"]), "Live": (FEATURES[:50], None)}
    with app.show(model, datasets=datasets, home=stored.service.data_directory, browser=False):
        review = stored.service.load_review(stored.service.list_reviews()[0].id)
    assert [(item.name, item.binding.target) for item in review.datasets] == [
        ("North", "died"),
        ("Live", None),
    ]


def test_parts_stay_apparent_after_recalibration_without_hash(stored):
    predictions = stored.service.datasets.load_score_cache(stored.review).scored(stored.review.model)
    stored.apply_edit(Recalibrate(shift=recalibrate_to_outcomes(predictions).shift))
    stored.run_use_case(dataset_changes.split_by_column, stored.first_id, "site")
    assert stored.list_apparent_names() == ["North", "South", "East"]


def test_chosen_outcome_applies_to_other_undecided_datasets(serve, stored):
    model_path, _ = write_files(stored.directory, build_model(), FRAME)
    frame = FRAME.assign(copy=FRAME["died"])
    paths = [stored.write_table(f"{start}.csv", frame[start::2]) for start in range(2)]
    page = DashboardClient(serve().url).open_files(model_path, *paths)

    def list_targets():
        return [item.binding.target for item in stored.service.load_review(page.view["review"]).datasets]

    assert list_targets() == [None, None]
    page.send_command("choose_outcome", dataset_id=page.view["dataset"], target="died")
    assert list_targets() == ["died", "died"]
