"""The result type of a scan, and helpers for its id and message."""

from typing import Literal

from msgspec import Struct

from ebm_engine.editing import Edit, Region
from ebm_engine.formatting import format_percentage
from ebm_engine.model import ClassLabel, TermKey

type FindingKind = Literal[
    "contradiction",
    "identifier",
    "leakage",
    "spike",
    "jump",
    "reversal",
    "missing",
    "protective",
    "thin_evidence",
    "negligible",
    "drift",
]

TITLES: dict[FindingKind, str] = {
    "contradiction": "Against your expectation",
    "identifier": "Identifying values in the model",
    "leakage": "Possible leakage",
    "spike": "Spike or pile at one value",
    "jump": "Sudden jump",
    "reversal": "Trend turns back",
    "missing": "Missing values carry signal",
    "protective": "“Yes” lowers the risk",
    "thin_evidence": "Thin evidence",
    "negligible": "Too small to matter",
    "drift": "Data differ from training",
}


class Finding(Struct, frozen=True, kw_only=True):
    """A suspicious shape in a model. Its suggested edits are never applied automatically.

    Attributes
    ----------
    id : str
        An identifier that is stable between scans.
    edits : tuple of Edit
        The suggested correction, to be applied as one step.
    """

    #: Stable between scans while the finding persists, so it is the key of a stored dismissal.
    id: str
    kind: FindingKind
    features: tuple[str, ...]
    #: The range in the feature's units, within the training bounds; None where it is not a range.
    low: float | None = None
    high: float | None = None
    message: str
    #: The priority; higher is first. It increases with the effect size and the fraction of affected samples.
    score: float
    #: The term to plot, the selection in it and, for a multiclass model, the class to display.
    term: TermKey
    where: tuple[Region, ...] = ()
    class_label: ClassLabel | None = None
    #: The suggested fix, to be previewed as one step.
    edits: tuple[Edit, ...] = ()
    #: For a "drift" finding, the name of the dataset that differs.
    dataset_name: str = ""

    @property
    def title(self) -> str:
        return TITLES[self.kind]


def build_finding_id(kind: FindingKind, features: TermKey, location: object = "") -> str:
    return f"{kind}|{'|'.join(sorted(features))}|{location}"


def format_count_with_percentage(count: float, total: float, plural_noun: str, template: str) -> str:
    """Format `count` rows and their percentage of `total`. `template` has a placeholder for the noun."""
    noun = template.format("case" if round(count) == 1 else plural_noun)
    if not count:
        return f"no {noun}"
    percentage = format_percentage(count / total, is_approximate=True)
    return f"{round(count):,} {noun} ({percentage})"
