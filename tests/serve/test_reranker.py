import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

import priorlab
from priorlab import PriorlabError
from priorlab.serve import Reranker
from tests.support import ROOT, planted, raw_fields, topical


@pytest.fixture(scope="module")
def bundle(demo_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle") / "bundle"
    priorlab.export(demo_run, "bundle", folder)
    return folder


def agreement(run, folder, raw=lambda score: score):
    """The share of test queries whose top 10 is `evaluate`'s."""
    priorlab.export(run, "bundle", folder)
    reranker, results, ids = Reranker.load(folder), run.evaluate(), run.collection.corpus.ids.to_list()
    plain, fused = results.rankings.values()
    same = []
    for query, (text, time) in enumerate(zip(results.queries.texts, results.queries.context.times, strict=True)):
        hits = [
            (ids[row], raw(score))
            for row, score in zip(plain.rows[query], plain.scores[query], strict=True)
            if row >= 0
        ]
        top = reranker.rerank(hits, query=text, time=time if np.isfinite(time) else None)[:10]
        same.append([doc for doc, _ in top] == [ids[row] for row in fused.rows[query, :10] if row >= 0])
    assert not run.model.is_idle
    return np.mean(same)


def test_it_ranks_nfcorpus_as_evaluate_does(real_data, train, tmp_path):
    assert agreement(train(real_data / "nfcorpus", training={"epochs": 6}), tmp_path / "bundle") >= 0.99


def test_freshness_follows_the_requests_time(demo, train, tmp_path):
    assert agreement(train(demo, priors=["freshness", "length"]), tmp_path / "bundle") >= 0.99


def test_intent_follows_the_query(train, tmp_path):
    collection, ranker = topical()
    assert agreement(train(collection, priors=["intent"], likelihood=ranker), tmp_path / "bundle") == 1


@pytest.mark.parametrize("curve", ["log", "rank"])
def test_distances_go_through_the_runs_curve(train, tmp_path, curve):
    frames, ranker = planted({"stars": 1.0}, queries=300)
    distances = ranker.with_columns(score=-pl.col("score").exp())
    run = train(
        priorlab.collection_from_frames(**frames),
        likelihood=distances,
        priors=raw_fields("stars"),
        stages={"fuse": {"curve": curve}},
    )
    assert run.model.posterior.likelihood.lower_is_better
    assert agreement(run, tmp_path / "bundle", lambda score: -score) == 1


def test_unknown_documents_count_as_new_and_terms_sum_to_the_score(bundle, demo, capfd):
    reranker = Reranker.load(bundle)
    assert reranker.rerank([]) == reranker.explain({}) == []
    everything = reranker.explain([(doc, 1.0) for doc in demo.corpus.ids])
    assert all(hit.is_known and sum(hit.terms.values()) == pytest.approx(hit.score) for hit in everything)
    longest = max(demo.corpus.ids, key=len)
    unknown = reranker.explain({"new": 1.0, "": 1.0, 7: 1.0, f"{longest}0": 1.0, "é" * 500: 1.0})
    assert not any(hit.is_known for hit in unknown)
    means = pl.DataFrame([hit.terms for hit in everything]).mean().row(0, named=True)
    assert len({hit.score for hit in unknown}) == 1 and unknown[0].terms["length"] == pytest.approx(means["length"])
    assert unknown[0].terms["trust"] < means["trust"]  # it has no links yet
    assert capfd.readouterr() == ("", "")


def test_times_in_each_form_and_bad_requests(bundle):
    reranker, hits = Reranker.load(bundle), [("d1", 2.0), ("d1999", 1.0)]
    moment = datetime(2023, 8, 1, tzinfo=UTC)
    forms = [moment, moment.date(), moment.timestamp(), "2023-08-01", "2023-08-01T02:00+02:00"]
    assert all(reranker.rerank(hits, time=form) == reranker.rerank(hits, time=moment) for form in forms)
    assert reranker.rerank(hits, time=moment) != reranker.rerank(hits)
    for bad, settings, cause in [
        (hits, {"time": 1.7e12}, "milliseconds"),
        ([("d1", float("nan"))], {}, "not a finite number"),
        (["d1", "d22"], {}, "pair of an id and a score"),
    ]:
        with pytest.raises(PriorlabError, match=cause):
            reranker.rerank(bad, **settings)


def test_threads_share_one(bundle):
    reranker = Reranker.load(bundle)
    requests = [[(f"d{n}", n % 7) for n in range(start, start + 50)] for start in range(300)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(reranker.rerank, requests)) == [reranker.rerank(hits) for hits in requests]


def test_it_imports_only_numpy_and_holds_no_text(bundle, demo):
    script = f"""
import sys
before = set(sys.modules)
from priorlab.serve import Reranker
Reranker.load({str(bundle)!r}).rerank([("d1", 1.0)])
print(*sorted({{name.split(".")[0] for name in set(sys.modules) - before}} - sys.stdlib_module_names))
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split() == ["numpy", "priorlab"]
    text = demo.corpus.texts(np.array([0]))[0][:20].encode()
    assert not any(text in file.read_bytes() for file in bundle.iterdir())


def test_an_export_that_dies_leaves_the_old_bundle_serving(bundle, demo_run, tmp_path, monkeypatch):
    folder, hits = shutil.copytree(bundle, tmp_path / "bundle"), [("d1", 2.0), ("d2", 1.0)]
    serving = Reranker.load(folder)
    before, changed = serving.rerank(hits), demo_run.adjusted({"length": 0})
    with monkeypatch.context() as patch, pytest.raises(OSError, match="full"):
        patch.setattr("priorlab.exporters.bundle.write_manifest", lambda *_: (_ for _ in ()).throw(OSError("full")))
        priorlab.export(changed, "bundle", folder, overwrite=True)
    folder.rename(tmp_path / ".bundle.priorlab-previous")  # as a kill between the swap's two renames leaves it
    assert Reranker.load(folder).rerank(hits) == before
    priorlab.export(changed, "bundle", folder, overwrite=True)
    assert serving.rerank(hits) == before != Reranker.load(folder).rerank(hits)
    (folder / "keys.npy").write_bytes(b"")
    with pytest.raises(PriorlabError, match="not a whole bundle"):
        Reranker.load(folder)


def test_what_it_cannot_carry_is_refused_by_name(small_run, train, tmp_path):
    run = train(from_run=small_run, stages={"shorter": {"type": "truncate", "depth": 5}})
    with pytest.raises(PriorlabError, match="cannot carry these stages: shorter"):
        priorlab.export(run, "bundle", tmp_path / "bundle")
    assert priorlab.export(run, {"type": "bundle", "skip_stages": True}, tmp_path / "bundle").written == 400


def test_csv_holds_what_parquet_does_and_neither_takes_the_others_name(demo_run, cli, tmp_path):
    for kind in ("csv", "parquet"):
        assert cli("export", demo_run.folder, "--to", kind, "--out", tmp_path / f"x.{kind}")[0] == 0
    assert pl.read_csv(tmp_path / "x.csv").equals(pl.read_parquet(tmp_path / "x.parquet"))
    status, _, errors = cli("export", demo_run.folder, "--to", "parquet", "--out", tmp_path / "y.CSV")
    assert status == 2 and "--to csv" in errors and not (tmp_path / "y.CSV").exists()
    store = priorlab.ScoreStore(pl.Series(["+1", "-5"]), np.zeros(2), np.zeros(2, np.int64), {}, "unknown")
    priorlab.exporters.CsvExporter().write_store(store, tmp_path / "ids.csv")
    assert pl.read_csv(tmp_path / "ids.csv", infer_schema=False)["id"].to_list() == ["+1", "-5"]
