"""A report's graphs, as inline SVG."""

from typing import NamedTuple

from markupsafe import Markup

from ebm_engine.editing import Region
from ebm_engine.editing.selection import describe_region
from ebm_engine.editing.units import get_unit_names
from ebm_engine.evaluation.model_diff import TermDiff
from ebm_engine.figures.model_diff import build_diff_plot_data
from ebm_engine.figures.plot_data import PlotData
from ebm_engine.figures.svg import render_svg
from ebm_engine.figures.terms import build_term_figure, find_default_slices
from ebm_engine.figures.theme import Figure
from ebm_engine.figures.units import Unit
from ebm_engine.formatting import format_percentage
from ebm_engine.model import Model, Term, TermKey

_WIDTH, _HEIGHT = 380, 210


class Graph(NamedTuple):
    title: str
    svg: Markup
    #: A description of what the graph omits.
    caption: str = ""
    features: TermKey = ()


def build_redacted_graph(title: str) -> Graph:
    """Return the placeholder for a term whose axes would disclose identifying values."""
    return Graph(title, Markup(), "The graph is omitted, because it would show identifying values.")


def choose_report_unit(model: Model, is_complement: bool = False) -> Unit:
    """Return the ratio unit if the link function of `model` supports it, otherwise the score unit.

    Ratios are preferred because more readers understand them than their logarithms.
    """
    return Unit(model, "ratio" if "ratio" in get_unit_names(model) else "score", is_complement=is_complement)


def render_svg_markup(figure: Figure, height: int = _HEIGHT) -> Markup:
    # The SVG renderer escapes all text, so the markup is safe.
    return Markup(render_svg(figure, _WIDTH, height, has_titles=True))


def _render_graph(plot_data: PlotData) -> Graph:
    model, sentences = plot_data.model, []
    if plot_data.slices:
        sentences.append(
            f"Shown for {'; '.join(describe_region(model, region) for region in plot_data.slices)}."
        )
    if model.n_outputs > 1:
        sentences.append(f"Class {model.get_class_title(str(plot_data.unit.class_label))}.")
    for scale in map(plot_data.build_scale, range(min(len(plot_data.key), 2))):
        if scale.hidden_fraction:
            hidden = format_percentage(scale.hidden_fraction)
            sentences.append(
                f"The axis of {scale.feature.title} leaves out a tail with {hidden} of the cases."
            )
    return Graph(
        model.format_term_title(plot_data.key),
        render_svg_markup(build_term_figure(plot_data)),
        " ".join(sentences),
        plot_data.key,
    )


def render_term_graph(model: Model, term: Term, is_complement: bool = False) -> Graph:
    """Render the graph of `term`. For a multiclass model, show the class with the largest mean absolute score."""
    output_index = int(term.compute_mean(abs(term.scores)).argmax())
    kind, slices = choose_report_unit(model).kind, find_default_slices(term)
    return _render_graph(
        PlotData(
            model,
            term.features,
            output=output_index,
            unit_kind=kind,
            slices=slices,
            is_complement=is_complement,
        )
    )


class DiffGraphRenderer(NamedTuple):
    """A renderer that overlays two versions of a term, labelled with `names`."""

    names: tuple[str, str]
    is_complement: bool = False

    def render_graph(self, term: TermDiff, selection: tuple[Region, ...] = ()) -> Graph:
        if term.is_redacted:
            return build_redacted_graph(term.title)
        plot_data = build_diff_plot_data(
            term, self.names, choose_report_unit(term.first).kind, self.is_complement
        )
        return _render_graph(plot_data._replace(selection=selection))
