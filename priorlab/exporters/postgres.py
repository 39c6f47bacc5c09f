"""Σ γ·u as a PostgreSQL table, and the SQL that adds it to your search."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import PositiveInt

from priorlab.core.errors import PriorlabError, SettingError, require
from priorlab.exporters.base import Export, Exporter
from priorlab.exporters.composed import ComposedPrior, Incoming
from priorlab.exporters.curve_sql import curve_sql
from priorlab.exporters.postgres_url import connection_string, without_password
from priorlab.exporters.sample import Hits, Sample
from priorlab.likelihoods.base import Likelihood
from priorlab.likelihoods.dense import Dense
from priorlab.likelihoods.run_file import RunFile
from priorlab.runs.run import Run

Search = Literal["text", "cosine", "l2", "inner"]
_OPERATORS = {"cosine": "<=>", "l2": "<->", "inner": "<#>"}  # pgvector's distances
_OURS = "Written by priorlab, which replaces its rows."
_LONGEST_NAME = 63 - len("_score")  # bytes; PostgreSQL would cut a longer one short
_WIDEST_SEARCH = 1000  # pgvector's greatest hnsw.ef_search

_FUSED = """SELECT hits.id, {function}(hits.score) + coalesce(priors.prior, 0) AS score
FROM (
  {hits}
  LIMIT {depth}
) AS hits
LEFT JOIN {table} AS priors ON priors.id = hits.id::text
WHERE priors.prior IS DISTINCT FROM '-Infinity' AND hits.score <> 'NaN'
ORDER BY 2 DESC, hits.id::text COLLATE "C" DESC
LIMIT 10"""
_BY_TEXT = """SELECT {id} AS id, ts_rank({column}, websearch_to_tsquery($1)) AS score
  FROM {source}
  WHERE {column} @@ websearch_to_tsquery($1)
  ORDER BY 2 DESC"""
_BY_VECTOR = """SELECT {id} AS id, {score} AS score
  FROM {source}
  ORDER BY {distance}"""


@dataclass(frozen=True)
class PostgresExport(Export):
    sql: str = ""  # its one parameter, $1, is the query's text or vector
    setup: str = ""  # settings, for a connection of your own; behind a pooler, each needs SET LOCAL in the transaction

    def instructions(self) -> list[str]:
        lines = ["Search with this. $1 is the query, and the subquery may be any search of yours with the same scores."]
        if not self.setup:
            return lines + f"{self.sql};".splitlines()
        settings = [f"{statement.replace('SET', 'SET LOCAL')};" for statement in self.setup.split("; ")]
        return [*lines, "BEGIN;", *settings, *f"{self.sql};".splitlines(), "COMMIT;"]


class PostgresExporter(Exporter):
    """The rows and the function `TABLE_score` are replaced in one transaction, which does not block searches.

    The function applies the run's score curve and reverses distances, so the SQL stays the same between exports.
    A document without a row counts as new, and a pruned one has `-Infinity`. The SQL drops null and zero vectors.

    Args:
        url: The database. Keep the password in `PGPASSWORD` or `.pgpass`.
        table: The table of priors. A table that priorlab did not create is refused.
        source: For the printed SQL, your table of documents.
        id_column: Its column of ids.
        column: Its tsvector or vector column; by default `tsv` or `embedding`.
        search: text (`ts_rank`), cosine, l2 or inner; by default inferred from the run's likelihood.
        depth: How many hits the SQL re-ranks; by default as many as λ was fitted on.
        same_scores: Accept a run fitted to another ranker, because your search gives the same scores.
    """

    needs_out = False
    marks_pruned = True

    def __init__(
        self,
        url: str,
        table: str = "priorlab_prior",
        source: str = "documents",
        id_column: str = "id",
        column: str | None = None,
        search: Search | None = None,
        depth: PositiveInt | None = None,
        same_scores: bool = False,
    ) -> None:
        if len(table.rpartition(".")[2].encode()) > _LONGEST_NAME:
            raise SettingError(("table",), f"may be at most {_LONGEST_NAME} bytes long")
        self.psycopg = require("psycopg", "postgres")
        self.url, self.table, self.source, self.id_column = connection_string(url), table, source, id_column
        self.same_scores = same_scores
        self.column, self.search, self.depth = column, search, depth

    @property
    def place(self) -> str:
        return f"the table {self.table}"

    def check_out(self, out: Path, overwrite: bool) -> None:
        raise PriorlabError("an export to postgres writes no file; for one, pass --to csv")

    def write_run(self, run: Run, out: Path | None) -> Export:
        incoming, ids = Incoming.of(run.model.posterior), run.collection.corpus.ids
        search = self._search(run.model.posterior.likelihood, incoming)
        composed = ComposedPrior.as_one_number(run, may_use_curve=True)  # first, so that no transaction waits for it
        centred = composed.values - composed.neutral  # so that a document without a row counts as 0
        sample = Sample.of(composed)
        try:
            with self.psycopg.connect(self.url, connect_timeout=30) as connection:  # one transaction
                self._claim_table(connection, run.identity)
                can_scan_on = _has_iterative_scans(connection)
                self._replace(connection, zip(ids, centred.tolist(), strict=True), incoming)
                sample.check(lambda hits, _: self._reranked(connection, hits))
        except self.psycopg.Error as error:
            reason = without_password(str(error), self.url)
            raise PriorlabError(f"PostgreSQL keeps its earlier prior, since the export failed: {reason}") from None
        return PostgresExport(
            len(ids), len(ids), composed.as_of, None, *self._search_sql(run, incoming, search, can_scan_on)
        )

    def _claim_table(self, connection: Any, identity: str) -> None:
        table = self._quoted(self.table)
        found = "SELECT to_regclass(%(table)s), obj_description(to_regclass(%(table)s), 'pg_class')"
        existing, comment = connection.execute(found, {"table": table}).fetchone()
        if existing is None:
            connection.execute(f"CREATE TABLE {table} (id text PRIMARY KEY, prior float8 NOT NULL)")
        elif not (comment or "").startswith(_OURS):
            raise PriorlabError(f"the table {self.table} exists, and is not priorlab's; choose another --table")
        connection.execute(f"LOCK TABLE {table} IN EXCLUSIVE MODE")  # which lets searches read on
        about = self.psycopg.sql.Literal(f"{_OURS} From the run {identity}.").as_string(connection)
        connection.execute(f"COMMENT ON TABLE {table} IS {about}")

    def _replace(self, connection: Any, rows: Any, incoming: Incoming) -> None:
        """The table itself stays, with its grants and the views on it."""
        table = self._quoted(self.table)
        connection.execute(f"DELETE FROM {table}")
        with connection.cursor().copy(f"COPY {table} (id, prior) FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)
        connection.execute(
            f"CREATE OR REPLACE FUNCTION {self._quoted(f'{self.table}_score')}(raw float8) RETURNS float8 "
            f"LANGUAGE sql STABLE PARALLEL SAFE AS $$ SELECT {curve_sql(incoming)} $$"
        )
        connection.execute(f"ANALYZE {table}")

    def _reranked(self, connection: Any, hits: Hits) -> dict[str, float]:
        function, table = (self._quoted(name).replace("%", "%%") for name in (f"{self.table}_score", self.table))
        search = (
            f"SELECT id, {function}(score) + prior FROM unnest(%s::text[], %s::float8[]) AS hits (id, score) "
            f"JOIN {table} USING (id) WHERE prior > '-Infinity'"
        )
        return dict(connection.execute(search, [list(column) for column in zip(*hits, strict=True)]))

    def _search(self, likelihood: Likelihood, incoming: Incoming) -> Search:
        """λ means nothing beside scores of another scale."""
        fitted_search = _search_of(likelihood, incoming.factor < 0)
        search = self.search or fitted_search
        is_exact = isinstance(likelihood, RunFile) or (isinstance(likelihood, Dense) and search == fitted_search)
        if not is_exact and not self.same_scores:
            raise PriorlabError(
                f"λ was fitted to {likelihood.spec()['type']}, whose scores are not those of PostgreSQL's {search} "
                "search. Save your search's results as a table of query_id, doc and score, and fit it again: priorlab "
                "train --from RUN --likelihood FILE. If your search does give the same scores, pass --same-scores true"
            )
        return search

    def _search_sql(self, run: Run, incoming: Incoming, search: Search, can_scan_on: bool) -> tuple[str, str]:
        is_distance = incoming.factor < 0
        depth = self.depth or _depth_of(run)
        column = self._quoted(self.column or ("tsv" if search == "text" else "embedding"))
        names = {"id": self._quoted(self.id_column), "source": self._quoted(self.source)}
        if search == "text":
            hits, setup = _BY_TEXT.format(column=column, **names), ""
        else:
            distance = f"{column} {_OPERATORS[search]} $1::vector"
            similarity = f"1 - ({distance})" if search == "cosine" else f"-({distance})"
            hits = _BY_VECTOR.format(score=distance if is_distance else similarity, distance=distance, **names)
            setup = f"SET hnsw.ef_search = {min(max(depth, 40), _WIDEST_SEARCH)}"  # or HNSW gives 40 rows at most
            if can_scan_on:  # or a filter leaves only a few of them
                setup += "; SET hnsw.iterative_scan = strict_order"
        function, table = self._quoted(f"{self.table}_score"), self._quoted(self.table)
        return _FUSED.format(function=function, hits=hits, depth=depth, table=table), setup

    def _quoted(self, name: str) -> str:
        return self.psycopg.sql.Identifier(*name.split(".")).as_string()


def _search_of(likelihood: Likelihood, is_distance: bool) -> Search:
    if isinstance(likelihood, Dense):
        return "cosine" if likelihood.model.similarity_fn_name == "cosine" else "inner"
    return "cosine" if is_distance else "text"


def _depth_of(run: Run) -> int:
    """That of the lists that λ was fitted on."""
    likelihood, depth = run.model.posterior.likelihood, run.model.posterior.retrieve.depth
    if isinstance(likelihood, RunFile):
        return min(depth, int(likelihood.lines.spans(likelihood.lines.query_ids)[1].max()))
    return depth


def _has_iterative_scans(connection: Any) -> bool:
    """They came with pgvector 0.8."""
    found = connection.execute("SELECT extversion FROM pg_extension WHERE extname = 'vector'").fetchone()
    return found is not None and tuple(map(int, found[0].split(".")[:2])) >= (0, 8)
