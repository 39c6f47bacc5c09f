"""From a source to a collection. What was read once is kept in the cache."""

import shutil
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

from priorlab.core.errors import PriorlabError, some
from priorlab.data.collection import Collection
from priorlab.data.ingest.demo import DEMO_VERSION, demo_parts
from priorlab.data.ingest.hubs import ir_datasets_parts
from priorlab.data.ingest.mteb import downloaded_parts, hf_parts, is_downloaded
from priorlab.data.ingest.parts import Parts, ingest
from priorlab.data.ingest.triples import triples_parts
from priorlab.data.keywords import DataKeywords, ReadKeywords
from priorlab.data.merge import with_added
from priorlab.data.read.folder.listing import MARKDOWN, Listing, folder_digest
from priorlab.data.read.part_files import part_files
from priorlab.data.read.tables import each_table
from priorlab.data.source import Source
from priorlab.storage.cache import cache_root, cached_folder
from priorlab.storage.digest import file_digest
from priorlab.storage.manifest import has_manifest, read_manifest

_SUFFIXES = (".jsonl", ".json", ".ndjson", ".tsv", ".csv", ".parquet", ".xlsx", ".qrels", ".txt")
_SINGLE_PARTS = ("corpus", "queries", "links", "interactions", "clicks")


def load_collection(data: str | Path | None = None, **settings: Unpack[DataKeywords]) -> Collection:
    """Read a collection from a folder, `demo`, `irds:ID` or `hf:NAME`. Pass the result to `train` as `data`.

    `settings` are the config keys that name and describe files, such as `corpus`, `qrels`, `columns` and `reading`.
    """
    return open_source(Source.parse({"data": data, **settings}))


def open_source(source: Source) -> Collection:
    named = _named_files(source)
    if source.data and has_manifest(Path(source.data), "collection"):
        if named:
            raise PriorlabError(f"{source.data} is a stored collection; its files cannot be replaced one by one")
        folder = Path(source.data)
    else:
        source = _without_its_other_files(source)
        base_key, base_parts = _base(source, named)
        key = [base_key, _digests(Parts(**named), source), source.read_as, repr(source.reading.seen)]
        folder = cached_folder(
            "collections", key, lambda draft: ingest(lambda: _with(base_parts(), named), source, draft)
        )
    collection = Collection.open(folder)
    collection.announce()
    for path in each_table(source.add) if source.add else ():
        collection = with_added(collection, open_newer(path, source, collection))
    return collection


def open_newer(data: Any, source: Source, kept: Collection) -> Collection:
    """Newer data, read as `kept` was from `source`: a Collection, a source, or a config's keys for one."""
    if isinstance(data, Collection):
        return data
    if isinstance(data, Mapping):
        named = dict(data)
    else:
        is_text_folder = Path(data).is_dir() and not is_a_collection(data) and not any(Path(data).glob("qrels*"))
        named = {"corpus" if is_text_folder else "data": data}
    read_as = source.read_as
    reading = read_as["reading"] | {"lists": kept.lists} | named.pop("reading", {})
    given = named.pop("columns", {})
    columns = {kind: read_as["columns"].get(kind, {}) | given.get(kind, {}) for kind in read_as["columns"] | given}
    return open_source(Source.parse({**named, "reading": reading, "columns": columns}))


def collection_from_frames(
    corpus: Any = None,
    queries: Any = None,
    qrels: Any = None,
    links: Any = None,
    interactions: Any = None,
    clicks: Any = None,
    **settings: Unpack[ReadKeywords],
) -> Collection:
    """Build a collection from pandas or Polars DataFrames, or lists of dicts. Pass the result to `train` as `data`.

    `qrels` is a dict of frames by split, or one frame for the split `test`. `settings` may be the config keys
    `columns` and `reading`.
    """
    if qrels is None:
        by_split: Mapping[str, Any] = {}
    elif isinstance(qrels, Mapping):
        by_split = qrels
    else:
        by_split = {"test": qrels}
    with tempfile.TemporaryDirectory(dir=cache_root("collections")) as scratch:
        parts = Parts(corpus, queries, by_split, links, interactions, clicks)
        ingest(lambda: parts, Source.parse(dict(settings)), Path(scratch))
        key = read_manifest(Path(scratch), "collection")["fingerprint"]

        def move(draft: Path) -> None:
            for file in Path(scratch).iterdir():
                shutil.move(file, draft)

        return Collection.open(cached_folder("collections", key, move))


def files_of(source: Source) -> list[tuple[str, Path]]:
    """Each file that the source reads, after its kind."""
    parts = Parts()
    data = Path(source.data or "")
    if source.data and data.exists() and not has_manifest(data, "collection") and not is_downloaded(data):
        parts = _local_parts(data)
    parts = _with(parts, _named_files(source))
    files = [(name, getattr(parts, name)) for name in _SINGLE_PARTS] + [
        ("qrels", path) for path in parts.qrels.values()
    ]
    return [(kind, path) for kind, part in [*files, ("triples", source.triples)] if part for path in each_table(part)]


