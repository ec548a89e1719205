"""The input data of a term's plot."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ebm_engine.editing.selection import Region
from ebm_engine.editing.units import UnitKind
from ebm_engine.evaluation.explanations.observed_effects import ObservedEffect
from ebm_engine.figures import theme
from ebm_engine.figures.axis_scales import AxisScale, Span, build_axis_scale
from ebm_engine.figures.density import DatasetDistribution
from ebm_engine.figures.units import Unit
from ebm_engine.model import MISSING, Axis, FloatArray, Model, Term, TermKey
from ebm_engine.model.rebinning import merge_axes, rebin_table, transpose_term


class Layer(NamedTuple):
    """One version of the term."""

    name: str
    colour: str
    term: Term
    unit: Unit

    @property
    def values(self) -> FloatArray:
        return self.unit.convert_scores(self.term.scores)


def find_first_bin(axis: Axis, region: Region) -> int:
    """Return the first bin of `axis` that `region` selects."""
    if not region.values:
        return MISSING if region.missing else axis.size - 1
    if region.categories:
        return axis.find_bin(region.categories[0])
    return 1 if region.low is None else axis.find_bin(region.low)


def slice_term(term: Term, slices: tuple[Region, ...]) -> Term:
    """Return `term` with each feature in `slices` fixed at the first bin of its region."""
    if not slices:
        return term
    region_by_feature = {region.feature: region for region in slices}
    index = tuple(
        find_first_bin(axis, region_by_feature[axis.feature])
        if axis.feature in region_by_feature
        else slice(None)
        for axis in term.axes
    )
    return Term(
        tuple(axis for axis in term.axes if axis.feature not in region_by_feature),
        term.scores[index],
        weights=None if term.weights is None else term.weights[index],
        deviations=None if term.deviations is None else term.deviations[index],
        edited=None if term.edited is None else term.edited[index],
        weights_estimated=term.weights_estimated,
    )


def _have_equal_values(first: Layer, second: Layer) -> bool:
    axes = [merge_axes(axis_pair) for axis_pair in zip(first.term.axes, second.term.axes, strict=True)]
    first_values, second_values = (
        rebin_table(layer.values, layer.term.axes, axes) for layer in (first, second)
    )
    return np.array_equal(first_values, second_values)


class PlotData(NamedTuple):
    """The models, term and display options of one plot."""

    model: Model
    key: TermKey
    #: `original` is drawn in grey where it differs, and `preview` in orange. A missing term is drawn as zero.
    original: Model | None = None
    preview: Model | None = None
    output: int = 0
    unit_kind: UnitKind = "score"
    span: Span = "bulk"
    selection: tuple[Region, ...] = ()
    #: The regions at which the features after the first two are fixed.
    slices: tuple[Region, ...] = ()
    #: The minimum and maximum score that the axis must include, so that terms can share one range.
    score_range: tuple[float, float] | None = None
    observed: tuple[ObservedEffect, ...] | None = None
    #: The legend labels of the original, the current version and the preview.
    names: tuple[str, str, str] = ("Original", "Current", "Preview")
    #: See `Unit.is_complement`.
    is_complement: bool = False
    #: The datasets to draw below a main effect, on the axis of `term`.
    distributions: tuple[DatasetDistribution, ...] = ()
    #: Whether a multiclass main effect also has a curve for each class other than `output`.
    shows_all_classes: bool = False
    #: The index in `key` of the feature over which a pair is drawn as curves; None for a heatmap.
    curve_axis: int | None = None

    @property
    def term(self) -> Term:
        return self._extract_term(self.model)

    @property
    def unit(self) -> Unit:
        return Unit(self.model, self.unit_kind, self.output, self.is_complement)

    def _extract_term(self, model: Model) -> Term:
        """Return the term `key` of `model`, with its axes in the order of `key` and with `slices` applied.

        If `model` lacks the term, return a term with zero scores and the axes that it has in another of the models.
        """
        full_term = model.find_term(self.key)
        if full_term is None:
            others = (
                other.find_term(self.key) for other in (self.model, self.original, self.preview) if other
            )
            template_term = next(term for term in others if term is not None)
            full_term = Term(template_term.axes, np.zeros_like(template_term.scores), template_term.weights)
        return slice_term(transpose_term(full_term, tuple(self.key)), self.slices)

    def build_layers(self) -> list[Layer]:
        """Build the layers from back to front: the original if it differs, the current version and any preview."""
        models = (self.original, self.model, self.preview)
        colours = (theme.ORIGINAL, theme.CURRENT, theme.PREVIEW)
        layers = [
            Layer(name, colour, self._extract_term(model), self.unit._replace(model=model))
            for name, colour, model in zip(self.names, colours, models, strict=True)
            if model is not None
        ]
        return layers[1:] if self.original and _have_equal_values(*layers[:2]) else layers

    def add_class_axis(self, scores: ArrayLike) -> FloatArray:
        """Add a class axis that holds `scores` for the displayed class and zero for the others."""
        return self.unit.add_class_axis(scores)

    def compute_suggested_effect(self, suggestion: ObservedEffect) -> float:
        """Return the value to plot for `suggestion`, a score estimated from the dataset's outcomes.

        The value is `suggestion.suggested` minus the weighted mean of `Unit.compute_offsets` over the cells that
        `suggestion` covers.
        """
        term, cells = self.term, tuple(slice(span.first, span.last + 1) for span in suggestion.spans[:2])
        offsets, weights = self.unit.compute_offsets(term.scores[cells]), term.get_effective_weights()[cells]
        return suggestion.suggested - float(np.average(offsets, weights=weights if weights.any() else None))

    def list_suggestions(self) -> list[ObservedEffect]:
        """List the scores that the outcomes suggest (`observed`) for the cells in the displayed slice of the term."""
        axes = self.model.get_term(self.key).axes[2:]
        fixed_bins = [find_first_bin(axis, region) for axis, region in zip(axes, self.slices, strict=True)]
        return [
            suggestion
            for suggestion in self.observed or ()
            if all(
                span.first <= index <= span.last
                for span, index in zip(suggestion.spans[2:], fixed_bins, strict=True)
            )
        ]

    def find_region(self, feature: str) -> Region | None:
        """Return the selected region of `feature`, or None."""
        return next((region for region in self.selection if region.feature == feature), None)

    def list_plotted_axes(self) -> list[int]:
        """List the index in `key` of the feature on the x axis and, for a heatmap, of that on the y axis."""
        return [0, 1][: len(self.key)] if self.curve_axis is None else [self.curve_axis]

    def build_scale(self, axis_index: int) -> AxisScale:
        """Build the scale of the plotted term's axis at `axis_index`."""
        term = self.term
        name = term.features[axis_index]
        source_model = next(
            m for m in (self.model, self.original) if m and name in {f.name for f in m.features}
        )
        scale = build_axis_scale(source_model, term, name, self.span, self.find_region(name))
        previewed = next((f for f in self.preview.features if f.name == name), None) if self.preview else None
        return scale._replace(feature=previewed or scale.feature)

    def build_selection_shapes(
        self, boxes: list[dict[str, Any]], fill_opacity: float
    ) -> list[dict[str, Any]]:
        style = {
            "type": "rect",
            "name": "selection",
            "fillcolor": theme.format_rgba(theme.PREVIEW, fill_opacity),
            "line": {
                "color": theme.PREVIEW,
                "width": 1 if fill_opacity else 2,
                "dash": "dot" if fill_opacity else "solid",
            },
        }
        return [style | box for box in boxes] if self.selection else []


def compute_shared_score_range(model: Model, output_index: int = 0) -> tuple[float, float]:
    """Return the `(minimum, maximum)` score of output `output_index` over all terms of `model`.

    Only cells with positive training weight count. The range always includes 0.
    """
    extremes = [0.0]
    for term in model.terms:
        scores = term.scores[..., output_index][term.get_effective_weights() > 0]
        extremes += [scores.min(), scores.max()]
    finite = np.array(extremes)[np.isfinite(extremes)]
    return float(finite.min()), float(finite.max())
