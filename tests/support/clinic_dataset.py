"""A synthetic clinical table and a small model of it, for tests of mappings and match problems."""

from functools import cache

import numpy as np
import pandas as pd

from ebm_engine.evaluation import bind, propose_binding
from ebm_engine.recipes import Recipe, train_recipe


def generate_clinic_table(row_count=400, seed=1):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "chol": rng.normal(230, 35, row_count).round(),
            "pressure": rng.normal(130, 17, row_count).round(),
            "temp": rng.normal(37, 0.6, row_count).round(1),
            "crp": rng.lognormal(1, 0.6, row_count).round(2),
            "visits": rng.poisson(1, row_count).astype(float),
            "sex": rng.choice(["female", "male"], row_count),
            "smoker": rng.choice(["no", "yes"], row_count, p=[0.7, 0.3]),
        }
    )
    score = (
        (frame.chol - 230) / 25
        + (frame.pressure - 130) / 60
        + (frame.sex == "male")
        + (frame.smoker == "yes")
        - 1
    )
    return frame.assign(event=np.where(rng.logistic(size=row_count) < score, "yes", "no"))


@cache
def fit_clinic_model(target="event", objective=None):
    frame = generate_clinic_table(1500, seed=0)
    recipe = Recipe(target=target, objective=objective, pairs=0, outer_bags=1, max_rounds=150, n_jobs=1)
    return train_recipe(frame, recipe).model


def bind_clinic_table(frame, model=None):
    model = model or fit_clinic_model()
    return bind(model, frame, propose_binding(model, frame))
