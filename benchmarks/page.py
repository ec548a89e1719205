"""Time from a click to the painted graph and summary metrics, beside a bare Dash callback that redraws the same
figure.

python -m benchmarks.page [--directory DIR]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from itertools import chain, cycle, islice
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import NamedTuple

from selenium import webdriver

from benchmarks.scenarios import ensure_scenario_files
from tests.support.browser_driver import BrowserDriver, build_chrome_options

ROUND_COUNT = 20
CLICK_TABLE_HEADER = (
    "| Rows | Click | Graph and headline (ms) | Bare Dash (ms) | Ratio | With the controls (ms) |\n"
    "| ---: | --- | ---: | ---: | ---: | ---: |"
)
# A click counts as painted at the first frame after the reply has arrived and Plotly has drawn any new figure.
_TIMER_SCRIPT = """
const [action, isWorkbench, done] = [new Function(arguments[0]), arguments[1], arguments[2]];
const getState = () => document.documentElement.dataset.queue, start = performance.now();
const getElapsed = () => performance.now() - start;
const waitForFrame = () =>
  new Promise((resolve) => requestAnimationFrame(() => setTimeout(() => resolve(getElapsed()))));
const waitUntil = async (isMet) => { while (!isMet()) await new Promise((resolve) => setTimeout(resolve, 2)); };
let drawn = null;
document.querySelector("#graph .js-plotly-plot")?.once?.("plotly_afterplot", () => (drawn = waitForFrame()));
action();
(async () => {
  await waitUntil(() => (isWorkbench ? getState() !== "busy" : drawn));
  const complete = await waitForFrame();
  await waitUntil(() => !isWorkbench || getState() === "idle");
  await waitUntil(() => !document.querySelector(".grid:not(:has(.ag-cell)), .dash-graph:not(:has(.main-svg))"));
  const filled = await waitForFrame(), painted = (await drawn) ?? complete;
  done([painted, Math.max(painted, complete), filled].map((milliseconds) => milliseconds / 1000));
})();
"""


class ClickTiming(NamedTuple):
    #: Seconds until the graph and summary metrics, then the controls, then the slow panels are painted.
    painted: float
    complete: float
    filled: float


class ClickTimer(NamedTuple):
    driver: BrowserDriver

    def time_script(self, script, is_workbench=True):
        time.sleep(0.2)
        return ClickTiming(*self.driver.web_driver.execute_async_script(_TIMER_SCRIPT, script, is_workbench))

    def time_command(self, command, /, **arguments):
        return self.time_script(f"window.workbench.send({command!r}, {json.dumps(arguments)})")

    def time_click(self, selector, is_workbench=True):
        return self.time_script(f"document.querySelector({selector!r}).click()", is_workbench)


@contextmanager
def start_dashboard(*arguments, environment=None):
    """Run `serve` on a new data directory, and yield a browser driver and the server's URL."""
    program = Path(sys.executable).with_name("ebm-workbench")
    with (
        tempfile.TemporaryDirectory() as directory,
        webdriver.Chrome(options=build_chrome_options()) as web_driver,
    ):
        web_driver.set_script_timeout(600)
        driver = BrowserDriver(web_driver, Path(directory, "downloads"), timeout=600)
        command = [
            program,
            "serve",
            "--no-browser",
            "--port",
            "0",
            "--home",
            Path(directory, "home"),
            *arguments,
        ]
        driver.started = time.perf_counter()
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, env=os.environ | (environment or {})
        ) as server:
            try:
                yield driver, server.stdout.readline().split()[-1]
            finally:
                server.kill()


def _serve_bare_page(figures, pipe):
    import logging

    import dash
    import waitress

    from ebm_engine.figures.theme import CONFIG

    app = dash.Dash(__name__, update_title="")
    graph = dash.dcc.Graph(id="graph", figure=figures[0], config=CONFIG, style={"width": 780, "height": 470})
    app.layout = dash.html.Div([dash.html.Button(id="next"), graph])
    redraw = app.callback(
        dash.Output("graph", "figure"), dash.Input("next", "n_clicks"), prevent_initial_call=True
    )
    redraw(lambda clicks: figures[clicks % len(figures)])
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    server = waitress.create_server(app.server, host="127.0.0.1", port=0)
    pipe.send(server.effective_port)
    server.run()


