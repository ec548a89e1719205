"""Parsing of the `objective` parameter."""

import math
from contextlib import suppress
from dataclasses import replace

from ebm_engine.errors import InputError
from ebm_engine.formatting import format_list
from ebm_engine.model import Model
from ebm_engine.objectives.base import Objective, RegressionObjective
from ebm_engine.objectives.definitions import OBJECTIVES, get_default_regression_objective


def get_regression_objective(model: Model) -> RegressionObjective:
    """Return the regression objective that is recorded in `model.params`.

    Return the default objective of the model's link if the recorded objective is absent, is invalid, is a
    classification objective or has a different link.
    """
    with suppress(InputError):
        objective = parse_objective((model.params or {}).get("objective"))
        if isinstance(objective, RegressionObjective) and objective.link == model.link:
            return objective
    return get_default_regression_objective(model.link_function)


def parse_objective(text: object) -> Objective:
    """Parse an objective name with an optional parameter, such as "tweedie_deviance:variance_power=1.3"."""
    name, _, argument = "".join(str(text).lower().split()).partition(":")
    objective = OBJECTIVES.get(name)
    if objective is None or (objective.is_classification and argument):
        raise InputError(
            f"objective must be one of {format_list(OBJECTIVES, len(OBJECTIVES))}, not {text!r}."
        )
    if not argument:
        return objective
    key, _, number = argument.partition("=")
    parameter = objective.parameter
    if parameter is None or key != parameter.name:
        accepted_parameters = f"only the parameter '{parameter.name}'" if parameter else "no parameter"
        raise InputError(f"The objective '{name}' takes {accepted_parameters}, not '{argument}'.")
    try:
        value = float(number)
    except ValueError:
        value = math.nan
    if not parameter.minimum <= value <= parameter.maximum:
        raise InputError(f"The objective's {key} must be a number {parameter.range_text}, not '{number}'.")
    return replace(objective, param=value)
