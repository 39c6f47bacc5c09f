import os

import numpy as np
import polars as pl
import pytest

import priorlab
from benchmarks.postgres import load_vectors, new_schema, served
from priorlab import PriorlabError
from priorlab.core.score_curve import CURVES, ScoreCurve
from priorlab.exporters.composed import ComposedPrior, Incoming
from priorlab.exporters.curve_sql import curve_sql
from priorlab.exporters.postgres import PostgresExporter
from tests.support import planted, raw_fields

IN_TRANSACTION = "SELECT count(*) FROM pg_stat_activity WHERE state = 'idle in transaction'"


@pytest.fixture
def database():
    if not (url := os.environ.get("PRIORLAB_POSTGRES_URL")):
        pytest.skip("set PRIORLAB_POSTGRES_URL=$(scripts/postgres.sh start)")
    with new_schema(url) as opened:
        yield opened


def ndcg(results, lines):
    return priorlab.compare(results.qrels.rename({"query": "qid"}), {"sql": lines}, ["nDCG@10"]).means["sql"]["nDCG@10"]


def test_pgvector_serves_the_posterior_from_its_index(database, train):
    (connection, url), random = database, np.random.default_rng(0)
    vectors, stars, asked = random.normal(size=(4000, 8)), random.normal(size=4000), random.normal(size=(400, 8))
    ids, qids = (pl.Series([f"{kind}{n}" for n in range(count)]) for kind, count in (("d", 4000), ("q", 400)))
    distances = 1 - (asked / np.linalg.norm(asked, axis=1)[:, None]) @ (vectors.T / np.linalg.norm(vectors, axis=1))
    chosen = (stars - 40 * distances + random.gumbel(size=distances.shape)).argmax(1)
    nearest = distances.argsort(1)[:, :60]
    lines = {"qid": qids.gather(np.repeat(np.arange(400), 60)), "doc": ids.gather(nearest.ravel())}
    ranker = pl.DataFrame(lines | {"score": np.take_along_axis(distances, nearest, 1).ravel()})
    qrels = pl.DataFrame({"qid": qids, "doc": ids.gather(chosen), "grade": 1, "split": ["dev", "test"] * 200})
    collection = priorlab.collection_from_frames(pl.DataFrame({"id": ids, "stars": stars}), qrels=qrels)
    run = train(collection, likelihood=ranker, priors=raw_fields("stars"))
    results = run.evaluate()

    load_vectors(connection, ids, vectors)
    exported = priorlab.export(run, "postgres", url=url)
    lines, plan = served(connection, exported, dict(zip(qids, map(str, asked.tolist()), strict=True)))
    assert ndcg(results, lines) == pytest.approx(results.means["posterior"]["nDCG@10"], abs=0.005)
    assert ndcg(results, lines) > results.means["likelihood"]["nDCG@10"] + 0.03
    assert "Index Scan using by_vector" in plan


def test_full_text_search_with_odd_names_and_a_new_document(database, small, train, cli):
    (connection, url), corpus = database, small.corpus
    connection.execute('CREATE TABLE "My; docs" (sku text, words tsvector)')
    rows = zip(corpus.ids, corpus.texts(np.arange(len(corpus))), strict=True)
    connection.cursor().executemany('INSERT INTO "My; docs" VALUES ($1, to_tsvector($2))', rows)
    search = 'SELECT sku, ts_rank(words, q)::float8 FROM "My; docs", websearch_to_tsquery($1) AS q WHERE words @@ q'
    asked = dict(zip(small.queries.ids, (" or ".join(text.split()) for text in small.queries.texts), strict=True))
    lines = [(qid, *hit) for qid, text in asked.items() for hit in connection.execute(search, [text])]
    ranker = pl.DataFrame(lines, ["qid", "doc", "score"], orient="row")
    run = train(small, likelihood=ranker, priors=["length"], stages={"fuse": {"weights": {"length": 1}}})

    names = {"table": "a'b\"c", "source": "My; docs", "id_column": "sku", "column": "words"}
    exported = priorlab.export(run, {"type": "postgres", "url": url, **names})
    expected = run.rerank(ranker).filter(pl.col("rank") <= 10)
    assert served(connection, exported, asked)[0]["doc"].equals(expected["doc"])

    connection.execute("""INSERT INTO "My; docs" VALUES ('new', to_tsvector('zebra'))""")
    assert [doc for doc, _ in connection.execute(exported.sql, ["zebra"])] == ["new"]
    assert connection.execute('SELECT avg(prior) FROM "a\'b""c"').fetchone()[0] == pytest.approx(0, abs=1e-9)
    status, _, errors = cli("export", run.folder, "--to", "postgres", "--url", url, "--table", "My; docs")
    assert status == 2 and "is not priorlab's" in errors