@contextmanager
def open_bare_page(figures):
    """Yield a timer for a bare Dash page in a separate browser."""
    parent_pipe, child_pipe = get_context("spawn").Pipe()
    server = get_context("spawn").Process(target=_serve_bare_page, args=[figures, child_pipe], daemon=True)
    server.start()
    with (
        tempfile.TemporaryDirectory() as directory,
        webdriver.Chrome(options=build_chrome_options()) as web_driver,
    ):
        driver = BrowserDriver(web_driver, Path(directory))
        web_driver.get(f"http://127.0.0.1:{parent_pipe.recv()}/")
        driver.wait_for_element("#graph .main-svg")
        yield ClickTimer(driver)
    server.kill()


def _iterate_review_clicks(driver, timer):
    """Yield the name and CSS selector of each click in a review."""
    # More terms than the server's preview cache holds.
    curves = [name for name in driver.read_texts("#term-list .term") if name[1:].isdigit()]
    assert len(curves) > 16
    for name in islice(cycle(curves), ROUND_COUNT):
        yield "switch term", f'#term-list [data-arguments*="[\\"{name}\\"]"]'
        yield "preview", '#toolbar [data-arguments*="rescale"]'
        timer.time_command("field", name="reason", value="Benchmark")
        yield "apply", "[data-command=apply]"
        yield "undo", "[data-command=undo]"


def measure_clicks(*serve_arguments):
    """Return the median seconds for each kind of click, for the workbench and for bare Dash."""
    with start_dashboard(*serve_arguments) as (driver, url):
        timer, times, figures = ClickTimer(driver), {}, []
        driver.open_url(url)
        driver.open_term("x9")
        # Copying the figures out disturbs the browser, so that has a pass of its own.
        for _, selector in _iterate_review_clicks(driver, timer):
            timer.time_click(selector)
            figures.append(driver.read_figure())
        with open_bare_page(figures[-1:] + figures[:-1]) as bare:
            # The bare page also gets an unmeasured warm-up pass.
            for _ in figures:
                bare.time_click("#next", is_workbench=False)
            # Alternate between the pages, so that machine noise affects both equally.
            for kind, selector in chain(
                _iterate_review_clicks(driver, timer), _iterate_review_clicks(driver, timer)
            ):
                pair = *timer.time_click(selector), bare.time_click("#next", is_workbench=False).painted
                times.setdefault(kind, []).append(pair)
    medians = {kind: list(map(median, zip(*pairs, strict=True))) for kind, pairs in times.items()}
    return {
        kind: (ClickTiming(*workbench_seconds), bare) for kind, (*workbench_seconds, bare) in medians.items()
    }


def print_click_rows(row_label, timings):
    """Print the result of `measure_clicks` as rows under `CLICK_TABLE_HEADER`."""
    for kind, (timing, bare) in timings.items():
        figures = f"{timing.painted * 1000:.0f} | {bare * 1000:.0f} | {timing.painted / bare:.2f}"
        print(f"| {row_label} | {kind} | {figures} | {timing.complete * 1000:.0f} |", flush=True)


def measure_start_up(environment):
    """Return the seconds from starting `serve` to the first graph of an example."""
    from app.resources import EXAMPLES

    model, table = EXAMPLES["pneumonia"].files.values()
    with start_dashboard(model, "--data", table, environment=environment) as (driver, url):
        driver.web_driver.get(url)
        driver.wait_for_element(".thumbnail img")
        return time.perf_counter() - driver.started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--directory", help="directory that caches the generated files between runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        empty_cache_environment = {
            "NUMBA_CACHE_DIR": str(Path(temporary_directory, "numba")),
            "PYTHONDONTWRITEBYTECODE": "",
        }
        first, *later = (measure_start_up(empty_cache_environment) for _ in range(6))
        print(f"First graph: {first:.1f} s at the first start, then {median(later):.1f} s\n")
        print(CLICK_TABLE_HEADER)
        for name, rows in (("usual", "100,000"), ("million", "1,000,000")):
            model, table = ensure_scenario_files(name, options.directory or temporary_directory)
            print_click_rows(rows, measure_clicks(model, "--data", table))


if __name__ == "__main__":
    main()
