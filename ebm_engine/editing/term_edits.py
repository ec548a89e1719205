"""The edit types that change the selected cells of one term."""

from typing import ClassVar, Literal

from msgspec.structs import replace

from ebm_engine.editing.base_edit import (
    BaseEdit,
    describe_binary_response,
    describe_ordered_region,
    format_unit_title,
    validate_complement,
)
from ebm_engine.editing.selection import Region, describe_region
from ebm_engine.editing.units import UnitKind, ValueUnit, get_unit_names
from ebm_engine.errors import InputError
from ebm_engine.formatting import format_exact_number
from ebm_engine.model import ClassLabel, Model, TermKey
from ebm_engine.model.descriptions import format_effect

_MAX_TYPED_DIGITS = 12


def _format_ratio_suffix(model: Model, score: float) -> str:
    """Format `score` as a ratio to append to a description, or return "" unless the link has a ratio scale."""
    is_ratio = model.link_function.is_ratio_scale and 0 < abs(score) < 20
    return f", or {format_effect(replace(model, target_name='', classes=None), score)}" if is_ratio else ""


def _format_number(value: float) -> str:
    """Format `value` exactly if it is short enough to be user input, and otherwise with four significant digits."""
    return format_exact_number(value) if float(f"{value:.{_MAX_TYPED_DIGITS}g}") == value else f"{value:.4g}"


class TermEdit(BaseEdit, frozen=True, kw_only=True):
    """Base class of the edits that change the selected cells of one term.

    Parameters
    ----------
    term : tuple of str
        The names of the term's features.
    where : tuple of Region, default=()
        At most one region per feature. All bins of a feature without a region are selected.
    class_label : str, int, float or bool, optional
        The class to edit in a multiclass model. None edits all classes.
    along : str, optional
        The feature along which a curve is fitted; by default the term's first.
    unit : {'score', 'ratio', 'outcome'}, default='score'
        The unit of the edit's values. 'outcome' is a classifier's risk in percent, or the predicted value.
    is_complement : bool, default=False
        Whether values and directions refer to a binary model's first class instead of its second.
    """

    term: TermKey
    where: tuple[Region, ...] = ()
    class_label: ClassLabel | None = None
    along: str | None = None
    unit: UnitKind = "score"
    is_complement: bool = False

    #: The units in which the operation is computed. With any other `unit` it is computed on the link scale.
    operand_units: ClassVar[tuple[UnitKind, ...]] = ()
    #: What the operation requires of the feature `along`. "any" accepts every bin. "values" skips the missing and
    #: unseen bins. "order" skips them too, and requires an ordered feature.
    axis_requirement: ClassVar[Literal["any", "values", "order"]] = "any"
    #: The description for the history, with the placeholder {term}.
    description_template: ClassVar[str]

    def format_template(self, model: Model) -> str:
        """Return the description of the edit, with the placeholder {term} for the term's title."""
        return self.description_template

    def format_description(self, model: Model) -> str:
        prefix, _, suffix = self.format_template(model).partition("{term}")
        parts = [*self.describe_unit(model), *self._describe_cells(model)]
        return (
            prefix + model.format_term_title(self.term) + suffix + (f" ({'; '.join(parts)})" if parts else "")
        )

    def build_unit(self, model: Model, output_index: int) -> ValueUnit:
        """Build the `ValueUnit` for this edit's `unit` and the output `output_index` of `model`.

        Raise InputError if `unit` or `is_complement` is invalid for `model`.
        """
        validate_complement(model, self.is_complement)
        if self.unit not in get_unit_names(model):
            raise InputError(f"unit='{self.unit}' is not available with the link '{model.link}'.")
        unit = ValueUnit(model, self.unit, output_index, self.is_complement)
        if unit.depends_on_other_classes and self.class_label is None:
            raise InputError("unit='outcome' requires a class_label, because the classes' risks sum to 100%.")
        return unit

    def build_operand_unit(self, model: Model, output_index: int) -> ValueUnit:
        """Build the unit in which the operation is computed: `unit` if it is in `operand_units`, else "score"."""
        unit = self.build_unit(model, output_index)
        return unit if self.unit in self.operand_units else unit._replace(kind="score")

    def describe_unit(self, model: Model) -> list[str]:
        """Return the phrases that name the edit's class and, if the result depends on the unit, its unit."""
        if not self.operand_units:
            return [] if self.class_label is None else [f"class {model.get_class_title(self.class_label)}"]
        unit = self.build_operand_unit(
            model, 0 if self.class_label is None else model.get_output_index(self.class_label)
        )
        is_for_all_classes = model.n_outputs > 1 and self.class_label is None
        return [f"{unit.name.lower()} of every class" if is_for_all_classes else format_unit_title(unit)]

    def format_value(self, model: Model, value: float) -> str:
        if self.unit == "ratio":
            return f"× {_format_number(value)}"
        return _format_number(value) + "%" * (self.unit == "outcome" and model.is_classifier)

    def format_ratio_suffix(self, model: Model, value: float) -> str:
        return _format_ratio_suffix(model, value) if self.unit == "score" else ""

    def _describe_cells(self, model: Model) -> list[str]:
        along = None if self.axis_requirement == "any" else self.along or self.term[0]
        parts = []
        for region in self.where:
            if region.feature == along:
                parts += describe_ordered_region(model, region, getattr(self, "include_edges", True))
            else:
                parts.append(describe_region(model, region))
        if along and len(self.term) > 1:
            parts.append(f"along {model.format_term_title([along])}")
        restricted = {along, *(region.feature for region in self.where)}
        if titles := [model.format_term_title([name]) for name in self.term if name not in restricted]:
            parts.append(f"including missing and unseen {' and '.join(titles)}")
        return parts


