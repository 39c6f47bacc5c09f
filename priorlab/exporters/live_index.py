"""Sending a rank feature to a live OpenSearch index, or to each index behind an alias."""

from itertools import islice
from typing import Any

import numpy as np

from priorlab.core.arrays import slices
from priorlab.core.console import notice, progress
from priorlab.core.errors import PriorlabError, some
from priorlab.data.corpus import Corpus
from priorlab.exporters.rank_feature import CHUNK, OURS, Feature
from priorlab.likelihoods.opensearch_client import connect, patiently, talking_to

_RETRIES, _FIRST_WAIT = 6, 1  # after a 429; the wait is in seconds, and doubles
_MOST_HITS = 10_000  # of one search, by OpenSearch's default


def scales_bm25(url: str) -> bool:
    """Whether the server's BM25 is Lucene's times k1 + 1, as it is before OpenSearch 3."""
    with talking_to(url):
        version = connect(url).info()["version"]
    return version.get("distribution") != "opensearch" or int(version["number"].split(".")[0]) < 3


def send(feature: Feature, corpus: Corpus, url: str, index: str, with_documents: bool) -> tuple[int, Feature]:
    """The number of updates, and the feature on its floor. The index says what has changed, so an export resumes."""
    client = connect(url)
    from opensearchpy.helpers import streaming_bulk

    with talking_to(url):
        feature, is_ours = _prepare(client, feature, index, with_documents)
        values = feature.values()
        sent = 0
        failures = []
        for part in progress(slices(len(corpus), CHUNK), "Sending"):
            rows = np.arange(part.start, part.stop)
            updates = dict(feature.updates(corpus, rows, values, with_documents, replaces=is_ours))
            actions = _needed_actions(client, index, updates)
            results = streaming_bulk(
                client, actions, max_retries=_RETRIES, initial_backoff=_FIRST_WAIT, raise_on_error=False, yield_ok=False
            )
            failures += [result["update"] for _, result in results]
            sent += len(actions)
        client.indices.refresh(index=index)
        if (others := client.count(index=index)["count"] - len(corpus)) > 0:
            notice(
                f"{others:,} documents of '{index}' are not in the corpus; each keeps its earlier prior, or is neutral"
            )
    if failures:
        reasons = dict.fromkeys(_reason(failure) for failure in failures)
        raise PriorlabError(
            f"{len(failures):,} of {sent:,} updates failed ({', '.join(islice(reasons, 3))}), "
            f"for {some(f['_id'] for f in failures)}. "
            "The others are in place, and the same command sends only what is left. --documents adds missing documents"
        )
    return sent, feature


def _needed_actions(client: Any, index: str, updates: dict[str, dict]) -> list[dict[str, Any]]:
    """A bulk action for each update that the index does not hold yet.

    A search finds them, since unlike a get it needs neither a document's own index nor its routing.
    """
    fields = list(next(iter(updates.values()))["doc"])
    body = {"query": {"ids": {"values": list(updates)}}, "_source": fields, "size": _MOST_HITS}
    hits = patiently(lambda: client.search(index=index, body=body, allow_partial_search_results=False))["hits"]["hits"]
    actions = []
    for hit in hits:
        update = updates[hit["_id"]]
        if {name: hit.get("_source", {}).get(name) for name in fields} != update["doc"]:
            place = {key: hit[key] for key in ("_index", "_id", "_routing") if key in hit}
            actions.append({"_op_type": "update", **place, **update})
    found = {hit["_id"] for hit in hits}
    for doc, update in updates.items():
        if doc not in found:
            actions.append({"_op_type": "update", "_index": index, "_id": doc, **update})
    return actions


def _reason(failure: dict[str, Any]) -> str:
    error = failure["error"]
    kind = error.get("type") if isinstance(error, dict) else error
    return f"{failure['status']} {kind}"


def _prepare(client: Any, feature: Feature, index: str, with_documents: bool) -> tuple[Feature, bool]:
    """The feature on its floor, and whether the index's documents are priorlab's."""
    if not client.indices.exists(index=index):
        if not with_documents:
            raise PriorlabError(f"there is no index '{index}'; pass --documents to create it with the corpus's text")
        client.indices.create(index=index, body={"mappings": feature.mapping(True)})
    mappings = {name: found["mappings"] for name, found in client.indices.get_mapping(index=index).items()}
    if not mappings:
        raise PriorlabError(f"no index matches '{index}'")
    for name, mapping in mappings.items():
        _require_whole_source(name, mapping.get("_source", {}))
    matched = client.indices.get_field_mapping(index=index, fields=feature.text_field)
    if not feature.template and not with_documents and not any(found["mappings"] for found in matched.values()):
        raise PriorlabError(
            f"'{index}' has no field '{feature.text_field}', so the query would find nothing; set --text-field"
        )
    key = f"priorlab_floor_{feature.name}"
    metas = {name: mapping.get("_meta", {}) for name, mapping in mappings.items()}
    feature = feature.floored(next((meta[key] for meta in metas.values() if key in meta), None))
    for name, meta in metas.items():
        client.indices.put_mapping(index=name, body=feature.mapping(False) | {"_meta": meta | {key: feature.floor}})
    client.indices.refresh(index=index)
    return feature, all(OURS in meta for meta in metas.values())


def _require_whole_source(index: str, source: dict[str, Any]) -> None:
    """An update rebuilds a document from its `_source`, so it erases any field that is not there."""
    if source.get("enabled") is False or source.get("includes") or source.get("excludes"):
        raise PriorlabError(
            f"'{index}' does not keep all of each document in _source ({source}), so an update would erase the rest. "
            "Nothing was sent. Export --to csv, and add the prior where you index documents; or re-rank --to bundle"
        )
