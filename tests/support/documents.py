"""Documents with a history, made without a store."""

from ebm_engine.editing.history import apply_entries, entry_for, propose
from ebm_engine.editing.revert import propose_revert
from ebm_engine.formats.documents.document import Document

REGRESSION, POISSON, BINARY, MULTICLASS = range(4)


def build_edited_document(original, *steps, notes=()):
    """Build a document by applying `steps`. A step is an edit, a list of edits, or the id of an entry to revert."""
    model, entries = original, []
    for entry_id, step in enumerate(steps, 1):
        if isinstance(step, int):
            proposal = propose_revert(original, entries, step)
        else:
            proposal = propose(model, step if isinstance(step, list) else [step], original)
        entries.append(
            entry_for(proposal, entry_id, entry_id - 1, f"author {entry_id}", f"reason {entry_id}")
        )
        model = apply_entries(model, entries[-1:])
    return Document(model, original, tuple(entries), notes=tuple(notes))
