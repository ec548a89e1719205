"""The printable report of a review: one HTML file with no scripts, no external links and no data rows."""

from collections.abc import Mapping
from contextvars import ContextVar
from datetime import UTC, tzinfo

import jinja2

from app.report.figures import DiffGraphRenderer
from app.report.redacted_context import RedactedReportContext
from app.report.validation_charts import MIN_CURVE_ROWS
from ebm_engine.editing.history import get_current_time
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.drift.descriptions import describe_effect_size, format_score_shift
from ebm_engine.evaluation.model_diff import ModelDiff
from ebm_engine.evaluation.performance import formatting
from ebm_engine.evaluation.performance.metric_definitions import METRICS
from ebm_engine.formats.documents.document import Document
from ebm_engine.formatting import (
    format_count,
    format_number,
    format_percentage,
    format_timestamp,
    shorten_text_numbers,
)
from ebm_engine.model.descriptions import format_case_count, format_effect

#: The zone of the report being rendered. Imported macros cannot read template variables.
_TIME_ZONE: ContextVar[tzinfo] = ContextVar("time_zone")
_TEMPLATE_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader("app.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATE_ENVIRONMENT.filters |= {
    "format_count": format_count,
    "format_number": format_number,
    "format_time": lambda time: format_timestamp(time.astimezone(_TIME_ZONE.get())),
    "format_percentage": format_percentage,
    "shorten_numbers": shorten_text_numbers,
}
_TEMPLATE_ENVIRONMENT.globals |= {
    "format_case_count": format_case_count,
    "format_effect": format_effect,
    "format_prediction": formatting.format_prediction,
    "format_estimate": formatting.format_estimate,
    "format_metric": formatting.format_metric,
    "format_metric_value": formatting.format_metric_value,
    "format_score_shift": format_score_shift,
    "describe_effect_size": describe_effect_size,
    "has_probabilities": formatting.has_probabilities,
    "METRICS": METRICS,
    "MIN_CURVE_ROWS": MIN_CURVE_ROWS,
}


def report_page(
    document: Document,
    table: Dataset | Mapping[str, Dataset | None] | None = None,
    name: str = "",
    *,
    roles: Mapping[str, str] | None = None,
    impact_dataset: str | None = None,
    time_zone: tzinfo = UTC,
) -> str:
    """Render the report of a review as a self-contained HTML page.

    Parameters
    ----------
    document : Document
        The model with its history and notes, such as the result of `load_document`.
    table : Dataset or dict of str to Dataset, optional
        A table bound to `document.original`, or several by name, with None for one that cannot be read. Without a
        table the report has no metrics.
    name : str, default=""
        The name of the review, for the title.
    roles : dict of str to {"training", "validation", "monitoring"}, optional
        By dataset name. The default is "training" if the binding is `used_for_fitting`, and otherwise "validation".
    impact_dataset : str, optional
        The name of the dataset on which each edit is scored. By default, the first that has no pending question.
    time_zone : datetime.tzinfo, default=UTC
        The zone in which times are shown. The report names it.

    Returns
    -------
    str
        The HTML.
    """
    tables = {table.binding.table_name or "The table": table} if isinstance(table, Dataset) else table or {}
    context = RedactedReportContext(document, tables, roles or {}, impact_dataset)
    with _TIME_ZONE.set(time_zone):
        return _TEMPLATE_ENVIRONMENT.get_template("report.html").render(
            report=context, name=name, created_at=get_current_time(), time_zone=time_zone
        )


def render_diff_page(model_diff: ModelDiff, names: tuple[str, str]) -> str:
    """Render an HTML page that overlays the two versions of every term in which two models differ."""
    return _TEMPLATE_ENVIRONMENT.get_template("diff.html").render(
        model_diff=model_diff, names=names, renderer=DiffGraphRenderer(names)
    )
