"""Time attaching a large table to a model, and recomputing the metrics and the impact after each edit.

python benchmarks/attach_and_metrics.py MODEL.json TABLE.csv N_ROWS

The rows of TABLE.csv are repeated until there are N_ROWS. Pair terms with random scores are added to the model, up
to a total of 100 terms.
"""

import gzip
import resource
import sys
import tempfile
import time
from itertools import combinations, cycle, islice
from pathlib import Path
from statistics import median

import numpy as np
from msgspec.structs import replace

from ebm_engine.editing import Shift, apply
from ebm_engine.evaluation import ScoreCache, bind, compute_summary_metrics, impact, propose_binding
from ebm_engine.formats.documents.reader import load_document
from ebm_engine.formats.tables.reader import read_table_for
from ebm_engine.model import ContinuousAxis, Term


def pad_to_100_terms(model):
    rng = np.random.default_rng(0)
    axes = [term.axes[0] for term in model.terms if len(term.axes) == 1]
    coarse = [ContinuousAxis(a.feature, a.cuts[:: len(a.cuts) // 62 + 1]) for a in axes if hasattr(a, "cuts")]
    pairs = [pair for pair in combinations(coarse, 2) if not model.find_term(a.feature for a in pair)]
    added = [Term(pair, rng.normal(0, 0.01, (pair[0].size, pair[1].size, model.n_outputs))) for pair in pairs]
    return replace(model, terms=(*model.terms, *added)[:100])


def main(model_file, table_file, n_rows):
    model = pad_to_100_terms(load_document(model_file).model)
    data = Path(table_file).read_bytes()
    header, *lines = (gzip.decompress(data) if table_file.endswith(".gz") else data).splitlines(keepends=True)
    with tempfile.NamedTemporaryFile() as file:
        file.write(header)
        file.writelines(islice(cycle(lines), int(n_rows)))
        file.flush()
        start, start_cpu = time.perf_counter(), time.process_time()
        frame = read_table_for(model, file.name)
        cache = ScoreCache(bind(model, frame, propose_binding(model, frame)))
        compute_summary_metrics(cache.scored(model))
        print(f"{len(model.terms)} terms, {frame.shape[0]:,} rows by {frame.shape[1]} columns")
        print(f"Attach: {time.perf_counter() - start:.1f} s, {time.process_time() - start_cpu:.1f} s of CPU")
    seconds = []
    for term in model.terms[::4]:
        edited, start = apply(model, Shift(term=term.features, amount=0.1)), time.process_time()
        compute_summary_metrics(cache.scored(edited))
        impact(cache.scored(model), cache.scored(edited))
        seconds.append(time.process_time() - start)
        model = edited
    print(f"Metrics and impact after an edit: {median(seconds) * 1000:.0f} ms of CPU (median)")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")


if __name__ == "__main__":
    main(*sys.argv[1:])
