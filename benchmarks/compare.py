"""`priorlab compare` beside ir_measures, on a synthetic run file of the size of MS MARCO's dev run."""

from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.support import report, scratch, whole_process

QUERIES, DEPTH, DOCUMENTS = 6980, 1000, 8_800_000
METRICS = ["nDCG@10", "AP", "RR", "R@100"]


def write_files(run: Path, qrels: Path) -> None:
    """TREC files. Each query's one relevant document is drawn from the softmax of its scores."""
    random = np.random.default_rng(1)
    docs = np.array([random.choice(DOCUMENTS, DEPTH, replace=False) for _ in range(QUERIES)])
    scores = -np.sort(-random.normal(size=docs.shape))
    queries = np.arange(QUERIES)
    ranks = np.tile(np.arange(1, DEPTH + 1), QUERIES)
    lines = {"query": queries.repeat(DEPTH), "iteration": "Q0", "doc": docs.ravel(), "rank": ranks}
    hits = pl.DataFrame({**lines, "score": scores.ravel(), "tag": "synthetic"})
    hits.write_csv(run, separator=" ", include_header=False, float_precision=6)

    relevant = docs[queries, (scores + random.gumbel(size=docs.shape)).argmax(1)]
    judgments = pl.DataFrame({"query": queries, "iteration": 0, "doc": relevant, "grade": 1})
    judgments.write_csv(qrels, separator=" ", include_header=False)


if __name__ == "__main__":
    rows = []
    with scratch() as folder:
        run, qrels = folder / "a.run", folder / "dev.qrels"
        write_files(run, qrels)
        commands = {
            "priorlab compare": ["priorlab", "compare", "--qrels", qrels, run, "--metrics", *METRICS],
            "ir_measures": ["ir_measures", qrels, run, *METRICS],
        }
        for name, words in commands.items():
            seconds, peak = min(whole_process(*words) for _ in range(3))
            rows.append({"command": name, "seconds": seconds, "peak GB": peak})
    report(f"{QUERIES:,} × {DEPTH:,} lines", rows, "Peak memory is the resident set, mapped files included.")
