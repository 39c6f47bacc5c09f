"""nDCG@10 at 101 weights over 1,000 × 1,000 synthetic candidates, beside pytrec_eval and ranx."""

import re
from functools import partial

import numpy as np
import pytrec_eval
import ranx

from benchmarks.support import fastest, report, timed
from priorlab.analysis.sweep import Sweep
from priorlab.metrics.judgments import Judgments
from priorlab.metrics.measures import Measure

SIZE, WEIGHTS = 1000, np.linspace(0, 2, 101)
IDS = [f"d{row:04d}" for row in range(SIZE)]


def nested(values: np.ndarray) -> dict[str, dict[str, float]]:
    return {f"q{query}": dict(zip(IDS, line, strict=True)) for query, line in enumerate(values.tolist())}


def ours(scores: np.ndarray, prior: np.ndarray, grades: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Set-up included: it looks up each candidate's grade and each query's ideal."""
    rows, measure = np.tile(np.arange(SIZE, dtype=np.int32), (SIZE, 1)), Measure.parse("nDCG@10")
    judged = np.nonzero(grades > 0)
    judgments = Judgments(SIZE, *judged, grades[judged])
    return Sweep(scores, prior, rows, judgments.grades_of(rows), judgments.best(measure), measure).at(weights).mean(1)


def with_pytrec_eval(scores: np.ndarray, prior: np.ndarray, qrels: dict) -> list[float]:
    evaluator = pytrec_eval.RelevanceEvaluator(qrels, {"ndcg_cut_10"})
    results = (evaluator.evaluate(nested(scores + weight * prior)) for weight in WEIGHTS)
    return [float(np.mean([query["ndcg_cut_10"] for query in result.values()])) for result in results]


def with_ranx(qrels: ranx.Qrels, runs: list[ranx.Run]) -> dict[tuple[float, ...], float]:
    """Its points are convex weights, such as (0.8, 0.2), which it reports as text. Building its runs is not timed."""
    tried = ranx.optimize_fusion(qrels, runs, None, "wsum", "ndcg@10", True, step=0.2, show_progress=False)[1]
    weights = (tuple(map(float, re.findall(r"\d+\.\d+", text))) for text in tried.configs)
    return dict(zip(weights, tried.results, strict=True))


def compare(name: str, correlation: float) -> dict:
    random = np.random.default_rng(0)
    scores, noise = random.normal(size=(2, SIZE, SIZE))
    prior = correlation * scores + (1 - correlation**2) ** 0.5 * noise
    grades = np.digitize(scores + noise + random.normal(size=scores.shape), [4, 5]).astype(float)
    grades[:, 0] = 1
    qrels = {query: {doc: int(g) for doc, g in docs.items() if g} for query, docs in nested(grades).items()}
    first, curve = timed(partial(ours, scores, prior, grades, WEIGHTS))
    seconds = fastest({"": partial(ours, scores, prior, grades, WEIGHTS)}, 5)[""]
    looped, expected = timed(partial(with_pytrec_eval, scores, prior, qrels))
    tiny = {"q0": {"a": 1.0, "b": 0.5}}
    with_ranx(ranx.Qrels({"q0": {"a": 1}}), [ranx.Run(tiny), ranx.Run(tiny)])  # compiles it
    fused, points = timed(partial(with_ranx, ranx.Qrels(qrels), [ranx.Run(nested(v)) for v in (scores, prior)]))
    gaps = [abs(ours(scores, prior, grades, np.array([b / a]))[0] - value) for (a, b), value in points.items() if a]
    return {
        "prior": name,
        "ms": 1000 * seconds,
        "first call, ms": 1000 * first,
        "× pytrec_eval": looped / seconds,
        "× ranx, a point": fused / len(points) / (seconds / len(WEIGHTS)),
        "gap to pytrec_eval": f"{np.abs(curve - expected).max():.0e}",
        "gap to ranx": f"{max(gaps):.0e}",
    }


if __name__ == "__main__":
    rows = [compare("independent", 0), compare("anti-correlated (-0.9)", -0.9)]
    report("Sweeping one weight", rows, "A process's first call also loads the compiled kernel.")
