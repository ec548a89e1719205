"""A command whose output cannot be written prints one line with the cause."""

import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from app.cli.main import cli
from tests.support.dashboard_client import PNEUMONIA_DATA_PATH, PNEUMONIA_MODEL_PATH

FULL_DEVICE = Path("/dev/full")
pytestmark = pytest.mark.skipif(not FULL_DEVICE.exists(), reason="needs /dev/full")


@pytest.mark.parametrize(
    "arguments",
    [
        *(["export", PNEUMONIA_MODEL_PATH, "--to", name] for name in ("json", "sql", "csv", "xlsx")),
        ["score", PNEUMONIA_MODEL_PATH, PNEUMONIA_DATA_PATH],
        ["report", PNEUMONIA_MODEL_PATH],
        ["diff", PNEUMONIA_MODEL_PATH, PNEUMONIA_MODEL_PATH],
    ],
)
def test_full_disk_is_reported_for_output_file(arguments):
    result = CliRunner().invoke(cli, [*map(str, arguments), "-o", str(FULL_DEVICE)], catch_exceptions=False)
    assert result.exit_code == 1
    assert "No space left on device" in result.stderr.splitlines()[-1]


def test_full_disk_is_reported_once_for_standard_output():
    with FULL_DEVICE.open("wb") as output:
        result = subprocess.run(
            [
                sys.executable,
                "-c",
                "from app.cli.main import cli; cli()",
                "diff",
                PNEUMONIA_MODEL_PATH,
                PNEUMONIA_MODEL_PATH,
            ],
            stdout=output,
            stderr=subprocess.PIPE,
            text=True,
        )
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert line.startswith("Error: No space left on device")
