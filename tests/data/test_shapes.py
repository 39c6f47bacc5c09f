"""Each shape gives what the clean file gives, in `compare`, `inspect` and `train`."""

import contextlib
import random

import ir_measures
import numpy as np
import polars as pl
import pytest

import priorlab
from priorlab import PriorlabError
from priorlab.data.trec.files import read_run_file
from tests.data.shapes import CORPORA, ISO, JUDGMENTS, QUERIES, RANKS_ONLY, RUNS, written
from tests.support import planted

_frames, _ranker = planted({"price": 1.5}, queries=150, depth=8, documents=60)
NUMBER = pl.int_range(pl.len())
ASKED = _frames["qrels"].select(id="qid", text="about " + pl.col("qid")).sort("id")
CORPUS = _frames["corpus"].with_columns(
    price=(1500 + 300 * pl.col("price")).round(2),
    text="words of " + pl.col("id"),
    date=pl.when(NUMBER > 0).then(pl.from_epoch(1_600_000_000 + NUMBER * 400_007).dt.strftime(ISO)),
)
JUDGED = _frames["qrels"].select("qid", "doc", grade=1 + NUMBER % 2, text="about " + pl.col("qid"))
RANKED = _ranker.with_columns(pl.col("score").round(6), text="about " + pl.col("qid")).sort("qid", -pl.col("score"))
RANKED = RANKED.with_columns(rank=1 + NUMBER.over("qid"))
EXPECTED = ir_measures.calc_aggregate(
    [ir_measures.nDCG @ 10],
    [ir_measures.Qrel(*row) for row in JUDGED.select("qid", "doc", "grade").iter_rows()],
    [ir_measures.ScoredDoc(*row) for row in RANKED.select("qid", "doc", "score").iter_rows()],
)[ir_measures.nDCG @ 10]


def ndcg(qrels, run, **settings):
    return priorlab.compare(qrels, {"it": run}, ["nDCG@10"], queries=ASKED, **settings).means["it"]["nDCG@10"]


@pytest.mark.parametrize("name", CORPORA)
def test_a_corpus(name, tmp_path):
    corpus = priorlab.load_collection(corpus=written(tmp_path, CORPORA, name, CORPUS)).corpus
    clean = CORPUS.sort("id")
    assert corpus.ids.equals(clean["id"]) and corpus.field_names == ["price"]
    assert corpus.texts(np.arange(len(corpus))) == clean["text"].to_list()
    np.testing.assert_array_equal(corpus.numbers("price"), clean["price"])
    np.testing.assert_array_equal(corpus.dates, clean["date"].str.to_datetime(ISO).dt.epoch("s").to_numpy())


@pytest.mark.parametrize("name", JUDGMENTS)
def test_judgments(name, tmp_path):
    assert ndcg(written(tmp_path, JUDGMENTS, name, JUDGED), RANKED.drop("text")) == pytest.approx(EXPECTED)


@pytest.mark.parametrize("name", RUNS | RANKS_ONLY)
def test_a_run(name, tmp_path):
    assert ndcg(JUDGED.drop("text"), written(tmp_path, RUNS | RANKS_ONLY, name, RANKED)) == pytest.approx(EXPECTED)


@pytest.mark.parametrize("name", QUERIES)
def test_queries(name, tmp_path):
    queries = priorlab.load_collection(queries=written(tmp_path, QUERIES, name, ASKED)).queries
    assert queries.table.select("id", "text").equals(ASKED)


