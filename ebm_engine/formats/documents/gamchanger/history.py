"""Conversion of GAM Changer's history steps to `Entry` objects. Each step stores all scores of one feature."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import groupby

import numpy as np
from msgspec import Struct, field

from ebm_engine.editing import Change, Region, SetValue
from ebm_engine.editing.changes import build_patches
from ebm_engine.editing.history import Entry, apply_entries
from ebm_engine.editing.selection import build_bin_range, describe_region
from ebm_engine.errors import InputError
from ebm_engine.formats.documents.gamchanger.model import build_continuous_bins, parse_padded_table
from ebm_engine.model import REAL, CategoricalAxis, ContinuousAxis, FloatArray, Model, Term
from ebm_engine.model.columns import format_label
from ebm_engine.model.rebinning import merge_axes, rebin_table, refine_term

AUTHOR = "GAM Changer"
_SUMMARY_TEMPLATES = {
    "move": "Shift {}",
    "increasing": "Make {} only rise",
    "decreasing": "Make {} only fall",
    "inplace-interpolate": "Interpolate {} between the ends",
    "inplace-regression": "Interpolate {} by a fitted line",
    "equal-interpolate": "Interpolate {} between the ends, in equal steps",
    "equal-regression": "Interpolate {} by a fitted line, in equal steps",
    "align": "Give {} one score",
    "merge": "Give {} one score",
    "delete": "Flatten {} to zero",
}


class _Point(Struct):
    x: float | str
    y: float
    next: int | str | None = field(default=None, name="rightPointID")


class _State(Struct, rename="camel"):
    point_data: dict[str, _Point]


class HistoryStep(Struct, rename="camel"):
    feature_name: str
    type: str
    state: _State
    #: Milliseconds since 1970.
    time: float
    description: str = ""


def _iterate_linked_points(points: dict[str, _Point], name: str) -> Iterator[_Point]:
    """Yield `points` from left to right, following their linked list."""
    remaining, key = dict(points), "0"
    while key != "None":
        if key not in remaining:
            raise InputError(f"in its history, the bins of '{name}' do not form a linked list")
        point = remaining.pop(key)
        yield point
        key = str(point.next)


def _compute_step_scores(step: HistoryStep, model: Model, term: Term) -> tuple[Term, FloatArray]:
    """Compute the scores that `term` has after `step`, and return `(refined_term, scores)`.

    A continuous term is refined to the union of its cuts and the cuts of `step`, and the scores use the refined
    bins. A categorical term is returned unchanged.
    """
    (axis,), points = term.axes, step.state.point_data
    if isinstance(axis, CategoricalAxis):
        scores = term.scores.copy()
        for point in points.values():
            if (bin_index := axis.find_bin(format_label(point.x))) == axis.size - 1:
                raise InputError(f"its history gives '{term.name}' a level '{point.x}' that the model lacks")
            scores[bin_index] = point.y
        return term, scores
    ordered_points = list(_iterate_linked_points(points, term.name))
    bins = build_continuous_bins(term.name, [point.x for point in ordered_points[1:]])
    step_scores = parse_padded_table(
        [point.y for point in ordered_points], [bins], f"the edited scores of '{term.name}'"
    )
    refined = refine_term(model, term, (merge_axes([axis, bins.axis]),))
    return refined, rebin_table(step_scores, [bins.axis], refined.axes)


def _build_region(term: Term, bin_indices: Sequence[int]) -> Region:
    """Build the `Region` that covers `bin_indices` of the main effect `term`.

    On a categorical axis, the region lists the categories of those bins. On a continuous axis, it is the range from
    the first of those bins to the last.
    """
    (axis,) = term.axes
    if isinstance(axis, ContinuousAxis):
        return build_bin_range(axis, bin_indices[0], bin_indices[-1])
    return Region(
        axis.feature,
        categories=tuple(label for bin_index in bin_indices for label in axis.slots[bin_index - 1]),
    )


def _convert_step_to_entry(step: HistoryStep, model: Model, entry_id: int) -> Entry:
    term = model.find_term([step.feature_name])
    if term is None:
        raise InputError(f"its history edits '{step.feature_name}', which has no main effect")
    refined, scores = _compute_step_scores(step, model, term)
    changed_bins = (np.flatnonzero(scores[REAL] != refined.scores[REAL]) + 1).tolist()
    # The file does not record the selection, so the step is stored as the scores that it set.
    runs = groupby(enumerate(changed_bins), lambda pair: (pair[1] - pair[0], float(scores[pair[1], 0])))
    edits = tuple(
        SetValue(
            term=term.features,
            where=(_build_region(refined, [bin_index for _, bin_index in run]),),
            value=value,
        )
        for (_, value), run in runs
    )
    scope = (
        describe_region(model, _build_region(refined, changed_bins)) if changed_bins else "no score changed"
    )
    summary = f"{_SUMMARY_TEMPLATES.get(step.type, 'Edit {}').format(term.name)} ({scope})"
    try:
        time = datetime.fromtimestamp(step.time // 1000, UTC)
    except (OverflowError, OSError, ValueError) as error:
        raise InputError(f"its history has an invalid timestamp, {step.time!r}") from error
    change = Change(build_patches(term, refined, scores))
    return Entry(entry_id, entry_id - 1, summary, step.description, AUTHOR, time, edits, (change,))


def read_history(steps: Sequence[HistoryStep], original: Model) -> tuple[Model, tuple[Entry, ...]]:
    """Apply `steps` to the model `original`, and return the edited model and one entry per step.

    A step of type "original" is not an edit, and is skipped.
    """
    model, entries = original, list[Entry]()
    for step in steps:
        if step.type != "original":
            entries.append(_convert_step_to_entry(step, model, len(entries) + 1))
            model = apply_entries(model, entries[-1:])
    return model, tuple(entries)
