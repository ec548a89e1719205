"""The selection of a table's feature columns, and the notices that name what it omits."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from ebm_engine.errors import InputError
from ebm_engine.formats.column_types import ColumnKind, ColumnProposal
from ebm_engine.formatting import format_list


def select_columns(
    proposals: Sequence[ColumnProposal],
    *,
    include: Collection[str] = (),
    ignore: Collection[str] = (),
    nominal: Collection[str] = (),
    continuous: Collection[str] = (),
) -> dict[str, ColumnKind]:
    """Select the feature columns from `proposals`, and return their types by name, as `Recipe.columns` requires.

    `include` adds columns that the proposals exclude, and `ignore` removes columns. `nominal` and `continuous` override
    a column's type and also include the column, unless it is in `ignore`. Raise InputError for an unknown column or
    conflicting arguments.
    """
    requested_names = {*include, *nominal, *continuous}
    if missing_names := sorted({*requested_names, *ignore} - {proposal.name for proposal in proposals}):
        raise InputError(f"The table has no column {format_list(missing_names)}.")
    if conflicting_names := [name for name in include if name in ignore]:
        raise InputError(f"{format_list(conflicting_names)} cannot be both included and ignored.")
    if conflicting_names := [name for name in nominal if name in continuous]:
        raise InputError(f"{format_list(conflicting_names)} cannot be both nominal and continuous.")
    return {
        name: "nominal" if name in nominal else "continuous" if name in continuous else kind
        for name, kind, exclusion_reason, *_ in proposals
        if name not in ignore and (name in requested_names or not exclusion_reason)
    }


def iterate_selection_notices(
    proposals: Sequence[ColumnProposal], columns: Mapping[str, ColumnKind]
) -> Iterator[str]:
    """Yield a notice for each column in `proposals` that is excluded, identifying or zero-padded.

    `columns` has the selected columns and their types. No notice contains a value from the table.
    """
    for proposal in proposals:
        if proposal.name not in columns:
            if proposal.left_out_because:
                yield f"'{proposal.name}' is left out: {proposal.left_out_because}."
        elif proposal.identifier_kind:
            yield (
                f"'{proposal.name}' is included although it holds {proposal.identifier_kind}; "
                "the model and its exports will contain values of it."
            )
        elif proposal.is_zero_padded and columns[proposal.name] == "nominal":
            yield f"'{proposal.name}' is read as categories, because its numbers have leading zeros."
