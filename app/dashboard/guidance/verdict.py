"""The verdict on the Overview tab, with its calibration plot."""

import base64
from typing import Any

from dash import html

from app.dashboard.components.widgets import build_note, build_row, build_upload_button
from app.dashboard.datasets.match_report import list_serious_problems
from app.dashboard.evaluation.active_subgroup import get_active_conditions, get_subgroup_predictions
from app.dashboard.framework.context import RequestContext
from app.review.usage import describe_dataset_usage
from ebm_engine.evaluation.datasets.predictions import Predictions, memoize_on_instance
from ebm_engine.evaluation.performance.event_counts import has_enough_events
from ebm_engine.evaluation.validation.verdict import (
    Verdict,
    VerdictSample,
    compute_verdict,
    describe_unmeasured_model,
)
from ebm_engine.figures.summaries import build_small_calibration_figure
from ebm_engine.figures.svg import render_svg


def list_verdict_samples(context: RequestContext) -> dict[str, VerdictSample]:
    """Return the active subgroup of each dataset that can be scored, by name. This may parse tables."""
    return {
        name: VerdictSample(
            name,
            get_subgroup_predictions(context, score_cache, context.model),
            describe_dataset_usage(context.review, score_cache),
            sum(
                problem.kind != "outcome_question"
                for problem in list_serious_problems(score_cache.table, context.model)
            ),
            score_cache.table.binding.is_threshold_proposed,
        )
        for name, score_cache in context.lookups.load_score_caches().items()
        if score_cache.table.sampling_question is None
    }


@memoize_on_instance
def _render_calibration_url(predictions: Predictions) -> str:
    svg = render_svg(build_small_calibration_figure(predictions), 230, 160, has_titles=True)
    return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()


def _render_sentences(verdict: Verdict, footer: Any) -> html.Div:
    headline, *details = verdict.sentences
    return html.Div(
        [
            html.H2(headline),
            html.P(" ".join(details)) if details else None,
            html.P(verdict.edit_effect, className="edit-effect") if verdict.edit_effect else None,
            html.P(" ".join(verdict.caveats), className="info-message") if verdict.caveats else None,
            footer,
        ]
    )


def render_verdict(context: RequestContext) -> list[Any]:
    """Render the verdict on the displayed dataset. It ignores any preview."""
    review, dataset, score_cache = context.review, context.lookups.dataset, context.lookups.score_cache
    samples = list_verdict_samples(context)
    sample = samples.pop(dataset.name, None) if dataset else None
    if sample is None or score_cache is None:
        reason = "a question about its table is open" if dataset else "there is no table to test it on"
        verdict = describe_unmeasured_model(context.model, context.lookups.prediction_name, reason)
        upload_button = build_upload_button("Attach a table of cases", f"reviews/{review.id}/table")
        return [_render_sentences(verdict, None if dataset else build_row(upload_button))]
    original = get_subgroup_predictions(context, score_cache, review.original) if review.entries else None
    verdict = review.function_cache(compute_verdict, sample, tuple(samples.values()), original, max_size=2)
    prefix = "For the subgroup only. " if get_active_conditions(context) else ""
    text = _render_sentences(verdict, build_note(prefix + verdict.source))
    if not has_enough_events(sample.predictions):
        return [text]
    image = html.Img(src=_render_calibration_url(sample.predictions), alt="Observed against predicted")
    return [text, html.Figure([image, html.Figcaption("Accurate predictions follow the dotted line.")])]
