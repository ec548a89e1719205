"""Conversion of a Model to an `ebm` object that InterpretML's loader accepts."""

from collections.abc import Callable
from typing import Any, Literal, get_args

import msgspec
import numpy as np
from msgspec.structs import replace

from ebm_engine.errors import InputError
from ebm_engine.formats.documents.interpretml.reader import KNOWN_KEYS, WorkbenchMetadata
from ebm_engine.formats.documents.json_arrays import convert_to_json_numbers
from ebm_engine.model import Axis, CategoricalAxis, ContinuousAxis, Feature, Model, Term
from ebm_engine.model.outcome_names import OutcomeNames
from ebm_engine.model.rebinning import compute_shared_levels, refine_term, refine_to_shared_levels
from ebm_engine.model.spellings import expand_spellings

type Detail = Literal["minimal", "interpretable", "mergeable", "all"]
DETAIL_LEVELS: tuple[Detail, ...] = get_args(Detail.__value__)
# Above this count, absent bags are written as null. Otherwise the export of a large model without bags could exceed
# the size limits.
_MAX_PLACEHOLDER_SCORES = 10_000_000


class _ObjectBuilder:
    """A builder of one JSON object in InterpretML's format, which omits the fields that `detail` excludes."""

    def __init__(self, kind: str, detail: Detail, **fields: Any) -> None:
        self._known_keys = KNOWN_KEYS[kind]
        self._detail_index = DETAIL_LEVELS.index(detail)
        self.fields = fields
        self.metadata = WorkbenchMetadata()

    def set_field(
        self, key: str, min_detail: Detail, value: Any, build_placeholder: Callable[[], Any]
    ) -> None:
        """Set the field `key` to `value` if the builder's level of detail is at least `min_detail`.

        If `value` is None, the field is omitted, except at the level "all". There InterpretML's loader requires the
        key, so the result of `build_placeholder()` is written and `key` is recorded as a placeholder.
        """
        if value is None and DETAIL_LEVELS[self._detail_index] == "all":
            self.metadata.placeholders.append(key)
            self.fields[key] = value = build_placeholder()
        if value is not None and self._detail_index >= DETAIL_LEVELS.index(min_detail):
            self.fields[key] = np.asarray(value)

    def build_object(self, extras: dict[str, Any]) -> dict[str, Any]:
        metadata = msgspec.to_builtins(self.metadata)
        unknown_fields = {key: value for key, value in extras.items() if key not in self._known_keys}
        return self.fields | ({"workbench": metadata} if metadata else {}) | unknown_fields


def _add_alias_categories(axis: Axis) -> Axis:
    """Return `axis` with an alias category inserted after each category whose label is in the legacy format.

    The alias is the same label in the current format, which is the only format that InterpretML matches.
    """
    if isinstance(axis, ContinuousAxis) or not axis.aliases:
        return axis
    current_labels = {old: (new,) for new, old in axis.aliases.items()}
    slots = [
        part
        for slot in axis.slots
        for part in (slot, *(current_labels[old] for old in slot if old in current_labels))
    ]
    return CategoricalAxis(axis.feature, tuple(slots))


def _add_alias_bins(model: Model, term: Term) -> Term:
    axes = tuple(_add_alias_categories(axis) for axis in term.axes)
    if axes == term.axes:
        return term
    weights = None
    if term.weights is not None:
        # An alias category has no training rows, so its weight is 0.
        original_bin_indices = [
            range(old.size)
            if isinstance(old, ContinuousAxis)
            else [0, *(new.find_bin(slot[0]) for slot in old.slots), -1]
            for old, new in zip(term.axes, axes, strict=True)
        ]
        weights = np.zeros([axis.size for axis in axes])
        weights[np.ix_(*original_bin_indices)] = term.weights
    return replace(refine_term(model, term, axes), weights=weights, weights_estimated=term.weights_estimated)


def prepare_for_interpret(model: Model) -> Model:
    """Return an equivalent model with the category aliases, weights and bags that InterpretML's methods require."""
    model = expand_spellings(model)
    n_bags, terms = model.n_bags or 1, []
    for term in refine_to_shared_levels(model).terms:
        deviations = np.zeros_like(term.scores) if term.deviations is None else term.deviations
        bags = _broadcast_to_bags(term.scores, n_bags) if term.bags is None else term.bags
        weights = term.get_effective_weights() if term.weights is None else term.weights
        terms.append(_add_alias_bins(model, replace(term, weights=weights, deviations=deviations, bags=bags)))
    intercepts, bag_weights = model.bag_intercepts, model.bag_weights
    return replace(
        model,
        terms=tuple(terms),
        bag_intercepts=_broadcast_to_bags(model.intercept, n_bags) if intercepts is None else intercepts,
        bag_weights=np.ones(n_bags) if bag_weights is None else bag_weights,
    )


