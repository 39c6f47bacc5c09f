"""The gain that will be served, and whether to ship it."""

import json
import subprocess

import numpy as np
import polars as pl
import pytest

import priorlab
from benchmarks.served import DAY, replayed
from priorlab import PriorlabError
from priorlab.exporters import bundle as bundle_module
from priorlab.serve import Reranker
from tests.support import demo_frames, planted, raw_fields, write_folder


@pytest.fixture(scope="module")
def timed_run(demo, tmp_path_factory):
    return priorlab.train(data=demo, out=tmp_path_factory.mktemp("runs") / "run")


def test_the_gain_by_hits_and_by_interval_is_what_a_reranker_gets(timed_run, tmp_path):
    results = timed_run.evaluate()
    by_hits, by_interval = (
        {next(iter(row.values())): row["nDCG@10"] for row in own.rows} for own in results.served.tables
    )
    for name, every in (("every month", 30 * DAY), ("once", 1e12)):
        assert by_interval[name] == pytest.approx(replayed(timed_run, results, 1000, every, tmp_path), abs=0.005)
    assert by_interval["once"] < by_interval["every day"] and by_hits[10] < by_hits[max(by_hits)]
    assert f"Assumes {max(by_hits):,} hits a query, and priors that are up to date." in results.verdict


def test_the_hits_that_keep_the_gain_are_printed_and_recorded(train, cli, tmp_path):
    frames, lines = planted({"stars": 2}, queries=600, depth=100)
    run = train(priorlab.collection_from_frames(**frames), likelihood=lines, priors=raw_fields("stars"))
    output = cli("export", run.folder, "--to", "bundle", "--out", tmp_path / "bundle")[1]
    reranker, results = Reranker.load(tmp_path / "bundle"), run.evaluate()
    assert f"For at least 90% of the gain, re-rank {reranker.needs['hits']} hits a query." in output
    for row in results.served.tables[0].rows:
        top = lines.sort("score", descending=True).group_by("qid").head(row["hits"])
        served = [
            (qid, *hit) for (qid,), own in top.group_by("qid") for hit in reranker.rerank(own["doc", "score"].rows())
        ]
        frame = pl.DataFrame(served, ["qid", "doc", "score"], orient="row")
        means = priorlab.compare(results.qrels.rename({"query": "qid"}), {"it": frame}).means["it"]
        assert row["nDCG@10"] == pytest.approx(means["nDCG@10"])
        assert (int(row["share of it"][:-1]) >= 90) == (row["hits"] >= reranker.needs["hits"])


def test_an_export_that_ranks_otherwise_replaces_nothing(timed_run, tmp_path, monkeypatch):
    priorlab.export(timed_run, "bundle", tmp_path / "bundle")
    before, real = (tmp_path / "bundle/bundle.json").read_bytes(), bundle_module._Contents.arrays
    monkeypatch.setattr(bundle_module._Contents, "arrays", lambda self: real(self) | {"fixed": -real(self)["fixed"]})
    with pytest.raises(PriorlabError, match="does not rank as the run does"):
        priorlab.export(timed_run, "bundle", tmp_path / "bundle", overwrite=True)
    assert (tmp_path / "bundle/bundle.json").read_bytes() == before


def test_added_documents_rank_as_in_a_full_export(train, cli, tmp_path):
    frames = demo_frames()
    whole = frames["corpus"].sort("date")
    run = train(priorlab.collection_from_frames(**frames | {"corpus": whole.head(340)}))
    for name, part in (("whole", whole), ("first", whole[340:370]), ("second", whole[370:])):
        part.write_csv(tmp_path / f"{name}.csv")
    export = ["export", run.folder, "--to", "bundle", "--overwrite", "--out"]
    assert cli(*export, tmp_path / "full", "--corpus", tmp_path / "whole.csv")[0] == 0
    assert cli(*export, tmp_path / "added", "--add", tmp_path / "first.csv", "--add", tmp_path / "second.csv")[0] == 0
    full, added = (Reranker.load(tmp_path / name).rerank(dict.fromkeys(whole["id"], 1.0)) for name in ("full", "added"))
    assert dict(added) == pytest.approx(dict(full))
    status, _, errors = cli(*export, tmp_path / "added", "--add", tmp_path / "second.csv")
    assert status == 2 and "30 documents of the bundle" in errors


def test_an_update_keeps_the_columns_that_it_lacks(tmp_path):
    pl.DataFrame({"id": ["a", "b"], "text": ["pot", "jar"], "price": [1, 2], "size": [3, 4]}).write_csv(
        tmp_path / "a.csv"
    )
    pl.DataFrame({"id": ["a"], "price": [5]}).write_csv(tmp_path / "b.csv")
    corpus = priorlab.load_collection(corpus=tmp_path / "a.csv", add=tmp_path / "b.csv").corpus
    assert corpus.texts(np.arange(2)) == ["pot", "jar"]
    assert (corpus.numbers("price").tolist(), corpus.numbers("size").tolist()) == ([5, 2], [3, 4])
    pl.DataFrame({"id": ["b", "c"], "title": ["Glass", "Tin"]}).write_csv(tmp_path / "c.csv")
    corpus = priorlab.load_collection(corpus=tmp_path / "a.csv", add=tmp_path / "c.csv").corpus
    assert corpus.texts(np.arange(3)) == ["pot", "Glass jar", "Tin"] and corpus.words.tolist() == [1, 2, 1]


