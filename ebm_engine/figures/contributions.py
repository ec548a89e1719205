"""The bar chart of one row's term contributions."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ebm_engine.evaluation.explanations.local import Contribution, Explanation
from ebm_engine.figures import theme
from ebm_engine.figures.charts import assign_colours, build_chart, build_message_figure
from ebm_engine.figures.theme import Figure, build_axis_layout, escape_text, serialize_values, truncate_middle


def _format_bar_label(contribution: Contribution) -> str:
    """Format the title and the feature values of `contribution` as a bar label.

    Each value is truncated separately, because truncating the joined text could turn "62.8, 97" into the misleading
    "…2.8, 97".
    """
    return (
        f"{escape_text(contribution.title, 22)} = "
        f"{', '.join(escape_text(value, 14) for value in contribution.value.split(', '))}"
    )


def build_contributions_figure(
    versions: Mapping[str, Explanation], by_feature: bool = False, max_count: int = 15, axis_title: str = ""
) -> Figure:
    """Plot the contributions to one row's score as bars, with one series for each model version in `versions`.

    There is a bar per term, or per feature if `by_feature` is True. Error bars show the standard deviation between
    bags. The figure shows the `max_count` largest contributions and up to `max_count` that differ most between
    versions; the others, except an exposure or offset, are summed into one bar. The layout's height depends on the
    number of bars.
    """
    contributions_by_version = {
        name: {
            contribution.key: contribution
            for contribution in (explanation.features if by_feature else explanation.terms)
        }
        for name, explanation in versions.items()
    }
    latest = {
        key: contribution
        for contributions in contributions_by_version.values()
        for key, contribution in contributions.items()
    }
    if not latest:
        return build_message_figure("This model has no terms.")
    scores = np.array(
        [
            [contributions[key].score if key in contributions else 0.0 for key in latest]
            for contributions in contributions_by_version.values()
        ]
    )
    scores = np.nan_to_num(scores, posinf=0.0, neginf=0.0)
    magnitude_order = np.argsort(-np.abs(scores).max(axis=0), kind="stable")
    changes = np.ptp(scores, axis=0)
    changed = [index for index in np.argsort(-changes)[:max_count] if changes[index] > 1e-12]
    offset_indices = [index for index, key in enumerate(latest) if not key]
    is_visible = np.isin(magnitude_order, [*magnitude_order[:max_count], *changed, *offset_indices])
    visible_indices, hidden_indices, keys = (
        magnitude_order[is_visible],
        magnitude_order[~is_visible],
        list(latest),
    )
    labels = [_format_bar_label(latest[keys[term_index]]) for term_index in visible_indices]
    labels += [f"{len(hidden_indices):,} more, together"] * bool(len(hidden_indices))
    traces = []
    for (name, colour), contributions, values in zip(
        assign_colours(versions), contributions_by_version.values(), scores, strict=True
    ):
        deviations = [
            contributions[keys[term_index]].standard_deviation if keys[term_index] in contributions else None
            for term_index in visible_indices
        ]
        traces.append(
            {
                "type": "bar",
                "orientation": "h",
                "name": escape_text(name),
                "x": serialize_values(
                    [*values[visible_indices], values[hidden_indices].sum()][: len(labels)]
                ),
                "y": list(range(len(labels))),
                "marker": {"color": colour},
                "error_x": {
                    "array": serialize_values(np.array(deviations, dtype=float)),
                    "color": theme.TEXT,
                    "thickness": 1,
                    "width": 0,
                },
                "customdata": labels,
                "hovertemplate": "%{customdata}<br>%{x:+.4~g}",
            }
        )
    ticks: dict[str, Any] = {"tickvals": list(range(len(labels))), "ticktext": labels, "ticklabelstandoff": 6}
    return build_chart(
        traces,
        legend_rows=int(len(versions) > 1),
        left_margin=16 + round(6.6 * max(map(len, labels))),
        xaxis=build_axis_layout(
            truncate_middle(axis_title, 30) or "Contribution", zeroline=True, exponentformat="e"
        ),
        yaxis=build_axis_layout(range=[len(labels) - 0.5, -0.5], showgrid=False, **ticks),
        height=90 + len(labels) * (14 + 7 * len(versions)),
        bargap=0.25,
        showlegend=len(versions) > 1,
    )
