"""Priors from a click log alone, beside clicks taken as judgments and LightGBM's treatment of position bias."""

import argparse
from pathlib import Path

import lightgbm
import numpy as np
import polars as pl

import priorlab
from benchmarks.support import collections, report, scratch, whole_process
from priorlab.metrics.measures import Measure

SEEDS = range(3)


def test_ndcg(run: priorlab.Run) -> float:
    return run.evaluate().means["posterior"]["nDCG@10"]


def from_clicks(name: str, log: str, ranker: str, seed: int, out: Path, **files: Path) -> priorlab.Run:
    folder = collections() / name
    qrels = {"test": folder / "qrels/test.tsv.gz"}
    return priorlab.train(clicks=folder / log, likelihood=folder / ranker, qrels=qrels, seed=seed, out=out, **files)


def as_judgments(log: pl.DataFrame, seed: int, folder: Path, **files: Path) -> priorlab.Run:
    """A clicked result is relevant."""
    movies = collections() / "movies"
    clicked = log.filter(pl.col("clicked") > 0).select("query_id", "doc", grade=1).unique(maintain_order=True)
    clicked.write_csv(folder / "clicked.csv")
    qrels = {"train": folder / "clicked.csv", "test": movies / "qrels/test.tsv.gz"}
    out = folder / f"judged-{seed}"
    return priorlab.train(qrels=qrels, likelihood=movies / "runs/shown.run.gz", seed=seed, out=out, **files)


def boosted(run: priorlab.Run, log: pl.DataFrame, seed: int) -> float:
    """`lambdarank` with positions, early-stopped on our dev queries. It sees the score, the length and the id."""
    model, corpus = run.model, run.collection.corpus

    def listed(queries):
        ranking = model.posterior.candidates(model.request(queries))
        query, _ = np.nonzero(ranking.valid)
        rows = ranking.rows[ranking.valid]
        ids = {"query_id": queries.ids.gather(query), "doc": corpus.ids.gather(rows)}
        return ranking, pl.DataFrame(
            ids | {"score": ranking.scores[ranking.valid], "words": corpus.words[rows], "id": rows}
        )

    def dataset(queries, reference=None):
        shown = log.join(listed(queries)[1], ["query_id", "doc"]).sort("search", "position")
        groups = shown.group_by("search", maintain_order=True).len()["len"].to_numpy()
        return lightgbm.Dataset(
            shown.select("score", "words", "id").to_numpy(),
            shown["clicked"].to_numpy(),
            reference,
            group=groups,
            position=shown["position"].to_numpy(),
            categorical_feature=[2],
        )

    partition = model.partition.holding_out(model.partition.folds[-1])
    train = dataset(partition.train.queries)
    dev = dataset(partition.dev.queries, train)
    settings = {"objective": "lambdarank", "eval_at": [10], "seed": seed, "verbose": -1, "min_data_per_group": 10}
    trees = lightgbm.train(settings, train, 500, [dev], callbacks=[lightgbm.early_stopping(20, verbose=False)])
    test = model.partition.test
    ranking, table = listed(test.queries)
    scores = np.zeros(ranking.rows.shape)
    scores[ranking.valid] = trees.predict(table.select("score", "words", "id").to_numpy())
    return float(test.judgments(run.collection).evaluate(ranking.rescored(scores, {}), Measure.parse("nDCG@10")).mean())


def row(name: str, values: list[float]) -> dict:
    return {"system": name, "nDCG@10": float(np.mean(values)), "by seed": " ".join(f"{v:.4f}" for v in values)}


def movies(folder: Path) -> None:
    source, name = collections() / "movies", "logs/biased-synthetic.csv.gz"
    files = {"corpus": source / "corpus.jsonl.gz", "queries": source / "queries.jsonl.gz"}
    log = pl.read_csv(source / name, schema_overrides={"doc": pl.String})
    runs = [from_clicks("movies", name, "runs/shown.run.gz", seed, folder / str(seed), **files) for seed in SEEDS]
    rows = [
        row("the ranker", [runs[0].evaluate().means["likelihood"]["nDCG@10"]]),
        row("priorlab, on clicks", [test_ndcg(run) for run in runs]),
        row(
            "priorlab, on clicks as judgments", [test_ndcg(as_judgments(log, seed, folder, **files)) for seed in SEEDS]
        ),
        row("LightGBM, with positions", [boosted(run, log, seed) for seed, run in enumerate(runs)]),
    ]
    labels = runs[0].labels
    ranks = np.arange(1, 11)
    error = np.abs(labels.examination.at(ranks) - 1 / ranks).max()
    report("movies, from its synthetic log", rows, f"The learned examination is within {error:.3f} of 1/k.")


def naver(folder: Path) -> None:
    runs = [
        from_clicks("naver-clicks", "logs/searches.csv.gz", "runs/logged.run.gz", seed, folder / f"naver-{seed}")
        for seed in SEEDS
    ]
    ranker = row("the ranker", [runs[0].evaluate().means["likelihood"]["nDCG@10"]])
    report("naver-clicks", [ranker, row("priorlab, on clicks", [test_ndcg(run) for run in runs])])


def ten_million(folder: Path) -> None:
    """A synthetic log: 100,000 queries over 200,000 documents, each searched ten times."""
    random = np.random.default_rng(0)
    queries, documents, depth = 100_000, 200_000, 20
    quality = random.normal(size=documents)
    listed = (random.integers(documents, size=(queries, 1)) + 997 * np.arange(depth)) % documents
    scores = -np.sort(-random.normal(size=listed.shape))
    query = np.repeat(np.arange(queries), depth)
    pl.DataFrame({"query_id": query, "doc": listed.ravel(), "score": scores.ravel()}).write_csv(folder / "run.csv")
    searches = []
    for _ in range(10):
        top = np.argsort(-scores - random.normal(size=listed.shape))[:, :10]
        shown = np.take_along_axis(listed, top, 1)
        appeal = 1 / (1 + np.exp(2 - np.take_along_axis(scores, top, 1) - quality[shown]))
        clicked = random.random(shown.shape) < appeal / np.arange(1, 11)
        columns = {"query_id": np.repeat(np.arange(queries), 10), "doc": shown.ravel()}
        positions = np.tile(np.arange(1, 11), queries)
        searches.append(pl.DataFrame(columns | {"position": positions, "clicked": clicked.ravel().astype(np.int8)}))
    pl.concat(searches).write_csv(folder / "log.csv")
    given = ["--clicks", folder / "log.csv", "--likelihood", folder / "run.csv", "--out", folder / "large"]
    seconds, peak = whole_process("priorlab", "train", *given)
    report("Training on a synthetic log", [{"rows": 10_000_000, "seconds": seconds, "GB": peak}])


if __name__ == "__main__":
    jobs = {"movies": movies, "naver": naver, "large": ten_million}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=jobs, default=list(jobs))
    for chosen in parser.parse_args().only:
        with scratch() as scratch_folder:
            jobs[chosen](scratch_folder)
