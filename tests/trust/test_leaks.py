"""Data that would show a gain which is not there is mended, or refused with its cause."""

import numpy as np
import polars as pl
import pytest

import priorlab
from priorlab import PriorlabError
from tests.support import planted, ranking_of, raw_fields
from tests.trust.timed import DAY, Clairvoyant, Timed


def gain(run):
    means = run.evaluate().means
    return means["posterior"]["nDCG@10"] - means["likelihood"]["nDCG@10"]


def test_candidates_from_after_their_query_are_dropped_but_not_by_rerank(train, caplog):
    world = Timed.draw(later=8)
    run = train(world.collection(), likelihood=world.lines, priors=["freshness"])
    assert abs(gain(run)) < 0.02 and "2,400 candidates are dated after their query" in caplog.text
    assert {len(listed) for listed in ranking_of(run).values()} == {12}
    assert len(run.rerank(world.lines)) == len(world.lines)


def test_relevant_documents_from_after_their_query_stop_training(train):
    world = Timed.draw()
    edited = world.collection(corpus=world.corpus.with_columns(pl.col("date") + 150 * DAY))
    with pytest.raises(PriorlabError, match=r"--stages.retrieve.keep_later true"):
        train(edited, likelihood=world.lines)
    stages = {"retrieve": {"keep_later": True}, "fuse": {"gamma": 0.1}}
    run = train(edited, likelihood=world.lines, priors=raw_fields("stars"), stages=stages)
    assert "dated after their query existed" in run.evaluate().verdict


def test_a_query_dated_by_the_day_keeps_that_days_documents(train):
    world = Timed.draw()
    days = world.queries.with_columns(pl.from_epoch("time").dt.strftime("%Y-%m-%d"))
    same_day = world.corpus.with_columns(date=pl.lit(days["time"][0] + "T23:30:10"))
    run = train(world.collection(corpus=same_day, queries=days), likelihood=world.lines, priors=[])
    assert {len(listed) for listed in ranking_of(run, "train").values()} == {20}


def test_a_product_that_is_newer_than_a_querys_first_search_is_kept(train):
    searches = [(query, day) for query in range(30) for day in range(10)]
    log = [
        {"search": f"{query}-{day}", "query_id": f"q{query}", "doc": doc, "position": position}
        | {"clicked": int(position == 1), "time": f"2024-01-{day + 1:02}T10:00:{query:02}"}
        for query, day in searches
        for position, doc in enumerate(["new", "old"] if day > 4 else ["old", "older"], 1)
    ]
    corpus = [
        {"id": "new", "date": "2024-01-05"},
        {"id": "old", "date": "2023-12-01"},
        {"id": "older", "date": "2023-11-01"},
    ]
    lines = [{"qid": f"q{query}", "doc": doc["id"], "score": -n} for query in range(30) for n, doc in enumerate(corpus)]
    run = train(priorlab.collection_from_frames(corpus, clicks=log), likelihood=pl.DataFrame(lines), priors=["offset"])
    assert run.evaluate().rankings["likelihood"].valid.sum(1).min() == 3


@pytest.mark.parametrize("form", ["store", "parquet"])
def test_a_stored_prior_from_after_the_queries_is_refused(train, tmp_path, form):
    world = Timed.draw()
    votes = world.qrels.join(world.queries, left_on="qid", right_on="id").select("doc", time=pl.col("time") + 60)
    data = world.collection(interactions=votes)
    run = train(data, likelihood=world.lines, priors=["trust"], stages={"fuse": {"weights": {"trust": 1}}})
    path = tmp_path / f"scores.{form}"
    if form == "store":
        priorlab.score(run, out=path)
    else:
        priorlab.export(run, "parquet", path)
    with pytest.raises(PriorlabError, match="may hold their labels"):
        train(data, likelihood=world.lines, priors={"stored": {"path": path}})
    assert train(data, likelihood=world.lines, priors={"stored": {"path": path, "as_of": "2000-01-01"}}).priors


def test_a_users_prior_that_sees_the_future_fails_training(train, tmp_path):
    world = Timed.draw()
    votes = world.qrels.join(world.queries, left_on="qid", right_on="id").select("doc", time=pl.col("time") + 60)
    with pytest.raises(PriorlabError, match="from before the context's time"):
        train(world.collection(interactions=votes), likelihood=world.lines, priors={"mine": Clairvoyant()})
    assert not list(tmp_path.glob("*/run.json"))


def test_interactions_that_echo_the_judgments_stop_training(train):
    world = Timed.draw()
    data = world.collection(queries=world.queries.drop("time"), interactions=world.qrels.select("doc"))
    with pytest.raises(PriorlabError, match=r"look like these judgments again.*--allow-echo true"):
        train(data, likelihood=world.lines)
    assert "may be leakage" in train(data, likelihood=world.lines, allow_echo=True).evaluate().verdict
    assert train(data, likelihood=world.lines, priors=["freshness"]).priors  # which reads none of them


