"""Paths of the assets and example models: inside the installed package, or beside it in a checkout."""

from pathlib import Path
from typing import NamedTuple

_PACKAGE_DIRECTORY = Path(__file__).resolve().parent
_RESOURCE_DIRECTORY = (
    _PACKAGE_DIRECTORY / "_data" if (_PACKAGE_DIRECTORY / "_data").is_dir() else _PACKAGE_DIRECTORY.parent
)

ASSETS_DIRECTORY = _RESOURCE_DIRECTORY / "assets"


class Example(NamedTuple):
    title: str
    task: str
    description: str
    stem: str
    #: The names of the datasets of a multi-site example. The model was trained on the first.
    sites: tuple[str, ...] = ()
    #: The plural noun for the rows, if it is not "cases".
    case_noun: str = ""

    @property
    def files(self) -> dict[str, Path]:
        table_stems = [f"{self.stem}_{site.lower()}" for site in self.sites] or [self.stem]
        names = (f"{self.stem}.json.gz", *(f"{table_stem}.csv.gz" for table_stem in table_stems))
        return {name: _RESOURCE_DIRECTORY / "example_models" / name for name in names}


EXAMPLES = {
    example.stem: example
    for example in (
        Example(
            "Pneumonia (synthetic)",
            "Risk of death",
            "Invented patients, with four classic flaws to find and correct. Start here.",
            "pneumonia",
            case_noun="patients",
        ),
        Example(
            "Hospitals (synthetic)",
            "Risk of readmission",
            "Invented patients. Trained at one hospital; find what differs at the other four.",
            "readmission",
            ("Central", "North", "East", "South", "West"),
            case_noun="patients",
        ),
        Example(
            "Breast cancer",
            "Malignant or benign",
            "30 measurements of cell nuclei. Wolberg et al.",
            "breast_cancer",
        ),
        Example("Diabetes", "Regression", "Disease progression after one year. Efron et al.", "diabetes"),
        Example(
            "Wine", "Three classes", "The cultivar, from 13 chemical measurements. Forina et al.", "wine"
        ),
    )
}
