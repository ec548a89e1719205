"""Model factories for tests: small models trained by InterpretML, and seeded random models with matching rows."""

import warnings
from functools import cache
from itertools import combinations, islice

import numpy as np
import pandas as pd

from ebm_engine.editing.history import entry_for, propose
from ebm_engine.formats.documents.document import Document
from ebm_engine.model import CategoricalAxis, ContinuousAxis, Feature, Model, Term, scoring
from ebm_engine.model.inputs import parse_rows

GRADES = ["low", "mid", "high"]
MODEL_KINDS = {
    "binary": {},
    "multiclass": {},
    "regression": {},
    "poisson": {"objective": "poisson_deviance"},
    "triples": {"interactions": [("age", "ward", "dose"), ("dose", "age")]},
    "no_mains": {"exclude": "mains", "interactions": [("age", "ward")]},
    "one_class": {"interactions": [("age", "ward")]},
}


def generate_cohort(n_rows=400, seed=0):
    """Generate rows of every feature type, with missing values, and the signal that determines the outcomes."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": rng.integers(20, 100, n_rows).astype(float),
            "dose": rng.lognormal(0, 1, n_rows).round(2),
            "ward": rng.choice(["A", "B", "C", "None"], n_rows).astype(object),
            "grade": pd.Categorical(rng.choice(GRADES, n_rows), GRADES, ordered=True),
            "smoker": rng.integers(0, 2, n_rows),
        }
    )
    signal = np.sin(X.age / 12) + np.log(X.dose) * (X.ward == "B") + 0.5 * X.grade.cat.codes + X.smoker - 1
    X.loc[rng.random(n_rows) < 0.1, "dose"] = np.nan
    X.loc[rng.random(n_rows) < 0.1, "ward"] = None
    return X, signal.to_numpy() + rng.normal(0, 0.5, n_rows)


def generate_edge_case_rows():
    """Generate rows like those of `generate_cohort`, with values that do not occur in training."""
    X = generate_cohort(60, seed=1)[0].astype({"dose": object, "grade": object})
    X.loc[0:2, "age"] = [np.nan, -np.inf, 1e9]
    X.loc[3:5, "dose"] = ["<0.1", " 5 ", None]
    X.loc[6:7, "ward"] = ["Z", "AB"]
    X.loc[8:9, "grade"] = [None, "extreme"]
    return X


def generate_outcomes(kind, signal):
    """Convert `signal` to the target values for a model of `kind`, a key of MODEL_KINDS."""
    return {
        "multiclass": np.array(["mild", "moderate", "severe"])[np.digitize(signal, [-0.5, 0.7])],
        "regression": signal,
        "poisson": np.exp(signal / 2).round(),
        "one_class": np.ones(len(signal), dtype=int),
    }.get(kind, (signal > 0).astype(int))


@cache
def fit_reference_model(kind):
    """Fit an InterpretML model of `kind`, a key of MODEL_KINDS. The result is cached: copy it before modifying it."""
    from interpret import glassbox

    X, signal = generate_cohort()
    is_regression = kind in ("regression", "poisson")
    estimator_class = (
        glassbox.ExplainableBoostingRegressor if is_regression else glassbox.ExplainableBoostingClassifier
    )
    settings = {"interactions": [("age", "ward"), ("dose", "age")]} | MODEL_KINDS[kind]
    size_settings = {
        "outer_bags": 3,
        "max_rounds": 40,
        "max_bins": 32,
        "max_interaction_bins": 8,
        "n_jobs": 1,
    }
    with warnings.catch_warnings(action="ignore"):
        return estimator_class(learning_rate=0.1, **size_settings, **settings).fit(
            X, generate_outcomes(kind, signal)
        )


def load_with_interpretml(jsonable):
    from interpret import glassbox

    is_regression = jsonable["ebm"]["outputs"][0]["task"] == "regression"
    interpretml_model = (
        glassbox.ExplainableBoostingRegressor() if is_regression else glassbox.ExplainableBoostingClassifier()
    )
    with warnings.catch_warnings(action="ignore"):
        interpretml_model._from_jsonable(jsonable)
    return interpretml_model


def compute_interpretml_scores(interpretml_model, X):
    """Return InterpretML's scores on the link scale, (n_rows, n_outputs)."""
    with warnings.catch_warnings(action="ignore"):
        return (interpretml_model.eval_terms(X).sum(axis=1) + interpretml_model.intercept_).reshape(
            len(X), -1
        )


