"""Under default settings, what is reported is what is served, and nothing is lost in silence."""

import json
import os
import signal
import subprocess
import time
import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pytest

import priorlab
from priorlab import PriorlabError
from priorlab.core.table import Table
from priorlab.data.read.folder.front_matter import Page
from priorlab.report.table_files import table_files
from priorlab.serve import Reranker
from tests.support import ROOT, command, kill_when, planted, raw_fields, topical

DAY, YEAR_2023 = 86_400, 1_672_531_200


@pytest.fixture(scope="module")
def world():
    frames, lines = planted({"good": 1.0}, queries=400, documents=500, depth=10)
    return frames, lines, priorlab.collection_from_frames(**frames)


@pytest.fixture(scope="module")
def run(world, tmp_path_factory):
    return priorlab.train(
        data=world[2], likelihood=world[1], priors=raw_fields("good"), out=tmp_path_factory.mktemp("a") / "run"
    )


def test_an_engines_order_of_its_ties_is_the_baseline(train, world, tmp_path):
    _, lines, collection = world
    ranked = lines.with_columns(rank=pl.col("score").rank("ordinal", descending=True).over("qid"))
    tied = ranked.with_columns(score=pl.when(pl.col("rank") <= 6).then(9.0).otherwise("score")).sample(
        fraction=1, shuffle=True, seed=0
    )
    engine = priorlab.compare(collection.judged("test"), [ranked], ["nDCG@10"]).means
    run = train(collection, likelihood=tied, priors=raw_fields("good"))
    assert run.evaluate().means["likelihood"]["nDCG@10"] == pytest.approx(next(iter(engine.values()))["nDCG@10"])
    assert (
        run.adjusted({"good": 0})
        .rerank(tied)
        .filter(query="q0")["doc"]
        .equals(ranked.filter(qid="q0").sort("rank")["doc"])
    )
    priorlab.export(run, "bundle", tmp_path / "bundle")
    hits = [("d1", 9.0), ("d3", 9.0), ("d2", 9.0)]
    assert [doc for doc, _ in Reranker.load(tmp_path / "bundle").rerank(hits, strength=0)] == ["d1", "d3", "d2"]


@pytest.mark.parametrize("prefix", ["ask", "copy"])
def test_a_query_does_not_find_itself(train, prefix):
    words = [" ".join(f"topic{number}word{place}" for place in range(7)) for number in range(40)]
    corpus = [{"id": f"{prefix}{n}", "text": text.replace(" ", ", ", 1) + "?"} for n, text in enumerate(words)]
    corpus += [
        {"id": f"reply{n}", "text": " ".join(text.split()[:4]) + " because" * 20} for n, text in enumerate(words)
    ]
    queries = [{"id": f"ask{n}", "text": text} for n, text in enumerate(words)]
    qrels = [{"qid": f"ask{n}", "doc": f"reply{n}", "grade": 1, "split": ("train", "test")[n % 2]} for n in range(40)]
    run = train(priorlab.collection_from_frames(corpus, queries, qrels))
    assert run.evaluate().means["likelihood"]["nDCG@10"] == 1
    assert run.search(words[3])["doc"][0] == f"{prefix}3"


def test_queries_without_hits_stop_a_refresh_or_are_left_out(run, world, tmp_path):
    number = pl.col("qid").str.slice(1).cast(int)
    with pytest.raises(PriorlabError, match="no hits for 368 of its 400"):
        priorlab.refresh(run, tmp_path / "few", data=world[2], likelihood=world[1].filter(number < 32), margin=0.05)
    done = priorlab.refresh(run, tmp_path / "most", data=world[2], likelihood=world[1].filter(number < 300))
    assert len(done.comparison.query_ids) == 75 and "25 queries have no hits" in done.verdict


