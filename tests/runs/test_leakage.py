from itertools import pairwise

import numpy as np
import polars as pl
import pytest

import priorlab
from priorlab import PriorlabError
from tests.support import demo_frames, ranking_of


def scrambled(qrels, wanted):
    strangers = pl.Series([f"d{n % 400}" for n in range(len(qrels))])
    return qrels.with_columns(
        doc=pl.when(wanted).then(strangers).otherwise("doc"), grade=pl.when(wanted).then(3).otherwise("grade")
    )


def test_scrambling_test_judgments_changes_no_ranking(train, small_run):
    frames = demo_frames()
    frames["qrels"] = scrambled(frames["qrels"], pl.col("split") == "test")
    assert ranking_of(train(priorlab.collection_from_frames(**frames))) == ranking_of(small_run)


def test_under_cross_fitting_a_folds_judgments_do_not_reach_its_rankings(train):
    frames = demo_frames()
    frames["qrels"] = frames["qrels"].drop("split")
    first = train(priorlab.collection_from_frames(**frames), folds=3)
    fold = first.assignments("test")[0][1].queries.ids.to_list()
    frames["qrels"] = scrambled(frames["qrels"], pl.col("qid").is_in(fold))
    before, after = ranking_of(first), ranking_of(train(priorlab.collection_from_frames(**frames), folds=3))
    assert len(before) == 205 and before != after
    assert all(before[query] == after[query] for query in fold)
    assert ranking_of(train(from_run=first.folder)) == before


def test_later_links_and_interactions_do_not_change_a_ranking(train):
    frames = demo_frames()
    frames["queries"] = frames["queries"].with_columns(user=pl.lit("u1"))
    frames["interactions"] = frames["links"].select(
        doc="target", time="time", user="u" + (pl.int_range(pl.len()) % 9).cast(str)
    )
    time = frames["links"]["time"].sort()[900]  # an event falls on the query's very second
    run = train(priorlab.collection_from_frames(**frames), stages={"fuse": {"weights": {"affinity": 1}}})
    past = priorlab.collection_from_frames(
        **frames | {n: frames[n].filter(pl.col("time") < time) for n in ("links", "interactions")}
    )

    def answers(moment):
        return [
            own.search("violin repair", 50, time=moment, user="u1") for own in (run, priorlab.load(run.folder, past))
        ]

    assert pl.DataFrame.equals(*answers(time))
    assert not pl.DataFrame.equals(*answers(time + 1e7))


def test_dev_is_drawn_from_train_in_blocks_of_time(train, monkeypatch):
    frames = demo_frames()
    frames["qrels"] = frames["qrels"].with_columns(pl.col("split").replace({"dev": "a", "train": "a", "test": "b"}))
    collection = priorlab.collection_from_frames(**frames)
    with pytest.raises(PriorlabError, match="--train-split"):
        train(collection)
    run = train(collection, train_split="a", test_split="b")
    blocks = [fold.queries.context.times for fold in run.model.partition.folds]
    assert all(first.max() <= second.min() for first, second in pairwise(blocks)) and sum(map(len, blocks)) == 164

    monkeypatch.setattr(priorlab.Labels, "most_folded", 100)
    partition = train(collection, train_split="a", test_split="b").model.partition
    earlier = partition.train.without(partition.dev)
    assert earlier.queries.context.times.max() <= partition.dev.queries.context.times.min()
    assert (len(partition.train), len(partition.dev)) == (164, 49)


def test_a_query_in_two_splits_is_kept_for_test_alone(train, caplog):
    frames = demo_frames()
    frames["qrels"] = pl.concat(
        [frames["qrels"], frames["qrels"].filter(qid="q204").with_columns(split=pl.lit("train"))]
    )
    run = train(priorlab.collection_from_frames(**frames))
    assert "q204" not in run.model.partition.train.queries.ids and "also in test" in caplog.text


def test_a_prior_is_never_tested_on_its_own_training_queries(train, small_run):
    with pytest.raises(PriorlabError, match="trained on queries"):
        train(from_run=small_run.folder, train_split="test", test_split="train")
    frames = demo_frames()
    edited = priorlab.collection_from_frames(**frames | {"qrels": frames["qrels"].drop("split")[1:]})
    with pytest.raises(PriorlabError, match="trained on queries"):
        train(edited, from_run=small_run.folder)


def test_shuffling_any_input_changes_no_figure_even_for_a_constant_scorer(train):
    frames = demo_frames()
    others = frames["queries"].select(qid="id").join(frames["corpus"].head(15).select(doc="id"), how="cross")
    lines = (
        pl.concat([frames["qrels"].select("qid", "doc"), others]).unique(maintain_order=True).with_columns(score=1.0)
    )
    figures = []
    for mix in (lambda frame: frame, lambda frame: frame.sample(fraction=1, shuffle=True, seed=1)):
        run = train(
            priorlab.collection_from_frames(**{name: mix(f) for name, f in frames.items()}), likelihood=mix(lines)
        )
        figures.append((run.evaluate().means, run.weights, (run.folder / "curves.jsonl").read_text()))
    assert figures[0] == figures[1]
    assert np.less(figures[0][0]["likelihood"]["nDCG@10"], 0.9)
