"""Train/test splits. Each `select_` function returns a boolean mask of the held-out rows."""

import numpy as np
from msgspec.structs import replace

from ebm_engine.errors import InputError
from ebm_engine.model import BoolArray, FloatArray, IndexArray
from ebm_engine.model.target import Target


def drop_single_group(target: Target) -> Target:
    """Return `target` without groups if all its rows are in one group, such as one site, which cannot be split."""
    return target if target.groups is None or np.ptp(target.groups) else replace(target, groups=None)


def compute_strata(outcomes: FloatArray | IndexArray, is_classification: bool) -> IndexArray:
    """Return each row's stratum: its class index in `outcomes`, or 0 for every row of a regression."""
    return outcomes.astype(np.intp) if is_classification else np.zeros(len(outcomes), dtype=np.intp)


def compute_group_strata(strata: IndexArray, groups: IndexArray) -> IndexArray:
    """Return each group's stratum, which is the rarest of the `strata` of its rows.

    `groups` holds each row's group index, from 0 without gaps.
    """
    rarest_first = np.argsort(np.bincount(strata), kind="stable")
    ranks = np.full(groups.max() + 1, len(rarest_first))
    np.minimum.at(ranks, groups, rarest_first.argsort()[strata])
    return rarest_first[ranks]


def group_by_stratum(strata: IndexArray) -> list[IndexArray]:
    """Return the row indices of each non-empty stratum, in ascending order of stratum."""
    return [np.flatnonzero(strata == stratum) for stratum in np.flatnonzero(np.bincount(strata))]


def select_random_rows(strata: IndexArray, fraction: float, seed: int) -> BoolArray:
    """Hold out `fraction` of each stratum, such as a class, leaving at least one of its rows for training."""
    rng, is_held_out = np.random.default_rng(seed), np.zeros(len(strata), dtype=bool)
    for rows in group_by_stratum(strata):
        is_held_out[rng.permutation(rows)[: min(round(fraction * len(rows)), len(rows) - 1)]] = True
    return is_held_out


def select_stratified_groups(
    strata: IndexArray, groups: IndexArray | None, fraction: float, seed: int
) -> BoolArray:
    """Hold out `fraction` of the `groups` of each stratum. If `groups` is None, each row is its own group."""
    if groups is None:
        return select_random_rows(strata, fraction, seed)
    group_indices = np.unique(groups, return_inverse=True)[1]
    is_held_out = select_random_rows(compute_group_strata(strata, group_indices), fraction, seed)[
        group_indices
    ]
    # With few groups, the rounded count of held-out groups can be 0 in every stratum.
    return is_held_out if is_held_out.any() else select_random_groups(groups, fraction, seed)


def _select_last_blocks(blocks: IndexArray, fraction: float, error_message: str) -> BoolArray:
    """Return a mask that holds out the highest-numbered blocks of rows.

    `blocks` holds each row's block number. Blocks are never split, so the held-out rows are as close to `fraction`
    of all rows as complete blocks allow. Raise InputError with `error_message` if there is only one block.
    """
    cumulative_sizes = np.bincount(blocks).cumsum()[:-1]
    if not len(cumulative_sizes):
        raise InputError(error_message)
    return blocks > abs(cumulative_sizes - (1 - fraction) * len(blocks)).argmin()


def select_random_groups(groups: IndexArray, fraction: float, seed: int) -> BoolArray:
    """Hold out complete, randomly drawn `groups`, such as patients or hospitals."""
    unique_groups, blocks = np.unique(groups, return_inverse=True)
    shuffled = np.random.default_rng(seed).permutation(len(unique_groups))[blocks]
    return _select_last_blocks(shuffled, fraction, "All rows are in one group, so no group can be held out.")


def select_latest_rows(times: FloatArray, fraction: float) -> BoolArray:
    """Hold out the rows with the latest `times`. Rows with equal times stay in the same set."""
    blocks = np.unique(times, return_inverse=True)[1]
    return _select_last_blocks(
        blocks, fraction, "All rows have the same time, so no later ones can be held out."
    )