def test_scores_that_run_against_the_log_stop_a_refresh(train, world, tmp_path):
    def week(name):
        lines = world[1].with_columns(qid=name + pl.col("qid"))
        position = pl.col("score").rank("ordinal", descending=True).over("qid")
        log = lines.select("doc", query_id="qid", position=position)
        log.with_columns(clicked=(pl.col("position") == 1 + pl.int_range(pl.len()).hash() % 3).cast(int)).write_csv(
            tmp_path / f"{name}.csv"
        )
        return lines.sample(fraction=1, shuffle=True, seed=0)

    old = train(likelihood=week("a"), clicks=tmp_path / "a.csv")
    distances = week("b").with_columns(-pl.col("score"))
    with pytest.raises(PriorlabError, match="against the logged order"):
        priorlab.refresh(old, tmp_path / "new", clicks=tmp_path / "b.csv", likelihood=distances)


@pytest.mark.parametrize("kind", ["number", "raw"])
def test_a_named_field_is_screened_as_all_fields_are(train, kind):
    frames, lines = planted({"good": 0.0}, queries=200, documents=20_000)
    frames["corpus"] = frames["corpus"].with_columns(
        picks=pl.col("id").is_in(frames["qrels"]["doc"].implode()).cast(int)
    )
    collection, field = priorlab.collection_from_frames(**frames), {"type": "field", "column": "picks", "kind": kind}
    with pytest.raises(PriorlabError, match="may be made from them"):
        train(collection, likelihood=lines, priors={"picks": field})
    kept = train(collection, likelihood=lines, priors={"picks": field | {"keep": True}})
    assert "'picks' was recorded before" in kept.evaluate().verdict


def test_each_likelihood_keeps_its_baseline_whichever_is_named(train, world):
    _, lines, collection = world
    noisy = lines.with_columns(pl.col("score") + 5 * np.random.default_rng(0).normal(size=len(lines)))
    idle = {"priors": raw_fields("good"), "stages": {"fuse": {"weights": {"good": 0}}}}
    runs = {"noisy": train(collection, likelihood=noisy, **idle), "sharp": train(collection, likelihood=lines, **idle)}
    for baseline in ("likelihood", "noisy", "sharp"):
        differences = priorlab.compare(runs=runs, metrics=["nDCG@10"], baseline=baseline).differences
        assert differences and all(found["nDCG@10"].mean == 0 for found in differences.values())


def test_an_announced_date_does_not_set_the_moment():
    corpus = [{"id": f"d{n}", "text": "film", "date": YEAR_2023 + (n - 360) * 20 * DAY} for n in range(400)]
    log = [
        {"query": "film", "doc": f"d{n}", "position": 1 + n, "clicked": int(n == 1), "time": YEAR_2023 + 5}
        for n in range(3)
    ]
    assert priorlab.collection_from_frames(corpus, clicks=log).evidence.now == pytest.approx(YEAR_2023, abs=DAY)
    upcoming = [{"id": f"d{n}", "text": "film", "date": int(time.time()) + (n - 360) * 20 * DAY} for n in range(400)]
    assert priorlab.collection_from_frames(upcoming).evidence.now == pytest.approx(time.time(), abs=21 * DAY)


def test_a_bundle_with_intent_needs_the_query(train, tmp_path):
    collection, lines = topical()
    priorlab.export(train(collection, likelihood=lines, priors=["intent"]), "bundle", tmp_path / "bundle")
    with pytest.raises(PriorlabError, match="pass query="):
        Reranker.load(tmp_path / "bundle").rerank([("d1", 0.0)])


@pytest.mark.parametrize(
    ("prior", "weight"),
    [
        ({"type": "group", "column": "version", "values": ["old"]}, -1),
        ({"type": "group", "column": "version", "values": ["new"]}, 1),
        ({"type": "redundancy", "prefer": {"version": "new"}}, 1),
    ],
)
def test_an_unknown_id_is_not_taken_for_half_outdated(train, prior, weight, tmp_path):
    corpus = [{"id": f"d{n}", "text": f"page word{n} other{n}", "version": ("old", "new")[n % 2]} for n in range(20)]
    run = train(
        priorlab.collection_from_frames(corpus), priors={"old": prior}, stages={"fuse": {"weights": {"old": weight}}}
    )
    priorlab.export(run, "bundle", tmp_path / "bundle")
    scores = dict(Reranker.load(tmp_path / "bundle").rerank([("d0", 0.0), ("d1", 0.0), ("edited", 0.0)]))
    assert scores["d0"] < scores["d1"] == scores["edited"]


