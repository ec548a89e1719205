"""Time every feature through Python, the command line and the browser, on small and large inputs.

python -m benchmarks.features [--directory DIR] [--only SCENARIO ...] [--interface python cli browser]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from functools import partial
from itertools import chain
from pathlib import Path
from statistics import median

import pandas as pd

import ebm_engine
from benchmarks.page import ClickTimer, start_dashboard
from benchmarks.scenarios import SCENARIOS, ensure_scenario_files
from ebm_engine import editing
from ebm_engine.editing.history import propose
from ebm_engine.evaluation import ScoreCache, bind, propose_binding
from ebm_engine.evaluation.findings import scan_model
from ebm_engine.evaluation.performance.metrics import compute_all_metrics
from ebm_engine.formats.documents.reader import load_document
from ebm_engine.formats.exports import registry
from ebm_engine.formats.tables.reader import read_table_for
from ebm_engine.training.refit import refit

TOOLS = {
    "flatten": {},
    "monotonize": {},
    "rescale": {},
    "interpolate": {},
    "smooth": {},
    "simplify": {},
    "shift": {"value": "0.1"},
    "set_value": {"value": "0.1"},
    "cap": {"value.ceiling": "0"},
    "treat_missing": {"like.x0": "50"},
    "remove": {},
}
_GRAPH_OPTIONS = {
    "search the terms": ("search", "x1", ""),
    "overlay the outcomes": ("overlay", True, False),
    "show as a table": ("form", "table", "graph"),
}
_REPETITION_COUNT = 4


def time_call(function):
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def measure_python(model_file, table_file):
    seconds, document = time_call(partial(load_document, model_file))
    yield "load the model", seconds
    model = document.model
    seconds, frame = time_call(partial(read_table_for, model, table_file))
    bind_seconds, dataset = time_call(lambda: bind(model, frame, propose_binding(model, frame)))
    yield "read and bind the table", seconds + bind_seconds
    ebm, X = ebm_engine.load(model_file), pd.read_csv(table_file, engine="pyarrow")
    label = model.classes[-1] if model.n_outputs > 1 else None
    repair = editing.MonotonizeFeature(feature="x0", direction="up", class_label=label)
    edited = propose(model, [editing.Flatten(term=("x0",))]).result
    steps = {
        "predict": lambda: ebm.predict_proba(X) if model.classes else ebm.predict(X),
        "metrics": lambda: compute_all_metrics(ScoreCache(dataset).scored(model)),
        "an edit": lambda: propose(model, [editing.Smooth(term=("x0",))]),
        "monotone repair": lambda: propose(model, [repair]),
        "findings": lambda: scan_model(model, dataset),
        "refit": lambda: refit(model, edited, dataset.rows, dataset.outcomes),
    }
    steps |= {
        f"export {to}": lambda to=to: sum(map(len, registry.export(document, to)))
        for to in registry.EXPORT_FORMATS
    }
    for name, function in steps.items():
        yield name, time_call(function)[0]


def measure_command_line(model, table):
    with tempfile.TemporaryDirectory() as directory:
        output_arguments = ["-o", Path(directory, "out")]
        commands = {
            "--help": ["--help"],
            "score": ["score", model, table, *output_arguments],
            "findings": ["findings", model, "--data", table],
            "report": ["report", model, "--data", table, *output_arguments],
            "diff": ["diff", model, model],
            "export json": ["export", model, "--to", "json", *output_arguments],
        }
        program = Path(sys.executable).with_name("ebm-workbench")
        for name, arguments in commands.items():
            yield (
                name,
                time_call(partial(subprocess.run, [program, *arguments], check=True, capture_output=True))[0],
            )


def _measure_editing(timer, repetition):
    for label, term in {"a pair": ["x0", "x1"], "categories": ["site"], "a number": ["x0"]}.items():
        yield f"switch term: {label}", timer.time_command("open_term", term=term).complete
    for label, (name, on, off) in _GRAPH_OPTIONS.items():
        yield label, timer.time_command("field", name=name, value=on).filled
        timer.time_command("field", name=name, value=off)
    yield "tick as reviewed", timer.time_command("toggle_reviewed").complete
    yield "drag a selection", timer.time_command("drag_select", x=[30 + repetition, 70], y=[0, 0]).complete
    for tool, options in TOOLS.items():
        timing = timer.time_command("use_tool", tool=tool, **options)
        assert timer.driver.find_visible_elements("#tool-status .summary"), timer.driver.read_text(
            "#tool-status"
        )
        yield f"preview: {tool}", timing.complete
    yield "a preview's slower panels", timing.filled
    timer.time_command("use_tool", tool="rescale")
    timer.time_command("field", name="reason", value="Benchmark")
    timing = timer.time_command("apply")
    yield "apply", timing.complete
    yield "findings after it", timing.filled
    for command in ("undo", "redo"):
        yield command, timer.time_command(command).complete


def _measure_inspection(timer, repetition):
    yield "open Overview", timer.time_command("open_tab", tab="overview").filled
    yield "open Cases", timer.time_command("open_tab", tab="cases").filled
    yield "sort the cases", timer.time_command("sort_cases", column="change").filled
    yield "open a case", timer.time_command("open_case", row=repetition).filled
    find_field = "document.querySelector('#what-if input[data-field]').dataset.field"
    yield (
        "what if",
        timer.time_script(f"window.workbench.send('field', {{name: {find_field}, value: '61'}})").filled,
    )
    yield "open Validation", timer.time_command("open_tab", tab="validation").filled
    yield "choose a subgroup", timer.time_command("activate_subgroup", text="x0 > 50").filled
    timer.time_command("activate_subgroup", text="")
    yield (
        "set the threshold",
        timer.time_command("field", name="binding.inline.threshold", value=f"{20 + repetition}").filled,
    )
    yield "preview: recalibrate", timer.time_command("use_tool", tool="recalibrate").filled
    timer.time_command("cancel")
    yield "open History", timer.time_command("open_tab", tab="history").filled
    yield "preview: revert", timer.time_command("revert", entry=1).complete
    timer.time_command("cancel")
    yield "open the Export box", timer.time_command("open_dialog", name="export").complete
    timer.time_command("close_dialog")


def measure_browser(model, table):
    """Time the routine steps of a review of `model` and `table` in the browser, and yield `(step, seconds)` pairs.

    The editing and inspection steps run _REPETITION_COUNT times. Their time is the median of all repetitions except the
    first. The slowest step of the first repetition is yielded separately.
    """
    with start_dashboard() as (driver, url):
        timer = ClickTimer(driver)
        driver.open_url(url)
        yield "upload, to the filled Overview", time_call(partial(driver.upload_files, model, table))[0]
        yield "reload", time_call(driver.reload_page)[0]
        timer.time_command("open_term", term=["x1"])
        first, *later = (
            dict(chain(_measure_editing(timer, repetition), _measure_inspection(timer, repetition)))
            for repetition in range(_REPETITION_COUNT)
        )
        for step in first:
            print(f"first use of {step}: {first[step]:.2f}", file=sys.stderr)
            yield step, median(repetition[step] for repetition in later)
        yield "the slowest first use of those", max(first.values())
        for to in ("json", "report"):
            yield f"download {to}", time_call(partial(driver.download_export, to))[0]


INTERFACES = {"python": measure_python, "cli": measure_command_line, "browser": measure_browser}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--directory", help="directory that caches the generated files between runs")
    parser.add_argument(
        "--only", nargs="+", choices=SCENARIOS, default=[n for n in SCENARIOS if n != "million"]
    )
    parser.add_argument("--interface", nargs="+", choices=INTERFACES, default=list(INTERFACES))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        for interface in options.interface:
            rows = defaultdict(list)
            for name in options.only:
                for step, seconds in INTERFACES[interface](
                    *ensure_scenario_files(name, options.directory or temporary_directory)
                ):
                    rows[step].append(f"{seconds:.2f}" if seconds < 10 else f"{seconds:.0f}")
                    print(interface, name, step, rows[step][-1], file=sys.stderr)
            print(
                f"\n| {interface}, in seconds | {' | '.join(options.only)} |\n| --- |{' ---: |' * len(options.only)}"
            )
            for step, figures in rows.items():
                print(f"| {step} | {' | '.join(figures)} |", flush=True)


if __name__ == "__main__":
    main()
