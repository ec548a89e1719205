"""The decision threshold in the header, and the command that confirms a proposed one."""

from typing import Any

from dash import html
from msgspec.structs import replace

from app.dashboard.components.explanations import build_explained_label
from app.dashboard.components.widgets import build_button, build_command_attributes
from app.dashboard.datasets.binding import build_threshold_input
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.registry import Registry
from ebm_engine.evaluation.performance.formatting import has_probabilities

registry = Registry()


def build_confirmation_button(label: str, css_class: str = "") -> html.Button:
    return build_button(
        label,
        build_command_attributes(confirm_threshold),
        css_class,
        title="Proposed from how common the outcome is. Click to confirm it, or type your own.",
    )


@registry.register_panel("threshold")
def render_header_threshold(context: RequestContext) -> list[Any] | None:
    """Render the threshold of a classifier, or of a regressor for which one was set."""
    settings = context.review.class_settings
    if settings.threshold is None or context.model.is_classifier != has_probabilities(context.model):
        return None
    return [
        build_explained_label("Threshold"),
        build_confirmation_button("proposed: confirm", "link") if settings.is_threshold_proposed else None,
        build_threshold_input(
            context,
            "binding.header.threshold",
            shows_label=False,
            w=62,
            rightSection="%" if context.model.is_classifier else None,
            rightSectionWidth=20,
        ),
    ]


@registry.register_command("confirm_threshold")
def confirm_threshold(context: RequestContext) -> None:
    settings = context.review.class_settings
    if settings.is_threshold_proposed:
        confirmed_settings = replace(settings, is_threshold_proposed=False)
        context.write_settings(context.service.update_class_settings, confirmed_settings)
    context.show_notice("The threshold is confirmed.")
