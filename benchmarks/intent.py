"""`--config intent` on three collections."""

import priorlab
from benchmarks.support import collections, report, scratch

JOBS = {"nfcorpus": "bm25", "travel-duplicates": "bm25", "movies": "runs/shown.run.gz"}

if __name__ == "__main__":
    rows = []
    for name, likelihood in JOBS.items():
        with scratch() as folder:
            run = priorlab.train(config="intent", data=collections() / name, likelihood=likelihood, out=folder / "run")
            rows.append({"collection": name} | {system: own["nDCG@10"] for system, own in run.evaluate().means.items()})
    report("Test nDCG@10 with the intent prior", rows)
