"""The selected case, its what-if inputs, and their result."""

from math import isnan
from typing import Any, NamedTuple

from dash import html

from app.dashboard.cases.listing import get_case_page
from app.dashboard.components.inputs import build_dropdown, build_text_input
from app.dashboard.components.widgets import (
    build_button,
    build_command_attributes,
    build_note,
    paginate_items,
)
from app.dashboard.evaluation.impact import get_compared_models
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.number_range import get_feature_range
from app.dashboard.framework.registry import Registry
from app.dashboard.terms.navigation import get_finite_importance
from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.binding import list_known_labels
from ebm_engine.evaluation.explanations.case_search import format_case_identifier
from ebm_engine.evaluation.explanations.local import (
    Contribution,
    build_offset_contribution,
    extract_offset_value,
    extract_sample,
    format_sample_values,
    override_sample_values,
)
from ebm_engine.evaluation.explanations.waterfall import (
    compute_waterfall,
    format_feature_value,
    format_prediction_pair,
)
from ebm_engine.formatting import format_number
from ebm_engine.model import Rows
from ebm_engine.model.exposure import predicts_rate
from ebm_engine.model.labels import get_labels
from ebm_engine.model.text_values.normalization import is_missing_token

registry = Registry()

_PAGE_SIZE = 12


class OffsetInput(NamedTuple):
    """The what-if input of the exposure or offset. `value` is the selected row's, and is NaN if that is invalid."""

    title: str
    value: float
    is_exposure: bool

    @property
    def text(self) -> str:
        return "" if isnan(self.value) else format_number(self.value, 4)


class Case(NamedTuple):
    """The recorded values of the selected row. In a review without a dataset, all values are missing."""

    title: str
    #: The prefix of the names of this case's what-if fields, which no other row or dataset has.
    field_prefix: str
    sample: Rows
    offset_input: OffsetInput | None

    @property
    def offset_field(self) -> str:
        return f"{self.field_prefix}offset"

    @property
    def feature_prefix(self) -> str:
        return f"{self.field_prefix}feature."


class Scenario(NamedTuple):
    """The values from which a prediction is computed."""

    sample: Rows
    offset: Contribution | None
    #: False if the prediction needs an exposure or offset and there is no valid one.
    is_complete: bool
    #: A description of each value that differs from the recorded one, by feature name; "" is the offset.
    changes: dict[str, str]
    error_messages: list[str]


def _find_offset_input(context: RequestContext, row_index: int | None) -> OffsetInput | None:
    """Return the input for the exposure or offset of the row `row_index`, or None if predictions use neither."""
    score_cache, model = context.lookups.score_cache, context.model
    if score_cache is not None and row_index is not None:
        binding, value = score_cache.table.binding, extract_offset_value(score_cache.table, row_index)
        if value is not None:
            return OffsetInput(binding.exposure or binding.offset or "", value, binding.exposure is not None)
    if predicts_rate(model):
        return OffsetInput(model.exposure_name or "Exposure", 1.0, True)
    return OffsetInput("Offset", 0.0, False) if model.needs_init_score and model.n_outputs == 1 else None


def find_selected_case(context: RequestContext) -> Case | None:
    """Return the case that the card displays, or None if the list is empty."""
    score_cache, review_dataset = context.lookups.score_cache, context.lookups.dataset
    original = context.review.original
    if score_cache is None or review_dataset is None:
        sample = override_sample_values(original, None, {})
        return Case("A case of your own", "what_if.own.", sample, _find_offset_input(context, None))
    dataset, row_index = score_cache.table, get_case_page(context, score_cache).selected_row
    if row_index is None:
        return None
    return Case(
        f"Case {format_case_identifier(dataset, row_index)}",
        f"what_if.{review_dataset.id}.{dataset.binding.table_hash[:12]}.{row_index}.",
        extract_sample(dataset, row_index),
        _find_offset_input(context, row_index),
    )


def build_recorded_scenario(case: Case) -> Scenario:
    try:
        offset = build_offset_contribution(*case.offset_input) if case.offset_input else None
    except InputError as error:
        return Scenario(case.sample, None, False, {}, [str(error)])
    return Scenario(case.sample, offset, True, {}, [])


def _apply_entered_offset(context: RequestContext, case: Case, scenario: Scenario) -> Scenario:
    offset_input = case.offset_input
    if not offset_input or context.form.get_text(case.offset_field, offset_input.text) == offset_input.text:
        return scenario
    title = offset_input.title
    try:
        value = context.form.require_number(case.offset_field, title)
        offset = build_offset_contribution(title, value, offset_input.is_exposure)
    except InputError as error:
        return scenario._replace(is_complete=False, error_messages=[str(error)])
    change = f"{title}: {offset_input.text or 'missing'} → {offset.value}"
    return Scenario(scenario.sample, offset, True, {"": change}, [])


