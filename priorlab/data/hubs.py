"""Collections from ir_datasets and from Hugging Face `datasets`."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from priorlab.core.errors import PriorlabError, require
from priorlab.data.ingest import Parts

_SPLITS = ("train", "dev", "test")


def ir_datasets_parts(name: str) -> Parts:
    """The id's train, dev and test subsets, or else its own judgments as "test".

    Several ids over one corpus are written `train=ID,test=ID`.
    """
    import ir_datasets

    if "=" in name:
        entries = [entry.partition("=") for entry in name.split(",")]
        ids = {split: subset for split, _, subset in entries}
    else:
        ids = {split: f"{name}/{split}" for split in _SPLITS if f"{name}/{split}" in ir_datasets.registry}
    try:
        subsets = {split: ir_datasets.load(subset) for split, subset in (ids or {"test": name}).items()}
    except KeyError as error:
        raise PriorlabError(f"ir_datasets has no dataset {error}; its catalogue is at ir-datasets.com") from None
    first = next(iter(subsets.values()))
    judged = {split: subset for split, subset in subsets.items() if subset.has_qrels()}
    asked = [_records(subset.queries_iter, "query_id", name) for subset in subsets.values() if subset.has_queries()]
    queries = {query["id"]: query for query in chain(*asked)}  # splits may list the same query
    return Parts(
        corpus=_records(first.docs_iter, "doc_id", name) if first.has_docs() else None,
        queries=list(queries.values()) or None,
        qrels={split: _records(subset.qrels_iter, None, name) for split, subset in judged.items()},
    )


def _records(iterate: Any, id_name: str | None, name: str) -> Iterator[dict[str, Any]]:
    try:
        for item in iterate():
            record = {key: value for key, value in item._asdict().items() if not isinstance(value, bytes)}
            if id_name is None:
                yield {key: record[key] for key in ("query_id", "doc_id", "relevance")}
            else:
                text = record["text"] if "text" in record else item.default_text()
                yield {"id": record.pop(id_name), **record, "text": text}
    except (OSError, RuntimeError) as error:
        raise PriorlabError(f"ir_datasets could not fetch '{name}': {str(error)[:300]}") from None


def hf_parts(name: str) -> tuple[Any, Parts]:
    """A cache key and the parts. MTEB's layout: configs `corpus` and `queries`, judgments in `qrels` or `default`."""
    datasets = require("datasets", "datasets")
    try:
        configs = datasets.get_dataset_config_names(name)
        judgments = next((config for config in ("qrels", "default") if config in configs), None)
        if "corpus" not in configs:
            raise PriorlabError(f"hf:{name} has no 'corpus' config (it has: {', '.join(configs)})")
        wanted = [config for config in ("corpus", "queries", "links", "interactions") if config in configs]
        loaded = {config: datasets.load_dataset(name, config) for config in [*wanted, judgments] if config}
        if judgments is None and name.startswith("BeIR/"):  # BeIR keeps judgments in a second repository
            judgments = "qrels"
            loaded[judgments] = datasets.load_dataset(f"{name}-qrels")
    except (OSError, ValueError, RuntimeError) as error:
        raise PriorlabError(f"cannot load the Hugging Face dataset '{name}': {str(error)[:300]}") from None
    key = {config: [split._fingerprint for split in splits.values()] for config, splits in loaded.items()}
    qrels = {}
    if judgments:
        for split, rows in loaded[judgments].items():
            qrels["dev" if split == "validation" else split] = rows
    return key, Parts(qrels=qrels, **{config: chain(*loaded[config].values()) for config in wanted})
