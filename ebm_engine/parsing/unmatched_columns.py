"""Detection of categorical columns that use another coding than the model, such as 1 and 2 for its labels."""

from collections.abc import Collection, Iterator, Sequence

from msgspec.structs import replace

from ebm_engine.formatting import format_list
from ebm_engine.model import MISSING, CategoricalAxis, Model, Rows
from ebm_engine.model.inputs import find_primary_terms
from ebm_engine.model.text_values.normalization import normalize_number
from ebm_engine.parsing.mismatches import Mismatch


def find_matched_features(model: Model, rows: Rows) -> set[str]:
    """Return the categorical features for which at least one of `rows` has a known category."""
    return {
        name
        for name, (_, axis) in find_primary_terms(model).items()
        if isinstance(axis, CategoricalAxis)
        and ((bins := rows.get_bins(axis)) != MISSING).any(where=bins != axis.size - 1)
    }


def _are_numbers(labels: Collection[str]) -> bool:
    return all(normalize_number(label, ".") is not None for label in labels)


def iterate_unmatched_columns(
    model: Model, report: Sequence[Mismatch], matched_features: Collection[str]
) -> Iterator[Mismatch]:
    """Yield a mismatch for each categorical column in `report` that is encoded differently from its model feature.

    `matched_features` are skipped. So is a column with a single unseen value of the same type as the model's
    categories, such as a new hospital, which is an ordinary unseen category.
    """
    primary_terms = find_primary_terms(model)
    for mismatch in report:
        if mismatch.kind != "unseen_category" or mismatch.feature in matched_features:
            continue
        _, axis = primary_terms[mismatch.feature]
        labels = list(axis.bin_by_label) if isinstance(axis, CategoricalAxis) else []
        if labels and (len(mismatch.examples) > 1 or _are_numbers(mismatch.examples) != _are_numbers(labels)):
            problem = (
                f"No cell of '{mismatch.column}' matches a category of the model: the column has "
                f"{format_list(mismatch.examples)}, and the model has {format_list(labels)}."
            )
            yield replace(mismatch, problem=problem)
