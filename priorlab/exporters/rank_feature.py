"""The composed prior as an OpenSearch `rank_feature`: its values, its query, and a bulk file of it."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from priorlab.core.arrays import slices
from priorlab.core.context import iso
from priorlab.core.errors import PriorlabError
from priorlab.data.corpus import Corpus
from priorlab.data.ids import positions_in
from priorlab.likelihoods.query_template import QueryTemplate
from priorlab.storage.manifest import read_manifest, write_manifest

CHUNK = 1000
OURS = "priorlab_documents"  # in the _meta of an index whose text and dates priorlab may replace


# An update erases the fields that an index keeps out of _source, and a bulk file cannot ask about those. So its mapping
# is one that such an index refuses, and each update has a value that is refused without that mapping. An index with
# `dynamic: false` ignores that value, so the script sends no update before the mapping has been accepted.
_WHOLE_SOURCE = {"enabled": True, "includes": [], "excludes": []}
_GUARD, _GUARD_VALUE, _GUARD_MAPPING = "priorlab_guard", [0, {}], {"type": "object", "enabled": False}
_SEND = """#!/bin/sh
# Usage: sh send.sh URL/INDEX [options of curl]
set -e
index=$1 here=$(dirname "$0")
shift
curl -sS --fail "$@" -X PUT "$index/_mapping" -H 'Content-Type: application/json' \\
    --data-binary "@$here/mapping.json" || {
    echo "Nothing was sent. If the index keeps fields out of _source, an update would erase them." >&2
    exit 1
}
[ -s "$here/bulk.ndjson" ] || exit 0
curl -sS --fail "$@" "$index/_bulk?filter_path=errors,items.*.error" -H 'Content-Type: application/x-ndjson' \\
    --data-binary "@$here/bulk.ndjson" | tee /dev/stderr | grep -q '"errors":false'
"""


@dataclass(frozen=True)
class Feature:
    """A rank feature is positive and keeps 9 significant bits, so it holds the prior's height above a floor."""

    name: str
    prior: np.ndarray  # by row; -inf where pruned
    mean: float  # the prior of a document that has none
    boost: float  # from the units of the run's likelihood to the engine's
    text_field: str = "text"
    date_field: str = "date"
    template: QueryTemplate | None = None  # by default, a match on `text_field`
    floor: float = 0.0  # which `floored` sets

    @cached_property
    def prunes(self) -> bool:
        return not np.isfinite(self.prior).all()

    def floored(self, earlier: float | None) -> "Feature":
        """An earlier export's floor stays while it can: moving it would change every document's value."""
        kept = self.prior[np.isfinite(self.prior)]
        lowest = min(float(kept.min()), self.mean)  # a new document's may be the lowest, and its boost must be positive
        span = float(np.ptp(kept)) or 1.0
        if earlier is not None and lowest - span / 2 < earlier < lowest:
            return replace(self, floor=earlier)
        return replace(self, floor=lowest - span / 16)

    def values(self) -> np.ndarray:
        """Rounded here, since Lucene would cut the other bits off. NaN where pruned."""
        bits = np.where(np.isfinite(self.prior), self.prior - self.floor, 0).astype(np.float32).view(np.uint32)
        rounded = ((bits + np.uint32(1 << 14)) >> 15 << 15).view(np.float32)
        return np.where(np.isfinite(self.prior), rounded.clip(np.finfo(np.float32).tiny), np.nan)

    def mapping(self, with_documents: bool) -> dict[str, Any]:
        feature = {self.name: {"type": "rank_feature"}}
        if self.prunes:
            feature[f"{self.name}_pruned"] = {"type": "boolean"}
        if not with_documents:
            return {"properties": feature}
        documents = {self.text_field: {"type": "text", "analyzer": "english"}, self.date_field: {"type": "date"}}
        return {"properties": feature | documents, "_meta": {OURS: True}}

    def query(self, text: str, time: float = np.inf) -> dict[str, Any]:
        """A document indexed after the export has no feature, and gets the neutral value."""
        query = (self.template or QueryTemplate.matching(self.text_field)).query(text, self.date_field, time)
        lacking = {"bool": {"must_not": {"exists": {"field": self.name}}}}
        query["bool"]["should"] = [
            {"rank_feature": {"field": self.name, "linear": {}, "boost": self.boost}},
            {"constant_score": {"filter": lacking, "boost": self.boost * (self.mean - self.floor)}},
        ]
        if self.prunes:
            query["bool"].setdefault("must_not", []).append({"term": {f"{self.name}_pruned": True}})
        return {"query": query}

    def updates(
        self, corpus: Corpus, rows: np.ndarray, values: np.ndarray, with_documents: bool, replaces: bool = True
    ) -> Iterator[tuple[str, dict]]:
        """Unless it `replaces`, a document that the index already has gets the prior alone."""
        for part in slices(len(rows), CHUNK):
            texts = corpus.texts(rows[part]) if with_documents else [""] * len(rows[part])
            for doc, row, text in zip(corpus.ids.gather(rows[part]), rows[part], texts, strict=True):
                prior = {self.name: None if np.isnan(values[row]) else float(values[row])}
                if self.prunes:
                    prior[f"{self.name}_pruned"] = bool(np.isnan(values[row]))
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
    feature: Feature, corpus: Corpus, folder: Path, since: Path | None, with_documents: bool, replaces: bool
) -> tuple[int, Feature]:
    """The number of updates, and the feature on its floor. `since` an earlier export, only changes are written."""
    if since and read_manifest(since, "export")["field"] != feature.name:
        raise PriorlabError(f"{since} filled another field; a new field needs every value, so leave out --since")
    feature = feature.floored(read_manifest(since, "export").get("floor") if since else None)
    values = feature.values()
    rows = _changed_rows(since, corpus, values, with_documents) if since else np.arange(len(corpus))
    with (folder / "bulk.ndjson").open("w", encoding="utf-8", newline="\n") as file:
        for doc, update in feature.updates(corpus, rows, values, with_documents, replaces):
            update["doc"][_GUARD] = _GUARD_VALUE
            file.write(f"{json.dumps({'update': {'_id': doc}})}\n{json.dumps(update)}\n")
    text_keys = corpus.text_keys if with_documents else np.zeros_like(corpus.text_keys)  # 0: no text was exported
    pl.DataFrame({"id": corpus.ids, "value": values, "text_key": text_keys}).write_parquet(folder / "values.parquet")
    return len(rows), feature


def _changed_rows(since: Path, corpus: Corpus, values: np.ndarray, with_documents: bool) -> np.ndarray:
    earlier = pl.read_parquet(since / "values.parquet")
    place = positions_in(earlier["id"], corpus.ids)
    is_changed = (place < 0) | _differ(earlier["value"].to_numpy()[place], values)
    if with_documents:
        is_changed |= earlier["text_key"].to_numpy()[place] != corpus.text_keys
    return np.flatnonzero(is_changed)


def write_instructions(feature: Feature, folder: Path, with_documents: bool, **about: Any) -> None:
    mapping = feature.mapping(with_documents) | {"_source": _WHOLE_SOURCE}
    mapping["properties"][_GUARD] = _GUARD_MAPPING
    for name, body in (("mapping", mapping), ("query", feature.query("YOUR QUERY"))):
        (folder / f"{name}.json").write_text(json.dumps(body, indent=2), encoding="utf-8")
    (folder / "send.sh").write_text(_SEND, encoding="utf-8", newline="\n")
    write_manifest(folder, "export", about)


def _differ(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    return (old != new) & ~(np.isnan(old) & np.isnan(new))