def test_unknown_ids_have_a_check_of_their_own(run, world, tmp_path):
    priorlab.export(run, "bundle", tmp_path / "bundle")
    reranker, strangers = Reranker.load(tmp_path / "bundle"), [(f"x{n}", 1.0) for n in range(20)]
    assert len(reranker.rerank(strangers)) == 20
    with pytest.raises(PriorlabError, match="none of these 20 ids"):
        reranker.check_ids(strangers)
    with pytest.raises(PriorlabError, match="knows none of the run file's documents"):
        run.rerank(world[1].with_columns(doc="x" + pl.col("doc")))


def test_the_advised_hits_keep_an_exposure_target(train):
    frames, lines = planted({"good": 0.5, "minor": 0.0}, queries=400, depth=200)
    frames["corpus"] = frames["corpus"].with_columns(
        side=pl.when(pl.col("minor") > 1.75).then(pl.lit("minor")).otherwise(pl.lit("major"))
    )
    stages = {
        "fuse": {},
        "exposure": {"group": {"column": "side", "values": ["minor"]}, "share": 0.3, "bound": "at_least"},
    }
    run = train(priorlab.collection_from_frames(**frames), likelihood=lines, priors=raw_fields("good"), stages=stages)
    hits = run.evaluate().served.needs.hits
    served = run.rerank(lines.filter(pl.col("score").rank("ordinal", descending=True).over("qid") <= hits)).filter(
        pl.col("rank") <= 10
    )
    assert served.join(frames["corpus"], left_on="doc", right_on="id")["side"].eq("minor").mean() > 0.28


@pytest.mark.parametrize(
    ("cells", "separator"),
    [
        (["1299.25", "113.39", "#DIV/0!"], ","),
        (["1299.25", "113.39", "inf"], ","),
        (['"1,299.25"', "113.39", "on request"], ","),
        (["1.299,25", "113,39", ""], ";"),
    ],
)
def test_a_column_of_prices_is_read_though_a_cell_is_odd(cells, separator, tmp_path, cli):
    cells = cells + [str(number) for number in range(20)]
    lines = [f"d{number:02}{separator}pot{separator}{cell}" for number, cell in enumerate(cells)]
    (tmp_path / "shop.csv").write_text("\n".join([separator.join(["id", "text", "price"]), *lines]))
    corpus = priorlab.load_collection(corpus=tmp_path / "shop.csv").corpus
    np.testing.assert_array_equal(corpus.numbers("price")[:4], [1299.25, 113.39, np.nan, 0])
    assert any(
        "price" in line and "number" in line
        for line in cli("inspect", "--corpus", tmp_path / "shop.csv")[1].splitlines()
    )


def test_inspect_says_why_a_field_is_not_used(tmp_path, cli):
    pl.DataFrame({"id": list("abcd"), "text": "pot", "price": ["1,299", "15", "70", "8"], "shop": "mine"}).write_csv(
        tmp_path / "shop.csv"
    )
    said = cli("inspect", "--corpus", tmp_path / "shop.csv")[1]
    assert "not plainly numbers, such as '1,299'" in said and "it never varies" in said


def test_an_unknown_action_that_outnumbers_the_clicks_stops_the_job():
    log = [
        {"search": n, "query": "pot", "doc": doc, "position": place + 1, "action": "impression"}
        for n in range(20)
        for place, doc in enumerate("ab")
    ]
    log += [
        {"search": n, "query": "pot", "doc": "a", "position": 1, "action": "purchase" if n < 2 else "pdp_open"}
        for n in range(20)
    ]
    with pytest.raises(PriorlabError, match=r"reading.actions '\{pdp_open: 1\}'"):
        priorlab.collection_from_frames(clicks=log)


def test_a_folder_in_another_encoding_stops(tmp_path):
    for number in range(3):
        (tmp_path / f"{number}.md").write_bytes("# Чайник\n\nДля воды.".encode("cp1251"))
    with pytest.raises(PriorlabError, match="--reading"):
        priorlab.load_collection(corpus=tmp_path)
    assert (
        "Чайник"
        in priorlab.load_collection(corpus=tmp_path, reading={"encoding": {"corpus": "cp1251"}}).corpus.texts(
            np.arange(1)
        )[0]
    )


