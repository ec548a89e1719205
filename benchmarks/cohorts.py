"""Seeded synthetic cohorts with planted flaws, on which the findings are measured.

Effects are in log-odds; a numeric outcome has noise of standard deviation 1.5 on the same scale.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats


class Design(NamedTuple):
    task: str
    n_rows: int
    n_clean: int
    marginals: tuple[str, ...]
    shapes: tuple[str, ...]
    base_score: float = -1.5
    correlation: float = 0.0
    #: The multiplier of the planted effects.
    size: float = 1.0
    #: Whether the flaws come from `_plant_flaw_variant`.
    is_varied: bool = False


class Flaw(NamedTuple):
    """A planted flaw. A finding detects it if it has one of `kinds`, names `feature` and overlaps `low` to `high`."""

    name: str
    feature: str
    kinds: tuple[str, ...]
    low: float | None = None
    high: float | None = None

    def is_detected_by(self, finding):
        if finding.features != (self.feature,) or finding.kind not in self.kinds:
            return False
        return self.low is None or (finding.low <= self.high and self.low <= finding.high)


class Cohort(NamedTuple):
    X: pd.DataFrame
    y: pd.Series
    flaws: list[Flaw]
    clean: list[str]


MARGINALS = {
    "normal": lambda u: stats.norm.ppf(u, 120, 18).round(1),
    "years": lambda u: stats.norm.ppf(u, 62, 15).clip(18, 100).round(),
    "lognormal": lambda u: stats.lognorm.ppf(u, 0.5, scale=30).round(2),
    "uniform": lambda u: 20 + 70 * u,
    "gamma": lambda u: (5 + stats.gamma.ppf(u, 2, scale=20)).round(),
    "beta": lambda u: (40 + 60 * stats.beta.ppf(u, 5, 2)).round(1),
    "heavy": lambda u: (200 + 12 * stats.t.ppf(u, 5)).round(3),
    "points": lambda u: stats.binom.ppf(u, 24, 0.4),
    "count": lambda u: stats.nbinom.ppf(u, 6, 0.25),
    "waiting": lambda u: (1 + stats.expon.ppf(u, scale=40)).round(1),
    "two humps": lambda u: (100 + 10 * stats.norm.ppf(u) + 20 * np.tanh(3 * stats.norm.ppf(u))).round(1),
    "laboratory": lambda u: stats.lognorm.ppf(u, 0.8, scale=1.2).round(2),
    "whole uniform": lambda u: np.floor(18 + 78 * u),
    "long tail": lambda u: stats.lognorm.ppf(u, 1.1, scale=900).round(),
}
SHAPES = {
    "none": lambda z: 0 * z,
    "line": lambda z: z,
    "sigmoid": lambda z: np.tanh(1.5 * z),
    "bowl": lambda z: z.clip(-3.5, 3.5) ** 2,
    "wave": lambda z: np.sin(1.3 * z),
    "hockey stick": lambda z: np.logaddexp(0, 2.5 * z),
    "saturating": lambda z: -np.exp(-0.7 * z.clip(-3)),
    "tilted bowl": lambda z: (z.clip(-3.5, 3.5) + 0.6) ** 2,
    "hill": lambda z: np.exp(-(z**2) / 2),
    "logarithm": lambda z: np.log(z - z.min() + 0.3),
    "root": lambda z: np.sqrt(z - z.min()),
    "cubic": lambda z: z.clip(-3, 3) + 0.15 * z.clip(-3, 3) ** 3,
}
_USUAL = ("normal", "years", "lognormal", "uniform"), ("none", "line", "line", "sigmoid", "bowl", "wave")
_OTHER = (
    ("gamma", "beta", "heavy", "years"),
    ("none", "line", "hockey stick", "saturating", "tilted bowl", "hill"),
)
_COARSE = (
    ("points", "count", "waiting", "two humps", "normal"),
    ("none", "line", "sigmoid", "bowl", "logarithm"),
)
_SKEWED = (
    ("laboratory", "whole uniform", "long tail", "years", "beta"),
    ("none", "line", "root", "cubic", "wave", "bowl"),
)
_MIXED = tuple(MARGINALS), tuple(SHAPES)
#: The thresholds of the findings were chosen on these designs, with seeds below 1000.
TUNING_DESIGNS = {
    "binary": Design("binary", 8000, 10, *_USUAL),
    "small binary": Design("binary", 3000, 8, *_USUAL, base_score=-0.8),
    "numeric": Design("numeric", 4000, 10, *_USUAL),
    "three classes": Design("classes", 6000, 6, *_USUAL),
    "correlated binary": Design("binary", 5000, 12, *_OTHER, base_score=-1.0, correlation=0.3),
    "rarer outcome": Design("binary", 20000, 15, *_OTHER, base_score=-3.0),
    "correlated numeric": Design("numeric", 2500, 10, *_OTHER, correlation=0.3),
    "other three classes": Design("classes", 10000, 6, *_OTHER),
    "coarse binary": Design("binary", 10000, 10, *_COARSE, is_varied=True),
    "large, small flaws": Design("binary", 50000, 10, *_COARSE, size=0.6, is_varied=True),
    "coarse numeric": Design("numeric", 10000, 10, *_COARSE, is_varied=True),
    "tiny binary": Design("binary", 1500, 6, *_COARSE, base_score=-0.5, size=1.5, is_varied=True),
    "skewed binary": Design("binary", 12000, 10, *_SKEWED, base_score=-2.0),
    "very large binary": Design("binary", 100000, 10, *_SKEWED, size=0.7, is_varied=True),
}
#: These designs were not used to choose the thresholds.
HELD_OUT_DESIGNS = {
    "mixed binary": Design("binary", 7000, 12, *_MIXED, base_score=-1.2, correlation=0.15),
    "large mixed binary": Design("binary", 60000, 12, *_MIXED, base_score=-2.5, size=0.8, is_varied=True),
    "small mixed numeric": Design("numeric", 1200, 6, *_MIXED, size=1.4),
    "wide, correlated binary": Design("binary", 15000, 30, *_SKEWED, correlation=0.4, is_varied=True),
    "small skewed binary": Design("binary", 2000, 8, *_SKEWED, base_score=-0.7, size=1.3),
    "skewed numeric": Design("numeric", 6000, 12, *_SKEWED, correlation=0.2, is_varied=True),
    "skewed three classes": Design("classes", 12000, 8, *_SKEWED, is_varied=True),
}
FLAWS = ("imputed", "code", "jump", "reversal", "missing", "rare", "protective", "leak")


def _standardize_values(values):
    return (values - values.mean()) / (values.std() or 1)


def _plant_flaw(name, x, rng, scale):
    """Plant the flaw `name` in the feature values `x`, with an effect size proportional to `scale`.

    Return a tuple of the column to store in the table, each row's true effect on the score, and the `Flaw` to detect.
    """
    size, slope = scale * rng.uniform(0.8, 1.3), rng.uniform(0.2, 0.5) * rng.choice([-1, 1])
    signed, trend = size * rng.choice([-1, 1]), slope * _standardize_values(x)
    is_affected = rng.random(len(x)) < rng.uniform(0.04, 0.1)
    if name in ("imputed", "code"):
        value = round(x.mean(), 2) if name == "imputed" else rng.choice([0.0, 999.0])
        return (
            np.where(is_affected, value, x),
            np.where(is_affected, signed, trend),
            Flaw(name, name, ("spike",), value, value),
        )
    if name == "missing":
        return (
            np.where(is_affected, np.nan, x),
            np.where(is_affected, signed, trend),
            Flaw(name, name, ("missing",)),
        )
    if name == "jump":
        step = 5 if x.std() > 8 else 1 if x.std() > 2 else 0.5
        threshold = np.round(np.quantile(x, rng.uniform(0.25, 0.8)) / step) * step
        near = threshold - x.std() / 8, threshold + x.std() / 8
        return x, trend + signed * (x >= threshold), Flaw(name, name, ("jump",), *near)
    if name == "reversal":
        threshold = np.quantile(x, rng.uniform(0.8, 0.92))
        beyond = (x - threshold).clip(0)
        decrease = (size * beyond / beyond[beyond > 0].mean()).clip(max=3)
        effect = 0.6 * _standardize_values(np.minimum(x, threshold)) - decrease
        return x, np.sign(slope) * effect, Flaw(name, name, ("reversal", "jump"), threshold, x.max())
    if name == "rare":
        site = rng.choice(list("ABCD"), len(x))
        site[rng.choice(len(x), 20, replace=False)] = "E"
        return site, 3.5 * (site == "E"), Flaw(name, name, ("thin_evidence",))
    flag = rng.random(len(x)) < 0.15
    return flag.astype(int), -0.7 * size * flag, Flaw(name, name, ("protective",))


def _plant_flaw_variant(name, x, rng, scale):
    """Plant an alternative form of the flaw `name`, with the parameters and return value of `_plant_flaw`.

    Imputed values and codes replace values at random and have no effect of their own. A reversal is an abrupt drop. A
    protective flag is stored as "Yes" and "No". Other flaws are the same as in `_plant_flaw`.
    """
    is_affected = rng.random(len(x)) < rng.uniform(0.05, 0.2)
    trend = rng.uniform(0.3, 0.6) * _standardize_values(x)
    if name in ("imputed", "code"):
        value = np.median(x) if name == "imputed" else rng.choice([-1.0, -999.0, 99999.0])
        return np.where(is_affected, value, x), trend, Flaw(name, name, ("spike",), value, value)
    if name == "reversal":
        threshold = np.quantile(x, rng.uniform(0.88, 0.96))
        effect = 0.6 * _standardize_values(np.minimum(x, threshold)) - scale * rng.uniform(1.0, 1.6) * (
            x > threshold
        )
        return x, effect, Flaw(name, name, ("reversal", "jump"), threshold, x.max())
    recorded, effect, flaw = _plant_flaw(name, x, rng, scale)
    return np.where(recorded, "Yes", "No") if name == "protective" else recorded, effect, flaw


def simulate_cohort(design, seed, n_flaws=5):
    rng = np.random.default_rng(seed)
    n = design.n_rows
    common = rng.normal(size=n) * design.correlation**0.5

    def draw_feature():
        latent = common + rng.normal(size=n) * (1 - design.correlation) ** 0.5
        return MARGINALS[rng.choice(design.marginals)](special.ndtr(latent))

    columns, flaws = {}, []
    scores = np.zeros((n, 2))
    for index in range(design.n_clean):
        columns[f"clean {index}"] = x = draw_feature()
        effect = _standardize_values(SHAPES[rng.choice(design.shapes)](_standardize_values(x)))
        scores += effect[:, None] * rng.uniform(0.15, 0.6, 2) * rng.choice([-1, 1], 2)
    clean = list(columns)
    # The "protective" flaw is a flag that lowers the risk, which is defined only for a binary outcome.
    possible = [name for name in FLAWS if name != "protective" or design.task == "binary"]
    chosen = rng.choice(possible, n_flaws, replace=False).tolist()
    plant_flaw = _plant_flaw_variant if design.is_varied else _plant_flaw
    for name in chosen:
        if name != "leak":
            columns[name], effect, flaw = plant_flaw(name, draw_feature(), rng, design.size)
            scores[:, 0] += effect - effect.mean()
            flaws.append(flaw)
    if design.task == "numeric":
        y = 50 + 10 * (scores[:, 0] + rng.normal(0, 1.5, n))
    elif design.task == "binary":
        y = (design.base_score + scores[:, 0] + rng.logistic(size=n) > 0).astype(int)
    else:
        y = (np.c_[np.zeros(n), scores] + rng.gumbel(size=(n, 3))).argmax(axis=1)
    # A leak dominates every other signal, so it is planted in only a third of the cohorts that drew it.
    if "leak" in chosen and rng.random() < 1 / 3:
        columns["leak"] = _standardize_values(y) + rng.normal(0, 0.3 if design.task == "numeric" else 0.7, n)
        if design.is_varied and design.task == "binary":
            # Simulate a flag such as "moved to palliative care", set in 80% of positive and 2% of negative rows.
            columns["leak"] = np.where(rng.random(n) < np.where(y, 0.8, 0.02), "yes", "no")
        flaws.append(Flaw("leak", "leak", ("leakage",)))
    return Cohort(pd.DataFrame(columns), pd.Series(y, name="outcome"), flaws, clean)
