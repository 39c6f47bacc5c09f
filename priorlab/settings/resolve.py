"""From stacked layers, with their shorthands, to one checked config."""

from collections.abc import Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

from priorlab.core.component import built_in_name, require_instance
from priorlab.core.errors import SettingError
from priorlab.core.registry import BUILT_IN
from priorlab.data.collection import Collection
from priorlab.data.source import Source
from priorlab.data.trec.files import is_negated, read_run_file
from priorlab.likelihoods.opensearch_client import server_of
from priorlab.likelihoods.run_file import cached_run_file
from priorlab.priors.base import Prior
from priorlab.settings.config import Config
from priorlab.settings.config_files import Layer, merged
from priorlab.settings.sections import if_named
from priorlab.storage.named_places import remember

_REMOVED = (False, "false")
_DEFAULTS: dict[str, Any] = {"likelihood": {"type": "bm25"}, "stages": {"retrieve": {}, "fuse": {}}}


def resolve(layers: Sequence[Layer]) -> Config:
    given = [_written_out(layer.values) for layer in layers]
    values = reduce(merged, given, _DEFAULTS)
    if isinstance(values.get("priors"), dict):
        values["without"] = [name for name, entry in values["priors"].items() if entry in _REMOVED]
    for section in ("priors", "stages"):
        if isinstance(values.get(section), dict):
            values[section] = _typed(values[section])
    if isinstance(stages := values["stages"], dict):
        # A default stage gives way to one of its type under another name.
        named = {name for layer in given if isinstance(layer.get("stages"), Mapping) for name in layer["stages"]}
        for default in _DEFAULTS["stages"].keys() - named:
            if any(isinstance(stages.get(name), dict) and stages[name]["type"] == default for name in named):
                stages.pop(default, None)
    if isinstance(values.get("labels"), dict):
        values["labels"].setdefault("type", "clicks")  # so that --labels.examination needs no more
    config = Config.parse(values)
    users = [written for written, layer in zip(given, layers, strict=True) if not layer.is_saved]
    given_values: dict[str, Any] = reduce(merged, users, {})
    _remember_servers(given_values)
    if isinstance(given_values.get("wandb"), Mapping) and "project" in given_values["wandb"]:
        remember(config.wandb.place)
    return config.model_copy(update={"wandb": if_named(config.wandb)})


def _remember_servers(settings: Any) -> None:
    if not isinstance(settings, Mapping):
        return
    if isinstance(settings.get("url"), str) and settings.get("type", "opensearch") == "opensearch":
        remember(server_of(settings["url"]))
    for inner in settings.values():
        _remember_servers(inner)


def likelihood_spec(value: Any) -> Any:
    """A name, a run file's path, or a DataFrame of scores."""
    if hasattr(value, "columns"):
        lines = read_run_file(value, with_ranks=True)
        return {"type": "run_file", "path": str(cached_run_file(lines, is_negated(value, Source())))}
    if isinstance(value, Mapping) and isinstance(value.get("parts"), Mapping):  # a hybrid's
        return {**value, "parts": {name: likelihood_spec(part) for name, part in value["parts"].items()}}
    if isinstance(value, list | tuple) and value and all(isinstance(path, str | Path) for path in value):
        return {"type": "run_file", "path": [str(path) for path in value]} if value[1:] else likelihood_spec(value[0])
    if not isinstance(value, str | Path):
        return value
    names = BUILT_IN["likelihood"]
    if isinstance(value, str) and (value in names or (":" in value and not Path(value).exists())):
        return {"type": value}
    if not Path(value).suffix and len(Path(value).parts) == 1 and not Path(value).exists():
        raise SettingError(("likelihood",), f"'{value}' is no run file, and none of: {', '.join(names)}")
    return {"type": "run_file", "path": str(value)}


def by_name(priors: Any) -> Any:
    """A list of priors, or their names joined by commas, as a mapping. Anything else passes through."""
    if isinstance(priors, str):
        priors = [name.strip() for name in priors.split(",")]
    if isinstance(priors, Prior | type):
        priors = [priors]
    if not isinstance(priors, list | tuple):
        return priors
    named: dict[str, Prior | None] = {}
    for entry in priors:
        require_instance(entry)
        if isinstance(entry, Prior):
            name = built_in_name(entry) or type(entry).__name__.lower()
            if name in named:
                raise SettingError(("priors",), f"two would be named '{name}'; give them as {{NAME: prior}}")
            named[name] = entry
        elif isinstance(entry, str) and ":" not in entry:
            named[entry] = None
        else:
            raise SettingError(("priors",), "a list takes built-in names; give any other as NAME: {type: ...}")
    return named


def _written_out(values: dict[str, Any]) -> dict[str, Any]:
    """A layer without its shorthands."""
    values = dict(values)
    if "likelihood" in values:
        values["likelihood"] = likelihood_spec(values["likelihood"])
    if "labels" in values:
        values["labels"] = _with_likelihood_spec(values["labels"])
    if isinstance(values.get("stages"), Mapping):
        values["stages"] = {name: _with_likelihood_spec(stage) for name, stage in values["stages"].items()}
    if isinstance(values.get("data"), Collection):
        values["data"] = values["data"].folder
    if isinstance(values.get("priors"), str | list | tuple | Prior | type):
        values["priors"] = by_name(values["priors"])
        values.setdefault("recipe", False)
    for section in ("priors", "stages"):
        if isinstance(values.get(section), Mapping):
            values[section] = {
                name: {} if entry in (None, True, "true") else entry for name, entry in values[section].items()
            }
    return values


def _with_likelihood_spec(entry: Any) -> Any:
    if isinstance(entry, Mapping) and "likelihood" in entry:
        return {**entry, "likelihood": likelihood_spec(entry["likelihood"])}
    return entry


def _typed(entries: dict[str, Any]) -> dict[str, Any]:
    """An entry's type defaults to its name, and `false` removes it."""
    kept = {name: entry for name, entry in entries.items() if entry not in _REMOVED}
    return {
        name: {"type": name, **entry} if isinstance(entry, dict) else {"type": entry} for name, entry in kept.items()
    }
