"""The card of the selected case: its prediction, and the waterfall that explains it."""

from typing import Any

import numpy as np
from dash import html

from app.dashboard.cases.listing import get_version_names, has_two_versions
from app.dashboard.cases.what_if import (
    Case,
    Scenario,
    build_recorded_scenario,
    find_selected_case,
    parse_scenario,
)
from app.dashboard.components.inputs import build_segmented_control, get_selected_option
from app.dashboard.components.widgets import build_card, build_command_attributes, build_note, build_row
from app.dashboard.evaluation.impact import get_compared_models
from app.dashboard.framework.commands import set_field
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.registry import Registry
from app.dashboard.terms.navigation import open_term
from ebm_engine.evaluation.explanations.local import explain_sample
from ebm_engine.evaluation.explanations.waterfall import (
    WaterfallStep,
    compute_axis_fractions,
    compute_waterfall,
    format_waterfall_totals,
)
from ebm_engine.evaluation.performance.formatting import format_prediction
from ebm_engine.model import Model

registry = Registry()

_GROUPINGS = {"term": "By graph", "feature": "By feature"}
_STEP_COUNT_FIELD = "waterfall_steps"
_DEFAULT_STEP_COUNT, _STEP_COUNT_MULTIPLIER = 7, 5
_MAX_LISTED_CLASSES = 5


def _render_line(
    label: str, change: str, total: str, start: float, end: float, css_class: str, action: dict[str, Any]
) -> Any:
    """Render one line, whose bar spans the axis fractions `start` to `end`. With an `action` it is a button."""
    style = {"--low": f"{min(start, end):.2%}", "--high": f"{max(start, end):.2%}", "--end": f"{end:.2%}"}
    children = [html.Span(label), html.I(), html.Span(change), html.Span(total)]
    props: dict[str, Any] = {"className": f"step {css_class}", "style": style}
    return html.Button(children, type="button", **props, **action) if action else html.Div(children, **props)


def _build_step_action(model: Model, step: WaterfallStep, step_count: int) -> dict[str, Any]:
    if step.key is None:
        value = str(step_count * _STEP_COUNT_MULTIPLIER)
        return build_command_attributes(set_field, name=_STEP_COUNT_FIELD, value=value) | {
            "title": "Show them"
        }
    if not step.key:
        return {}
    # A feature without a main effect leads to one of its interactions.
    term = model.find_term(step.key) or model.get_feature_terms(step.key[0])[0]
    return build_command_attributes(open_term, term=term.features) | {"title": "Open its graph"}


def _render_waterfall(context: RequestContext, case: Case, scenario: Scenario) -> Any:
    model = get_compared_models(context)[1]
    step_count = int(context.form.get_text(_STEP_COUNT_FIELD) or _DEFAULT_STEP_COUNT)
    steps, totals = compute_waterfall(
        model,
        scenario.sample,
        context.lookups.positive_class,
        scenario.offset,
        by_feature=get_selected_option(context, "contributions", _GROUPINGS) == "feature",
        max_steps=step_count,
    )
    if not np.isfinite(totals).all():
        return build_note("This prediction cannot be shown as steps, because some of them are infinite.")
    texts, fractions = format_waterfall_totals(model, totals), compute_axis_fractions(totals)
    is_rate = case.offset_input is not None and case.offset_input.is_exposure
    baseline_label = "Baseline, per unit of exposure" if is_rate else "Baseline, before any value is known"
    lines = [_render_line(baseline_label, "", texts.totals[0], fractions[0], fractions[0], "total", {})]
    for index, (step, change) in enumerate(zip(steps, texts.changes, strict=True)):
        css_classes = [{"+": "increase", "-": "decrease"}.get(change[0], "")]
        if step.key is None:
            css_classes.append("pooled")
        elif scenario.changes.keys() & (step.key or {""}):
            css_classes.append("changed")
        action = _build_step_action(model, step, step_count)
        start, end = fractions[index : index + 2]
        lines.append(
            _render_line(
                step.label, change, texts.totals[index + 1], start, end, " ".join(css_classes), action
            )
        )
    final_label = "With your values" if scenario.changes else "Prediction"
    lines.append(_render_line(final_label, "", texts.totals[-1], fractions[-1], fractions[-1], "total", {}))
    if step_count > _DEFAULT_STEP_COUNT:
        action = build_command_attributes(set_field, name=_STEP_COUNT_FIELD, value="")
        lines.append(html.Button("Show fewer", className="button link", type="button", **action))
    return html.Div(lines, className="waterfall")


def _render_summary(context: RequestContext, recorded: Scenario) -> list[Any]:
    """Render the predictions for the recorded values, which are those that the list shows."""
    models = dict(zip(get_version_names(context), get_compared_models(context), strict=True))
    if not has_two_versions(context):
        models = {"Prediction": context.model}
    explanations = {
        name: explain_sample(model, recorded.sample, context.lookups.positive_class, recorded.offset)
        for name, model in models.items()
    }
    parts: list[Any] = [
        html.Span([name, html.B(format_prediction(context.model, explanation.prediction))])
        for name, explanation in explanations.items()
    ]
    latest = next(reversed(explanations.values()))
    bounds = [format_prediction(context.model, bound) for bound in latest.prediction_range or ()]
    if len(set(bounds)) == 2:
        hint = "One standard deviation either way, between the models that were averaged in training"
        parts.append(html.Span(f"varied from {bounds[0]} to {bounds[1]} in training", title=hint))
    summary = [build_row(*parts, css_class="case-summary")]
    if context.model.n_outputs == 1:
        return summary
    top_classes = sorted(latest.probabilities.items(), key=lambda item: -item[1])[:_MAX_LISTED_CLASSES]
    text = " · ".join(
        f"{context.model.format_class(label)}: {probability:.1%}" for label, probability in top_classes
    )
    return [*summary, build_note(f"Likeliest: {text}")]


@registry.register_panel("case-detail", "cases", slow=True)
def render_case_card(context: RequestContext) -> Any:
    if (case := find_selected_case(context)) is None:
        return None
    model, recorded, scenario = context.model, build_recorded_scenario(case), parse_scenario(context, case)
    has_interactions = any(len(term.features) > 1 for term in model.terms)
    return build_card(
        case.title + f": {context.lookups.prediction_name}" * model.is_classifier,
        *(_render_summary(context, recorded) if recorded.is_complete else ()),
        _render_waterfall(context, case, scenario)
        if scenario.is_complete
        else build_note(scenario.error_messages[0]),
        actions=[build_segmented_control(context, "contributions", "Steps", _GROUPINGS)] * has_interactions,
    )
