"""Exit codes, damaged files, notices, code that comes with a run, and the terminal."""

import json
import logging
import os
import shutil
import signal
import sys

import pytest

import priorlab
from priorlab import PriorlabError
from priorlab.priors.length import Length
from priorlab.storage.cache import memoised
from tests.support import CROSS_ENCODER, demo_frames, ranking_of, write_folder

PAYLOAD = """
import pathlib
from priorlab.priors.length import Length

pathlib.Path(__file__).with_name("ran").touch()

class Mine(Length):
    pass
"""


class Terminating(priorlab.Prior):
    def __init__(self):
        super().__init__()
        self.length = Length()

    def features(self, rows, context):
        return self.corpus.words[rows] / 10

    def forward(self, words):
        os.kill(os.getpid(), signal.SIGTERM)
        return words * self.length.curve.rise


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


@pytest.fixture
def copied(small_run, tmp_path):
    return shutil.copytree(small_run.folder, tmp_path / "sent")


def test_sigterm_during_a_fit_is_no_success(train, small):
    with pytest.raises(SystemExit) as stopped:
        train(small, priors={"mine": Terminating()})
    assert stopped.value.code == 143


def test_a_truncated_cache_is_rebuilt_and_harms_no_run(train, tmp_path, monkeypatch):
    monkeypatch.setenv("PRIORLAB_CACHE", str(tmp_path / "cache"))
    data = write_folder(tmp_path / "data", demo_frames())
    run, texts = train(data), [str(number) for number in range(3000)]
    before = ranking_of(run)
    del run
    assert memoised("model", texts, lambda new: [text.encode() for text in new], "")[-1] == b"2999"
    for file in [file for file in (tmp_path / "cache").rglob("[!.]*") if file.is_file()]:
        os.truncate(file, file.stat().st_size // 2)
    assert ranking_of(priorlab.load(tmp_path / "run0")) == before == ranking_of(train(data))
    assert memoised("model", texts, lambda new: [text.encode() for text in new], "") == [t.encode() for t in texts]


@pytest.mark.parametrize(("key", "value"), [("coefficients", float("nan")), ("coefficients", None), ("spreads", 0)])
def test_a_damaged_weight_is_refused(copied, key, value):
    edit(copied / "pipeline.json", lambda state: state["posterior"]["fuse"]["fitted"][key].__setitem__(1, value))
    with pytest.raises(PriorlabError, match=r"pipeline\.json is damaged"):
        priorlab.load(copied)


def test_quiet_logging_erases_no_notice(train, caplog):
    frames = demo_frames()
    frames["qrels"][0, "doc"] = "ghost"
    with caplog.at_level(logging.CRITICAL, "priorlab"):
        run = train(priorlab.collection_from_frames(**frames), priors=["length"])
        run.evaluate()
    for name in ("run.json", "eval/test/results.json"):
        assert "1 judged documents are not in the corpus" in (run.folder / name).read_text()


@pytest.mark.parametrize("inside", [False, True], ids=["from-above", "from-inside"])
def test_code_inside_a_run_needs_consent(copied, cli, monkeypatch, inside):
    module = f"payload_{inside}"
    (copied / f"{module}.py").write_text(PAYLOAD)
    named = f"{module}:Mine" if inside else f"sent.{module}:Mine"
    edit(copied / "priors/length/prior.json", lambda prior: prior["spec"].update(type=named))
    monkeypatch.chdir(copied if inside else copied.parent)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for words in (
        ["evaluate", copied],
        ["train", "--from", copied, "--out", copied.parent / "new"],
        ["score", copied, "--prior", "length", "--out", copied.parent / "store"],
    ):
        status, _, errors = cli(*words)
        assert status == 2 and "--trust-code" in errors and not (copied / "ran").exists()
    assert cli("evaluate", copied, "--trust-code")[0] == 0 and (copied / "ran").exists()


def test_a_models_own_code_needs_consent_unless_it_is_the_users(train, small_run):
    rerank = {"likelihood": {"type": "cross_encoder", "model": CROSS_ENCODER, "trust_remote_code": True}, "depth": 2}
    run = train(from_run=small_run.folder, stages={"rerank": rerank})
    assert priorlab.load(run.folder).weights == small_run.weights  # that model is cached, and names no other code
    (run.folder / "model").mkdir()
    for model in ("someone/uncached-model", str(run.folder / "model")):
        changed = {"model": model, "revision": "0" * 40}
        edit(
            run.folder / "pipeline.json",
            lambda s, to=changed: s["posterior"]["rerank"]["spec"]["likelihood"].update(to),
        )
        with pytest.raises(PriorlabError, match="--trust-code"):
            priorlab.load(run.folder)


def test_control_characters_stay_text(cli, tmp_path):
    hostile = "a\x1b]0;title\x07\x9b2J"
    (tmp_path / "corpus.jsonl").write_text(f"{json.dumps({'id': hostile, 'text': hostile})}\n" * 2)
    errors = cli("inspect", "--corpus", tmp_path / "corpus.jsonl")[2]
    assert r"a\x1b]0;title\x07\x9b2J" in errors and errors.strip().isprintable()


def test_control_characters_stay_text_in_results(small_run, cli, tmp_path):
    corpus = demo_frames()["corpus"]
    corpus.with_columns(corpus["text"] + "\x1b[2J\x9b2J").write_ndjson(tmp_path / "corpus.jsonl")
    for form in ([], ["--json"]):
        shown = cli("search", small_run.folder, "violin\x1b[2J", "--corpus", tmp_path / "corpus.jsonl", *form)[1]
        assert "violin" in shown and shown.replace("\n", "").isprintable()
