"""Conversion of InterpretML's `ebm` object to a Model.

Error messages here are sentence fragments. `documents.reader` embeds them in a complete message.
"""

from collections.abc import Iterable
from typing import Any, Literal

import msgspec
import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from ebm_engine.errors import InputError
from ebm_engine.formats.documents.json_arrays import Number, parse_float_array
from ebm_engine.model import Axis, CategoricalAxis, ContinuousAxis, Feature, Model, Term, format_term_name
from ebm_engine.model.columns import convert_legacy_label
from ebm_engine.model.labels import is_number_code
from ebm_engine.model.model import FeatureKind
from ebm_engine.model.outcome_names import OutcomeNames
from ebm_engine.model.rebinning import get_level_axis, rebin_table
from ebm_engine.model.spellings import collapse_spellings
from ebm_engine.model.validation import MAX_TERM_ORDER, validate_axis, validate_model


class WorkbenchMetadata(Struct, omit_defaults=True):
    """Fields that InterpretML's format lacks, stored under the key `workbench` of the object that they describe."""

    #: Keys that are written only because InterpretML's loader requires them.
    placeholders: list[str] = []
    target_name: str = ""
    outcome_names: OutcomeNames | None = None
    needs_init_score: bool = False
    weight_name: str = ""
    exposure_name: str = ""
    group_name: str = ""
    display_name: str = ""
    unit: str = ""
    is_fraction: bool = False
    labels: dict[str, str] = {}
    reference_range: tuple[float | None, float | None] | None = None
    #: Categories that are added so that current InterpretML matches labels stored in the legacy format.
    added_spellings: list[str] = []
    #: `Feature.spellings`. Each alternative spelling is also written as a category, with the scores of the
    #: category that it maps to.
    spellings: dict[str, str | None] = {}
    edited_cells: list[int] = []
    weights_estimated: bool = False


class _Record(Struct, kw_only=True):
    workbench: WorkbenchMetadata = field(default_factory=WorkbenchMetadata)


class _OutputRecord(_Record):
    task: Literal["classification", "regression"]
    link: str
    link_param: Number | None = None
    classes: list[bool | int | float | str] | None = None
    min_target: Number | None = None
    max_target: Number | None = None


class _FeatureRecord(_Record):
    name: str
    type: FeatureKind
    cuts: list[list[Number]] = []
    categories: list[list[str | list[str]]] = []
    num_unique_vals: int | None = None
    min: Number | None = None
    max: Number | None = None
    histogram_weights: Any = None


class _TermRecord(_Record):
    term_features: list[str]
    scores: Any
    standard_deviations: Any = None
    bagged_scores: Any = None
    bin_weights: Any = None


class _EbmRecord(_Record):
    outputs: tuple[dict[str, Any]]
    intercept: list[Number] | Number
    features: list[dict[str, Any]]
    bagged_intercept: Any = None
    bag_weights: Any = None
    best_iteration: Any = None
    implementation: Any = None
    implementation_params: dict[str, Any] | None = None


KNOWN_KEYS = {
    "ebm": (*_EbmRecord.__struct_fields__, "terms"),
    "output": _OutputRecord.__struct_fields__,
    "feature": _FeatureRecord.__struct_fields__,
    "term": _TermRecord.__struct_fields__,
}


def _parse_record[R: _Record](source: Any, record_type: type[R], location: str) -> tuple[R, dict[str, Any]]:
    """Parse the JSON object `source` as `record_type`, and return `(record, unknown_fields)`.

    Keys that the `workbench` metadata lists as placeholders are ignored. `location` names the object in error
    messages.
    """
    try:
        record = msgspec.convert(source, record_type)
        without_placeholders = {
            key: value for key, value in source.items() if key not in record.workbench.placeholders
        }
        record = msgspec.convert(without_placeholders, record_type)
    except msgspec.ValidationError as error:
        raise InputError(f"{location} is malformed ({error})") from error
    return record, {key: value for key, value in source.items() if key not in record_type.__struct_fields__}


def _parse_optional_array(nested_lists: Any, depth: int, description: str) -> np.ndarray | None:
    return None if nested_lists is None else parse_float_array(nested_lists, depth, description)


