"""The trainer's parameters. Names, order and defaults are those of InterpretML 0.7.8."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, Literal

import numpy as np

from ebm_engine.errors import InputError
from ebm_engine.formatting import format_list
from ebm_engine.model.validation import MAX_BAGS
from ebm_engine.training.parameter_types import FeatureTypes, TermList


# The estimators inherit this constructor, and scikit-learn requires that it only assign attributes.
@dataclass(eq=False, repr=False)
class Settings:
    """A classifier's parameters; docs/training.md explains each."""

    feature_names: Sequence[str] | None = None
    feature_types: FeatureTypes | None = None
    max_bins: int = 1024
    max_interaction_bins: int = 64
    interactions: int | float | str | TermList | None = "3x"
    exclude: Literal["mains"] | TermList | None = None
    validation_size: float = 0.15
    outer_bags: int = 14
    inner_bags: int = 0
    learning_rate: float = 0.015
    greedy_ratio: float = 10.0
    cyclic_progress: float = False
    smoothing_rounds: int = 75
    interaction_smoothing_rounds: int = 75
    max_rounds: int = 50000
    early_stopping_rounds: int = 100
    early_stopping_tolerance: float = 1e-5
    callback: Callable[[int, int, bool, float], bool] | None = None
    min_samples_leaf: int = 4
    min_hessian: float = 1e-4
    reg_alpha: float = 0.0
    reg_lambda: float = 0.0
    max_delta_step: float = 0.0
    gain_scale: float = 5.0
    min_cat_samples: int = 10
    cat_smooth: float = 10.0
    missing: str = "separate"
    max_leaves: int = 2
    monotone_constraints: Sequence[int] | Mapping[str, int] | None = None
    objective: str = "log_loss"
    n_jobs: int | None = -2
    random_state: int | np.random.RandomState | np.random.Generator | None = 42


@dataclass(eq=False, repr=False)
class RegressionSettings(Settings):
    """The same parameters with a regressor's defaults."""

    interactions: int | float | str | TermList | None = "5x"
    learning_rate: float = 0.04
    smoothing_rounds: int = 500
    interaction_smoothing_rounds: int = 100
    min_hessian: float = 0.0
    objective: str = "rmse"


MISSING_STRATEGIES = ("separate", "low", "high", "gain")

INTEGER_MINIMUMS = {
    "max_bins": 3,
    "max_interaction_bins": 3,
    "outer_bags": 1,
    "inner_bags": 0,
    "smoothing_rounds": 0,
    "interaction_smoothing_rounds": 0,
    "max_rounds": 0,
    "early_stopping_rounds": 0,
    "min_samples_leaf": 0,
    "min_cat_samples": 0,
    "max_leaves": 1,
}
# Keeps step counts, which are rounds times terms, within 64 bits.
_MAX_INTEGER_VALUE = 2**40

_NON_NEGATIVE = ("a number >= 0", lambda value: value >= 0)
_FINITE_NON_NEGATIVE = ("a finite number >= 0", lambda value: 0 <= value < math.inf)
_FLOAT_CONSTRAINTS: dict[str, tuple[str, Callable[[float], bool]]] = {
    "validation_size": (
        "a fraction in [0, 1) or an integer row count",
        lambda value: 0 <= value < 1 or (value >= 1 and value.is_integer()),
    ),
    "learning_rate": ("a finite number > 0", lambda value: 0 < value < math.inf),
    "greedy_ratio": _NON_NEGATIVE,
    "cyclic_progress": ("True, False or a fraction in [0, 1]", lambda value: 0 <= value <= 1),
    "early_stopping_tolerance": ("a finite number", math.isfinite),
    "min_hessian": _FINITE_NON_NEGATIVE,
    "reg_alpha": _FINITE_NON_NEGATIVE,
    "reg_lambda": _FINITE_NON_NEGATIVE,
    "max_delta_step": ("a number", lambda value: not math.isnan(value)),
    "gain_scale": _FINITE_NON_NEGATIVE,
    "cat_smooth": _NON_NEGATIVE,
}


def is_integer(value: Any) -> bool:
    return isinstance(value, Real) and math.isfinite(value) and float(value).is_integer()


def validate_settings(settings: Settings) -> Settings:
    """Validate `settings`, and return a copy with built-in numeric types.

    Parameters that depend on the data, such as `feature_types`, are validated later, when they are used.
    """
    values = {field.name: getattr(settings, field.name) for field in fields(Settings)}

    def require_valid(name: str, is_valid: bool, expected: str) -> None:
        if not is_valid:
            raise InputError(f"{name} must be {expected}, not {values[name]!r}.")

    for name, minimum in INTEGER_MINIMUMS.items():
        require_valid(name, is_integer(values[name]) and values[name] >= minimum, f"an integer >= {minimum}")
        values[name] = min(int(values[name]), _MAX_INTEGER_VALUE)
    require_valid(
        "outer_bags", values["outer_bags"] <= MAX_BAGS, f"at most {MAX_BAGS:,}, the limit of a model file"
    )
    for name, (expected, is_allowed) in _FLOAT_CONSTRAINTS.items():
        require_valid(
            name, isinstance(values[name], Real | np.bool_) and is_allowed(float(values[name])), expected
        )
        values[name] = float(values[name])
    values |= {name: list(value) for name, value in values.items() if isinstance(value, Iterator)}
    if values["validation_size"] >= 1:
        values["validation_size"] = int(values["validation_size"])
    missing, n_jobs, seed = settings.missing, settings.n_jobs, settings.random_state
    require_valid(
        "missing",
        isinstance(missing, str) and missing in MISSING_STRATEGIES,
        f"one of {format_list(MISSING_STRATEGIES)}",
    )
    require_valid("callback", settings.callback is None or callable(settings.callback), "a function or None")
    require_valid(
        "n_jobs", n_jobs is None or (is_integer(n_jobs) and n_jobs != 0), "a nonzero integer or None"
    )
    if isinstance(seed, np.random.RandomState | np.random.Generator):
        seed = int.from_bytes(seed.bytes(4))
    require_valid("random_state", seed is None or is_integer(seed), "an integer, a NumPy generator or None")
    values["random_state"] = None if seed is None else int(seed)
    return Settings(**values)


def serialize_settings(settings: Settings) -> dict[str, Any]:
    """Return the parameters that affect the model as JSON-compatible values, for the model file."""

    def convert_to_builtins(value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, Mapping):
            return {str(key): convert_to_builtins(item) for key, item in value.items()}
        if np.iterable(value) and not isinstance(value, str):
            return [convert_to_builtins(item) for item in value]
        return float(np.nan_to_num(value)) if isinstance(value, float) else value

    names = [field.name for field in fields(Settings) if field.name not in ("callback", "n_jobs")]
    return {name: convert_to_builtins(getattr(settings, name)) for name in names}
