"""The default recipe on four collections over three seeds, beside LightGBM on the same candidates."""

import argparse
import json
from pathlib import Path

import numpy as np

import priorlab
from benchmarks.support import collections, report, scratch, whole_process
from benchmarks.trees import boosted

JOBS = {"travel-duplicates": "bm25", "nfcorpus": "bm25", "microblog": "runs/ql.run.gz", "cacm": "bm25"}


def one_seed(name: str, seed: int, folder: Path, with_peer: bool) -> dict[str, float]:
    settings = ["--data", collections() / name, "--likelihood", JOBS[name], "--seed", seed]
    seconds, peaks = zip(
        whole_process("priorlab", "train", *settings, "--out", folder),
        whole_process("priorlab", "evaluate", folder),
        strict=True,
    )
    results, run = json.loads((folder / "eval/test/results.json").read_text()), priorlab.load(folder)
    figures = {system: results[system]["nDCG@10"] for system in ("likelihood", "posterior")}
    if with_peer:
        figures["LightGBM"] = boosted(run, seed)
    return figures | {
        "p": results["posterior"]["differences"]["nDCG@10"]["p"],
        "seconds": sum(seconds),
        "GB": max(peaks),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-peer", action="store_true", help="leave LightGBM out, which is most of the time")
    with_peer = not parser.parse_args().no_peer
    rows = []
    for name in JOBS:
        with scratch() as folder:
            seeds = [one_seed(name, seed, folder / str(seed), with_peer) for seed in range(3)]
        row = {"collection": name} | {key: float(np.mean([s[key] for s in seeds])) for key in list(seeds[0])[:-3]}
        row["posterior by seed"] = " ".join(f"{s['posterior']:.4f}" for s in seeds)
        rows.append(row | {key: seeds[0][key] for key in ("p", "seconds", "GB")})
    report("Test nDCG@10", rows, "Means of three seeds. The last three columns are seed 0's, from an empty cache.")
