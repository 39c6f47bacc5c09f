import numpy as np
import pytest
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import priorlab
from priorlab import PriorlabError
from priorlab.core.candidates import Candidates
from priorlab.likelihoods import CrossEncoder
from priorlab.posterior.diversify import Diversify
from priorlab.posterior.stage import Request
from priorlab.priors.prior_set import PriorSet
from tests.support import CROSS_ENCODER, MINILM, TEXTS, of_texts, planted, ranking_of, raw_fields


def table(results, title):
    return next(table for table in results.tables if title in table.title).rows


def test_a_staged_pipeline_reports_each_stage_and_changes_no_likelihood_weight(train, small, monkeypatch):
    used, score = {}, CrossEncoder.score

    def remembering(self, queries, rows):
        used[id(self.model)] = self.model
        return score(self, queries, rows)

    with monkeypatch.context() as patch:  # the run that `train` gives back has loaded its models afresh
        patch.setattr(CrossEncoder, "score", remembering)
        run = train(small, config="rerank", stages={"rerank": {"depth": 5, "likelihood": {"precision": "fp32"}}})
    stages = {row["stage"]: row for row in table(run.evaluate(), "each stage")}
    assert list(stages) == ["retrieve", "fuse", "rerank", "fuse-again"] and stages["rerank"]["calls a query"] == 5
    assert stages["fuse-again"]["with priors"] > stages["rerank"]["with priors"] > stages["rerank"]["without priors"]
    (model,) = used.values()
    published = AutoModelForSequenceClassification.from_pretrained(CROSS_ENCODER).state_dict()
    assert all(torch.equal(model.state_dict()[name], weights) for name, weights in published.items())
    assert [name for name, p in model.named_parameters() if p.requires_grad or p.grad is not None] == []
    hits = run.search("violin repair", explain=True)
    np.testing.assert_allclose(hits.drop("query", "doc", "rank", "score").sum_horizontal(), hits["score"])
    sentences = priorlab.ablate(run, prior="trust", budget=3).sentences
    assert any("Within 3 calls a query, dev chooses depth 2" in sentence for sentence in sentences)


def test_the_papers_pipeline_drops_the_prior_after_re_ranking(train):
    frames, lines = planted({"good": 1.0}, queries=40)
    stages = {"fuse": {"gamma": 1}, "truncate": {"depth": 5}, "rerank": {"likelihood": lines}}
    run = train(priorlab.collection_from_frames(**frames), likelihood=lines, priors=raw_fields("good"), stages=stages)
    joined = run.rerank(lines, [{"id": "q0", "text": "any"}]).join(lines.rename({"qid": "query"}), ["query", "doc"])
    assert len(joined) == 200 and (joined["score"] == joined["score_right"]).all()


@pytest.mark.parametrize("stages", [{"prune": {"share": 0.5}, "retrieve": None}, {"prune": {"share": 0.5}}])
def test_pruning_removes_the_lower_half(train, stages):
    frames, lines = planted({"good": 1.0}, queries=400)
    run = train(priorlab.collection_from_frames(**frames), likelihood=lines, priors=raw_fields("good"), stages=stages)
    ranking, good = run.evaluate().rankings["posterior"], run.collection.corpus.numbers("good")
    assert good[ranking.rows[ranking.valid]].min() == pytest.approx(np.median(good), abs=0.05)
    assert ranking.valid.sum() == pytest.approx(100 * 15, rel=0.05)


@pytest.mark.parametrize("method", ["platt", "isotonic"])
def test_calibration_keeps_the_order_and_beats_the_base_rate(train, demo_run, method):
    run = train(from_run=demo_run.folder, config="calibrate", stages={"calibrate": {"method": method}})
    quality = table(run.evaluate(), "Calibration")[0]
    assert quality["ECE"] < 0.05 and quality["log loss"] < 0.9 * quality["base rate's"]
    assert ranking_of(run) == {query: docs[:100] for query, docs in ranking_of(demo_run).items()}
    assert run.search("violin repair", 100)["probability"].is_sorted(descending=True)


def test_the_cutoff_returns_what_is_above_the_cost_ratio(train, demo_run):
    run = train(from_run=demo_run.folder, config="cutoff", stages={"cutoff": {"c_fn": 4}})
    everything = train(from_run=demo_run.folder, config="calibrate").search("violin repair", 100)
    assert run.search("violin repair", 100).equals(everything.filter(everything["probability"] > 1 / 5))
    policies = table(run.evaluate(), "Cutoff")
    assert policies[0]["expected cost"] < min(row["expected cost"] for row in policies[1:])


def test_a_budget_is_counted_by_the_users_tokenizer_and_gated(train, demo_run):
    budget = {"tokens": 60, "tokenizer": MINILM, "floors": {"trust": 1.0}}
    run = train(from_run=demo_run.folder, config="rag", stages={"budget": budget})
    hits, tokenizer = (run.search("violin repair", 100, text=True, explain=True), AutoTokenizer.from_pretrained(MINILM))
    assert 45 < sum(len(tokenizer.tokenize(text)) for text in hits["text"]) == hits["tokens"].sum() <= 60
    assert len(hits) and (hits["trust"] >= run.model.posterior.fusions["fuse"].composer.gammas["trust"]).all()
    best, *in_rank_order = (row["expected relevant"] for row in table(run.evaluate(), "Context of"))
    assert best > max(in_rank_order)
    with pytest.raises(PriorlabError, match="needs a calibrate stage"):
        train(from_run=demo_run.folder, stages={"budget": budget})


@pytest.mark.parametrize("model", [None, MINILM])
def test_mmr_pushes_a_duplicate_down(model):
    collection = of_texts(TEXTS, ["violin"])
    ranking = Candidates(np.array([[5, 1, 0, 3]], np.int32), np.array([[3.0, 2.9, 2.7, 0.0]]))
    request = Request(collection.queries, PriorSet({}, collection.evidence))
    assert Diversify(0, model=model).apply(ranking, request).rows.tolist() == [[5, 1, 0, 3]]
    diverse = Diversify(0.3, model=model).apply(ranking, request)
    assert diverse.rows.tolist() == [[5, 0, 1, 3]] and diverse.extras["novelty"][0, 2] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(
    ("group", "share"),
    [
        ({"younger_than_days": 365}, 0.3),
        ({"column": "source", "values": ["site3.example"]}, 0.3),
        ({"popular_from": 5}, 0.1),
    ],
)
def test_an_exposure_target_is_met_without_retraining(train, demo_run, group, share):
    run = train(from_run=demo_run.folder, stages={"exposure": {"group": group, "share": share}})
    assert table(run.evaluate("dev"), "Exposure")[1]["share"] == pytest.approx(share, abs=0.005)
    before, after = table(run.evaluate(), "Exposure")
    assert after["share"] == pytest.approx(share, abs=0.06) and after["nDCG@10"] < before["nDCG@10"]
    assert not (run.folder / "curves.jsonl").exists() and run.weights == demo_run.weights


def test_an_exposure_target_out_of_reach_is_refused_with_the_range(train, demo_run):
    exposure = {"group": {"younger_than_days": 2}, "share": 0.9}
    with pytest.raises(PriorlabError, match=r"can range from 0\.0% to \d+\.\d%"):
        train(from_run=demo_run.folder, stages={"exposure": exposure})
    lenient = train(from_run=demo_run.folder, stages={"exposure": exposure | {"bound": "at_most"}})
    assert ranking_of(lenient) == ranking_of(demo_run)
