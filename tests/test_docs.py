"""The Python blocks of each manual page run in order, and its links resolve."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

ROOT = Path(__file__).resolve().parents[1]
PYTHON_BLOCK_PATTERN = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
MANUAL_PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES_WITH_CODE = [page for page in MANUAL_PAGES if PYTHON_BLOCK_PATTERN.search(page.read_text("utf-8"))]


def write_census_table(path, row_count=1500):
    """Write synthetic rows with the column types of the Adult table, and an interaction in the outcome."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "age": rng.integers(17, 80, row_count),
            "workclass": rng.choice(["Private", "Government", "?"], row_count),
            "sex": rng.choice(["Female", "Male"], row_count),
            "hours-per-week": rng.choice([20, 40, 60], row_count),
        }
    )
    score = (table.age - 50) / 5 + 6 * (table.sex == "Male") * (table["hours-per-week"] - 40) / 20 - 1
    table["income"] = np.where(score + rng.logistic(size=row_count) / 2 > 0, ">50K", "<=50K")
    table.to_csv(path, index=False)


def run_python_blocks(page):
    text, namespace = page.read_text("utf-8"), {"__name__": "__main__"}
    for block in PYTHON_BLOCK_PATTERN.finditer(text):
        # Pad `source` so that tracebacks give the page's line numbers.
        source = "\n" * text.count("\n", 0, block.start(1)) + block[1]
        exec(compile(source, page, "exec"), namespace)


@pytest.mark.parametrize("page", PAGES_WITH_CODE, ids=lambda page: page.name)
def test_manual_code_blocks_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "example_models", tmp_path / "example_models")
    write_census_table(tmp_path / "adult.csv.gz")
    monkeypatch.chdir(tmp_path)
    run_python_blocks(page)


def test_custom_interactions_page_runs_on_real_table(shared, tmp_path, monkeypatch):
    shutil.copy(shared / "data/adult.csv.gz", tmp_path)
    monkeypatch.chdir(tmp_path)
    run_python_blocks(ROOT / "docs/custom-interactions.md")


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)$", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", MANUAL_PAGES, ids=lambda page: page.name)
def test_manual_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in list_anchors(target), f"{path}#{anchor}"
