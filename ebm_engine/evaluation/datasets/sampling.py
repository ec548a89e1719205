"""Parsing of the weight, exposure, offset and group columns of a table."""

import numpy as np
import pandas as pd
from msgspec.structs import replace

from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.binding import Binding
from ebm_engine.model import FloatArray, Model
from ebm_engine.model.columns import convert_to_labels
from ebm_engine.model.target import Target
from ebm_engine.model.text_values.number_parsing import parse_numbers
from ebm_engine.parsing.mismatches import Mismatch, iterate_value_mismatches
from ebm_engine.parsing.notation import Notation


def validate_sampling_columns(model: Model, binding: Binding) -> None:
    """Raise InputError if `model` cannot use the weight, exposure or offset column of `binding`."""
    if binding.exposure is not None and binding.offset is not None:
        raise InputError(
            f"Choose either the exposure '{binding.exposure}' or the offset '{binding.offset}', not both."
        )
    if binding.exposure is not None and not model.link_function.is_log:
        raise InputError(
            f"The exposure '{binding.exposure}' requires a model with the log link, such as a Poisson model, "
            f"but this model has the link '{model.link}'. Use the column as a weight or an offset instead."
        )
    if binding.offset is not None and model.n_outputs > 1:
        raise InputError(
            f"The offset '{binding.offset}' requires a model with one score per row, "
            f"but this model has {model.n_outputs}."
        )
    if binding.target is not None and binding.target in (binding.weight, binding.exposure, binding.offset):
        raise InputError(
            f"The outcome column '{binding.target}' cannot also be a weight, exposure or offset."
        )


def _read_numbers(frame: pd.DataFrame, column: str, notation: Notation) -> FloatArray:
    return parse_numbers(frame[column], notation.resolve_format(column, None)).values


def read_offsets(frame: pd.DataFrame, binding: Binding, notation: Notation) -> FloatArray | None:
    """Return the logarithm of each row's exposure, or its offset, with NaN where the value is invalid.

    The result has shape (n_rows,). It is None if `binding` names neither column.
    """
    if binding.exposure is not None:
        with np.errstate(all="ignore"):
            offsets = np.log(_read_numbers(frame, binding.exposure, notation))
    elif binding.offset is not None:
        offsets = _read_numbers(frame, binding.offset, notation)
    else:
        return None
    return np.where(np.isfinite(offsets), offsets, np.nan)


def read_sampling_columns(
    frame: pd.DataFrame, binding: Binding, notation: Notation, target: Target
) -> tuple[Target, list[Mismatch]]:
    """Return `target` with the weights, offsets and groups that `binding` names, and the mismatches found.

    A row with an invalid weight, exposure or offset gets the weight 0 and no outcome, so that no metric or fit uses it.
    """
    mismatches: list[Mismatch] = []
    weights = target.weights
    if binding.weight is not None:
        weights = _read_numbers(frame, binding.weight, notation)
        is_invalid = ~(np.isfinite(weights) & (weights >= 0))
        weights = np.where(is_invalid, 0.0, weights)
        mismatches += iterate_value_mismatches(
            "no_outcome",
            "",
            frame[binding.weight],
            is_invalid,
            "is missing or not a weight of at least 0",
            "Such a row is scored, but left out of the metrics.",
        )
    if (offsets := read_offsets(frame, binding, notation)) is not None:
        is_invalid = np.isnan(offsets)
        weights = np.where(is_invalid, 0.0, weights)
        target = replace(
            target,
            offsets=np.where(is_invalid, 0.0, offsets)[:, np.newaxis],
            has_invalid_offset=is_invalid if is_invalid.any() else None,
        )
        mismatches += iterate_value_mismatches(
            "no_outcome",
            "",
            frame[binding.offset if binding.exposure is None else binding.exposure],
            is_invalid,
            f"is missing or not {'a number' if binding.exposure is None else 'an exposure above 0'}",
            "Such a row has no prediction, and is left out of the metrics.",
        )
    if binding.group is not None:
        column = convert_to_labels(frame[binding.group])
        # A row without a group value is a group by itself.
        is_missing = column.codes < 0
        groups = np.where(is_missing, len(column.labels) + np.cumsum(is_missing) - 1, column.codes)
        target = replace(target, groups=groups.astype(np.intp))
    if not weights.all():
        target = replace(target, outcomes=np.where(weights > 0, target.outcomes, np.nan))
    return replace(target, weights=weights), mismatches
