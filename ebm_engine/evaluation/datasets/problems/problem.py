"""One entry of the match report, and the change to a `Binding` that resolves it."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ebm_engine.evaluation.datasets.binding import Binding
from ebm_engine.parsing.column_mapping import ColumnMapping
from ebm_engine.parsing.mismatches import Mismatch, MismatchKind

type ProblemKind = (
    MismatchKind
    | Literal["missing_code", "unit_error", "censored", "blank_value", "empty_feature", "level_shift"]
)


class Remedy(Struct, frozen=True):
    """The column and the mapping with which one feature, or the outcome if `feature` is "", should be read."""

    feature: str
    column: str
    mapping: ColumnMapping


class MatchProblem(Struct, frozen=True, kw_only=True, eq=False):
    """A problem in how a table matches a model.

    Attributes
    ----------
    kind : str
        The kind of problem, such as "missing_code", "unit_error" or "unseen_category".
    features : tuple of str
        The affected features; empty for the outcome and for the table as a whole.
    row_count : int
        The number of affected rows.
    message : str
        The description for the user. It can quote values of the table.
    is_serious : bool
        Whether the problem probably makes predictions or metrics wrong.
    remedies : tuple of Remedy
        The proposed changes, which `apply_remedies` makes. Empty if the data do not determine any.
    remedy_label : str
        The remedies as a short imperative phrase.
    code : str
        Distinguishes problems of one kind in one feature. For the kind "missing_code", it is the code.
    mean_change : float or None
        The mean absolute change in the affected rows' predictions under the remedies or, without remedies, if those
        rows had values like the training rows. None if it was not measured.
    mismatch : Mismatch or None
        The entry of `Dataset.report` that this problem restates, if any.
    """

    kind: ProblemKind
    features: tuple[str, ...]
    row_count: int
    message: str
    is_serious: bool = True
    remedies: tuple[Remedy, ...] = ()
    remedy_label: str = ""
    code: str = ""
    mean_change: float | None = None
    mismatch: Mismatch | None = None

    @property
    def key(self) -> str:
        """The identifier of this problem, which is equal for the same problem in another table."""
        subject = self.features or ((self.mismatch.column or "",) if self.mismatch else ())
        return ":".join((self.kind, self.code, *subject))

    @property
    def total_change(self) -> float:
        """The sum of the absolute changes in prediction, by which problems are ranked."""
        return self.row_count * (self.mean_change or 0.0)


def apply_remedy(binding: Binding, remedy: Remedy) -> Binding:
    """Return a copy of `binding` with the column and the mapping of `remedy`."""
    if remedy.feature:
        binding = replace(binding, columns=binding.columns | {remedy.feature: remedy.column})
    return binding.replace_mapping(remedy.feature, remedy.mapping)


def apply_remedies(binding: Binding, problem: MatchProblem) -> Binding:
    """Return a copy of a binding with the proposed remedies of one of its problems.

    Parameters
    ----------
    binding : Binding
        The binding of the dataset in which `problem` was found.
    problem : MatchProblem
        An element of `list_problems`. Each remedy replaces a whole mapping, so list the problems again after
        applying one.

    Returns
    -------
    Binding
    """
    for remedy in problem.remedies:
        binding = apply_remedy(binding, remedy)
    return binding
