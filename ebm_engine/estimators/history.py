"""The estimators' edit history.

The history uses the dashboard's format, so a review can be started in Python and continued in the dashboard, or the
reverse.
"""

import warnings
from collections.abc import Callable
from typing import Self

from msgspec.structs import replace

from ebm_engine.editing import Edit
from ebm_engine.editing.history import Entry, Proposal
from ebm_engine.editing.monotone_defaults import prepare_edits
from ebm_engine.editing.restore import propose_in_history
from ebm_engine.editing.revert import get_revert_targets, propose_revert
from ebm_engine.estimators.attributes import FittedAttributes
from ebm_engine.estimators.docstrings import fill_docstring
from ebm_engine.evaluation.notes import standing
from ebm_engine.formats.documents.document import Document, append_proposal, mark_history_unverified
from ebm_engine.formats.documents.verification import are_models_equivalent


class HistoryMethods(FittedAttributes):
    _history: Document
    #: Whether every entry comes from a method that InterpretML also has, such as `scale`.
    _has_only_interpretml_edits = False

    def _is_reviewed(self, document: Document) -> bool:
        """Return whether `document` contains review data, which exports then include by default.

        Review data is a note, an unverified history, or an entry from a method that InterpretML does not have.
        """
        has_review_entries = document.entries and not self._has_only_interpretml_edits
        return bool(has_review_entries or document.notes or document.unverified)

    def to_document(self) -> Document:
        """Convert the estimator to the value that exports, reports and replays take.

        Returns
        -------
        Document
            The current model, with its history and review notes.
        """
        model = self.to_model()
        history = getattr(self, "_history", Document(model, model))
        if not history.entries:
            return replace(history, model=model, original=model)
        if not are_models_equivalent(history.model, model):
            # The attributes were modified directly, so the entries no longer produce the model.
            retained = mark_history_unverified(history) if self._is_reviewed(history) else history
            return replace(retained, model=model, original=model, entries=())
        # The attributes refine terms to shared bins, but the entries' cell indices refer to each term's own bins.
        # Where the axes differ, use the term from the history.
        terms = (
            current_term if current_term.axes == history_term.axes else history_term
            for current_term, history_term in zip(model.terms, history.model.terms, strict=True)
        )
        return replace(history, model=replace(model, terms=tuple(terms)))

    def _commit_proposal(
        self, build_proposal: Callable[[Document], Proposal], reason: str, author: str
    ) -> Self:
        """Apply the proposal that `build_proposal` returns, and append a history entry with `reason` and `author`.

        An empty proposal leaves the estimator unchanged.
        """
        document = self.to_document()
        proposal = build_proposal(document)
        if proposal.is_empty:
            return self
        # An entry whose author or reason is not a string could not be decoded from a file or a pickle.
        history = append_proposal(document, proposal, str(author or ""), str(reason or ""))
        self._set_model(proposal.result, previous=document.model)
        self._history = history
        self._has_only_interpretml_edits = False
        return self

    def _apply_interpretml_edits(self, *edits: Edit) -> Self:
        """Apply `edits` on behalf of a method that InterpretML also has, such as `scale`.

        The edits are added to the history. A history that consists only of such edits is omitted from model files by
        default.
        """
        has_only_interpretml_edits = self._has_only_interpretml_edits or not self.history()
        self.edit(*edits)
        self._has_only_interpretml_edits = has_only_interpretml_edits
        return self

    @fill_docstring()
    def edit(self, *edits: Edit, reason: str = "", author: str = "") -> Self:
        """Apply edits atomically, as one history entry.

        A `Restore` also reverts the fits that depend on the restored scores, with a warning.

        Parameters
        ----------
        *edits : Edit
            Edits from `ebm_engine.editing`, applied in order.
        $reason_and_author

        $returns_self
        """

        def propose_edits(document: Document) -> Proposal:
            model, original = document.model, document.original
            expectations = standing(document.notes, model).expectations
            prepared_edits = prepare_edits(edits, model, original, expectations)
            proposal = propose_in_history(model, prepared_edits, original, document.entries)
            if fit_ids := get_revert_targets(proposal):
                warnings.warn(
                    f"Restore also reverts the dependent fits with ids {fit_ids}; "
                    "call refit or recalibrate again to redo them.",
                    stacklevel=4,
                )
            return proposal

        return self._commit_proposal(propose_edits, reason, author)

    def history(self) -> tuple[Entry, ...]:
        """Return the edit history, including the entries loaded from the model file.

        Returns
        -------
        tuple of Entry
            The entries, oldest first.
        """
        return self.to_document().entries

    @fill_docstring()
    def revert(self, entry_id: int, reason: str = "", author: str = "") -> Self:
        """Revert one history entry and the later fits that depend on it, and keep the other entries.

        Parameters
        ----------
        entry_id : int
            The `id` of an entry of `history()`.
        $reason_and_author

        $returns_self
        """
        self._commit_proposal(
            lambda document: propose_revert(document.original, document.entries, entry_id), reason, author
        )
        if fit_ids := get_revert_targets(self._history.entries[-1])[1:]:
            warnings.warn(
                f"Reverting entry {entry_id} also reverted the dependent fits with ids {fit_ids}; "
                "call refit or recalibrate again to redo them.",
                stacklevel=2,
            )
        return self
