"""The output column that is 1 where a prediction is at or above the decision threshold, and otherwise 0."""

import math
from typing import NamedTuple

from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.binding import Binding
from ebm_engine.evaluation.datasets.outcome_choice import validate_class_name
from ebm_engine.evaluation.datasets.predictions import get_class_index, infer_task
from ebm_engine.model import Model


class ThresholdFlag(NamedTuple):
    threshold: float
    #: None for regression.
    positive_class: str | None

    @property
    def column_name(self) -> str:
        return "flag" if self.positive_class is None else f"flag_{self.positive_class}"

    @property
    def source_column_name(self) -> str:
        """The output column that is compared with `threshold`."""
        return "prediction" if self.positive_class is None else f"probability_{self.positive_class}"

    def describe_columns(self) -> str:
        """Return a description, for the user, of the flag column and, for a classifier, the `prediction` column."""
        if self.positive_class is None:
            return f"{self.column_name} is 1 where prediction is at least {self.threshold:.12g}."
        return (
            f"{self.column_name} is 1 where {self.source_column_name} is at least {self.threshold * 100:.12g}%, "
            "as on this page. prediction is the likeliest class, whatever the threshold."
        )


def build_threshold_flag(model: Model, threshold: float, positive_class: str | None = None) -> ThresholdFlag:
    """Validate `threshold` and `positive_class` against `model`, and return a `ThresholdFlag`.

    For a binary classifier, `positive_class` defaults to the second class.
    """
    if infer_task(model) == "scores":
        raise InputError("A threshold cannot be applied to a model with one class or a custom link.")
    if positive_class is not None:
        positive_class = validate_class_name(model, positive_class)
    elif len(model.class_names) > 2:
        raise InputError("A threshold for a model with three or more classes needs a positive class.")
    elif model.class_names:
        positive_class = model.class_names[-1]
    if not math.isfinite(threshold):
        raise InputError(f"The threshold must be a finite number, not {threshold}.")
    if model.class_names and not 0 < threshold < 1:
        raise InputError(f"The threshold must be a probability above 0 and below 1, not {threshold:g}.")
    return ThresholdFlag(threshold, positive_class)


def build_review_flag(
    model: Model, binding: Binding | None, positive_class: str | None = None
) -> ThresholdFlag | None:
    """Build a `ThresholdFlag` from the decision threshold in `binding`.

    `positive_class` is the class that is selected in the dashboard, and defaults to the positive class of `binding`.
    Return None if there is no binding or threshold, if the threshold is only proposed, or if `model` has one class or
    a custom link.
    """
    if binding is not None and binding.is_threshold_proposed:
        return None
    if binding is None or binding.threshold is None or infer_task(model) == "scores":
        return None
    if not model.class_names:
        return build_threshold_flag(model, binding.threshold)
    default_class = model.class_names[get_class_index(model, binding.positive_class)]
    return build_threshold_flag(model, binding.threshold, positive_class or default_class)
