"""The column that supplies each row's exposure or offset when a table is scored."""

from typing import NamedTuple

import pandas as pd
from msgspec.structs import replace

from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.binding import Binding
from ebm_engine.evaluation.datasets.mapping_file import MappingFile
from ebm_engine.model import Model
from ebm_engine.parsing.headers import build_header_matcher


class OffsetError(InputError):
    """The model needs an exposure or an offset, and no column supplies it."""


class OffsetSource(NamedTuple):
    column: str
    #: If True, the logarithm of `column` is added to each score. Otherwise `column` itself is added.
    is_exposure: bool

    @property
    def role(self) -> str:
        """The name of the `Binding` field that holds `column`."""
        return "exposure" if self.is_exposure else "offset"

    @property
    def requirement(self) -> str:
        return "an exposure above 0" if self.is_exposure else "a number"

    def apply_to(self, binding: Binding) -> Binding:
        """Return a copy of `binding` with `column` as its exposure or offset."""
        return replace(binding, **{"exposure": None, "offset": None, self.role: self.column})

    def match_column(self, frame: pd.DataFrame) -> OffsetSource:
        """Return a copy with `column` spelled as in `frame`. Raise `OffsetError` if `frame` lacks it."""
        if (column := build_header_matcher(frame.columns)(self.column)) is None:
            raise OffsetError(f"The table has no {self.role} column '{self.column}'.")
        return self._replace(column=column)


def get_default_offset_source(
    model: Model, binding: Binding | MappingFile | None = None
) -> OffsetSource | None:
    """Return the exposure or offset column of `binding`, or else the exposure column that `model` records."""
    if binding is not None and binding.exposure is not None:
        return OffsetSource(binding.exposure, True)
    if binding is not None and binding.offset is not None:
        return OffsetSource(binding.offset, False)
    return OffsetSource(model.exposure_name, True) if model.exposure_name else None


def resolve_offset_source(
    model: Model,
    exposure: str | None = None,
    offset: str | None = None,
    per_unit: bool = False,
    binding: Binding | MappingFile | None = None,
) -> OffsetSource | None:
    """Return the column that is added to the scores of `model`, or None if none is.

    `exposure`, `offset` and `per_unit` are mutually exclusive, and override `get_default_offset_source`. Raise
    `OffsetError` if `model` needs an `init_score` that has no column, unless `per_unit` is true.
    """
    if (exposure is not None) + (offset is not None) + per_unit > 1:
        raise InputError("Choose only one of an exposure column, an offset column and the rate per unit.")
    if per_unit:
        return None
    if exposure is not None:
        if not model.link_function.is_log:
            raise InputError(f"An exposure needs a model with the log link; this one has '{model.link}'.")
        return OffsetSource(exposure, True)
    if offset is not None and model.n_outputs > 1:
        raise InputError(f"One offset column cannot serve the {model.n_outputs} classes of this model.")
    source = get_default_offset_source(model, binding) if offset is None else OffsetSource(offset, False)
    if source is None and model.needs_init_score:
        raise OffsetError("This model was fitted with an init_score, and does not record its column.")
    return source