class Flatten(TermEdit, frozen=True, kw_only=True, tag="flatten"):
    """Set the selected cells to one level.

    Parameters
    ----------
    to : {'mean', 'left', 'right', 'zero'}, default='mean'
        The weighted mean of the selection, the score of its first or last bin, or zero.
    term, where, class_label, along, unit, is_complement
        The selection and its unit; see `ebm_engine.editing.term_edits.TermEdit`.
    """

    to: Literal["mean", "left", "right", "zero"] = "mean"

    def format_template(self, model: Model) -> str:
        level_names = {
            "mean": "its mean",
            "left": "its left edge",
            "right": "its right edge",
            "zero": "no effect",
        }
        return f"Flatten {{term}} to {level_names[self.to]}"


class Monotonize(TermEdit, frozen=True, kw_only=True, tag="monotonize"):
    """Replace the selected scores by their weighted isotonic regression.

    Parameters
    ----------
    direction : {'up', 'down', 'auto'}, default='auto'
        'auto' selects the direction with the smaller change. An estimator first uses an expectation of its review.
    include_edges : bool, default=True
        Whether the steps into and out of the selection must be monotone too.
    term, where, class_label, along, unit, is_complement
        The selection and its unit; see `ebm_engine.editing.term_edits.TermEdit`.
    """

    direction: Literal["up", "down", "auto"] = "auto"
    include_edges: bool = True
    axis_requirement = "order"

    def describe_unit(self, model: Model) -> list[str]:
        return describe_binary_response(model, self.is_complement) or super().describe_unit(model)

    def format_template(self, model: Model) -> str:
        return "Make {term} " + {"up": "only rise", "down": "only fall", "auto": "monotone"}[self.direction]


class Rescale(TermEdit, frozen=True, kw_only=True, tag="rescale"):
    """Multiply the distance from the neutral value, which for a ratio is measured on the log scale.

    Parameters
    ----------
    factor : float
        The multiplier.
    term, where, class_label, along, unit, is_complement
        The selection and its unit; see `ebm_engine.editing.term_edits.TermEdit`.
    """

    factor: float
    operand_units = ("score", "outcome")

    def format_template(self, model: Model) -> str:
        return f"Rescale {{term}} by {format_exact_number(self.factor)}"


class Shift(TermEdit, frozen=True, kw_only=True, tag="shift"):
    """Add a constant to the selected values.

    Parameters
    ----------
    amount : float
        The value to add or, if `unit` is 'ratio', to multiply by.
    term, where, class_label, along, unit, is_complement
        The selection and its unit; see `ebm_engine.editing.term_edits.TermEdit`.
    """

    amount: float
    operand_units = ("score", "ratio", "outcome")

    def format_template(self, model: Model) -> str:
        amount = "+" * (self.unit != "ratio" and self.amount >= 0) + self.format_value(model, self.amount)
        amount = amount.replace("%", " percentage points")
        return f"Shift {{term}} by {amount}{self.format_ratio_suffix(model, self.amount)}"


class SetValue(TermEdit, frozen=True, kw_only=True, tag="setvalue"):
    """Set the selected cells to a value.

    Parameters
    ----------
    value : float
        The new value, in `unit`.
    term, where, class_label, along, unit, is_complement
        The selection and its unit; see `ebm_engine.editing.term_edits.TermEdit`.
    """

    value: float
    operand_units = ("score", "ratio", "outcome")

    def format_template(self, model: Model) -> str:
        return f"Set {{term}} to {self.format_value(model, self.value)}{self.format_ratio_suffix(model, self.value)}"