def test_training_on_any_of_them_gives_the_same(train, tmp_path):
    def result(corpus, judgments, run, queries):
        files = {
            "corpus": written(tmp_path / "corpora", CORPORA, corpus, CORPUS),
            "queries": written(tmp_path / "queries", QUERIES, queries, ASKED),
            "likelihood": written(tmp_path / "runs", RUNS | RANKS_ONLY, run, RANKED),
        }
        parts = {"dev": JUDGED[:100], "test": JUDGED[100:]}
        qrels = {split: written(tmp_path / split, JUDGMENTS, judgments, part) for split, part in parts.items()}
        trained = train(**files, qrels=qrels, priors={"price": {"type": "field", "column": "price", "kind": "raw"}})
        again = trained.rerank(files["likelihood"])
        return trained.weights["price"], trained.evaluate().means, again["doc"].to_list()

    kinds = [list(shapes) for shapes in (CORPORA, JUDGMENTS, RUNS, QUERIES)]
    results = [result(*(names[number % len(names)] for names in kinds)) for number in range(len(RUNS))]
    assert results[0][0] > 0 and all(own == results[0] for own in results)
    first, *others = (result("copy.tsv", "array.json", name, "topics.txt") for name in RANKS_ONLY)
    assert others == [first, first] and first[1]["likelihood"] == results[0][1]["likelihood"]


def test_a_distance_is_never_taken_for_a_score(tmp_path, cli):
    path = written(tmp_path, RUNS, "distances.csv", RANKED)
    assert ndcg(JUDGED.drop("text"), path, columns={"run": {"score": "distance"}}) == pytest.approx(EXPECTED)
    (tmp_path / "corpus.csv").write_text("id,blurb\nd1,words\n")
    _, output, errors = cli("inspect", "--likelihood", path, "--corpus", tmp_path / "corpus.csv")
    assert "lower" in output and "delimited text" in output and "text is empty" in errors


def test_fractional_and_unknown_grades(tmp_path):
    assert ndcg(JUDGED.select("qid", "doc", pl.col("grade") * 0.75), RANKED.drop("text")) == pytest.approx(EXPECTED)
    worded = JUDGED.select("qid", "doc", pl.col("grade").replace_strict({1: "Substitute", 2: "Exact"}))
    with pytest.raises(PriorlabError, match=r"'substitute' is not a number.*--reading.grades"):
        ndcg(worded, RANKED.drop("text"))
    grades = {"grades": {"Exact": 2, "substitute": 1}}
    assert ndcg(worded, RANKED.drop("text"), reading=grades) == pytest.approx(EXPECTED)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.tsv", "q\ta\t2\nq\tb\t1\nq\tc\t3\nq\td\t4\n", "could hold ranks or scores"),
        ("a.txt", "q 0 a 2\nq 0 b 1\n", "looks like judgments"),
        ("a.json", '{"q": {"a": 1, "a": 2}}', "twice"),
        ("a.run", "q Q0 my doc 1 2.5 tag\n", "expected 6 columns"),
    ],
)
def test_an_ambiguous_run_is_refused(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(PriorlabError, match=cause):
        read_run_file(tmp_path / name)


@pytest.mark.parametrize(
    ("shapes", "frame", "read"),
    [
        (CORPORA, CORPUS[:3], lambda path: priorlab.load_collection(corpus=path)),
        (JUDGMENTS, JUDGED[:3], lambda path: priorlab.load_collection(qrels=path)),
        (RUNS | RANKS_ONLY, RANKED[:3], read_run_file),
        (QUERIES, ASKED[:3], lambda path: priorlab.load_collection(queries=path)),
    ],
    ids=["corpora", "judgments", "runs", "queries"],
)
def test_damage_gives_a_result_or_a_clear_error(shapes, frame, read, tmp_path):
    draw, refused = random.Random(0), 0
    for name in shapes:
        path = written(tmp_path, shapes, name, frame)
        whole = path.read_bytes()
        for _ in range(12):
            start = draw.randrange(len(whole))
            junk = draw.choice([b"", b"\n", b"{", b"]", b"#", b"\t", b"<top>", b'"', b"null", b"\xff", b" "])
            path.write_bytes(whole[:start] + junk + whole[start + draw.choice([0, 1, 9, 10**6]) :])
            refused += 1
            with contextlib.suppress(PriorlabError):
                read(path)
                refused -= 1
    assert 0 < refused < 12 * len(shapes)
