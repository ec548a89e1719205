"""The order of the classes of a target that has value labels."""

import numpy as np
import pandas as pd

from ebm_engine.model.text_values.normalization import casefold_text
from ebm_engine.model.text_values.value_codes import get_value_labels
from ebm_engine.model.yes_no import is_no_label


def order_labelled_classes(values: pd.Series, target_values: np.ndarray) -> tuple[str, ...] | None:
    """Return the classes in `target_values`, sorted by their codes in the value labels of the column `values`.

    Return None if `values` has no value labels. Of two classes, a negative label such as "No" comes first, even if
    the coding is 1 = Yes, 2 = No.
    """
    if not (labels := [casefold_text(label) for label in get_value_labels(values).values()]):
        return None
    classes = sorted(pd.unique(target_values), key=lambda name: labels.index(casefold_text(name)))
    return tuple(sorted(classes, key=lambda name: not is_no_label(name)) if len(classes) == 2 else classes)