def test_newer_files_that_say_nothing_new_change_no_figure(train, cli, tmp_path):
    frames = demo_frames()
    frames["links"] = frames["links"].drop("time")
    run = train(priorlab.collection_from_frames(**frames), priors=["trust"])
    judged = frames["qrels"].filter(split="test").join(frames["queries"].select(qid="id", query="text"), "qid")
    folder = write_folder(tmp_path, frames | {"judged": judged, "one": frames["corpus"].head(1).rename({"id": "key"})})
    expected = pytest.approx(run.evaluate().means["posterior"])
    assert run.on(links=folder / "links.csv").evaluate().means["posterior"] == expected
    assert run.on(add=folder / "one.csv", columns={"corpus": {"id": "key"}}).evaluate().means["posterior"] == expected
    newer = run.on(qrels=folder / "judged.csv")
    assert newer.collection.queries.table.equals(run.collection.queries.table)

    frames["corpus"].head(1).write_csv(folder / "one.csv")
    files = ["--corpus", folder / "corpus.csv", "--add", folder / "one.csv"]
    assert cli("export", run.folder, "--to", "csv", *files)[0] == cli("evaluate", run.folder, *files)[0] == 0


def test_a_worse_candidate_fails_and_the_report_opens_with_that(demo, timed_run, train, cli):
    worse = train(demo, priors=["freshness"])
    status, output, _ = cli("evaluate", worse.folder, "--baseline", timed_run.folder)
    assert status == 3 and "the new run is worse" in output
    assert cli("evaluate", worse.folder)[0] == cli("evaluate", timed_run.folder, "--baseline", worse.folder)[0] == 0
    assert "<h1>Fails against the run run" in priorlab.write_report(worse).read_text()


def test_criteria_set_the_exit_status(train, cli, tmp_path):
    frames, lines = planted({"stars": 2}, queries=600)
    by_ranker = (
        lines.sort("score", descending=True).unique("qid", keep="first").filter(pl.col("qid").str.ends_with("11"))
    )
    frames["qrels"] = frames["qrels"].update(by_ranker.select("qid", "doc"), on="qid")  # on which priors can only lose
    frames["queries"] = frames["qrels"].select(id="qid", is_brand=pl.col("qid").is_in(by_ranker["qid"].implode()))
    given = {"likelihood": lines, "priors": raw_fields("stars"), "criteria": {"least_gain": 0.05}}
    run = train(priorlab.collection_from_frames(**frames), **given)
    (tmp_path / "brands.txt").write_text("\n".join(by_ranker["qid"]))
    (tmp_path / "strict.yaml").write_text("criteria: {sets: {brands: {where: {is_brand: 1}}}}")
    assert cli("evaluate", run.folder)[0] == 0
    assert cli("evaluate", run.folder, "--criteria.least_gain", 0.9)[0] == 3
    assert "on brands" in cli("evaluate", run.folder, "--config", tmp_path / "strict.yaml")[1]
    named = ["evaluate", run.folder, "--criteria.sets.brands.queries", tmp_path / "brands.txt"]
    assert (cli(*named)[0], cli(*named, "--criteria.sets.brands.most_loss", 1)[0]) == (3, 0)
    assert cli("evaluate", run.folder, "--criteria.sets.none.where.is_brand", 7)[0] == 2


FAME = {"fame": {"type": "field", "column": "fame", "kind": "raw", "keep": True}}


@pytest.fixture(scope="module")
def films():
    """Each film has a better known part that shares its words, and most queries want that."""
    corpus, queries, qrels = [], [], []
    for number in range(150):
        corpus.append({"id": f"hit{number}", "title": f"Word{number} saga", "text": "Its sequel is due", "fame": 1})
        corpus.append({"id": f"sequel{number}", "title": f"Word{number} sequel", "text": "Of them", "fame": 0})
        queries.append({"id": f"q{number}", "text": f"word{number} film"})
        qrels.append({"qid": f"q{number}", "doc": f"hit{number}", "grade": 1, "split": ["dev", "test"][number % 2]})
    return priorlab.collection_from_frames(corpus, queries, qrels)


