"""Conversion of GAM Changer's model object to a Model.

Error messages here are sentence fragments. `reader.translate_read_errors` embeds them in a complete message.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any, Literal, NamedTuple

import numpy as np
from msgspec import Struct

from ebm_engine.errors import InputError
from ebm_engine.formats.documents.json_arrays import parse_float_array
from ebm_engine.model import (
    Axis,
    CategoricalAxis,
    ContinuousAxis,
    Feature,
    FloatArray,
    IndexArray,
    Model,
    Term,
)
from ebm_engine.model.columns import format_label
from ebm_engine.model.rebinning import find_source_bins, merge_axes, refine_term, refine_to_shared_levels
from ebm_engine.model.validation import validate_axis, validate_model

#: The key in `Feature.extras` of a sample's category codes, if they are not 1, 2, 3 and so on.
CODES_KEY = "gamchanger_codes"
MULTICLASS_MESSAGE = "it has several scores per bin, and GAM Changer's format cannot hold a multiclass model"

_FeatureType = Literal["continuous", "categorical"]


class _TermRecord(Struct, rename="camel"):
    name: str
    type: Literal["continuous", "categorical", "interaction"]
    additive: list[Any]
    error: list[Any] | None = None
    count: list[float] | None = None
    bin_edge: list[float] = []
    bin_label: list[float | str] = []
    hist_edge: list[float | str] = []
    hist_count: list[float] = []
    name1: str = ""
    name2: str = ""
    type1: _FeatureType = "continuous"
    type2: _FeatureType = "continuous"
    bin_label1: list[float | str] = []
    bin_label2: list[float | str] = []
    hist_count1: list[float] = []
    hist_count2: list[float] = []


class ModelRecord(Struct, rename="camel"):
    intercept: float | list[float]
    features: list[_TermRecord]
    #: The oldest files lack `is_classifier` and `label_encoder`, and store category names instead of codes.
    is_classifier: bool = False
    label_encoder: dict[str, dict[str, str | float]] | None = None


class BinMapping(NamedTuple):
    """The mapping from a GAM Changer file's bins to the bins of `axis`.

    `target_indices[i]` is the zero-based index of the file's bin `i` among the regular bins of `axis`, which exclude
    the missing and unseen bins.
    """

    axis: Axis
    target_indices: IndexArray

    def find_non_empty_bins(self) -> IndexArray:
        """Return the indices of the file's bins that have a non-zero width.

        Rounding can make consecutive bin edges equal. Of the bins that start at the same edge, only the last is
        non-empty.
        """
        return np.flatnonzero(np.diff(self.target_indices, append=-1))


def build_continuous_bins(name: str, cuts: Sequence[float | str]) -> BinMapping:
    numbers = parse_float_array(list(cuts), 1, f"the bin edges of '{name}'") + 0.0
    if not (np.diff(numbers) >= 0).all():
        raise InputError(f"the bin edges of '{name}' are not in ascending order")
    unique_cuts, cut_indices = np.unique(numbers, return_inverse=True)
    axis = ContinuousAxis(name, unique_cuts)
    validate_axis(axis)
    return BinMapping(axis, np.append(0, cut_indices + 1))


def _decode_level_names(record: ModelRecord, name: str, codes: Sequence[float | str]) -> list[str]:
    if record.label_encoder is None:
        return [format_label(code) for code in codes]
    names = record.label_encoder.get(name, {})
    if not all(format_label(code) in names for code in codes):
        raise InputError(f"'{name}' has a level without a name")
    return [format_label(names[format_label(code)]) for code in codes]


def _build_categorical_bins(name: str, levels: Sequence[str]) -> BinMapping:
    axis = CategoricalAxis.from_labels(name, levels)
    validate_axis(axis)
    return BinMapping(axis, np.arange(len(levels)))


def parse_padded_table(nested_lists: list[Any], bins: Sequence[BinMapping], description: str) -> FloatArray:
    """Parse `nested_lists` into an array with one axis per element of `bins`, plus an output axis of length 1.

    Each feature axis is padded with 0 for the missing and unseen bins. `description` names the values in error
    messages.
    """
    table = parse_float_array(nested_lists, len(bins), description)
    if table.shape != tuple(len(mapping.target_indices) for mapping in bins):
        raise InputError(f"{description} do not fit their bins")
    return np.pad(table[np.ix_(*(mapping.find_non_empty_bins() for mapping in bins))], 1)[..., np.newaxis]


def _build_term(source: _TermRecord, bins: Sequence[BinMapping], weights: FloatArray | None) -> Term:
    deviations = (
        None
        if source.error is None
        else parse_padded_table(source.error, bins, f"the errors of '{source.name}'")
    )
    return Term(
        tuple(mapping.axis for mapping in bins),
        parse_padded_table(source.additive, bins, f"the scores of '{source.name}'"),
        weights,
        None if deviations is None else np.abs(deviations),
        weights_estimated=weights is not None and len(bins) > 1,
    )


def _build_continuous_feature(
    name: str, edges: Sequence[float | str], source: _TermRecord | None = None
) -> Feature:
    if len(edges) < 2:
        raise InputError(f"'{name}' has no bin edges")
    low, high = float(edges[0]), float(edges[-1])
    histogram = None
    if source and source.hist_count and len(source.hist_edge) == len(source.hist_count) + 1:
        uniform_edges = np.linspace(low, high, len(source.hist_edge))
        if np.allclose(np.array(source.hist_edge, dtype=float), uniform_edges, atol=(high - low) / 1000):
            histogram = np.pad(np.array(source.hist_count, dtype=float), 1)
    return Feature(name, "continuous", (low, high), histogram)


def _parse_main_effect(record: ModelRecord, source: _TermRecord) -> tuple[Feature, Term]:
    name = source.name
    if any(isinstance(score, list) for score in source.additive):
        raise InputError(MULTICLASS_MESSAGE)
    if source.type == "continuous":
        feature = _build_continuous_feature(name, source.bin_edge, source)
        bins = build_continuous_bins(name, source.bin_edge[1:-1])
    else:
        levels = _decode_level_names(record, name, source.bin_label)
        codes = [format_label(code) for code in source.bin_label]
        is_numbered = codes == [str(number) for number in range(1, len(codes) + 1)]
        extras = {} if is_numbered else {CODES_KEY: dict(zip(codes, levels, strict=True))}
        feature, bins = Feature(name, "nominal", extras=extras), _build_categorical_bins(name, levels)
    weights = None
    if source.count is not None:
        if len(source.count) != len(bins.target_indices):
            raise InputError(f"the counts of '{name}' do not fit its bins")
        weights = np.pad(np.bincount(bins.target_indices, source.count).astype(np.float64), 1)
    return feature, _build_term(source, [bins], weights)


def _build_pair_bins(
    record: ModelRecord, name: str, feature_type: _FeatureType, labels: list[Any], counts: list[float]
) -> BinMapping:
    if feature_type == "continuous":
        return build_continuous_bins(name, labels[1:-1])
    levels = _decode_level_names(record, name, labels)
    # GAM Changer's exporter can renumber a main effect's levels but leave its pairs sorted by label. The only
    # evidence is the order of the histogram counts.
    main_effect_counts = next(
        (source.hist_count for source in record.features if source.name == name), counts
    )
    if main_effect_counts != counts and len(main_effect_counts) == len(levels):
        sorted_levels = sorted(zip(levels, main_effect_counts, strict=True))
        if [count for _, count in sorted_levels] == counts:
            levels = [level for level, _ in sorted_levels]
    return _build_categorical_bins(name, levels)


def _compute_marginal_weights(main_effects_model: Model, axis: Axis) -> FloatArray | None:
    """Return the bin weights of the main effect of `axis.feature`, rebinned to `axis`.

    Return None if `main_effects_model` has no such main effect, or if its weights are absent or all 0.
    """
    main_effect = main_effects_model.find_term([axis.feature])
    if main_effect is None or main_effect.weights is None or not main_effect.weights.any():
        return None
    if type(main_effect.axes[0]) is not type(axis):
        raise InputError(f"the bins of '{axis.feature}' do not match its type")
    refined_term = refine_term(main_effects_model, main_effect, (merge_axes([main_effect.axes[0], axis]),))
    return np.bincount(find_source_bins(axis, refined_term.axes[0]), refined_term.weights, axis.size).astype(
        np.float64
    )


def _parse_pair(record: ModelRecord, source: _TermRecord, main_effects_model: Model) -> Term:
    bins = [
        _build_pair_bins(record, source.name1, source.type1, source.bin_label1, source.hist_count1),
        _build_pair_bins(record, source.name2, source.type2, source.bin_label2, source.hist_count2),
    ]
    margins = [
        margin
        for mapping in bins
        if (margin := _compute_marginal_weights(main_effects_model, mapping.axis)) is not None
    ]
    weights = reduce(np.outer, margins) / margins[0].sum() if len(margins) == 2 else None
    return _reorder_pair_categories(_build_term(source, bins, weights), main_effects_model)


def _reorder_pair_categories(term: Term, main_effects_model: Model) -> Term:
    """Return the pair `term` with its categories in the order of their main effects."""
    axes = []
    for axis in term.axes:
        main_effect = main_effects_model.find_term([axis.feature])
        axes.append(
            merge_axes([main_effect.axes[0], axis])
            if main_effect and isinstance(axis, CategoricalAxis)
            else axis
        )
    return refine_term(main_effects_model, term, tuple(axes))


def read_model(record: ModelRecord) -> Model:
    """Convert GAM Changer's model object to a validated Model."""
    intercept = np.array(record.intercept, dtype=np.float64, ndmin=1)
    if len(intercept) != 1:
        raise InputError(MULTICLASS_MESSAGE)
    link, classes = ("logit", (0, 1)) if record.is_classifier else ("identity", None)
    main_effects = [
        _parse_main_effect(record, source) for source in record.features if source.type != "interaction"
    ]
    features, terms = [feature for feature, _ in main_effects], [term for _, term in main_effects]
    main_effects_model = Model(tuple(features), tuple(terms), intercept, link, classes)
    validate_model(main_effects_model)
    for source in record.features:
        if source.type == "interaction":
            terms.append(_parse_pair(record, source, main_effects_model))
            for axis, edges in zip(terms[-1].axes, (source.bin_label1, source.bin_label2), strict=True):
                if axis.feature not in (feature.name for feature in features):
                    is_continuous = isinstance(axis, ContinuousAxis)
                    features.append(
                        _build_continuous_feature(axis.feature, edges)
                        if is_continuous
                        else Feature(axis.feature, "nominal")
                    )
    model = Model(tuple(features), tuple(terms), intercept, link, classes)
    validate_model(model)
    # An export also refines the original model to shared bin levels, and the history must replay from that model.
    return refine_to_shared_levels(model)