def test_an_echo_that_cannot_be_told_is_named_as_an_assumption(train):
    world = Timed.draw()
    noise = world.corpus.select(doc="id").sample(300, seed=0)
    votes = pl.concat([world.qrels.select("doc").sample(fraction=0.7, seed=0), noise])
    run = train(world.collection(queries=world.queries.drop("time"), interactions=votes), likelihood=world.lines)
    assert gain(run) > 0.02 and "assumes that the interactions did not come from" in run.evaluate().verdict


def test_queries_that_trained_a_prior_never_fit_its_weight(train, tmp_path):
    world = Timed.draw()
    run = train(world.collection(), likelihood=world.lines, priors=["offset"])
    priorlab.score(run, out=tmp_path / "store")
    swapped = world.collection(
        qrels=world.qrels.with_columns(pl.col("split").replace({"train": "dev", "dev": "train"}))
    )
    for reuse in ({"from_run": run.folder}, {"priors": {"stored": {"path": tmp_path / "store"}}}):
        with pytest.raises(PriorlabError, match="trained on 150 of the 150 dev queries"):
            train(swapped, likelihood=world.lines, **reuse)


def questions(relevant):
    """Each query is a document too, and has one twin."""
    corpus = [{"id": f"{kind}{n}", "text": f"w{n} x{n}" + " more" * (kind == "t")} for n in range(60) for kind in "qt"]
    queries = [row for row in corpus if row["id"][0] == "q"]
    splits = ("train", "dev", "test")
    qrels = [{"qid": f"q{n}", "doc": f"{relevant}{n}", "grade": 1, "split": splits[n % 3]} for n in range(60)]
    return priorlab.collection_from_frames(corpus, queries, qrels)


@pytest.mark.parametrize("relevant", ["t", "q"])
def test_a_query_does_not_retrieve_itself_unless_it_is_the_answer(train, relevant):
    means = train(questions(relevant), priors=["length"]).evaluate().means
    assert means["likelihood"]["nDCG@10"] == means["posterior"]["nDCG@10"] == 1


def test_an_id_in_common_is_not_enough_to_drop_a_document(train):
    corpus = [{"id": n, "text": f"on w{n} today"} for n in range(30)]
    queries = [{"id": n, "text": f"w{n}"} for n in range(30)]
    qrels = [{"qid": n, "doc": n, "grade": 1, "split": "test" if n % 2 else "dev"} for n in range(30)]
    run = train(priorlab.collection_from_frames(corpus, queries, qrels), priors=[])
    assert run.evaluate().means["likelihood"]["nDCG@10"] == 1


def test_binary_measures_are_withheld_where_no_grade_reaches_them(train):
    frames, lines = planted({"good": 1.0}, queries=200)
    whole = train(priorlab.collection_from_frames(**frames), likelihood=lines, priors=[]).evaluate().means
    frames["qrels"] = frames["qrels"].with_columns(grade=0.7)
    run = train(priorlab.collection_from_frames(**frames), likelihood=lines, priors=[])
    results = run.evaluate()
    assert list(results.means["likelihood"]) == ["nDCG@10"] and "withheld" in str(results)
    assert run.evaluate(metrics=["AP(rel=0.7)"]).means["likelihood"]["AP(rel=0.7)"] == whole["likelihood"]["AP"]
    judged = frames["qrels"].filter(split="test")
    assert list(priorlab.compare(judged, {"mine": lines}).means["mine"]) == ["nDCG@10"]
    with pytest.raises(PriorlabError, match=r"RR\(rel=0.35\)"):
        priorlab.compare(judged, {"mine": lines}, ["RR"])


def test_leaving_a_prior_out_trains_the_others_again(train):
    frames, lines = planted({"a": 1.0, "b": 1.0}, queries=1200, documents=150)
    priors = {
        "a": {"type": "field", "column": "a"},
        "b": {"type": "field", "column": "b"},
        "offset": {"deviation": 0.2},
    }
    data = priorlab.collection_from_frames(**frames)
    run = train(data, likelihood=lines, priors=priors, training={"epochs": 8})
    row = next(row for row in priorlab.ablate(run).tables["left-out"].rows if row["priors"] == "without a")
    without = train(
        data, likelihood=lines, priors={"b": priors["b"], "offset": priors["offset"]}, training={"epochs": 8}
    )
    assert np.isclose(row["nDCG@10"], without.evaluate().means["posterior"]["nDCG@10"], atol=1e-3)
