"""No two mounted components share an id. The browser ignores changes to one of two inputs that do."""

import json
from collections import Counter

from app.dashboard.application import FEATURE_REGISTRIES
from app.dashboard.framework.registry import Registry
from app.dashboard.tabs.validation import SECTIONS
from app.resources import EXAMPLES
from tests.support.dashboard_client import DashboardClient

REGISTRY = Registry(FEATURE_REGISTRIES)


def iterate_ids(content):
    """Yield the id of every component in `content`, in any prop."""
    if isinstance(content, dict):
        if "namespace" in content and "id" in content["props"]:
            yield json.dumps(content["props"]["id"], sort_keys=True)
        content = list(content.values())
    if isinstance(content, list):
        for item in content:
            yield from iterate_ids(item)


def collect_ids(client):
    return Counter(iterate_ids(client.render_slow_panels().panels))


def test_component_ids_are_unique_on_every_tab_with_every_tool_and_dialog(serve):
    client = DashboardClient(serve().url).open_files(*EXAMPLES["pneumonia"].files.values())
    assert client.apply_shift(term=client.view["term"][0])
    address = f"?review={client.view['review']}"
    views = [(tab, "") for tab in REGISTRY.tabs] + [("validation", section) for section in SECTIONS]
    ids_by_view = {}
    for tab, section in views:
        client.open_page(f"{address}&tab={tab}").set_field("section", section).set_field("case", "0")
        ids_by_view[tab, section] = collect_ids(client)
        client.send_command("use_tool", tool="recalibrate")
        ids_by_view[tab, section, "recalibrate"] = collect_ids(client)
    client.open_page(f"{address}&tab=graphs")
    for tool in REGISTRY.tools:
        ids_by_view["graphs", tool] = collect_ids(client.send_command("use_tool", tool=tool))
    # A dialog can be open over any view.
    combined = dict(ids_by_view)
    for dialog in REGISTRY.dialogs:
        client.open_page(address).send_command("open_dialog", name=dialog)
        dialog_ids = Counter(iterate_ids(client.render_slow_panels().panels["dialog-body"]))
        combined |= {(*view, dialog): ids + dialog_ids for view, ids in ids_by_view.items()}
    duplicates = {}
    for view, ids in combined.items():
        duplicates |= {name: view for name, count in ids.items() if count > 1}
    assert any("fairness.column" in name for name in ids_by_view["validation", "subgroups"])
    assert duplicates == {}
