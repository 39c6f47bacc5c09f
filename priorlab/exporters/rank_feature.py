"""The composed prior as an OpenSearch `rank_feature`: in a bulk file, or sent to a live index."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from priorlab.core.arrays import slices
from priorlab.core.console import notice, progress
from priorlab.core.context import iso
from priorlab.core.errors import PriorlabError, some
from priorlab.data.corpus import Corpus, positions_in
from priorlab.likelihoods.opensearch_client import connect, match_query, talking_to
from priorlab.storage.manifest import read_manifest, write_manifest

_CHUNK = 1000
_OURS = "priorlab_documents"  # in the _meta of an index whose text and dates priorlab may replace
_RETRIES, _FIRST_WAIT = 6, 1  # after a 429; the wait is in seconds, and doubles


@dataclass(frozen=True)
class Feature:
    """A rank feature is positive and keeps 9 significant bits, so it holds the prior's height above a floor."""

    name: str
    prior: np.ndarray  # by row; -inf where pruned
    boost: float  # from the units of the run's likelihood to the engine's
    text_field: str = "text"
    date_field: str = "date"

    def floor(self, earlier: float | None) -> float:
        """An earlier export's floor stays while it can: moving it would change every document's value."""
        kept = self.prior[np.isfinite(self.prior)]
        lowest = float(kept.min())
        span = float(np.ptp(kept)) or 1.0
        if earlier is not None and lowest - span / 2 < earlier < lowest:
            return earlier
        return lowest - span / 16

    def values(self, floor: float) -> np.ndarray:
        """Rounded here, since Lucene would cut the other bits off. NaN where pruned."""
        bits = np.where(np.isfinite(self.prior), self.prior - floor, 0).astype(np.float32).view(np.uint32)
        rounded = ((bits + np.uint32(1 << 14)) >> 15 << 15).view(np.float32)
        return np.where(np.isfinite(self.prior), rounded.clip(np.finfo(np.float32).tiny), np.nan)

    def mapping(self, with_documents: bool) -> dict[str, Any]:
        feature = {self.name: {"type": "rank_feature"}}
        if not with_documents:
            return {"properties": feature}
        documents = {self.text_field: {"type": "text", "analyzer": "english"}, self.date_field: {"type": "date"}}
        return {"properties": feature | documents, "_meta": {_OURS: True}}

    def query(self, text: str, time: float = np.inf) -> dict[str, Any]:
        """A pruned document has no feature, so the clause is then required."""
        query = match_query(text, self.text_field, self.date_field, time)
        clause = {"rank_feature": {"field": self.name, "linear": {}, "boost": self.boost}}
        occurrence = "should" if np.isfinite(self.prior).all() else "must"
        query["bool"].setdefault(occurrence, []).append(clause)
        return {"query": query}

    def updates(
        self, corpus: Corpus, rows: np.ndarray, values: np.ndarray, with_documents: bool, replaces: bool = True
    ) -> Iterator[tuple[str, dict]]:
        """Unless it `replaces`, a document that the index already has gets the prior alone."""
        for part in slices(len(rows), _CHUNK):
            texts = corpus.texts(rows[part]) if with_documents else [""] * len(rows[part])
            for doc, row, text in zip(corpus.ids.gather(rows[part]), rows[part], texts, strict=True):
                prior = {self.name: None if np.isnan(values[row]) else float(values[row])}
                if not with_documents:
                    yield doc, {"doc": prior, "doc_as_upsert": False}
                    continue
                date = None if np.isnan(corpus.dates[row]) else iso(corpus.dates[row])
                whole = prior | {self.text_field: text, self.date_field: date}
                if replaces:
                    yield doc, {"doc": whole, "doc_as_upsert": True}
                else:
                    yield doc, {"doc": prior, "upsert": whole}


def write_bulk(
    feature: Feature, corpus: Corpus, folder: Path, since: Path | None, with_documents: bool
) -> tuple[int, float]:
    """The number of updates and the floor. With `since`, an earlier export's folder, only the changes are written."""
    if since and read_manifest(since, "export")["field"] != feature.name:
        raise PriorlabError(f"{since} filled another field; a new field needs every value, so leave out --since")
    floor = feature.floor(read_manifest(since, "export").get("floor") if since else None)
    values = feature.values(floor)
    rows = _changed_rows(since, corpus, values, with_documents) if since else np.arange(len(corpus))
    with (folder / "bulk.ndjson").open("w", encoding="utf-8", newline="\n") as file:
        for doc, update in feature.updates(corpus, rows, values, with_documents):
            file.write(f"{json.dumps({'update': {'_id': doc}})}\n{json.dumps(update)}\n")
    text_keys = corpus.text_keys if with_documents else np.zeros_like(corpus.text_keys)  # 0: no text was exported
    pl.DataFrame({"id": corpus.ids, "value": values, "text_key": text_keys}).write_parquet(folder / "values.parquet")
    return len(rows), floor


