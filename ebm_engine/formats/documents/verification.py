"""Verification that a file's history reproduces its model. The history is untrusted, so its cost is limited."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from ebm_engine.editing.changes import Change, apply_change
from ebm_engine.editing.history import Entry
from ebm_engine.errors import InputError
from ebm_engine.model import Model, Term
from ebm_engine.model.rebinning import MAX_TABLE_SIZE, compute_shared_levels, get_level_axis, rebin_table
from ebm_engine.model.spellings import get_active_spellings
from ebm_engine.model.validation import validate_axis, validate_model

#: The maximum count of numbers that a replay copies: a few seconds, or 30,000 edits of a default model's pairs.
MAX_REPLAY_COST = 2_000_000_000


def are_models_equivalent(first: Model, second: Model) -> bool:
    """Return whether the two models have the same features, bins and scores when written to a file."""

    def summarize_structure(model: Model) -> list[object]:
        return [
            (model.link, model.classes, model.needs_init_score, model.intercept.tolist()),
            [
                (feature.name, feature.kind, get_active_spellings(model, feature.name))
                for feature in model.features
            ],
            [term.features for term in model.terms],
        ]

    levels = compute_shared_levels(first)
    if summarize_structure(first) != summarize_structure(second) or levels != compute_shared_levels(second):
        return False

    def rebin_scores(term: Term) -> np.ndarray:
        axes = [get_level_axis(levels[name], len(term.axes)) for name in term.features]
        return rebin_table(term.scores, term.axes, axes)

    return all(
        map(np.array_equal, map(rebin_scores, first.terms), map(rebin_scores, second.terms), strict=True)
    )


def find_coarse_terms(model: Model) -> tuple[Term, ...]:
    """Return the terms of `model` whose bins are coarser than the bins with which a file would store them.

    In InterpretML's format, terms share the bins of a feature, so the writer refines these terms to the shared bins.
    """
    levels = compute_shared_levels(model)
    return tuple(
        term
        for term in model.terms
        if any(axis != get_level_axis(levels[axis.feature], len(term.axes)) for axis in term.axes)
    )


def _count_term_values(term: Term, shape: Sequence[int]) -> int:
    """Return the number of scores and bagged scores that `term` would have with `shape`."""
    return math.prod(shape) * term.scores.shape[-1] * (1 + (0 if term.bags is None else len(term.bags)))


def _apply_validated_change(model: Model, change: Change) -> tuple[Model, int]:
    """Validate `change`, apply it to `model`, and return `(changed_model, cost)`.

    `cost` estimates the work as a count of copied numbers. Table sizes are validated before any table is allocated.
    """
    model_with_new_terms = apply_change(model, replace(change, patches=())) if change.put_terms else model
    cost = 0
    for patch in change.patches:
        term = model_with_new_terms.get_term(patch.term)
        axes = patch.axes or term.axes
        if tuple(axis.feature for axis in axes) != term.features or patch.cells.shape != patch.scores.shape:
            raise InputError(f"a patch does not match the axes or shape of the term '{term.name}'")
        for axis in patch.axes or ():
            validate_axis(axis)
        cost += _count_term_values(term, [axis.size for axis in axes])
    unpatched_terms = set(model_with_new_terms.terms) - {
        model_with_new_terms.get_term(patch.term) for patch in change.patches
    }
    changes_axes = any(patch.axes for patch in change.patches)
    if (
        cost + changes_axes * sum(_count_term_values(term, term.shape) for term in unpatched_terms)
        > MAX_TABLE_SIZE
    ):
        raise InputError(f"the changed model exceeds the limit of {MAX_TABLE_SIZE:,} values")
    changed_model = apply_change(model, change)
    has_same_bag_count = changed_model.n_bags == model.n_bags
    validate_model(changed_model, set(changed_model.terms) - set(model.terms) if has_same_bag_count else None)
    # Validating a term or a feature takes as long as copying a few hundred numbers.
    return changed_model, cost + 300 * (len(changed_model.terms) + len(changed_model.features))


def verify_history(
    initial: Model, coarse_terms: Sequence[Term], entries: Sequence[Entry], model: Model
) -> Model | None:
    """Verify that applying the stored changes of `entries` to the original model reproduces `model` exactly.

    The original model is `initial`, the file's `initial_ebm`, with `coarse_terms` replacing the terms that the writer
    refined. Return the original model on success. Return None if the history is invalid, does not reproduce `model`,
    or costs more than `MAX_REPLAY_COST`.
    """
    try:
        original = _apply_validated_change(
            initial, Change(put_terms=tuple((0, term) for term in coarse_terms))
        )[0]
        current, last_id, total_cost = original, 0, 0
        for entry in entries:
            if not entry.parent == last_id < entry.id < 2**31:
                return None
            last_id = entry.id
            for change in entry.changes:
                current, cost = _apply_validated_change(current, change)
                total_cost += cost
                if total_cost > MAX_REPLAY_COST:
                    return None
        is_valid = (not coarse_terms or are_models_equivalent(original, initial)) and are_models_equivalent(
            current, model
        )
    except ValueError, TypeError, IndexError, AssertionError:
        return None
    return original if is_valid else None
