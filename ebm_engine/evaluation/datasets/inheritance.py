"""Transfer of a user's choices from one table's binding to that of another table."""

from collections.abc import Sequence

import pandas as pd
from msgspec.structs import replace

from ebm_engine.evaluation.datasets.binding import Binding
from ebm_engine.evaluation.datasets.mapping_file import inherit_mappings
from ebm_engine.evaluation.datasets.outcome_choice import describe_outcome_question, inherit_binding_settings
from ebm_engine.model import Model

_COLUMN_FIELDS = ("weight", "exposure", "offset", "group", "date", "identifier")


def inherit_shared_choices(
    model: Model, frame: pd.DataFrame, proposed: Binding, others: Sequence[Binding]
) -> Binding:
    """Return `proposed`, the inferred binding of `frame`, with the choices that hold across sites.

    They come from the binding in `others` that shares the most columns with `frame`. Unit factors, missing codes and
    decimal separators are specific to a site, and are not copied.
    """
    if not others:
        return proposed
    closest = max(others, key=lambda binding: len(set(binding.bound_columns) & set(frame.columns)))
    shared_choices = replace(closest, mappings={}, outcome_mappings={}, decimal_separators={})
    return inherit_binding_settings(
        model, frame, inherit_mappings(proposed, shared_choices, frame.columns), closest
    )


def inherit_outcome(
    model: Model, frame: pd.DataFrame, binding: Binding, others: Sequence[Binding]
) -> Binding:
    """Return `binding` with the outcome of the first of `others` that has one in a column of `frame`.

    `binding` is returned unchanged unless its outcome column, or the classes of that column, are undecided.
    """
    for other in others if describe_outcome_question(model, binding) else ():
        if other.has_outcomes and other.target in frame.columns and binding.target in (None, other.target):
            return inherit_binding_settings(model, frame, binding, replace(other, columns={}))
    return binding


def inherit_all_choices(model: Model, frame: pd.DataFrame, proposed: Binding, previous: Binding) -> Binding:
    """Return `proposed`, the inferred binding of `frame`, with every choice of `previous` whose column `frame` has.

    `previous` is the binding of the table that `frame` replaces.
    """
    proposed = replace(
        inherit_mappings(proposed, previous, frame.columns),
        # That the previous rows were held out says nothing about the new rows.
        used_for_fitting=previous.used_for_fitting or None,
        declined_questions=previous.declined_questions,
        accepted_problems=previous.accepted_problems,
    )
    return inherit_binding_settings(model, frame, proposed, previous)


def list_lost_choices(previous: Binding, binding: Binding) -> list[str]:
    """Describe each choice of `previous` that `binding` lacks, such as "the weight column 'w'"."""
    lost_choices = [
        f"the {'outcome' if field == 'target' else field} column '{name}'"
        for field in ("target", *_COLUMN_FIELDS)
        if (name := getattr(previous, field)) not in (None, getattr(binding, field))
    ]
    if previous.target == binding.target and previous.has_outcomes and not binding.has_outcomes:
        lost_choices.append(f"the meaning of the values of '{previous.target}'")
    lost_choices += [
        f"the column '{name}'" + f" for '{feature}'" * (name != feature)
        for feature, name in previous.columns.items()
        if name not in (None, binding.columns.get(feature))
    ]
    return lost_choices + [
        f"the value mapping of '{feature}'"
        for feature in previous.mappings
        if feature not in binding.mappings
    ]
