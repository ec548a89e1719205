"""Buttons that send commands, tables, charts and small layout components."""

import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

import dash_ag_grid as dag
import dash_mantine_components as dmc
from dash import dcc, html

from app.auth.preferences import get_time_zone
from app.dashboard.components.explanations import build_table_explanations
from app.dashboard.framework.commands import set_field
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.extensions import Command
from ebm_engine.figures import theme

_MAX_STRETCHED_GRID_WIDTH = 1400


def build_data_attributes(**values: str) -> dict[str, Any]:
    """Build the `data-` attributes that the scripts in assets/ read."""
    return {f"data-{name.replace('_', '-')}": value for name, value in values.items()}


def build_aria_label(label: str) -> dict[str, Any]:
    """Build the attribute that names an element for screen readers."""
    return {"aria-label": label}


def build_command_attributes(command: Command[...] | str, /, **arguments: Any) -> dict[str, Any]:
    """Build the HTML attributes that make a click on an element send `command` with `arguments`.

    Pass `command` as a string only if the caller is not allowed to import the module that defines the handler.
    """
    name = command if isinstance(command, str) else command.name
    return {"data-command": name} | ({"data-arguments": json.dumps(arguments)} if arguments else {})


def build_button(
    label: Any,
    action: Mapping[str, Any],
    css_class: str = "",
    *,
    key: str | None = None,
    title: str | None = None,
    disabled_reason: str | None = None,
    pressed: bool | None = None,
) -> html.Button:
    """Build a button with the HTML attributes `action` and the keyboard shortcut `key`.

    If `disabled_reason` is given, the button appears disabled and shows the reason as its tooltip, but stays
    focusable.
    """
    attributes = dict(action)
    if key:
        attributes["data-key"] = key
    if disabled_reason:
        attributes["aria-disabled"] = "true"
    if pressed is not None:
        attributes["aria-pressed"] = str(pressed).lower()
    if disabled_reason or title:
        attributes["title"] = disabled_reason or title
    return html.Button(label, className=f"button {css_class}", type="button", **attributes)


def build_icon_button(
    icon: str, label: str, action: Mapping[str, Any], *, disabled_reason: str | None = None, **props: Any
) -> html.Button:
    props.setdefault("title", label)
    return build_button(
        "",
        {**action, "aria-label": label},
        f"borderless icon icon-{icon}",
        disabled_reason=disabled_reason,
        **props,
    )


def build_upload_button(label: Any, url: str, css_class: str = "button") -> html.Button:
    attributes: dict[str, Any] = {"data-upload": url}
    return html.Button(label, className=css_class, type="button", **attributes)


def build_chart(figure: theme.Figure, height: int = 280) -> dcc.Graph:
    return dcc.Graph(figure=figure, config=theme.CONFIG, style={"height": height})  # type: ignore[arg-type]


def build_data_grid(
    columns: Mapping[str, str],
    rows: Mapping[Any, Sequence[str]],
    on_row: str = "",
    on_sort: str = "",
    selected_row: Any = None,
) -> html.Div:
    """Build a grid for one page of a wide table.

    `columns` maps each column id to its title, and `rows` maps each row id to its cell texts. `on_row` names the
    command for a click on a row, and `on_sort` names the command for a click on a column header. The row with the
    id `selected_row` is highlighted and scrolled into view.
    """
    widths = [max(84, 30 + 7 * min(len(title), 24)) for title in columns.values()]
    # Stretching the columns renders the grid twice, so it is skipped when `widths` already fill any screen.
    flex_option = {"flex": 1} if sum(widths) < _MAX_STRETCHED_GRID_WIDTH else {}
    # Use generated field names (c0, c1, ...), because AG Grid parses a dot in a field name as a path.
    column_definitions = [
        {
            "field": f"c{column_index}",
            "colId": key,
            "headerName": title,
            "headerTooltip": title,
            "minWidth": widths[column_index],
            "width": widths[column_index],
        }
        for column_index, (key, title) in enumerate(columns.items())
    ]
    row_data = [
        {"id": str(key)} | {f"c{column_index}": value for column_index, value in enumerate(values)}
        for key, values in rows.items()
    ]
    options: Any = {
        "rowHeight": 28,
        "headerHeight": 32,
        "rowBuffer": 3,
        "animateRows": False,
        "suppressMovableColumns": True,
        # The grid is one tab stop, and the arrow keys move within it.
        "tabToNextCell": {"function": "false"},
        "tabToNextHeader": {"function": "false"},
    }
    if on_row:
        options["rowSelection"] = {"mode": "singleRow", "checkboxes": False, "enableClickSelection": True}
    selection_props: dict[str, Any] = {}
    if selected_row is not None:
        selection_props = {
            "selectedRows": {"ids": [str(selected_row)]},
            "scrollTo": {"rowId": str(selected_row), "rowPosition": "nearest"},
        }
    ag_grid = dag.AgGrid(
        columnDefs=column_definitions,
        rowData=row_data,
        getRowId="params.data.id",
        defaultColDef={"sortable": False, "cellDataType": False} | flex_option,
        dashGridOptions=options,
        style={"height": "100%"},
        **selection_props,
    )
    attributes: dict[str, Any] = {"data-on-row": on_row, "data-on-sort": on_sort}
    return html.Div(ag_grid, className="grid", **attributes)


