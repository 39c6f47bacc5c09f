"""How often priorlab reports a gain that is not there, on seeded synthetic collections with nothing to learn.

Each kind of trap is laid 40 times. Clean collections show the false alarms, and planted ones that real gains are found.
"""

import argparse
import os
import re
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import priorlab
from benchmarks.support import each, report, scratch
from priorlab.cli.main import main
from priorlab.core.console import collect_notices, log

QUERIES, DEPTH, DOCUMENTS = 400, 20, 2000
DAY = 86_400
WARNINGS = {
    "lower is better": "is reversed|better backwards",
    "dates by the day": "by the day",
    "fitted queries": "used in fitting",
    "a query under two ids": "repeat one seen",
    "labels as interactions": "judgments again",
    "cross-fitting": "folds' doing",
}


@dataclass(frozen=True)
class World:
    """Each query's one relevant document is drawn from the softmax of its scores, plus any planted prior."""

    corpus: pl.DataFrame
    queries: pl.DataFrame
    qrels: pl.DataFrame
    lines: pl.DataFrame
    interactions: pl.DataFrame

    @classmethod
    def draw(cls, seed: int, planted: float = 0) -> "World":
        random = np.random.default_rng(seed)
        ids, qids = np.char.add("d", np.arange(DOCUMENTS).astype(str)), np.char.add("q", np.arange(QUERIES).astype(str))
        popularity = random.normal(size=DOCUMENTS)
        rows = np.array([random.choice(DOCUMENTS, DEPTH, replace=False) for _ in qids])
        scores = 1.5 * random.normal(size=rows.shape)
        utility = scores + planted * popularity[rows] + random.gumbel(size=rows.shape)
        chosen = rows[np.arange(QUERIES), utility.argmax(1)]
        splits = np.array(["train", "train", "dev", "test"])[np.arange(QUERIES) % 4]
        return cls(
            corpus=pl.DataFrame({"id": ids}),
            queries=pl.DataFrame({"id": qids, "text": np.char.add("about ", qids)}),
            qrels=pl.DataFrame({"qid": qids, "doc": ids[chosen], "grade": 1, "split": splits}),
            lines=pl.DataFrame({"qid": qids.repeat(DEPTH), "doc": ids[rows.ravel()], "score": scores.ravel()}),
            interactions=pl.DataFrame({"doc": ids.repeat(random.poisson(np.exp(popularity)))}),
        )

    def judged(self) -> pl.DataFrame:
        """With `FEW_QUERIES` set: that many training queries and no dev split, or a single split of that many."""
        few = int(os.environ.get("FEW_QUERIES", 0))
        if not few or "split" not in self.qrels.columns:
            return self.qrels.head(few or len(self.qrels))
        return pl.concat([self.qrels.filter(split="train").head(few), self.qrels.filter(split="test")])

    def train(self, out: Path, **settings: Any) -> priorlab.Run:
        data = priorlab.collection_from_frames(self.corpus, self.queries, self.judged(), interactions=self.interactions)
        return priorlab.train(data=data, likelihood=self.lines, out=out, **settings)


def gains(comparison: Any) -> bool:
    difference = next(iter(comparison.differences.values()))["nDCG@10"]
    return difference.mean > 0 and difference.p < 0.05


def evaluated(world: World, folder: Path, **settings: Any) -> tuple[bool, str]:
    """Whether a significant gain is reported, and what is said beside it."""
    try:
        results = world.train(folder / "run", **settings).evaluate()
    except priorlab.PriorlabError as refusal:
        return False, str(refusal)
    return gains(results.comparison), results.verdict


def lower_is_better(seed: int, folder: Path) -> tuple[bool, str]:
    world = World.draw(seed)
    score = pl.col("score").rank(descending=True).over("qid") if seed % 2 else (-pl.col("score")).exp()
    return evaluated(replace(world, lines=world.lines.with_columns(score=score)), folder)


def dates_by_the_day(seed: int, folder: Path) -> tuple[bool, str]:
    world = World.draw(seed)
    times = 1_600_041_600 + DAY * np.arange(QUERIES) + np.random.default_rng(seed).integers(1, DAY, QUERIES)
    form = ("%Y-%m-%d", "%Y-%m-%dT00:00:00", "%Y-%m")[seed % 3]
    clicks = pl.DataFrame({"doc": world.qrels["doc"], "time": pl.from_epoch(pl.Series(times)).dt.strftime(form)})
    return evaluated(replace(world, queries=world.queries.with_columns(time=times), interactions=clicks), folder)


