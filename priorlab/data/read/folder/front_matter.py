"""A page's front matter: YAML between lines of ---, or TOML between lines of +++."""

import re
import tomllib
from dataclasses import dataclass
from typing import Any

import yaml

from priorlab.core.errors import PriorlabError
from priorlab.data.read.layouts import plain_name
from priorlab.data.read.records import flatten

Fields = dict[str, str | None]
_YAML_ENTRY, _TOML_ENTRY = r"^(?=[\w\"'][^\n]*:)", r"^(?=[\w\"'.-]+ *=)"
_OPENING = re.compile(r"\s*(-{3,}|\+{3})[ \t]*$", re.MULTILINE)
_YAML_CLOSING, _TOML_CLOSING = r"^(-{3,}|\.{3})\s*$", r"^\+{3}\s*$"
_YES, _NO = ("true", "yes", "1"), ("false", "no", "0")
_LONGEST = 100_000  # characters. YAML is slow to parse.


@dataclass(frozen=True)
class Page:
    fields: Fields
    body: str
    is_broken: bool = False  # whether some of its front matter had to be left out

    @classmethod
    def of(cls, text: str) -> "Page":
        opening = _OPENING.match(text)
        if not opening:
            return cls({}, text)
        is_toml, rest = opening[1].startswith("+"), text[opening.end() :]
        closing = re.search(_TOML_CLOSING if is_toml else _YAML_CLOSING, rest, re.MULTILINE)
        if not closing:
            return cls({}, text, is_broken=True)
        front, body = rest[: closing.start()], rest[closing.end() :]
        if (fields := _parsed(front, is_toml)) is not None:
            return cls(fields, body)
        if len(front) > _LONGEST or not re.match(r"\s*[\w\"'.-]+ *[:=]", front):  # prose, between two rules
            return cls({}, text, is_broken=True)
        fields = {}
        for entry in re.split(_TOML_ENTRY if is_toml else _YAML_ENTRY, front, flags=re.MULTILINE):
            fields |= _parsed(entry, is_toml) or _as_it_stands(entry)
        return cls(fields, body, is_broken=True)

    @property
    def is_draft(self) -> bool:
        return str(self.fields.get("draft")).lower() in _YES or str(self.fields.get("published")).lower() in _NO


def _parsed(front: str, is_toml: bool) -> Fields | None:
    """None if it is broken. YAML's values stay text, so 1.10 is not 1.1; an alias could stand for gigabytes."""
    try:
        if len(front) > _LONGEST or (
            not is_toml and any(isinstance(token, yaml.AliasToken) for token in yaml.scan(front))
        ):
            return None
        fields: Any = tomllib.loads(front) if is_toml else yaml.load(front, yaml.BaseLoader)
        flat = flatten(fields or {}, "")
        "".join(f"{key}{value}" for key, value in flat.items()).encode()  # an escape may be half of a surrogate pair
    except (yaml.YAMLError, ValueError, RecursionError, PriorlabError):
        return None
    return {plain_name(key): value for key, value in flat.items()}


def _as_it_stands(entry: str) -> Fields:
    """The usual mistake is a colon in a title that has no quotes, and those words are worth having."""
    found = re.fullmatch(r"(title|description): +(\w.*)", entry.strip())
    return {found[1]: found[2]} if found else {}
