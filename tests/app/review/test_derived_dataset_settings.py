"""A dataset's usage, questions and problems follow its role, its parts and the review's edits."""

import numpy as np
import pytest

from app.review import Actor, ReviewService
from app.review.dataset_changes import add_uploaded_tables, set_dataset_role, split_by_column
from app.review.usage import describe_dataset_usage
from ebm_engine.editing import DeclareOffset, RemoveFeature
from ebm_engine.editing.history import propose
from ebm_engine.evaluation import answer_sampling_question
from ebm_engine.evaluation.datasets.binding_inference import with_target
from ebm_engine.evaluation.datasets.outcome_choice import describe_outcome_question
from ebm_engine.evaluation.datasets.problems.detection import list_current_problems
from ebm_engine.updating.comparison import compare_updates
from tests.support.mortality_dataset import write_files
from tests.support.weighted_samples import (
    fit_claims_model,
    fit_population_model,
    generate_claims,
    generate_population,
)

ACTOR = Actor("reviewer")


class ReviewFixture:
    """A stored review of `model` whose first dataset is `frame`."""

    def __init__(self, directory, model, frame):
        self.directory, self.service = directory, ReviewService.open_directory(directory / "home")
        files = {path.name: path for path in write_files(directory, model, frame)}
        self._review_id = self.service.create_review(files, ACTOR)
        self.first_id = self.review.datasets[0].id

    @property
    def review(self):
        return self.service.load_review(self._review_id)

    def load_dataset(self, dataset_id):
        return self.service.datasets.load_dataset(self.review, dataset_id)

    def add_table(self, name, frame=None):
        if frame is not None:
            frame.to_csv(self.directory / name, index=False)
        files = {name: self.directory / name}
        return add_uploaded_tables(self.service, self.review, files, "validation", ACTOR).dataset_id

    def choose_target(self, dataset_id, target):
        dataset = self.load_dataset(dataset_id)
        binding = with_target(dataset.model, dataset.frame, dataset.binding, target)
        self.service.update_binding(self.review, binding, ACTOR, dataset_id)

    def apply_edit(self, edit):
        review = self.review
        self.service.apply_proposal(review, propose(review.model, [edit], review.original), "Test", ACTOR)

    def apply_update(self, dataset_id):
        review, dataset = self.review, self.load_dataset(dataset_id)
        comparison = compare_updates(
            review.original, review.model, dataset.rows, dataset.target, table_hash=dataset.binding.table_hash
        )
        self.apply_edit(comparison.get_edit("slope"))

    def describe_usage(self, dataset_id):
        return describe_dataset_usage(
            self.review, self.service.datasets.load_score_cache(self.review, dataset_id)
        )

    def list_serious_kinds(self, dataset_id):
        problems = list_current_problems(self.load_dataset(dataset_id), self.review.model)
        return [problem.kind for problem in problems if problem.is_serious]


@pytest.fixture
def sites(tmp_path):
    frame = generate_population(1, 600, -1.0).assign(site=np.repeat(["A", "B"], 300))
    fixture = ReviewFixture(tmp_path, fit_population_model(), frame)
    fixture.choose_target(fixture.first_id, "died")
    return fixture


def test_whole_file_is_apparent_after_a_fit_to_one_part(sites):
    first_id, second_id = split_by_column(sites.service, sites.review, sites.first_id, "site", ACTOR)
    whole_id = sites.add_table("cases.csv")
    assert sites.describe_usage(whole_id) is None
    set_dataset_role(sites.service, sites.review, first_id, "training", ACTOR)
    assert "the model was fitted" in sites.describe_usage(whole_id)
    sites.choose_target(whole_id, "died")
    set_dataset_role(sites.service, sites.review, first_id, "validation", ACTOR)
    assert sites.describe_usage(whole_id) is None
    sites.apply_update(first_id)
    assert "edit 1 was fitted" in sites.describe_usage(whole_id)
    assert sites.describe_usage(second_id) is None


def test_update_is_apparent_on_a_copy_of_its_rows(sites):
    copy_id = sites.add_table("copy.csv", sites.load_dataset(sites.first_id).frame.iloc[::-1])
    sites.apply_update(sites.first_id)
    assert "edit 1 was fitted" in sites.describe_usage(copy_id)


def test_monitoring_dataset_needs_no_outcomes(sites):
    frame = generate_population(2, 600)
    dataset_id = sites.add_table("recent.csv", frame.assign(died=frame["died"].where(frame.index < 200)))
    assert sites.list_serious_kinds(dataset_id) == ["no_outcome"]
    set_dataset_role(sites.service, sites.review, dataset_id, "monitoring", ACTOR)
    assert sites.list_serious_kinds(dataset_id) == []
    assert np.isfinite(sites.load_dataset(dataset_id).outcomes).sum() == 200


def test_monitoring_dataset_has_no_outcome_question(tmp_path):
    fixture = ReviewFixture(tmp_path, fit_claims_model(), generate_claims())
    for role, has_question in (("monitoring", False), ("validation", True)):
        set_dataset_role(fixture.service, fixture.review, fixture.first_id, role, ACTOR)
        binding = fixture.review.binding
        assert bool(describe_outcome_question(fixture.review.original, binding)) == has_question
        fixture.service.update_binding(fixture.review, binding, ACTOR)


def test_removed_feature_has_no_problems(sites):
    dataset_id = sites.add_table("partial.csv", generate_population(2, 600).drop(columns="region"))
    assert sites.list_serious_kinds(dataset_id) == ["missing_column"]
    sites.apply_edit(RemoveFeature(feature="region"))
    assert sites.list_serious_kinds(dataset_id) == []


def test_declared_exposure_withholds_outcomes_of_a_table_without_it(tmp_path):
    # With exposures near 1, the outcomes alone give no evidence of the absent column.
    years_range = (0.9, 1.1)
    frame = generate_claims(years_range=years_range).drop(columns="years")
    fixture = ReviewFixture(tmp_path, fit_claims_model(years_range), frame)
    fixture.choose_target(fixture.first_id, "claims")
    assert fixture.load_dataset(fixture.first_id).outcomes is not None
    fixture.apply_edit(DeclareOffset(exposure_name="years", is_required=True))
    dataset = fixture.load_dataset(fixture.first_id)
    assert dataset.outcomes is None
    assert "per unit of 'years'" in dataset.sampling_question.message
    binding = answer_sampling_question(dataset.model, dataset.frame, dataset.binding, "exposure", None)
    fixture.service.update_binding(fixture.review, binding, ACTOR)
    assert fixture.load_dataset(fixture.first_id).outcomes is not None
