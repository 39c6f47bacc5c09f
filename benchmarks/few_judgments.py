"""The default recipe on a few dozen judged queries, and `--config fields` on whole collections, beside LightGBM."""

import argparse
from pathlib import Path

import numpy as np
import polars as pl

import priorlab
from benchmarks.support import collections, report, scratch
from benchmarks.trees import boosted
from priorlab.core.console import log

DRAWS = [
    ("travel-duplicates", "bm25", 25),
    ("microblog", "runs/ql.run.gz", 50),
    ("cacm", "bm25", 25),
    ("nfcorpus", "bm25", 25),
]
WITH_FIELDS = {"cs276": "runs/bm25.run.gz", "movies": "runs/shown.run.gz"}


def figures(run: priorlab.Run, with_peer: bool) -> dict[str, float]:
    means = run.evaluate(metrics=["nDCG@10"]).means
    found = {system: means[system]["nDCG@10"] for system in ("likelihood", "posterior")}
    return found | ({"LightGBM": boosted(run)} if with_peer else {})


def drawn(name: str, likelihood: str, count: int, seed: int, folder: Path, optimizer: str = "auto") -> priorlab.Run:
    """Trained on queries drawn from train and dev. From a single split, the rest are the test."""
    source = collections() / name
    splits = {
        path.name.split(".")[0]: pl.read_csv(path, separator="\t", infer_schema=False)
        for path in sorted((source / "qrels").iterdir())
    }
    test = splits.pop("test")
    pool = pl.concat(splits.values()) if splits else test
    is_drawn = pl.nth(0).is_in(pool.to_series().unique().sort().sample(count, seed=seed).implode())
    pool.filter(is_drawn).write_csv(folder / "train.tsv", separator="\t")
    test.filter(~is_drawn).write_csv(folder / "test.tsv", separator="\t")

    kinds = ("corpus", "queries", "links", "interactions")
    files = {kind: path for kind in kinds for path in source.glob(f"{kind}.*")}
    qrels = {split: folder / f"{split}.tsv" for split in ("train", "test")}
    ranker = likelihood if likelihood == "bm25" else source / likelihood
    return priorlab.train(
        **files, qrels=qrels, likelihood=ranker, training={"optimizer": optimizer}, out=folder / f"run-{seed}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-peer", action="store_true", help="leave LightGBM out")
    parser.add_argument("--optimizer", default="auto")
    parser.add_argument("--only", nargs="+", help="these collections")
    parser.add_argument("--draws", type=int, default=10)
    arguments = parser.parse_args()
    log.disabled = True

    rows = []
    for name, likelihood, count in DRAWS:
        if arguments.only and name not in arguments.only:
            continue
        with scratch() as folder:
            runs = (
                drawn(name, likelihood, count, seed, folder, arguments.optimizer) for seed in range(arguments.draws)
            )
            draws = pl.DataFrame([figures(run, not arguments.no_peer) for run in runs])
        spread = {"worst draw": np.min((draws["posterior"] - draws["likelihood"]).to_numpy())}
        rows.append({"collection": name, "queries": count} | draws.mean().row(0, named=True) | spread)
    report("Test nDCG@10 from a few queries", rows, f"Means of {arguments.draws} draws; the worst is a gain.")

    rows = []
    for name, likelihood in WITH_FIELDS.items():
        if arguments.only and name not in arguments.only:
            continue
        with scratch() as folder:
            run = priorlab.train(config="fields", data=collections() / name, likelihood=likelihood, out=folder / "run")
            rows.append({"collection": name} | figures(run, not arguments.no_peer))
    report("Test nDCG@10 with --config fields", rows)
