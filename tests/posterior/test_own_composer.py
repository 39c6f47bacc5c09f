"""A user's own composer is fitted, saved, evaluated and ablated; one that is not a sum cannot be exported."""

import lightning as L
import numpy as np
import polars as pl
import pytest

import priorlab
from priorlab import PriorlabError
from priorlab.serve import Reranker
from tests.fit import own_parts
from tests.labels.test_seam import QUIET
from tests.support import raw_fields


@pytest.fixture(scope="module")
def gated():
    """The field `good` matters only for the queries whose scores are close together."""
    random = np.random.default_rng(0)
    good, rows = random.normal(size=500), np.array([random.choice(500, 20, replace=False) for _ in range(900)])
    is_sure = np.arange(900)[:, None] % 2
    scores = random.normal(size=rows.shape) * np.where(is_sure, 2.0, 0.5)
    best = (scores + 3 * (1 - is_sure) * good[rows] + random.gumbel(size=rows.shape)).argmax(1)
    splits = np.array(["train", "dev", "test"])[np.arange(900) % 3]
    qrels = pl.DataFrame({"qid": range(900), "doc": rows[np.arange(900), best], "grade": 1, "split": splits})
    data = priorlab.collection_from_frames(pl.DataFrame({"id": range(500), "good": good}), qrels=qrels)
    lines = pl.DataFrame({"qid": np.arange(900).repeat(20), "doc": rows.ravel(), "score": scores.ravel()})
    return {"data": data, "likelihood": lines}


def ndcg(run):
    return run.evaluate().means["posterior"]["nDCG@10"]


def test_a_gate_beats_the_sum_and_is_refused_where_only_a_sum_will_do(gated, train, tmp_path):
    plain = train(**gated, priors=raw_fields("good"))
    run = train(**gated, priors=raw_fields("good"), stages={"fuse": {"composer": "tests.fit.own_parts:Gate"}})
    assert ndcg(priorlab.load(run.folder)) > ndcg(plain) + 0.02
    findings = priorlab.ablate(run, points=6)
    alone = {row["priors"]: row["nDCG@10"] for row in findings.tables["alone"].rows}
    at_fitted = [row["nDCG@10"] for row in findings.tables["curve-good"].rows if "oracle" in row["split"]][2]
    assert alone["good"] == pytest.approx(ndcg(run), abs=1e-3) and at_fitted == pytest.approx(ndcg(run), abs=1e-6)
    with pytest.raises(PriorlabError, match="the composer Gate"):
        priorlab.export(run, "bundle", tmp_path / "bundle", skip_stages=True)
    with pytest.raises(PriorlabError, match="the composer Gate"):
        run.adjusted(whole_corpus=True)


@pytest.mark.parametrize("is_assigned", [False, True])
def test_a_weight_module_calls_and_saves_the_users_composer(gated, tmp_path, is_assigned):
    data = priorlab.CandidateDataModule(**gated)
    module = priorlab.WeightModule(raw_fields("good"), composer=None if is_assigned else own_parts.Gate)
    if is_assigned:
        module.composer = own_parts.Gate(["good"])
    trainer = L.Trainer(max_epochs=1, **QUIET)
    trainer.fit(module, data)
    trainer.save_checkpoint(tmp_path / "weights.ckpt")
    loaded = priorlab.WeightModule.load_from_checkpoint(tmp_path / "weights.ckpt", weights_only=True)
    assert loaded.composer.gate == module.composer.gate < -1
    tested = trainer.test(loaded, data, verbose=False)[0]["test/nDCG@10"]
    assert tested == pytest.approx(ndcg(module.save_run(tmp_path / "run")))


def test_a_subclass_of_freshness_still_moves_in_a_bundle(small, train, tmp_path):
    run = train(small, priors={"age": own_parts.Gentle()}, stages={"fuse": {"gamma": 1}})
    priorlab.export(run, "bundle", tmp_path / "bundle")
    for time in ("2022-01-01", "2023-01-01"):
        hits = run.search("violin", time=time, explain=True)
        served = Reranker.load(tmp_path / "bundle").rerank(hits.select("doc", "likelihood").rows(), time=time)
        assert dict(served) == pytest.approx(dict(hits.select("doc", "score").rows()), abs=1e-4)
