"""The directions that a history of edits has imposed on features."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from ebm_engine.editing.directions import iterate_directed_edits
from ebm_engine.editing.edits import Monotonize, MonotonizeFeature
from ebm_engine.editing.history import Entry, apply_entries
from ebm_engine.editing.monotone_defaults import convert_direction
from ebm_engine.editing.revert import find_reverted_ids
from ebm_engine.errors import InputError
from ebm_engine.model import Model


def collect_monotone_constraints(original: Model, entries: Sequence[Entry]) -> dict[MonotonizeFeature, int]:
    """Collect the monotonicity constraints that the active edits in `entries` impose on features.

    Each key of the result is a constraint, expressed as a `MonotonizeFeature`, and its value is the id of the last
    entry that imposes it. A `Monotonize` counts only if it edits a main effect. Directions refer to the stored
    scores, regardless of the class for which the edit was made.
    """
    inactive_ids, constraints = find_reverted_ids(entries), dict[MonotonizeFeature, int]()
    before, n_replayed = original, 0
    for index, entry in enumerate(entries):
        monotone_edits = [
            monotone_edit
            for monotone_edit in entry.edits
            if isinstance(monotone_edit, Monotonize | MonotonizeFeature)
        ]
        if entry.id in inactive_ids:
            continue
        # Only direction "auto" needs the model before this entry.
        if any(monotone_edit.direction == "auto" for monotone_edit in monotone_edits):
            before, n_replayed = apply_entries(before, entries[n_replayed:index]), index
        with suppress(InputError):
            for edit in (
                directed_edit
                for monotone_edit in monotone_edits
                for directed_edit in iterate_directed_edits(monotone_edit, before)
            ):
                if isinstance(edit, Monotonize) and len(edit.term) == 1:
                    where, label = edit.where[0] if edit.where else None, edit.class_label
                    edit = MonotonizeFeature(
                        feature=edit.term[0],
                        direction=edit.direction,
                        where=where,
                        class_label=label,
                        include_edges=edit.include_edges,
                        is_complement=edit.is_complement,
                    )
                if isinstance(edit, MonotonizeFeature):
                    direction = convert_direction(edit.direction, edit.is_complement)
                    constraints[replace(edit, direction=direction, is_complement=False)] = entry.id
    return constraints
