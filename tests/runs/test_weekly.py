"""A shop whose queries repeat, refreshed from its log."""

import shutil
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import priorlab
from benchmarks.shop import Shop
from priorlab.serve import Reranker

SHOP = Shop(products=200, queries=60, searches=3000)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    for week in (1, 2):
        SHOP.write_week(week, folder)
    for name in ("log", "ranker"):
        shutil.copy(folder / f"{name}-1.csv", folder / f"{name}.csv")
    files = {"corpus": "catalogue.csv", "clicks": "log.csv", "likelihood": "ranker.csv", "out": "live"}
    priorlab.train(config="fields", **{key: folder / name for key, name in files.items()})
    return folder


def test_it_serves_most_of_the_possible_gain_at_any_strength_asked_for(shop, tmp_path):
    run = priorlab.load(shop / "live")
    priorlab.export(run, "bundle", tmp_path / "bundle")
    reranker, plain = Reranker.load(tmp_path / "bundle"), SHOP.clicks(1)
    assert SHOP.clicks(1, reranker) - plain > 0.6 * (SHOP.clicks(1, lift=SHOP.merit) - plain)
    assert reranker.run == run.identity and reranker.run.startswith("live ")
    hits = [(product, 1.0) for product in range(20)]
    lifts = [np.array(sorted(reranker.rerank(hits, strength=own)))[:, 1] - 1 for own in (0, 0.25, 1)]
    assert not lifts[0].any() and lifts[2].any()
    np.testing.assert_allclose(4 * lifts[1], lifts[2])


def test_repeated_queries_are_compared_on_searches_that_neither_run_saw(shop, cli, tmp_path):
    replace(SHOP, searches=6000).write_week(2, tmp_path)  # a fifth of 3,000 can be too few to tell, within 0.1
    logs = ["--clicks", shop / "log-1.csv", "--clicks", tmp_path / "log-2.csv"]
    rankers = ["--likelihood", shop / "ranker-1.csv", "--likelihood", tmp_path / "ranker-2.csv"]
    status, said, _ = cli("refresh", shop / "live", *logs, *rankers, "--margin", 0.1, "--out", tmp_path / "new")
    assert status == 0 and "Promote" in said, said.splitlines()[-1]
    clicks = priorlab.load(tmp_path / "new").collection.clicks
    assert clicks["shown"].sum() == pytest.approx(90_000, rel=0.02)
    assert clicks.filter("is_later")["shown"].sum() == pytest.approx(12_000, rel=0.05)


def test_the_same_log_again_proves_nothing(shop, tmp_path):
    done = priorlab.refresh(shop / "live", tmp_path / "new", clicks=shop / "log-1.csv")
    assert not done.should_promote and "too few" in done.verdict


def test_with_no_file_named_the_log_and_the_hits_are_both_read_where_they_were(shop, tmp_path):
    for name in ("log", "ranker"):
        shutil.copy(shop / f"{name}-2.csv", shop / f"{name}.csv")
    new = priorlab.refresh(shop / "live", tmp_path / "new").run
    assert len(new.model.posterior.likelihood.lines.docs) == len(pl.read_csv(shop / "ranker-2.csv"))


def test_the_newest_clicks_reach_the_served_model_and_not_the_measured_one(shop, tmp_path):
    log = pl.read_csv(shop / "log-1.csv")
    is_late = pl.col("time") > pl.col("time").quantile(0.85)
    riser = log.group_by("doc").agg(pl.len(), pl.mean("clicked")).filter(pl.col("len") > 200).sort("clicked")["doc"][0]
    log.with_columns(pl.col("clicked") | (is_late & (pl.col("doc") == riser)).cast(int)).write_csv(tmp_path / "log.csv")
    run = priorlab.train(clicks=tmp_path / "log.csv", likelihood=shop / "ranker-1.csv", out=tmp_path / "run")
    row, context = run.collection.corpus.rows_of(pl.Series([str(riser)])), priorlab.Context.single()
    served, measured = (own.priors["offset"].scores(row, context) for own in (run.model, run.assignments("test")[0][0]))
    assert served > measured + 0.5


def test_a_group_moved_by_hand_leaves_the_other_weights_alone(shop, tmp_path):
    catalogue = pl.read_csv(shop / "catalogue.csv").with_columns(stock=pl.col("id").is_in([3, 4]).not_().cast(int))
    catalogue.write_csv(tmp_path / "catalogue.csv")
    files = {"corpus": tmp_path / "catalogue.csv", "clicks": shop / "log-1.csv", "likelihood": shop / "ranker-1.csv"}
    plain = priorlab.train(**files, priors=["offset"], out=tmp_path / "plain")
    priors = {"offset": {}, "gone": {"type": "group", "column": "stock", "values": ["0"]}}
    ruled = priorlab.train(**files, priors=priors, stages={"fuse": {"weights": {"gone": -2}}}, out=tmp_path / "ruled")
    assert ruled.weights["offset"] == pytest.approx(plain.weights["offset"], rel=0.05) and plain.weights["offset"]


def test_a_live_run_is_watched_on_the_next_weeks_log(shop, tmp_path):
    run = priorlab.load(shutil.copytree(shop / "live", tmp_path / "live"))
    results = run.on(clicks=shop / "log-2.csv", likelihood=shop / "ranker-2.csv").evaluate()
    priorlab.export(run, "bundle", tmp_path / "bundle")
    true_gain = SHOP.clicks(2, Reranker.load(tmp_path / "bundle")) - SHOP.clicks(2)
    gain = results.comparison.differences["posterior"]["expected clicks"]
    assert 0 < gain.low < true_gain < gain.high
