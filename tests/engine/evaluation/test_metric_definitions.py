"""The metric definitions, and their rows in the manual."""

from pathlib import Path

import pytest

from ebm_engine.evaluation.performance.metric_definitions import METRICS

MANUAL_PATH = Path(__file__).parents[3] / "docs" / "metrics.md"


@pytest.mark.parametrize("key", METRICS)
def test_manual_defines_each_metric(key):
    definition = METRICS[key]
    assert f"| {definition.label} | {definition.explanation} |" in MANUAL_PATH.read_text(encoding="utf-8")
