"""Resolving the automatic direction of a monotone edit."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from msgspec.structs import replace

from ebm_engine.editing.edits import Edit, Monotonize, MonotonizeFeature
from ebm_engine.editing.monotone import build_bin_path, build_contrasts, resolve_direction
from ebm_engine.editing.resolution import apply
from ebm_engine.errors import InputError
from ebm_engine.model import Model


def iterate_directed_edits(edit: Edit, model: Model) -> Iterator[Edit]:
    """Yield `edit` with the direction "auto" replaced by the "up" or "down" that it resolves to on `model`.

    The yielded edit therefore has the same direction when it is replayed on another model. A `Monotonize` of all
    classes yields one edit per class, and keeps "auto" if its result does not identify one direction. Any other edit
    is yielded unchanged.
    """
    if isinstance(edit, MonotonizeFeature) and edit.direction == "auto":
        path = build_bin_path(model, edit.feature, edit.where, edit.include_edges)
        contrast = build_contrasts(model, edit.class_label) * (-1 if edit.is_complement else 1)
        yield replace(edit, direction=resolve_direction(path, contrast, "auto")[0])
    elif isinstance(edit, Monotonize) and edit.direction == "auto":
        is_for_all_classes = edit.class_label is None and model.n_outputs > 1
        for label in model.classes or () if is_for_all_classes else [edit.class_label]:
            auto_edit, matching_edits = replace(edit, class_label=label), []
            expected = apply(model, auto_edit).get_term(edit.term).scores
            for candidate in (replace(auto_edit, direction="up"), replace(auto_edit, direction="down")):
                # The anchors of a range can exclude one direction.
                with suppress(InputError):
                    if np.array_equal(apply(model, candidate).get_term(edit.term).scores, expected):
                        matching_edits.append(candidate)
            yield matching_edits[0] if len(matching_edits) == 1 else auto_edit
    else:
        yield edit
