"""The pictures on a finding's card, as cached SVG."""

from typing import Any

from dash import html

from app.dashboard.evaluation.distributions import load_drift_sources
from app.dashboard.framework.context import RequestContext
from app.dashboard.terms.thumbnails import get_thumbnail_url
from ebm_engine.editing.history import Proposal
from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.drift.feature_drift import measure_drift
from ebm_engine.evaluation.findings import Finding
from ebm_engine.figures.plot_data import PlotData
from ebm_engine.figures.summaries import build_drift_figure
from ebm_engine.figures.svg import render_svg_data_url
from ebm_engine.model import Model

_PICTURE_WIDTH = 190
_CACHE_SIZE = 12


def _render_picture(url: str, caption: str, description: str) -> html.Figure:
    return html.Figure([html.Figcaption(caption), html.Img(src=url, alt=description)])


def _render_drift_url(model: Model, dataset: Dataset, reference: Dataset | None, feature: str) -> str:
    drift = next(
        item for item in measure_drift(model, dataset, reference).features if item.feature == feature
    )
    return render_svg_data_url(build_drift_figure(drift), 2 * _PICTURE_WIDTH)


def _render_drift_picture(context: RequestContext, finding: Finding) -> html.Figure:
    sources = load_drift_sources(context)
    dataset = next(item for item in sources.datasets if item.binding.table_name == finding.dataset_name)
    arguments = context.model, dataset, sources.get_reference(dataset), finding.features[0]
    url = context.review.function_cache(_render_drift_url, *arguments, max_size=_CACHE_SIZE)
    caption = f"Share of cases in training (grey) and in {finding.dataset_name} (blue)"
    return _render_picture(url, caption, "The two distributions")


def _create_fix_entry(*_key: object) -> dict[str, Proposal | None]:
    return {}


def _preview_fix(context: RequestContext, finding: Finding) -> Proposal | None:
    """Return the proposal of the suggested fix, or None if it cannot be applied.

    The service caches only a few previews, and those belong to the editor.
    """
    entry = context.review.function_cache(
        _create_fix_entry, context.model, finding.edits, max_size=_CACHE_SIZE
    )
    if not entry:
        try:
            entry["proposal"] = context.service.preview_edits(context.review, finding.edits)
        except InputError:
            entry["proposal"] = None
    return entry["proposal"]


def render_finding_pictures(context: RequestContext, finding: Finding) -> list[Any]:
    """Render the graph of `finding` with its range marked, and the graph before and after its suggested fix."""
    if finding.kind == "drift":
        return [_render_drift_picture(context, finding)]
    model, unit = context.model, context.lookups.unit
    has_class = model.n_outputs > 1 and finding.class_label is not None
    plot_data = PlotData(
        model,
        finding.term,
        output=model.class_names.index(str(finding.class_label))
        if has_class
        else context.lookups.output_index,
        unit_kind=unit.kind,
        is_complement=unit.is_complement,
        selection=finding.where,
    )
    proposal = _preview_fix(context, finding) if finding.edits else None

    def render_graph(data: PlotData, caption: str, description: str, width: int) -> html.Figure:
        return _render_picture(get_thumbnail_url(context.review, data, width), caption, description)

    description = "The graph, with the place marked"
    if proposal is None:
        return [render_graph(plot_data, "Now", description, 2 * _PICTURE_WIDTH)]
    if len(finding.term) > 1:
        paired_data = plot_data._replace(preview=proposal.result, names=("Original", "Now", "With the fix"))
        return [render_graph(paired_data, "Red raises, blue lowers", proposal.summary, 2 * _PICTURE_WIDTH)]
    fixed_data = plot_data._replace(model=proposal.result, original=model)
    return [
        render_graph(plot_data, "Now", description, _PICTURE_WIDTH),
        render_graph(fixed_data, "With the fix (before in grey)", proposal.summary, _PICTURE_WIDTH),
    ]
