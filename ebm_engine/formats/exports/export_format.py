"""The definition of an export format."""

from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass

from msgspec import Struct

from ebm_engine.formats.documents.document import Document


@dataclass(frozen=True)
class ExportFormat[Options: Struct]:
    name: str
    suffix: str
    #: A struct whose fields are the keyword arguments of `export` that apply to this format.
    options_type: type[Options]
    #: Returns the file in chunks. Any `InputError` must be raised by the call, not while the chunks are iterated.
    write: Callable[[Document, Options], Iterable[bytes]]
    _: KW_ONLY
    #: The heading in the Export dialog. Consecutive formats with equal titles share one section.
    title: str
    description: str
    button_label: str = "Download"

    @property
    def option_names(self) -> tuple[str, ...]:
        return self.options_type.__struct_fields__
