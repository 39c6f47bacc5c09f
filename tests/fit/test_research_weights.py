"""λ without the test against harm, λ carried from another run, and a composer that is given the mask."""

import numpy as np
import polars as pl
import pytest
import torch

import priorlab
from tests.fit.own_parts import Gate
from tests.support import planted, raw_fields


def of_planted(weight, **shape):
    frames, lines = planted({"good": weight}, depth=10, documents=300, **shape)
    return priorlab.collection_from_frames(**frames), lines


def test_without_the_guard_an_unproven_weight_is_kept(train):
    collection, lines = of_planted(0.0, queries=120)
    guarded, unguarded = (
        train(collection, likelihood=lines, priors=raw_fields("good"), stages={"fuse": {"signed": ["good"], **own}})
        for own in ({}, {"guard": False})
    )
    assert guarded.weights["good"] == 0 and unguarded.weights["good"] != 0


def test_carried_weights_are_the_sources_and_every_query_is_tested(train):
    collection, lines = of_planted(2.0, queries=200)
    source = train(collection, likelihood=lines, priors=raw_fields("good"))
    frames, lines = planted({"good": -2.0}, queries=40, depth=10, documents=300, seed=1)
    other = priorlab.collection_from_frames(frames["corpus"], qrels=frames["qrels"].drop("split"))
    carrying = {"from_run": source, "stages": {"fuse": {"weights_from": str(source.folder)}}}

    results = train(other, likelihood=lines, **carrying).evaluate()
    gamma = source.model.posterior.fusions["fuse"].composer.gammas["good"]
    by_hand = lines.join(frames["corpus"], left_on="doc", right_on="id").sort(pl.col("score") + gamma * pl.col("good"))
    firsts = dict(by_hand.group_by("qid").agg(pl.last("doc")).iter_rows())
    found = other.corpus.ids.gather(results.rankings["posterior"].rows[:, 0])
    assert gamma > 1 and dict(zip(results.queries.ids, found, strict=True)) == firsts
    with pytest.raises(priorlab.PriorlabError, match="times as much as that run's"):
        train(other, likelihood=lines.with_columns(pl.col("score") * 100), **carrying)


class CountsPadding(priorlab.Composer):
    def forward(self, standardised, valid):
        return standardised.sum(-1) / standardised[..., 0].std(1, keepdim=True)


def test_a_composer_that_counts_padding_is_refused(train):
    collection, lines = of_planted(2.0, queries=40)
    stages = {"fuse": {"composer": f"{__name__}:CountsPadding"}}
    with pytest.raises(priorlab.PriorlabError, match="other queries share the batch"):
        train(collection, likelihood=lines, priors=raw_fields("good"), stages=stages)


def test_a_composer_without_the_mask_never_meets_padding():
    composer = Gate(["good"])
    for parameter in composer.parameters():
        parameter.data.fill_(1.0)
    batch = torch.randn(2, 30, 2, generator=torch.Generator().manual_seed(0))
    valid = torch.arange(30) < torch.tensor([[5], [30]])
    batch[~valid] = 0
    together = composer.log_odds(batch, valid)[0, :5].detach()
    np.testing.assert_allclose(together, composer(batch[:1, :5])[0].detach(), atol=1e-6)
