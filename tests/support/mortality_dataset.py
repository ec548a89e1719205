"""A small mortality model with known effects, and tables whose outcomes follow it."""

import numpy as np
import pandas as pd
from msgspec.structs import replace

from ebm_engine.formats.documents.document import Document
from ebm_engine.formats.documents.writer import encode_document
from ebm_engine.model import CategoricalAxis, ContinuousAxis, Feature, Model, Term, scoring
from ebm_engine.model.inputs import parse_rows

AGE_CUTS = np.arange(22.0, 100, 2)


def build_model(classes=(0, 1), target_name="", sign=1):
    """Return a model of death, or of survival with `sign` -1. Cancer harms, asthma protects, age jumps at 70."""

    def build_term(axis, scores, weights):
        return Term((axis,), sign * np.pad(scores, 1)[:, np.newaxis], np.pad(weights, 1).astype(float))

    ages = np.append(20, AGE_CUTS)
    terms = [build_term(ContinuousAxis("age", AGE_CUTS), (ages - 60) / 80 + (ages >= 70) - 0.4, [250] * 40)]
    for name, effect in (("cancer", 1.5), ("asthma", -0.8)):
        axis = CategoricalAxis(name, (("no",), ("yes",)))
        terms.append(build_term(axis, np.array([-0.3, 0.7]) * effect, [7000, 3000]))
    features = (
        Feature("age", "continuous", (20.0, 100.0)),
        Feature("cancer", "nominal"),
        Feature("asthma", "nominal"),
    )
    return Model(features, tuple(terms), np.array([sign * -1.2]), "logit", classes, target_name=target_name)


def build_regressor():
    return replace(build_model(), classes=None, link="identity", intercept=np.array([5.0]))


def predict_frame(model, frame):
    return scoring.convert_to_predictions(model, scoring.compute_scores(model, parse_rows(model, frame)))


def generate_samples(row_count=1500, seed=0):
    """Return the features, and 1 for each row that died."""
    rng = np.random.default_rng(seed)
    flags = {name: rng.choice(["no", "yes"], row_count, p=[0.7, 0.3]) for name in ("cancer", "asthma")}
    frame = pd.DataFrame({"age": rng.integers(20, 100, row_count), **flags})
    return frame, (rng.random(row_count) < predict_frame(build_model(), frame)[:, 1]).astype(int)


def generate_flags(row_count, rate=0.27, seed=1):
    """Return a 0/1 column with the prevalence of death, but unrelated to it."""
    return (np.random.default_rng(seed).random(row_count) < rate).astype(int)


def write_files(directory, model, frame):
    paths = directory / "model.json", directory / "cases.csv"
    paths[0].write_bytes(encode_document(Document(model, model)))
    frame.to_csv(paths[1], index=False)
    return paths
