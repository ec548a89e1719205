"""The parameter tables of the manual list the options and defaults that the code has."""

import re

import pytest
import typer

from app.cli.main import cli
from ebm_engine import ExplainableBoostingClassifier, ExplainableBoostingRegressor
from tests.support.paths import ROOT

COMMANDS = typer.main.get_command(cli).commands


def read_table_rows(page_name, heading):
    """Return the cells of each table row under `heading` whose first cell is code."""
    text = (ROOT / "docs" / page_name).read_text("utf-8")
    section = text.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return [line.strip("| ").split(" | ") for line in section.splitlines() if line.startswith("| `")]


@pytest.mark.parametrize("command_name", COMMANDS)
def test_cli_page_lists_command_options(command_name):
    documented = {
        option for row in read_table_rows("cli.md", command_name) for option in re.findall(r"`(.+?)`", row[0])
    }
    assert documented == {
        option
        for parameter in COMMANDS[command_name].params
        for option in (*parameter.opts, *parameter.secondary_opts)
        if option.startswith("-")
    }


@pytest.mark.parametrize(
    ("estimator_type", "default_index"),
    [(ExplainableBoostingClassifier, 0), (ExplainableBoostingRegressor, -1)],
)
def test_training_page_lists_parameter_defaults(estimator_type, default_index):
    documented = {
        row[0].strip("`"): re.findall(r"`(.+?)`", row[-2])[default_index].replace('"', "'")
        for row in read_table_rows("training.md", "Parameters")
    }
    assert documented == {name: repr(value) for name, value in estimator_type().get_params().items()}
