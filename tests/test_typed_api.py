"""What editors, type checkers and `help` see."""

import importlib
import re
import subprocess
import sys

import pytest
from mypy import api

import priorlab
from priorlab.settings.config import Config
from priorlab.settings.keywords import TrainKeywords
from tests.support import ROOT

PACKAGES = ["priorlab", *(f"priorlab.{name}" for name in ("priors", "likelihoods", "labels", "posterior", "exporters"))]
WITHOUT_PYTERRIER = """
import pydoc, sys
sys.modules["pyterrier"] = None
import priorlab, priorlab.priors, priorlab.likelihoods
assert "torch" not in sys.modules
from priorlab import *
assert "CandidateDataModule" in pydoc.render_doc(priorlab)
try:
    as_transformer("any")
except PriorlabError as error:
    print(error)
"""


def test_mypy_flags_a_users_mistakes_and_knows_every_public_name(tmp_path, monkeypatch):
    mistakes = ['priorlab.train(out="x", sead=1)', 'priorlab.load("x").serach("a")', "priorlab.trian"]
    mistakes += ["priorlab.priors.Freshness(segmnts=3)", 'priorlab.CandidateDataModule("x", fold="one")']
    fine = ['priorlab.train(out="x", seed=1, priors=["trust"], from_run=priorlab.load("y")).search("a")']
    fine += [f"from {name} import {', '.join(importlib.import_module(name).__all__)}" for name in PACKAGES]
    (tmp_path / "mine.py").write_text("\n".join(["import priorlab", *mistakes, *fine]))
    monkeypatch.chdir(ROOT)
    report = api.run([str(tmp_path / "mine.py")])[0]
    assert re.findall(r"mine.py:(\d+): error", report) == ["2", "3", "4", "5", "6"], report


def test_the_keywords_are_the_configs_keys():
    assert TrainKeywords.__annotations__.keys() == Config.model_fields.keys()


@pytest.mark.parametrize("name", PACKAGES)
def test_every_public_name_loads(name):
    package = importlib.import_module(name)
    assert [getattr(package, own).__name__.rpartition(".")[2] for own in package.__all__] == package.__all__


def test_help_and_a_star_import_need_no_extra():
    done = subprocess.run([sys.executable, "-c", WITHOUT_PYTERRIER], capture_output=True, text=True)
    assert done.returncode == 0 and "'.[pyterrier]'" in done.stdout, done.stderr


def test_a_run_stands_for_its_folder_unless_it_is_adjusted(small_run, tmp_path):
    stores = [priorlab.score(run, out=tmp_path / name) for name, run in (("a", small_run), ("b", small_run.folder))]
    assert stores[0].scores.tolist() == stores[1].scores.tolist()
    idle = small_run.adjusted(dict.fromkeys(small_run.weights, 0))
    assert stores[0].scores.any() and not priorlab.score(idle, out=tmp_path / "c").scores.any()
    with pytest.raises(priorlab.PriorlabError, match="as it was saved"):
        priorlab.train(from_run=idle, out=tmp_path / "run")
