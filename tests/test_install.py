"""Installs in new environments, away from the checkout. The git one takes what is committed."""

import json
import subprocess
import sys

import pytest

from tests.support import ROOT


@pytest.mark.parametrize(
    "way", [pytest.param("wheel", marks=pytest.mark.promise), pytest.param("git", marks=pytest.mark.slow)]
)
def test_an_install_runs_the_demo_and_the_main_job(way, tmp_path, real_data):
    def run(*words, check=True):
        return subprocess.run(list(map(str, words)), cwd=tmp_path, check=check, capture_output=True, text=True)

    source = f"git+{ROOT.as_uri()}"
    if way == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT)
        source = next(tmp_path.glob("*.whl"))
    run(sys.executable, "-m", "venv", "env")
    run("env/bin/pip", "install", "-q", "--no-compile", "-c", ROOT / "constraints.txt", source)
    run("env/bin/priorlab", "train", "--data", "demo", "--config", "calibrate", "--out", "demo")
    run("env/bin/priorlab", "report", "demo")
    run("env/bin/priorlab", "train", "--data", real_data / "travel-duplicates", "--out", "travel")
    run("env/bin/priorlab", "evaluate", "travel")
    assert json.loads((tmp_path / "travel/eval/test/results.json").read_text())["posterior"]["nDCG@10"] > 0.325
    refused = run("env/bin/priorlab", "train", "--data", "demo", "--likelihood", "dense", "--out", "dense", check=False)
    assert refused.returncode == 2 and "pip install '.[faiss-cpu]'" in refused.stderr