class Cap(TermEdit, frozen=True, kw_only=True, tag="cap"):
    """Clip the selected values. At least one limit is required.

    Parameters
    ----------
    floor, ceiling : float, optional
        The lower and upper limits, in `unit`.
    term, where, class_label, along, unit, is_complement
        The selection and its unit; see `ebm_engine.editing.term_edits.TermEdit`.
    """

    floor: float | None = None
    ceiling: float | None = None
    operand_units = ("score", "ratio", "outcome")

    def format_template(self, model: Model) -> str:
        limits = {"at least": self.floor, "at most": self.ceiling}
        limit_texts = [
            f"{prefix} {self.format_value(model, limit)}"
            for prefix, limit in limits.items()
            if limit is not None
        ]
        return f"Cap {{term}} to {' and '.join(limit_texts)}"


class Interpolate(TermEdit, frozen=True, kw_only=True, tag="interpolate"):
    """Replace the selected values by a straight line.

    Parameters
    ----------
    method : {'ends', 'line'}, default='ends'
        The line through the first and last selected bins, or the weighted least-squares line.
    term, where, class_label, along, unit, is_complement
        The selection and its unit; see `ebm_engine.editing.term_edits.TermEdit`.
    """

    method: Literal["ends", "line"] = "ends"
    operand_units = ("score", "outcome")
    axis_requirement = "order"

    def format_template(self, model: Model) -> str:
        return "Interpolate {term} " + ("between the ends" if self.method == "ends" else "by a fitted line")


class Smooth(TermEdit, frozen=True, kw_only=True, tag="smooth"):
    """Replace the selected scores by a smooth curve, fitted by weighted least squares.

    Parameters
    ----------
    method : {'spline', 'natural', 'polynomial'}, default='spline'
        A smoothing spline, a natural cubic spline or a polynomial.
    strength : float, optional
        The smoothing spline's penalty, from 0 to 1 (nearly a line). None selects it by cross-validation.
    degrees : int, default=3
        The natural spline's degrees of freedom without the constant, or the polynomial's degree. Range: [1, 30].
    term, where, class_label, along, unit, is_complement
        The selection and its unit; see `ebm_engine.editing.term_edits.TermEdit`.
    """

    method: Literal["spline", "natural", "polynomial"] = "spline"
    strength: float | None = None
    degrees: int = 3
    axis_requirement = "order"

    def format_template(self, model: Model) -> str:
        strength_text = "cross-validated" if self.strength is None else f"strength {self.strength:g}"
        curve_names = {
            "spline": f"a smoothing spline, {strength_text}",
            "natural": f"a natural spline with {self.degrees} degrees of freedom",
            "polynomial": f"a polynomial of degree {self.degrees}",
        }
        return f"Smooth {{term}} with {curve_names[self.method]}"


class Simplify(TermEdit, frozen=True, kw_only=True, tag="simplify"):
    """Replace the selected scores by the closest step function. Exactly one of `steps` and `cuts` is required.

    Parameters
    ----------
    steps : int, optional
        The maximum number of levels, at least 1. Unordered categories form that many groups.
    cuts : tuple of float, default=()
        The values of a continuous feature at which a new step starts. Each step gets its weighted mean score.
    term, where, class_label, along, unit, is_complement
        The selection and its unit; see `ebm_engine.editing.term_edits.TermEdit`.
    """

    steps: int | None = None
    cuts: tuple[float, ...] = ()
    axis_requirement = "values"

    def format_template(self, model: Model) -> str:
        if self.cuts:
            cut_texts = [format_exact_number(cut) for cut in sorted(set(self.cuts))]
            return f"Simplify {{term}} to steps that change at {'; '.join(cut_texts)}"
        return f"Simplify {{term}} to {self.steps} steps"


class Draw(TermEdit, frozen=True, kw_only=True, tag="draw"):
    """Replace the selected values from the first to the last control point by a curve through the points.

    The curve is a monotone cubic interpolant, so it never overshoots. A bin that contains a point gets that point's
    value, and any other bin the curve's value at its midpoint. Wide bins are split.

    Parameters
    ----------
    points : tuple of (float, float)
        At least two `(feature value, value in unit)` pairs, in any order. The feature must be continuous.
    term, where, class_label, along, unit, is_complement
        The selection and its unit; see `ebm_engine.editing.term_edits.TermEdit`.
    """

    points: tuple[tuple[float, float], ...]
    operand_units = ("score", "ratio", "outcome")
    axis_requirement = "order"

    def format_template(self, model: Model) -> str:
        point_texts = [
            f"{self.format_value(model, value)} at {format_exact_number(feature_value)}"
            for feature_value, value in sorted(self.points)
        ]
        return f"Draw {{term}} through {', '.join(point_texts)}"


class Restore(TermEdit, frozen=True, kw_only=True, tag="restore"):
    """Restore the original model's scores in the selected cells.

    Parameters
    ----------
    term, where, class_label, along, unit, is_complement
        The selection and its unit; see `ebm_engine.editing.term_edits.TermEdit`.
    """

    description_template = "Restore {term} to the original"