@pytest.mark.parametrize("name", CURVES)
def test_each_curve_is_the_same_in_sql(database, name):
    scores = np.random.default_rng(0).lognormal(size=500)
    curve, probes = ScoreCurve.fit(name, -2 * scores), [*scores[:40].tolist(), scores.min(), scores.max(), -5.0, 1e6]
    query = f"SELECT {curve_sql(Incoming(-2, curve))} FROM unnest($1::float8[]) AS raw"
    found = [value for (value,) in database[0].execute(query, [list(map(float, probes))])]
    np.testing.assert_allclose(found, curve(-2 * np.array(probes)), rtol=1e-9, atol=1e-9)


def test_an_export_that_loses_its_server_leaves_the_old_prior(database, demo_run, monkeypatch):
    (connection, url), replace = database, PostgresExporter._replace

    def served_now():
        return connection.execute("SELECT count(*), max(prior) FROM priorlab_prior").fetchone()

    def cut_off(self, own, rows, incoming):
        replace(self, own, rows, incoming)
        assert served_now() == before  # a search meanwhile neither waits nor sees a mixture
        connection.execute("SELECT pg_terminate_backend($1, 5000)", [own.info.backend_pid])

    priorlab.export(demo_run, "postgres", url=url, same_scores=True)
    connection.execute("CREATE VIEW theirs AS SELECT * FROM priorlab_prior")
    before, changed = served_now(), demo_run.adjusted({"length": 0})
    with monkeypatch.context() as patch, pytest.raises(PriorlabError, match="keeps its earlier prior"):
        patch.setattr(PostgresExporter, "_replace", cut_off)
        priorlab.export(changed, "postgres", url=url, same_scores=True)
    assert served_now() == before
    priorlab.export(changed, "postgres", url=url, same_scores=True)
    assert served_now() != before and served_now()[0] == 2000


def test_a_filtered_search_gets_its_candidates_and_no_row_without_a_vector(database, train, monkeypatch):
    (connection, url), random = database, np.random.default_rng(0)
    frames, lines = planted({"stars": 1}, queries=200, depth=100)
    distances = lines.select("qid", "doc", distance=(5 - pl.col("score")) / 10)
    run = train(priorlab.collection_from_frames(**frames), likelihood=distances, priors=raw_fields("stars"))
    load_vectors(connection, frames["corpus"]["id"], random.normal(size=(3000, 8)))
    connection.execute("INSERT INTO documents VALUES ('null', NULL), ('zero', '[0,0,0,0,0,0,0,0]')")
    real_of, open_transactions = ComposedPrior.of, []

    def watched(run):
        open_transactions.append(connection.execute(IN_TRANSACTION).fetchone()[0])
        return real_of(run)

    monkeypatch.setattr(ComposedPrior, "of", watched)
    exported = priorlab.export(run, "postgres", url=url)
    assert open_transactions == [0]

    def found(where, *settings):
        search = exported.sql.replace('FROM "documents"', f"FROM documents WHERE {where}").removesuffix("LIMIT 10")
        with connection.transaction():
            for statement in [*settings, *(line for line in exported.instructions() if line.startswith("SET LOCAL"))]:
                connection.execute(statement)
            return [doc for doc, _ in connection.execute(search, [str([1] * 8)])]

    assert (
        len(found("right(id, 1) = '7'", "SET LOCAL enable_seqscan = off", "SET LOCAL enable_indexonlyscan = off"))
        == 100
    )
    assert found("id IN ('null', 'zero', 'd1')", "SET LOCAL enable_indexscan = off") == ["d1"]
