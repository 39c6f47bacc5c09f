"""YAML files and overrides, stacked in order. A mistake is traced back to its file and line."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml

from priorlab.core.component import Component, require_instance, suggestion
from priorlab.core.errors import PriorlabError, SettingError
from priorlab.data.read.text_files import MAX_NESTING, open_text
from priorlab.inference.consent import enclosing_run
from priorlab.storage.migrations import migrated_config

_MAX_CHARACTERS, _MAX_VALUES = 2**20, 100_000
_SHIPPED = Path(str(files("priorlab") / "configs"))


class _Loader(yaml.SafeLoader):
    """All but true, false and null stays text until a setting's type reads it: `007` and `NO` stay as typed."""

    yaml_implicit_resolvers = {
        first: [(tag, form) for tag, form in resolvers if tag.endswith(":null") or first in "tTfF"]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


@dataclass(frozen=True)
class Layer:
    values: dict[str, Any]
    origin: str = ""
    lines: dict[tuple[str, ...], int] = field(default_factory=dict)
    is_saved: bool = False  # whether it comes from a run, which may be someone else's


def shipped_configs() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_SHIPPED.glob("*.yaml"))}


def read_layer(name: str | Path) -> Layer:
    """A file, or else a shipped config: `rerank`, `rerank.yaml` and `configs/rerank.yaml` all name one."""
    path, shipped = Path(name), shipped_configs()
    if not path.is_file():
        if path.parent not in (Path(), Path("configs")) or path.stem not in shipped:
            raise PriorlabError(f"{name}: no such file, nor a shipped config{suggestion(path.stem, shipped)}")
        path = shipped[path.stem]
    with open_text(path, "utf-8") as file:
        text = file.read(_MAX_CHARACTERS + 1)
    values, lines = parse_yaml(text, str(path))
    if not isinstance(values, dict | None):
        raise PriorlabError(f"{path}, line 1: a config is a mapping of `key: value` lines")
    if enclosing_run(path):
        return Layer(migrated_config(values or {}), str(path), lines, is_saved=True)
    return Layer(values or {}, str(path), lines)


def parse_yaml(text: str, origin: str) -> tuple[Any, dict[tuple[str, ...], int]]:
    """The value, and the line of each key."""
    if len(text) > _MAX_CHARACTERS:
        raise PriorlabError(f"{origin} is longer than the limit of {_MAX_CHARACTERS:,} characters")
    lines: dict[tuple[str, ...], int] = {}

    def visit(node: yaml.Node | None, key: tuple[str, ...]) -> None:
        if len(key) > MAX_NESTING or len(lines) > _MAX_VALUES:
            raise RecursionError
        for name, marked, item in _children(node):
            if (*key, name) in lines:
                raise PriorlabError(f"{origin}, line {marked.start_mark.line + 1}: '{name}' is set twice")
            lines[(*key, name)] = marked.start_mark.line + 1
            visit(item, (*key, name))

    try:
        visit(yaml.compose(text, _Loader), ())
        return yaml.load(text, _Loader), lines
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{origin}, line {mark.line + 1}" if mark else origin
        raise PriorlabError(f"{where}: not valid YAML ({getattr(error, 'problem', error)})") from None
    except RecursionError:
        raise PriorlabError(f"{origin} passes the limit of {MAX_NESTING} levels or {_MAX_VALUES:,} values") from None


def _children(node: yaml.Node | None) -> list[tuple[str, yaml.Node, yaml.Node]]:
    """Each one's key, the node that holds its line, and its value."""
    if isinstance(node, yaml.MappingNode):
        return [(str(name.value), name, item) for name, item in node.value]
    if isinstance(node, yaml.SequenceNode):
        return [(str(place), item, item) for place, item in enumerate(node.value)]
    return []


def nested(key: str, value: Any) -> dict[str, Any]:
    """`a.b` and 1 give {a: {b: 1}}."""
    first, _, rest = key.partition(".")
    return {first: nested(rest, value) if rest else value}


def merged(base: Any, overlay: Any, name: str = "") -> Any:
    """Mappings merge key by key, unless the overlay names another `type`. A bare name stands for `{type: NAME}`."""
    require_instance(overlay)
    if isinstance(overlay, Component):
        return overlay.spec()
    if isinstance(base, dict) and isinstance(overlay, str) and base.get("type") == overlay:
        return base
    if not isinstance(overlay, Mapping):
        return overlay
    if isinstance(base, str):
        base = {"type": base}
    elif not isinstance(base, dict):
        base = {}
    if "type" in overlay and overlay["type"] != base.get("type", name):
        base = {}
    # A new key goes before the next one that is in both, or else last: stages are ordered.
    order, waiting = list(base), list[str]()
    for key in overlay:
        if key in base:
            place = order.index(key)
            order[place:place], waiting = waiting, []
        else:
            waiting.append(key)
    return {key: merged(base.get(key), overlay[key], key) if key in overlay else base[key] for key in order + waiting}


@contextmanager
def located(layers: Sequence[Layer]) -> Iterator[None]:
    """Add the file and line to a setting error of the block."""
    try:
        yield
    except SettingError as error:
        for length in range(len(error.key), 0, -1):
            for layer in reversed(layers):
                if error.key[:length] in layer.lines:
                    raise PriorlabError(f"{layer.origin}, line {layer.lines[error.key[:length]]}: {error}") from None
                if _sets(layer.values, error.key[:length]):
                    raise
        raise


def _sets(values: Any, key: tuple[str, ...]) -> bool:
    return not key or (isinstance(values, Mapping) and key[0] in values and _sets(values[key[0]], key[1:]))
