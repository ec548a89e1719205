"""The numeric result of an edit. Stored reviews apply these changes and never rerun an operation."""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from ebm_engine.errors import InputError
from ebm_engine.model import Axis, Feature, FloatArray, IndexArray, Model, Term, TermKey
from ebm_engine.model.outcome_names import OutcomeNames
from ebm_engine.model.rebinning import refine_term, subtract_finite_scores


class Patch(Struct, frozen=True, eq=False, omit_defaults=True):
    """An update that assigns `scores` to some `cells` of a term.

    `cells` holds flat indices into the term's score array, including its class axis.
    """

    term: TermKey
    cells: IndexArray
    scores: FloatArray
    #: The term's new axes and weights, where the edit inserted cuts.
    axes: tuple[Axis, ...] | None = None
    weights: FloatArray | None = None
    #: The factor applied to each bag's deviation from the score in `cells`.
    spread: float = 1.0
    #: Whether `cells` are flagged as edited. Unflagged cells keep their standard deviation interval.
    marks: bool = True


class Change(Struct, frozen=True, eq=False, omit_defaults=True):
    """The modifications that one edit makes to a model's terms, features and intercept."""

    patches: tuple[Patch, ...] = ()
    #: `put_terms` and `put_features` hold (index, item) pairs. An item replaces the model's term or feature of the
    #: same name. If there is none, the item is inserted at the index.
    put_terms: tuple[tuple[int, Term], ...] = ()
    put_features: tuple[tuple[int, Feature], ...] = ()
    removed_terms: tuple[TermKey, ...] = ()
    removed_features: tuple[str, ...] = ()
    intercept: FloatArray | None = None
    #: If None, the bag intercepts are shifted by the same amount as `intercept`.
    bag_intercepts: FloatArray | None = None
    #: The model's new `(needs_init_score, exposure_name)`.
    offset_declaration: tuple[bool, str] | None = None
    outcome_names: OutcomeNames | None = None

    @property
    def is_empty(self) -> bool:
        changes_metadata = (
            self.put_features or self.removed_features or self.offset_declaration or self.outcome_names
        )
        return not (self.terms or changes_metadata or self.intercept is not None)

    @property
    def terms(self) -> tuple[TermKey, ...]:
        """The keys of the terms that the change modifies, adds or removes."""
        put = [term.features for _, term in self.put_terms]
        return tuple(dict.fromkeys([*(patch.term for patch in self.patches), *put, *self.removed_terms]))


def build_patches(
    term: Term, refined: Term, scores: FloatArray, spread_factor: float = 1.0, is_marked_edited: bool = True
) -> tuple[Patch, ...]:
    """Build the patch that changes the scores of `term` to `scores`.

    `refined` is `term` with any cuts that the edit inserted, and has the same shape as `scores`. Return a tuple of
    one patch, or an empty tuple if `scores` equals `refined.scores`. `spread_factor` and `is_marked_edited` set
    `Patch.spread` and `Patch.marks`.
    """
    cells = np.flatnonzero(scores != refined.scores)
    if not np.isfinite(scores.ravel()[cells]).all():
        raise InputError("That edit would give scores that are not finite numbers.")
    if not len(cells):
        return ()
    axes, weights = (None, None) if refined.axes == term.axes else (refined.axes, refined.weights)
    return (
        Patch(term.features, cells, scores.ravel()[cells], axes, weights, spread_factor, is_marked_edited),
    )


def _apply_patch(model: Model, term: Term, patch: Patch) -> Term:
    if patch.axes is not None:
        term = replace(refine_term(model, term, patch.axes), weights=patch.weights)
    cells = patch.cells
    scores = term.scores.copy()
    scores.flat[cells] = patch.scores
    bags, deviations, edited = term.bags, term.deviations, term.edited
    if bags is not None:
        flat_bags = bags.reshape(len(bags), -1).copy()
        flat_bags[:, cells] = patch.scores + patch.spread * subtract_finite_scores(
            flat_bags[:, cells], term.scores.flat[cells]
        )
        bags = flat_bags.reshape(bags.shape)
    if deviations is not None and patch.spread != 1:
        deviations = deviations.copy()
        deviations.flat[cells] *= abs(patch.spread)
    if patch.marks:
        edited = np.zeros(scores.shape, dtype=bool) if edited is None else edited.copy()
        edited.flat[cells] = True
    return replace(term, scores=scores, bags=bags, deviations=deviations, edited=edited)


def get_offset_declaration(model: Model) -> tuple[bool, str]:
    return model.needs_init_score, model.exposure_name


def apply_change(model: Model, change: Change) -> Model:
    """Return `model` with `change` applied. Unchanged terms are shared, not copied."""
    features = [feature for feature in model.features if feature.name not in change.removed_features]
    for index, feature in change.put_features:
        names = [other.name for other in features]
        if feature.name in names:
            features[names.index(feature.name)] = feature
        else:
            features.insert(index, feature)
    removed_terms = [model.get_term(key) for key in change.removed_terms]
    terms = [term for term in model.terms if term not in removed_terms]
    for index, term in change.put_terms:
        if (existing_term := model.find_term(term.features)) is not None:
            terms[terms.index(existing_term)] = term
        else:
            terms.insert(index, term)
    for patch in change.patches:
        index = [term.features for term in terms].index(patch.term)
        terms[index] = _apply_patch(model, terms[index], patch)
    intercept = model.intercept if change.intercept is None else change.intercept
    bag_intercepts = model.bag_intercepts
    if change.bag_intercepts is not None:
        bag_intercepts = change.bag_intercepts
    elif bag_intercepts is not None and change.intercept is not None:
        bag_intercepts = bag_intercepts + subtract_finite_scores(intercept, model.intercept)
    needs_init_score, exposure_name = change.offset_declaration or get_offset_declaration(model)
    return replace(
        model,
        needs_init_score=needs_init_score,
        exposure_name=exposure_name,
        outcome_names=change.outcome_names or model.outcome_names,
        features=tuple(features),
        terms=tuple(terms),
        intercept=intercept,
        bag_intercepts=bag_intercepts,
    )
