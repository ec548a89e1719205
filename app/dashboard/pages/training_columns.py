"""The training page's inputs that select rows and assign roles to columns."""

from typing import Any, Literal

from app.dashboard.components.inputs import build_dropdown, build_multi_select, get_selected_option
from app.dashboard.components.widgets import build_card, build_note, build_row
from app.dashboard.framework.context import RequestContext
from app.review import Draft, training
from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.splitting import MAX_PART_COUNT
from ebm_engine.formats.column_types import ColumnKind, ColumnProposal, propose_target
from ebm_engine.formatting import format_list
lazy from ebm_engine.recipes.sampling_columns import detect_sampling_columns

COLUMN_KINDS = {"continuous": "Number", "nominal": "Categories", "none": "Leave out"}
SPLIT_METHODS = {"random": "At random", "group": "By group", "time": "By time"}
_ROLE_LABELS = {"weight": "Weight", "exposure": "Exposure", "group": "Group"}
_ROLE_HINTS = {
    "weight": "How many cases a row stands for",
    "exposure": "Such as years at risk",
    "group": "Such as a patient with several rows",
}
_MONOTONE_LABELS: dict[Literal["up", "down"], str] = {
    "up": "The prediction may only rise with",
    "down": "The prediction may only fall with",
}
# A column of fewer groups, such as hospitals, is too coarse for early stopping and for clustered intervals.
_MIN_PROPOSED_GROUP_COUNT = 30


def get_draft(context: RequestContext) -> Draft:
    return training.find_draft(context.service, context.view.draft or "")


def _list_where_columns(context: RequestContext) -> list[str]:
    columns = training.load_draft_table(context.service, get_draft(context)).columns
    return [column.name for column in columns if 2 <= column.n_distinct <= MAX_PART_COUNT]


def _list_where_values(context: RequestContext, column: str) -> list[str]:
    return list(training.split_draft_table(context.service, get_draft(context), column))


def get_row_condition(context: RequestContext) -> tuple[str, str] | None:
    """Return the column and the value of the rows to train on, or None for all rows."""
    column = context.form.get_text("train.where")
    if not column or column not in _list_where_columns(context):
        return None
    return column, get_selected_option(context, f"train.value.{column}", _list_where_values(context, column))


def load_selected_table(context: RequestContext) -> training.DraftTable:
    """Return the rows of the draft that `get_row_condition` selects, with the column types inferred from them."""
    return training.load_draft_table(context.service, get_draft(context), get_row_condition(context))


def get_target_column(context: RequestContext, columns: list[ColumnProposal]) -> str:
    return context.form.get_text("train.target", propose_target(columns))


def list_column_kinds(column: ColumnProposal) -> list[str]:
    """Return the column kinds, with the proposed kind for `column` first."""
    return sorted(COLUMN_KINDS, key=lambda kind: kind != ("none" if column.left_out_because else column.kind))


def get_split_column(context: RequestContext, columns: list[ColumnProposal]) -> str | None:
    method = get_selected_option(context, "train.split", SPLIT_METHODS)
    date_columns = (column.name for column in columns if column.is_date and method == "time")
    default = context.form.get_text("train.group") if method == "group" else next(date_columns, "")
    return None if method == "random" else context.form.get_text(f"train.by.{method}") or default or None


def get_feature_kinds(context: RequestContext, columns: list[ColumnProposal]) -> dict[str, ColumnKind]:
    """Return the selected type of each of `columns` that is not left out."""
    kinds = {
        column.name: get_selected_option(context, f"train.kind.{column.name}", list_column_kinds(column))
        for column in columns
    }
    return {name: kind for name, kind in kinds.items() if kind != "none"}


def _detect_role_columns(context: RequestContext) -> dict[str, str]:
    frame, columns, _ = load_selected_table(context)
    return detect_sampling_columns(frame, columns, get_target_column(context, columns))


