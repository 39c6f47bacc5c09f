"""A gain that is not there is either not reported, or has its cause named beside it."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import priorlab
from benchmarks import false_gains
from tests.support import demo_frames, planted, ranking_of, raw_fields


@pytest.mark.parametrize("turned", [pl.col("score").rank(descending=True).over("qid"), 10 - pl.col("score")])
def test_ranks_and_distances_are_reversed(train, turned, caplog):
    frames, lines = planted({"good": 0.0}, queries=400)
    collection = priorlab.collection_from_frames(**frames)
    run = train(collection, likelihood=lines.with_columns(score=turned), priors=raw_fields("good"))
    expected = ranking_of(train(collection, likelihood=lines, priors=[]))
    assert ranking_of(priorlab.load(run.folder)) == expected and "is reversed" in caplog.text
    assert run.rerank(lines.with_columns(score=turned)).filter(query="q3")["doc"].to_list() == expected["q3"]
    assert ranking_of(train(from_run=run.folder, likelihood=lines)) == expected


def test_compare_keeps_trec_evals_order_and_says_when_scores_rise_with_the_rank(tmp_path, cli):
    (tmp_path / "qrels").write_text("q 0 a 1\n")
    for scores, figure, is_noticed in (((1, 2), "0.6309", True), ((2, 1), "1.0000", False)):
        (tmp_path / "run").write_text(f"q Q0 a 1 {scores[0]} t\nq Q0 b 2 {scores[1]} t\n")
        _, shown, _ = cli("compare", "--qrels", tmp_path / "qrels", tmp_path / "run", "--metrics", "nDCG@10")
        assert figure in shown and ("rise with its rank" in shown) == is_noticed


@pytest.mark.parametrize(
    ("dates", "end"),
    [
        (["2021-03-04", "2021-01-01T09:30:12"], "2021-03-05"),
        (["4 March 2021"], "2021-03-05"),
        (["2021-03"], "2021-04-01"),
        (["2021"], "2022-01-01"),
        (["2021-03-04T00:00:00Z", "2021-03-01T00:00:00Z"], "2021-03-05"),
        (["1614816000"], "2021-03-05"),
        (["2021-03-01", "2021-01-01", "2020-07-01"], "2021-04-01"),
        ([f"2021-03-{day:02}T00:00:00+02:00" for day in range(4, 28)], "2021-03-04T22:00"),
        ([f"2021-03-04T{hour:02}:00:00" for hour in range(1, 24)], "2021-03-04T02:00"),
    ],
)
def test_a_row_is_visible_once_its_period_has_ended(dates, end):
    rows = [{"id": f"d{n:02}", "date": date} for n, date in enumerate(dates)]
    interactions = [{"doc": row["id"], "time": row["date"], "user": "u"} for row in rows]
    links = [{"source": "d00", "target": "d00"}]
    evidence = priorlab.collection_from_frames(rows, links=links, interactions=interactions).evidence
    end, corpus = np.datetime64(end, "s").astype(float), evidence.corpus
    for time, is_seen in ((end - 0.001, False), (end, True)):
        assert (0 in evidence.history("u", time)) == is_seen
        assert (corpus.visible_from[0] < time) == (evidence.links["time"][0] < time) == is_seen
    assert corpus.dates[0] + corpus.date_precision[0] == end


def test_an_exact_moment_stays_exact():
    corpus = priorlab.collection_from_frames([{"id": n, "date": f"2021-03-04T0{n}:00:00"} for n in (0, 1)]).corpus
    assert np.array_equal(corpus.visible_from, corpus.dates)


@pytest.mark.parametrize("seed", [0, 1])
def test_a_click_dated_by_the_day_is_not_seen_by_the_query_that_caused_it(seed, tmp_path):
    assert not false_gains.dates_by_the_day(seed, tmp_path)[0]


@pytest.mark.parametrize(
    ("trap", "seed", "warning"),
    [
        (false_gains.fitted_queries, 0, "200 of the 200 queries were used in fitting"),
        (false_gains.query_under_two_ids, 0, "All 200 queries repeat one seen in fitting"),
        (false_gains.query_under_two_ids, 1, "All 200 queries repeat one seen in fitting"),
    ],
)
def test_a_false_gain_has_its_cause_beside_it(trap, seed, warning, tmp_path):
    is_gain, said = trap(seed, tmp_path)
    assert is_gain and warning in said


@pytest.mark.parametrize("seed", [0, 2])
def test_labels_given_as_interactions_are_refused(seed, tmp_path):
    is_gain, said = false_gains.labels_as_interactions(seed, tmp_path)
    assert not is_gain and "look like these judgments again" in said


def test_a_real_gain_is_not_called_leakage(tmp_path):
    is_gain, said = false_gains.planted(0, tmp_path)
    assert is_gain and "leakage" not in said and "repeat" not in said


def test_seen_and_new_queries_stand_apart(demo_run):
    results, partition = demo_run.evaluate(), demo_run.model.partition
    is_seen = np.isin(results.queries.texts, partition.train.queries.texts + partition.dev.queries.texts)
    seen, new = (group for group in results.groups if group.name in ("seen queries", "new queries"))
    assert 0 < seen.count == is_seen.sum() == len(is_seen) - new.count
    assert new.after == pytest.approx(results.comparison.values["posterior"]["nDCG@10"][~is_seen].mean())


def test_a_teachers_training_queries_are_scored_out_of_fold_and_are_named_in_test(train):
    frames = demo_frames()
    unjudged = priorlab.collection_from_frames(frames["corpus"], frames["queries"], links=frames["links"])
    taught = train(unjudged, priors=["offset"], labels={"type": "teacher", "likelihood": {"type": "bm25", "b": 0}})
    trained = set(taught.model.partition.train.queries.ids)
    again = train(from_run=taught.folder)
    dev, versions = again.model.partition.dev.queries, again.priors["offset"].held_out
    is_held_out = [~version.trained_on.holds(dev, again.collection.qrels) for version in versions]
    assert trained and (np.sum(is_held_out, 0) >= 1).all()

    frames["qrels"] = frames["qrels"].with_columns(pl.col("split").replace({"train": "test", "test": "train"}))
    judged = train(priorlab.collection_from_frames(**frames), from_run=again.folder)
    count = len(trained & set(judged.model.partition.test.queries.ids))
    assert f"{count} of the 123 queries were used in fitting" in judged.evaluate().verdict
    assert "used in fitting" in priorlab.audit(judged).warnings[0]


def test_a_new_query_with_an_old_id_is_not_called_fitted(small_run, caplog):
    lines = [{"qid": "q0", "doc": doc, "score": 1} for doc in ("d1", "d2")]
    small_run.rerank(lines, [{"id": "q0", "text": "something else"}])
    assert "used in fitting" not in caplog.text
    small_run.rerank(lines)
    assert "1 of the 1 queries were used in fitting" in caplog.text


@pytest.mark.parametrize("seed", range(3))
def test_cross_fitting_serves_the_weights_that_it_measured(train, seed):
    frames, lines = planted({"good": 0.3}, queries=60, seed=seed)
    collection = priorlab.collection_from_frames(frames["corpus"], qrels=frames["qrels"].drop("split"))
    run = train(collection, likelihood=lines, priors=raw_fields("good"), folds=3)
    assert run.weights["good"] == pytest.approx(
        np.mean([model.weights["good"] for model, _ in run.assignments("test")])
    )


def test_a_released_run_whose_folds_are_idle_but_which_is_not_says_so(train):
    frames, lines = planted({"good": 0.0}, queries=60)
    collection = priorlab.collection_from_frames(frames["corpus"], qrels=frames["qrels"].drop("split"))
    run = train(collection, likelihood=lines, priors=raw_fields("good"), folds=2)
    assert "never measured" in replace(run, model=run.adjusted({"good": 1}).model).evaluate().verdict
