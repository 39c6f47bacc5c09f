"""The default recipe on four collections, beside LightGBM on the same candidates."""

import argparse

import priorlab
from benchmarks.few_judgments import figures
from benchmarks.support import collections, report, scratch

JOBS = {"travel-duplicates": "bm25", "nfcorpus": "bm25", "microblog": "runs/ql.run.gz", "cacm": "bm25"}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-peer", action="store_true", help="leave LightGBM out, which is most of the time")
    parser.add_argument("--optimizer", default="auto")
    options, rows = parser.parse_args(), []
    for name, likelihood in JOBS.items():
        with scratch() as folder:
            run = priorlab.train(
                data=collections() / name,
                likelihood=likelihood,
                training={"optimizer": options.optimizer},
                out=folder / "run",
            )
            gain = run.evaluate().comparison.differences["posterior"]["nDCG@10"]
            rows.append({"collection": name, **figures(run, not options.no_peer), "p": gain.p})
    report("Test nDCG@10", rows)
