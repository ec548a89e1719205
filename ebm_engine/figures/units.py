"""The units in which graphs display scores.

A classifier's scores are shown as log-odds, odds ratios or risks, and a regressor's in outcome units or as ratios.
"""

from ebm_engine.editing.units import UnitKind, ValueUnit, get_unit_names
from ebm_engine.formatting import format_number, remove_noise
from ebm_engine.model import FloatArray
from ebm_engine.model.descriptions import format_outcome_name
from ebm_engine.model.exposure import describe_rate_unit

__all__ = ["Unit", "UnitKind", "get_unit_names"]


class Unit(ValueUnit):
    """A `ValueUnit` that also formats the value labels, hover text and explanation of a graph."""

    __slots__ = ()

    def convert_scores(self, scores: FloatArray) -> FloatArray:
        """Convert `scores` to displayed values, with 0 for the floating-point error that flattening a term leaves."""
        values = ValueUnit.convert_scores(self, scores)
        if self.kind != "score":
            return values
        return remove_noise(values, self.model.intercept[0] if self.model.link_function.is_identity else 1)

    def format_value(self, value: float) -> str:
        """Format a `value` that is already in this unit."""
        if self.kind == "score":
            return ("+" if value > 0 else "") + format_number(value, 3)
        return (
            f"× {format_number(value, 3)}"
            if self.kind == "ratio"
            else f"{format_number(value, 3)}%"
            if self.is_percent
            else format_number(value, 4)
        )

    def build_hover_template(self, variable: str) -> str:
        """Build the Plotly hover template that formats `variable`, such as "y", in this unit.

        The format has enough significant digits to display a value as the user typed it.
        """
        if self.kind == "ratio":
            return f"× %{{{variable}:.4~r}}"
        if self.is_percent:
            return f"%{{{variable}:.4~r}}%"
        digits = 6 if self.kind == "outcome" or self.model.link_function.is_identity else 4
        return f"%{{{variable}:{'+' * (self.kind == 'score')}.{digits}~r}}"

    @property
    def axis_title(self) -> str:
        """`title`, with the reference case if the values are predictions."""
        reference = "all else average".replace(" ", "\N{NO-BREAK SPACE}")
        return f"{self.title}, {reference}" if self.kind == "outcome" else self.title

    @property
    def explanation(self) -> str:
        """One sentence on how to read the values."""
        outcome = format_outcome_name(self.model, self.displayed_class)
        if self.kind == "outcome":
            return (
                f"For {self.model.outcome_names.case_noun} that are average on every other graph. The baseline is "
                f"{self.format_value(self.neutral)}{describe_rate_unit(self.model)}."
            )
        if self.name == "Change":
            return f"What is added to {outcome}, compared with the average case."
        if self.name == "Score":
            action = "Subtracted from" if self.is_complement else "Added to"
            return f"{action} the model's score on the '{self.model.link}' scale; 0 is the average case."
        subject = f"the odds of {outcome}" if self.model.is_classifier else outcome
        double = "× 2" if self.kind == "ratio" else "+0.69"
        against = ", against a class at the neutral line" if self.model.link_function.is_softmax else ""
        return f"{double} doubles {subject} compared with the average case{against}."
