"""Every option of every segmented control renders without an error."""

import pytest

from app.resources import EXAMPLES
from tests.support.dashboard_client import DashboardClient, iterate_elements


def list_options(client):
    return [
        (element["data-field"], option["value"])
        for props in client.panels.values()
        for element in iterate_elements(props.get("children"))
        if element["component"] == "SegmentedControl"
        for option in element["data"]
    ]


@pytest.mark.parametrize("example", ["pneumonia", "wine", "diabetes"])
def test_segmented_control_options_render(serve, caplog, example):
    client = DashboardClient(serve().url).open_files(*EXAMPLES[example].files.values())
    assert client.apply_shift(term=client.view["term"][0])
    visited = set()
    for tab in ("overview", "graphs", "cases", "validation", "history"):
        client.send_command("open_tab", tab=tab).render_slow_panels()
        while pending := [option for option in list_options(client) if option not in visited]:
            visited.add(pending[0])
            client.set_field(*pending[0]).render_slow_panels()
    assert len(visited) > 12
    assert [record.message for record in caplog.records if record.levelname == "ERROR"] == []
