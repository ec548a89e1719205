"""Seeded random edits of the factories' random models, and a reference implementation of row selection."""

import numpy as np

from ebm_engine import editing as e
from ebm_engine.editing import Region
from ebm_engine.editing.history import entry_for, propose
from ebm_engine.editing.revert import propose_revert
from ebm_engine.errors import InputError
from ebm_engine.formats.documents.document import Document
from tests.support.factories import GRADES

LABELS = {"colour": ["red", "green", "blue", "grey"], "grade": GRADES}


def choose_option(rng, options):
    return options[rng.integers(len(options))]


def generate_region(rng, feature):
    flags = {"missing": bool(rng.random() < 0.3), "unseen": bool(rng.random() < 0.2)}
    if rng.random() < 0.1:
        return Region(feature, values=False, missing=True)
    if feature in LABELS:
        return Region(feature, categories=tuple(rng.permutation(LABELS[feature])[:2].tolist()), **flags)
    low, high = (np.sort(rng.permutation(52)[:2] - 4) / 4).tolist()
    return Region(
        feature, choose_option(rng, [low, low, None]), choose_option(rng, [high, high, None]), **flags
    )


def generate_term_edit(rng, model):
    term = choose_option(rng, model.terms).features
    edit_type, options = choose_option(
        rng,
        [
            (e.Flatten, {"to": choose_option(rng, ["mean", "left", "right", "zero"])}),
            (e.Monotonize, {"direction": choose_option(rng, ["up", "down", "auto"])}),
            (e.Rescale, {"factor": rng.normal()}),
            (e.Shift, {"amount": rng.normal()}),
            (e.SetValue, {"value": rng.normal()}),
            (e.Cap, {"floor": -0.1, "ceiling": 0.1}),
            (e.Interpolate, {"method": choose_option(rng, ["ends", "line"])}),
            (e.Smooth, {"method": choose_option(rng, ["spline", "natural", "polynomial"]), "strength": 0.5}),
            (e.Simplify, {"steps": 2}),
            (e.Simplify, {"cuts": (3.3, 5.0)}),
            (e.Draw, {"points": tuple(zip((0.6, 4.0, 9.1), rng.normal(size=3).tolist(), strict=True))}),
            (e.Restore, {}),
        ],
    )
    return edit_type(
        term=term,
        where=tuple(generate_region(rng, feature) for feature in term if rng.random() < 0.8),
        along=choose_option(rng, term),
        class_label=choose_option(rng, [*model.classes, None]) if model.n_outputs > 1 else None,
        **options,
    )


def generate_edit(rng, model):
    if rng.random() < 0.65:
        return generate_term_edit(rng, model)
    term = choose_option(rng, model.terms).features
    return choose_option(
        rng,
        [
            e.Purify(term=term),
            e.Centre(term=term),
            e.RemoveTerm(term=term),
            e.RemoveFeature(feature=term[0]),
            e.TreatMissingAs(feature=term[0], value=LABELS.get(term[0], [3.3])[0]),
            e.Recalibrate(shift=tuple(rng.normal(size=model.n_outputs).tolist())),
            e.Describe(feature=term[0], display_name=f"Name {rng.integers(99)}"),
            e.MonotonizeFeature(
                feature=term[0], direction="up", class_label="b" if model.n_outputs > 1 else None
            ),
        ],
    )


def generate_review(seed, original, n_edits=8):
    """Generate a document of random edits and reverts, and return it with the model after each entry."""
    rng, models, entries = np.random.default_rng(seed), [original], []
    while len(entries) < n_edits and models[-1].terms:
        try:
            if entries and rng.random() < 0.2:
                proposal = propose_revert(original, entries, choose_option(rng, entries).id)
            else:
                proposal = propose(models[-1], [generate_edit(rng, models[-1])], original)
        except InputError:
            continue
        entries.append(entry_for(proposal, len(entries) + 1, len(entries), "tester", "At random"))
        models.append(proposal.result)
    return Document(models[-1], original, tuple(entries)), models


def compute_selection_mask(rows, where):
    """Compute the mask of the `rows` that are in every region of `where`."""
    mask = np.ones(len(rows), dtype=bool)
    for region in where:
        values = rows[region.feature]
        if region.feature in LABELS:
            is_known = values.isin(LABELS[region.feature])
            is_inside = is_known if region.categories is None else values.isin(region.categories)
        else:
            is_known = values.notna()
            low, high = (
                -np.inf if region.low is None else region.low,
                np.inf if region.high is None else region.high,
            )
            is_inside = (values >= low) & (values < high)
        is_unseen = ~is_known & values.notna()
        mask &= (
            (is_inside & region.values) | (values.isna() & region.missing) | (is_unseen & region.unseen)
        ).to_numpy()
    return mask
