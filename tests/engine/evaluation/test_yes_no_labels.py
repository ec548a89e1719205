"""Outcome columns and features share one set of yes/no labels."""

import numpy as np
import pytest
from msgspec.structs import replace

from ebm_engine.evaluation import propose_binding
from ebm_engine.model import CategoricalAxis
from ebm_engine.model.descriptions import find_no_yes_bins
from tests.support.mortality_dataset import build_model, generate_samples

MODEL = replace(build_model(), target_name="status")
FRAME, DIED = generate_samples()
LABEL_PAIRS = [("no", "yes"), ("F", "T"), ("Absent", "Present"), ("neg", "pos"), ("never", "ever")]


@pytest.mark.parametrize(("no_label", "yes_label"), LABEL_PAIRS)
def test_outcome_labels_map_by_text(no_label, yes_label):
    # Two rows are too few to infer the mapping from the predictions.
    frame = FRAME.head(2).assign(status=[no_label, yes_label])
    assert propose_binding(MODEL, frame).outcome_classes == {no_label: "0", yes_label: "1"}


@pytest.mark.parametrize(("no_label", "yes_label"), LABEL_PAIRS)
def test_yes_no_feature_labels_are_ordered(no_label, yes_label):
    assert find_no_yes_bins(MODEL, CategoricalAxis.from_labels("smoker", [yes_label, no_label])) == (2, 1)


def test_none_in_outcome_column_stays_missing():
    labels = np.where(DIED, "yes", "no").astype(object)
    labels[:3] = "None"
    assert propose_binding(MODEL, FRAME.assign(status=labels)).outcome_classes == {"no": "0", "yes": "1"}
