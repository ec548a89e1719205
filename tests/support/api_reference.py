"""Parsing of docs/api.md, and lookup of the objects that it lists."""

import importlib
import inspect
import re
import typing
from functools import cached_property
from types import NoneType
from typing import NamedTuple

from tests.support.paths import ROOT

ESTIMATOR_NAMES = ["ExplainableBoostingClassifier", "ExplainableBoostingRegressor"]


class ApiEntry(NamedTuple):
    module: str
    #: A name in `module`, followed by the members to look up on it or on its return type.
    path: tuple[str, ...]
    #: The documented parameters; "*" precedes those that are passed by keyword.
    parameters: tuple[str, ...]

    @property
    def is_fitted_attribute(self):
        return self.path[-1].endswith("_")

    def __str__(self):
        return ".".join((self.module, *self.path))


def parse_signatures(table_field):
    for name, parameters in re.findall(r"`([\w.]+)(?:\((.*?)\))?`", table_field):
        yield tuple(name.split(".")), tuple(re.findall(r"\w+|\*", parameters))


def read_api_entries():
    entries = []
    sections = re.split(r"^## `(.*)`$", (ROOT / "docs/api.md").read_text("utf-8"), flags=re.MULTILINE)
    for module, section in zip(sections[1::2], sections[2::2], strict=True):
        for name_field, members_field in re.findall(r"^\| (.*?) \|.*\|(.*)\|$", section, re.MULTILINE):
            row_entries = [ApiEntry(module, *signature) for signature in parse_signatures(name_field)]
            owners = ESTIMATOR_NAMES if name_field == "Estimators" else [e.path[0] for e in row_entries]
            entries += row_entries
            for owner in owners:
                for path, parameters in parse_signatures(members_field):
                    entries.append(ApiEntry(module, (owner, *path), parameters))
    return entries


def get_item_type(annotation):
    """Return the class inside aliases, optional types and containers."""
    if isinstance(annotation, typing.TypeAliasType):
        return get_item_type(annotation.__value__)
    arguments = [argument for argument in typing.get_args(annotation) if argument is not NoneType]
    return get_item_type(arguments[0]) if arguments else annotation


def get_member_type(owner, name):
    """Return the class that the attribute `name` of `owner` is, holds or returns."""
    member = getattr(owner, name, None)
    if inspect.isclass(member):
        return member
    if isinstance(member, property):
        member = member.fget
    elif isinstance(member, cached_property):
        member = member.func
    if inspect.isfunction(member):
        return get_item_type(typing.get_type_hints(member)["return"])
    return get_item_type(typing.get_type_hints(owner)[name])


def get_owner(entry):
    """Return the module or class that has the last name of `entry.path`."""
    owner = importlib.import_module(entry.module)
    for name in entry.path[:-1]:
        owner = get_member_type(owner, name)
    return owner
