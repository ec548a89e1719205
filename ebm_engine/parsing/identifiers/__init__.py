"""Detection of identifiers, dates and free text, in a table's columns and in a model's features."""

from ebm_engine.parsing.identifiers.headers import IdentifierKind
from ebm_engine.parsing.identifiers.model_features import classify_features, find_removed_identifiers
from ebm_engine.parsing.identifiers.numeric_values import classify_numbers
from ebm_engine.parsing.identifiers.text_values import classify_labels

__all__ = [
    "IdentifierKind",
    "classify_features",
    "classify_labels",
    "classify_numbers",
    "find_removed_identifiers",
]