def _propose_role_columns(context: RequestContext) -> dict[str, str]:
    """Return the default column of each role that has one."""
    columns = load_selected_table(context).columns
    distinct_counts = {column.name: column.n_distinct for column in columns}
    proposed = _detect_role_columns(context)
    is_binary = distinct_counts.get(get_target_column(context, columns), 0) <= 2
    objective = context.form.get_text("train.objective")
    if objective in ("log_loss", "rmse") or (is_binary and not objective):
        proposed.pop("exposure", None)
    split_column = get_split_column(context, columns) or ""
    is_split_by_group = context.form.get_text("train.split") == "group"
    if is_split_by_group and distinct_counts.get(split_column, 0) >= _MIN_PROPOSED_GROUP_COUNT:
        proposed["group"] = split_column
    return proposed


def get_role_columns(context: RequestContext) -> dict[str, str]:
    """Return the selected columns by role, which is "weight", "exposure" or "group". Unused roles are omitted."""
    proposed = _propose_role_columns(context)
    names = {role: context.form.get_text(f"train.{role}", proposed.get(role, "")) for role in _ROLE_LABELS}
    return {role: name for role, name in names.items() if name}


def describe_reserved_columns(context: RequestContext) -> dict[str | None, str]:
    """Return the label of the role of each column that cannot be a feature."""
    columns, condition = load_selected_table(context).columns, get_row_condition(context)
    return {
        condition[0] if condition else None: "Selects the cases",
        get_split_column(context, columns): "Splits the cases",
        **{name: _ROLE_LABELS[role] for role, name in get_role_columns(context).items()},
        get_target_column(context, columns): "To be predicted",
    }


def parse_monotone_features(context: RequestContext) -> dict[str, Literal["up", "down"]]:
    """Return the direction of each monotone feature. Raise InputError if a feature has both directions."""
    directions: dict[str, Literal["up", "down"]] = {}
    for direction in _MONOTONE_LABELS:
        for name in context.form.get_items(f"train.monotone.{direction}"):
            if directions.setdefault(name, direction) != direction:
                raise InputError(
                    f"The prediction cannot both rise and fall with '{name}'; remove one of the two."
                )
    return directions


def _build_row_inputs(context: RequestContext) -> list[Any]:
    options = {"": "All rows"} | {name: f"Rows where {name}" for name in _list_where_columns(context)}
    column_dropdown = build_dropdown(context, "train.where", "Train on", options, "", w=251)
    if (condition := get_row_condition(context)) is None:
        return [column_dropdown]
    column, selected_value = condition
    values = _list_where_values(context, column)
    other_values = format_list([value for value in values if value != selected_value])
    return [
        build_row(
            column_dropdown,
            build_dropdown(
                context, f"train.value.{column}", "is", {value: value for value in values}, values[0], w=251
            ),
        ),
        build_note(f"The model is then validated on the other values: {other_values}."),
    ]


def _build_role_inputs(context: RequestContext) -> list[Any]:
    options = {"": "None"} | {column.name: column.name for column in load_selected_table(context).columns}
    proposed, selected = _propose_role_columns(context), get_role_columns(context)
    dropdowns = (
        build_dropdown(
            context,
            f"train.{role}",
            label,
            options,
            proposed.get(role, ""),
            description=_ROLE_HINTS[role],
            flex=1,
        )
        for role, label in _ROLE_LABELS.items()
    )
    notes = [
        build_note(
            f"'{name}' looks like each row's {role}, "
            + (
                "so it is chosen. Choose None if it is a feature."
                if role in selected
                else "but is not used as one."
            )
        )
        for role, name in _detect_role_columns(context).items()
        if selected.get(role, name) == name
    ]
    return [build_row(*dropdowns), *notes]


def _build_monotone_inputs(context: RequestContext) -> Any:
    kinds, reserved = (
        get_feature_kinds(context, load_selected_table(context).columns),
        describe_reserved_columns(context),
    )
    features = [name for name, kind in kinds.items() if kind == "continuous" and name not in reserved]
    inputs = []
    for direction, label in _MONOTONE_LABELS.items():
        field = f"train.monotone.{direction}"
        options = {name: name for name in (*features, *context.form.get_items(field))}
        inputs.append(build_multi_select(context, field, label, options, shows_label=True, w=251))
    return build_row(*inputs)


def render_column_roles(context: RequestContext) -> Any:
    """Render the card with the row condition, the weight, exposure and group, and the monotone features."""
    return build_card(
        "Cases and constraints",
        *_build_row_inputs(context),
        *_build_role_inputs(context),
        _build_monotone_inputs(context),
    )
