"""The base class of every edit type, and the phrases that several descriptions share."""

from msgspec import Struct
from msgspec.structs import replace

from ebm_engine.editing.selection import Region, describe_region
from ebm_engine.editing.units import ValueUnit
from ebm_engine.errors import InputError
from ebm_engine.model import Model
from ebm_engine.model.descriptions import format_response_name, get_complement_class


def format_unit_title(unit: ValueUnit) -> str:
    return unit.title[0].lower() + unit.title[1:]


def validate_complement(model: Model, is_complement: bool) -> None:
    if is_complement and len(model.classes or ()) != 2:
        raise InputError("is_complement=True requires a model with two classes.")


def describe_binary_response(model: Model, is_complement: bool) -> list[str]:
    """Return a list with the response name of a binary `model`, such as ["risk of death"].

    The name refers to the first class if `is_complement`. The list is empty if `model` is not binary.
    """
    if not model.classes or len(model.classes) != 2:
        return []
    return [format_response_name(model, get_complement_class(model, is_complement)).removeprefix("the ")]


def describe_ordered_region(model: Model, region: Region | None, include_edges: bool = True) -> list[str]:
    """Return phrases that describe `region` for an edit that operates on ordered bins.

    The phrases state the selected values, any missing or unseen bins that the edit skips, and whether edges are
    excluded.
    """
    if region is None:
        return []
    parts = [
        describe_region(model, replace(region, missing=False, unseen=False) if region.values else region)
    ]
    if skipped := ["missing"] * region.missing + ["unseen"] * region.unseen:
        parts.append(f"{' and '.join(skipped)} values are not in the order and keep their scores")
    return parts + ["edges left out"] * (not include_edges)


class BaseEdit(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="operation"):
    def format_description(self, model: Model) -> str:
        """Return a one-line description for the history, with the display names of `model`."""
        raise NotImplementedError
