"""The public modules under a stock Trainer."""

import json
import os
import subprocess
import sys
from pathlib import Path

import lightning as L
import numpy as np
import polars as pl
import pytest
import torch
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger

import priorlab
from priorlab import CandidateDataModule, PriorlabError, PriorModule, WeightModule
from priorlab.priors import Embedding, Field, Freshness, Length, Offset, QualT5, Trust
from tests.fit import own_parts
from tests.support import ROOT, demo_frames, planted, tiny_t5

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:lightning")


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def stock(**options):
    return L.Trainer(**{"accelerator": "cpu", "enable_progress_bar": False, "logger": False} | options)


def tabular():
    return {"offset": Offset(), "freshness": Freshness(), "trust": Trust()}


def same_weights(first, second):
    ours, theirs = first.prior_modules.state_dict(), second.prior_modules.state_dict()
    return len(ours) > 0 and ours.keys() == theirs.keys() and all(torch.equal(ours[k], theirs[k]) for k in ours)


def lightning_script(source):
    """Priors, their best checkpoint, λ, the test figure and a saved run."""
    data = CandidateDataModule(source, likelihood="bm25")
    heads = PriorModule({"freshness": Freshness(), "trust": Trust()})
    best = ModelCheckpoint(monitor="val/nDCG@10", mode="max")
    stop = EarlyStopping("val/nDCG@10", mode="max")
    stock(max_epochs=12, logger=CSVLogger("logs"), callbacks=[best, stop]).fit(heads, data)
    heads = PriorModule.load_from_checkpoint(best.best_model_path, weights_only=True)
    logged = pl.read_csv("logs/lightning_logs/version_0/metrics.csv")["val/nDCG@10"].drop_nulls()
    assert len(logged) > 2  # the figures may all be equal: L-BFGS converges in its first epoch
    assert stock().validate(heads, data)[0]["val/nDCG@10"] == pytest.approx(logged.max(), abs=1e-9)

    weights = WeightModule(heads.priors)
    trainer = stock(max_epochs=1)
    trainer.fit(weights, data)
    tested = trainer.test(weights, data)[0]["test/nDCG@10"]
    weights.save_run("runs/mine")
    assert priorlab.load("runs/mine").evaluate().means["posterior"]["nDCG@10"] == pytest.approx(tested, abs=1e-12)
    return tested


def test_the_script_gives_a_run_that_every_command_takes(small, cli):
    assert lightning_script(small) > 0.5
    assert priorlab.load("runs/mine").config.training.epochs == 12
    for words in (["ablate", "--prior", "trust"], ["export", "--to", "parquet"], ["search", "violin"]):
        assert cli(words[0], "runs/mine", *words[1:])[0] == 0
    assert cli("train", "--from", "runs/mine", "--config", "calibrate", "--out", "calibrated")[0] == 0
    assert priorlab.load("calibrated").weights == priorlab.load("runs/mine").weights


def test_the_script_on_a_real_collection(real_data):
    assert lightning_script(real_data / "travel-duplicates") >= 0.32


def test_train_is_the_same_pieces(small, train):
    data, heads = CandidateDataModule(small), PriorModule(tabular())
    stock(max_epochs=1).fit(heads, data)
    weights = WeightModule(heads.priors)
    stock(max_epochs=1).fit(weights, data)
    assert train(small, priors=list(heads.priors), training={"epochs": 1}).weights == weights.weights


def test_a_custom_loss_and_callback(small):
    data, scores = CandidateDataModule(small), {}
    for loss in (own_parts.cross_entropy, own_parts.backwards, lambda *given: own_parts.cross_entropy(*given).mean()):
        recorder = own_parts.Recorder()
        trainer = stock(max_epochs=2, callbacks=[recorder, last := ModelCheckpoint(f"{len(scores)}")])
        trainer.fit(PriorModule(tabular(), loss=loss), data)
        scores[loss.__name__] = recorder.scores[-1]
        first, second = np.array_split(np.concatenate(recorder.batches), 2)
        assert not np.array_equal(first, second)  # each epoch has its own shuffle
    assert scores["backwards"] < 0.2 < 0.5 < scores["cross_entropy"] == pytest.approx(scores["<lambda>"], abs=0.01)
    loaded = PriorModule.load_from_checkpoint(last.best_model_path, weights_only=True)
    with pytest.raises(PriorlabError, match="top level"):
        stock(max_epochs=1).fit(loaded, data)


@pytest.mark.parametrize("when", [{"every_n_epochs": 1}, {"every_n_train_steps": 40}], ids=["epoch", "mid-epoch"])
def test_resuming_gives_the_uninterrupted_weights(small, when):
    whole, resumed = PriorModule(tabular()), PriorModule(tabular())
    stock(max_epochs=3, callbacks=[ModelCheckpoint("saved", save_top_k=-1, **when)]).fit(
        whole, CandidateDataModule(small, sample=8)
    )
    first = min(Path("saved").iterdir())
    stock(max_epochs=3).fit(resumed, CandidateDataModule(small, sample=8), ckpt_path=first, weights_only=True)
    assert same_weights(whole, resumed)
    assert not same_weights(whole, PriorModule.load_from_checkpoint(first, weights_only=True))
    assert CandidateDataModule.load_from_checkpoint(first, weights_only=True).settings.sample == 8


