"""The widened range of a rejected monotone edit is accepted, and no narrower one is."""

import itertools

import numpy as np
import pytest
from msgspec.structs import replace

from ebm_engine import editing as e
from ebm_engine.editing.monotone import build_bin_path
from ebm_engine.editing.range_widening import find_widened_range
from ebm_engine.editing.selection import build_bin_mask, build_region, insert_region_cuts
from ebm_engine.errors import InputError
from ebm_engine.model import REAL
from tests.support.documents import BINARY
from tests.support.factories import GRADES, generate_model


def build_edit(scope, region, **options):
    if scope == "feature":
        return e.MonotonizeFeature(feature=region.feature, where=region, **options)
    if scope == "pair":
        return e.Monotonize(term=("x", "y"), along="x", where=(region, e.Region("y", 4, 5)), **options)
    return e.Monotonize(term=(region.feature,), where=(region,), **options)


def is_accepted(model, edit):
    try:
        e.apply(model, edit)
    except InputError as error:
        if "Widen the selection" not in str(error):
            raise
        return False
    return True


@pytest.mark.parametrize("scope", ["feature", "main", "pair"])
@pytest.mark.parametrize("seed", range(4))
def test_widened_range_is_narrowest_accepted(seed, scope):
    model = generate_model(seed)
    cuts = model.get_term(("x", "y") if scope == "pair" else ("x",)).get_axis("x").cuts
    middle_cut = float(cuts[len(cuts) // 2])
    region = e.Region("x", middle_cut - 0.7, middle_cut + 0.6)
    axis = insert_region_cuts(build_bin_path(model, "x").axis, region)
    bins, selected_bins = np.arange(axis.size)[REAL], np.flatnonzero(build_bin_mask(axis, region))
    widened_count = 0
    for direction in ("up", "down"):
        options = {
            "direction": direction,
            "class_label": "b" if model.n_outputs > 1 else None,
            "is_complement": seed == BINARY,
        }
        edit = build_edit(scope, region, **options)
        widened = find_widened_range(edit, model)
        assert (widened is None) == is_accepted(model, edit)
        if widened is None:
            continue
        widened_count += 1
        assert widened.direction == direction
        assert is_accepted(model, build_edit(scope, widened.region, **options))
        mask = build_bin_mask(axis, widened.region)
        assert mask[selected_bins].all()
        for first, last in itertools.product(bins[bins <= selected_bins[0]], bins[bins >= selected_bins[-1]]):
            if last - first + 1 < mask.sum():
                narrower_region = build_region(axis, [first, last])
                assert not is_accepted(model, build_edit(scope, narrower_region, **options))
    assert widened_count


def test_widened_range_supports_ordinal_feature():
    model = generate_model(BINARY)
    edit = build_edit("main", e.Region("grade", categories=(GRADES[1],)), direction="up")
    (rejected_edit,) = (
        candidate
        for candidate in (edit, replace(edit, direction="down"))
        if not is_accepted(model, candidate)
    )
    region = find_widened_range(rejected_edit, model).region
    assert GRADES[1] in region.categories
    assert len(region.categories) == 2
    assert is_accepted(model, replace(rejected_edit, where=(region,)))
