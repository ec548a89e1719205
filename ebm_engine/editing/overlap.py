"""Cell-by-cell comparison of versions of a term that may have different bins."""

from collections.abc import Sequence

from ebm_engine.model import FloatArray, Term
from ebm_engine.model.rebinning import merge_axes, rebin_table, transpose_term


def align_scores(terms: Sequence[Term]) -> list[FloatArray]:
    """Return the scores of `terms`, which are versions of one term, on the union of their axes."""
    terms = [transpose_term(term, terms[0].features) for term in terms]
    axes = [merge_axes(same_feature) for same_feature in zip(*(term.axes for term in terms), strict=True)]
    return [rebin_table(term.scores, term.axes, axes) for term in terms]


def has_overlapping_changes(versions: Sequence[Term | None]) -> bool:
    """Return whether two edits change a common cell. Adding or removing the term changes every cell.

    `versions` holds one term before and after the first edit, then before and after the second.
    """
    terms = [term for term in versions if term is not None]
    if len(terms) < len(versions):
        return True
    first_before, first_after, second_before, second_after = align_scores(terms)
    return bool(((first_before != first_after) & (second_before != second_after)).any())