def _changed_rows(since: Path, corpus: Corpus, values: np.ndarray, with_documents: bool) -> np.ndarray:
    earlier = pl.read_parquet(since / "values.parquet")
    place = positions_in(earlier["id"], corpus.ids)
    is_changed = (place < 0) | _differ(earlier["value"].to_numpy()[place], values)
    if with_documents:
        is_changed |= earlier["text_key"].to_numpy()[place] != corpus.text_keys
    return np.flatnonzero(is_changed)


def write_instructions(feature: Feature, folder: Path, with_documents: bool, **about: Any) -> None:
    for name, body in (("mapping", feature.mapping(with_documents)), ("query", feature.query("YOUR QUERY"))):
        (folder / f"{name}.json").write_text(json.dumps(body, indent=2), encoding="utf-8")
    write_manifest(folder, "export", about)


def send(feature: Feature, corpus: Corpus, url: str, index: str, with_documents: bool) -> tuple[int, float]:
    """The number of updates and the floor. The index itself says what has changed, so a cut-off export resumes."""
    client = connect(url)
    from opensearchpy.helpers import streaming_bulk

    with talking_to(url):
        floor, is_ours = _prepare(client, feature, index, with_documents)
        values = feature.values(floor)
        sent = 0
        failures = []
        for part in progress(slices(len(corpus), _CHUNK), "Sending"):
            rows = np.arange(part.start, part.stop)
            updates = list(feature.updates(corpus, rows, values, with_documents, replaces=is_ours))
            actions = _needed_actions(client, index, updates)
            results = streaming_bulk(
                client, actions, max_retries=_RETRIES, initial_backoff=_FIRST_WAIT, raise_on_error=False, yield_ok=False
            )
            failures += [result["update"] for _, result in results]
            sent += len(actions)
        client.indices.refresh(index=index)
        if (others := client.count(index=index)["count"] - len(corpus)) > 0:
            notice(
                f"{others:,} documents of '{index}' are not in the corpus; each keeps its earlier prior, or has none"
            )
    if failures:
        reasons = dict.fromkeys(_reason(failure) for failure in failures)
        raise PriorlabError(
            f"{len(failures):,} of {sent:,} updates failed ({', '.join(islice(reasons, 3))}), "
            f"for {some(f['_id'] for f in failures)}. "
            "The others are in place, and the same command sends only what is left. --documents adds missing documents"
        )
    return sent, floor


def _needed_actions(client: Any, index: str, updates: list[tuple[str, dict]]) -> list[dict[str, Any]]:
    """A bulk action for each update that the index does not hold yet."""
    _, first_update = updates[0]
    fields = list(first_update["doc"])
    held = client.mget(body={"ids": [doc for doc, _ in updates]}, index=index, _source_includes=fields)["docs"]
    actions = []
    for (doc, update), old in zip(updates, held, strict=True):
        stored = {name: old.get("_source", {}).get(name) for name in fields}
        if not old.get("found") or stored != update["doc"]:
            actions.append({"_op_type": "update", "_index": index, "_id": doc, **update})
    return actions


def _reason(failure: dict[str, Any]) -> str:
    error = failure["error"]
    kind = error.get("type") if isinstance(error, dict) else error
    return f"{failure['status']} {kind}"


def _prepare(client: Any, feature: Feature, index: str, with_documents: bool) -> tuple[float, bool]:
    """The floor, and whether the index's documents are priorlab's."""
    if not client.indices.exists(index=index):
        if not with_documents:
            raise PriorlabError(f"there is no index '{index}'; pass --documents to create it with the corpus's text")
        client.indices.create(index=index, body={"mappings": feature.mapping(True)})
    meta = next(iter(client.indices.get_mapping(index=index).values()))["mappings"].get("_meta", {})
    matched = client.indices.get_field_mapping(index=index, fields=feature.text_field)
    if not any(own["mappings"] for own in matched.values()):
        notice(
            f"'{index}' has no field '{feature.text_field}', so the query finds nothing; name yours with --text-field"
        )
    key = f"priorlab_floor_{feature.name}"
    floor = feature.floor(meta.get(key))
    client.indices.put_mapping(index=index, body=feature.mapping(False) | {"_meta": meta | {key: floor}})
    return floor, _OURS in meta


def _differ(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    return (old != new) & ~(np.isnan(old) & np.isnan(new))
