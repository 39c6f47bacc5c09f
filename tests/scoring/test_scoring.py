import inspect
import ipaddress
import json
import pkgutil
import subprocess
import time

import numpy as np
import polars as pl
import psutil
import pytest
from npids import Lookup

import priorlab
from priorlab import PriorlabError, ScoreStore
from priorlab.data.ingest.demo import demo_parts
from priorlab.priors.text.qualt5 import QualT5
from priorlab.scoring import on_ray
from tests.support import ROOT, command, demo_frames, kill_when, tiny_t5


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny_t5(tmp_path_factory.mktemp("t5"))


@pytest.fixture(scope="module")
def large(model, tmp_path_factory):
    """Twelve parts' worth, and its store as one process writes it."""
    collection = priorlab.collection_from_frames(demo_parts(12_000, 5).corpus)
    return collection, priorlab.score(model, collection, out=tmp_path_factory.mktemp("store") / "whole")


def finished_parts(folder):
    return list(folder.glob("store.unfinished/parts/*/[!.]*.part"))


def test_only_new_or_edited_documents_are_scored_again(model, small, tmp_path, monkeypatch, train):
    first = priorlab.score(model, small, out=tmp_path / "store")
    corpus = demo_frames()["corpus"]
    assert first.ids.equals(corpus["id"]) and (first.scale, first.model["spec"]["model"]) == ("log-odds", model)
    np.testing.assert_allclose(first.scores, QualT5(model).score_texts(corpus["text"].to_list()), atol=0.02)
    edited = pl.concat([pl.DataFrame({"id": ["new", "d0"], "text": ["fresh", "edited"]}), corpus[2:]["id", "text"]])
    scored, score_texts = [], QualT5.score_texts
    monkeypatch.setattr(QualT5, "score_texts", lambda self, texts: scored.extend(texts) or score_texts(self, texts))
    second = priorlab.score(model, priorlab.collection_from_frames(edited), out=tmp_path / "store")
    assert scored == ["fresh", "edited"] and np.array_equal(second.scores[2:-1], first.scores[2:])
    assert isinstance(second.scores, np.memmap)
    with pytest.raises(PriorlabError, match="another model"):
        priorlab.score({"type": "qualt5", "model": model, "output": "log-probability"}, small, out=tmp_path / "store")
    prior = train(small, priors={"stored": {"path": tmp_path / "store"}}).priors["stored"]
    assert prior.scores(small.corpus.rows_of(pl.Series(["d2"])), priorlab.Context.single()) == first.scores[2]


def test_a_killed_job_does_not_load_and_resumes(model, large, tmp_path, cli):
    arguments = ["score", "--prior", model, "--data", large[0].folder, "--out", tmp_path / "store"]
    kill_when(arguments, lambda: finished_parts(tmp_path))
    with pytest.raises(PriorlabError, match="unfinished"):
        ScoreStore.open(tmp_path / "store")
    assert f"{1024 * len(finished_parts(tmp_path)):,} were already done" in cli(*arguments)[2]
    assert np.array_equal(ScoreStore.open(tmp_path / "store").scores, large[1].scores)


@pytest.mark.promise
def test_two_ray_workers_on_loopback_write_the_same_store_though_one_is_killed(model, large, tmp_path):
    arguments = ["score", "--prior", model, "--data", large[0].folder, "--workers", 2, "--out", tmp_path / "store"]
    driver = psutil.Popen(command(*arguments), cwd=ROOT, stderr=subprocess.DEVNULL)
    while not finished_parts(tmp_path):
        assert driver.poll() is None
        time.sleep(0.005)
    family = driver.children(recursive=True)
    workers = [process for process in family if "MapWorker" in " ".join(process.cmdline())]
    workers[0].kill()
    assert len(workers) == 2 and len(finished_parts(tmp_path)) < 12
    assert not any("dashboard.py" in " ".join(process.cmdline()) for process in family if process != workers[0])
    ours = {process.pid for process in [driver, *family]}
    hosts = {
        c.laddr.ip.removeprefix("::ffff:") for c in psutil.net_connections() if c.pid in ours and c.status == "LISTEN"
    }
    assert hosts and all(ipaddress.ip_address(host).is_loopback for host in hosts), hosts
    assert driver.wait(300) == 0
    store = ScoreStore.open(tmp_path / "store")
    assert store.ids.equals(large[1].ids)
    np.testing.assert_allclose(store.scores, large[1].scores, atol=1e-5)  # another number of threads rounds otherwise


def test_qualcache_out_and_in(small_run, tmp_path, cli):
    assert cli("score", small_run.folder, "--out", tmp_path / "store")[0] == 0
    store = ScoreStore.open(tmp_path / "store")
    for source in (small_run.folder, tmp_path / "store"):
        assert cli("export", source, "--to", "pyterrier", "--out", tmp_path / "cache", "--overwrite")[0] == 0
        assert np.array_equal(np.fromfile(tmp_path / "cache/quality.f4", "<f4"), store.scores)
    assert list(Lookup(str(tmp_path / "cache/docno.npids"))) == demo_frames()["corpus"]["id"].to_list()
    meta = {"type": "quality_score_cache", "format": "numpy", "package_hint": "pyterrier-quality", "count": 400}
    assert json.loads((tmp_path / "cache/pt_meta.json").read_text()) == meta
    back = priorlab.score(tmp_path / "cache", out=tmp_path / "back", scale="log-probability")
    assert back.ids.equals(store.ids) and np.array_equal(back.scores, store.scores) and back.scale == "log-probability"


def test_the_exported_table_is_what_the_posterior_adds(small_run, tmp_path):
    priorlab.export(small_run, "parquet", tmp_path / "prior.parquet", as_of="2022-01-01")
    hits = small_run.adjusted(as_of="2022-01-01").search("violin repair", 50, explain=True)
    joined = hits.join(pl.read_parquet(tmp_path / "prior.parquet"), left_on="doc", right_on="id")
    np.testing.assert_allclose(joined["score"], joined["likelihood"] + joined["prior"])


def test_the_private_names_of_ray_that_a_local_start_patches_are_still_used():
    import ray._private.node
    import ray._private.services

    for name, user in (
        (on_ray.API_SERVER, ray._private.node.Node.start_head_processes),
        (on_ray.CLUSTER_SWITCH, ray._private.services),
    ):
        pkgutil.resolve_name(name)
        assert name.rpartition(".")[2] in inspect.getsource(user)
