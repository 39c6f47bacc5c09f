import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import priorlab
from priorlab.core.candidates import Candidates
from priorlab.labels import ClickLabels
from priorlab.labels.splits import Part
from tests.labels.logs import SHOWN, World
from tests.support import write_folder


def bound(log, **settings):
    labels = ClickLabels(**settings)
    labels.bind(priorlab.collection_from_frames(clicks=log))
    return labels


def ubi_events(log):
    for row in log.iter_rows(named=True):
        attributes = {"object": {"object_id": row["doc"]}, "position": {"ordinal": row["position"]}}
        event = {"query_id": row["search"], "user_query": row["query_id"], "event_attributes": attributes}
        yield event | {"action_name": "impression"}
        if row["clicked"]:
            yield event | {"action_name": "click"}


def test_a_log_is_the_same_under_other_names_and_as_ubi_events(tmp_path):
    log = World.of(0, queries=20).log(searches=2)
    expected = priorlab.collection_from_frames(clicks=log).clicks
    assert (expected["shown"].sum(), expected["clicked"].sum()) == (len(log), log["clicked"].sum())

    own = log.with_columns(pl.col("position") - 1, pl.col("clicked").cast(bool)).rename(
        {"doc": "SKU", "clicked": "Hit"}
    )
    own.write_csv(tmp_path / "own.csv", separator=";")
    columns = {"clicks": {"doc": "SKU", "clicked": "Hit"}}
    assert priorlab.load_collection(clicks=tmp_path / "own.csv", columns=columns).clicks.equals(expected)

    (tmp_path / "ubi.jsonl").write_text("\n".join(map(json.dumps, ubi_events(log))))
    from_ubi = priorlab.load_collection(clicks=tmp_path / "ubi.jsonl")
    texts = dict(zip(from_ubi.queries.ids, from_ubi.queries.texts, strict=True))
    assert from_ubi.clicks.with_columns(pl.col("query").replace(texts)).sort(pl.all()).equals(expected.sort(pl.all()))


@pytest.mark.parametrize("outcome", [{"action": ["impression", "click", "Impression"]}, {"clicked": [0, 1, 0]}])
def test_what_was_only_shown_is_no_interaction(outcome):
    corpus = [{"id": name, "text": name} for name in "abc"]
    collection = priorlab.collection_from_frames(corpus, interactions=pl.DataFrame({"doc": list("abc"), **outcome}))
    assert collection.evidence.interactions["doc"].to_list() == [1]


@pytest.mark.parametrize("power", [0.5, 1.0])
def test_examination_is_learned(power):
    world = World.of(1, queries=1500, power=power)
    np.testing.assert_allclose(bound(world.log()).examination.probabilities, world.examination, atol=0.05)


@pytest.mark.parametrize("power", [0.3, 1.5])
def test_an_order_that_never_varies_still_shows_the_curve(power):
    world = World.of(1, queries=1500, power=power)
    data = priorlab.CandidateDataModule(priorlab.collection_from_frames(clicks=world.log(noise=0)), world.run)
    np.testing.assert_allclose(data.data.experiment.labels.examination.probabilities, world.examination, atol=0.08)


def test_the_users_curve_is_obeyed_and_its_estimate_withheld_if_the_log_belies_it(train):
    world = World.of(1, power=0)
    log = world.log(noise=5)
    np.testing.assert_allclose(bound(log, examination=[0.8, 0.6]).examination.probabilities[:4], [1, 0.75, 0.5, 0.375])
    run = train(priorlab.collection_from_frames(clicks=log), likelihood=world.run, labels={"examination": [1, 0.5]})
    with pytest.raises(priorlab.PriorlabError, match="clicks at the wrong rank"):
        run.evaluate()


def test_a_flat_curve_gives_about_the_clicks_that_were_made(train):
    world = World.of(1, power=0)
    run = train(priorlab.collection_from_frames(clicks=world.log(noise=0)), likelihood=world.run)
    logged, *others = (row["clicks"] for row in run.evaluate().tables[0].rows)
    assert others == pytest.approx([logged, logged], rel=0.03)