@pytest.mark.parametrize(
    "options",
    [{"precision": "bf16-mixed", "gradient_clip_val": 1.0}, {"accumulate_grad_batches": 2}],
    ids=["mixed-and-clipped", "accumulated"],
)
def test_trainer_options_suit_both_modules(small, options):
    data, heads = CandidateDataModule(small), PriorModule(tabular())
    stock(max_epochs=3, **options).fit(heads, data)
    weights, trainer = WeightModule(heads.priors), stock(max_epochs=1, **options)
    trainer.fit(weights, data)
    means = weights.save_run("run").evaluate().means
    assert trainer.test(weights, data)[0]["test/nDCG@10"] == pytest.approx(means["posterior"]["nDCG@10"], abs=1e-12)
    assert means["posterior"]["nDCG@10"] > means["likelihood"]["nDCG@10"] + 0.1


def test_a_weight_checkpoint_predicts_what_its_run_reranks(small, small_run):
    data, trainer = CandidateDataModule(small), stock(max_epochs=1)
    with pytest.raises(PriorlabError, match="not fitted"):
        trainer.test(WeightModule(small_run.priors), data)
    trainer.fit(WeightModule(small_run.priors), data)
    trainer.save_checkpoint("weights.ckpt")
    loaded = WeightModule.load_from_checkpoint("weights.ckpt", weights_only=True)
    assert loaded.weights == small_run.weights
    predicted = pl.concat(stock().predict(loaded, data))
    small_run.evaluate()
    assert predicted.equals(small_run.rerank(small_run.folder / "eval/test/likelihood.run"))


@pytest.mark.parametrize("kind", ["layer", "embedding", "lora"])
def test_a_checkpoint_brings_back_layers_that_prepare_made(small, kind):
    if kind == "lora":
        prior = QualT5(tiny_t5("t5"), tune="lora", precision="fp32", learning_rate=0.01)
    else:
        prior = own_parts.InLinks() if kind == "layer" else Embedding(precision="fp32")
    data = CandidateDataModule(small, depth=5, queries_per_epoch=16)
    heads, trainer = PriorModule({"mine": prior, "frozen": Length().requires_grad_(False)}), stock(max_epochs=1)
    trainer.fit(heads, data)
    trainer.save_checkpoint("heads.ckpt")
    loaded = PriorModule.load_from_checkpoint("heads.ckpt", weights_only=True)
    before, after = (pl.concat(stock().predict(module, data))["score"] for module in (heads, loaded))
    np.testing.assert_allclose(before, after, atol=1e-5)
    assert loaded.objective.trained == ["mine"] and same_weights(heads, loaded)


def test_a_single_split_holds_a_fold_out():
    frames = demo_frames()
    collection = priorlab.collection_from_frames(**frames | {"qrels": frames["qrels"].drop("split")})
    with pytest.raises(PriorlabError, match="fold"):
        stock().test(PriorModule(tabular()), CandidateDataModule(collection))
    partition = CandidateDataModule(collection, fold=2).partition
    ids = [part.queries.ids for part in (partition.train, partition.dev, partition.test)]
    assert len(ids[2]) == 41 and pl.concat(ids).n_unique() == len(pl.concat(ids)) == 205


def test_a_labels_weight_survives_the_listwise_loss():
    """Relevance owes nothing to `good`, and each query has one positive, so only the weights can favour it."""
    frames, lines = planted({"good": 0.0}, queries=2000)
    collection, rises = priorlab.collection_from_frames(**frames), {}
    for weight in (1, 5):
        heads = PriorModule({"good": Field("good")})
        stock(max_epochs=3).fit(heads, CandidateDataModule(collection, lines, labels=own_parts.Inflated(weight)))
        scores = heads.priors["good"].scores(np.arange(3000), priorlab.Context.single().repeated(3000))
        good = collection.corpus.numbers("good")
        rises[weight] = scores[good > 0.5].mean() - scores[good < -0.5].mean()
    assert abs(rises[1]) < 0.35 and rises[5] == pytest.approx(np.log(5), abs=0.35)
    with pytest.raises(PriorlabError, match="keyword `weights`"):
        heads = PriorModule({"good": Field("good")}, loss=own_parts.cross_entropy)
        stock(max_epochs=1).fit(heads, CandidateDataModule(collection, lines, labels=own_parts.Inflated(5)))


TWO_PROCESSES = """
import json, sys
import lightning as L
import priorlab

if __name__ == "__main__":
    options = {"accelerator": "cpu", "devices": 2, "strategy": sys.argv[2], "logger": False}
    data, heads = priorlab.CandidateDataModule(sys.argv[1]), priorlab.PriorModule(["offset", "freshness", "trust"])
    L.Trainer(max_epochs=2, **options).fit(heads, data)
    weights, trainer = priorlab.WeightModule(heads.priors), L.Trainer(max_epochs=1, **options)
    trainer.fit(weights, data)
    tested = trainer.test(weights, data)[0]
    if weights.save_run("run", data):
        json.dump(tested, open("tested.json", "w"))
"""


@pytest.mark.parametrize("strategy", ["ddp", pytest.param("ddp_spawn", marks=pytest.mark.slow)])
def test_two_processes_give_the_single_process_figures(small, tmp_path, strategy):
    (tmp_path / "script.py").write_text(TWO_PROCESSES)
    loopback = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "PYTHONPATH": str(ROOT)}
    subprocess.run([sys.executable, "script.py", small.folder, strategy], env=loopback, check=True, timeout=400)
    data, heads = CandidateDataModule(small), PriorModule(tabular())
    stock(max_epochs=2).fit(heads, data)
    weights = WeightModule(heads.priors)
    stock(max_epochs=1).fit(weights, data)
    run = priorlab.load("run")
    assert run.weights == pytest.approx(weights.weights, abs=0.01)
    tested = json.loads((tmp_path / "tested.json").read_text())["test/nDCG@10"]
    assert len(data.partition.test.queries) % 2 and tested == pytest.approx(
        run.evaluate().means["posterior"]["nDCG@10"]
    )
