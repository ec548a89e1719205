"""Parsing of `interactions`, `exclude` and `monotone_constraints`."""

import math
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from ebm_engine.errors import InputError
from ebm_engine.formatting import format_list
from ebm_engine.model import Feature
from ebm_engine.training.preprocessing.features import expand_per_feature_parameter
from ebm_engine.training.settings import is_integer

#: A term as its feature indices, in the order of its axes.
type FeatureIndices = tuple[int, ...]


def parse_terms(value: Any, names: Sequence[str], parameter: str) -> list[FeatureIndices]:
    """Parse `value`, a list of terms, into tuples of indices into the feature `names`.

    A term is a feature or a tuple of features, each given by name or index. Duplicate terms are dropped. `parameter`
    is the parameter name for error messages.
    """
    if isinstance(value, str) or not np.iterable(value):
        raise InputError(f"{parameter} cannot be {value!r}; give a list of features or of tuples of them.")
    index_by_name = {name: index for index, name in enumerate(names)}

    def resolve_feature_index(feature: Any) -> int:
        if isinstance(feature, str) and feature in index_by_name:
            return index_by_name[feature]
        if is_integer(feature) and -len(names) <= feature < len(names):
            return int(feature) % len(names)
        raise InputError(
            f"{parameter} names {feature!r}, but the {len(names)} features are {format_list(names)}."
        )

    terms: dict[frozenset[int], FeatureIndices] = {}
    for item in value:
        term = tuple(
            map(resolve_feature_index, item if np.iterable(item) and not isinstance(item, str) else [item])
        )
        if not term or len(set(term)) < len(term):
            raise InputError(f"Each term in {parameter} needs one or more distinct features, not {item!r}.")
        terms.setdefault(frozenset(term), term)
    return list(terms.values())


def parse_interactions(value: Any, names: Sequence[str]) -> int | list[FeatureIndices]:
    """Parse `interactions` into the number of pairs to select, or an explicit list of terms."""
    if value is None:
        return 0
    if not isinstance(value, str | Real):
        return parse_terms(value, names, "interactions")
    if isinstance(value, Integral) and int(value) >= 0:
        return int(value)
    per_feature_count = math.nan
    if isinstance(value, str):
        number, separator, suffix = value.strip().lower().partition("x")
        if separator and not suffix and number.strip().replace(".", "", 1).isdecimal():
            per_feature_count = float(number)
    elif 0 <= float(value) < 1:
        per_feature_count = float(value)
    if math.isnan(per_feature_count):
        raise InputError(
            "interactions must be a count, a fraction in [0, 1) of the feature count, a multiple of it "
            f"such as '3x', or a list of terms; not {value!r}."
        )
    return math.ceil(per_feature_count * len(names))


def parse_exclusions(value: Any, names: Sequence[str]) -> set[frozenset[int]]:
    if isinstance(value, str) and value == "mains":
        value = range(len(names))
    return {frozenset(term) for term in parse_terms(() if value is None else value, names, "exclude")}


def parse_monotone_constraints(value: Any, features: Sequence[Feature], n_outputs: int) -> Mapping[str, int]:
    """Return the direction of each constrained feature by name: +1 for increasing, -1 for decreasing."""
    entries = expand_per_feature_parameter(
        value, [feature.name for feature in features], "monotone_constraints"
    )
    directions = {}
    for feature, entry in zip(features, entries, strict=True):
        if entry is not None and not (is_integer(entry) and abs(entry) <= 1):
            raise InputError(f"monotone_constraints must hold -1, 0 or +1, not {entry!r}.")
        if entry and not feature.is_ordered:
            raise InputError(
                f"monotone_constraints cannot apply to '{feature.name}', whose categories have no order. "
                "List its levels in feature_types, lowest first."
            )
        if entry:
            directions[feature.name] = int(entry)
    if directions and n_outputs > 1:
        raise InputError(f"monotone_constraints support at most two classes, but y has {n_outputs}.")
    return directions
