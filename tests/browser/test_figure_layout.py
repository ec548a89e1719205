"""At 1280 x 720, no legend covers a plot, and no label of a figure is cut or overlaps another."""

import numpy as np
import pandas as pd
from msgspec.structs import replace
from selenium.webdriver import Keys

from ebm_engine.editing import DescribeFeatures, FeatureDescription, apply
from tests.support.coded_model import build_coded_model
from tests.support.mortality_dataset import write_files

_FIND_PROBLEMS_SCRIPT = """
const overlaps = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
    && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 2;
const problems = [], plots = [...document.querySelectorAll(".js-plotly-plot")].filter((plot) => plot.checkVisibility());
for (const plot of plots) {
  const frame = plot.getBoundingClientRect(), size = plot._fullLayout._size;
  const left = frame.left + size.l, top = frame.top + size.t;
  const area = {left, top, right: left + size.w, bottom: top + size.h};
  const htmlLegend = plot.closest("#graph") ? [...document.querySelectorAll("#graph-legend span")] : [];
  const labels = [...plot.querySelectorAll("text"), ...htmlLegend]
    .filter((element) => element.textContent.trim() && getComputedStyle(element).opacity !== "0")
    .map((element) => ({element, text: element.textContent, box: element.getBoundingClientRect()}))
    .filter(({box}) => box.width);
  if (size.h < 100 || size.w < 150) problems.push(`small plot area: ${size.w} x ${size.h}`);
  labels.forEach(({element, text, box}, index) => {
    const isHtml = htmlLegend.includes(element);
    if ((isHtml || element.closest(".legend")) && overlaps(box, area)) problems.push(`covers the plot: ${text}`);
    const isOutside = box.left < frame.left - 1 || box.right > frame.right + 1
      || (!isHtml && (box.top < frame.top - 2 || box.bottom > frame.bottom + 2));
    if (isOutside) problems.push(`cut: ${text}`);
    for (const other of labels.slice(0, index)) {
      if (overlaps(box, other.box)) problems.push(`overlap: ${other.text} / ${text}`);
    }
  });
}
return problems;
"""
CLASSES = [f"Discharge destination number {index}" for index in range(10)]
CATEGORIES = [f"Department of internal medicine, ward {index}" for index in range(45)]


def write_crowded_files(directory, classes, categories, dataset_count=8):
    """Write a synthetic model with long names and `dataset_count` tables, and return their paths."""
    descriptions = [
        FeatureDescription(
            "crea", "Serum creatinine at the first presentation", "mg/dL", reference_range=(0.6, 1.2)
        ),
        FeatureDescription(
            "asthma", labels={0: "No history of asthma", 1: "Asthma diagnosed by a physician"}
        ),
    ]
    model = apply(build_coded_model(classes, categories), DescribeFeatures(descriptions=descriptions))
    model = replace(model, target_name="outcome")
    rng, paths = np.random.default_rng(0), []
    for index in range(dataset_count):
        columns = {
            "sex": categories,
            "asthma": [0, 1],
            "race___1": [0, 1],
            "total": range(10),
            "outcome": classes,
        }
        frame = pd.DataFrame({name: rng.choice(values, 300) for name, values in columns.items()})
        frame = frame.assign(crea=rng.uniform(0.3, 4, 300).round(2))
        model_path, table_path = write_files(directory, model, frame)
        paths.append(table_path.rename(directory / f"{index} University teaching hospital of the region.csv"))
    return model_path, *paths


def find_layout_problems(driver):
    """List the problems of all visible figures in the light and in the dark theme."""
    problems = []
    for scheme in ("dark", "light"):
        driver.set_color_scheme(scheme)
        driver.wait_until_idle()
        problems += driver.run_script(_FIND_PROBLEMS_SCRIPT)
    return list(dict.fromkeys(problems))


def test_crowded_figures_have_no_cut_or_overlapping_labels(driver, tmp_path):
    driver.upload_files(*write_crowded_files(tmp_path, CLASSES, CATEGORIES))
    if driver.find_visible_elements('[role="dialog"]'):
        driver.press_keys(Keys.ESCAPE)
    actions = {
        "Overview": lambda: driver.click_button("Overview"),
        "numbers": lambda: driver.open_term("crea"),
        "categories": lambda: driver.open_term("sex"),
        "heatmap": lambda: driver.open_term("sex", "asthma"),
        "two heatmaps": lambda: driver.open_tool("Flatten"),
        "curves": lambda: driver.select_option("pair_view", "Curves by sex"),
        "close the tool": lambda: driver.click_button("Cancel"),
        "Validation": lambda: driver.click_button("Validation"),
    }
    problems = {}
    for name, action in actions.items():
        action()
        problems[name] = find_layout_problems(driver)
    assert driver.find_visible_elements(".js-plotly-plot")
    assert problems == {name: [] for name in actions}
