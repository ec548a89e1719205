"""The tables that the training benchmarks fit: eight public ones, and synthetic ones of other kinds."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

REAL = ["diabetes", "breast_cancer", "hpc", "support2", "bike", "california", "adult", "flights"]
# Name: training rows, numeric columns, categorical columns, levels of each, classes (0 for regression), noise.
SYNTHETIC = {
    "tiny": (150, 5, 1, 3, 0, 1.0),
    "wide": (1_500, 60, 0, 0, 2, 0.5),
    "categories": (8_000, 2, 4, 300, 2, 0.5),
    "classes": (2_000, 4, 1, 6, 8, 0.5),
    "noisy": (10_000, 7, 1, 10, 0, 6.0),
    "clean": (3_000, 5, 0, 0, 0, 0.1),
}
OBJECTIVES = ["rmse_log", "poisson_deviance", "gamma_deviance", "tweedie_deviance", "pseudo_huber"]
# A large synthetic test set costs little, and keeps sampling noise out of the comparison.
TEST_ROWS = 20_000
GROUPS = {"real": REAL, "synthetic": list(SYNTHETIC), "objectives": [*OBJECTIVES, "weights"]}


@dataclass
class BenchmarkCase:
    name: str
    X: pd.DataFrame
    y: pd.Series
    is_classification: bool
    weights: np.ndarray | None = None
    arguments: dict = field(default_factory=dict)
    #: A fraction, or a number of rows.
    test_size: float = 0.2

    @property
    def n_splits(self):
        return 3 if len(self.split_rows(0)[0]) < 1000 else 1

    def split_rows(self, split_index):
        """Split the rows into a training set and a test set, with a seed derived from `split_index`.

        Return `[X_train, X_test, y_train, y_test, weights_train, weights_test]`. The last two are None if the case has
        no weights.
        """
        arrays = [self.X, self.y] if self.weights is None else [self.X, self.y, self.weights]
        return [
            *train_test_split(*arrays, test_size=self.test_size, random_state=42 + split_index),
            None,
            None,
        ][:6]

    def take_small_sample(self, n_rows):
        """Return this case with only its first `n_rows` rows, counted per class for classification."""
        rows = self.X.groupby(self.y).head(n_rows).index if self.is_classification else self.X.index[:n_rows]
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, X=self.X.loc[rows], y=self.y[rows], weights=weights, test_size=0.2)


def generate_synthetic_table(n_rows, n_numeric, n_categorical, n_levels, n_classes, noise, seed=0):
    """Generate correlated columns whose effects are waves, steps and slopes of decreasing size, plus two products."""
    random = np.random.default_rng(seed)
    numbers = random.normal(size=(n_rows, n_numeric)) + 0.6 * random.normal(size=(n_rows, 1))
    level_weights = 1 / np.arange(1, n_levels + 1)
    codes = [
        random.choice(n_levels, n_rows, p=level_weights / level_weights.sum()) for _ in range(n_categorical)
    ]
    shapes = [lambda x: np.sin(2 * x), lambda x: 1.5 * (x > 0.3), lambda x: 0.7 * x, np.abs]

    def draw_scores():
        total = 0.5 * numbers[:, 0] * numbers[:, 1] + (numbers[:, 0] > 0) * (numbers[:, -1] < 0)
        for rank, column in enumerate(random.permutation(n_numeric)):
            total += shapes[rank % 4](numbers[:, column]) * random.choice([-1, 1]) * 0.85**rank
        for column in codes:
            total += random.normal(0, 0.6, n_levels)[column]
        return total - total.mean()

    if n_classes:
        y = np.argmax(
            [draw_scores() + 2 * noise * random.gumbel(size=n_rows) for _ in range(n_classes)], axis=0
        )
    else:
        y = draw_scores() + noise * random.normal(size=n_rows)
    X = pd.DataFrame(numbers).add_prefix("number_")
    for index, column in enumerate(codes):
        X[f"category_{index}"] = pd.Series(column).map("level {}".format)
    return X, pd.Series(y)


def load_case(name, directory: Path) -> BenchmarkCase:
    if name in SYNTHETIC:
        n_rows, *kind = SYNTHETIC[name]
        return BenchmarkCase(
            name, *generate_synthetic_table(n_rows + TEST_ROWS, *kind), kind[3] > 0, test_size=TEST_ROWS
        )
    if name in OBJECTIVES:
        X, score = generate_synthetic_table(4_000 + TEST_ROWS, 5, 1, 8, 0, 1.0)
        return BenchmarkCase(
            name, X, 5 * np.exp(0.4 * score), False, arguments={"objective": name}, test_size=TEST_ROWS
        )
    if name == "weights":
        X, y = generate_synthetic_table(8_000 + TEST_ROWS, 5, 1, 8, 2, 0.5)
        return BenchmarkCase(
            name, X, y, True, np.random.default_rng(0).gamma(2, size=len(X)), test_size=TEST_ROWS
        )
    table = pd.read_csv(directory / f"{name}.csv.gz")
    y = table.pop(table.columns[-1])
    # Without a limit on `max_rounds`, InterpretML takes hours to fit "flights".
    return BenchmarkCase(
        name, table, y, y.nunique() < 10, arguments={"max_rounds": 300} if name == "flights" else {}
    )
