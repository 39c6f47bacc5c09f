"""The keys that name and describe files, as Python keywords, so that editors and type checkers know them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict


class ReadKeywords(TypedDict, total=False):
    columns: Mapping[Any, Any]
    reading: Any


class DataKeywords(ReadKeywords, total=False):
    corpus: str | Path | Sequence[str | Path] | None
    add: str | Path | Sequence[str | Path] | None
    queries: str | Path | None
    qrels: str | Path | Mapping[str, str | Path]
    links: str | Path | None
    interactions: str | Path | None
    clicks: str | Path | Sequence[str | Path] | None
    triples: str | Path | None
