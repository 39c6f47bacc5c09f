"""An OpenSearch index's own scores as the likelihood, so that λ is learned on that engine's scale."""

from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from priorlab.core.arrays import slices
from priorlab.core.candidates import Candidates
from priorlab.core.console import notice
from priorlab.core.errors import PriorlabError, require
from priorlab.data.queries import Queries
from priorlab.data.trec.files import require_overlap
from priorlab.likelihoods.base import Boost, Likelihood
from priorlab.likelihoods.opensearch_client import connect, patiently, server_of, talking_to
from priorlab.likelihoods.query_template import QueryTemplate


class OpenSearch(Likelihood):
    """The index's `_id`s are the corpus's ids.

    `template` is your own query, or a JSON file of it, with `{{query}}` for the text.
    Without one, it matches `text_field`.
    """

    is_tied_to_data = heeds_time = True
    needs_curve = False  # the engine could not apply one

    def __init__(
        self,
        url: str,
        index: str,
        text_field: str = "text",
        date_field: str = "date",
        template: dict[str, Any] | Path | None = None,
    ) -> None:
        self.url, self.index, self.text_field, self.date_field = url, index, text_field, date_field
        server_of(url)  # which refuses a secret before it can be saved
        self.template = QueryTemplate.matching(text_field)
        self._needed_fields = [text_field]
        if template is not None:
            self.template, self._needed_fields = QueryTemplate.read(template), []
            self.pin(template=self.template.clause)  # so that the run does not depend on the file

    @cached_property
    def client(self) -> Any:
        return connect(self.url)

    def check(self, queries: Queries) -> None:
        queries.require_text("OpenSearch")
        needed = list(self._needed_fields)
        if np.isfinite(queries.context.times).any() and self.corpus.table["date"].count():
            needed.append(self.date_field)
        with talking_to(self.url):
            mapped = self.client.indices.get_field_mapping(index=self.index, fields=needed or "_id")
        for field in needed:
            if not any(field in index["mappings"] for index in mapped.values()):
                raise PriorlabError(f"the index '{self.index}' has no field '{field}'; set text_field and date_field")

    @property
    def fingerprint(self) -> Any:
        with talking_to(self.url):
            indexes = self.client.indices.stats(index=self.index, metric="docs,refresh", level="shards")["indices"]
        shards = []
        for index in indexes.values():
            for copy in chain(*index["shards"].values()):
                docs = copy["docs"]
                shards.append([index["uuid"], copy["seq_no"]["max_seq_no"], docs["count"], docs["deleted"]])
        return [self.spec(), sorted(shards)]

    def retrieve(self, queries: Queries, depth: int, boost: Boost | None = None) -> Candidates:
        if boost:
            raise PriorlabError("to search OpenSearch's whole index with priors, send them there: priorlab export")
        asked = zip(queries.texts, queries.context.times, strict=True)
        bodies = [{"query": self.template.query(text, self.date_field, at), "size": depth} for text, at in asked]
        lists = [hits for part in slices(len(bodies), 16) for hits in self._search(bodies[part])]
        ids = pl.Series([hit["_id"] for hits in lists for hit in hits], dtype=pl.String)
        scores = np.array([hit["_score"] for hits in lists for hit in hits])
        rows = self.corpus.rows_of(ids)
        if unknown := int((rows < 0).sum()):
            require_overlap(self.corpus.ids, ids, "the corpus", f"the hits of '{self.index}'")
            notice(f"{unknown:,} hits of '{self.index}' are not in the corpus, and are dropped")
        query = np.repeat(np.arange(len(lists)), [len(hits) for hits in lists])
        kept = rows >= 0
        # The engine knows only the start of a day that dates a document.
        kept[kept] = self.corpus.visible_from[rows[kept]] < queries.context.times[query[kept]]
        return Candidates.from_pairs(len(queries), query[kept], rows[kept], scores[kept])

    def _search(self, bodies: list[dict[str, Any]]) -> list[list[dict[str, Any]]]:
        lean = {"_source": False, "track_total_hits": False}
        lines = [line for body in bodies for line in ({"search_type": "query_then_fetch"}, body | lean)]

        def ask() -> list[dict[str, Any]]:
            reply = self.client.msearch(body=lines, index=self.index)
            if any(response.get("status") == 429 for response in reply["responses"]):
                raise require("opensearchpy", "opensearch").TransportError(429, "too many requests")
            return reply["responses"]

        with talking_to(self.url):
            responses = patiently(ask)
        for response in responses:
            if "hits" not in response or response["timed_out"] or response["_shards"]["failed"]:
                raise PriorlabError(
                    f"a search of '{self.index}' failed: {str(response.get('error') or response.get('_shards'))[:400]}"
                )
        return [response["hits"]["hits"] for response in responses]
