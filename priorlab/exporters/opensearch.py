"""Σ γ·u as a `rank_feature` field of an OpenSearch index."""

import json
import shlex
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from priorlab.core.console import notice
from priorlab.core.errors import PriorlabError
from priorlab.data.read.dates import parse_moment
from priorlab.exporters.base import Export, Exporter
from priorlab.exporters.composed import ComposedPrior
from priorlab.exporters.live_index import scales_bm25, send
from priorlab.exporters.rank_feature import Feature, write_bulk, write_instructions
from priorlab.exporters.sample import Sample
from priorlab.likelihoods.base import Likelihood
from priorlab.likelihoods.bm25 import BM25
from priorlab.likelihoods.opensearch import OpenSearch
from priorlab.likelihoods.opensearch_client import server_of
from priorlab.likelihoods.run_file import RunFile
from priorlab.runs.run import Run
from priorlab.storage.atomic import atomic_folder, check_replaceable
from priorlab.storage.named_places import remember

_REFIT = "To fit it on the engine: priorlab train --from RUN --likelihood opensearch ..."
_ENGINE_K1 = 1.2  # OpenSearch's default


@dataclass(frozen=True)
class OpenSearchExport(Export):
    bulk_folder: Path | None = None  # if it is still to be sent

    def instructions(self) -> list[str]:
        lines = [
            f"Mapping: {json.dumps(self.feature.mapping(False))}",
            f"Query: {json.dumps(self.query('YOUR QUERY'))}",
        ]
        if self.bulk_folder:
            lines.append(f"To send it: sh {shlex.quote(str(self.bulk_folder / 'send.sh'))} URL/INDEX")
        return lines

    def query(self, text: str, time: Any = None) -> dict[str, Any]:
        return self.feature.query(text, np.inf if time is None else parse_moment(time))


class OpenSearchExporter(Exporter):
    """The exported query's scores are the run's plus a constant. An export never deletes a document.

    With `out` in place of `url`, it writes a bulk file, which Elasticsearch also takes: run `sh OUT/send.sh URL/INDEX`.
    The script sends one request, so split a file that exceeds the server's limit. Never send the updates if the mapping
    was refused: they could erase fields that are not in `_source`. For a run fitted to priorlab's BM25, multiply the
    boosts in a bulk export's `query.json` by 2.2 on Elasticsearch and OpenSearch 2.

    Args:
        url: The server to update. Only changed values are sent, and a 429 response is retried six times.
        index: An index whose `_id`s are the corpus's ids, or an alias over several.
        field: The field's name. An export is not atomic, so for an atomic switch, export to a new field.
        text_field: The field that queries match; by default the likelihood's, or `text`.
        documents: Also add missing documents, with text and dates. A live export creates the index if need be, and
            updates text and dates in an index that priorlab created.
        since: An earlier bulk export's folder. The new bulk file then holds only the changes.
        replace_text: With `documents`, the bulk file also replaces the text and dates of existing documents.
        same_scores: Accept a run fitted to another ranker, because your query gives the same scores.
    """

    default_name = "opensearch"
    marks_pruned = True

    def __init__(
        self,
        url: str | None = None,
        index: str | None = None,
        field: str = "prior",
        text_field: str | None = None,
        documents: bool = False,
        since: Path | None = None,
        replace_text: bool = False,
        same_scores: bool = False,
    ) -> None:
        if bool(url) != bool(index):
            raise PriorlabError("give --url with --index")
        if url:
            remember(server_of(url))
        self.url, self.index = url, index
        self.replace_text, self.same_scores = replace_text, same_scores
        self.field, self.text_field = field, text_field
        self.documents, self.since = documents, since
        self.needs_out = not url

    def check_out(self, out: Path, overwrite: bool) -> None:
        check_replaceable(out, overwrite, "export.json")

    def write_run(self, run: Run, out: Path | None) -> Export:
        composed = ComposedPrior.as_one_number(run)
        as_of = composed.as_of
        feature, corpus = self._feature(composed, run.model.posterior.likelihood), run.collection.corpus
        _check(feature.floored(None), composed)
        with ExitStack() as stack:  # the folder takes its place only once the server has everything too
            if out:
                folder = stack.enter_context(atomic_folder(out))
                written, feature = write_bulk(feature, corpus, folder, self.since, self.documents, self.replace_text)
                write_instructions(feature, folder, self.documents, as_of=as_of, floor=feature.floor, field=self.field)
            if self.url and self.index:
                written, feature = send(feature, corpus, self.url, self.index, self.documents)
        return OpenSearchExport(len(corpus), written, as_of, feature, None if self.url else out)

    def _feature(self, composed: ComposedPrior, likelihood: Likelihood) -> Feature:
        values, mean = composed.values, composed.neutral
        if isinstance(likelihood, OpenSearch):
            template = likelihood.template if likelihood.spec().get("template") and not self.text_field else None
            text_field = self.text_field or likelihood.text_field
            return Feature(self.field, values, mean, 1.0, text_field, likelihood.date_field, template)
        self._require_the_engines_scores(likelihood)
        boost = _engine_scale(likelihood)
        if isinstance(likelihood, BM25) and self.url and scales_bm25(self.url):
            boost *= _ENGINE_K1 + 1
        return Feature(self.field, values, mean, boost, self.text_field or "text")

    def _require_the_engines_scores(self, likelihood: Likelihood) -> None:
        if likelihood.lower_is_better:
            raise PriorlabError(f"λ was fitted to distances or ranks, which no OpenSearch query scores by. {_REFIT}")
        if not isinstance(likelihood, BM25 | RunFile) and not self.same_scores:
            raise PriorlabError(
                f"λ was fitted to {likelihood.spec()['type']}, whose scores are not those of OpenSearch's match query. "
                f"{_REFIT}. If your own query does give the same scores, pass --same-scores true"
            )


def _check(feature: Feature, composed: ComposedPrior) -> None:
    """Before anything is sent, since an index has no transaction."""
    values, corpus = np.nan_to_num(feature.values(), nan=-np.inf), composed.run.collection.corpus
    rounding = float(values.max()) / 2**8
    Sample.of(composed).check_priors(
        lambda ids: values[corpus.rows_of(pl.Series(ids))], composed.incoming.factor, rounding
    )


def _engine_scale(likelihood: Likelihood) -> float:
    if isinstance(likelihood, RunFile):
        return 1 / likelihood.multiplier
    if not isinstance(likelihood, BM25):
        return 1.0
    notice(f"λ was fitted to priorlab's BM25, whose scores are close to OpenSearch's but not equal. {_REFIT}")
    if likelihood.scale == "terrier":
        return float(np.log(2) / (likelihood.k1 + 1))
    return 1.0
