"""Resolution of an edit to its numeric change in a given model, for both previews and commits."""

from functools import singledispatch

import msgspec
import numpy as np
from msgspec.structs import replace

from ebm_engine.editing.anchors import find_anchors
from ebm_engine.editing.base_edit import BaseEdit
from ebm_engine.editing.changes import Change, Patch, apply_change, build_patches, get_offset_declaration
from ebm_engine.editing.drawing import build_drawn_region, insert_drawing_cuts
from ebm_engine.editing.edits import (
    AddSpellings,
    Centre,
    DeclareOffset,
    Describe,
    DescribeFeatures,
    Draw,
    FeatureDescription,
    Monotonize,
    NameOutcome,
    Purify,
    Recalibrate,
    Refit,
    RemoveFeature,
    RemoveTerm,
    Rescale,
    Restore,
    Simplify,
    TermEdit,
    TreatMissingAs,
)
from ebm_engine.editing.feature_descriptions import resolve_descriptions
from ebm_engine.editing.operations import SelectedBins, run_operation
from ebm_engine.editing.selection import (
    Region,
    align_representations,
    build_bin_mask,
    build_cell_mask,
    select_bins,
)
from ebm_engine.editing.spellings import resolve_spellings
from ebm_engine.editing.step_cuts import insert_step_cuts
from ebm_engine.errors import InputError
from ebm_engine.model import MISSING, REAL, UNSEEN, Axis, BoolArray, ContinuousAxis, FloatArray, Model, Term
from ebm_engine.model.columns import format_label
from ebm_engine.model.outcome_names import OutcomeNames, validate_outcome_names
from ebm_engine.model.rebinning import merge_axes, refine_term, subtract_finite_scores, transpose_term
lazy from ebm_engine.model.purify import decompose_tensor

# The weight of an empty bin: positive, but too small to influence the fit of its neighbours.
_EMPTY_BIN_WEIGHT = 1e-12
_OFFSET_TOLERANCE = 1e-14


def apply(model: Model, edit: BaseEdit, original: Model | None = None) -> Model:
    """Apply an edit to a model.

    Parameters
    ----------
    model : Model
        The model to edit. It is not modified.
    edit : Edit
        An edit from `ebm_engine.editing`.
    original : Model, optional
        The unedited model, which only `Restore` requires.

    Returns
    -------
    Model
        The edited model.

    Raises
    ------
    InputError
        If `edit` is invalid for `model`.
    """
    return apply_change(model, resolve_edit(edit, model, original))


@singledispatch
def resolve_edit(edit: BaseEdit, model: Model, original: Model | None = None) -> Change:
    """Compute the change that `edit` makes to `model`. Only `Restore` requires `original`."""
    raise InputError(f"“{edit.format_description(model)}” cannot be applied on its own.")


def normalize_edit[E: BaseEdit](edit: E) -> E:
    """Return `edit` with its fields validated and converted to their declared types.

    The constructors of edits do neither. A `Refit` is returned unchanged. Raise InputError for an invalid field.
    """
    if not isinstance(edit, BaseEdit):
        raise InputError(f"edit must be an edit such as Flatten(...), got {type(edit).__name__}.")
    if isinstance(edit, Refit):
        return edit
    try:
        builtin_values = msgspec.to_builtins(edit, enc_hook=lambda value: np.asarray(value).tolist())
        return msgspec.convert(builtin_values, type(edit))
    except msgspec.ValidationError as error:
        raise InputError(f"{type(edit).__name__} has an invalid field: {error}.") from error


def compute_bin_coordinates(model: Model, axis: Axis) -> FloatArray:
    """Compute each bin's midpoint, or each category's rank. The missing and unseen bins get NaN."""
    coordinates = np.full(axis.size, np.nan)
    if isinstance(axis, ContinuousAxis):
        edges = axis.compute_edges(model.get_feature(axis.feature).bounds)
        coordinates[REAL] = edges[:-1] / 2 + edges[1:] / 2
    else:
        coordinates[REAL] = np.arange(axis.size - 2)
    return coordinates


def compute_positive_weights(term: Term) -> FloatArray:
    weights = term.get_effective_weights()
    return np.maximum(weights / weights.max(), _EMPTY_BIN_WEIGHT)


def list_output_indices(model: Model, edit: TermEdit) -> list[int]:
    return (
        list(range(model.n_outputs))
        if edit.class_label is None
        else [model.get_output_index(edit.class_label)]
    )


def _insert_edit_cuts(axis: Axis, edit: TermEdit) -> Axis:
    """Return `axis` with the cuts that the operation of `edit` needs, apart from the bounds of its selection."""
    if isinstance(edit, Draw):
        return insert_drawing_cuts(axis, edit)
    return insert_step_cuts(axis, edit) if isinstance(edit, Simplify) and edit.cuts else axis


