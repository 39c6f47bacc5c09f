"""Collections in MTEB's layout, from Hugging Face `datasets` or from a downloaded folder.

Where a dataset lists a query's `top_ranked` documents, the ranker scores only those.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, permutations
from pathlib import Path
from typing import Any

from priorlab.core.console import notice
from priorlab.core.errors import PriorlabError, require, some
from priorlab.data.ingest.hubs import Record, Renamed, merged_splits, renamed_judgments
from priorlab.data.ingest.parts import Parts
from priorlab.storage.digest import file_digest

Loaded = dict[str, dict[str, Iterable[Record]]]  # by part and split
_SPELLINGS = {
    "corpus": ("corpus",),
    "queries": ("queries", "query"),
    "qrels": ("qrels", "default", "data"),
    "listed": ("top_ranked",),
    "links": ("links",),
    "interactions": ("interactions",),
}
_OF_A_SUBSET = re.compile(r"(.+)[-_]corpus|corpus[-_](.+)")


def hf_parts(name: str, subset: str | None) -> tuple[Any, Callable[[], Parts]]:
    """A cache key, and a way to the parts."""
    datasets = require("datasets", "datasets")
    try:
        configs = _configs_by_part(datasets.get_dataset_config_names(name), subset, f"hf:{name}")
        loaded = {part: datasets.load_dataset(name, config) for part, config in configs.items()}
        if "qrels" not in loaded and name.startswith("BeIR/"):  # BeIR keeps judgments in a second repository
            loaded["qrels"] = datasets.load_dataset(f"{name}-qrels")
    except (OSError, ValueError, RuntimeError) as error:
        raise PriorlabError(f"cannot load the Hugging Face dataset '{name}': {str(error)[:300]}") from None
    key = {part: [split._fingerprint for split in splits.values()] for part, splits in loaded.items()}
    return key, lambda: _from_splits(loaded)


def is_downloaded(folder: Path) -> bool:
    return any(_OF_A_SUBSET.fullmatch(file.parent.name) or file.parent.name == "corpus" for file in _shards(folder))


def downloaded_parts(folder: Path, subset: str | None) -> tuple[Any, Callable[[], Parts]]:
    """A config is a folder, in which each file's name opens with its split."""
    shards = _shards(folder)
    configs = _configs_by_part(sorted({file.parent.name for file in shards}), subset, str(folder))
    loaded: Loaded = {}
    for part, config in configs.items():
        of_config = [file for file in shards if file.parent.name == config]
        loaded[part] = {
            split: _Rows([f for f in of_config if _split_of(f) == split]) for split in map(_split_of, of_config)
        }
    used = [file for file in shards if file.parent.name in configs.values()]
    return [[file.parent.name, file.name, file_digest(file)] for file in used], lambda: _from_splits(loaded)


@dataclass(frozen=True)
class _Rows:
    files: list[Path]

    def __iter__(self) -> Iterator[Record]:
        from pyarrow import ArrowException, parquet

        for file in self.files:
            try:
                for batch in parquet.ParquetFile(file).iter_batches():
                    yield from batch.to_pylist()
            except ArrowException as error:
                raise PriorlabError(f"{file} is not a readable Parquet file: {error}") from None


def _shards(folder: Path) -> list[Path]:
    return sorted(folder.glob("*/*.parquet"))


def _split_of(shard: Path) -> str:
    return re.sub(r"-\d+-of-\d+.*", "", shard.stem)


def _configs_by_part(configs: list[str], subset: str | None, origin: str) -> dict[str, str]:
    """A subset's are named as in `de-corpus` or `corpus-de`."""
    subsets = [found[1] or found[2] for config in configs if (found := _OF_A_SUBSET.fullmatch(config))]
    if subset is None and "corpus" not in configs and len(subsets) == 1:
        subset = subsets[0]
    if subsets and subset not in subsets and (subset or "corpus" not in configs):
        raise PriorlabError(f"{origin} has the subsets {some(subsets, 40)}; choose one with --reading.subset NAME")
    chosen = {}
    for part, words in _SPELLINGS.items():
        names = [sign.join(pair) for word in words for sign in "-_" for pair in permutations((str(subset), word))]
        if subset and part == "qrels":
            names.append(subset)
        if config := next((name for name in [*names, *words] if name in configs), None):
            chosen[part] = config
    if "corpus" not in chosen:
        raise PriorlabError(f"{origin} has no 'corpus' config (it has: {', '.join(configs)})")
    return chosen


def _from_splits(loaded: Loaded) -> Parts:
    tables: dict[str, Any] = {part: chain(*splits.values()) for part, splits in loaded.items()}
    renamed: dict[str, Renamed] = {"queries": {}, "corpus": {}}
    for part, what in (("queries", "queries"), ("corpus", "documents")):
        if len(loaded.get(part, ())) > 1:
            tables[part], renamed[part] = merged_splits(loaded[part], what)
    if len(loaded["corpus"]) > 1 and "listed" not in loaded:
        notice("each split has a corpus of its own. They are searched as one, so figures may be below MTEB's")

    def with_new_ids(part: str) -> dict[str, Iterator[Record]]:
        return {
            "dev" if split == "validation" else split: renamed_judgments(
                rows, renamed["queries"].get(split, {}), renamed["corpus"].get(split, {})
            )
            for split, rows in loaded.get(part, {}).items()
        }

    if "listed" in loaded:
        tables["listed"] = chain(*with_new_ids("listed").values())
    return Parts(**tables | {"qrels": with_new_ids("qrels")})
