"""NumPy reference implementations of the training kernels: one bag, float64, and exhaustive search.

`bins` is (n_rows, order). A leaf is a mask over the rows, and a tree is a list of leaves.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import expit, softmax, xlogy
from sklearn.isotonic import isotonic_regression


def compute_losses(objective, scores, y):
    """Compute each row's loss; `scores` is (n_rows, n_outputs)."""
    score, mean = scores[:, 0], np.exp(scores[:, 0])
    if scores.shape[1] > 1:
        return -np.log(softmax(scores, axis=1)[np.arange(len(y)), y])
    return {
        "log_loss": lambda: np.logaddexp(0, score) - y * score,
        "rmse": lambda: (y - score) ** 2,
        "pseudo_huber": lambda: np.hypot(1, y - score) - 1,
        "rmse_log": lambda: (y - mean) ** 2,
        "poisson_deviance": lambda: 2 * (xlogy(y, y / mean) - y + mean),
        "gamma_deviance": lambda: 2 * (np.log(mean / y) + y / mean - 1),
        "tweedie_deviance": lambda: 4 * (np.sqrt(y) - np.sqrt(mean)) ** 2 / np.sqrt(mean),
    }[objective]()


def compute_derivatives(objective, scores, y):
    """Compute the negative gradient and the hessian, each (n_rows, n_outputs)."""
    y, mean = y[:, np.newaxis], np.exp(scores)
    if objective == "log_loss":
        is_binary = scores.shape[1] == 1
        probability = expit(scores) if is_binary else softmax(scores, axis=1)
        return (y if is_binary else y == np.arange(scores.shape[1])) - probability, probability * (
            1 - probability
        )
    return {
        "rmse": (y - scores, np.ones_like(scores)),
        "pseudo_huber": ((y - scores) / np.hypot(1, y - scores), 1 / np.hypot(1, y - scores)),
        "rmse_log": (y - mean, mean),
        "poisson_deviance": (y - mean, mean),
        "gamma_deviance": (y / mean - 1, y / mean),
        "tweedie_deviance": ((y - mean) / np.sqrt(mean), (y + mean) / np.sqrt(mean) / 2),
    }[objective]


@dataclass
class TreeGrower:
    gradients: np.ndarray
    hessians: np.ndarray
    counts: np.ndarray
    min_samples_leaf: int = 4
    min_hessian: float = 0.0
    reg_alpha: float = 0.0
    reg_lambda: float = 0.0
    max_delta_step: float = np.inf

    def compute_step_and_gain(self, leaf):
        gradient, hessian = leaf @ self.gradients, leaf @ self.hessians + self.reg_lambda + 1e-30
        gradient = np.sign(gradient) * np.maximum(np.abs(gradient) - self.reg_alpha, 0)
        step = np.clip(gradient / hessian, -self.max_delta_step, self.max_delta_step)
        return step, np.sum(step * (2 * gradient - hessian * step))

    def is_large_enough(self, leaf):
        return (
            leaf @ self.counts >= self.min_samples_leaf and (leaf @ self.hessians).min() >= self.min_hessian
        )

    def compute_gain(self, tree):
        if not all(map(self.is_large_enough, tree)):
            return -np.inf
        return sum(self.compute_step_and_gain(leaf)[1] for leaf in tree)

    def compute_steps(self, tree):
        return sum(np.outer(leaf, self.compute_step_and_gain(leaf)[0]) for leaf in tree)

    def grow_tree_1d(self, keys, max_leaves, direction=0):
        """Repeatedly apply the cut with the highest gain, up to `max_leaves` leaves."""
        tree = [np.ones(len(keys), dtype=bool)]
        for _ in range(max_leaves - 1):
            trees = [
                [*tree[:leaf_index], leaf & (keys <= cut), leaf & (keys > cut), *tree[leaf_index + 1 :]]
                for leaf_index, leaf in enumerate(tree)
                for cut in np.unique(keys[leaf])[:-1]
                if self._satisfies_direction(leaf & (keys <= cut), leaf & (keys > cut), direction)
            ]
            best = max(trees, key=self.compute_gain, default=tree)
            tree = best if self.compute_gain(best) > self.compute_gain(tree) else tree
        return tree

    def _satisfies_direction(self, low, high, direction):
        return (self.compute_step_and_gain(high)[0] - self.compute_step_and_gain(low)[0])[0] * direction >= 0

    def compute_monotone_steps(self, tree, direction):
        steps = [self.compute_step_and_gain(leaf)[0][0] for leaf in tree]
        weights = [leaf @ self.hessians[:, 0] for leaf in tree]
        fitted = isotonic_regression(steps, sample_weight=weights, increasing=direction > 0)
        return (fitted @ np.array(tree))[:, np.newaxis]

    def compute_category_keys(self, codes, min_cat_samples, cat_smooth):
        """Compute the sort key of each row's category; rare categories share one key."""
        pooled = np.where(np.bincount(codes, self.counts)[codes] < min_cat_samples, 0, codes + 1)
        gradients, hessians = (
            np.bincount(pooled, values[:, 0]) for values in (self.gradients, self.hessians)
        )
        return (gradients / (hessians + cat_smooth))[pooled]

    def grow_tree_2d(self, bins):
        """Return the best tree with a cut on one axis and, on one side of it, a cut on the other."""
        trees = [
            [~side, side & other, side & ~other]
            for low_masks in _iterate_grids(bins)
            for first, other in (low_masks, low_masks[::-1])
            for side in (first, ~first)
        ]
        return max(trees, key=self.compute_gain)

    def compute_fast_gain(self, bins):
        """Compute the gain of the best grid with one cut per axis over a single leaf."""
        best = max(
            self.compute_gain(
                [np.all(sides, axis=0) for sides in product(*[(low, ~low) for low in low_masks])]
            )
            for low_masks in _iterate_grids(bins)
        )
        return best - self.compute_step_and_gain(np.ones(len(bins)))[1]


def _iterate_grids(bins):
    return product(*[[column <= cut for cut in np.unique(column)[:-1]] for column in bins.T])


def boost_scores(
    objective, initial_scores, y, bag, weights, learning_rate, n_rounds, compute_steps, **limits
):
    """Return the rows' scores after `n_rounds`; `compute_steps` maps a `TreeGrower` to each row's Newton step."""
    scores, counts = np.tile(initial_scores, (len(y), 1)), np.maximum(bag, 0).astype(float)
    n_outputs = scores.shape[1]
    for _ in range(n_rounds):
        weighted = (
            values * (counts * weights)[:, np.newaxis] for values in compute_derivatives(objective, scores, y)
        )
        scores += (
            learning_rate * (1 - 1 / n_outputs or 1) * compute_steps(TreeGrower(*weighted, counts, **limits))
        )
    return scores
