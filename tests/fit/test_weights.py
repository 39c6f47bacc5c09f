import numpy as np
import polars as pl
import pytest
import torch
from torch.nn import functional

import priorlab
from priorlab import losses
from priorlab.core import arrays
from priorlab.fit.batch import Batch
from priorlab.fit.objective import listwise_losses
from priorlab.runs.tracking import read_curves
from tests.support import planted, ranking_of, raw_fields


@pytest.fixture(scope="module")
def world():
    frames, run = planted({"good": 1.0, "fair": 0.5, "bad": -0.7, "shuffled": 0.0}, queries=3000)
    return priorlab.collection_from_frames(**frames), run


def test_planted_weights_are_recovered(train, world):
    priors = raw_fields("good", "fair", "bad", "shuffled")
    run = train(world[0], likelihood=world[1], priors=priors, stages={"fuse": {"signed": ["bad"]}})
    assert run.weights == pytest.approx({"good": 1, "fair": 0.5, "bad": -0.7, "shuffled": 0}, abs=0.1)


def test_a_weight_is_not_negative_unless_freed_and_can_be_fixed(train, world):
    run = train(
        world[0],
        likelihood=world[1],
        priors=raw_fields("good", "fair", "bad"),
        stages={"fuse": {"weights": {"fair": 2}}},
    )
    assert run.weights["bad"] == 0 and run.weights["fair"] == 2 and run.weights["good"] > 0.5


def test_a_prior_that_repeats_the_likelihood_gets_no_weight(train, world):
    collection, lines = world
    fields = {
        name: collection.corpus.numbers(name)[collection.corpus.rows_of(lines["doc"])]
        for name in ("good", "fair", "bad")
    }
    knowing = lines.with_columns(pl.col("score") + fields["good"] + 0.5 * fields["fair"] - 0.7 * fields["bad"])
    assert train(collection, likelihood=knowing, priors=raw_fields("good")).weights["good"] < 0.05
    # A trained head learns nothing from the residuals, and everything without the offset.
    heights = {}
    for residual in (True, False):
        run = train(
            collection, likelihood=knowing, priors={"field": {"column": "good"}}, training={"residual": residual}
        )
        heights[residual] = run.model.priors.corpus_scores("field", priorlab.Context.single()).std()
    assert heights[True] < 0.25 < 0.6 < heights[False]


def test_a_useless_prior_leaves_exactly_the_likelihoods_ranking_and_says_so(train, world):
    run = train(world[0], likelihood=world[1], priors=raw_fields("shuffled"))
    results = run.evaluate()
    assert run.weights == {"shuffled": 0} and "do not beat the likelihood" in str(results)
    assert np.array_equal(results.rankings["posterior"].scores, results.rankings["likelihood"].scores)


def test_rescaling_and_shifting_the_likelihood_changes_nothing(train, world):
    priors = {"offset": {}, "field": {"column": "good"}} | raw_fields("fair")
    plain, scaled = (
        train(world[0], likelihood=world[1].with_columns(pl.col("score") * a + b), priors=priors)
        for a, b in ((1, 0), (1e4, 1e5))
    )
    assert scaled.weights == pytest.approx(plain.weights, abs=1e-4)
    assert ranking_of(scaled) == ranking_of(plain)


def test_raw_gamma_is_the_papers_sum(train, world):
    collection, lines = world
    run = train(collection, likelihood=lines, priors=raw_fields("good"), stages={"fuse": {"gamma": 2}})
    joined = run.rerank(lines.head(90)).join(lines.rename({"qid": "query", "score": "s"}), ["query", "doc"])
    prior = collection.corpus.numbers("good")[collection.corpus.rows_of(joined["doc"])]
    np.testing.assert_allclose(joined["score"], joined["s"] + 2 * prior)


@pytest.mark.parametrize("loss", ["listwise", "pairwise", "pointwise"])
@pytest.mark.parametrize("joint", [True, False])
def test_every_loss_learns(train, small, loss, joint):
    means = train(small, priors=["trust", "freshness"], training={"loss": loss, "joint": joint}).evaluate().means
    assert means["posterior"]["nDCG@10"] > means["likelihood"]["nDCG@10"] + 0.1


