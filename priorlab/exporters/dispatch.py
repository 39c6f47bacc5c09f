"""Hand a run's composed prior, or a score store, to another system."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from priorlab.core.console import notice
from priorlab.core.errors import PriorlabError
from priorlab.data.dates import parse_moment
from priorlab.exporters.rank_feature import Feature, send, write_bulk, write_instructions
from priorlab.runs.composed import as_store, composed_prior
from priorlab.runs.run import Run
from priorlab.storage import qualcache
from priorlab.storage.atomic import atomic_file, atomic_folder, check_replaceable
from priorlab.storage.manifest import has_manifest
from priorlab.storage.score_store import ScoreStore

_MARKERS = {"opensearch": "export.json", "pyterrier": qualcache.MARKER, "parquet": None}


@dataclass(frozen=True)
class Export:
    documents: int
    written: int  # fewer, where only changes were sent
    as_of: str | None
    feature: Feature | None = None

    def query(self, text: str, time: Any = None) -> dict[str, Any]:
        """The body of an OpenSearch search that ranks by the posterior, over documents older than `time`."""
        if self.feature is None:
            raise PriorlabError("only an export to opensearch has a query")
        return self.feature.query(text, np.inf if time is None else parse_moment(time))


def export(
    run: Run | str | Path,
    to: str,
    out: str | Path | None = None,
    *,
    as_of: Any = None,
    overwrite: bool = False,
    url: str | None = None,
    index: str | None = None,
    field: str = "prior",
    text_field: str | None = None,
    documents: bool = False,
    since: str | Path | None = None,
) -> Export:
    """`to` is opensearch, pyterrier or parquet; the last two also take a score store in place of a run.

    For OpenSearch, `url` and `index` send it live, and `out` gets a bulk file, of the changes `since` an earlier one.
    `documents` sends text and dates too.
    """
    if to not in _MARKERS:
        raise PriorlabError(f"cannot export to '{to}'; the choices are: {', '.join(_MARKERS)}")
    if bool(url) != bool(index) or not (out or url) or (to != "opensearch" and (url or since or documents)):
        raise PriorlabError("give --out; or, for opensearch alone, --url with --index")
    if out:
        check_replaceable(Path(out), overwrite, _MARKERS[to])
    if not isinstance(run, Run) and has_manifest(Path(run), "store") and to != "opensearch":
        if as_of:
            raise PriorlabError("a store's scores are fixed, so --as-of needs a run")
        return _write_store(ScoreStore.open(run), to, Path(out or ""), None)
    run = (run if isinstance(run, Run) else Run.load(run)).adjusted(as_of=as_of)
    (values, stated), corpus = composed_prior(run), run.collection.corpus
    if to != "opensearch":
        return _write_store(as_store(run, values, stated), to, Path(out or ""), stated)
    likelihood = run.config.likelihood
    fields = text_field or likelihood.get("text_field", "text"), likelihood.get("date_field", "date")
    feature = Feature(field, values, _engine_scale(likelihood), *fields)
    with ExitStack() as stack:
        folder = stack.enter_context(atomic_folder(Path(out))) if out else None
        if folder:
            written, floor = write_bulk(feature, corpus, folder, Path(since) if since else None, documents)
            write_instructions(feature, folder, documents, as_of=stated, floor=floor, field=field)
        if url and index:
            written, _ = send(feature, corpus, url, index, documents)
    return Export(len(corpus), written, stated, feature)


def _write_store(store: ScoreStore, to: str, out: Path, as_of: str | None) -> Export:
    if to == "pyterrier":
        with atomic_folder(out) as draft:
            qualcache.write_qualcache(store, draft)
    else:
        with atomic_file(out) as draft, draft.open("wb") as file:
            metadata = {"priorlab.version": "1", "priorlab.scale": store.scale, "priorlab.as_of": as_of or ""}
            pl.DataFrame({"id": store.ids, "prior": np.asarray(store.scores)}).write_parquet(file, metadata=metadata)
    return Export(len(store.ids), len(store.ids), as_of)


def _engine_scale(likelihood: dict[str, Any]) -> float:
    if likelihood["type"] == "opensearch":
        return 1.0
    advice = "For an exact λ, fit it on the engine: priorlab train --from RUN --likelihood opensearch ..."
    if likelihood["type"] != "bm25":
        notice(
            f"the prior is in the units of {likelihood['type']}; "
            f"the query's match clause must score as that does. {advice}"
        )
        return 1.0
    notice(f"λ was fitted to priorlab's BM25, whose scores are close to OpenSearch's but not equal. {advice}")
    return float(np.log(2) / (likelihood["k1"] + 1)) if likelihood["scale"] == "terrier" else 1.0