def parse_scenario(context: RequestContext, case: Case) -> Scenario:
    """Return the values of `case` with its what-if inputs applied. An invalid feature value is reported and ignored."""
    scenario = _apply_entered_offset(context, case, build_recorded_scenario(case))
    model, original, sample = context.model, context.review.original, case.sample
    recorded_texts = format_sample_values(sample)
    for name, text in context.form.get_texts(case.feature_prefix).items():
        if text == recorded_texts[name]:
            continue
        title = model.format_term_title([name])
        feature, value_text = original.get_feature(name), text
        titled_model = model if model.get_feature_terms(name) else original
        try:
            if feature.kind == "continuous" and not is_missing_token(text):
                allowed = get_feature_range(titled_model.get_feature(name))
                value_text = repr(
                    context.form.require_number(case.feature_prefix + name, title, allowed=allowed)
                )
            sample = override_sample_values(original, sample, {name: value_text})
        except InputError as error:
            scenario.error_messages.append(f"{error} It is left as it was.")
            continue
        before, after = (format_feature_value(titled_model, rows, name) for rows in (case.sample, sample))
        scenario.changes[name] = f"{title}: {before} → {after}"
    return scenario._replace(sample=sample)


def _list_input_features(context: RequestContext) -> list[str]:
    """Return the names of the original model's features, most important first."""
    original = context.review.original
    importances = {
        feature.name: sum(map(get_finite_importance, original.get_feature_terms(feature.name)))
        for feature in original.used_features
    }
    return sorted(importances, key=lambda name: -importances[name])


@registry.register_panel("what-if", "cases", slow=True)
def render_what_if_form(context: RequestContext) -> Any:
    """Render the inputs. The panel is slow so that it arrives with the card, and never shows another case."""
    if (case := find_selected_case(context)) is None:
        return None
    original, values, names = (
        context.review.original,
        format_sample_values(case.sample),
        _list_input_features(context),
    )
    page_size = _PAGE_SIZE - bool(case.offset_input)
    page_slice, pager_controls = paginate_items(context, "page.what_if", len(names), page_size)
    inputs = []
    if case.offset_input:
        inputs.append(
            build_text_input(context, case.offset_field, case.offset_input.title, case.offset_input.text)
        )
    for name in names[page_slice]:
        field_name, title, value = (
            case.feature_prefix + name,
            context.model.format_term_title([name]),
            values[name],
        )
        if original.get_feature(name).kind == "continuous":
            inputs.append(build_text_input(context, field_name, title, value, placeholder="missing"))
        else:
            labels = get_labels(context.model, name)
            options = {
                label: labels.get(label, label) for label in [*list_known_labels(original, name), value]
            } | {"": "(missing)"}
            inputs.append(build_dropdown(context, field_name, title, options, value))
    heading = html.Div([html.H2("What if…"), pager_controls], className="card-head")
    return [heading, html.Div(inputs, className="form")]


def _predict_scenario(context: RequestContext, scenario: Scenario) -> float | None:
    if not scenario.is_complete:
        return None
    model, positive_class = get_compared_models(context)[1], context.lookups.positive_class
    return float(
        compute_waterfall(model, scenario.sample, positive_class, scenario.offset, max_steps=0).totals[-1]
    )


@registry.register_panel("what-if-result", "cases", slow=True)
def render_what_if_result(context: RequestContext) -> Any:
    if (case := find_selected_case(context)) is None:
        return None
    scenario = parse_scenario(context, case)
    errors = [html.P(message, className="error-message") for message in scenario.error_messages]
    reset_button = build_button("Reset", build_command_attributes(reset_what_if, prefix=case.field_prefix))
    if not scenario.changes:
        hint = build_note("Change a value to see what the model would predict. Your table is not changed.")
        return [*errors, reset_button] if errors else hint
    before, after, change = format_prediction_pair(
        context.model,
        *(_predict_scenario(context, item) for item in (build_recorded_scenario(case), scenario)),
    )
    return [
        html.Div(
            [html.Div(["Before", html.B(before)]), "→", html.Div(["After", html.B(after)])],
            className="before-after",
        ),
        html.P(change) if change else None,
        *errors,
        *map(build_note, scenario.changes.values()),
        reset_button,
    ]


@registry.register_command("reset_what_if")
def reset_what_if(context: RequestContext, prefix: str) -> None:
    """Restore the recorded values of the case whose `field_prefix` is `prefix`."""
    context.form.clear_fields(prefix)
