"""Time the editor and the Validation tab with three datasets of 100,000 rows, and `validate` on a million rows.

python -m benchmarks.validation [--directory DIR] [--only command tab clicks]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

from benchmarks.page import CLICK_TABLE_HEADER, ClickTimer, measure_clicks, print_click_rows, start_dashboard
from benchmarks.scenarios import SCENARIOS, ensure_scenario_files, generate_table

_SECTIONS = ("performance", "subgroups", "drift")
_REPETITION_COUNT = 5


def ensure_serve_arguments(directory):
    """Return the arguments of `serve` for the "usual" model with three tables, generating the files if necessary."""
    model, _ = ensure_scenario_files("usual", directory)
    arguments = [model]
    for seed in (2, 3, 4):
        table = Path(directory, f"usual-{seed}.csv")
        if not table.exists():
            generate_table(SCENARIOS["usual"], 100_000, seed).to_csv(table, index=False)
        arguments += ["--data", f"Site {seed}={table}"]
    return arguments


def measure_command(directory):
    model, table = ensure_scenario_files("million", directory)
    program = Path(sys.executable).with_name("ebm-workbench")
    # As in an installed package, runs after the first use cached bytecode.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    print("| `validate`, 1,000,000 rows | Wall-clock time (s) | Peak memory (GB) |\n| --- | ---: | ---: |")
    for run_number in (1, 2, 3):
        start = time.perf_counter()
        command = [program, "validate", model, "--data", f"all={table}", "--by", "site", "--json"]
        _, status, usage = os.wait4(
            subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment).pid, 0
        )
        assert status == 0
        print(
            f"| Run {run_number} | {time.perf_counter() - start:.1f} | {usage.ru_maxrss * 1024 / 1e9:.2f} |",
            flush=True,
        )


def measure_tab(directory):
    """Time each section of the Validation tab after a new edit, so that no result for the current model is cached."""
    seconds = defaultdict(list)
    with start_dashboard(*ensure_serve_arguments(directory)) as (driver, url):
        timer = ClickTimer(driver)
        driver.open_url(url)
        for repetition in range(_REPETITION_COUNT):
            driver.open_term(f"x{repetition}")
            timer.time_command("field", name="section", value=_SECTIONS[0])
            seconds["A preview, with its effect on each dataset"].append(
                timer.time_command("use_tool", tool="rescale").filled
            )
            timer.time_command("field", name="reason", value="Benchmark")
            timer.time_command("apply")
            seconds["Open the tab"].append(timer.time_command("open_tab", tab="validation").filled)
            for section in _SECTIONS[1:]:
                timing = timer.time_command("field", name="section", value=section)
                seconds[f"Open its section {section.capitalize()}"].append(timing.filled)
    print("| Until every panel is painted | First time (s) | Afterwards, median (s) |\n| --- | ---: | ---: |")
    for step, (first, *later) in seconds.items():
        print(f"| {step} | {first:.2f} | {median(later):.2f} |", flush=True)


def measure_editor_clicks(directory):
    print(CLICK_TABLE_HEADER)
    print_click_rows("3 × 100,000", measure_clicks(*ensure_serve_arguments(directory)))


PARTS = {"command": measure_command, "tab": measure_tab, "clicks": measure_editor_clicks}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--directory", help="directory that caches the generated files between runs")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        for name in options.only:
            PARTS[name](options.directory or temporary_directory)
            print()


if __name__ == "__main__":
    main()