def test_an_exact_title_stays_first_and_known_items_show_what_that_saves(films, train, cli, tmp_path):
    kept = train(films, priors=FAME)
    free = train(films, priors=FAME, stages={"fuse": {"keep_titles": False}})
    assert [run.search("WORD7: sequel")["doc"][0] for run in (kept, free)] == ["sequel7", "hit7"]
    assert (
        "Worse" not in kept.evaluate().verdict and "Worse: searches for an unpopular title" in free.evaluate().verdict
    )
    bound = ["--criteria.most_known_item_loss", 0.05]
    assert (cli("evaluate", kept.folder, *bound)[0], cli("evaluate", free.folder, *bound)[0]) == (0, 3)
    assert "searches for a title" in priorlab.write_report(free).read_text()

    status, _, errors = cli("export", kept.folder, "--to", "csv")
    assert status == 2 and "fails its criteria" in errors
    assert train(films, priors=FAME, stages={"fuse": {"weights": kept.weights}}).model.posterior.keeps_titles

    priorlab.export(kept, "bundle", tmp_path / "bundle")
    hits = kept.search("word7 sequel", explain=True)
    served = Reranker.load(tmp_path / "bundle").rerank(hits["doc", "likelihood"].rows(), query="word7 sequel")
    assert dict(served) == pytest.approx(dict(hits["doc", "score"].rows())) and served[0][0] == "sequel7"


def test_exact_titles_are_not_kept_where_dev_loses_by_it(films, train):
    corpus = pl.DataFrame({"id": films.corpus.ids, "title": films.corpus.titles(np.arange(300))})
    corpus = corpus.with_columns(text=pl.lit("of them"), fame=films.corpus.field("fame"))
    exact = films.queries.table.select("id", pl.col("text").str.replace("film", "sequel"))
    collection = priorlab.collection_from_frames(corpus, exact, films.qrels.rename({"query": "qid"}))
    assert train(collection, priors=FAME).search("word7 sequel")["doc"][0] == "hit7"


def test_a_live_run_is_watched_on_newer_judgments(train, cli, tmp_path):
    frames, lines = planted({"stars": 2}, queries=600)
    is_old = pl.col("qid").str.slice(1).cast(int) < 400
    old = priorlab.collection_from_frames(frames["corpus"], qrels=frames["qrels"].filter(is_old))
    run = train(old, likelihood=lines.filter(is_old), priors=raw_fields("stars"))
    earlier = run.evaluate()
    frames["qrels"].filter(~is_old | (pl.col("split") == "dev")).drop("split").write_csv(tmp_path / "qrels.csv")
    lines.write_csv(tmp_path / "hits.csv")
    assert "--likelihood FILE" in cli("evaluate", run.folder, "--qrels", tmp_path / "qrels.csv")[2]
    status, output, _ = cli("evaluate", run.folder, "--qrels", tmp_path / "qrels.csv", "--run", tmp_path / "hits.csv")
    assert status == 0 and "200 queries fitted the run, and are left out" in output
    first, second = (json.loads(file.read_text()) for file in sorted(run.folder.glob("eval/*/results.json")))
    assert first["verdict"] == earlier.verdict and len(second["queries"]) == 200
    expected = priorlab.compare(
        frames["qrels"].filter(~is_old).drop("split"), {"it": run.rerank(lines.filter(~is_old))}
    )
    assert second["posterior"]["nDCG@10"] == pytest.approx(expected.means["it"]["nDCG@10"])


def test_a_run_and_its_report_say_what_they_were_made_from(small, train, tmp_path, monkeypatch):
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@a.example"]
    monkeypatch.chdir(tmp_path)
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-qm", "a", "--allow-empty"], check=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    page = priorlab.write_report(train(small, priors=["length"])).read_text()
    assert all(
        text in page for text in (f"git commit {commit}", f"data {small.fingerprint}", f"numpy {np.__version__}")
    )


def test_title_searches_are_measured_over_a_run_file(films, train, cli, tmp_path):
    titles = [{"id": f"t{number}", "text": f"Word{number} sequel"} for number in range(0, 150, 5)]
    asked = pl.concat([films.queries.table.select("id", "text"), pl.DataFrame(titles)])
    wanted = [
        {"qid": query["id"], "doc": f"sequel{query['id'][1:]}", "grade": 1.0, "split": "test"} for query in titles
    ]
    qrels = pl.concat([films.qrels.rename({"query": "qid"}), pl.DataFrame(wanted)], how="diagonal")
    corpus = pl.DataFrame({"id": films.corpus.ids, "title": films.corpus.titles(np.arange(300)), "text": "of them"})
    collection = priorlab.collection_from_frames(corpus.with_columns(fame=films.corpus.field("fame")), asked, qrels)
    lines = [
        {"qid": qid, "doc": f"{kind}{qid[1:]}", "score": score}
        for qid in asked["id"]
        for kind, score in (("sequel", 1.0), ("hit", 0.9))
    ]
    stages = {"fuse": {"keep_titles": False, "weights": {"fame": 500}}}
    pl.DataFrame(lines).write_csv(tmp_path / "hits.csv")
    likelihood = {"type": "run_file", "path": tmp_path / "hits.csv", "lower_is_better": False}
    run = train(collection, likelihood=likelihood, priors=FAME, stages=stages)
    status, output, _ = cli("evaluate", run.folder, "--criteria.most_known_item_loss", 0.05)
    assert status == 3 and "searches for a title (30 of 30 were first, now 0)" in output