def _compute_operation_positions(model: Model, axis: Axis, edit: TermEdit) -> FloatArray:
    """Compute the feature value that represents each bin of `axis` in the operation of `edit`."""
    positions = compute_bin_coordinates(model, axis)
    if isinstance(edit, Draw):
        for feature_value, _ in edit.points:
            positions[axis.find_bin(feature_value)] = feature_value
    elif isinstance(edit, Simplify) and edit.cuts and isinstance(axis, ContinuousAxis):
        positions[REAL] = np.append(-np.inf, axis.cuts)
    return positions


@resolve_edit.register
def _resolve_term_edit(edit: TermEdit, model: Model, original: Model | None = None) -> Change:
    edit = normalize_edit(edit)
    term = model.get_term(edit.term)
    feature = model.get_feature(edit.along or edit.term[0])
    if feature.name not in term.features:
        raise InputError(f"The term '{term.name}' does not read '{feature.name}'.")
    if edit.axis_requirement == "order" and not feature.is_ordered:
        raise InputError(f"The categories of '{feature.title}' have no order to follow.")
    axis_index = term.features.index(feature.name)
    axes = tuple(
        _insert_edit_cuts(axis, edit) if axis.feature == feature.name else axis for axis in term.axes
    )
    refined, masks = select_bins(model, refine_term(model, term, axes), edit.where)
    if isinstance(edit, Draw):
        masks[axis_index] &= build_bin_mask(refined.axes[axis_index], build_drawn_region(edit, feature.name))
        if not masks[axis_index].any():
            raise InputError("The points are outside the selection. Clear the selection, or move the points.")
    if edit.axis_requirement != "any":
        masks[axis_index][[MISSING, UNSEEN]] = False
    if not all(mask.any() for mask in masks):
        raise InputError("The selection holds no bin that this tool can work on.")
    is_anchor = np.zeros_like(masks[axis_index])
    if isinstance(edit, Monotonize) and edit.include_edges:
        region = next(
            (candidate for candidate in edit.where if candidate.feature == feature.name), Region(feature.name)
        )
        is_anchor[REAL] = find_anchors(refined.axes[axis_index], region, np.arange(len(is_anchor))[REAL])
        masks[axis_index] |= is_anchor
    block = np.ix_(*masks)
    is_fitted = edit.axis_requirement != "any" and not isinstance(edit, Draw)
    if is_fitted and not np.isfinite(refined.scores[block]).all():
        raise InputError("No shape can be fitted to infinite scores; set them to a number first.")
    weights = np.moveaxis(compute_positive_weights(refined)[block], axis_index, -1)
    coordinates = _compute_operation_positions(model, refined.axes[axis_index], edit)[masks[axis_index]]
    aligned = align_representations(model, refined, edit.where).scores
    scores, cells = aligned.copy(), aligned[block]
    for output_index in list_output_indices(model, edit):
        unit = edit.build_unit(model, output_index)
        effects, offsets = unit.compute_effects(cells), unit.compute_offsets(cells)
        lines = np.moveaxis(effects, axis_index, -1).reshape(-1, len(coordinates))
        selected = SelectedBins(
            lines, weights.reshape(lines.shape), coordinates, feature.is_ordered, is_anchor[masks[axis_index]]
        )
        result = run_operation(selected, edit, edit.build_operand_unit(model, output_index))
        result = np.moveaxis(result.reshape(weights.shape), -1, axis_index)
        # Subtracting an offset and adding it again rounds, which must not count as a change.
        is_unchanged = np.isclose(result, effects, rtol=0, atol=_OFFSET_TOLERANCE * (offsets != 0))
        scores[..., output_index][block] = np.where(is_unchanged, cells[..., output_index], result + offsets)
    if np.array_equal(scores, aligned):
        return Change()
    return Change(build_patches(term, refined, scores, edit.factor if isinstance(edit, Rescale) else 1.0))


def refine_to_common_axes(model: Model, term: Term, other: Term) -> tuple[Term, Term]:
    """Refine `term` and `other`, two versions of one term, to the union of their cuts, and return both.

    Both results have the axis order of `term`.
    """
    axes = tuple(merge_axes([axis, other.get_axis(axis.feature)]) for axis in term.axes)
    return refine_term(model, term, axes), refine_term(model, transpose_term(other, term.features), axes)


