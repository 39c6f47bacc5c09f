"""`--config retrievability` over MiniLM. Nothing is learned and no seed matters. It uses your cache of vectors."""

import tempfile

import priorlab
from benchmarks.support import collections, report

if __name__ == "__main__":
    rows = []
    for name in ("cacm", "nfcorpus"):
        with tempfile.TemporaryDirectory() as folder:
            means = priorlab.train(config="retrievability", data=collections() / name, out=folder).evaluate().means
        before, after = means["likelihood"]["nDCG@10"], means["posterior"]["nDCG@10"]
        rows.append({"collection": name, "MiniLM": before, "with retrievability": after, "gain": after - before})
    report("Test nDCG@10", rows)