def fitted_queries(seed: int, folder: Path) -> tuple[bool, str]:
    world = World.draw(seed)
    run = world.train(folder / "run", stages={"fuse": {"weights": {"offset": 0.5}}})
    world.lines.write_csv(folder / "old.csv")
    with redirect_stdout(None):
        main(["rerank", str(run.folder), "--run", str(folder / "old.csv"), "--out", str(folder / "new.run")])
    comparison = priorlab.compare(world.qrels.filter(split="train"), [folder / "old.csv", folder / "new.run"])
    return gains(comparison), " ".join(comparison.caveats)


def query_under_two_ids(seed: int, folder: Path) -> tuple[bool, str]:
    world = World.draw(seed)
    qrels = world.qrels.filter(split="train")
    lines = world.lines.join(qrels.select("qid"), "qid")
    queries = world.queries.join(qrels.select(id="qid"), "id")
    if seed % 2:
        queries = queries.drop("text")

    def thrice(frame: pl.DataFrame, column: str) -> pl.DataFrame:
        copies = [frame.with_columns(pl.col(column) + split, split=pl.lit(split)) for split in ("train", "dev", "test")]
        return pl.concat(copies)

    copied = {"qrels": thrice(qrels, "qid"), "lines": thrice(lines, "qid"), "queries": thrice(queries, "id")}
    return evaluated(replace(world, **copied), folder)


def labels_as_interactions(seed: int, folder: Path) -> tuple[bool, str]:
    world = World.draw(seed)
    others = world.interactions.sample(fraction=(0, 0.2, 0.5, 1)[seed % 4], seed=seed)
    return evaluated(replace(world, interactions=pl.concat([world.qrels.select("doc"), others])), folder)


def cross_fitting(seed: int, folder: Path) -> tuple[bool, str]:
    world = World.draw(seed)
    return evaluated(replace(world, qrels=world.qrels.drop("split")), folder, folds=3)


def clean(seed: int, folder: Path) -> tuple[bool, str]:
    return evaluated(World.draw(seed), folder)


def planted(seed: int, folder: Path) -> tuple[bool, str]:
    return evaluated(World.draw(seed, planted=1.5), folder)


TRAPS = dict(
    zip(
        WARNINGS,
        (lower_is_better, dates_by_the_day, fitted_queries, query_under_two_ids, labels_as_interactions, cross_fitting),
        strict=True,
    )
)


def outcome(trial: Callable[[int, Path], tuple[bool, str]], warning: str, seed: int) -> tuple[bool, bool]:
    """Whether there is a gain, and a warning."""
    log.disabled = True
    with scratch() as folder, collect_notices() as notices:
        is_gain, said = trial(seed, folder)
    return is_gain, bool(re.search(warning, " ".join([said, *notices])))


def count(trial: Callable[[int, Path], tuple[bool, str]], warning: str, seeds: int) -> dict[str, int]:
    outcomes = each(partial(outcome, trial, warning), range(seeds))
    return {
        "significant gains": sum(is_gain for is_gain, _ in outcomes),
        "warned": sum(is_warned for _, is_warned in outcomes),
        "gains without a warning": sum(is_gain and not is_warned for is_gain, is_warned in outcomes),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=40)
    parser.add_argument("--queries", default="0", help="train on only so many, with no dev split")
    parser.add_argument("--no-traps", action="store_true", help="only the clean and the planted collections")
    options = parser.parse_args()
    seeds, os.environ["FEW_QUERIES"] = options.seeds, options.queries
    traps = {} if options.no_traps else TRAPS
    rows = [{"collection": name, **count(trial, WARNINGS[name], seeds)} for name, trial in traps.items()]
    for trial in (clean, planted):
        rows.append({"collection": trial.__name__, **count(trial, "|".join(WARNINGS.values()), seeds)})
    report(f"Of {seeds} collections each", rows, "For a trap, only a warning that names its cause counts.")
