"""GPUs and SLURM, as far as a machine without them can show."""

import json
import math
import os
import shutil
import subprocess

import pytest
import torch

import priorlab
from priorlab.fit.trainer import _hardware
from priorlab.priors import QualT5
from priorlab.scoring.on_ray import gpu_share
from priorlab.settings.sections import Training
from tests.support import MINILM, ROOT, command, demo_frames, tiny_t5, write_folder

JOB = {"SLURM_NTASKS": "4", "SLURM_JOB_ID": "7", "SLURM_JOB_NAME": "mine", "SLURM_PROCID": "0", "SLURM_LOCALID": "0"}


def test_a_batch_script_of_four_tasks_trains(small, train, monkeypatch):
    expected = train(small, priors=["length"], test_split="test", training={"epochs": 1}).weights
    for name, value in JOB.items():
        monkeypatch.setenv(name, value)
    assert train(small, priors=["length"], test_split="test", training={"epochs": 1}).weights == expected


@pytest.mark.promise
def test_the_tasks_of_one_srun_write_one_run(tmp_path):
    folder = write_folder(tmp_path / "data", demo_frames())
    words = command("train", "--data", folder, "--priors", "length", "--training.epochs", 1, "--out", tmp_path / "run")
    step = os.environ | JOB | {"SLURM_NTASKS": "2", "SLURM_STEP_ID": "0"}
    tasks = [
        subprocess.Popen(words, cwd=ROOT, env=step | {"SLURM_PROCID": task, "SLURM_LOCALID": task}) for task in "01"
    ]
    assert [task.wait() for task in tasks] == [0, 0]
    assert list(priorlab.load(tmp_path / "run").weights) == ["length"]


@pytest.mark.skipif(torch.cuda.is_available(), reason="it needs a machine without a GPU")
def test_a_run_from_a_gpu_opens_on_a_cpu(small_run, tmp_path):
    folder = shutil.copytree(small_run.folder, tmp_path / "run")
    manifest = json.loads((folder / "run.json").read_text())
    manifest["config"]["likelihood"] = {"type": "dense", "model": MINILM, "device": "cuda:1"}
    (folder / "run.json").write_text(json.dumps(manifest))
    assert priorlab.load(folder).model.posterior.likelihood.device.type == "cpu"


def test_a_priors_gpu_reaches_the_trainer(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    options = _hardware(Training(), {"quality": QualT5(tune="full", device="cuda:1", precision="fp32")})
    assert (options["accelerator"], options["devices"]) == ("cuda", [1])


@pytest.mark.parametrize(("gpus", "workers"), [(2, 3), (3, 7), (1, 6), (4, 2)])
def test_rays_workers_pack_onto_whole_gpus(gpus, workers):
    assert gpus * math.floor(1 / gpu_share(gpus, workers)) >= workers


def test_a_saved_flan_t5_tells_older_transformers_that_its_head_is_its_own(tmp_path, small):
    from safetensors.numpy import load_file

    prior = QualT5(tiny_t5(tmp_path / "t5", tie_word_embeddings=False), precision="fp32")
    prior.bind(small.evidence)
    prior.save(tmp_path / "saved")
    assert json.loads((tmp_path / "saved/config.json").read_text())["tie_word_embeddings"] is False
    assert "lm_head.weight" in load_file(tmp_path / "saved/model.safetensors")
    assert priorlab.load_prior(tmp_path / "saved").score_texts(["a text"]) == pytest.approx(
        prior.score_texts(["a text"])
    )
