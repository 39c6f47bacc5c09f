"""Every command on a synthetic collection, and on one with ten times the documents, queries and users."""

import argparse
import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import priorlab
from benchmarks import synthetic
from benchmarks.support import fastest, report, scratch, timed, whole_process
from priorlab.core.context import DAY

DOCUMENTS, QUERIES, USERS = 10_000, 200, 500  # at the smaller size
START, SPAN = 1.5e9, 5 * 365 * DAY


def write_collection(folder: Path, scale: int) -> None:
    """Each query is some words of a recent document that its user's fellows liked."""
    random = np.random.default_rng(0)
    documents, queries, users = DOCUMENTS * scale, QUERIES * scale, USERS * scale
    dates = np.sort(random.uniform(START, START + SPAN, documents))
    texts = synthetic.texts(random, documents, 40)
    pl.DataFrame({"id": np.arange(documents), "text": texts, "date": _iso(dates)}).write_parquet(
        folder / "corpus.parquet"
    )

    def wanted(count: int) -> pl.DataFrame:
        times = np.sort(random.uniform(START + SPAN / 10, START + SPAN, count))
        user = random.integers(users, size=count)
        row = np.searchsorted(dates, times - random.exponential(200 * DAY, count))
        row = np.maximum(row // 20 - 1, 0) * 20 + user % 5  # five tastes, and a quarter of the documents are liked
        return pl.DataFrame({"doc": row, "user": user, "time": _iso(times)})

    wanted(40 * users).with_columns(value=1).write_parquet(folder / "interactions.parquet")
    asked = wanted(queries).with_row_index("id")
    words = texts.gather(asked["doc"]).str.split(" ").list.head(1).list.join(" ")
    asked = asked.with_columns(text=words + " " + synthetic.texts(random, queries, 4))
    asked.select("id", "text", "user", "time").write_parquet(folder / "queries.parquet")
    (folder / "qrels").mkdir()
    split = np.array(["train", "dev", "test"])[np.digitize(np.arange(queries) / queries, [0.5, 0.75])]
    for name in ("train", "dev", "test"):
        asked.filter(split == name).select(qid="id", doc="doc", grade=1).write_csv(folder / f"qrels/{name}.csv")


def _iso(seconds: np.ndarray) -> pl.Series:
    return pl.from_epoch(pl.Series(seconds.astype(int))).dt.to_string("%FT%TZ")


def commands(folder: Path) -> dict[str, list[Any]]:
    data, run, timed_run = folder / "data", folder / "run", folder / "timed"
    ranked = run / "eval/test/likelihood.run"
    whole_corpus = ["--stages.fuse.priors", "[freshness,trust]", "--stages.retrieve.whole_corpus", "true"]
    return {
        "inspect": ["inspect", "--data", data],
        "train, with affinity": ["train", "--data", data, "--out", run],
        "evaluate": ["evaluate", run],
        "ablate": ["ablate", run],
        "audit": ["audit", run],
        "report": ["report", run],
        "compare": ["compare", "--qrels", data / "qrels/test.csv", ranked, ranked.with_name("posterior.run")],
        "rerank": ["rerank", run, "--run", ranked, "--out", folder / "reranked.run"],
        "search": ["search", run, "w50 w900", "--user", "7", "--whole-corpus"],
        "train --from": ["train", "--from", run, *whole_corpus, "--out", timed_run],
        "evaluate, whole corpus, timed queries": ["evaluate", timed_run],
        "score": ["score", timed_run, "--out", folder / "store"],
        "export": ["export", timed_run, "--to", "bundle", "--out", folder / "bundle"],
        "refresh": ["refresh", run, "--data", data, "--out", folder / "refreshed"],
        "cache": ["cache"],
    }


def whole_commands(scale: int, only: list[str] | None) -> dict[str, tuple[float, float]]:
    with scratch() as folder:
        (folder / "data").mkdir()
        write_collection(folder / "data", scale)
        return {
            name: whole_process("priorlab", *words)
            for name, words in commands(folder).items()
            if not only or words[0] in only
        }


def parts(scale: int) -> dict[str, float]:
    """Inside one process, where the time of imports cannot hide their growth."""
    with scratch() as folder:
        write_collection(folder, scale)
        collection = priorlab.load_collection(folder)
        cache = Path(os.environ["PRIORLAB_CACHE"])
        seconds, _ = timed(lambda: priorlab.train(data=collection, priors=["affinity"], out=folder / "affinity"))
        figures = {"train with affinity alone, seconds": seconds}
        figures["its factors in the cache, MB"] = sum(f.stat().st_size for f in cache.glob("*/affinity/*/*")) / 1e6
        stages = {"fuse": {"weights": {"freshness": 1, "trust": 1}}}
        run = priorlab.train(data=collection, priors=["freshness", "trust"], stages=stages, out=folder / "run")
        posterior, request = run.adjusted(whole_corpus=True).model.posterior, run.model.request(collection.queries)
        for depth in (10, 1000):
            works = {
                f"top {depth:,} of timed queries without priors, seconds": partial(
                    posterior.likelihood.retrieve, request.queries, depth
                ),
                f"top {depth:,} of the whole corpus with them, seconds": partial(posterior.rank, request, depth),
            }
            figures |= fastest(works, 2)
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", metavar="COMMAND", help="later ones need `train` and `evaluate`")
    options = parser.parse_args()
    parts(1)  # which compiles the kernels
    small, large = parts(1), parts(10)
    rows = [
        {"part": name, "small": small[name], "large": large[name], "ratio": large[name] / small[name]} for name in small
    ]
    report("Parts", rows)
    costs = [whole_commands(scale, options.only) for scale in (1, 10)]
    rows = []
    for name, (seconds, peak) in costs[1].items():
        small_seconds, small_peak = costs[0][name]
        ratios = {"time ratio": seconds / small_seconds, "memory ratio": peak / small_peak}
        rows.append({"command": name, "seconds": seconds, "GB": peak, **ratios})
    report("Whole commands at ten times the size", rows, "Times include imports, which take the same at any size.")
