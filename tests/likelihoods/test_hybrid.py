import numpy as np
import pytest

import priorlab
from priorlab.likelihoods import BM25, Hybrid
from tests.support import ranking_of


def by_hand(lists, weights, method):
    """From each part's (row, score) pairs of one query, best first."""
    totals = dict.fromkeys({row for listed in lists for row, _ in listed}, 0.0)
    for listed, weight in zip(lists, weights, strict=True):
        scores, ranks = dict(listed), {row: rank for rank, (row, _) in enumerate(listed, 1)}
        low, high = min(scores.values()), max(scores.values())
        for row in totals:
            if method == "rrf":
                totals[row] += weight / (60 + ranks[row]) if row in ranks else 0
            elif method == "sum":
                totals[row] += weight * scores.get(row, low)
            else:
                totals[row] += weight * (scores.get(row, low) - low) / (high - low)
    return totals


def pairs(found, query):
    return list(zip(found.rows[query][found.valid[query]].tolist(), found.scores[query], strict=False))


@pytest.mark.parametrize("method", ["rrf", "sum", "min-max"])
def test_a_hybrid_equals_its_definition(small, method):
    parts = {"flat": BM25(b=0), "steep": BM25(k1=9, b=1, scale="terrier")}
    hybrid = Hybrid(parts, method, {"steep": 0.3}, depth=15)
    hybrid.bind(small)
    found = hybrid.candidates(small.queries, 100)
    lists = [part.retrieve(small.queries, 15) for part in parts.values()]
    assert 15 < found.depth <= 30 and (np.diff(found.scores[:, :15]) <= 0).all()
    for query in range(len(found)):
        assert dict(pairs(found, query)) == pytest.approx(
            by_hand([pairs(own, query) for own in lists], [1, 0.3], method)
        )


def test_a_hybrid_of_a_run_file_trains_and_outlives_the_file(small, small_run, tmp_path, cli):
    lines = small_run.search(small.queries.texts, 20)
    lines.with_columns(query=small.queries.ids.gather(lines["query"])).write_csv(tmp_path / "mine.csv")
    parts = ["--likelihood.parts.words", "bm25", "--likelihood.parts.mine", tmp_path / "mine.csv"]
    settings = ["--data", small.folder, "--priors", "[trust, length]", "--training.epochs", 2]
    assert cli("train", "--likelihood", "hybrid", *parts, *settings, "--out", tmp_path / "run")[0] == 0
    before = ranking_of(priorlab.load(tmp_path / "run"))
    (tmp_path / "mine.csv").unlink()
    run = priorlab.load(tmp_path / "run")
    assert ranking_of(run) == before and list(run.priors) == ["trust", "length"]
    assert "cannot answer new queries" in cli("search", run.folder, "violin")[2]
