"""Compare the test metrics of an EBM with default settings with those of the five challenger models.

python benchmarks/challengers.py [TABLE ...]

The last column of each TABLE is its target. Without arguments, scikit-learn's diabetes and breast cancer data are
used. The 70/30 train/test split is the one in the examples of the RuleTree library.
"""

import sys
from pathlib import Path

from sklearn import datasets
from sklearn.model_selection import train_test_split

from ebm_engine import training
from ebm_engine.challengers.comparison import compare
from ebm_engine.evaluation import bind, propose_binding
from ebm_engine.formats.tables.reader import read_table
from ebm_engine.parsing.target_encoding import parse_training_target
from ebm_engine.parsing.training_data import parse_training_table


def measure_challengers(name, frame):
    frame, target = parse_training_table(frame).frame, frame.columns[-1]
    training_frame, test_frame = train_test_split(frame, test_size=0.3, random_state=0)
    settings = (
        training.Settings if parse_training_target(frame, target).are_classes else training.RegressionSettings
    )
    X, y = training_frame.drop(columns=target), training_frame[target]
    models = {
        "EBM, defaults": training.train_model(X, y, settings()),
        "EBM, 10 pairs": training.train_model(X, y, settings(interactions=10)),
    }
    model = models["EBM, defaults"]
    binding = propose_binding(model, frame)
    results = compare(models, bind(model, test_frame, binding), bind(model, training_frame, binding)).results
    print(
        f"\n| {name} | Settings | {' | '.join(metric.label for metric in results[0].metrics)} | CPU seconds |"
    )
    print("| --- " * (len(results[0].metrics) + 3) + "|")
    for result in results:
        values = " | ".join(f"{metric.value:.3f}" for metric in result.metrics)
        seconds = "" if result.seconds is None else f"{result.seconds:.1f}"
        print(f"| {result.name} | {result.details} | {values} | {seconds} |", flush=True)


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        measure_challengers(path.name, read_table(path))
    if len(sys.argv) == 1:
        measure_challengers("diabetes", datasets.load_diabetes(as_frame=True).frame)
        measure_challengers("breast_cancer", datasets.load_breast_cancer(as_frame=True).frame)