def _serialize_feature(feature: Feature, levels: list[Axis], detail: Detail) -> dict[str, Any]:
    builder = _ObjectBuilder("feature", detail, name=feature.name, type=feature.kind)
    builder.metadata.display_name, builder.metadata.unit = feature.display_name, feature.unit
    builder.metadata.spellings, builder.metadata.is_fraction = feature.spellings, feature.is_fraction
    builder.metadata.labels, builder.metadata.reference_range = feature.labels, feature.reference_range
    builder.set_field(
        "num_unique_vals", "interpretable", feature.n_unique, lambda: levels[0].size - 2 if levels else 0
    )
    if feature.kind == "continuous":
        axes = [axis for axis in levels if isinstance(axis, ContinuousAxis)]
        builder.fields["cuts"] = [axis.cuts.tolist() for axis in axes]
        low, high = feature.bounds or (None, None)
        edges = axes[0].compute_edges(None) if axes else np.zeros(1)
        builder.set_field("min", "interpretable", low, lambda: edges[0])
        builder.set_field("max", "interpretable", high, lambda: edges[-1])
        builder.set_field("histogram_weights", "interpretable", feature.histogram, lambda: np.zeros(3))
        return builder.build_object(feature.extras)
    builder.fields["categories"] = []
    for axis in map(_add_alias_categories, levels):
        assert isinstance(axis, CategoricalAxis)
        builder.fields["categories"].append(
            [slot[0] if len(slot) == 1 else list(slot) for slot in axis.slots]
        )
    aliases = (alias for axis in levels if isinstance(axis, CategoricalAxis) for alias in axis.aliases)
    builder.metadata.added_spellings = sorted(set(aliases))
    return builder.build_object(feature.extras)


def _squeeze_output_axis(table: np.ndarray | None) -> Any:
    """Drop the last axis of `table`, the output axis, if its length is 1. Return None if `table` is None.

    InterpretML's format has an output axis only for models with three or more classes.
    """
    return table if table is None or table.shape[-1] > 1 else table[..., 0]


def _broadcast_to_bags(table: np.ndarray, n_bags: int) -> np.ndarray:
    return np.broadcast_to(table, (n_bags, *table.shape))


def _serialize_term(term: Term, n_bags: int | None, detail: Detail) -> dict[str, Any]:
    scores = _squeeze_output_axis(term.scores)
    builder = _ObjectBuilder("term", detail, term_features=list(term.features), scores=scores)
    builder.set_field(
        "standard_deviations",
        "interpretable",
        _squeeze_output_axis(term.deviations),
        lambda: np.zeros_like(scores),
    )
    bags = _squeeze_output_axis(term.bags)
    builder.set_field(
        "bagged_scores", "mergeable", bags, lambda: n_bags and _broadcast_to_bags(scores, n_bags)
    )
    builder.set_field("bin_weights", "interpretable", term.weights, term.get_effective_weights)
    # Written at every `detail`, because a replay needs it to avoid applying an edit twice.
    builder.metadata.edited_cells = [] if term.edited is None else np.flatnonzero(term.edited).tolist()
    if detail != "minimal":
        builder.metadata.weights_estimated = term.weights_estimated
    return builder.build_object(term.extras)


def _serialize_output(model: Model, detail: Detail) -> dict[str, Any]:
    if model.classes is not None:
        builder = _ObjectBuilder("output", detail, task="classification", classes=list(model.classes))
    else:
        builder = _ObjectBuilder("output", detail, task="regression")
        low, high = model.target_bounds or (None, None)
        builder.set_field("min_target", "all", low, lambda: np.nan)
        builder.set_field("max_target", "all", high, lambda: np.nan)
    builder.fields |= {"link": model.link, "link_param": convert_to_json_numbers(model.link_param)}
    builder.metadata.target_name = model.target_name
    builder.metadata.outcome_names = None if model.outcome_names == OutcomeNames() else model.outcome_names
    return builder.build_object(model.extras.get("output", {}))


def serialize_model(model: Model, detail: Detail = "all") -> dict[str, Any]:
    """Return the `ebm` object of `model`, with its tables as arrays for `iterate_json_chunks`."""
    if detail not in DETAIL_LEVELS:
        raise InputError(f"Unknown detail '{detail}': use one of {', '.join(DETAIL_LEVELS)}.")
    model = expand_spellings(refine_to_shared_levels(model))
    levels, n_bags = compute_shared_levels(model), model.n_bags or 1
    builder = _ObjectBuilder(
        "ebm", detail, outputs=[_serialize_output(model, detail)], intercept=model.intercept
    )
    builder.metadata.needs_init_score = model.needs_init_score
    builder.metadata.weight_name = model.weight_name
    builder.metadata.exposure_name = model.exposure_name
    builder.metadata.group_name = model.group_name
    placeholder_intercepts = _squeeze_output_axis(_broadcast_to_bags(model.intercept, n_bags))
    builder.set_field(
        "bagged_intercept",
        "minimal",
        _squeeze_output_axis(model.bag_intercepts),
        lambda: placeholder_intercepts,
    )
    builder.set_field("bag_weights", "mergeable", model.bag_weights, lambda: np.ones(n_bags))
    builder.set_field("best_iteration", "all", model.best_iteration, lambda: np.zeros((1, n_bags), dtype=int))
    if detail == "all":
        builder.fields["implementation"] = "python"
        if model.params is not None:
            builder.fields["implementation_params"] = model.params
    builder.fields["features"] = [
        _serialize_feature(feature, levels[feature.name], detail) for feature in model.features
    ]
    missing_bag_score_count = n_bags * sum(term.scores.size for term in model.terms if term.bags is None)
    placeholder_bag_count = n_bags if missing_bag_score_count <= _MAX_PLACEHOLDER_SCORES else None
    builder.fields["terms"] = [
        _serialize_term(_add_alias_bins(model, term), placeholder_bag_count, detail) for term in model.terms
    ]
    return builder.build_object(model.extras.get("ebm", {}))
