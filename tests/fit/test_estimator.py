"""One plan, one objective and two optimisers: a setting changes one thing."""

import json
import logging
import subprocess
import sys

import lightning as L
import numpy as np
import polars as pl
import pytest

import priorlab
from priorlab import CandidateDataModule, PriorlabError, PriorModule, WeightModule
from priorlab.fit.objective import Objective
from priorlab.runs.tracking import read_curves
from priorlab.settings.sections import Training
from tests.support import demo_frames, planted, raw_fields

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:lightning")
QUIET = {"accelerator": "cpu", "enable_progress_bar": False, "logger": False, "enable_checkpointing": False}
TABULAR = ["offset", "freshness", "trust"]


@pytest.fixture(scope="module")
def few():
    """40 training queries and no dev split."""
    frames = demo_frames()
    training = frames["qrels"].filter(split="train")["qid"].unique(maintain_order=True).head(40)
    frames["qrels"] = frames["qrels"].filter(pl.col("qid").is_in(training.implode()) | (pl.col("split") == "test"))
    return priorlab.collection_from_frames(**frames)


@pytest.fixture(scope="module")
def solved(few, tmp_path_factory):
    return priorlab.train(data=few, priors=TABULAR, out=tmp_path_factory.mktemp("runs") / "few")


def ndcg(run):
    return run.evaluate().means["posterior"]["nDCG@10"]


def plan_of(run):
    return json.loads((run.folder / "pipeline.json").read_text())["partition"]


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ({"training": {"patience": 5}}, "Adam, since training.patience needs steps"),
        ({"trainer": {"gradient_clip_val": 5.0}}, "Adam, since gradient_clip_val needs steps"),
    ],
)
def test_adam_is_named_keeps_the_folds_and_reaches_the_same_objective(few, solved, tmp_path, caplog, given, reason):
    with caplog.at_level(logging.INFO, "priorlab"):
        run = priorlab.train(data=few, priors=TABULAR, out=tmp_path / "run", **given)
    assert caplog.text.count(reason) == 1
    assert plan_of(run) == plan_of(solved) and len(plan_of(run)["folds"]) == 5
    reached, least = (read_curves(own.folder)[-1]["loss"] for own in (run, solved))
    assert reached == pytest.approx(least, abs=0.02) and run.weights == pytest.approx(solved.weights, abs=0.1)


def test_lbfgs_is_refused_where_it_would_ignore_a_setting(train, few):
    with pytest.raises(PriorlabError, match=r"training\.batch_size needs steps"):
        train(few, training={"optimizer": "lbfgs", "batch_size": 4})


def test_a_costly_prior_takes_two_folds_and_changes_no_other_prior(few, solved, tmp_path):
    priors = dict.fromkeys(TABULAR) | {"mine": "tests.fit.own_parts:InLinks"}
    stages = {"fuse": {"weights": {"mine": 0}}}
    run = priorlab.train(data=few, priors=priors, stages=stages, training={"epochs": 2}, out=tmp_path / "run")
    assert [len(prior.held_out) for prior in run.priors.values()] == [5, 5, 5, 2]
    assert all(run.priors[name].fingerprint == solved.priors[name].fingerprint for name in TABULAR)
    assert run.weights == pytest.approx(solved.weights | {"mine": 0}, abs=1e-3)


class Passing(PriorModule):
    def training_step(self, batch, batch_idx=0):
        self.last = super().training_step(batch, batch_idx)
        return self.last


def test_a_subclass_under_a_trainer_minimises_what_train_does(small, tmp_path):
    run = priorlab.train(data=small, priors=TABULAR, out=tmp_path / "run")
    module, data = Passing(TABULAR), CandidateDataModule(small)
    L.Trainer(max_epochs=4, **QUIET).fit(module, data)
    batch = data.data.training_batch(module.objective, data.settings)
    assert module.takes_one_batch and module.last.item() == pytest.approx(module.objective(batch).item(), abs=1e-4)
    np.testing.assert_allclose(module.priors["trust"].weights.detach(), run.priors["trust"].weights, atol=0.02)


