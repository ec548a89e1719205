"""Classification and parsing of uploaded files into a model and its tables."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from app.review.dataset_files import DatasetFile, read_dataset_files
from app.review.dataset_records import ReviewSettings
from ebm_engine.errors import InputError
from ebm_engine.formats.documents.document import Document
from ebm_engine.formats.documents.reader import load_document
from ebm_engine.formats.tables.reader import read_embedded_table

_TABLE_SUFFIX_PATTERN = re.compile(
    r"\.(csv|tsv|txt|tab|xls[xmb]?|ods|parquet|pq|dat|arff|z?sav|por|dta|sas7bdat|xpt)(\.gz)?$", re.IGNORECASE
)
_MODEL_SUFFIX_PATTERN = re.compile(r"(\.(json|gamchanger))?(\.gz)?$", re.IGNORECASE)


class Upload(NamedTuple):
    name: str
    document: Document
    datasets: Sequence[DatasetFile] = ()
    #: If it has no class settings, those of the first dataset are used.
    settings: ReviewSettings = ReviewSettings()


def strip_table_suffix(name: str) -> str:
    return _TABLE_SUFFIX_PATTERN.sub("", name) or "Table"


def has_table_suffix(name: str) -> bool:
    return _TABLE_SUFFIX_PATTERN.search(name) is not None


def read_upload(files: Mapping[str, Path]) -> Upload:
    """Read a model and any number of tables from `files`, which maps original file names to local paths."""
    if not files:
        raise InputError("Choose one model file and, if you like, tables of cases with it.")
    model_names = [name for name in files if not has_table_suffix(name)]
    if not model_names:
        raise InputError(
            "That is a table, not a model; choose the model's JSON file with it, or train a model from it."
        )
    errors = []
    for name in model_names:
        try:
            document = load_document(files[name])
        except InputError as error:
            errors.append(error)
            continue
        table_names = [other_name for other_name in files if other_name != name]
        # A GAM Changer document embeds its dataset.
        table_names += [name] * (
            not table_names and bool(document.notices) and read_embedded_table(files[name]) is not None
        )
        datasets = read_dataset_files(document.original, [(table, files[table]) for table in table_names])
        return Upload(_MODEL_SUFFIX_PATTERN.sub("", name) or "Model", document, datasets)
    raise errors[0]
