"""Probability options accept percentages."""

import pytest
import typer

from app.cli.threshold_options import parse_threshold
from app.resources import EXAMPLES
from ebm_engine.formats.documents.reader import load_document


def load_example_model(name):
    return load_document(next(iter(EXAMPLES[name].files.values()))).model


@pytest.mark.parametrize(("text", "expected"), [("0.2", 0.2), ("20%", 0.2), ("20 %", 0.2), ("20,1%", 0.201)])
def test_classifier_threshold_accepts_percentage(text, expected):
    assert parse_threshold(load_example_model("pneumonia"), text) == expected


@pytest.mark.parametrize(("name", "text"), [("diabetes", "20%"), ("pneumonia", "%"), ("pneumonia", "20%%")])
def test_threshold_rejects_other_percent_signs(name, text):
    with pytest.raises(typer.BadParameter, match="--threshold must be"):
        parse_threshold(load_example_model(name), text)
