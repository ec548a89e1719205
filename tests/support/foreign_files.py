"""Small synthetic model files in the layouts of InterpretML 0.7.6 and GAM Changer."""

import numpy as np
import pandas as pd

#: InterpretML 0.7.6 wrote each category as `str(value)`.
LEGACY_CATEGORY_VALUES = {"dose": [0.0, 1.0, 2.5], "smoker": [False, True], "stage": [0, 1, 2]}
GRADE_LABELS = ["1", "2", "10"]
ROW_COUNT = 60


def build_legacy_category_model():
    """Return a regression model as InterpretML 0.7.6 wrote it, rows, and their expected predictions."""
    rng = np.random.default_rng(0)
    codes = {
        name: rng.integers(len(values), size=ROW_COUNT) for name, values in LEGACY_CATEGORY_VALUES.items()
    }
    X = pd.DataFrame({name: np.array(values)[codes[name]] for name, values in LEGACY_CATEGORY_VALUES.items()})
    terms, expected = [], np.full(ROW_COUNT, 5.0)
    for features in (["dose"], ["smoker"], ["stage"], ["dose", "smoker"]):
        scores = rng.normal(size=[len(LEGACY_CATEGORY_VALUES[name]) for name in features])
        expected += scores[tuple(codes[name] for name in features)]
        padded_scores, weights = np.pad(scores, 1).tolist(), np.pad(np.ones_like(scores), 1).tolist()
        terms.append({"term_features": features, "scores": padded_scores, "bin_weights": weights})
    ebm = {
        "outputs": [{"task": "regression", "link": "identity", "link_param": "nan"}],
        "intercept": [5.0],
        "features": [
            {"name": name, "type": "nominal", "categories": [list(map(str, values))]}
            for name, values in LEGACY_CATEGORY_VALUES.items()
        ],
        "terms": terms,
    }
    return {"version": "1.0", "ebm": ebm}, X, expected


def build_history_step(step_type, lower_edges, scores):
    """Return a step on `age` whose bins form a linked list, with text ids for the inner bins."""
    point_ids = [0, *(f"new-{index}" for index in range(1, len(scores) - 1)), len(scores), None]
    points = {
        str(point_ids[index]): {"x": x, "y": y, "id": point_ids[index], "rightPointID": point_ids[index + 1]}
        for index, (x, y) in enumerate(zip(lower_edges, scores, strict=True))
    }
    return {
        "featureName": "age",
        "type": step_type,
        "description": f"Applied {step_type}",
        "time": 1_700_000_000_000,
        "reviewed": True,
        "state": {"pointData": points, "additiveData": []},
    }


def build_gamchanger_document(is_classifier):
    """Return a saved session, and the expected scores of its sample before and after the edits.

    The categories are label-encoded in numeric order, but the pair's table has them in text order. The last
    edit moves the bin edges.
    """
    rng = np.random.default_rng(1)
    ages, grades = rng.integers(10, 110, ROW_COUNT), rng.integers(3, size=ROW_COUNT)
    age_edges, new_edges = [18, 40, 65, 80], [18, 35.5, 70]
    age_scores, aligned_scores, new_scores = [-0.5, 0.1, 0.9, 0.2], [-0.5, 0.1, 0.9, 0.9], [-0.4, 0.3, 0.8]
    grade_scores, pair_scores = rng.normal(size=3), rng.normal(size=(3, 2))
    counts, text_order = np.array([10, 20, 30]), np.argsort(GRADE_LABELS)
    model = {
        "intercept": -1.0,
        "isClassifier": is_classifier,
        "labelEncoder": {"grade": {str(code): label for code, label in enumerate(GRADE_LABELS, 1)}},
        "features": [
            {
                "name": "age",
                "type": "continuous",
                "binEdge": [*age_edges, 100],
                "additive": age_scores,
                "error": [0.1] * 4,
                "count": [15] * 4,
            },
            {
                "name": "grade",
                "type": "categorical",
                "binLabel": [1, 2, 3],
                "additive": grade_scores.tolist(),
                "count": counts.tolist(),
                "histCount": counts.tolist(),
            },
            {
                "name": "grade x age",
                "type": "interaction",
                "name1": "grade",
                "type1": "categorical",
                "binLabel1": [1, 2, 3],
                "histCount1": counts[text_order].tolist(),
                "name2": "age",
                "type2": "continuous",
                "binLabel2": [18, 60, 100],
                "additive": pair_scores[text_order].tolist(),
            },
        ],
    }
    unedited_scores = -1.0 + grade_scores[grades] + pair_scores[grades, (ages >= 60).astype(int)]
    scores_before = unedited_scores + np.take(age_scores, np.digitize(ages, age_edges[1:]))
    scores_after = unedited_scores + np.take(new_scores, np.digitize(ages, new_edges[1:]))
    sample = {
        "featureNames": ["age", "grade"],
        "featureTypes": ["continuous", "categorical"],
        "samples": np.column_stack([ages, grades + 1]).tolist(),
        "labels": ((scores_before > -1).astype(int) if is_classifier else scores_before).tolist(),
    }
    history = [
        build_history_step("original", age_edges, age_scores),
        build_history_step("align", age_edges, aligned_scores),
        build_history_step("equal-interpolate", new_edges, new_scores),
    ]
    return {"modelData": model, "sampleData": sample, "historyList": history}, scores_before, scores_after