def _named_files(source: Source) -> dict[str, Any]:
    return {name: getattr(source, name) for name in (*_SINGLE_PARTS, "qrels") if getattr(source, name)}


def _without_its_other_files(source: Source) -> Source:
    """A list of questions that lies among the pages is no page."""
    files = files_of(source)
    folders = [path for kind, path in files if kind == "corpus" and path.is_dir()]
    inside = [path.relative_to(folder) for folder in folders for _, path in files if folder in path.parents]
    exclude = [*source.reading.exclude, *(f"/{GitIgnoreSpecPattern.escape(path.as_posix())}" for path in inside)]
    return source.model_copy(update={"reading": source.reading.model_copy(update={"exclude": exclude})})


def is_a_collection(place: str | Path) -> bool:
    """Whether `--data` would find a corpus there, among other parts."""
    path = Path(place)
    if not path.exists():
        return str(place) == "demo" or str(place).startswith(("irds:", "hf:"))
    if not path.is_dir():
        return False
    corpus = _tables_in(path, ("corpus",)).get("corpus")
    return has_manifest(path, "collection") or is_downloaded(path) or (corpus is not None and corpus.suffix != ".txt")


def _local_parts(path: Path) -> Parts:
    is_corpus = path.is_file() or (part_files(path) and not _tables_in(path, ("corpus", "qrels")))
    return Parts(corpus=path) if is_corpus else _folder_parts(path)


def _base(source: Source, named: dict[str, Any]) -> tuple[Any, Callable[[], Parts]]:
    """A cache key for `data`, and a way to read it."""
    data = source.data
    if source.triples:
        if data or named:
            raise PriorlabError("a triples file is a whole collection; give it without --data or other files")
        return ["triples", file_digest(source.triples)], lambda: triples_parts(source)
    if data is None:
        if not named:
            raise PriorlabError("no data: give --data SOURCE, or name the files with --corpus, --queries, --qrels")
        return None, Parts
    if data == "demo":
        return ["demo", DEMO_VERSION], demo_parts
    if data.startswith("irds:"):
        return data, lambda: ir_datasets_parts(data.removeprefix("irds:"))
    if data.startswith("hf:"):
        return hf_parts(data.removeprefix("hf:"), source.reading.subset)
    if is_downloaded(Path(data)):
        return downloaded_parts(Path(data), source.reading.subset)
    parts = _with(_local_parts(Path(data)), named)
    return _digests(parts, source), lambda: parts


def _with(parts: Parts, named: dict[str, Any]) -> Parts:
    """`parts`, with the files that the user named in place of its own. Judgments are replaced split by split."""
    qrels = {**parts.qrels, **named.get("qrels", {})}
    return replace(parts, **{**named, "qrels": qrels})


def _folder_parts(folder: Path) -> Parts:
    if not folder.is_dir():
        raise PriorlabError(f"{folder}: no such folder. --data takes a folder, demo, irds:ID or hf:NAME")
    files = _tables_in(folder, ("corpus", "queries", "qrels", "links", "interactions"))  # a log is only read if named
    by_split = next((path for path in folder.iterdir() if path.name.lower() == "qrels" and path.is_dir()), None)
    if by_split:
        qrels = _tables_in(by_split)
    elif "qrels" in files:
        qrels = {"test": files["qrels"]}
    else:
        qrels = {}
    if "corpus" not in files and not qrels:
        if any(name.lower().endswith((*MARKDOWN, ".rst")) for name in Listing.of(folder).pages):
            return Parts(corpus=folder)
        found = some(sorted(path.name for path in folder.iterdir()), 8)
        raise PriorlabError(f"{folder} has no corpus.jsonl and no qrels/ (found {found}); name files with --corpus")
    return Parts(qrels=qrels, **{name: files.get(name) for name in _SINGLE_PARTS})


def _tables_in(folder: Path, stems: tuple[str, ...] | None = None) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        name = Path(path.name.lower().removesuffix(".gz"))
        if name.suffix in _SUFFIXES and not name.stem.startswith(".") and (stems is None or name.stem in stems):
            if name.stem in found:
                raise PriorlabError(f"{folder} has both {found[name.stem].name} and {path.name}; keep one")
            found[name.stem] = path
    return found


def _digests(parts: Parts, source: Source) -> dict[str, Any]:
    files = {name: getattr(parts, name) for name in _SINGLE_PARTS}
    files |= {f"qrels/{split}": path for split, path in parts.qrels.items()}
    return {name: _digest(path, source) for name, path in files.items() if path}


def _digest(part: Path | list[Path], source: Source) -> Any:
    if isinstance(part, list):
        return [_digest(path, source) for path in part]
    if parts := part_files(part):
        return [[file.relative_to(part).as_posix(), file_digest(file)] for file in parts]
    return folder_digest(part, source.reading.exclude) if part.is_dir() else [part.suffixes, file_digest(part)]
