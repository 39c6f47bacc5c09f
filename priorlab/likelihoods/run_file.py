"""A ranker's saved scores, from a TREC run file or a table of query, doc and score."""

from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl
from pydantic import PositiveFloat

from priorlab.core.arrays import find, query_chunks, standard_deviation
from priorlab.core.candidates import Candidates
from priorlab.core.console import notice
from priorlab.core.errors import PriorlabError
from priorlab.data.collection import Collection
from priorlab.data.ids import RANKED_IDS, respelled_as
from priorlab.data.queries import Queries, plain_query
from priorlab.data.read.tables import each_table
from priorlab.data.source import Paths, Source
from priorlab.data.trec.files import is_negated, require_overlap, scores_rise_with_rank
from priorlab.data.trec.indexed import RunLines, with_ties_parted
from priorlab.likelihoods.base import Boost, Likelihood
from priorlab.metrics.direction import better_direction, is_surely_better
from priorlab.metrics.judgments import Judgments
from priorlab.storage.cache import cached_folder
from priorlab.storage.digest import digest, text_keys

_FROM_MEMORY = "run.parquet"
_TIE_STEP = 1e-13  # far too little to pass another score, and far more than rounding
_FEWEST_STEPS = 20  # from one line to the next, before their order says anything


def cached_run_file(lines: pl.DataFrame, was_negated: bool = False) -> Path:
    """A file in the cache for lines that so far exist only in memory."""
    lines = lines.with_columns(pl.col("query").cast(pl.String))
    key = digest(text_keys(lines["query"]), text_keys(lines["doc"]), lines["score"].to_numpy(), was_negated)
    if was_negated:
        lines = lines.with_columns(distance=-pl.col("score")).drop("score")
    if "rank" in lines.columns:
        key = digest(key, lines["rank"].to_numpy())
    return cached_folder("runs", key, lambda draft: lines.write_parquet(draft / _FROM_MEMORY)) / _FROM_MEMORY


