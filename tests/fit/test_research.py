import lightning
import numpy as np
import polars as pl
import pytest
import torch
from lightning.pytorch.callbacks import LearningRateMonitor
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.tuner import Tuner

import priorlab
from priorlab import CandidateDataModule, Context, PriorModule, WeightModule
from priorlab.priors import QualT5
from tests.fit.research_parts import Words
from tests.support import planted, raw_fields, tiny_t5


def stock(**options):
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False, "accelerator": "cpu"}
    return lightning.Trainer(**quiet | options)


class Batches(lightning.Callback):
    def __init__(self):
        self.met = []

    def on_train_batch_start(self, trainer, module, batch, number):
        self.met.append(batch.columns.sum().item())


def test_a_vocabulary_survives_every_way_of_saving_and_the_run_says_how_it_was_trained(tmp_path):
    frames, ranker = planted({}, queries=60, documents=200)
    frames["corpus"] = frames["corpus"].with_columns(text=pl.col("id") + " and so on")
    source, rows = priorlab.collection_from_frames(**frames), np.arange(200)
    module, trainer = PriorModule({"words": Words()}, loss="pairwise"), stock(max_epochs=2)
    trainer.fit(module, CandidateDataModule(source, ranker))
    trainer.save_checkpoint(tmp_path / "priors.ckpt")
    expected = module.priors["words"].scores(rows, Context.single().repeated(200))
    assert expected.any()

    loaded = PriorModule.load_from_checkpoint(tmp_path / "priors.ckpt", weights_only=True)
    weights = WeightModule(loaded.priors, fixed={"words": 1})
    stock(max_epochs=1).fit(weights, CandidateDataModule(source, ranker))
    run = weights.save_run(tmp_path / "run")
    for prior in (loaded.priors["words"], run.priors["words"]):
        np.testing.assert_array_equal(prior.scores(rows, Context.single().repeated(200)), expected)
    assert (run.config.training.loss, run.config.training.epochs) == ("pairwise", 2)


def test_a_stage_that_reads_a_prior_finds_none_in_the_baseline(small, train):
    plain = train(small, priors=["trust"]).evaluate().means["likelihood"]
    run = train(small, priors=["trust"], stages={"fuse": False, "mine": "tests.fit.research_parts:AddsTrust"})
    means = run.evaluate().means
    assert means["likelihood"] == plain and means["posterior"]["nDCG@10"] > plain["nDCG@10"]


def test_ablate_claims_no_pruning_where_every_weight_is_0(small, train):
    findings = priorlab.ablate(train(small, priors=["trust"], stages={"fuse": {"weights": {"trust": 0}}}))
    assert "pruning" not in findings.tables and not any("equivalent" in own for own in findings.sentences)


def test_gamma_is_on_the_run_files_own_scores(train):
    frames, ranker = planted({"stars": 1}, queries=200, documents=300)
    data, ranker = priorlab.collection_from_frames(**frames), ranker.with_columns(pl.col("score").exp())
    run = train(data, likelihood=ranker, priors=raw_fields("stars"), stages={"fuse": {"curve": "log"}})
    curve = priorlab.ablate(run, prior="stars", gamma=True, span=(0, 2), points=2).tables["curve-stars-by-gamma"]
    papers = train(data, likelihood=ranker, priors=raw_fields("stars"), stages={"fuse": {"gamma": 2}})
    assert curve.rows[-1]["nDCG@10"] == pytest.approx(papers.evaluate().means["posterior"]["nDCG@10"])


def test_compare_tests_each_run_against_its_own_likelihood(small, small_run, train, tmp_path):
    other = train(small, likelihood={"type": "bm25", "k1": 9, "b": 0})
    table = priorlab.compare({"first": small_run, "second": other}, metrics=["nDCG@10"])
    assert table.blocks == {
        "likelihood (bm25, k1=1.2, b=0.75)": ["first"],
        "likelihood (bm25, k1=9.0, b=0.0)": ["second"],
    }
    own = other.evaluate().comparison.differences["posterior"]["nDCG@10"]
    assert table.differences["second"]["nDCG@10"].mean == pytest.approx(own.mean)
    assert table.to_latex().count(r"\textbf") == table.to_latex().count(r"\midrule") == 2
    table.plot(tmp_path / "gains.svg")
    assert "gain in nDCG@10" in (tmp_path / "gains.svg").read_text()


def test_lr_find_and_overfit_batches_are_heeded(small, tmp_path):
    module, data = PriorModule(["trust"]), CandidateDataModule(small)
    trainer = stock(max_epochs=1, default_root_dir=tmp_path)
    found = Tuner(trainer).lr_find(module, datamodule=data, num_training=20, early_stop_threshold=None).suggestion()
    trainer.fit(module, data)
    assert trainer.optimizers[0].param_groups[-1]["initial_lr"] == found

    batches = Batches()
    stock(max_epochs=3, overfit_batches=2, callbacks=[batches]).fit(PriorModule(["trust"]), data)
    assert batches.met == batches.met[:2] * 3


def test_a_text_prior_trains_by_step_with_workers_and_resumes_exactly(small, tmp_path):
    model = tiny_t5(tmp_path / "t5")

    def fit(workers, stop_at=None, resume=None):
        torch.manual_seed(0)
        module = PriorModule({"quality": QualT5(model, tune="lora", max_tokens=32)}, warmup_steps=2)
        data = CandidateDataModule(small, sample=4, batch_size=4, workers=workers, validation_queries=3)
        saving = lightning.pytorch.callbacks.ModelCheckpoint(tmp_path, "half", every_n_train_steps=stop_at or 99)
        logs = {"logger": CSVLogger(tmp_path, version=workers), "log_every_n_steps": 1, "enable_checkpointing": True}
        trainer = stock(max_steps=6, val_check_interval=3, callbacks=[saving, LearningRateMonitor()], **logs)
        trainer.fit(module, data, ckpt_path=resume)
        return torch.cat([own.flatten() for own in module.priors["quality"].parameters() if own.requires_grad])

    whole = fit(0, stop_at=4)
    logged = pl.read_csv(tmp_path / "lightning_logs/version_0/metrics.csv")
    names = ["train/step_loss", "train/gradient_norm", "train/queries_per_second", "val/likelihood/nDCG@10"]
    assert [logged[name].count() for name in names] == [6, 6, 6, 2]
    assert logged["lr-Adam/quality"].drop_nulls().to_numpy() / 3e-4 == pytest.approx([1 / 3, 2 / 3, 1, 0.75, 0.5, 0.25])
    saved = torch.load(tmp_path / "half.ckpt", weights_only=True)["state_dict"]
    assert all("lora_" in key for key in saved if key.startswith("prior_modules"))
    assert torch.equal(fit(1, resume=tmp_path / "half.ckpt"), whole)


def test_train_takes_a_budget_in_steps(small, train):
    batches = Batches()
    training = {"steps": 7, "steps_per_epoch": 3, "warmup_steps": 2}
    run = train(small, priors=["trust"], training=training, callbacks=[batches])
    assert len(batches.met) == 7 and run.weights["trust"] > 0


def test_a_sweep_agents_none_is_null(cli, tmp_path):
    assert cli("train", "--data", "demo", "--priors", "length", "--training.pool=None", "--out", tmp_path / "r")[0] == 0