def test_one_query_in_several_spellings_is_one():
    spellings = ["café noir", unicodedata.normalize("NFD", "café noir"), "café\u00a0noir"]
    qrels = [{"query": text, "doc": f"d{n}", "grade": 1} for n, text in enumerate(spellings)]
    log = [{"query": text, "doc": f"d{n}", "position": n + 1, "clicked": n} for text in spellings for n in range(2)]
    assert priorlab.collection_from_frames(qrels=qrels).qrels["query"].n_unique() == 1
    assert priorlab.collection_from_frames(clicks=log).clicks["query"].n_unique() == 1


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table", "bytes"])
def test_pandas_json_and_parquet_bytes_give_the_clean_result(orient, tmp_path):
    frame, path = pd.DataFrame({"id": ["1001", "1002"], "text": ["Café", "pot"]}), tmp_path / "corpus.json"
    if orient == "bytes":
        pl.from_pandas(frame).cast(pl.Binary).write_parquet(path := tmp_path / "corpus.parquet")
    else:
        frame.to_json(path, orient=orient)
    (tmp_path / "qrels.csv").write_text("qid,doc,grade\nq,1001.0,1\n")
    collection = priorlab.load_collection(corpus=path, qrels=tmp_path / "qrels.csv")
    assert collection.corpus.texts(np.arange(2)) == ["Café", "pot"] and collection.qrels["doc"].to_list() == ["1001"]


@pytest.mark.parametrize("text", ["\n---\ndate: 2020-01-02\n---\nBody", "---\ndate: 2020-01-02\n...\nBody"])
def test_front_matter_as_editors_leave_it(text):
    page = Page.of(text)
    assert page.fields == {"date": "2020-01-02"} and page.body.strip() == "Body"


def test_control_bytes_reach_no_file():
    written = table_files(Table("Ti\x1btle", [{"doc": "a\x00b\x1b[31m"}], ["no\x07te"]), "table").values()
    assert len(written) == 3 and not any(byte in content for content in written for byte in b"\x00\x07\x1b")


def test_a_run_by_steps_resumes_and_ctrl_c_exits_with_130(small, tmp_path, cli):
    given = ["--data", small.folder, "--priors", "trust", "--training.steps", 600, "--training.patience", 99]
    checkpoint = tmp_path / "run.unfinished/checkpoints"
    kill_when(["train", *given, "--out", tmp_path / "run"], lambda: any(checkpoint.glob("*/0/all/0.safetensors")))
    saved = next(checkpoint.glob("*/0/all/0.safetensors"))
    killed_at = saved.stat().st_mtime_ns
    process = subprocess.Popen(
        command("train", *given, "--out", tmp_path / "run"),
        cwd=ROOT,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    while saved.stat().st_mtime_ns == killed_at:
        assert process.poll() is None
        time.sleep(0.005)
    os.kill(process.pid, signal.SIGINT)
    assert process.wait() == 130
    assert (
        cli("train", *given, "--out", tmp_path / "run")[0] == cli("train", *given, "--out", tmp_path / "whole")[0] == 0
    )
    curves = [
        [json.loads(line) for line in (tmp_path / name / "curves.jsonl").read_text().splitlines()]
        for name in ("run", "whole")
    ]
    assert curves[0] == curves[1]


def test_lone_candidates_and_tiny_values_get_their_due(train, world, caplog):
    frames, lines, collection = world
    train(collection, likelihood=frames["qrels"].select("qid", "doc", score=1.0), priors=["offset"])
    assert "a second candidate" in caplog.text
    tiny = frames | {"corpus": frames["corpus"].with_columns(pl.col("good") * 1e-310)}
    run = train(
        priorlab.collection_from_frames(**tiny),
        likelihood=lines,
        priors={"good": {"type": "field", "column": "good"}} | {"raw": raw_fields("good")["good"]},
    )
    assert run.weights == {"good": 0, "raw": 0}
    scaled = train(
        collection, likelihood=lines.with_columns(pl.col("score") * 1e-310), priors={"field": {"column": "good"}}
    )
    assert scaled.weights["field"] > 0.5
