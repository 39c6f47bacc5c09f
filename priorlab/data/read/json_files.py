"""JSON Lines and JSON documents, with the wrappings that search engines and databases put around a record."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import polars as pl

from priorlab.core.errors import PriorlabError, some
from priorlab.data.read.frameworks import NODES
from priorlab.data.read.layouts import Layout, plain_name
from priorlab.data.read.records import flatten, from_records, too_deep
from priorlab.data.read.text_files import MAX_LINE, open_text, read_lines, suffix

MAX_DOCUMENT = 2**29  # characters of a JSON document, which is held whole
Numbered = tuple[int, Any]
_BULK_ACTIONS = ("index", "create", "update", "delete")
_MAPPED = {"qrels": "grade", "run": "score"}  # what {query: {doc: value}} holds
_BY_ID = {"corpus": "text", "queries": "text", "scores": "score"}  # and {id: value}


def has_a_record_a_line(path: Path, encoding: str) -> bool:
    with open_text(path, encoding) as file:
        filled = filter(str.strip, iter(lambda: file.readline(MAX_LINE), ""))
        first, second = next(filled, "").strip(), next(filled, "")
    if first.startswith("["):
        return False
    return suffix(path) != ".json" or (first.endswith("}") and second.lstrip().startswith("{"))


def read_json_lines(path: Path, encoding: str) -> Iterator[pl.DataFrame]:
    return from_records(_without_bulk_actions(_parsed_lines(path, encoding), path), str(path))


def read_json(path: Path, encoding: str, layout: Layout) -> Iterator[pl.DataFrame]:
    """A message's "line" is then the record's number."""
    with open_text(path, encoding) as file:
        text = file.read(MAX_DOCUMENT + 1)
    if len(text) > MAX_DOCUMENT:
        raise PriorlabError(f"{path} passes the limit of {MAX_DOCUMENT:,} characters; save it as JSON Lines")
    try:
        document = json.loads(text, parse_int=str, parse_float=str, object_pairs_hook=lambda p: _distinct(p, path))
    except json.JSONDecodeError as error:
        raise PriorlabError(f"{path}, line {error.lineno}: not JSON ({error.msg})") from None
    except RecursionError:
        raise too_deep(str(path)) from None
    return from_records(enumerate(_records_in(document, layout, path), 1), str(path))


def _records_in(document: Any, layout: Layout, path: Path) -> Iterable[Any]:
    if isinstance(document, list):
        return document
    if not isinstance(document, dict):
        raise PriorlabError(f"{path} holds neither a list nor an object")
    if isinstance(document.get("hits"), dict) and isinstance(document["hits"].get("hits"), list):
        return document["hits"]["hits"]  # a search's reply
    if isinstance(document.get(NODES), dict):
        return document[NODES].values()
    is_nested = all(isinstance(value, dict) for value in document.values())
    if {"columns", "data"} <= document.keys() and isinstance(document["columns"], list):  # pandas' orient="split"
        return (dict(zip(document["columns"], row, strict=False)) for row in document["data"])
    if is_nested and _are_columns(document, layout):  # pandas' default
        labels = next(iter(document.values()))
        return ({name: column[label] for name, column in document.items()} for label in labels)
    if is_nested and _are_numbered_rows(document, layout):  # pandas' orient="index"
        return document.values()
    if is_nested and layout.kind in _MAPPED:
        pairs = ((query, doc, value) for query, by_doc in document.items() for doc, value in by_doc.items())
        return ({"query_id": query, "doc_id": doc, _MAPPED[layout.kind]: value} for query, doc, value in pairs)
    if layout.is_header(flatten(document, str(path))):
        return [document]
    lists = [key for key, value in document.items() if isinstance(value, list) and value and isinstance(value[0], dict)]
    if len(lists) == 1:
        return document[lists[0]]
    if lists or layout.kind not in _BY_ID:
        raise PriorlabError(f"{path}: cannot tell which of {some(document)} holds the records; save them as one list")
    if is_nested:
        return ({"_id": key, **record} for key, record in document.items())
    return ({"id": key, _BY_ID[layout.kind]: value} for key, value in document.items())


def _are_columns(document: dict[str, dict], layout: Layout) -> bool:
    labels = {tuple(column) for column in document.values()}
    return len(labels) == 1 and layout.is_header(list(document))


def _are_numbered_rows(document: dict[str, dict], layout: Layout) -> bool:
    """Whose keys are a DataFrame's index, since each row has an id of its own."""
    first = next(iter(document.values()), {})
    has_id = layout.kind in _MAPPED or any(plain_name(name) in layout.aliases.get("id", ()) for name in first)
    return all(key.isdigit() for key in document) and has_id and layout.is_header(list(first))


def _distinct(pairs: list[tuple[str, Any]], path: Path) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if found.setdefault(key, value) != value:
            raise PriorlabError(f"{path}: one object has the key {some([key])} twice, with different values")
    return found


def _parsed_lines(path: Path, encoding: str) -> Iterator[Numbered]:
    decode = json.JSONDecoder(parse_int=str, parse_float=str).decode  # a numeric id stays as it was written
    for number, line in enumerate(read_lines(path, encoding), 1):
        if line.strip():
            try:
                yield number, decode(line)
            except json.JSONDecodeError as error:
                raise PriorlabError(f"{path}, line {number}: not one JSON object ({error.msg})") from None
            except RecursionError:
                raise too_deep(f"{path}, line {number}") from None


def _without_bulk_actions(records: Iterator[Numbered], path: Path) -> Iterator[Numbered]:
    """In a `_bulk` file, an action's line gives its id to the document on the next."""
    for number, record in records:
        is_single = isinstance(record, dict) and len(record) == 1
        action, about = next(iter(record.items())) if is_single else ("", None)
        if action not in _BULK_ACTIONS or not isinstance(about, dict):
            yield number, record
            continue
        if action in ("update", "delete"):
            raise PriorlabError(f"{path}, line {number}: '{action}' changes an index; export the documents themselves")
        _, document = next(records, (number, None))
        if not isinstance(document, dict):
            raise PriorlabError(f"{path}, line {number}: no document follows this action")
        yield number, document | {key: about[key] for key in about.keys() & {"_id"}}