def copy_cells(term: Term, source: Term, cells: BoolArray) -> Term:
    """Return `term` with the scores, bags, deviations and edited flags of `source` in `cells`.

    Both terms must have the same axes.
    """

    def merge_tables(term_table: np.ndarray | None, source_table: np.ndarray | None) -> np.ndarray | None:
        return (
            term_table
            if term_table is None or source_table is None
            else np.where(cells, source_table, term_table)
        )

    scores = np.where(cells, source.scores, term.scores)
    unedited = np.zeros(scores.shape, dtype=bool)
    edited = np.where(
        cells, *(unedited if version.edited is None else version.edited for version in (source, term))
    )
    shifted_bags = None if term.bags is None else term.bags + subtract_finite_scores(scores, term.scores)
    return replace(
        term,
        scores=scores,
        bags=merge_tables(shifted_bags, source.bags),
        deviations=merge_tables(term.deviations, source.deviations),
        edited=edited if edited.any() else None,
    )


@resolve_edit.register
def _resolve_restore(edit: Restore, model: Model, original: Model | None = None) -> Change:
    term = model.get_term(edit.term)
    original_term = original and original.find_term(edit.term)
    if not original_term:
        raise InputError(f"There is no original of '{term.name}' to restore.")
    original_term = transpose_term(original_term, term.features)
    refined, masks = select_bins(model, refine_to_common_axes(model, term, original_term)[0], edit.where)
    source = refine_term(model, original_term, refined.axes)
    cells = build_cell_mask([*masks, np.isin(range(model.n_outputs), list_output_indices(model, edit))])
    if np.array_equal(refined.scores[cells], source.scores[cells]):
        return Change()
    restored = original_term if cells.all() else copy_cells(refined, source, cells)
    return Change(put_terms=((model.terms.index(term), restored),))


def _add_means_to_intercept(model: Model, terms: tuple[Term, ...]) -> Change:
    """Build the change that adds the weighted means of `terms` to the intercepts."""
    intercept, bag_intercepts = model.intercept, model.bag_intercepts
    # Skip infinite means, which would make the prediction of every row infinite.
    for term in (term for term in terms if np.isfinite(term.compute_mean(term.scores)).all()):
        intercept = intercept + term.compute_mean(term.scores)
        if bag_intercepts is not None:
            bag_intercepts = bag_intercepts + term.compute_mean(
                term.scores if term.bags is None else term.bags
            )
    return Change(intercept=intercept, bag_intercepts=bag_intercepts)


@resolve_edit.register
def _resolve_remove_term(edit: RemoveTerm, model: Model, original: Model | None = None) -> Change:
    term = model.get_term(edit.term)
    return replace(_add_means_to_intercept(model, (term,)), removed_terms=(term.features,))


@resolve_edit.register
def _resolve_remove_feature(edit: RemoveFeature, model: Model, original: Model | None = None) -> Change:
    name = model.get_feature(edit.feature).name
    terms = model.get_feature_terms(name)
    keys = tuple(term.features for term in terms)
    return replace(_add_means_to_intercept(model, terms), removed_terms=keys, removed_features=(name,))


@resolve_edit.register
def _resolve_centre(edit: Centre, model: Model, original: Model | None = None) -> Change:
    term = model.get_term(edit.term)
    mean = term.compute_mean(term.scores)
    if not np.isfinite(mean).all():
        raise InputError(f"The term '{term.name}' has infinite scores, so it cannot be centred.")
    return Change(
        build_patches(term, term, term.scores - mean, is_marked_edited=False),
        intercept=model.intercept + mean,
    )


@resolve_edit.register
def _resolve_purify(edit: Purify, model: Model, original: Model | None = None) -> Change:

    term = model.get_term(edit.term)
    if len(term.axes) == 1:
        raise InputError(f"Only an interaction can be purified; '{term.name}' is a main effect.")
    if not np.isfinite(term.scores).all():
        raise InputError(f"The term '{term.name}' has infinite scores, so it cannot be purified.")
    weights = term.get_effective_weights()
    components = decompose_tensor(term.scores, weights)
    mean = components.pop(())
    patches = list(
        build_patches(term, term, components.pop(tuple(range(len(term.axes)))), is_marked_edited=False)
    )
    added_terms = []
    for axis_indices, component in components.items():
        axes = tuple(term.axes[index] for index in axis_indices)
        target_term = model.find_term(axis.feature for axis in axes)
        if target_term is None:
            summed_axes = tuple(set(range(len(term.axes))) - set(axis_indices))
            marginal_weights = None if term.weights is None else weights.sum(axis=summed_axes)
            added_terms.append(
                (
                    sum(len(other.axes) <= len(axes) for other in model.terms),
                    Term(axes, component, marginal_weights),
                )
            )
        else:
            patches += _build_addition_patches(model, target_term, Term(axes, component))
    return Change(tuple(patches), tuple(added_terms), intercept=model.intercept + mean)


