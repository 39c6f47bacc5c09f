"""The Reranker against a plain sort of the same hits, in a new environment that holds only priorlab and NumPy."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl

import priorlab
from benchmarks.support import report, scratch

ROOT = Path(__file__).parent.parent
DOCUMENTS = 1_000_000
_MEASURE = """
import json, random, sys, time
start = time.perf_counter()
from priorlab.serve import Reranker
imported = time.perf_counter()
reranker = Reranker.load(sys.argv[1])
opened = time.perf_counter()
random.seed(0)
requests = [[(f"doc-{n}", random.random()) for n in random.sample(range(10**6), 100)] for _ in range(2000)]
works = {"rerank": lambda hits: reranker.rerank(hits, time=1.8e9)}
works["interleave"] = lambda hits: reranker.interleave(hits, key=hits[0][0], time=1.8e9)
works["against"] = lambda hits: reranker.interleave(hits, key=hits[0][0], time=1.8e9, against=reranker)
works["sorted"] = lambda hits: sorted(hits, key=lambda h: (h[1], h[0]), reverse=True)
least = dict.fromkeys(works, 1e9)
for _ in range(5):
    for name, work in works.items():
        began = time.perf_counter()
        for hits in requests:
            work(hits)
        least[name] = min(least[name], (time.perf_counter() - began) / len(requests) * 1e6)
figures = {"import ms": 1e3 * (imported - start), "open ms": 1e3 * (opened - imported)}
figures |= {"rerank µs": least["rerank"], "sorted µs": least["sorted"], "ratio": least["rerank"] / least["sorted"]}
figures |= {"interleave / rerank": least["interleave"] / least["rerank"]}
figures |= {"against a bundle / rerank": least["against"] / least["rerank"]}
print(json.dumps(figures))
"""


def large_bundle(folder: Path) -> Path:
    """The demo's freshness and length, on a million synthetic documents."""
    random = np.random.default_rng(0)
    columns = {"id": "doc-" + pl.int_range(DOCUMENTS, eager=True).cast(str)}
    columns |= {"text": pl.Series(["a b", "a b c d"]).gather(random.integers(2, size=DOCUMENTS))}
    pl.DataFrame(columns | {"date": random.integers(1.5e9, 1.7e9, DOCUMENTS)}).write_parquet(folder / "corpus.parquet")
    run = priorlab.train(data="demo", priors=["freshness", "length"], out=folder / "run")
    enlarged = priorlab.load(run, folder / "corpus.parquet", accept_changes=True)  # it has none of the demo's ids
    priorlab.export(enlarged, "bundle", folder / "bundle")
    return folder / "bundle"


if __name__ == "__main__":
    with scratch() as scratch_folder:
        bundle, python = large_bundle(scratch_folder), scratch_folder / "env/bin/python"
        subprocess.run([sys.executable, "-m", "venv", scratch_folder / "env"], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "--no-deps", ROOT, "numpy"], check=True)
        printed = subprocess.check_output([python, "-c", _MEASURE, bundle], cwd=scratch_folder)
    report("Re-ranking 100 shuffled hits, among a million documents", [json.loads(printed)])
