"""The base class of a review's notes."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct


class BaseNote(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="note"):
    author: str
    time: Annotated[datetime, Meta(tz=True)]