def _parse_bounds(low: Number | None, high: Number | None) -> tuple[float, float] | None:
    if low is None or high is None or not np.isfinite([float(low), float(high)]).all():
        return None
    return float(low), float(high)


def _build_feature(record: _FeatureRecord, extras: dict[str, Any]) -> Feature:
    histogram = _parse_optional_array(
        record.histogram_weights, 1, f"the histogram weights of '{record.name}'"
    )
    bounds, metadata = _parse_bounds(record.min, record.max), record.workbench
    n_unique = record.num_unique_vals
    if n_unique is not None and not 0 <= n_unique < 2**63:
        raise InputError(f"'{record.name}' has an invalid num_unique_vals, {n_unique}")
    if record.type == "continuous" and not all(map(is_number_code, metadata.labels)):
        raise InputError(f"'{record.name}' is continuous, but has a label whose code is not a number")
    if metadata.reference_range == (None, None):
        raise InputError(f"'{record.name}' has a reference_range without a bound")
    return Feature(
        record.name,
        record.type,
        bounds,
        histogram,
        n_unique,
        metadata.display_name,
        metadata.unit,
        extras,
        metadata.spellings,
        metadata.is_fraction,
        metadata.labels,
        metadata.reference_range,
    )


def _parse_bin_levels(record: _FeatureRecord) -> list[Axis]:
    levels: list[Axis]
    if record.type == "continuous":
        levels = [ContinuousAxis(record.name, np.array(cuts, dtype=np.float64) + 0.0) for cuts in record.cuts]
    else:
        levels = [
            CategoricalAxis(
                record.name, tuple((slot,) if isinstance(slot, str) else tuple(slot) for slot in slots)
            )
            for slots in record.categories
        ]
    for axis in levels:
        validate_axis(axis)
    return levels


def _build_term(
    record: _TermRecord, extras: dict[str, Any], levels: dict[str, list[Axis]], n_outputs: int
) -> Term:
    name, order = format_term_name(record.term_features), len(record.term_features)
    if not 1 <= order <= MAX_TERM_ORDER:
        raise InputError(f"a term has {order} features, where 1 to {MAX_TERM_ORDER} are allowed")
    for feature in record.term_features:
        if not levels.get(feature):
            raise InputError(f"the term '{name}' reads '{feature}', for which there are no bins")
    axes = tuple(get_level_axis(levels[feature], order) for feature in record.term_features)
    shape = tuple(axis.size for axis in axes) + ((n_outputs,) if n_outputs > 1 else ())

    def parse_table(nested_lists: Any, description: str, leading_axes: int = 0) -> np.ndarray:
        values = parse_float_array(nested_lists, leading_axes + len(shape), f"the {description} of '{name}'")
        if values.shape[leading_axes:] != shape:
            raise InputError(
                f"the {description} of '{name}' have shape {values.shape} where its bins need {shape}"
            )
        return values if n_outputs > 1 else values[..., np.newaxis]

    def parse_optional_table(nested_lists: Any, description: str, leading_axes: int = 0) -> np.ndarray | None:
        # InterpretML loads a null as NaN, and writes that back as "nan".
        values = (
            None
            if nested_lists in (None, "nan", [])
            else parse_table(nested_lists, description, leading_axes)
        )
        return None if values is None or np.isnan(values).any() else values

    scores, deviations = (
        parse_table(record.scores, "scores"),
        parse_optional_table(record.standard_deviations, "deviations"),
    )
    edited = None
    if edited_indices := record.workbench.edited_cells:
        if not 0 <= min(edited_indices) <= max(edited_indices) < scores.size:
            raise InputError(f"the edited_cells of '{name}' are out of range for its {scores.size} scores")
        edited = np.zeros(scores.shape, dtype=bool)
        edited.flat[edited_indices] = True
    return Term(
        axes,
        scores,
        weights=_parse_optional_array(record.bin_weights, order, f"the bin weights of '{name}'"),
        # InterpretML's `scale` by a negative factor leaves negative deviations.
        deviations=None if deviations is None else np.abs(deviations),
        bags=parse_optional_table(record.bagged_scores, "bagged scores", leading_axes=1),
        edited=edited,
        weights_estimated=record.workbench.weights_estimated,
        extras=extras,
    )


