"""Synthetic models and tables of varied sizes, trained briefly and cached in a directory for the next run."""

from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ebm_engine import ExplainableBoostingClassifier, ExplainableBoostingRegressor
from ebm_engine.editing import Region, Shift
from ebm_engine.editing.history import entry_for, propose
from ebm_engine.formats.documents.document import Document
from ebm_engine.formats.documents.writer import iterate_document_chunks, save_json


class Scenario(NamedTuple):
    n_rows: int = 100_000
    n_features: int = 25
    n_pairs: int = 75
    #: None is regression.
    n_classes: int | None = 2
    n_categories: int = 8
    n_edits: int = 0


SCENARIOS = {
    "small": Scenario(n_rows=2_000, n_features=10, n_pairs=5),
    "usual": Scenario(),
    "regression": Scenario(n_classes=None),
    "million": Scenario(n_rows=1_000_000),
    "long": Scenario(n_rows=3_000_000),
    "wide": Scenario(n_rows=10_000, n_features=1_000, n_pairs=20),
    "classes": Scenario(n_classes=10, n_pairs=10),
    "categories": Scenario(n_categories=5_000, n_pairs=10),
    "history": Scenario(n_edits=1_000),
}


def generate_table(scenario, n_rows, seed):
    """Generate `n_rows` rows for `scenario`, with the columns x0, x1, ..., `site` and `outcome`.

    `outcome` depends on the first twelve numeric features and on `site`.
    """
    rng = np.random.default_rng(seed)
    X = rng.normal(50, 15, (n_rows, scenario.n_features - 1)).round(2)
    site = rng.integers(0, scenario.n_categories, n_rows)
    signal = np.sin(X[:, :12] / 14 + np.arange(X[:, :12].shape[1])).sum(axis=1) / 2 + np.sin(site) / 2
    signal += (X[:, 0] - 50) * (X[:, 1] - 50) / 600 + (X[:, 0] - 50) / 15 + rng.logistic(size=n_rows)
    X[rng.random(X.shape) < 0.02] = np.nan
    names = pd.Categorical.from_codes(site, [f"site {number}" for number in range(scenario.n_categories)])
    table = pd.DataFrame(X).add_prefix("x").assign(site=names)
    return table.assign(
        outcome=pd.qcut(signal, scenario.n_classes, labels=False) if scenario.n_classes else signal
    )


def _build_document(scenario):
    table = generate_table(scenario, min(scenario.n_rows, 20_000), seed=0)
    pairs = list(combinations(range(min(scenario.n_features - 1, 14)), 2))[: scenario.n_pairs]
    short_fit_settings = {
        "max_rounds": 150,
        "learning_rate": 0.05,
        "smoothing_rounds": 30,
        "interaction_smoothing_rounds": 10,
    }
    ebm = (ExplainableBoostingClassifier if scenario.n_classes else ExplainableBoostingRegressor)(
        interactions=pairs, **short_fit_settings
    )
    original = model = ebm.fit(table.drop(columns="outcome"), table["outcome"]).to_model()
    entries = []
    for number in range(scenario.n_edits):
        name = f"x{number % (scenario.n_features - 1)}"
        edit = Shift(term=(name,), where=(Region(name, 20 + number % 37, 60 + number % 23),), amount=0.001)
        proposal = propose(model, [edit], original)
        entries.append(entry_for(proposal, number + 1, number, "Benchmark", "Synthetic"))
        model = proposal.result
    return Document(model, original, tuple(entries))


def ensure_scenario_files(name, directory):
    """Return the paths of the scenario's model and table, generating them if they do not exist."""
    scenario, model, table = SCENARIOS[name], Path(directory, f"{name}.json"), Path(directory, f"{name}.csv")
    if not table.exists():
        import pyarrow as pa
        from pyarrow import csv

        save_json(iterate_document_chunks(_build_document(scenario)), model)
        csv.write_csv(pa.table(generate_table(scenario, scenario.n_rows, seed=1)), table)
    return model, table
