"""A synthetic table of insurance claims, with an exposure, weights, groups and sites."""

import numpy as np
import pandas as pd


def generate_claims(row_count=900, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "site": np.repeat(["North", "South", "East"], row_count // 3),
            "driver": [f"d{index // 3}" for index in range(row_count)],
            "age": rng.uniform(20, 80, row_count).round(1),
            "power": rng.uniform(40, 200, row_count).round(1),
            "exposure": rng.uniform(0.05, 2, row_count).round(4),
            "sample_weight": rng.uniform(0.5, 3, row_count).round(4),
        }
    )
    return frame.assign(claims=rng.poisson(frame.exposure * np.exp((frame.age - 50) / 30)))
