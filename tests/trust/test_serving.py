"""What is exported or re-ranked is the ranking that was measured, or nothing is written."""

import json
import resource
import signal
import threading
import time

import numpy as np
import polars as pl
import pytest

import priorlab
from priorlab import PriorlabError
from priorlab.serve import Reranker
from tests.support import QUICK, planted, ranking_of


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Its frames, its ranker's lines, best first, and a run whose prior is the price."""
    frames, lines = planted({"price": 1.5}, queries=400, documents=600)
    price, author = (40 * (0.3 * pl.col("price")).exp()).round(2), pl.int_range(pl.len()) % 90
    frames["corpus"] = frames["corpus"].with_columns(price=price, author=author, text="item " + pl.col("id"))
    lines = lines.sort("qid", "score", descending=True)
    priors = {"price": {"type": "field", "column": "price"}, "offset": {}, "trust": {}}
    stages = {"fuse": {"weights": {"offset": 0.01, "trust": 0.01}}}
    out = tmp_path_factory.mktemp("shop") / "run"
    data = priorlab.collection_from_frames(**frames)
    return frames, lines, priorlab.train(data=data, likelihood=lines, priors=priors, stages=stages, out=out, **QUICK)


@pytest.mark.parametrize("to", ["csv", "parquet"])
@pytest.mark.parametrize("through_store", [False, True])
def test_a_table_is_added_to_the_rankers_own_distances(shop, train, tmp_path, to, through_store):
    frames, lines, _ = shop
    distances = lines.select("qid", "doc", distance=10 - pl.col("score"))
    priors = {"price": {"type": "field", "column": "price"}, "length": {}}
    run = train(priorlab.collection_from_frames(**frames), likelihood=distances, priors=priors)
    if through_store:
        priorlab.score(run, out=tmp_path / "store")
    done = priorlab.export(tmp_path / "store" if through_store else run, to, tmp_path / f"prior.{to}")
    table = getattr(pl, f"read_{to}")(tmp_path / f"prior.{to}")
    served = (
        distances.filter(qid="q3").join(table, left_on="doc", right_on="id").sort(pl.col("distance") + pl.col("prior"))
    )
    assert served["doc"].to_list() == ranking_of(run)["q3"] and "smallest sum first" in done.instructions()[0]


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize(
    ("score", "cause"), [(-pl.col("score"), "other way"), (pl.col("score") / 100, "vary 0.01 times")]
)
def test_rerank_refuses_another_rankers_scores(shop, score, cause, known):
    _, lines, run = shop
    lines = lines if known else lines.with_columns(qid="new " + pl.col("qid"))
    assert len(run.rerank(lines)) == len(lines)
    with pytest.raises(PriorlabError, match=f"{cause}.*--accept-changes"):
        run.rerank(lines.with_columns(score=score))
    assert len(run.rerank(lines.with_columns(score=score), accept_changes=True)) == len(lines)


@pytest.mark.parametrize("depth", [3, 10, 100])
def test_rerank_takes_shallower_lists_and_tells_negated_ones_in_any_order(small_run, depth):
    hits = small_run.search(small_run.collection.queries.texts, 400, explain=True)
    lines = hits.select(qid="new" + pl.col("query").cast(str), doc="doc", score="likelihood")
    lines = lines.sort("score", descending=True).group_by("qid").head(depth).sample(fraction=1, shuffle=True, seed=0)
    assert len(small_run.rerank(lines)) == len(lines)
    with pytest.raises(PriorlabError, match="other way"):
        small_run.rerank(lines.with_columns(score=-pl.col("score")))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda corpus: corpus.with_columns(pl.col("price") * 100), "other units"),
        (lambda corpus: corpus.with_columns(id="sku-" + pl.col("id")), "ids have changed"),
        (lambda corpus: corpus.tail(60), "540 of the run's 600 documents"),
    ],
)
def test_an_export_of_a_changed_corpus_leaves_the_good_one(shop, tmp_path, cli, change, cause):
    frames, _, run = shop
    export = ("export", run.folder, "--to", "bundle", "--out", tmp_path / "bundle", "--overwrite")
    cli(*export)
    good = (tmp_path / "bundle/bundle.json").read_bytes()
    change(frames["corpus"]).write_csv(tmp_path / "new.csv")
    status, _, errors = cli(*export, "--corpus", tmp_path / "new.csv")
    assert status == 2 and cause in errors and (tmp_path / "bundle/bundle.json").read_bytes() == good
    assert cli(*export, "--corpus", tmp_path / "new.csv", "--accept-changes")[0] == 0


def test_three_new_documents_raise_no_alarm_and_hide_no_old_one(shop, caplog):
    _, lines, run = shop
    new = [{"id": f"new{n}", "text": f"novel {n}", "price": 41.5, "author": 90_000 + n} for n in range(3)]
    listed = pl.concat([lines, pl.DataFrame({"qid": "q3", "doc": ["new0", "new1"], "score": -9.0})])
    with pytest.raises(priorlab.PriorlabError, match="give new documents with --add"):
        priorlab.load(run.folder, priorlab.collection_from_frames(new)).rerank(listed)
    ranked = priorlab.load(run.folder, add=priorlab.collection_from_frames(new)).rerank(listed)
    assert "not like" not in caplog.text and "not in the corpus" not in caplog.text
    assert ranked.filter(query="q3")["doc"].to_list()[:30] == ranking_of(run)["q3"]