def test_the_counterfactual_interval_covers_the_truth_as_often_as_it_claims():
    """The truth is that of all the queries that could be asked, which a large world stands for."""

    def better(world):
        return world.scores + 2 * world.attraction

    large = World.of(99, queries=20_000, documents=5000)
    truth = (large.expected_clicks(better(large)) - large.expected_clicks(large.scores)).mean()
    covered = 0
    names = priorlab.collection_from_frames(
        [{"id": f"d{number}"} for number in range(5000)], [{"id": f"q{number}"} for number in range(400)]
    )
    for seed in range(60):
        world = World.of(seed, queries=400, documents=5000)
        results = world.log(seed, searches=6).group_by(
            query="query_id", doc="doc", position="position", is_later=pl.lit(False)
        )
        collection = replace(
            names,
            clicks=results.agg(shown=pl.len(), clicked=pl.sum("clicked"), reward=pl.sum("clicked")).sort(pl.all()),
        )
        labels = ClickLabels()
        labels.bind(collection)
        queries = collection.queries.with_ids(labels.held_out["query"])
        asked = queries.ids.str.strip_prefix("q").cast(int).to_numpy()
        rows = collection.corpus.rows_of("d" + pl.Series(world.listed[asked].ravel()).cast(str))
        query = np.repeat(np.arange(len(asked)), SHOWN)
        new, old = (
            Candidates.from_pairs(len(asked), query, rows, s[asked].ravel()) for s in (better(world), world.scores)
        )
        evaluator = labels.yardstick(Part(None, queries, "test"), old, [new])
        gain = evaluator.compare({"old": old, "new": new}, []).differences["new"]["expected clicks"]
        covered += gain.low <= truth <= gain.high
        assert gain.high - gain.low < 4 * truth  # an interval may cover by being of no use
    assert covered >= 53  # of 60; at 95%, fewer has a chance of 1%


def test_a_log_alone_trains_evaluates_and_reports(cli, tmp_path):
    world = World.of(2)
    folder = write_folder(tmp_path, {"log": world.log(), "ranker": world.run})
    assert "results shown" in cli("inspect", "--clicks", folder / "log.csv")[1]
    out = tmp_path / "run"
    assert cli("train", "--clicks", folder / "log.csv", "--likelihood", folder / "ranker.csv", "--out", out)[0] == 0
    run = priorlab.load(out)
    results = run.evaluate()
    assert results.comparison.differences["posterior"]["expected clicks"].low > 0
    ((measured, _),) = run.assignments("test")
    assert set(measured.partition.train.queries.ids).isdisjoint(results.queries.ids)
    assert set(run.model.partition.train.queries.ids) >= set(results.queries.ids)
    assert "top 10 never shown" in str(results.tables[0])
    assert cli("audit", out)[0] == 0
    assert (out / "plots/test/examination.svg").is_file()


def test_a_timed_log_holds_out_its_latest_searches_and_parts_seen_queries_from_new(train, tmp_path):
    world = World.of(3, queries=200)
    number = pl.col("search").str.extract(r"s(\d)").cast(int)
    is_new = pl.col("query_id").str.ends_with("7")
    log = world.log(searches=6).filter(~is_new | (number == 5)).with_columns(time=pl.date(2024, 1, 1 + number))
    run = train(clicks=write_folder(tmp_path, {"log": log}) / "log.csv", likelihood=world.run)
    counts = {group.name: group.count for group in run.evaluate().groups}
    assert (counts["seen queries"], counts["new queries"]) == (180, 20)


@pytest.mark.parametrize("seed", range(3))
def test_position_bias_alone_gives_no_weight(train, tmp_path, seed):
    """The old ranker favoured some documents for no reason, and people clicked whatever they looked at."""
    world = World.of(seed, quality=0, relevance=0)
    favour = np.random.default_rng(seed).normal(size=150)[world.listed]
    old = World(world.listed, world.scores + 2 * favour, world.attraction, world.examination)
    run = train(clicks=write_folder(tmp_path, {"log": old.log(seed)}) / "log.csv", likelihood=world.run)
    assert run.weights == {"offset": 0}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda log: log.with_columns(clicked=0), "has no click"),
        (lambda log: log.filter(clicked=1), "holds only clicks"),
        (lambda log: log.drop("position"), "--columns.clicks.position"),
        (lambda log: log.with_columns(position=1), "has no positions"),
        (lambda log: log.with_columns(doc="x" + pl.col("doc")), "the log's documents"),
        (lambda log: log.with_columns(query_id="x" + pl.col("query_id")), "queries"),
    ],
)
def test_a_log_that_cannot_teach_is_refused(cli, tmp_path, change, cause):
    world = World.of(0, queries=40)
    folder = write_folder(tmp_path, {"log": change(world.log(searches=2)), "ranker": world.run})
    given = ["--clicks", folder / "log.csv", "--likelihood", folder / "ranker.csv", "--out", tmp_path / "run"]
    status, _, errors = cli("train", *given)
    assert status == 2 and cause in errors
    assert not (tmp_path / "run").exists()
