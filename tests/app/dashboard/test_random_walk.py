"""Random commands on every model type log no error, and the export matches the review."""

import json
import logging
import random

import numpy as np
import pytest

from ebm_engine.formats.documents.document import Document
from ebm_engine.formats.documents.reader import parse_document
from ebm_engine.formats.documents.writer import encode_document
from tests.support import factories
from tests.support.dashboard_client import DashboardClient, iterate_elements

INPUT_VALUES = [
    "",
    "0",
    "1",
    "0,5",
    "2",
    "-3",
    "40",
    "65.5",
    "1e9",
    "1e99",
    "1e308",
    "abc",
    "min",
    "max",
    "<b>x</b>",
]
# These commands navigate away, start slow jobs, or end the random walk.
EXCLUDED_COMMANDS = {"start_refit", "start_challengers", "suggest_pairs", "open_replayed", "detach_table"}


def choose_random_command(page, rng):
    panels = [list(iterate_elements(props.get("children"))) for props in page.panels.values()]
    panels = [
        [
            props_of_element
            for props_of_element in panel_elements
            if "data-command" in props_of_element or "data-field" in props_of_element
        ]
        for panel_elements in panels
    ]
    random_value = rng.random()
    if random_value < 0.08:
        return "open_tab", {
            "tab": rng.choice(["overview", "graphs", "graphs", "cases", "validation", "history"])
        }
    if (
        random_value < 0.2
        and page.view["tab"] == "graphs"
        and "range" in page.panels["graph"]["figure"]["layout"]["xaxis"]
    ):
        layout = page.panels["graph"]["figure"]["layout"]
        x, y = ([rng.uniform(*layout[axis]["range"]) for _ in "ab"] for axis in ("xaxis", "yaxis"))
        return "drag_select", {"x": x, "y": y, "add": rng.random() < 0.3}
    if random_value < 0.32 and page.view["tab"] == "graphs":
        return "use_tool", json.loads(
            rng.choice(list(iterate_elements(page.panels["toolbar"]["children"])) or [{}]).get(
                "data-arguments", '{"tool": "flatten"}'
            )
        )
    if random_value < 0.45 and page.view["tool"]:
        return "apply", {}
    element = rng.choice(rng.choice([panel_elements for panel_elements in panels if panel_elements]))
    if "data-command" in element:
        return element["data-command"], json.loads(element.get("data-arguments", "{}"))
    options = [option["value"] for option in element.get("data") or ()]
    value = {
        "Checkbox": not element.get("checked"),
        "MultiSelect": rng.sample(options, min(len(options), 2)),
    }.get(element["component"], rng.choice(options or INPUT_VALUES))
    return "field", {"name": element["data-field"], "value": value}


def run_random_walk(page, seed, step_count, caplog):
    rng, sent_commands = random.Random(seed), []
    for _ in range(step_count):
        name, arguments = choose_random_command(page, rng)
        if name not in EXCLUDED_COMMANDS:
            sent_commands.append((name, arguments))
            page.run_commands(
                page.build_commands(("field", {"name": "reason", "value": "Because"}), sent_commands[-1])
            ).render_slow_panels()
            errors = [record for record in caplog.records if record.levelno >= logging.ERROR]
            assert not errors, sent_commands[-8:]


def apply_final_edit(page, kind):
    """Edit the displayed term, since a walk can end with every edit undone or refused."""
    page.send_command("open_tab", tab="graphs").send_command("cancel").send_command(
        "clear_selection"
    ).set_field("unit", "score")
    feature = page.view["term"][0]
    if kind == "one_class":
        # Its prediction is constant, so the edit changes a display name.
        page.send_command("use_tool", tool="label").set_field(f"tool.name.{feature}", "Renamed").send_command(
            "apply"
        )
    else:
        page.send_command("use_tool", tool="shift", value="0.125").set_field("reason", "Last").send_command(
            "apply"
        )


def write_files(kind, directory):
    if isinstance(kind, int):
        model, rows = factories.generate_model(kind), factories.generate_rows(kind)
        (directory / "model.json").write_bytes(encode_document(Document(model, model)))
    else:
        (rows, signal), interpretml_model = factories.generate_cohort(), factories.fit_reference_model(kind)
        rows = rows.assign(outcome=factories.generate_outcomes(kind, signal))
        (directory / "model.json").write_text(json.dumps(interpretml_model.to_jsonable()))
    rows.to_csv(directory / "cases.csv", index=False)
    return rows


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("kind", [*factories.MODEL_KINDS, 1, 2, 3])
def test_random_walk_exports_displayed_model(serve, tmp_path, caplog, kind, seed=0, step_count=120):
    rows, server = write_files(kind, tmp_path), serve()
    files = [tmp_path / "model.json", *[tmp_path / "cases.csv"] * (kind != 1)]
    page = DashboardClient(server.url).open_files(*files).send_command("open_tab", tab="graphs")
    run_random_walk(page, f"{kind}{seed}", step_count, caplog)
    apply_final_edit(page, kind)
    review = server.app.server.extensions["reviews"].load_review(page.view["review"])
    exported = parse_document(page.download_export().content)
    assert len(exported.entries) == len(review.entries) > 0
    assert not exported.unverified
    np.testing.assert_array_equal(
        factories.score_frame(exported.model, rows), factories.score_frame(review.model, rows)
    )