def _remove_alias_categories(axis: Axis, added_labels: list[str]) -> Axis:
    if isinstance(axis, ContinuousAxis) or not added_labels:
        return axis
    alias_labels = {
        convert_legacy_label(label) for label in axis.bin_by_label if convert_legacy_label(label) != label
    }
    alias_slots = {(label,) for label in added_labels if label in alias_labels}
    return CategoricalAxis(axis.feature, tuple(slot for slot in axis.slots if slot not in alias_slots))


def _remove_alias_bins(term: Term, added_labels: dict[str, list[str]]) -> Term:
    """Remove from `term` the alias categories that the writer added for InterpretML.

    `added_labels` has the alias labels by feature name. `term` is returned unchanged if the scores of any alias
    differ from those of its original category.
    """
    axes = tuple(_remove_alias_categories(axis, added_labels[axis.feature]) for axis in term.axes)
    scores = rebin_table(term.scores, term.axes, axes)
    if axes == term.axes or not np.array_equal(rebin_table(scores, axes, term.axes), term.scores):
        return term
    tables = {
        "weights": term.weights,
        "deviations": term.deviations,
        "edited": term.edited,
        "bags": term.bags,
    }
    rebinned_tables = {
        key: rebin_table(table, term.axes, axes, leading_axis_count=int(key == "bags"))
        for key, table in tables.items()
        if table is not None
    }
    return replace(term, axes=axes, scores=scores, **rebinned_tables)


def read_model(source: dict[str, Any], terms: Iterable[Any]) -> Model:
    """Convert InterpretML's `ebm` object, given as `source` and `terms`, to a validated Model.

    `source` is the object without its "terms" key. `terms` yields the JSON object of each term. Terms can be large,
    so they are consumed one at a time.
    """
    ebm, ebm_extras = _parse_record(source, _EbmRecord, "the model")
    output, output_extras = _parse_record(ebm.outputs[0], _OutputRecord, "its output")
    classes = tuple(output.classes or ()) if output.task == "classification" else None
    n_outputs = len(classes) if classes and len(classes) > 2 else 1
    intercept = np.array(ebm.intercept, dtype=np.float64, ndmin=1)
    if len(intercept) != n_outputs:
        raise InputError(f"it has {len(intercept)} intercepts where {n_outputs} are needed")
    features = [
        _parse_record(item, _FeatureRecord, f"feature {number}")
        for number, item in enumerate(ebm.features, 1)
    ]
    levels = {record.name: _parse_bin_levels(record) for record, _ in features}
    bag_intercepts = _parse_optional_array(
        ebm.bagged_intercept or None, 1 + (n_outputs > 1), "the bags' intercepts"
    )
    iterations = _parse_optional_array(ebm.best_iteration or None, 2, "the best iterations")
    if iterations is not None and not (np.abs(iterations) < 2**62).all():
        raise InputError("best_iteration has a value that is not finite or is too large")
    model = Model(
        features=tuple(_build_feature(*record_and_extras) for record_and_extras in features),
        terms=tuple(
            _build_term(*_parse_record(item, _TermRecord, f"term {number}"), levels, n_outputs)
            for number, item in enumerate(terms, 1)
        ),
        intercept=intercept,
        link=output.link,
        classes=classes,
        link_param=np.nan if output.link_param is None else float(output.link_param),
        bag_intercepts=None if bag_intercepts is None else bag_intercepts.reshape(len(bag_intercepts), -1),
        bag_weights=_parse_optional_array(ebm.bag_weights or None, 1, "the bag weights"),
        best_iteration=None if iterations is None else iterations.astype(np.int64),
        target_bounds=_parse_bounds(output.min_target, output.max_target),
        target_name=output.workbench.target_name,
        outcome_names=output.workbench.outcome_names or OutcomeNames(),
        params=ebm.implementation_params,
        needs_init_score=ebm.workbench.needs_init_score,
        weight_name=ebm.workbench.weight_name,
        exposure_name=ebm.workbench.exposure_name,
        group_name=ebm.workbench.group_name,
        extras={"ebm": ebm_extras, "output": output_extras},
    )
    validate_model(model)
    added_labels = {record.name: record.workbench.added_spellings for record, _ in features}
    return collapse_spellings(
        replace(model, terms=tuple(_remove_alias_bins(term, added_labels) for term in model.terms))
    )
