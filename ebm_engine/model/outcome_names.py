"""The display names of a model's outcome, classes and rows. They affect no label and no prediction."""

from msgspec import Struct

from ebm_engine.errors import InputError
from ebm_engine.formatting import format_list

_MAX_NAME_LENGTH = 60


class OutcomeNames(Struct, frozen=True, omit_defaults=True):
    #: A noun, such as "death".
    outcome: str = ""
    #: The label of the class of a binary model in which `outcome` occurs. If empty, it is the second class.
    event_class: str = ""
    #: Pairs of a class label, as text, and its name, such as ("1", "died").
    classes: tuple[tuple[str, str], ...] = ()
    #: A plural noun for the rows, such as "patients".
    cases: str = ""

    def find_class_name(self, label: object) -> str | None:
        return dict(self.classes).get(str(label))

    @property
    def case_noun(self) -> str:
        """The plural noun for the rows."""
        return self.cases or "cases"


def validate_outcome_names(names: OutcomeNames, labels: list[str]) -> None:
    """Raise InputError if `names` has a class that is not in `labels`, a name that is too long, or a duplicate."""
    for label in filter(None, (names.event_class, *dict(names.classes))):
        if label not in labels:
            raise InputError(f"The model has no class '{label}'; it has {format_list(labels) or 'none'}.")
    if any(
        len(name) > _MAX_NAME_LENGTH for name in (names.outcome, names.cases, *dict(names.classes).values())
    ):
        raise InputError(f"A name can have at most {_MAX_NAME_LENGTH} characters.")
    for label, name in names.classes:
        other_titles = (names.find_class_name(other) or other for other in labels if other != label)
        if name.casefold() in map(str.casefold, other_titles):
            raise InputError(f"Two classes cannot both be called '{name}'.")
