"""PostgreSQL serving an exported prior over pgvector: its nDCG@10 against priorlab's own, and its plan.

Start a server first: export PRIORLAB_POSTGRES_URL=$(scripts/postgres.sh start)
"""

import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import polars as pl
import psycopg

import priorlab
from benchmarks.support import collections, report


@contextmanager
def new_schema(url: str) -> Iterator[tuple[psycopg.Connection, str]]:
    """A connection and a URL, in both of which a bare table name belongs to a schema that is dropped afterwards."""
    schema = f"trial_{uuid.uuid4().hex}"
    own = psycopg.conninfo.make_conninfo(url, options=f"-csearch_path={schema},public")
    with psycopg.connect(own, autocommit=True, cursor_factory=psycopg.RawCursor) as connection:
        with connection.transaction():
            connection.execute("SELECT pg_advisory_xact_lock(0)")
            connection.execute("CREATE EXTENSION IF NOT EXISTS vector SCHEMA public")
        connection.execute(f"CREATE SCHEMA {schema}")
        try:
            yield connection, own
        finally:
            connection.execute(f"DROP SCHEMA {schema} CASCADE")


def load_vectors(connection: psycopg.Connection, ids: pl.Series, vectors: np.ndarray) -> None:
    connection.execute(f"CREATE TABLE documents (id text PRIMARY KEY, embedding vector({vectors.shape[1]}))")
    with connection.cursor().copy("COPY documents FROM STDIN") as copy:
        for doc, vector in zip(ids, vectors.tolist(), strict=True):
            copy.write_row((doc, str(vector)))
    connection.execute("CREATE INDEX by_vector ON documents USING hnsw (embedding vector_cosine_ops)")
    connection.execute("ANALYZE documents")


def served(connection: psycopg.Connection, exported, asked: dict[str, str]) -> tuple[pl.DataFrame, str]:
    """The lines of a run, and the first query's plan."""
    if exported.setup:
        connection.execute(exported.setup)
    lines = [(qid, *hit) for qid, query in asked.items() for hit in connection.execute(exported.sql, [query])]
    plan = connection.execute(f"EXPLAIN {exported.sql}", [next(iter(asked.values()))])
    return pl.DataFrame(lines, ["qid", "doc", "score"], orient="row"), "\n".join(line for (line,) in plan)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, new_schema(os.environ["PRIORLAB_POSTGRES_URL"]) as (server, own_url):
        stages = {"retrieve": {"depth": 100}}
        run = priorlab.train(data=collections() / "nfcorpus", likelihood="dense", stages=stages, out=folder)
        results, corpus = run.evaluate(), run.collection.corpus
        encoder = run.model.posterior.likelihood.encoder
        load_vectors(server, corpus.ids, encoder.cached(corpus.texts(np.arange(len(corpus))), "document"))
        query_vectors = map(str, encoder.cached(results.queries.texts, "query").tolist())
        export = priorlab.export(run, "postgres", url=own_url)
        asked, rows = dict(zip(results.queries.ids, query_vectors, strict=True)), []
        for scans in ("on", "off"):  # over so small a table, the planner may prefer a scan to the index
            server.execute(f"SET enable_seqscan = {scans}")
            found, first_plan = served(server, export, asked)
            means = priorlab.compare(results.qrels.rename({"query": "qid"}), {"served": found}, ["nDCG@10"]).means
            figures = {system: own["nDCG@10"] for system, own in (results.means | means).items()}
            rows.append({"enable_seqscan": scans, **figures, "uses the index": str("by_vector" in first_plan)})
    report("nfcorpus over MiniLM: test nDCG@10", rows)