def test_the_default_fit_imports_no_lightning(small, tmp_path):
    code = (
        "import priorlab, sys; priorlab.train(data=sys.argv[1], out=sys.argv[2]); sys.exit('lightning' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, small.folder, tmp_path / "run"], check=True)


def test_penalties_that_are_chosen_beat_the_first_ones(train):
    """Each document's worth is its own, and a category's is its members' mean: only a free table can find it."""
    frames, lines = planted({"reward": 2.0, "noise": 0.0}, queries=2400, documents=600, depth=10)
    shelf = (pl.col("reward").rank() // 3).cast(pl.Int32).cast(pl.String)
    frames["corpus"] = frames["corpus"].select(
        "id", "noise", shelf="shelf " + shelf, rough=pl.col("reward") + 2 * pl.col("noise")
    )
    collection, priors = priorlab.collection_from_frames(**frames), {"fields": {"without": ["noise"]}}
    chosen = train(collection, likelihood=lines, priors=priors)
    first = dict.fromkeys(["fields", "curves", "categories"], 1)
    unchosen = train(collection, likelihood=lines, priors=priors, training={"regularisation": first})
    assert ndcg(chosen) > ndcg(unchosen) + 0.03


def test_fields_of_noise_stay_near_0(train):
    noise = {f"noise{number}": 0.0 for number in range(28)}
    frames, lines = planted({"good": 1.0, "bad": -0.7} | noise, queries=600)
    collection = priorlab.collection_from_frames(**frames)
    among_noise = train(collection, likelihood=lines, priors={"fields": {}})
    alone = train(collection, likelihood=lines, priors={"fields": {"without": list(noise)}})
    effects = [{part.column: size for part, size in run.priors["fields"].by_effect()} for run in (among_noise, alone)]
    assert np.linalg.norm([effects[0][name] for name in noise]) < 0.15 * effects[0]["good"]
    assert effects[0]["bad"] / effects[0]["good"] == pytest.approx(effects[1]["bad"] / effects[1]["good"], abs=0.15)


def test_one_long_list_does_not_widen_the_others(train):
    frames, lines = planted({"good": 1.0}, queries=400, depth=20)
    everything = frames["corpus"].select(qid=pl.lit("q0"), doc="id")
    frames["qrels"] = pl.concat(
        [frames["qrels"].filter(pl.col("qid") != "q0"), everything.with_columns(grade=1, split=pl.lit("train"))]
    )
    lines = pl.concat([lines.filter(pl.col("qid") != "q0"), everything.with_columns(score=0.0)])
    data = CandidateDataModule(priorlab.collection_from_frames(**frames), lines).data
    priors = data.prepared({"offset": priorlab.priors.Offset()}).priors
    batch = data.training_batch(Objective(priors, Training()), Training())
    assert batch.rows.shape[1] < 100
    assert (batch.counts * batch.valid).sum(1).max() == pytest.approx(1000, rel=0.4)


def test_a_weight_module_over_frozen_priors_takes_every_dev_query(train, tmp_path):
    frames, lines = planted({"good": 1.0}, queries=120)
    frames["qrels"] = frames["qrels"].filter(pl.col("split") != "train")
    collection, splits = priorlab.collection_from_frames(**frames), {"dev_split": "dev", "test_split": "test"}
    weights = WeightModule(raw_fields("good"))
    L.Trainer(max_epochs=1, **QUIET).fit(weights, CandidateDataModule(collection, lines, **splits))
    run = train(collection, likelihood=lines, priors=raw_fields("good"), **splits)
    assert weights.weights == pytest.approx(run.weights) and run.weights["good"] > 0.5
    assert len(weights.save_run(tmp_path / "mine").model.partition.dev) == 60


def test_testing_on_other_data_does_not_change_what_a_run_was_fitted_on(small, demo, small_run, tmp_path):
    weights, trainer = WeightModule({"trust": small_run.priors["trust"]}), L.Trainer(max_epochs=1, **QUIET)
    trainer.fit(weights, CandidateDataModule(small))
    other = CandidateDataModule(demo)
    trainer.test(weights, other, verbose=False)
    assert weights.save_run(tmp_path / "mine").collection.fingerprint == small.fingerprint
    with pytest.raises(PriorlabError, match="fitted on other data"):
        weights.save_run(tmp_path / "other", other)
