"""Every command works on every kind of labels, a user's own included."""

import lightning as L
import polars as pl
import pytest

import priorlab
from priorlab.serve import Reranker
from tests.fit import own_parts
from tests.labels.logs import World
from tests.support import planted, raw_fields

QUIET = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False, "enable_model_summary": False}


def without_judgments(kind):
    """The keywords of a collection and its labels, and what a figure on them is called."""
    if kind == "clicks":
        world = World.of(2)
        data = priorlab.collection_from_frames(clicks=world.log())
        return {"data": data, "likelihood": world.run}, "expected clicks"
    frames, lines = planted({"good": 1.0}, queries=300, documents=100)
    data = priorlab.collection_from_frames(frames["corpus"], lines.select(id="qid").unique())
    if kind == "own":
        return {"data": data, "likelihood": lines, "labels": own_parts.Stars()}, "self-labelled nDCG@10"
    better = lines.join(frames["corpus"], left_on="doc", right_on="id").with_columns(pl.col("score") + pl.col("good"))
    teacher = {"type": "teacher", "likelihood": better.drop("good")}
    return {"data": data, "likelihood": lines, "labels": teacher}, "model-labelled nDCG@10"


@pytest.mark.parametrize("kind", ["own", "teacher", "clicks"])
def test_every_command_works_without_judgments(kind, train, cli, tmp_path):
    settings, metric = without_judgments(kind)
    run = train(**settings, priors=["offset"])
    results = run.evaluate()
    assert run.weights["offset"] > 0 and results.comparison.differences["posterior"][metric].low > 0
    assert "no labels" not in str(results) and ("not relevance" in results.verdict) == (kind != "clicks")

    curve = priorlab.ablate(run).tables["curve-offset"].rows
    at_zero = next(row[metric] for row in curve if "oracle" in row["split"])
    assert at_zero == pytest.approx(results.means["likelihood"][metric], rel=1e-5)
    compared = priorlab.compare([run]).means
    assert compared[str(run.folder)][metric] == pytest.approx(results.means["posterior"][metric], rel=1e-5)
    for command in ("evaluate", "audit", "report"):
        assert cli(command, run.folder)[0] == 0
    priorlab.export(run, "bundle", tmp_path / "bundle")
    assert dict(Reranker.load(tmp_path / "bundle").rerank({"d1": 0.0}))["d1"] != 0


@pytest.mark.parametrize("kind", ["own", "teacher", "clicks"])
def test_a_trainer_tests_and_predicts_as_evaluate_does(kind, tmp_path):
    settings, metric = without_judgments(kind)
    data, heads = priorlab.CandidateDataModule(**settings), priorlab.PriorModule(["offset"])
    L.Trainer(max_epochs=2, **QUIET).fit(heads, data)
    weights, trainer = priorlab.WeightModule(heads.priors), L.Trainer(max_epochs=1, **QUIET)
    trainer.fit(weights, data)
    results = weights.save_run(tmp_path / "run").evaluate()
    tested = trainer.test(weights, data, verbose=False)[0]
    tolerance = 0.01 if "clicks" in metric else 1e-5  # the model of clicks also reads the ranking in `evaluate`
    assert tested[f"test/{metric}"] == pytest.approx(results.means["posterior"][metric], rel=tolerance)
    assert set(pl.concat(trainer.predict(weights, data))["query"]) == set(results.queries.ids)


def test_both_ways_in_fit_clicks_with_the_same_loss(train):
    settings, _ = without_judgments("clicks")
    heads = priorlab.PriorModule(["offset"])
    L.Trainer(max_epochs=1, **QUIET).fit(heads, priorlab.CandidateDataModule(**settings))
    by_default, plain = (train(**settings, training=own).priors["offset"] for own in ({}, {"focus": 0}))
    assert heads.objective.focus == 0 and by_default.fingerprint == plain.fingerprint


def test_a_run_on_clicks_is_compared_on_judgments_from_outside(train):
    world = World.of(2)
    run = train(**without_judgments("clicks")[0])
    qrels = world.run.with_columns(grade=(world.attraction.ravel() > 0.5).astype(int)).drop("score")
    compared = priorlab.compare(qrels, [run], ["nDCG@10"]).means
    as_files = priorlab.compare(qrels, {"old": world.run, "new": run.rerank(world.run)}, ["nDCG@10"]).means
    assert [own["nDCG@10"] for own in compared.values()] == pytest.approx([own["nDCG@10"] for own in as_files.values()])


def test_own_labels_are_measured_on_judgments_where_there_are_any(train):
    frames, lines = planted({"good": 1.0}, queries=300)
    data = priorlab.collection_from_frames(**frames)
    run = train(data, likelihood=lines, labels=own_parts.Stars(), priors=raw_fields("good"))
    assert "nDCG@10" in run.evaluate().means["posterior"] and "own labels" not in run.evaluate().caveat
