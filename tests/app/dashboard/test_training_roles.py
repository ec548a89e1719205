"""Training, refitting and challenging a frequency model on the page."""

import time

import pytest

from tests.support.claims_table import generate_claims
from tests.support.dashboard_client import DashboardClient


def wait_until(condition, timeout=300):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def server(serve):
    return serve()


@pytest.fixture
def page(server, tmp_path):
    generate_claims().to_csv(tmp_path / "claims.csv", index=False)
    return DashboardClient(server.url).open_files(tmp_path / "claims.csv")


def test_training_page_proposes_roles_that_can_be_declined(page):
    assert "'exposure' looks like each row's exposure, so it is chosen" in page.read_text("training-roles")
    assert "predicts 'claims' per unit of 'exposure'" in page.render_slow_panels().read_text("training-plan")
    page.set_field("train.exposure", "")
    assert "exposure, but is not used as one" in page.read_text("training-roles")
    assert "per unit" not in page.render_slow_panels().read_text("training-plan")
    page.set_field("train.monotone.up", ["age"]).set_field("train.monotone.down", ["age"])
    assert "cannot both rise and fall with 'age'" in page.send_command("train").notice


def test_training_on_one_site_binds_other_sites(page, server):
    page.set_field("train.where", "site").set_field("train.value.site", "South").set_field(
        "train.group", "driver"
    )
    page.set_field("train.pairs", "0").send_command("train")
    wait_until(lambda: "go" in page.send_command("refresh").effects)
    page.open_page(page.effects["go"])
    service = server._service
    review = service.load_review(page.view["review"])
    assert [(dataset.name, dataset.role) for dataset in review.datasets] == [
        ("South (held-out rows)", "validation"),
        ("South (training rows)", "training"),
        ("North", "validation"),
        ("East", "validation"),
    ]
    for score_cache in service.datasets.load_score_caches(review).values():
        binding = score_cache.table.binding
        assert (binding.weight, binding.exposure, binding.group) == ("sample_weight", "exposure", "driver")
        assert score_cache.table.target.find_labelled_indices().size == len(score_cache.table.frame)

    page.send_command("use_tool", tool="refit").send_command("start_refit")
    wait_until(lambda: service.jobs.find_job(review.id, "refit").state != "running")
    page.send_command("refresh").set_field("reason", "Refit with the exposure")
    assert page.send_command("apply").notice.startswith("Applied")
    review = service.load_review(review.id)
    predictions = service.datasets.load_score_caches(review)["South (training rows)"].scored(review.model)
    assert predictions.weights @ predictions.prediction == pytest.approx(
        predictions.weights @ predictions.observed
    )
