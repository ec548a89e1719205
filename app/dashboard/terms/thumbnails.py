"""Term graphs as cached SVG thumbnails."""

from app.review import Review
from ebm_engine.figures.plot_data import PlotData
from ebm_engine.figures.svg import render_svg_data_url
from ebm_engine.figures.terms import build_term_figure


def _render_thumbnail_url(plot_data: PlotData, width: int) -> str:
    return render_svg_data_url(build_term_figure(plot_data), width)


def get_thumbnail_url(review: Review, plot_data: PlotData, width: int = 240) -> str:
    return review.function_cache(_render_thumbnail_url, plot_data, width, max_size=48)