def _build_addition_patches(model: Model, term: Term, component: Term) -> tuple[Patch, ...]:
    """Build the patches that add `component`, which may have different cuts, to `term`."""
    refined, component = refine_to_common_axes(model, term, component)
    return build_patches(term, refined, refined.scores + component.scores, is_marked_edited=False)


@resolve_edit.register
def _resolve_treat_missing_as(edit: TreatMissingAs, model: Model, original: Model | None = None) -> Change:
    feature = model.get_feature(edit.feature)
    if feature.kind == "continuous" and (isinstance(edit.value, str) or not np.isfinite(edit.value)):
        raise InputError(f"The value for '{feature.title}' must be a finite number, got {edit.value!r}.")
    if edit.term is not None and feature.name not in model.get_term(edit.term).features:
        raise InputError(f"The term '{model.format_term_title(edit.term)}' does not read '{feature.title}'.")
    patches: list[Patch] = []
    for term in model.get_feature_terms(feature.name):
        if edit.term is not None and term is not model.get_term(edit.term):
            continue
        axis = term.get_axis(feature.name)
        source_bin = axis.find_bin(edit.value if feature.kind == "continuous" else format_label(edit.value))
        if source_bin == axis.size - 1:
            raise InputError(f"'{feature.title}' has no category '{edit.value}'.")
        scores = term.scores.copy()
        by_bin = np.moveaxis(scores, term.features.index(feature.name), 0)
        by_bin[MISSING] = by_bin[source_bin]
        patches += build_patches(term, term, scores)
    return Change(tuple(patches))


@resolve_edit.register
def _resolve_recalibrate(edit: Recalibrate, model: Model, original: Model | None = None) -> Change:
    if len(edit.shift) != model.n_outputs or not np.isfinite(edit.shift).all():
        raise InputError(f"shift must be {model.n_outputs} finite number(s), got {edit.shift}.")
    return Change(intercept=model.intercept + edit.shift) if any(edit.shift) else Change()


@resolve_edit.register
def _resolve_refit(edit: Refit, model: Model, original: Model | None = None) -> Change:
    """Compute the change that a `Refit` makes to `model`.

    Each bag's scores shift by the same amount as its term's scores, so the standard deviations do not change. No cell
    is flagged as edited.
    """
    patches: list[Patch] = []
    for refitted_term in edit.refitted:
        term = model.get_term(refitted_term.features)
        refined, refitted_term = refine_to_common_axes(model, term, refitted_term)
        patches += build_patches(term, refined, refitted_term.scores, is_marked_edited=False)
    for term in edit.added:
        if model.find_term(model.get_feature(name).name for name in term.features):
            raise InputError(f"The model already has the term '{model.format_term_title(term.features)}'.")
    added = tuple(enumerate(edit.added, len(model.terms)))
    return replace(
        resolve_edit(Recalibrate(shift=edit.shift), model), patches=tuple(patches), put_terms=added
    )


@resolve_edit.register
def _resolve_declare_offset(edit: DeclareOffset, model: Model, original: Model | None = None) -> Change:
    if edit.exposure_name and not edit.is_required:
        raise InputError(f"exposure_name={edit.exposure_name!r} requires is_required=True.")
    if edit.exposure_name and not model.link_function.is_log:
        raise InputError(f"An exposure requires the log link, but this model has the link '{model.link}'.")
    declaration = (edit.is_required, edit.exposure_name)
    return Change(offset_declaration=None if declaration == get_offset_declaration(model) else declaration)


@resolve_edit.register
def _resolve_describe(edit: Describe, model: Model, original: Model | None = None) -> Change:
    description = FeatureDescription(edit.feature, edit.display_name, edit.unit)
    return Change(put_features=resolve_descriptions(model, [description]))


@resolve_edit.register
def _resolve_describe_features(edit: DescribeFeatures, model: Model, original: Model | None = None) -> Change:
    return Change(put_features=resolve_descriptions(model, edit.descriptions))


@resolve_edit.register
def _resolve_name_outcome(edit: NameOutcome, model: Model, original: Model | None = None) -> Change:
    names = OutcomeNames(edit.outcome, edit.event_class, edit.classes, edit.cases)
    validate_outcome_names(names, model.class_names)
    return Change(outcome_names=None if names == model.outcome_names else names)


@resolve_edit.register
def _resolve_add_spellings(edit: AddSpellings, model: Model, original: Model | None = None) -> Change:
    return resolve_spellings(model, edit.feature, edit.spellings)
