"""`--config fields` on a synthetic collection in which two fields matter, and all the others are noise."""

import argparse
from pathlib import Path

import numpy as np
import polars as pl

import priorlab
from benchmarks.support import report, scratch, timed
from priorlab.core.console import log

DOCUMENTS, DEPTH, TEST_QUERIES = 3000, 30, 2000


def trained(fields: int, queries: int, seed: int, out: Path) -> priorlab.Run:
    """The labels and the two real fields are the same for any number of fields."""
    random = np.random.default_rng(seed)
    real = random.normal(size=(2, DOCUMENTS))
    rows = np.array([random.choice(DOCUMENTS, DEPTH, replace=False) for _ in range(queries + TEST_QUERIES)])
    scores = random.normal(size=rows.shape)
    utility = scores + real[0][rows] - 0.7 * real[1][rows] + random.gumbel(size=rows.shape)
    chosen = rows[np.arange(len(rows)), utility.argmax(1)]
    columns = [*real, *random.normal(size=(fields - 2, DOCUMENTS))]

    ids = np.char.add("d", np.arange(DOCUMENTS).astype(str))
    qids = np.char.add("q", np.arange(len(rows)).astype(str))
    corpus = pl.DataFrame({"id": ids, **{f"field{number}": column for number, column in enumerate(columns)}})
    splits = np.where(np.arange(len(rows)) < queries, "train", "test")
    qrels = pl.DataFrame({"qid": qids, "doc": ids[chosen], "grade": 1, "split": splits})
    lines = pl.DataFrame({"qid": qids.repeat(DEPTH), "doc": ids[rows.ravel()], "score": scores.ravel()})
    data = priorlab.collection_from_frames(corpus, qrels=qrels)
    return priorlab.train(config="fields", data=data, likelihood=lines, out=out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queries", type=int, default=100, help="that train")
    parser.add_argument("--fields", type=int, nargs="+", default=[10, 30, 100])
    parser.add_argument("--seeds", type=int, default=3)
    options, table, log.disabled = parser.parse_args(), [], True
    for count in options.fields:
        figures = []
        for seed in range(options.seeds):
            with scratch() as folder:
                seconds, run = timed(lambda: trained(count, options.queries, seed, folder / "run"))  # noqa: B023
                means = run.evaluate(metrics=["nDCG@10"]).means
            figures.append({system: mean["nDCG@10"] for system, mean in means.items()} | {"seconds": seconds})
        table.append({"fields": count} | pl.DataFrame(figures).mean().row(0, named=True))
    report(f"Test nDCG@10 from {options.queries} queries", table, f"Means of {options.seeds} collections.")
