"""Compare the CPU time that ebm_engine and InterpretML take to read and write a model's JSON file.

python -m benchmarks.files TABLE.csv.gz

The table's last column is a binary target. ebm_engine fits the model with default settings, and InterpretML writes
the file that both libraries read.
"""

import sys
import tempfile
from pathlib import Path

import ebm_engine
from benchmarks.predict import HEADER, compare_timings, fit_default_model


def main(table):
    model = fit_default_model(table)[0]
    interpretml_model = model.to_interpret()
    with tempfile.TemporaryDirectory() as directory:
        source, output_path = Path(directory, "model.json"), Path(directory, "scratch.json")
        interpretml_model.to_json(source)
        print(f"{source.stat().st_size / 1e6:.0f} MB, {len(model.term_names_)} terms\n\n{HEADER}")
        compare_timings(
            "Read",
            lambda: ebm_engine.load(source),
            lambda: type(interpretml_model)()._from_json(source),
            repeats=5,
        )
        compare_timings(
            "Write",
            lambda: model.to_json(output_path),
            lambda: interpretml_model.to_json(output_path),
            repeats=3,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
