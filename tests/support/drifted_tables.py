"""A model with exact bin weights, and synthetic tables that drift from its training table."""

import numpy as np
import pandas as pd
from msgspec.structs import replace
from scipy import special

from ebm_engine.evaluation import bind, propose_binding
from ebm_engine.model import CategoricalAxis, ContinuousAxis, Feature, Model, Term
from ebm_engine.model.inputs import parse_rows
from tests.support.factories import score_frame


def generate_features(row_count, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "pressure": rng.normal(130, 18, row_count).round(),
            "age": rng.integers(30, 90, row_count).astype(float),
            "sodium": np.where(rng.random(row_count) < 0.1, np.nan, rng.normal(140, 4, row_count).round()),
            "ward": rng.choice(["A", "B", "C"], row_count, p=[0.6, 0.3, 0.1]).astype(object),
        }
    )


def build_model():
    """Build a classifier whose bin weights count the rows of `generate_features(4000, 0)`."""
    frame = generate_features(4000, 0)
    features, terms = [], []
    for name in ("pressure", "age", "sodium"):
        low, high = frame[name].min(), frame[name].max()
        axis = ContinuousAxis(name, np.arange(low, high) + 0.5)
        features.append(Feature(name, "continuous", (low, high)))
        terms.append(Term((axis,), np.array([0.3, *np.linspace(-1, 1, axis.size - 2), 0])[:, np.newaxis]))
    ward = CategoricalAxis.from_labels("ward", ["A", "B", "C"])
    terms.append(Term((ward,), np.array([[0], [-0.2], [0.2], [0.6], [0]])))
    pair_axes = ContinuousAxis("pressure", np.array([120.5, 140.5])), ward
    terms.append(Term(pair_axes, np.random.default_rng(0).normal(0, 0.1, (5, 5, 1))))
    model = Model(
        (*features, Feature("ward", "nominal")),
        tuple(terms),
        np.array([-1.0]),
        "logit",
        (0, 1),
        target_name="died",
    )
    rows = parse_rows(model, frame)
    counts = (np.bincount(rows.compute_cell_indices(term.axes), minlength=term.scores.size) for term in terms)
    return replace(
        model,
        terms=tuple(
            replace(term, weights=count.reshape(term.shape).astype(float))
            for term, count in zip(terms, counts, strict=True)
        ),
    )


def add_outcomes(model, frame, score_change=0.0):
    """Add the column "died", sampled from the scores of `model` plus `score_change`."""
    probabilities = special.expit(score_frame(model, frame)[:, 0] + score_change)
    return frame.assign(died=(np.random.default_rng(1).random(len(frame)) < probabilities).astype(int))


def corrupt_features(frame):
    """Empty two features and raise the pressure by 15."""
    return frame.assign(pressure=frame.pressure + 15, age=np.nan, ward=None)


def bind_table(model, frame, name="site", **binding_fields):
    return bind(model, frame, replace(propose_binding(model, frame), table_name=name, **binding_fields))
