"""The user's own OpenSearch query, which both training and serving use."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from priorlab.core.console import notice
from priorlab.core.errors import SettingError

PLACEHOLDER = "{{query}}"
_READ_WORDS = {"match", "match_phrase", "match_phrase_prefix", "match_bool_prefix", "term", "prefix", "fuzzy"}
_SAFE_BESIDE_QUERY = {"size", "from", "_source", "fields", "highlight", "track_total_hits", "aggs", "aggregations"}


@dataclass(frozen=True)
class QueryTemplate:
    """A query clause in which each string `{{query}}` stands for the user's text."""

    clause: dict[str, Any]

    @classmethod
    def matching(cls, field: str) -> "QueryTemplate":
        """`match` reads its text as words, never as query syntax."""
        return cls({"match": {field: {"query": PLACEHOLDER}}})

    @classmethod
    def read(cls, given: dict[str, Any] | Path) -> "QueryTemplate":
        """A clause or a whole search body, or a JSON file that holds one."""
        try:
            clause = json.loads(given.read_text(encoding="utf-8-sig")) if isinstance(given, Path) else given
        except (OSError, ValueError) as error:
            raise SettingError(("template",), f"cannot read {given} as JSON: {error}") from None
        if isinstance(clause, dict) and "query" in clause:
            if others := ", ".join(sorted(clause.keys() - _SAFE_BESIDE_QUERY - {"query"})):
                raise SettingError(("template",), f"priors are added to the query's score, so it cannot have: {others}")
            clause = clause["query"]
        text = json.dumps(clause)
        whole = text.count(json.dumps(PLACEHOLDER))
        if not isinstance(clause, dict) or not whole or whole != text.count(PLACEHOLDER):
            raise SettingError(("template",), f'must have "{PLACEHOLDER}" for the text, each time as a whole string')
        if any(_runs_as_code(path) for path in _places(clause)):
            raise SettingError(
                ("template",), "would run the user's text as a script or a query; a script takes it in params"
            )
        if 'query_string"' in text:
            notice("the template has a query_string, so OpenSearch will read signs in the user's text as syntax")
        return cls(clause)

    def query(self, text: str, date_field: str, time: float = np.inf) -> dict[str, Any]:
        query: dict[str, Any] = {"must": [_filled(self.clause, text)]}
        if np.isfinite(time):  # as must_not, so that undated documents stay
            query["must_not"] = [{"range": {date_field: {"gte": round(time * 1000), "format": "epoch_millis"}}}]
        return {"bool": query}


def _places(part: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """The keys that lead to each placeholder."""
    if isinstance(part, dict):
        for key, value in part.items():
            yield from _places(value, (*path, key))
    elif isinstance(part, list):
        for value in part:
            yield from _places(value, path)
    elif part == PLACEHOLDER:
        yield path


def _runs_as_code(path: tuple[str, ...]) -> bool:
    """A field may be named `source` or `script` too, under a query that reads words."""
    if "params" in path or any(key in _READ_WORDS for key in path[-3:]):
        return False
    return any(key in ("wrapper", "template") or key.endswith("script") for key in path)


def _filled(part: Any, text: str) -> Any:
    if isinstance(part, dict):
        return {key: _filled(value, text) for key, value in part.items()}
    if isinstance(part, list):
        return [_filled(value, text) for value in part]
    return text if part == PLACEHOLDER else part
