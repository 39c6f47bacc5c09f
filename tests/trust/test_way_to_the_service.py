"""Nothing goes wrong in silence between a run and its service."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import priorlab
from priorlab import PriorlabError
from priorlab.likelihoods import OpenSearch, vector_index
from priorlab.serve import Reranker
from priorlab.storage.atomic import atomic_file
from tests.support import ROOT, command, planted, raw_fields, topical

BRIEF = ["--priors", "length"]


@pytest.fixture
def bundle(small_run, tmp_path):
    priorlab.export(small_run, "bundle", tmp_path / "bundle")
    return tmp_path / "bundle"


def test_a_run_with_an_export_in_it_is_replaced_only_as_the_user_says(small, cli, tmp_path):
    run = tmp_path / "run"
    again = ["train", "--data", small.folder, *BRIEF, "--out", run, "--overwrite"]
    assert cli(*again)[0] == cli("export", run, "--to", "bundle")[0] == cli("export", run, "--to", "csv")[0] == 0
    (run / "export/notes.txt").write_text("mine")
    status, _, errors = cli(*again)
    assert status == 2 and "'bundle', 'prior.csv', which may be in service" in errors
    assert cli(*again, "--old-exports", "keep")[0] == 0 and Reranker.load(run / "export/bundle")
    assert (run / "export/prior.csv").exists() and cli(*again)[0] == 2
    assert cli(*again, "--old-exports", "delete")[0] == 0
    assert [file.name for file in (run / "export").iterdir()] == ["notes.txt"]


def test_rerank_gives_an_intent_prior_the_words_of_new_queries_or_stops(train):
    collection, lines = topical()
    run = train(collection, likelihood=lines, priors=["intent"])
    hits = lines.filter(qid="q0").select("doc", "score")
    for text in ("topic3", "item topic3"):
        assert set(run.rerank(hits.with_columns(query=pl.lit(text)))["doc"][:3]) == {"d9", "d10", "d11"}
    with pytest.raises(PriorlabError, match="intent reads the query's words"):
        run.rerank(hits.with_columns(qid=pl.lit("new1")))


@pytest.mark.parametrize("damage", ["cut", "zeroed", "mixed", "key"])
def test_a_damaged_bundle_does_not_load(bundle, small_run, damage, tmp_path):
    fixed = (bundle / "fixed.npy").read_bytes()
    if damage == "mixed":
        priorlab.export(small_run.adjusted({"length": 3}), "bundle", tmp_path / "other")
        shutil.copy(tmp_path / "other/fixed.npy", bundle)
    elif damage == "key":
        about = json.loads((bundle / "bundle.json").read_text())
        (bundle / "bundle.json").write_text(json.dumps({key: own for key, own in about.items() if key != "factor"}))
    else:
        (bundle / "fixed.npy").write_bytes(fixed[:-800] + (bytes(800) if damage == "zeroed" else b""))
    with pytest.raises(PriorlabError, match="not a whole bundle"):
        Reranker.load(bundle)


def test_a_bundle_that_is_not_there_is_called_so(tmp_path):
    with pytest.raises(PriorlabError, match="no such folder"):
        Reranker.load(tmp_path / "absent")


def test_a_runs_run_file_that_is_cut_short_does_not_load(train, tmp_path):
    frames, lines = planted({"stars": 1}, queries=80)
    lines.write_csv(tmp_path / "hits.csv")
    run = train(priorlab.collection_from_frames(**frames), likelihood=tmp_path / "hits.csv", priors=raw_fields("stars"))
    lines.head(1000).write_csv(next(run.folder.glob("runs/*/hits.csv")))
    with pytest.raises(PriorlabError, match=r"hits\.csv is not as it was written"):
        priorlab.load(run.folder)


def test_a_reranker_takes_hits_as_applications_hold_them(train, tmp_path):
    corpus = [{"id": number, "text": "pot", "date": f"2024-01-{number:02}"} for number in range(1, 29)]
    run = train(priorlab.collection_from_frames(corpus), stages={"fuse": {"weights": {"freshness": 1}}})
    priorlab.export(run, "bundle", tmp_path / "bundle")
    reranker, strangers = Reranker.load(tmp_path / "bundle"), [(f"{number}-a", 1.0) for number in range(20)]
    with pytest.raises(PriorlabError, match="knows none of these 20 ids"):
        reranker.check_ids(strangers)
    with pytest.raises(PriorlabError, match="pair of an id and a score"):
        reranker.rerank(["51", "72"])
    moment = np.datetime64("2024-02-01T00:00")
    assert [doc for doc, _ in reranker.rerank(np.array([[9, 1.0], [27, 1.0]]), time=moment)] == [27, 9]
    assert len(reranker.rerank(strangers)) == 20 and reranker.count_known([*strangers, (3, 1.0)]) == 1
    known, new = reranker.explain([(27, 1.0), ("new", 0.9, "2024-01-27")], time=moment)
    assert known.terms["freshness"] == new.terms["freshness"] and not new.is_known


def test_an_export_leaves_the_working_directory_and_clears_a_killed_ones_draft(small_run, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, _, errors = cli("export", small_run.folder, "--to", "bundle", "--out", ".")
    assert status == 2 and "working directory" in errors
    (tmp_path / ".0123456789ab.bundle").mkdir()
    (tmp_path / ".0123456789ab.bundle/keys.npy").touch()
    priorlab.export(small_run, "bundle", "bundle")
    assert [path.name for path in tmp_path.iterdir()] == ["bundle"]


def test_weights_follow_the_umask_and_a_read_only_bundle_stays(small_run, bundle):
    modes = {file.stat().st_mode for name in ("*.safetensors", "run.json") for file in small_run.folder.rglob(name)}
    assert len(modes) == 1
    bundle.chmod(0o555)
    with pytest.raises(PriorlabError, match="is read-only"):
        priorlab.export(small_run, "bundle", bundle, overwrite=True)


def test_a_failed_write_names_its_file_and_its_cause(small_run, tmp_path):
    import resource

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    small_run.evaluate()
    arguments = command("export", small_run.folder, "--to", "parquet", "--out", tmp_path / "a.parquet")
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}  # or Python's own files would be cut short
    done = subprocess.run(arguments, capture_output=True, text=True, preexec_fn=limit, cwd=ROOT, env=environment)
    assert done.returncode == 2 and f"cannot write {tmp_path / 'a.parquet'}: File too large" in done.stderr


def test_a_kill_while_the_draft_is_marked_blocks_no_retry(small, cli, tmp_path):
    (tmp_path / "run.unfinished/checkpoints/abc").mkdir(parents=True)
    (tmp_path / "run.unfinished/checkpoints/abc/.0123456789ab.draft.json").write_text('{"for')
    assert cli("train", "--data", small.folder, *BRIEF, "--out", tmp_path / "run")[0] == 0


def test_the_cache_is_not_cleared_under_another_process(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("PRIORLAB_CACHE", str(tmp_path))
    script = "import priorlab; priorlab.load_collection('demo'); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        status, _, errors = cli("cache", "--clear")
        other.kill()
    assert status == 2 and "another priorlab process" in errors
    assert cli("cache", "--clear")[0] == 0


@pytest.mark.parametrize(
    "clause",
    [
        {"script_score": {"query": {"match_all": {}}, "script": {"inline": "{{query}}"}}},
        {"script": {"script": {"id": "{{query}}"}}},
        {"bool": {"must": [{"wrapper": {"query": "{{query}}"}}]}},
    ],
)
def test_a_query_never_runs_as_code(clause):
    with pytest.raises(PriorlabError, match="would run the user's text"):
        OpenSearch("http://127.0.0.1:9", "index", template=clause)
    assert OpenSearch("http://127.0.0.1:9", "index", template={"match": {"script": {"query": "{{query}}"}}})


def test_what_windows_needs(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda handle: os.write(handle, b""))  # which fails on a handle that only reads
    with atomic_file(tmp_path / "a") as draft:
        draft.write_text("a")
    assert (tmp_path / "a").read_text() == "a"
    assert not any(path.is_symlink() for path in (ROOT / "priorlab").rglob("*"))


def test_two_openmps_on_macos_are_refused_with_the_cure(tmp_path, monkeypatch):
    loaded = [{"user_api": "openmp", "filepath": f"/{name}/libomp.dylib"} for name in ("torch", "faiss")]
    monkeypatch.setattr(vector_index.threadpoolctl, "threadpool_info", lambda: loaded)
    monkeypatch.setattr(vector_index, "sys", type("macOS", (), {"platform": "darwin"}))
    with pytest.raises(PriorlabError, match="conda-forge"):
        vector_index.VectorIndex(tmp_path, np.zeros(1))
