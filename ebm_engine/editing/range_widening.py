"""Widening of a monotone edit's range until the scores of the two adjacent bins satisfy the edit's direction."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from msgspec.structs import replace

from ebm_engine.editing.anchors import find_anchors
from ebm_engine.editing.directions import iterate_directed_edits
from ebm_engine.editing.edits import Monotonize, MonotonizeFeature
from ebm_engine.editing.monotone import build_bin_path, build_contrasts
from ebm_engine.editing.resolution import list_output_indices
from ebm_engine.editing.selection import Region, build_bin_mask, build_region, insert_region_cuts, select_bins
from ebm_engine.model import Axis, CategoricalAxis, FloatArray, IndexArray, Model
from ebm_engine.model.rebinning import find_source_bins


class WidenedRange(NamedTuple):
    region: Region
    #: The direction in which `region` can be made monotone. It is "auto" only if it differs between classes.
    direction: Literal["up", "down", "auto"]


def find_widened_range(edit: Monotonize | MonotonizeFeature, model: Model) -> WidenedRange | None:
    """Find the smallest range that contains the range of `edit` and can be made monotone including its edges.

    Size is measured in bins. Return None if the range of `edit` needs no widening.
    """
    if isinstance(edit, MonotonizeFeature):
        region = edit.where
    else:
        region = next((item for item in edit.where if item.feature == (edit.along or edit.term[0])), None)
        # `iterate_directed_edits` resolves "auto" by applying the edit, which fails if the anchors' scores violate
        # the direction. Excluding the edges avoids that error.
        edit = replace(edit, include_edges=False) if edit.include_edges else edit
    if region is None:
        return None
    path = build_bin_path(model, region.feature)
    axis = insert_region_cuts(path.axis, region)
    bins = path.bins if axis == path.axis else np.arange(1, axis.size - 1)
    selected_indices = np.flatnonzero(build_bin_mask(axis, region)[bins])
    if not len(selected_indices):
        return None
    first, last = int(selected_indices[0]), int(selected_indices[-1])
    directed_edits = [
        item
        for item in iterate_directed_edits(edit, model)
        if isinstance(item, Monotonize | MonotonizeFeature)
    ]
    constraints = [list(_iterate_term_tables(item, model, axis, bins)) for item in directed_edits]
    upper_anchor_count = int(find_anchors(axis, region, bins)[last + 1 :].sum())
    start, stop = _find_narrowest_span(constraints, first, last + 1, upper_anchor_count)
    if stop - start == len(selected_indices):
        return None
    widened = build_region(axis, bins[start:stop])
    if not isinstance(axis, CategoricalAxis):
        low_source = region if start == first else widened
        high_source = region if stop == last + 1 else widened
        exact_bounds = (
            *(bound for bound in low_source.exact_bounds if bound == low_source.low),
            *(bound for bound in high_source.exact_bounds if bound == high_source.high),
        )
        widened = Region(region.feature, low_source.low, high_source.high, exact_bounds=exact_bounds)
    directions = {item.direction for item in directed_edits}
    return WidenedRange(
        replace(widened, missing=region.missing, unseen=region.unseen),
        directions.pop() if len(directions) == 1 else "auto",
    )


def _iterate_term_tables(
    edit: Monotonize | MonotonizeFeature, model: Model, axis: Axis, bins: IndexArray
) -> Iterator[FloatArray]:
    """Yield the scores along `bins` of each term that `edit` affects, with shape (n_bins, n_lines, n_contrasts).

    The scores are negated if necessary, so that `edit` requires their sum over the terms to increase along `bins`.
    """
    sign = -1 if (edit.direction == "down") != edit.is_complement else 1
    if isinstance(edit, MonotonizeFeature):
        contrast = build_contrasts(model, edit.class_label)
        values_by_term = [(term, term.scores @ contrast) for term in model.get_feature_terms(edit.feature)]
    else:
        other_regions = tuple(region for region in edit.where if region.feature != axis.feature)
        term, masks = select_bins(model, model.get_term(edit.term), other_regions)
        cells = term.scores[np.ix_(*masks)]
        effects = [
            edit.build_unit(model, index).compute_effects(cells) for index in list_output_indices(model, edit)
        ]
        values_by_term = [(term, np.stack(effects, axis=-1))]
    for term, values in values_by_term:
        term_bins = find_source_bins(term.get_axis(axis.feature), axis)[bins]
        table = np.moveaxis(values, term.features.index(axis.feature), 0)[term_bins]
        yield sign * table.reshape(len(bins), -1, values.shape[-1])


def _find_narrowest_span(
    constraints: list[list[FloatArray]], start: int, stop: int, upper_anchor_count: int
) -> tuple[int, int]:
    """Widen the bin slice `start:stop` as little as possible, so that its adjacent bins are in increasing order.

    Return the new `(start, stop)`. `constraints` holds the tables from `_iterate_term_tables`, one list per edit. A
    slice is valid if it reaches an end of the axis, or if the bin after it scores at least as high as the bin before
    it in the sum of every list. For a slice that ends at `stop`, this must hold for each of the `upper_anchor_count`
    bins that begin at `stop`.
    """
    bin_count = len(constraints[0][0])
    best_start, best_stop = (0, stop) if stop <= bin_count - start else (start, bin_count)
    for candidate_start in range(start, 0, -1):
        stop_limit = min(candidate_start + best_stop - best_start, bin_count)
        if stop_limit <= stop:
            break
        upper_bins = slice(stop, max(stop_limit, stop + upper_anchor_count))
        min_steps = [
            sum((table[upper_bins] - table[candidate_start - 1]).min(axis=1) for table in tables)
            for tables in constraints
        ]
        is_ordered = (np.array(min_steps) >= 0).all(axis=(0, 2))
        is_ordered[0] = is_ordered[:upper_anchor_count].all()
        if is_ordered[: stop_limit - stop].any():
            best_start, best_stop = candidate_start, stop + int(is_ordered.argmax())
    return best_start, best_stop
