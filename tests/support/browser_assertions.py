"""Comparison of the rendered graphs with InterpretML's evaluation of the exported file."""

import json

import numpy as np
import pandas as pd

from tests.support.factories import load_with_interpretml


def load_interpretml_model(path):
    return load_with_interpretml(json.loads(path.read_text()))


def find_trace(figure, name):
    return next(
        candidate
        for candidate in figure["data"]
        if candidate.get("name") == name and candidate["type"] != "bar"
    )


def _compute_midpoints(edges):
    return (np.array(edges[1:]) + edges[:-1]) / 2


def _parse_tick_labels(axis):
    """Return category names by axis coordinate, with None for missing."""
    unwrapped_labels = (label.replace("<br>", "") for label in axis["ticktext"])
    names = dict(zip(axis["tickvals"], unwrapped_labels, strict=True))
    return {coordinate: None if name == "<i>missing</i>" else name for coordinate, name in names.items()}


def _convert_to_feature_values(coordinates, axis, is_continuous):
    if is_continuous:
        return list(coordinates)
    return [_parse_tick_labels(axis)[round(coordinate)] for coordinate in coordinates]


def extract_plotted_points(figure, features, continuous_features):
    """Return a row of feature values for each step, bar or cell of the graph, and the plotted scores."""
    layout, current_trace = figure["layout"], find_trace(figure, "Current")
    if len(features) == 2:
        # The two cells at each end are the missing or unseen bin and its spacer.
        x_values, y_values = (
            _convert_to_feature_values(
                _compute_midpoints(current_trace[key])[2:-2],
                layout[f"{key}axis"],
                name in continuous_features,
            )
            for key, name in zip("xy", features, strict=True)
        )
        points = pd.DataFrame([(x, y) for y in y_values for x in x_values], columns=features)
        return points, np.array(current_trace["z"], dtype=float)[2:-2, 2:-2].ravel()
    is_continuous = features[0] in continuous_features
    coordinates, scores = (
        (_compute_midpoints(current_trace["x"]), current_trace["y"][:-1])
        if is_continuous
        else (current_trace["x"], current_trace["y"])
    )
    values = [
        *_convert_to_feature_values(coordinates, layout["xaxis"], is_continuous),
        np.nan if is_continuous else None,
    ]
    missing_score = find_trace(figure, "Current, missing and unseen")["y"][0]
    return pd.DataFrame({features[0]: values}), np.array([*scores, missing_score])


def assert_graph_matches_export(driver, interpretml_model, features, frame, output_index=None):
    """Assert that the graph of `features` plots the term scores of `interpretml_model`.

    The first row of `frame` supplies the values of the other features.
    """
    driver.open_term(*features)
    feature_types = dict(
        zip(interpretml_model.feature_names_in_, interpretml_model.feature_types_in_, strict=True)
    )
    points, scores = extract_plotted_points(
        driver.read_figure(),
        features,
        [name for name in feature_types if feature_types[name] == "continuous"],
    )
    X = frame[list(feature_types)].iloc[[0] * len(points)].reset_index(drop=True).assign(**points)
    interpretml_scores = interpretml_model.eval_terms(X)[
        :, interpretml_model.term_names_.index(" & ".join(features))
    ]
    assert len(scores) > 2
    np.testing.assert_allclose(
        interpretml_scores if output_index is None else interpretml_scores[:, output_index],
        scores,
        rtol=0,
        atol=1e-9,
    )
