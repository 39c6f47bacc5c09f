"""Whole commands at MS MARCO's size and at a tenth of it, on synthetic data. It needs 15 GB of disk."""

import argparse
from pathlib import Path

import numpy as np
import polars as pl

import priorlab
from benchmarks import synthetic
from benchmarks.support import report, scratch, whole_process
from priorlab.priors.text.student import Student

WEIGHTS = {"a": 1.0, "b": 0.5, "c": 0.0}


def scoring(folder: Path, share: float) -> list[dict]:
    count = int(8_800_000 * share)
    synthetic.write_corpus(folder / "corpus.parquet", count, 56)
    student, random = Student("none"), np.random.default_rng(0)
    student.distil(synthetic.texts(random, 2000, 56).to_list(), random.normal(size=2000))
    student.save(folder / "student")
    figures = whole_process(
        "priorlab",
        "score",
        "--prior",
        folder / "student",
        "--data",
        folder / "corpus.parquet",
        "--out",
        folder / "store",
    )
    assert len(priorlab.ScoreStore.open(folder / "store").ids) == count
    return [row(f"score: read and score {count:,} documents", *figures)]


def weights(folder: Path, share: float) -> list[dict]:
    count = int(100_000 * share)
    synthetic.write_corpus(folder / "corpus.parquet", int(8_800_000 * share), 0, tuple(WEIGHTS))
    prior = pl.read_parquet(folder / "corpus.parquet").select(sum(w * pl.col(name) for name, w in WEIGHTS.items()))
    synthetic.write_run(folder / "a.run", folder / "dev.qrels", count, 200, prior.to_series().to_numpy())
    data = ["--corpus", folder / "corpus.parquet", "--qrels.dev", folder / "dev.qrels", "--dev-split", "dev"]
    priors = [word for name in WEIGHTS for word in (f"--priors.{name}", f"{{type: field, column: {name}, kind: raw}}")]
    figures = whole_process(
        "priorlab", "train", *data, *priors, "--likelihood", folder / "a.run", "--out", folder / "run"
    )
    learned = ", ".join(f"{weight:.2f}" for weight in priorlab.load(folder / "run").weights.values())
    return [row(f"train: 3 λ, {count:,} × 200 (planted 1, .5, 0; learned {learned})", *figures)]


def comparing(folder: Path, share: float) -> list[dict]:
    count, run, qrels = int(6980 * share), folder / "a.run", folder / "dev.qrels"
    synthetic.write_run(run, qrels, count, 1000, np.zeros(8_800_000))
    metrics = ["nDCG@10", "AP", "RR", "R@100"]
    commands = {
        "compare": ["priorlab", "compare", "--qrels", qrels, run, "--metrics", *metrics],
        "ir_measures": ["ir_measures", qrels, run, *metrics],
    }
    best = {name: min(whole_process(*words) for _ in range(3)) for name, words in commands.items()}
    return [row(f"{name}: {count:,} × 1,000 lines", *figures) for name, figures in best.items()]


def row(job: str, seconds: float, peak: float) -> dict:
    return {"job": job, "seconds": seconds, "peak GB": peak}


if __name__ == "__main__":
    jobs = {"score": scoring, "train": weights, "compare": comparing}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=jobs, default=list(jobs))
    parser.add_argument("--shares", nargs="+", type=float, default=[0.1, 1.0])
    options = parser.parse_args()
    for job in options.jobs:
        rows = []
        for share in options.shares:
            with scratch() as folder:
                rows += jobs[job](folder, share)
        report(job, rows, "Peak memory is the resident set, mapped files included.")
