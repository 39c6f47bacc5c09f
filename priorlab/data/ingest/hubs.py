"""Collections from ir_datasets, and the joining of splits that number their records apart."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from priorlab.core.console import notice
from priorlab.core.errors import PriorlabError
from priorlab.data.ingest.parts import Parts

Record = dict[str, Any]
Renamed = dict[str, dict[str, str]]  # by split, the new names of some ids
_SPLITS = ("train", "dev", "test")
_WATCHED = 2_000_000  # documents, among which a repeated id is dropped; past them it is refused
_NOT_TEXT = ("title", "url", "date", "source", "author")


def ir_datasets_parts(name: str) -> Parts:
    """The id's train, dev and test subsets, or else its own judgments as "test".

    Several ids over one corpus are written `train=ID,test=ID`.
    """
    import ir_datasets

    try:
        subsets = {split: ir_datasets.load(subset) for split, subset in subset_ids(name, ir_datasets.registry).items()}
    except KeyError as error:
        raise PriorlabError(f"ir_datasets has no dataset {error}; its catalogue is at ir-datasets.com") from None
    first = next(iter(subsets.values()))
    asked = {
        split: (_with_text(item, "query_id") for item in _fetched(subset.queries_iter, name))
        for split, subset in subsets.items()
        if subset.has_queries()
    }
    queries, renamed = merged_splits(asked, "queries")
    qrels = {
        split: renamed_judgments(
            (item._asdict() for item in _fetched(subset.qrels_iter, name)), renamed.get(split, {}), {}
        )
        for split, subset in subsets.items()
        if subset.has_qrels()
    }
    if not first.has_docs():
        return Parts(queries=queries or None, qrels=qrels)
    documents = (_with_text(item, "doc_id") for item in _fetched(first.docs_iter, name))
    return Parts(_first_of_each(documents), queries or None, qrels)


def subset_ids(name: str, registry: Any) -> dict[str, str]:
    if "=" in name:
        return {split: subset for split, _, subset in (entry.partition("=") for entry in name.split(","))}
    ids = {split: f"{name}/{split}" for split in _SPLITS if f"{name}/{split}" in registry}
    if f"{name}/dev/small" in registry:
        ids["dev"] = f"{name}/dev/small"
        notice(f"dev is {ids['dev']}, which papers report; to choose, write irds:train=ID,dev=ID")
    return ids or {"test": name}


def _fetched(iterate: Callable[[], Iterable[Any]], name: str) -> Iterator[Any]:
    try:
        yield from iterate()
    except (OSError, RuntimeError) as error:
        raise PriorlabError(f"ir_datasets could not fetch '{name}': {str(error)[:300]}") from None


def _with_text(item: Any, id_name: str) -> Record:
    record = {key: value for key, value in item._asdict().items() if not isinstance(value, bytes)}
    record = {"id": record.pop(id_name), **record}
    if "text" in record:
        return record
    if hasattr(item, "default_text"):
        text = item.default_text()
        if id_name == "doc_id" and isinstance(record.get("title"), str) and record["title"] in text:
            del record["title"]  # or it would be there twice
        return record | {"text": text}
    others = [key for key, value in record.items() if isinstance(value, str) and not key.endswith(("id", *_NOT_TEXT))]
    if id_name == "query_id":
        return record | {"text": record.get("title") or " ".join(record[key] for key in others[:1])}
    text = " ".join(record.pop(key) for key in others)
    return record | {"text": text}


def _first_of_each(documents: Iterable[Record]) -> Iterator[Record]:
    seen, repeats = set[str](), 0
    for document in documents:
        if document["id"] in seen:
            repeats += 1
            continue
        if len(seen) < _WATCHED:
            seen.add(document["id"])
        yield document
    if repeats:
        notice(f"{repeats:,} documents repeat an earlier one's id; the first of each is kept")


def merged_splits(by_split: Mapping[str, Iterable[Record]], what: str) -> tuple[list[Record], Renamed]:
    """Splits may list the same record. Where they give one id to different texts, test keeps it, and then dev."""
    kept: dict[str, Record] = {}
    renamed: Renamed = {}
    for split in sorted(by_split, key=lambda name: (name != "test", name not in ("dev", "validation"))):
        for record in by_split[split]:
            key = "_id" if "_id" in record else "id"
            name = str(record[key])
            if kept.setdefault(name, record).get("text") != record.get("text"):
                renamed.setdefault(split, {})[name] = f"{split}:{name}"
                kept[f"{split}:{name}"] = record | {key: f"{split}:{name}"}
    if count := sum(map(len, renamed.values())):
        notice(f"{count:,} {what} have an id that another split gives to another text; each is now SPLIT:ID")
    return list(kept.values()), renamed


def renamed_judgments(
    rows: Iterable[Record], queries: Mapping[str, str], documents: Mapping[str, str]
) -> Iterator[Record]:
    renames = {"query_id": queries, "query-id": queries, "doc_id": documents, "corpus-id": documents}
    for row in rows:
        judgment = {key: row[key] for key in ("query_id", "doc_id", "relevance")} if "relevance" in row else row
        judgment = judgment | {
            key: names.get(str(judgment[key]), judgment[key]) for key, names in renames.items() if key in judgment
        }
        if "corpus-ids" in judgment:
            judgment["corpus-ids"] = [documents.get(str(doc), doc) for doc in judgment["corpus-ids"]]
        yield judgment
