"""A scan of everything that the dashboard and the report display, for numbers that are not rounded."""

import html
import json
import re

from tests.support.dashboard_client import iterate_elements

#: Seven significant digits with at least three decimals, floating-point error, and negative zero.
UNROUNDED_NUMBER = re.compile(
    r"(?<![\w.,])(?:"
    r"(?=(?:[1-9][\d.]{7}|0\.0*[1-9]\d{6}))\d+\.\d{3,}"
    r"|[\d.]+e-(?:1[2-9]|[2-9]\d)"
    r"|[-−]0(?:\.0+)?(?![\d.,])"
    r")"
)
#: A Plotly template variable without a number format.
_UNFORMATTED_VARIABLE = re.compile(r"%\{([xyz]|customdata)\}")
_NON_TEXT_KEYS = {
    "id",
    "style",
    "className",
    "href",
    "src",
    "type",
    "namespace",
    "bdata",
    "path",
    "meta",
    "uirevision",
}
_DIALOGS = ("table", "export", "help", "names", "sign", "subgroup", "compare")


def iterate_texts(content):
    """Yield every string in the serialized components or figure `content`, and every number that is displayed raw."""
    match content:
        case str():
            yield content
        case list():
            for item in content:
                yield from iterate_texts(item)
        case dict():
            raw_keys = {
                "children",
                "text",
                "ticktext",
                "body",
                *_UNFORMATTED_VARIABLE.findall(str(content.get("hovertemplate"))),
            }
            for key, value in content.items():
                if key in raw_keys and isinstance(value, float | list):
                    yield from (
                        repr(item)
                        for item in (value if isinstance(value, list) else [value])
                        if isinstance(item, float)
                    )
                if key not in _NON_TEXT_KEYS and not key.startswith("data-"):
                    yield from iterate_texts(value)


def _list_command_arguments(page, command):
    elements = (item for props in page.panels.values() for item in iterate_elements(props.get("children")))
    texts = [item.get("data-arguments", "{}") for item in elements if item.get("data-command") == command]
    return [json.loads(text) for text in dict.fromkeys(texts)]


def _list_field_options(page, name):
    elements = (item for props in page.panels.values() for item in iterate_elements(props.get("children")))
    field = next((item for item in elements if item.get("data-field") == name), {})
    return [option["value"] for option in field.get("data", ())]


def _drag_over_graph(page):
    layout = page.panels["graph"]["figure"]["layout"]
    ranges = (layout[axis].get("range", [0, 1]) for axis in ("xaxis", "yaxis"))
    x, y = ([low + fraction * (high - low) for fraction in (0.31, 0.62)] for low, high in ranges)
    return page.send_command("drag_select", x=x, y=y)


def _visit_screens(page, terms):
    """Show each screen of the review in `page` in turn, and yield its name."""
    page.send_command("open_tab", tab="overview").render_slow_panels()
    for arguments in _list_command_arguments(page, "open_finding"):
        yield "finding", page.send_command("open_finding", **arguments)
    for term in terms:
        page.send_command("cancel").send_command("open_term", term=term)
        yield "selection", _drag_over_graph(page)
        for unit in _list_field_options(page, "unit"):
            yield f"{unit} table", page.set_field("unit", unit).set_field("form", "table")
            yield f"{unit} graph", page.set_field("form", None)
    _drag_over_graph(page.send_command("open_term", term=terms[0]))
    for arguments in _list_command_arguments(page, "use_tool"):
        yield arguments["tool"], page.send_command("use_tool", **arguments)
        page.send_command("cancel")
    _drag_over_graph(page).send_command("use_tool", tool="flatten").set_field("reason", "Because")
    yield "applied edit", page.send_command("apply")
    assert page.notice.startswith("Applied"), page.notice
    for tab in ("overview", "cases", "history", "validation"):
        yield tab, page.send_command("open_tab", tab=tab)
    for section in _list_field_options(page, "section"):
        yield section, page.set_field("section", section)
    for dialog in _DIALOGS:
        yield dialog, page.send_command("open_dialog", name=dialog)


def find_unrounded_numbers(page, terms):
    """Visit every screen and the report, and return the screen's name for each excerpt with an unrounded number.

    `terms` lists the terms whose graphs are visited. The first is edited.
    """
    screens_by_text = {}
    for screen, _ in _visit_screens(page, terms):
        for element, props in page.render_slow_panels().panels.items():
            for text in iterate_texts(props):
                screens_by_text.setdefault(text, f"{screen}: {element}")
    report = re.sub(r"(?s)<(style|script).*?</\1>|<[^>]*>", " ", page.download_export(to="report").text)
    screens_by_text[html.unescape(report)] = "report"
    return {
        text[max(match.start() - 40, 0) : match.end() + 20]: screen
        for text, screen in screens_by_text.items()
        for match in UNROUNDED_NUMBER.finditer(text)
    }