def generate_model(seed):
    """Generate a model with main effects, pairs and a triple, each on its own cuts.

    `seed` also determines the task, and whether bags and weights are present.
    """
    rng = np.random.default_rng(seed)
    classes, link = [(None, "identity"), (None, "log"), ((0, 1), "logit"), (("a", "b", "c"), "mlogit")][
        seed % 4
    ]
    n_outputs = 3 if link == "mlogit" else 1
    has_bags, has_weights = rng.random(2) < 0.75
    features = (
        Feature("x", "continuous", (0.0, 10.0)),
        Feature("y", "continuous", (0.0, 10.0)),
        Feature("colour", "nominal"),
        Feature("grade", "ordinal"),
    )

    def generate_axis(name):
        if name in ("x", "y"):
            return ContinuousAxis(name, np.unique(rng.integers(1, 20, rng.integers(1, 12)) / 2))
        return CategoricalAxis.from_labels(
            name, GRADES if name == "grade" else ["red", "green", "blue", "grey"]
        )

    terms = []
    for names in ["x", "y", "colour", "grade", "x y", "colour x", "y grade", "x grade y"]:
        axes = tuple(map(generate_axis, names.split()))
        shape = tuple(term_axis.size for term_axis in axes)
        bags = rng.normal(0, 0.5, (3, *shape, n_outputs))
        weights = rng.integers(0, 9, shape).astype(float) if has_weights else None
        terms.append(Term(axes, bags.mean(axis=0), weights, *((bags.std(axis=0), bags) if has_bags else ())))
    bag_intercepts = rng.normal(0, 1, (3, n_outputs))
    bagging = {"bag_intercepts": bag_intercepts, "bag_weights": np.ones(3)} if has_bags else {}
    return Model(features, tuple(terms), bag_intercepts.mean(axis=0), link, classes, **bagging)


def generate_rows(seed, n_rows=300):
    """Generate rows for `generate_model`, with values on cuts, out of range, missing and unseen."""
    rng = np.random.default_rng(seed)
    numbers = np.append(np.arange(-4, 50) / 4, [np.nan] * 5)
    return pd.DataFrame(
        {
            "x": rng.choice(numbers, n_rows),
            "y": rng.choice(numbers, n_rows),
            "colour": rng.choice(np.array(["red", "green", "blue", "grey", "pink", None]), n_rows),
            "grade": rng.choice(np.array([*GRADES, "odd", None]), n_rows),
        }
    )


def generate_sized_model(n_features, n_cuts, n_pairs, n_pair_cuts=1, n_classes=2, n_bags=0):
    """Generate a classifier of the given size with random scores: continuous main effects, and pairs on coarser
    cuts.
    """
    rng = np.random.default_rng(0)
    names, n_outputs = [f"x{index}" for index in range(n_features)], n_classes if n_classes > 2 else 1
    fine, coarse = (
        {name: ContinuousAxis(name, np.sort(rng.random(count))) for name in names}
        for count in (n_cuts, n_pair_cuts)
    )

    def generate_term(*axes):
        scores = rng.normal(0, 0.1, (*(axis.size for axis in axes), n_outputs))
        bags = scores + np.linspace(-0.1, 0.1, n_bags).reshape(-1, *[1] * scores.ndim) if n_bags else None
        return Term(axes, scores, np.ones(scores.shape[:-1]), bags=bags)

    pairs = islice(combinations(coarse.values(), 2), n_pairs)
    return Model(
        tuple(Feature(name, "continuous") for name in names),
        (*map(generate_term, fine.values()), *(generate_term(*pair) for pair in pairs)),
        np.zeros(n_outputs),
        "logit" if n_outputs == 1 else "mlogit",
        tuple(range(n_classes)),
    )


def generate_sized_rows(model, n_rows):
    """Generate `n_rows` rows for a `model` from `generate_sized_model`, with 5% missing values."""
    values = np.random.default_rng(0).random((n_rows, len(model.features)))
    return pd.DataFrame(np.where(values < 0.05, np.nan, values), columns=[f.name for f in model.features])


def score_frame(model, X):
    """Return the scores of `model` for `X` on the link scale, (n_rows, n_outputs)."""
    return scoring.compute_scores(model, parse_rows(model, X))


def build_edited_document(model, *edits, reason="Agreed with the ward"):
    """Apply `edits` to `model`, and return a document with one history entry for each."""
    current, entries = model, []
    for edit in edits:
        proposal = propose(current, [edit], model)
        current = proposal.result
        entries.append(entry_for(proposal, len(entries) + 1, len(entries), "tester", reason))
    return Document(current, model, tuple(entries))