class RunFile(Likelihood):
    """`path` may be relative to the data folder. If several files have a query, the last file gives all its hits.

    `lower_is_better` is for ranks and distances. By default it is inferred from a column's name, or else the training
    labels, or else the file's rank column. `ties` orders equal scores: by `id`, as trec_eval does, or by the file's
    `rank` column. By default it is `rank` if the training labels show that to be better. `multiplier` rescales the
    scores, which matters only with a fixed γ. `spelling` holds the config's `columns` and `reading`, and is filled in
    for you.
    """

    only_known_queries = "this run's likelihood is a run file, which cannot answer new queries; use `priorlab rerank`"
    is_tied_to_data = True

    def __init__(
        self,
        path: Paths,
        multiplier: PositiveFloat = 1.0,
        spelling: dict | None = None,
        lower_is_better: bool | None = None,
        ties: Literal["id", "rank"] | None = None,
    ) -> None:
        self.paths, self.source = each_table(path), Source.parse(spelling or {})
        self.path: Path = self.paths[-1]
        self.multiplier, self.lower_is_better = multiplier, lower_is_better
        self.ties = ties
        self._is_keyed_by_text = False
        self._ids = self._spellings = pl.Series(dtype=pl.String)  # of the queries: the collection's, and this file's

    @classmethod
    def of(cls, lines: pl.DataFrame, trained_on: Likelihood, was_negated: bool = False) -> "RunFile":
        """From lines already read, with their ranks. They are taken as `trained_on`'s were, if that is a run file."""
        run_file = cls(Path("the run"))
        if isinstance(trained_on, RunFile):
            run_file.multiplier, run_file.lower_is_better = trained_on.multiplier, trained_on.lower_is_better
            run_file.ties = trained_on.ties
        run_file.was_negated = was_negated
        run_file.lines = RunLines.of(with_ties_parted(lines, run_file._tie_step))
        return run_file

    @cached_property
    def lines(self) -> RunLines:
        return RunLines.read(self.paths, self.source, self._tie_step)

    @property
    def _tie_step(self) -> float:
        return _TIE_STEP * float(np.sign(self._factor)) if self.ties == "rank" else 0.0

    @cached_property
    def was_negated(self) -> bool:
        """As it was read, since its column holds ranks or distances."""
        if len({is_negated(path, self.source) for path in self.paths}) > 1:
            raise PriorlabError("some of these run files hold scores, and others ranks or distances")
        return is_negated(self.path, self.source)

    @property
    def display_name(self) -> str:
        return "ranker" if self.path.name == _FROM_MEMORY else self.path.name

    def documents(self) -> pl.Series:
        return self.lines.doc_ids

    def query_ids(self) -> pl.Series:
        return self.lines.query_ids

    def bind(self, collection: Collection) -> None:
        if getattr(self, "corpus", None) is not collection.corpus:
            self.corpus = collection.corpus
            self._rows = self.corpus.rows_of(respelled_as(self.lines.doc_ids, self.corpus.ids, RANKED_IDS))
            self._lacks_documents = bool((self._rows < 0).any())
        queries, keys = collection.queries.table, self.lines.query_ids
        self._by_text = (
            keys.alias("key").to_frame().with_columns(text=plain_query(pl.col("key"))).unique("text", keep="first")
        )
        as_texts = queries.select(plain_query(pl.col("text")).is_in(self._by_text["text"].implode()).sum()).item()
        self._is_keyed_by_text = as_texts > queries["id"].is_in(keys.implode()).sum()
        self._ids = pl.concat([queries["id"], collection.qrels["query"]]).unique()
        self._spellings = respelled_as(self._ids, self.lines.query_ids, "the queries' ids")

    def check(self, queries: Queries) -> None:
        if not len(queries):
            return
        require_overlap(self._keys(queries), self.lines.query_ids, "the queries", f"those of {self.path}")
        if missing := len(queries) - self.count_answered(queries):
            notice(
                f"{self.path.name} has no line for {missing:,} of {len(queries):,} queries; it gives them no candidate"
            )

    def count_answered(self, queries: Queries) -> int:
        return int(np.count_nonzero(self.lines.spans(self._keys(queries))[1]))

    def listed_order(self) -> int:
        """1 if each query's lines are listed best first, -1 if worst first, and else 0."""
        starts = self.lines.starts[:1000]
        steps = np.diff(self.lines.scores[: starts[-1]] * self._factor)
        steps = np.delete(steps, starts[1:-1] - 1)  # from one query to the next
        falls, rises = int((steps < 0).sum()), int((steps > 0).sum())
        if falls + rises < _FEWEST_STEPS or min(falls, rises) > (falls + rises) / 20:
            return 0
        return 1 if falls > rises else -1

    @property
    def _factor(self) -> float:
        return -self.multiplier if self.lower_is_better and not self.was_negated else self.multiplier

    def orient(self, queries: Queries, judgments: Judgments) -> None:
        self._find_direction(queries, judgments)
        if self.ties is None:
            self._find_order_of_ties(queries, judgments)
            self.pin(ties=self.ties)

    def _find_order_of_ties(self, queries: Queries, judgments: Judgments) -> None:
        """An engine may order its ties by a rule of its own. Priors must beat that, and not an order by id."""
        depth, by_id_lines = self._shape(queries)[1], self.lines
        self.ties, by_id = "id", self.retrieve(queries, depth)
        if not ((by_id.scores[:, 1:] == by_id.scores[:, :-1]) & by_id.valid[:, 1:]).any():
            return
        self.ties = "rank"
        del self.lines
        if is_surely_better(self.retrieve(queries, depth), by_id, judgments):
            notice(f"{self.path.name} has equal scores, which keep the order of its rank column")
        else:
            self.ties, self.lines = "id", by_id_lines

    def _find_direction(self, queries: Queries, judgments: Judgments) -> None:
        if self.was_negated:
            self.lower_is_better = True
            self.pin(lower_is_better=True)
        if self.lower_is_better is not None:
            return
        direction = better_direction(self.retrieve(queries, self._shape(queries)[1]), judgments)
        reason = "it ranks the training queries far better backwards"
        if direction is None and scores_rise_with_rank(self.path, self.source):
            direction, reason = "lower", "its scores rise with its rank column"
        self.lower_is_better = direction == "lower"
        self.pin(lower_is_better=self.lower_is_better)
        if self.lower_is_better:
            notice(
                f"{self.path.name} is reversed, as for ranks or distances, since {reason}. "
                "If higher is better, set its lower_is_better to false"
            )

    def retrieve(self, queries: Queries, depth: int, boost: Boost | None = None) -> Candidates:
        shape = self._shape(queries)
        found = Candidates.empty(len(queries), min(depth, shape[1]))
        keys = self._keys(queries)
        for chunk in query_chunks(shape):
            listed = Candidates.from_pairs(chunk.stop - chunk.start, *self._pairs(keys[chunk]))
            best = boost.select(listed, depth) if boost else listed.top(depth)
            found.rows[chunk, : best.depth], found.scores[chunk, : best.depth] = best.rows, best.scores
        return found

    def score(self, queries: Queries, rows: np.ndarray) -> np.ndarray:
        query, listed, scores = self._pairs(self._keys(queries))
        keys = query.astype(np.int64) << 32 | listed
        by_key = np.argsort(keys)
        place = find(keys[by_key], np.arange(len(rows))[:, None] << 32 | rows.clip(0))
        if missing := int(((place < 0) & (rows >= 0)).sum()):
            notice(f"{self.path.name} has no score for {missing:,} candidates; they go last, in their old order")
        step = standard_deviation(scores[None], np.ones((1, len(scores)), bool))
        last = scores.min(initial=0) - step * (1 + np.arange(rows.shape[1]) / rows.shape[1])
        return np.where(place >= 0, np.append(scores[by_key], 0)[place], last)

    def _keys(self, queries: Queries) -> pl.Series:
        """What the file calls each query."""
        if self._is_keyed_by_text:
            text = pl.col("text")
            respelled = plain_query(text).replace_strict(self._by_text["text"], self._by_text["key"], default=text)
            spelled = pl.when(text.is_in(self.lines.query_ids.implode())).then(text).otherwise(respelled)
            return queries.table.select(spelled.fill_null(pl.col("id"))).to_series()
        return queries.ids.replace(self._ids, self._spellings) if len(self._ids) else queries.ids

    def _pairs(self, query_ids: pl.Series) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each of these queries' lines, as the query's place, a row and a score."""
        starts, lengths = self.lines.spans(query_ids)
        query = np.repeat(np.arange(len(query_ids)), lengths)
        line = np.arange(len(query)) + (starts + lengths - lengths.cumsum())[query]
        if self._lacks_documents:  # which a newer corpus has deleted
            is_kept = self._rows[self.lines.docs[line]] >= 0
            query, line = query[is_kept], line[is_kept]
        return query, self._rows[self.lines.docs[line]], self.lines.scores[line] * self._factor

    def _shape(self, queries: Queries) -> tuple[int, int]:
        return len(queries), int(self.lines.spans(self._keys(queries))[1].max(initial=0))
