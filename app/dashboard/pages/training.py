"""The page that trains a model from a table."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import msgspec
from dash import html

from app.dashboard.components.inputs import (
    build_dropdown,
    build_segmented_control,
    build_text_input,
    get_selected_option,
)
from app.dashboard.components.job_progress import find_job, is_job_running, render_job_progress
from app.dashboard.components.widgets import (
    build_aria_label,
    build_button,
    build_card,
    build_command_attributes,
    build_note,
    build_row,
    build_table,
    paginate_items,
)
from app.dashboard.framework.actor import get_actor
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.number_range import NumberRange
from app.dashboard.framework.registry import Registry
from app.dashboard.framework.state import FieldValue
from app.dashboard.pages.training_columns import (
    COLUMN_KINDS,
    SPLIT_METHODS,
    describe_reserved_columns,
    get_draft,
    get_feature_kinds,
    get_role_columns,
    get_row_condition,
    get_split_column,
    get_target_column,
    list_column_kinds,
    load_selected_table,
    parse_monotone_features,
    render_column_roles,
)
from app.review import training
from ebm_engine.errors import InputError
from ebm_engine.formats.column_types import propose_target
from ebm_engine.formatting import format_count
from ebm_engine.parsing.mismatches import NOTICES_KEY
lazy from ebm_engine.recipes.pipeline import describe_recipe
lazy from ebm_engine.recipes.specification import Recipe, Split
lazy from ebm_engine.recipes.splitting import SplitSizeError, plan_recipe
lazy from ebm_engine.training import Settings
lazy from ebm_engine.training.settings import INTEGER_MINIMUMS

registry = Registry()

_PAGE_SIZE = 30
_SHARE_LABEL = "Share to hold out (%)"
_HELD_OUT_PERCENTAGES = NumberRange(0, 100, includes_maximum=False, is_percentage=True)
_OBJECTIVES = {
    "": "Automatic",
    "log_loss": "A class",
    "rmse": "A number",
    "poisson_deviance": "A count",
    "gamma_deviance": "A positive, skewed amount",
}
_DECIMAL_SEPARATORS = {".": "Point: 2.174 is about 2", ",": "Comma: 2.174 is 2174"}
_DATE_ORDERS = {"": "Tell from the dates", "day": "Day first", "month": "Month first"}


def build_layout() -> html.Main:
    home_link = html.A(href="?home", className="logo", title="All reviews", **build_aria_label("All reviews"))
    settings_panels = [
        html.Div(id="training-settings", className="stack"),
        html.Div(id="training-plan", className="slow"),
    ]
    return html.Main(
        [
            html.Header([home_link, html.Div(id="training-title")], className="row"),
            html.Div(
                [
                    html.Div([*settings_panels, html.Div(id="training-start")], className="stack"),
                    html.Div(
                        [html.Div(id="training-roles"), html.Div(id="training-columns")], className="stack"
                    ),
                ],
                className="training",
            ),
        ],
        className="home wide",
    )


def restore_form(context: RequestContext) -> None:
    """Restore the form values with which training was last started."""
    if settings := get_draft(context).settings:
        context.view.fields |= msgspec.json.decode(settings, type=dict[str, FieldValue])


def _build_recipe(context: RequestContext) -> Recipe:
    columns, roles = load_selected_table(context).columns, get_role_columns(context)
    split = Split(
        method=get_selected_option(context, "train.split", SPLIT_METHODS),
        share=context.form.require_number("train.share", _SHARE_LABEL, "20", _HELD_OUT_PERCENTAGES) / 100,
        column=get_split_column(context, columns),
        day_first={"day": True, "month": False}.get(context.form.get_text("train.dates")),
    )
    return Recipe(
        target=get_target_column(context, columns),
        columns=get_feature_kinds(context, columns),
        objective=get_selected_option(context, "train.objective", _OBJECTIVES) or None,
        split=split,
        weight=roles.get("weight"),
        exposure=roles.get("exposure"),
        group=roles.get("group"),
        monotone=parse_monotone_features(context),
        where=get_row_condition(context),
        pairs=context.form.require_integer("train.pairs", "Pairs", "10", NumberRange(0)),
        max_bins=context.form.require_integer(
            "train.bins", "Bins per graph", str(Settings.max_bins), NumberRange(INTEGER_MINIMUMS["max_bins"])
        ),
        seed=context.form.require_integer("train.seed", "Seed", "42"),
        decimal_separator=get_selected_option(context, "train.decimal", _DECIMAL_SEPARATORS)
        if context.form.get_text("train.decimal")
        else None,
    )


@contextmanager
def _label_split_errors(recipe: Recipe) -> Iterator[None]:
    """Convert a SplitSizeError to an InputError that names the held-out percentage input and its value in `recipe`.

    If `recipe` holds out no rows, that input is not the cause, so the error is re-raised unchanged.
    """
    try:
        yield
    except SplitSizeError as error:
        if not recipe.split.share:
            raise
        raise InputError(f"{_SHARE_LABEL}: '{recipe.split.share * 100:g}' cannot be used. {error}") from error


def _is_training_started(context: RequestContext) -> bool:
    job = find_job(context, "training")
    return job is not None and job.state in ("running", "done")


@registry.register_panel("training-title", "train")
def render_title(context: RequestContext) -> list[Any]:
    description = ""
    with suppress(InputError):
        description = f"From {get_draft(context).name}. It then opens as a review."
    return [html.H1("Train a model"), build_note(description)]


@registry.register_panel("training-settings", "train")
def render_settings(context: RequestContext) -> list[Any] | None:

    if _is_training_started(context):
        return None
    columns = load_selected_table(context).columns
    names, method = (
        {column.name: column.name for column in columns},
        get_selected_option(context, "train.split", SPLIT_METHODS),
    )
    default_objective = "poisson_deviance" if "exposure" in get_role_columns(context) else ""
    split_column_label = {
        "group": "Column of groups, such as patients or hospitals",
        "time": "Column of dates",
    }.get(method)
    return [
        build_card(
            "What to predict",
            build_row(
                build_dropdown(context, "train.target", "Column", names, propose_target(columns), flex=1),
                build_dropdown(context, "train.objective", "It is", _OBJECTIVES, default_objective, flex=1),
            ),
        ),
        build_card(
            "Cases held out, to judge it on",
            build_row(
                build_segmented_control(context, "train.split", "How to hold out", SPLIT_METHODS, flex=1),
                build_text_input(context, "train.share", _SHARE_LABEL, "20", False, w=54),
                html.Span("%"),
            ),
            build_dropdown(
                context, f"train.by.{method}", split_column_label, names, get_split_column(context, columns)
            )
            if split_column_label
            else None,
            build_dropdown(context, "train.dates", "Dates like 03/04/2021", _DATE_ORDERS, "")
            if method == "time"
            else None,
        ),
        build_card(
            "Settings",
            build_row(
                build_text_input(context, "train.pairs", "Pairs", "10"),
                build_text_input(context, "train.bins", "Bins per graph", str(Settings.max_bins)),
                build_text_input(context, "train.seed", "Seed", "42"),
            ),
            build_note("More pairs may be more accurate, and leave more to review."),
            build_dropdown(context, "train.decimal", "Decimal separator", _DECIMAL_SEPARATORS)
            if load_selected_table(context).has_ambiguous_numbers
            else None,
        ),
    ]


@registry.register_panel("training-plan", "train", slow=True)
def render_training_plan(context: RequestContext) -> Any:
    if _is_training_started(context):
        return None
    frame, proposals, _ = load_selected_table(context)
    recipe = _build_recipe(context)
    with _label_split_errors(recipe):
        return html.P(" ".join(describe_recipe(frame, recipe, proposals)), className="info-message")


@registry.register_panel("training-start", "train")
def render_training_controls(context: RequestContext) -> Any:
    job = find_job(context, "training")
    if job is not None and job.state == "done":
        context.effects["go"] = f"?review={job.result}"
        return build_note("Opening the review…")
    if is_job_running(job):
        background_hint = build_note(
            "You can leave this page meanwhile; the review will be listed on the home page."
        )
        return build_card("Training", render_job_progress(context, "training", job), background_hint)
    return html.Div(
        [
            render_job_progress(context, "training", job),
            build_button("Train", build_command_attributes(train_model), "primary"),
        ],
        className="stack",
    )


@registry.register_panel("training-roles", "train")
def render_roles(context: RequestContext) -> Any:
    return None if _is_training_started(context) else render_column_roles(context)


@registry.register_panel("training-columns", "train")
def render_column_list(context: RequestContext) -> Any:
    if _is_training_started(context):
        return None
    frame, columns, _ = load_selected_table(context)
    roles = describe_reserved_columns(context)
    page_slice, pager_controls = paginate_items(context, "page.columns", len(columns), _PAGE_SIZE)
    rows = []
    for column in columns[page_slice]:
        values = ", ".join(column.examples) + f"… {column.n_distinct:,} different" * (
            column.n_distinct > len(column.examples)
        )
        values += f", {column.missing_fraction:.0%} missing" * (column.missing_fraction >= 0.005)
        exclusion_note = (
            build_note(f"Left out by default: {column.left_out_because}.")
            if column.left_out_because and column.name not in roles
            else None
        )
        kind_control = build_segmented_control(
            context,
            f"train.kind.{column.name}",
            f"Use {column.name} as",
            COLUMN_KINDS,
            default=list_column_kinds(column)[0],
        )
        usage_component = (
            html.Span(roles[column.name], className="badge success") if column.name in roles else kind_control
        )
        rows.append([html.B(column.name), [build_note(values), exclusion_note], usage_component])
    heading = f"{format_count(len(columns), 'column')}, {format_count(len(frame), 'row')}"
    notices = map(build_note, frame.attrs.get(NOTICES_KEY, ()))
    return build_card(
        heading,
        *notices,
        build_table(["Column", "Values", "Use as"], rows, "columns"),
        actions=[pager_controls],
    )


@registry.register_command("train")
def train_model(context: RequestContext) -> None:
    if _is_training_started(context):
        return
    frame, proposals, _ = load_selected_table(context)
    recipe = _build_recipe(context)
    # An invalid recipe raises here, before a job is started.
    with _label_split_errors(recipe):
        plan_recipe(frame, recipe, proposals)
    draft, form = (
        get_draft(context),
        {name: value for name, value in context.view.fields.items() if name.startswith("train.")},
    )
    context.service.save_draft(draft.id, msgspec.json.encode(form))
    training.start_training_job(context.service, draft, recipe, get_actor(context.session.request_id))
