"""`train` and `export` with a user's own objects."""

import numpy as np
import polars as pl
import pytest
import torch
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger

import priorlab
from priorlab import PriorlabError
from priorlab.priors import Freshness, Trust
from priorlab.runs.tracking import read_curves
from tests.fit import own_parts
from tests.support import demo_frames


def test_callbacks_a_logger_and_trainer_options(train, small, tmp_path):
    recorder, best = own_parts.Recorder(), ModelCheckpoint(tmp_path / "best", monitor="val/nDCG@10", mode="max")
    stop = EarlyStopping("val/nDCG@10", mode="max", min_delta=1, patience=1)
    options = {"max_epochs": 9, "limit_train_batches": 5}
    run = train(small, callbacks=[recorder, best, stop], logger=CSVLogger(tmp_path, "logs"), trainer=options)
    assert recorder.scores == [epoch["nDCG@10"] for epoch in read_curves(run.folder)]
    assert len(recorder.batches) == 10 and run.config.training.epochs == 9
    logged = pl.read_csv(tmp_path / "logs/version_0/metrics.csv")
    assert logged["val/nDCG@10"].drop_nulls().to_list() == recorder.scores
    assert logged["lambda/fuse/trust"].drop_nulls().to_list() == [run.weights["trust"]]
    loaded = priorlab.PriorModule.load_from_checkpoint(best.best_model_path, weights_only=True)
    assert torch.equal(loaded.priors["trust"].weights, run.priors["trust"].weights)


def test_each_fold_has_callbacks_of_its_own(train):
    frames = demo_frames()
    collection = priorlab.collection_from_frames(**frames | {"qrels": frames["qrels"].drop("split")})
    stop = EarlyStopping("val/nDCG@10", mode="max", min_delta=1, patience=1)
    run = train(collection, priors=["trust"], folds=2, callbacks=stop, training={"optimizer": "adam"})
    assert [len(read_curves(run.folder / folder)) for folder in (".", "folds/1", "folds/2")] == [2, 2, 2]


def test_a_loss_as_a_callable_or_by_name(train, small):
    given = train(small, priors=["trust"], loss=own_parts.cross_entropy)
    assert given.config.training.loss == "tests.fit.own_parts:cross_entropy"
    assert train(config=given.folder / "config.yaml").weights == given.weights
    assert train(small, priors=["trust"], loss=lambda *given: own_parts.backwards(*given)).weights == {"trust": 0}
    with pytest.raises(PriorlabError, match="one value a query"):
        train(small, priors=["trust"], loss=lambda logits, targets, valid: logits * targets)
    with pytest.raises(PriorlabError, match="cannot import"):
        train(small, loss="tests.fit.own_parts:absent")


def test_an_instance_keeps_the_weights_that_it_came_with(train, small, small_run):
    kept = train(small, priors={"offset": small_run.priors["offset"], "trust": Trust()})
    assert small_run.priors["offset"].offsets.values.any()
    assert torch.equal(kept.priors["offset"].offsets.values, small_run.priors["offset"].offsets.values)

    started = Freshness()
    started.curve.rise.data.fill_(-7.0)
    rise = train(small, priors=[started], training={"learning_rate": 1e-3}).priors["freshness"].curve.rise.item()
    assert 0 < abs(rise + 7) < 0.2 and started.curve.rise.item() == -7


def test_a_layer_made_in_prepare_is_trained_and_saved(train, small):
    run = train(small, priors={"mine": own_parts.InLinks()})
    untrained = train(small, priors={"mine": own_parts.InLinks()}, training={"learning_rate": 1e-9})
    assert (run.priors["mine"].layer.weight - untrained.priors["mine"].layer.weight).abs().max() > 0.2
    assert run.weights["mine"] > 0.3 and priorlab.load(run).search("violin").equals(run.search("violin"))
    assert train(from_run=run).weights == run.weights
    priorlab.check_prior(own_parts.InLinks(), small)


def test_what_prepare_finds_and_saving_loses_is_refused(train, small):
    with pytest.raises(priorlab.PriorlabError, match="must be a parameter or a buffer"):
        train(small, priors=[own_parts.Forgetful()])


def test_a_stage_keeps_its_typed_state(train, small_run):
    run = priorlab.load(train(from_run=small_run, stages={"short": own_parts.DeepEnough()}))
    fitted = run.model.posterior.stages["short"].fitted
    assert isinstance(fitted, own_parts.Depth) and len(run.search("violin repair", 50)) == fitted.depth < 10


def test_an_exporter_as_an_instance_or_by_name(small_run, tmp_path, cli):
    priorlab.export(small_run, "parquet", tmp_path / "prior.parquet")
    priorlab.export(small_run, own_parts.Lines(";"), tmp_path / "given")
    arguments = ["export", small_run.folder, "--to", "tests.fit.own_parts:Lines", "--separator", ";"]
    assert cli(*arguments, "--out", tmp_path / "named")[0] == 0
    for name in ("given", "named"):
        table = pl.read_csv(tmp_path / name, separator=";", has_header=False, new_columns=["id", "prior"])
        np.testing.assert_allclose(table["prior"], pl.read_parquet(tmp_path / "prior.parquet")["prior"])
    assert "did you mean 'parquet'" in cli("export", small_run.folder, "--to", "parket")[2]


class Unrepeated(priorlab.Prior):
    def features(self, rows, context):
        return np.unique(rows)[:1]


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        ({"priors": {"mine": Trust}}, r"give an instance, Trust\(\)"),
        ({"logger": CSVLogger}, "give an instance"),
        ({"loger": None}, "did you mean 'logger'"),
        ({"epochs": 2}, "is a setting of training"),
        ({"priors": Unrepeated()}, "must give an entry for each"),
    ],
)
def test_a_newcomers_slip_is_named(train, small, slip, message):
    with pytest.raises(PriorlabError, match=message):
        train(small, **slip)
