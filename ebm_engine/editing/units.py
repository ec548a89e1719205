"""Conversion between stored scores and the units in which values are displayed and typed."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ebm_engine.errors import InputError
from ebm_engine.model import ClassLabel, FloatArray, Model, links
from ebm_engine.model.descriptions import format_outcome_name, get_complement_class, get_probability_noun
from ebm_engine.model.exposure import predicts_rate

type UnitKind = Literal["score", "ratio", "outcome"]


class UnitRangeError(InputError):
    """A value is outside the range of its unit, such as a risk above 100%."""


def get_unit_names(model: Model) -> dict[UnitKind, str]:
    """Return the short name of each unit that the model's link supports."""
    link = model.link_function
    if link.is_identity:
        return {"score": "Change", "outcome": "Outcome"}
    if link.is_log:
        return {
            "score": "Log ratio",
            "ratio": "Ratio",
            "outcome": "Rate" if predicts_rate(model) else "Outcome",
        }
    if link.is_log_odds:
        return {"score": "Log-odds", "ratio": "Odds ratio", "outcome": "Risk"}
    return {"score": "Score", "outcome": "Risk"} if link.is_binary else {"score": "Score"}


def resolve_unit_kind(model: Model, requested_kind: str = "") -> UnitKind:
    """Return `requested_kind` if `model` supports it, and otherwise the kind that is easiest to read.

    That is "outcome", unless predictions also depend on an offset, without which they have no meaning.
    """
    has_offset = model.needs_init_score and not predicts_rate(model)
    kinds = get_unit_names(model)
    candidates = (requested_kind, "ratio" if has_offset else "outcome", "score")
    return next(kind for candidate in candidates for kind in kinds if kind == candidate)


class ValueUnit(NamedTuple):
    """A converter between one class's stored scores and its displayed values in the unit `kind`.

    A value in the unit "outcome" is the prediction for a reference row, for which every other term scores zero.
    """

    model: Model
    kind: UnitKind = "score"
    output_index: int = 0
    #: A binary model is displayed for `classes[0]`: scores are negated, ratios inverted and risks complemented.
    is_complement: bool = False

    @property
    def sign(self) -> int:
        """-1 if a higher stored score is shown as a lower value, otherwise 1."""
        return -1 if self.is_complement else 1

    @property
    def displayed_class(self) -> ClassLabel | None:
        """The class that the values refer to; None for regression and for a binary model's second class."""
        return get_complement_class(self.model, True) if self.is_complement else self.class_label

    @property
    def name(self) -> str:
        name = get_unit_names(self.model)[self.kind]
        return get_probability_noun(self.model, self.displayed_class).capitalize() if name == "Risk" else name

    @property
    def class_label(self) -> ClassLabel | None:
        """The label of the output's class, or None unless the model has a score per class."""
        classes = self.model.classes
        return classes[self.output_index] if classes and self.model.n_outputs > 1 else None

    @property
    def is_percent(self) -> bool:
        return self.kind == "outcome" and self.model.is_classifier

    @property
    def depends_on_other_classes(self) -> bool:
        return self.kind == "outcome" and self.model.link_function.is_softmax

    @property
    def neutral(self) -> float:
        """The displayed value of a score of zero."""
        return float(self.convert_scores(np.zeros(self.model.n_outputs)))

    def convert_scores(self, scores: FloatArray) -> FloatArray:
        """Convert `scores` (class axis last) to the displayed values of class `output_index`, in the unit `kind`."""
        if self.kind == "outcome":
            responses = self.model.link_function.compute_responses(scores + self.model.intercept)[
                ..., self.output_index
            ]
            return (1 - responses if self.is_complement else responses) * (100 if self.is_percent else 1)
        signed = self.sign * scores[..., self.output_index] + 0.0
        with np.errstate(over="ignore"):
            return np.exp(signed) if self.kind == "ratio" else signed

    def compute_offsets(self, scores: FloatArray) -> FloatArray:
        """Compute, for each cell of `scores`, the score at `output_index` that would be displayed as no effect.

        The last axis of `scores` is the class axis. The offset is zero except for a softmax probability, which also
        depends on the other classes' scores in the cell.
        """
        if not self.depends_on_other_classes:
            return np.zeros(scores.shape[:-1])
        intercepts = np.delete(self.model.intercept, self.output_index)
        others = np.delete(scores, self.output_index, axis=-1) + intercepts
        with np.errstate(invalid="ignore"):
            return np.logaddexp.reduce(others, axis=-1) - np.logaddexp.reduce(intercepts)

    def compute_effects(self, scores: FloatArray) -> FloatArray:
        """Compute this class's effect in each cell of `scores`, whose last axis is the class axis.

        An effect is the class's score minus its offset from `compute_offsets`. The displayed value of a cell depends
        only on its effect.
        """
        with np.errstate(invalid="ignore"):
            return scores[..., self.output_index] - self.compute_offsets(scores)

    def add_class_axis(self, effects: ArrayLike) -> FloatArray:
        """Append a class axis to the scores `effects`, with `effects` at `output_index` and zero elsewhere."""
        return np.where(
            np.arange(self.model.n_outputs) == self.output_index, np.asarray(effects)[..., None], 0.0
        )

    def convert_to_effects(self, values: FloatArray) -> FloatArray:
        """Convert `values` in this unit to effects, as the inverse of `convert_scores(add_class_axis(effects))`.

        Raise InputError if a value is outside the unit's range.
        """
        model = self.model
        if self.kind == "score":
            return self.sign * values + 0.0
        responses = values / 100 if self.is_percent else values
        if self.kind == "ratio":
            effects = self.sign * links.LOG.compute_scores(values)
        elif model.link_function.is_softmax:
            others = np.logaddexp.reduce(np.delete(model.intercept, self.output_index))
            effects = links.LOGIT.compute_scores(responses) + others - model.intercept[self.output_index]
        else:
            responses = 1 - responses if self.is_complement else responses
            effects = model.link_function.compute_scores(responses) - model.intercept[self.output_index]
        is_invalid = ~np.isfinite(effects) | (self.is_percent & ((values <= 0) | (values >= 100)))
        if is_invalid.any():
            allowed = "between 0 and 100%" if self.is_percent else "finite and above 0"
            raise UnitRangeError(
                f"{self.name} must be {allowed}, but this gives {values[is_invalid][0]:.4g}."
            )
        return np.where(values == self.neutral, 0.0, effects)

    @property
    def title(self) -> str:
        outcome = format_outcome_name(self.model, self.displayed_class)
        if self.name == "Outcome":
            return f"Predicted {outcome.removeprefix('the ')}"
        return f"Change in {outcome}" if self.name == "Change" else f"{self.name} of {outcome}"
