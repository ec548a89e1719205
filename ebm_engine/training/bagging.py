"""Assignment of rows to each bag's training and validation sets.

An assignment is stored as one int8 count per bag and row. A positive count is the number of times that the row
occurs in the training set. A negative count is minus the number of times that it occurs in the validation set.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ebm_engine.errors import InputError
from ebm_engine.formatting import format_count
from ebm_engine.model import IndexArray
from ebm_engine.training.holdout import compute_group_strata, compute_strata, group_by_stratum
from ebm_engine.training.preprocessing.targets import TrainingTarget
from ebm_engine.training.settings import Settings

BagCounts = NDArray[np.int8]


def _allocate_validation_quotas(
    stratum_sizes: IndexArray, total: int, rng: np.random.Generator
) -> IndexArray:
    """Divide `total` validation rows among the strata in proportion to their sizes, with random rounding.

    Every stratum keeps at least one training row.
    """
    cumulative_quotas = np.floor(stratum_sizes.cumsum() * total / stratum_sizes.sum() + rng.random()).astype(
        np.intp
    )
    quotas = np.minimum(np.diff(cumulative_quotas, prepend=0), stratum_sizes - 1)
    for _ in range(min(total, (stratum_sizes - 1).sum()) - quotas.sum()):
        quotas[np.argmax(stratum_sizes - quotas)] += 1
    return quotas


def _iterate_validation_samples(
    rows: IndexArray, quotas: IndexArray, rng: np.random.Generator
) -> Iterator[IndexArray]:
    """Yield one random sample of distinct `rows` per bag, with the sample sizes given by `quotas`.

    No row is reused until all rows have been used. Unlike independent sampling, this weights all rows equally in the
    average over bags.
    """
    queue = rows[:0]
    for quota in quotas:
        if len(queue) < quota:
            shuffled_rows = rng.permutation(rows)
            fill_indices = np.flatnonzero(~np.isin(shuffled_rows, queue))[: quota - len(queue)]
            queue = np.concatenate(
                [queue, shuffled_rows[fill_indices], rng.permutation(np.delete(shuffled_rows, fill_indices))]
            )
        yield queue[:quota]
        queue = queue[quota:]


def _draw_stratified_counts(
    strata: IndexArray, validation_count: int, bag_count: int, rng: np.random.Generator
) -> BagCounts:
    """Assign `validation_count` items of each bag to validation, as counts of shape (bag_count, len(strata))."""
    rows_by_stratum = group_by_stratum(strata)
    sizes = np.array([len(rows) for rows in rows_by_stratum])
    counts = np.ones((bag_count, len(strata)), dtype=np.int8)
    quotas = np.array([_allocate_validation_quotas(sizes, validation_count, rng) for _ in counts])
    for rows, stratum_quotas in zip(rows_by_stratum, quotas.T, strict=True):
        for bag, validation_rows in zip(
            counts, _iterate_validation_samples(rows, stratum_quotas, rng), strict=True
        ):
            bag[validation_rows] = -1
    return counts


def draw_bags(training_target: TrainingTarget, settings: Settings, rng: np.random.Generator) -> BagCounts:
    """Draw random train/validation splits, stratified by class, as counts of shape (n_bags, n_rows).

    If the target has groups, all rows of a group are on the same side of each split, and `settings.validation_size`
    determines the fraction of the groups that is used for validation.
    """
    target, size = training_target.target, settings.validation_size
    n_rows = len(target)
    if size >= n_rows:
        raise InputError(
            f"validation_size is {size:,} rows, which leaves none of the {n_rows:,} to train on."
        )
    n_validation = max(1, int(size * n_rows)) if 0 < size < 1 else int(size)
    strata = compute_strata(target.outcomes, training_target.classes is not None)
    if target.groups is None or not n_validation:
        return _draw_stratified_counts(strata, n_validation, settings.outer_bags, rng)
    group_indices = np.unique(target.groups, return_inverse=True)[1]
    group_strata = compute_group_strata(strata, group_indices)
    group_count = len(group_strata)
    if np.bincount(group_strata).max() < 2:
        raise InputError(
            f"groups has {format_count(group_count, 'distinct value')}, too few to set one group aside for early "
            "stopping and still train on every outcome. Use smaller groups, such as patients, or no groups."
        )
    validation_count = max(1, round(n_validation / n_rows * group_count))
    counts = _draw_stratified_counts(group_strata, validation_count, settings.outer_bags, rng)
    return counts.take(group_indices, axis=1)


def parse_bags(bags: Any, training_target: TrainingTarget, n_bags: int) -> BagCounts:
    """Validate the user's `bags` array, and return its counts with shape (n_bags, n_rows).

    `bags` may have one column per bag or one row per bag. A square array is read as one column per bag.
    """
    if training_target.target.groups is not None:
        raise InputError("bags and groups cannot both be passed, because bags already defines every split.")
    bag_array = np.asarray(bags)
    if bag_array.shape == (training_target.n_input_rows, n_bags):
        bag_array = bag_array.T
    elif bag_array.shape != (n_bags, training_target.n_input_rows):
        raise InputError(
            f"bags has shape {bag_array.shape}, but needs a row for each of the "
            f"{training_target.n_input_rows:,} samples "
            f"and a column for each of the {n_bags} outer_bags."
        )
    if (
        bag_array.dtype.kind not in "biuf"
        or not ((bag_array >= -128) & (bag_array <= 127) & (bag_array % 1 == 0)).all()
    ):
        raise InputError("bags must hold integers in [-128, 127].")
    counts = np.ascontiguousarray(bag_array[:, training_target.row_indices], dtype=np.int8)
    if (counts.max(axis=1) <= 0).any():
        raise InputError(
            f"Bag {counts.max(axis=1).argmin()} of bags needs a training row: a positive count on a row with "
            "nonzero weight."
        )
    return counts


def draw_inner_bags(counts: BagCounts, n_inner_bags: int, rng: np.random.Generator) -> BagCounts:
    """Draw `n_inner_bags` bootstrap samples of the training rows of each outer bag.

    `counts` has one column per outer bag. The result holds row counts, with shape (n_inner_bags, n_rows, n_columns).
    If `n_inner_bags` is 0, the training counts are returned as the only sample.
    """
    training_counts = np.maximum(counts, 0)
    if not n_inner_bags:
        return training_counts[np.newaxis]
    samples = np.zeros((n_inner_bags, *counts.shape), dtype=np.int8)
    for column in np.flatnonzero(training_counts.any(axis=0)):
        rows = np.repeat(np.arange(len(counts)), training_counts[:, column])
        for sample in samples:
            sample[:, column] = np.bincount(rng.choice(rows, len(rows)), minlength=len(counts)).clip(max=127)
    return samples