def test_an_engine_with_other_scores_is_refused_before_it_is_reached(small_run, train, small, tmp_path):
    with pytest.raises(PriorlabError, match=r"not those of PostgreSQL's.*--same-scores true"):
        priorlab.export(small_run, "postgres", url="host=/nowhere")
    hybrid = {"type": "hybrid", "parts": {"a": "bm25", "b": {"type": "bm25", "b": 0}}}
    run = train(small, likelihood=hybrid, priors=["trust"], stages={"fuse": {"curve": "identity"}})
    with pytest.raises(PriorlabError, match="not those of OpenSearch's"):
        priorlab.export(run, "opensearch", tmp_path / "bulk")
    assert not (tmp_path / "bulk").exists()


@pytest.mark.parametrize("to", ["csv", "parquet", "pyterrier", "opensearch", "bundle"])
@pytest.mark.parametrize("config", ["cutoff", "exposure"])
def test_stages_that_a_target_cannot_carry_are_refused(small_run, train, tmp_path, cli, to, config):
    run = train(from_run=small_run, config=config)
    export = ("export", run.folder, "--to", to, "--out", tmp_path / f"out.{to}")
    status, _, errors = cli(*export)
    assert status == 2 and config in errors and "--skip-stages" in errors
    assert cli(*export, "--skip-stages")[0] == 0


def test_a_table_marks_the_pruned(small_run, train, tmp_path):
    run = train(from_run=small_run, stages={"prune": {"prior": "trust", "share": 0.25}, "retrieve": {}})
    priorlab.export(run, "csv", tmp_path / "prior.csv")
    table = pl.read_csv(tmp_path / "prior.csv")
    assert len(table) == 400 and 90 <= table["pruned"].sum() <= 100
    assert (table["pruned"] == (table["prior"] == -np.inf)).all()
    with pytest.raises(PriorlabError, match="cannot carry these stages: prune"):
        priorlab.export(run, "pyterrier", tmp_path / "cache")


def test_csv_never_changes_an_id(tmp_path):
    (tmp_path / "scores.csv").write_text("id,score\n@angular/core,1\nreact,2\n")
    priorlab.score(tmp_path / "scores.csv", out=tmp_path / "store")
    with pytest.raises(PriorlabError, match=r"--to parquet.*--verbatim true"):
        priorlab.export(tmp_path / "store", "csv", tmp_path / "out.csv")
    priorlab.export(tmp_path / "store", {"type": "csv", "verbatim": True}, tmp_path / "out.csv")
    assert pl.read_csv(tmp_path / "out.csv")["id"].to_list() == ["@angular/core", "react"]


def test_every_setting_of_an_export_takes_effect_or_is_refused(small_run, tmp_path):
    priorlab.export(small_run, {"type": "opensearch"}, tmp_path / "bulk", field="mine")
    assert "mine" in json.loads((tmp_path / "bulk/mapping.json").read_text())["properties"]
    with pytest.raises(PriorlabError, match="field: unknown key"):
        priorlab.export(small_run, "csv", tmp_path / "prior.csv", field="mine")


@pytest.mark.parametrize("to", ["bundle", "pyterrier", "parquet", "csv", "opensearch"])
def test_an_export_whose_last_write_fails_leaves_the_good_one(small_run, tmp_path, to):
    out = tmp_path / "home" / f"out.{to}"
    priorlab.export(small_run, to, out)

    def contents():
        return {path: path.read_bytes() for path in out.parent.rglob("[!.]*") if path.is_file()}

    good, limits = contents(), resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    try:
        for content in good.values():
            resource.setrlimit(resource.RLIMIT_FSIZE, (len(content) - 3, limits[1]))
            with pytest.raises(Exception, match="too large"):
                priorlab.export(small_run, to, out, overwrite=True)
            assert contents() == good
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert to != "bundle" or Reranker.load(out).rerank([("d1", 1.0)])


class Slow(priorlab.Exporter):
    def write_store(self, store, out):
        time.sleep(0.5)
        out.write_text("done")
        return priorlab.Export(1, 1)


def test_of_two_exports_to_one_new_place_only_one_succeeds(small_run, tmp_path):
    outcomes = []

    def export():
        try:
            outcomes.append(priorlab.export(small_run, Slow(), tmp_path / "out"))
        except PriorlabError as error:
            outcomes.append(error)

    threads = [threading.Thread(target=export) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(type(outcome).__name__ for outcome in outcomes) == ["Export", "PriorlabError"]


def test_a_second_ablation_keeps_the_first_ones_curves(small, train, cli):
    run = train(small, priors=["trust", "freshness"])
    cli("ablate", run.folder, "--plots", "png")
    first = (run.folder / "tables/test/curve-trust.csv").read_text()
    cli("ablate", run.folder, "--prior", "trust", "--gamma")
    assert (run.folder / "tables/test/curve-trust.csv").read_text() == first
    page = (run.folder / "report.html").read_text()
    assert all(title in page for title in ("freshness: nDCG@10 along λ", "trust: nDCG@10 along λ", "along γ"))
    stems = [{path.stem for path in run.folder.glob(f"plots/test/*.{kind}")} for kind in ("png", "svg")]
    assert stems[0] == stems[1]
