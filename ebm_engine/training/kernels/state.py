"""The record types and buffers of the kernels. Unless stated otherwise, an array is float32 (length, LANES).

A term's table is a *grid*, and a *position* is a coordinate on one of its axes. Position 0 holds no rows,
so that prefix sums start from zero. The last axis has an even length, so that a wide vector never spans
two grid rows. A cut at `c` separates positions <= `c` from the rest. The grids of several outputs are
stored consecutively.

A *lane* is one element of a SIMD vector, and normally holds one bag. A *wide* vector has 2 * LANES elements.
A term's *order* is its number of axes. A *visit* builds one term's histogram and grows trees from it. A *step*
count is a number of applied trees. A *check* is one evaluation of the validation loss.

Under a log or logit link a row's *state* is the exponential of its score, and updates are multiplicative.
Under the identity link it is the score. Gradients are negated, so a Newton step is gradient / hessian.
"""

from typing import Any, NamedTuple

import numpy as np

type Array = Any
type Record = Any

SQUARED, LOGISTIC, SOFTMAX, POISSON, GAMMA, TWEEDIE, SQUARED_LOG, HUBER = range(8)

#: The number of rows whose cell indices are computed at a time; a multiple of four.
ROWS_PER_BLOCK = 1024

AXIS_DTYPE = np.dtype(
    [
        ("column", np.int64),  # index into `BagData.positions`
        ("length", np.int64),
        ("n_positions", np.int64),  # rows occupy positions 1 to n_positions
        ("stride", np.int64),
        ("direction", np.int64),  # +1 or -1 if monotone
    ]
)

TERM_DTYPE = np.dtype(
    [
        ("first_axis", np.int64),
        ("order", np.int64),
        ("cell_offset", np.int64),  # index of the term's first cell in the concatenated grids
        ("n_cells", np.int64),
        ("n_copies", np.int64),  # partial histograms that rows fill round-robin: 0, 1 or 4
        ("n_isolated_bins", np.int64),  # leading unseen and missing bins that each get a separate leaf
        ("merges_missing", np.bool_),  # the last isolated bin merges with the best-matching leaf
        ("is_nominal", np.bool_),
        ("is_monotone", np.bool_),
        ("last_update_visit", np.int64),  # the last visit that changed the term's scores
    ],
    align=True,
)

PARAMETERS_DTYPE = np.dtype(
    [
        ("loss", np.int64),
        ("n_outputs", np.int64),
        ("max_leaves", np.int64),
        ("max_steps", np.int64),
        ("smoothing_rounds", np.int64),
        ("greedy_steps", np.int64),
        ("early_stopping_steps", np.int64),  # 0 disables early stopping
        ("max_check_interval", np.int64),  # in steps
        ("visits_per_check", np.int64),
        ("max_trees_per_histogram", np.int64),
        ("cyclic_progress", np.float64),
        ("tolerance", np.float64),
        ("gain_scale", np.float64),
        # The fraction of (validation loss - training loss) that is added to offset selection bias.
        ("optimism_correction", np.float64),
        ("loss_param", np.float32),
        ("learning_rate", np.float32),
        ("min_step", np.float32),
        ("max_step", np.float32),
        ("max_update", np.float32),  # the limit on a step after the learning rate is applied
        ("alpha", np.float32),
        ("ridge", np.float32),
        ("min_rows", np.float32),
        ("min_hessian", np.float32),
        ("min_category_rows", np.float32),
        ("category_smoothing", np.float32),
        ("is_multiplicative", np.bool_),  # states are exponentials
        ("is_unconstrained", np.bool_),  # neither alpha nor max_step applies
    ],
    align=True,
)

LOOP_STATE_DTYPE = np.dtype(
    [
        ("step", np.int64),  # the minimum step count over the bags
        ("n_visits", np.int64),
        ("pending_term", np.int64),  # the term whose update is not yet applied to the states, or -1
        ("remaining_cycle_terms", np.int64),
        ("cycle_trees_per_term", np.int64),  # if 0, the cycle only measures gains
        ("cycle_start_visit", np.int64),
        ("gain_cutoff_visit", np.int64),  # a term updated after this visit has a current gain
        ("greedy_end_step", np.int64),
        ("cyclic_progress_sum", np.float64),  # a cycle applies its trees once this reaches 1
        ("last_check_step", np.int64),
        ("last_check_visit", np.int64),
        ("best_loss", np.float64),
        ("last_improvement_step", np.int64),
        ("seed", np.uint64),
        ("is_done", np.bool_),
    ],
    align=True,
)

#: The losses of one bag.
BAG_LOSS_DTYPE = np.dtype(
    [
        ("weight_fraction", np.float64),  # the bag's fraction of the group's validation weight
        ("training_scale", np.float64),  # the bag's validation weight / its training weight
        ("validation_loss", np.float64),  # the sum over the validation rows at the last check
        ("training_loss", np.float64),
        ("best_loss", np.float64),
        ("best_visit", np.int64),  # the visit after which the bag's best tables were saved
    ]
)


class BagData(NamedTuple):
    """The training rows of one group of bags, padded to an even row count."""

    positions: Array  # unsigned (n_columns, n_rows)
    target: Array  # float32 (n_rows,)
    weights: Array  # float32 (n_rows,)
    counts: Array  # int8 (n_rows, LANES): training multiplicity, or validation multiplicity if negative
    sample_counts: Array  # int8 (n_inner_bags or 1, n_rows, LANES): multiplicity in each tree's sample
    states: Array  # n_outputs * n_rows


class ScratchBuffers(NamedTuple):
    """Temporary buffers for the term being visited."""

    cells: Array  # uint32 (2, ROWS_PER_BLOCK)
    histogram: Array  # a gradient and a hessian per cell, followed by the partial histograms
    update: Array  # the sum of this visit's trees; afterwards, the corresponding change of state
    buffer: Array  # temporary storage for any kernel


class Sums(NamedTuple):
    """Sums of gradients, hessians and row counts.

    For a term's grid, each cell holds the prefix sum over all axes. For a tree, each leaf holds the sum of its rows.
    """

    gradients: Array
    hessians: Array
    counts: Array  # one grid, shared by all outputs


class Tree(NamedTuple):
    """One tree per lane, stored as cuts that partition a term's grid into leaves.

    All lanes have the same number of leaves. A lane that needs fewer cuts repeats a cut, which creates an empty leaf.
    """

    shape: Array  # int64 (max_order,): leaves along each axis
    edges: Array  # (max_order, max leaves per axis, LANES): each leaf's last position, ascending
    steps: Array  # per output and leaf


class TermTables(NamedTuple):
    """The concatenated grids of all terms."""

    counts: Array  # prefix sums of the training row counts
    current: Array
    best: Array
    gains: Array  # not a grid: for each term, the gain of its last tree
