"""Labels that show their glossary entry on hover, focus and touch; assets/explanations.js positions the text."""

import json
from collections.abc import Iterable
from typing import Any

from dash import html

from ebm_engine.evaluation.glossary import GLOSSARY, find_explanation


def build_explanation_attributes(entry: str) -> dict[str, Any]:
    """Build the attributes that make any HTML element show the explanation of the glossary label `entry`."""
    return {"data-explanation": GLOSSARY[entry], "aria-description": GLOSSARY[entry], "tabIndex": 0}


def build_table_explanations(labels: Iterable[Any]) -> dict[str, Any]:
    """Build the attributes that make a table explain those of its `labels` that are in the glossary.

    The cells stay plain text. A cell shows its own explanation, and the focused table shows all of them.
    """
    texts = {label: text for label in labels if isinstance(label, str) and (text := find_explanation(label))}
    return {"data-explanations": json.dumps(texts), "tabIndex": 0} if texts else {}


def build_option_explanations(labels: Iterable[str]) -> dict[str, Any]:
    """Build the attribute that makes a focusable control explain those of its `labels` that are in the glossary."""
    lines = [f"{label}: {GLOSSARY[label]}" for label in labels if label in GLOSSARY]
    return {"data-explanation": "\n".join(lines)} if lines else {}


def build_explained_label(text: str, entry: str | None = None) -> html.Span:
    """Build `text` with the explanation of the glossary label `entry`, which defaults to `text`."""
    return html.Span(text, **build_explanation_attributes(entry or text))
