"""The default recipe on four collections over three seeds, beside LightGBM on the same candidates."""

import argparse
import json
from pathlib import Path

import lightgbm
import numpy as np

import priorlab
from benchmarks.support import collections, report, scratch, whole_process
from priorlab.fit.examples import candidate_features
from priorlab.labels.splits import Part
from priorlab.metrics.measures import Measure
from priorlab.posterior.model import Model

JOBS = {"travel-duplicates": "bm25", "nfcorpus": "bm25", "microblog": "runs/ql.run.gz", "cacm": "bm25"}
NDCG = Measure.parse("nDCG@10")


def features(run: priorlab.Run, model: Model, part: Part) -> tuple:
    """The score, and the inputs of the freshness, trust and length priors. Trees cannot use ids or reputations."""
    request = model.request(part.queries)
    ranking, judgments = model.posterior.candidates(request), part.judgments(run.collection)
    columns = [ranking.scores[..., None]]
    for name in sorted({"freshness", "trust", "length"} & set(model.priors.names)):
        first, *slots = candidate_features(model.priors[name], ranking.rows, request.context)
        columns += [np.atleast_3d(first), *(own[..., :1] >= 0 for own in slots)]
    table = np.concatenate([column[ranking.valid] for column in columns], -1)
    lengths = ranking.valid.sum(1)
    return (
        ranking,
        judgments,
        table,
        np.fmax(judgments.grades_of(ranking.rows), 0)[ranking.valid],
        lengths[lengths > 0],
    )


def boosted(run: priorlab.Run, seed: int, from_score: bool) -> float:
    """`lambdarank`, early-stopped on dev. `from_score` passes the scaled likelihood as `init_score`."""
    values = []
    for model, test in run.assignments("test"):
        composer, sets = model.posterior.fusions["fuse"].composer, []
        scale = from_score * composer.scale / composer.spreads[0]
        for part in (model.partition.train, model.partition.dev):
            _, _, table, grades, groups = features(run, model, part)
            inputs = table[:, int(from_score) :]
            sets.append(lightgbm.Dataset(inputs, grades, group=groups, init_score=scale * table[:, 0]))
        settings = {"objective": "lambdarank", "eval_at": [10], "seed": seed, "verbose": -1, "feature_fraction": 0.9}
        stop = lightgbm.early_stopping(20, verbose=False)
        trees = lightgbm.train(settings, sets[0], 500, sets[1:], callbacks=[stop])
        ranking, judgments, table, _, _ = features(run, model, test)
        scores = np.zeros(ranking.rows.shape)
        scores[ranking.valid] = scale * table[:, 0] + trees.predict(table[:, int(from_score) :])
        values.append(judgments.evaluate(ranking.rescored(scores, {}), NDCG))
    return float(np.concatenate(values).mean())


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
        figures |= {"LightGBM": boosted(run, seed, False), "with init_score": boosted(run, seed, True)}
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
