"""The Recalibrate tool."""

from typing import Any

from app.dashboard.components.inputs import (
    build_dropdown,
    build_segmented_control,
    build_text_input,
    get_selected_option,
)
from app.dashboard.datasets.outcome_question import render_outcome_source
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.extensions import Tool
from app.dashboard.framework.number_range import OPEN_PERCENTAGE, POSITIVE, UNBOUNDED
from app.dashboard.framework.registry import Registry
from ebm_engine.editing import Recalibrate
from ebm_engine.editing.class_complement import restate_edit
from ebm_engine.editing.history import Proposal
from ebm_engine.evaluation.datasets.predictions import infer_task
from ebm_engine.evaluation.datasets.sampling_inference import is_offset_bound
from ebm_engine.evaluation.datasets.sampling_question import require_answer
from ebm_engine.evaluation.datasets.score_cache import ScoreCache
from ebm_engine.evaluation.performance import recalibration
from ebm_engine.evaluation.performance.formatting import has_probabilities

registry = Registry()


def get_recalibration_disabled_reason(context: RequestContext) -> str | None:
    if infer_task(context.model) == "scores":
        return "This model gives no predictions to recalibrate."
    score_cache = context.lookups.find_score_cache()
    if score_cache is not None and (question := score_cache.table.sampling_question):
        return f"First say which column of the table, if any, holds the {question.role}."
    return None


def _is_rate(context: RequestContext) -> bool:
    """Return whether the mean that the user enters is a rate per unit of exposure."""
    binding = context.lookups.binding
    has_offset = context.model.needs_init_score or bool(binding and is_offset_bound(binding))
    return has_offset and context.model.link_function.is_log


def _list_recalibration_targets(context: RequestContext) -> dict[str, str]:
    regression_label = "A rate" if _is_rate(context) else "A mean"
    manual_option = {"typed": "A prevalence" if has_probabilities(context.model) else regression_label}
    return ({"table": "The table"} if context.lookups.has_outcomes else {}) | manual_option


def _get_recalibrated_class(context: RequestContext) -> str | None:
    """Return the class whose prevalence the user enters, or None if the model has no classes.

    For a multiclass model without a table, the class comes from the tool's class dropdown.
    """
    classes = context.model.class_names
    if context.lookups.binding is None and context.model.n_outputs > 1:
        return get_selected_option(context, "tool.class", [context.lookups.positive_class, *classes])
    return context.lookups.positive_class or next(reversed(classes), None)


def _get_field_label(context: RequestContext, name: str) -> str:
    """Return the label of the input `tool.<name>`, where `name` is "trained" or "expected"."""
    quantity = (
        f"Prevalence (%) of {context.model.format_class(str(_get_recalibrated_class(context)))}"
        if has_probabilities(context.model)
        else "Mean outcome" + " per unit of exposure" * _is_rate(context)
    )
    return f"{quantity} in the training data" if name == "trained" else f"{quantity} where it will be used"


def _render_recalibration_options(context: RequestContext) -> list[Any]:
    targets = _list_recalibration_targets(context)
    inputs: list[Any] = (
        [build_segmented_control(context, "tool.aim", "Recalibrate to", targets, fullWidth=True)]
        if len(targets) > 1
        else []
    )
    if context.lookups.binding is None:
        if context.model.n_outputs > 1:
            classes = {name: context.model.get_class_title(name) for name in context.model.class_names}
            inputs.append(
                build_dropdown(context, "tool.class", "Class", classes, context.lookups.positive_class)
            )
        inputs.append(build_text_input(context, "tool.trained", _get_field_label(context, "trained")))
    if get_selected_option(context, "tool.aim", targets) == "typed":
        inputs.append(build_text_input(context, "tool.expected", _get_field_label(context, "expected")))
    else:
        inputs.append(render_outcome_source(context))
    return inputs


def _parse_mean(context: RequestContext, name: str) -> float:
    """Parse the mean outcome in the input `tool.<name>`, where `name` is "trained" or "expected".

    If the model predicts probabilities, the input is a prevalence in percent and is returned as a fraction.
    """
    field_name, label = f"tool.{name}", _get_field_label(context, name)
    if has_probabilities(context.model):
        return context.form.require_number(field_name, label, allowed=OPEN_PERCENTAGE) / 100
    allowed = POSITIVE if context.model.link_function.is_log else UNBOUNDED
    return context.form.require_number(field_name, label, allowed=allowed)


def _fit_to_table(context: RequestContext, score_cache: ScoreCache) -> Recalibrate:
    dataset = score_cache.table
    require_answer(dataset.sampling_question)
    if get_selected_option(context, "tool.aim", _list_recalibration_targets(context)) == "table":
        edit = recalibration.recalibrate_to_outcomes(
            score_cache.scored(context.model), dataset.binding.target
        )
    else:
        edit = recalibration.recalibrate_to_mean(
            context.lookups.get_predictions(score_cache, context.model), _parse_mean(context, "expected")
        )
    return recalibration.record_table(edit, dataset.binding)


def _propose_recalibration(context: RequestContext) -> Proposal:
    if context.lookups.score_cache is None:
        training_mean, target_mean = (_parse_mean(context, name) for name in ("trained", "expected"))
        edit = recalibration.recalibrate_from_prior(
            context.model, training_mean, target_mean, _get_recalibrated_class(context)
        )
    else:
        edit = _fit_to_table(context, context.lookups.score_cache)
    return context.service.preview_edits(
        context.review, [restate_edit(edit, context.lookups.unit.is_complement)]
    )


RECALIBRATE_TOOL = registry.add_tool(
    Tool(
        "recalibrate",
        "Recalibrate",
        "Move the baseline so that the mean prediction is right. No graph changes shape.",
        _propose_recalibration,
        _render_recalibration_options,
        get_recalibration_disabled_reason,
        spans_terms=True,
        class_dependent_fields=("tool.trained", "tool.expected"),
    )
)
