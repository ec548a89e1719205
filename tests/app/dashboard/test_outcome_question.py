"""The page prompts for an ambiguous outcome column, and confirms before it deletes a table."""

import json

import numpy as np

import app
from ebm_engine import load
from tests.support.dashboard_client import DashboardClient, iterate_elements
from tests.support.mortality_dataset import (
    build_model,
    build_regressor,
    generate_flags,
    generate_samples,
    write_files,
)

FRAME, DIED = generate_samples()
SMOKER = generate_flags(len(FRAME))


def click_button(page, panel, label):
    buttons = (
        element for element in iterate_elements(page.panels[panel]["children"]) if "data-command" in element
    )
    button = next(element for element in buttons if element["children"] == label)
    return page.send_command(
        button["data-command"], **json.loads(button.get("data-arguments", "{}"))
    ).render_slow_panels()


def test_metrics_require_confirmed_outcome(serve, tmp_path):
    frame = FRAME.assign(status=np.where(SMOKER, "died", "survived"))
    page = DashboardClient(serve().url).open_files(*write_files(tmp_path, build_model(), frame))
    assert "Which column of cases.csv holds the outcome?" in page.read_text("model-facts")
    assert page.read_text("table-chip") == "Outcome?"
    page.send_command("open_tab", tab="validation").render_slow_panels()
    click_button(page, "validation-section", "status")
    assert "What do the values of 'status' mean?" in page.read_text("validation-section")
    assert "Calibration" not in page.read_text("validation-section")
    click_button(page, "validation-section", "'died' is class '1', 'survived' is class '0'")
    for section in ("performance", "subgroups"):
        page.send_command("field", name="section", value=section).render_slow_panels()
        assert "from the column 'status'" in page.read_text("validation-section")
    assert "from the column 'status'" in page.send_command("open_tab", tab="graphs").read_text(
        "affected-rows"
    )
    assert "in the column 'status'" in page.send_command("use_tool", tool="recalibrate").read_text(
        "tool-status"
    )


def test_recalibrate_ignores_record_number_column(serve, tmp_path):
    frame = FRAME.assign(record=700_000 + np.arange(len(FRAME)))
    page = DashboardClient(serve().url).open_files(*write_files(tmp_path, build_regressor(), frame))
    assert (
        page.send_command("use_tool", tool="recalibrate").read_text("tool-status")
        == "Type a number for “Mean outcome where it will be used”."
    )
    click_button(page, "model-facts", "It has no outcome")
    assert "Which column" not in page.read_text("model-facts")
    assert page.read_text("table-chip") == "1,500 cases"


def test_training_table_prompts_for_outcome(serve, tmp_path):
    server = serve()
    model_path, table_path = write_files(tmp_path, build_model(), FRAME.assign(smoker=SMOKER + 1))
    page = DashboardClient(server.url).open_files(model_path)
    assert page.upload_files(table_path, to=f"reviews/{page.view['review']}/training-table").ok
    page.send_command("training_table_attached").send_command("use_tool", tool="refit")
    click_button(page, "tool-options", "smoker")
    click_button(page, "dialog-body", "'1' is class '0', '2' is class '1'")
    assert "from the column 'smoker'" in page.read_text("tool-options")
    assert page.view["dialog"] is None
    page.send_command("open_dialog", name="training_outcome").set_field("dialog.class.1", "1").set_field(
        "dialog.class.2", "0"
    )
    click_button(page, "dialog-body", "Done")
    review = server.app.server.extensions["reviews"].load_review(page.view["review"])
    assert review.training_binding.outcome_classes == {"1": "1", "2": "0"}


def test_show_prompts_for_ambiguous_outcome_values(tmp_path):
    model = load(write_files(tmp_path, build_model(), FRAME)[0])
    with app.show(model, FRAME, SMOKER + 1, home=tmp_path / "home", browser=False) as review:
        assert review._service.load_review(review._review_id).binding.needs_outcome_classes


def test_table_deletion_requires_confirmation(serve, tmp_path):
    page = DashboardClient(serve().url).open_files(
        *write_files(tmp_path, build_model(), FRAME.assign(died=DIED))
    )
    page.send_command("open_dialog", name="table")
    revision = page.view["revision"]
    for label in ("Replace…", "Detach…"):
        assert "deletes the review's copy of  cases.csv" in click_button(
            page, "dialog-body", label
        ).read_text("dialog-body")
        click_button(page, "dialog-body", "Keep it")
    assert page.view["revision"] == revision
    click_button(click_button(page, "dialog-body", "Detach…"), "dialog-body", "Detach")
    assert page.read_text("table-chip").startswith("Attach table")


def test_replace_table_keeps_positive_class(serve, tmp_path):
    page = DashboardClient(serve().url).open_files(
        *write_files(tmp_path, build_model(), FRAME.assign(died=DIED))
    )
    page.set_field("binding.positive", "0")
    table_path = write_files(tmp_path, build_model(), FRAME.assign(died=DIED).head(20))[1]
    assert page.upload_files(
        table_path, to=f"reviews/{page.view['review']}/datasets/{page.view['dataset']}"
    ).ok
    assert "Predicts the chance of died = '0'" in page.send_command("attached").read_text("identity")