def build_row(*children: Any, css_class: str = "") -> html.Div:
    return html.Div([child for child in children if child is not None], className=f"row {css_class}")


def build_card(title: str, *children: Any, actions: Sequence[Any] = (), css_class: str = "") -> html.Section:
    heading = html.Div(
        [html.H2(title), *(action for action in actions if action is not None)], className="card-head"
    )
    return html.Section(
        [heading, *(child for child in children if child is not None)], className=f"card {css_class}"
    )


def build_note(text: Any) -> html.P:
    return html.P(text, className="note")


def build_table(header: Sequence[Any], rows: Iterable[Sequence[Any]], css_class: str = "") -> dmc.Table:
    rows = list(rows)
    if all(isinstance(value, str) for values in (header, *rows) for value in values):
        # Pass the text as the `data` of one component. A component per cell would slow every later click.
        table_data: Any = {"head": header, "body": rows}
        return dmc.Table(data=table_data, className=f"table {css_class}", **build_table_explanations(header))
    head = html.Thead(html.Tr([html.Th(value) if value else html.Td() for value in header]))
    body = html.Tbody([html.Tr([html.Td(value) for value in values]) for values in rows])
    return dmc.Table([head, body], className=f"table {css_class}", **build_table_explanations(header))


def paginate_items(
    context: RequestContext, name: str, item_count: int, page_size: int, initial_item_index: int = 0
) -> tuple[slice, Any]:
    """Split `item_count` items into pages of `page_size`, and return `(page_slice, controls)` for the current page.

    `controls` holds the paging buttons, or is None if there is only one page. The page number is stored in the field
    `name`, and defaults to the page that contains `initial_item_index`.
    """
    last_page = max(item_count - 1, 0) // page_size
    current_page = min(int(context.form.get_text(name, str(initial_item_index // page_size))), last_page)
    page_slice = slice(current_page * page_size, min((current_page + 1) * page_size, item_count))
    if not last_page:
        return page_slice, None

    def build_page_button(icon: str, label: str, target_page: int) -> html.Button:
        action = build_command_attributes(
            set_field, name=name, value=str(min(max(target_page, 0), last_page))
        )
        return build_icon_button(
            icon,
            label,
            action,
            disabled_reason=None if 0 <= target_page <= last_page else "There are no more.",
        )

    range_label = f"{page_slice.start + 1:,}–{page_slice.stop:,} of {item_count:,}"
    return page_slice, build_row(
        range_label,
        build_page_button("left", "Previous page", current_page - 1),
        build_page_button("right", "Next page", current_page + 1),
        css_class="pager note",
    )


def format_timestamp(time: datetime | str) -> str:
    timestamp = datetime.fromisoformat(time) if isinstance(time, str) else time
    return timestamp.astimezone(get_time_zone()).strftime("%d %b %Y, %H:%M").lstrip("0")