def test_losses_equal_their_definitions_and_ignore_padding():
    logits, gains = torch.tensor([[1.0, 0.0, 2.0, 50.0]]), torch.tensor([[2.0, 0.0, 1.0, 0.0]])
    valid, real = torch.tensor([[True, True, True, False]]), logits[:, :3]
    assert losses.listwise(logits, gains, valid, 0).item() == pytest.approx(
        functional.cross_entropy(real, gains[:, :3] / 3).item()
    )
    assert losses.pairwise(logits, gains, valid).item() == pytest.approx(
        functional.softplus(torch.tensor([-1.0, 1, -2])).mean().item()
    )
    binary = functional.binary_cross_entropy_with_logits(real, torch.tensor([[1.0, 0, 1]]), reduction="sum")
    assert losses.pointwise(logits, gains, valid).item() == pytest.approx(binary.item())


def test_the_focused_loss_is_least_at_the_true_log_odds():
    shares = torch.tensor([[0.6, 0.3, 0.1]])
    logits = shares.log().requires_grad_()
    losses.listwise(logits, shares, shares > 0).backward()
    assert logits.grad.abs().max() < 1e-6


def test_training_from_disk_gives_the_same_run(train, small, small_run, monkeypatch):
    monkeypatch.setattr(arrays, "SPILL_BYTES", 1000)
    monkeypatch.setattr(arrays, "CELLS_PER_CHUNK", 3000)
    assert isinstance(arrays.allocate((100, 100), float), np.memmap)
    assert train(small).weights == pytest.approx(small_run.weights, abs=0.01)


@pytest.mark.parametrize("name", losses.BUILT_IN)
def test_a_weight_multiplies_its_own_term_even_where_a_query_has_one_positive(name):
    logits, targets = torch.tensor([[1.0, 0.0, 2.0]]), torch.tensor([[1.0, 0.0, 0.0]])
    loss, valid = losses.BUILT_IN[name], torch.ones(1, 3, dtype=torch.bool)
    plain = loss(logits, targets, valid)
    own_term = functional.softplus(-logits[0, 0]) if name == "pointwise" else plain
    assert loss(logits, targets, valid, weights=torch.tensor([[4.0, 1, 1]])).item() == pytest.approx(
        (plain + 3 * own_term).item()
    )


@pytest.mark.parametrize(("relevant", "error"), [(1, 0.01), (400, 0.03)])
def test_a_pool_gives_nearly_the_loss_and_gradient_of_the_whole_lists(relevant, error):
    random = np.random.default_rng(0)
    scores = random.normal(size=(2, 300, 3000))
    scores[0] = -np.sort(-scores[0])
    rows = np.where(np.arange(3000) < random.integers(500, 3000, (300, 1)), np.arange(3000), -1)
    utility = np.where(rows >= 0, scores.sum(0) + random.gumbel(size=rows.shape), -np.inf)
    grades = utility >= np.sort(utility)[:, -relevant, None]
    whole = Batch.of(scores, [1, 1], rows, priorlab.Targets.of(priorlab.Candidates(rows, scores[0]), 1.0 * grades))
    pooled, gradients = whole.with_sampled_negatives(np.arange(300), 300), []
    assert pooled.valid.shape[1] == 300 and ((pooled.targets > 0).sum(1) >= min(relevant, 150)).all()
    # Priority sampling is exact in expectation, and not for each list.
    assert ((pooled.counts * pooled.valid).sum(1) / whole.valid.sum(1)).mean() == pytest.approx(1, abs=error)
    for batch in (whole, pooled):
        coefficients = torch.tensor([0.5, 0.3], requires_grad=True)
        listwise_losses(batch.columns @ coefficients, batch, 0.3).mean().backward()
        gradients.append(coefficients.grad)
    np.testing.assert_allclose(*gradients, atol=0.02)


@pytest.mark.parametrize(("loss", "is_pooled"), [("listwise", True), ("pairwise", False)])
def test_training_on_a_pool_meets_the_loss_of_the_whole_lists(train, loss, is_pooled):
    frames, scores = planted({"good": 1.0}, queries=400, depth=300)
    collection, priors = priorlab.collection_from_frames(**frames), {"good": {"type": "field", "column": "good"}}
    runs = [
        train(collection, likelihood=scores, priors=priors, training={"pool": pool, "loss": loss})
        for pool in (None, 60)
    ]
    whole, pooled = (read_curves(run.folder)[-1]["loss"] for run in runs)
    assert pooled == pytest.approx(whole, abs=0.06) and (pooled != whole) == is_pooled
