"""A browser check that no visible text is cut or overlaps, and that nothing scrolls sideways."""

from pathlib import Path

_SCRIPT = Path(__file__).with_suffix(".js").read_text()


def find_layout_problems(driver):
    """Return a description of each layout problem in the open dialog, or else in the page."""
    return driver.run_script(_SCRIPT)
