"""Killed, resumed and distributed training."""

import json
import os
import subprocess
from functools import partial

import pytest

import priorlab
from tests.support import ROOT, command, kill_when


def curves(folder):
    return [json.loads(line) for line in (folder / "curves.jsonl").read_text().splitlines()]


def test_a_killed_run_does_not_load_and_resumes_to_the_same_result(small, tmp_path, cli):
    settings = ["--data", small.folder, "--training.epochs", 12, "--training.patience", 12]
    out, whole = tmp_path / "run", tmp_path / "whole"
    kill_when(
        ["train", *settings, "--out", out],
        lambda: any(tmp_path.glob("run.unfinished/checkpoints/*/0/all/0.safetensors")),
    )
    assert len(curves(tmp_path / "run.unfinished")) < 12
    status, _, errors = cli("evaluate", out)
    assert status == 2 and "unfinished" in errors
    assert cli("train", *settings, "--seed", 5, "--out", out)[0] == 2
    assert "Resuming" in cli("train", *settings, "--out", out)[2]
    assert cli("train", *settings, "--out", whole)[0] == 0
    assert curves(out) == curves(whole)
    assert priorlab.load(out).weights == priorlab.load(whole).weights
    assert not (tmp_path / "run.unfinished").exists()


@pytest.mark.promise
def test_two_ddp_processes_give_the_single_process_figures(small, small_run, tmp_path):
    assert len(small_run.model.partition.dev.queries) % 2
    arguments = [
        "train",
        "--data",
        small.folder,
        "--training.epochs",
        3,
        "--training.devices",
        2,
        "--training.accelerator",
        "cpu",
    ]
    loopback = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    subprocess.run(command(*arguments, "--out", tmp_path / "run"), cwd=ROOT, env=loopback, check=True, timeout=300)
    for shared, alone in zip(curves(tmp_path / "run"), curves(small_run.folder), strict=True):
        assert shared["loss"] == pytest.approx(alone["loss"], abs=1e-4)
    assert priorlab.load(tmp_path / "run").weights == pytest.approx(small_run.weights, abs=0.01)


def test_early_stopping_keeps_the_best_epoch(train, small):
    train = partial(train, priors={"links": "tests.fit.own_parts:InLinks"})
    stopped = train(small, training={"epochs": 50, "patience": 2})
    scores = [epoch["nDCG@10"] for epoch in curves(stopped.folder)]
    assert len(scores) == scores.index(max(scores)) + 3 < 50
    best = len(scores) - scores[::-1].index(max(scores))
    assert train(small, training={"epochs": best, "patience": 50}).weights == stopped.weights
    assert train(small, training={"epochs": best, "patience": 50}, seed=1).weights != stopped.weights
