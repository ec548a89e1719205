"""Plot data that compares one term of two models."""

from ebm_engine.editing.units import UnitKind
from ebm_engine.evaluation.model_diff import TermDiff
from ebm_engine.figures.plot_data import PlotData
from ebm_engine.figures.theme import escape_text


def build_diff_plot_data(
    term: TermDiff, names: tuple[str, str], unit_kind: UnitKind = "score", is_complement: bool = False
) -> PlotData:
    """Build the plot data that compares the two models of `term`, with `names` as their legend labels.

    The first model is drawn in grey and the second in colour. The axes show their full range if the largest
    difference would otherwise be hidden.
    """
    plot_data = PlotData(
        term.second,
        term.key,
        original=term.first,
        output=term.output_index,
        unit_kind=unit_kind,
        is_complement=is_complement,
        slices=term.where[2:],
        names=(escape_text(names[0], 40), escape_text(names[1], 40), ""),
    )
    for axis_index, region in enumerate(term.where[:2]):
        low, high = plot_data.build_scale(axis_index).values[[0, -1]]
        if (region.low is not None and region.low >= high) or (
            region.high is not None and region.high <= low
        ):
            return plot_data._replace(span="full")
    return plot_data
