"""The controls that choose the decimal separator of an ambiguous column, where "2.174" could also mean 2174."""

from typing import Any

from dash import html

from app.dashboard.components.dialog import open_dialog
from app.dashboard.components.inputs import build_dropdown
from app.dashboard.components.widgets import build_button, build_command_attributes
from app.dashboard.framework.context import RequestContext
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.formatting import format_list
from ebm_engine.model.text_values.normalization import normalize_number
from ebm_engine.parsing.mismatches import Mismatch


def render_separator_dropdown(context: RequestContext, dataset: Dataset, mismatch: Mismatch) -> Any:
    """Render a dropdown for choosing the decimal separator of the column in `mismatch`.

    Return None if `mismatch` does not concern a decimal separator.
    """
    if (
        mismatch.column is None
        or not mismatch.examples
        or mismatch.kind not in ("ambiguous_separator", "number_format")
    ):
        return None
    example = mismatch.examples[0]
    options = {separator: f"{example} is {normalize_number(example, separator)}" for separator in (".", ",")}
    return build_dropdown(
        context,
        f"binding.decimal.{mismatch.column}",
        f"Decimal separator of {mismatch.column}",
        options,
        dataset.binding.decimal_separators.get(mismatch.column),
        False,
        w=180,
        placeholder="Choose a reading",
    )


def render_ambiguity_warning(dataset: Dataset) -> Any:
    """Render the warning shown beside predictions while a column has ambiguous numbers, else return None."""
    if not dataset.ambiguities:
        return None
    columns = format_list(mismatch.column for mismatch in dataset.ambiguities)
    return html.P(
        [
            f"The numbers in {columns} have two readings, and are not used until that is resolved. ",
            build_button("Resolve", build_command_attributes(open_dialog, name="table"), "link"),
        ],
        className="error-message",
    )
