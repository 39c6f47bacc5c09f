"""`--config intent` on three collections, over three seeds."""

import numpy as np

import priorlab
from benchmarks.support import collections, report, scratch

JOBS = {"nfcorpus": "bm25", "travel-duplicates": "bm25", "movies": "runs/shown.run.gz"}

if __name__ == "__main__":
    rows = []
    for name, likelihood in JOBS.items():
        with scratch() as folder:
            settings = {"config": "intent", "data": collections() / name, "likelihood": likelihood}
            means = [priorlab.train(**settings, seed=n, out=folder / str(n)).evaluate().means for n in range(3)]
        values = [own["posterior"]["nDCG@10"] for own in means]
        figures = {"likelihood": means[0]["likelihood"]["nDCG@10"], "posterior": float(np.mean(values))}
        rows.append({"collection": name, **figures, "by seed": " ".join(f"{value:.4f}" for value in values)})
    report("Test nDCG@10 with the intent prior", rows)
