"""From stacked layers, with their shorthands, to one checked config."""

from collections.abc import Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

from priorlab.build.config import Config
from priorlab.build.config_files import Layer, merged
from priorlab.core.errors import SettingError
from priorlab.core.registry import BUILT_IN
from priorlab.data.trec import read_run_file
from priorlab.likelihoods.run_file import cached_run_file

_REMOVED = (False, "false")
_DEFAULTS: dict[str, Any] = {"likelihood": {"type": "bm25"}, "stages": {"retrieve": {}, "fuse": {}}}


def resolve(layers: Sequence[Layer]) -> Config:
    given = [_spelt_out(layer.values) for layer in layers]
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
    return Config.parse(values)


def likelihood_spec(value: Any) -> Any:
    """A name, a run file's path, or a DataFrame of scores."""
    if hasattr(value, "columns"):
        return {"type": "run_file", "path": str(cached_run_file(read_run_file(value)))}
    if not isinstance(value, str | Path):
        return value
    names = [name for name, path in BUILT_IN.items() if "likelihood" in path]
    if isinstance(value, str) and (value in names or (":" in value and not Path(value).exists())):
        return {"type": value}
    if not Path(value).suffix and len(Path(value).parts) == 1 and not Path(value).exists():
        raise SettingError(("likelihood",), f"'{value}' is no run file, and none of: {', '.join(names)}")
    return {"type": "run_file", "path": str(value)}


def _spelt_out(values: dict[str, Any]) -> dict[str, Any]:
    values = dict(values)
    if "likelihood" in values:
        values["likelihood"] = likelihood_spec(values["likelihood"])
    if isinstance(values.get("stages"), Mapping):
        values["stages"] = {
            name: {**stage, "likelihood": likelihood_spec(stage["likelihood"])}
            if isinstance(stage, Mapping) and "likelihood" in stage
            else stage
            for name, stage in values["stages"].items()
        }
    if hasattr(values.get("data"), "folder"):  # a Collection
        values["data"] = values["data"].folder
    priors = values.get("priors")
    if isinstance(priors, str):
        priors = [name.strip() for name in priors.split(",")]
    if isinstance(priors, list | tuple):
        if not all(isinstance(name, str) and ":" not in name for name in priors):
            raise SettingError(("priors",), "a list takes built-in names; give any other as NAME: {type: ...}")
        values["priors"] = dict.fromkeys(priors)
        values.setdefault("recipe", False)
    for section in ("priors", "stages"):
        if isinstance(values.get(section), Mapping):
            values[section] = {
                name: {} if entry in (None, True, "true") else entry for name, entry in values[section].items()
            }
    return values


def _typed(entries: dict[str, Any]) -> dict[str, Any]:
    """An entry's type defaults to its name, and `false` removes it."""
    kept = {name: entry for name, entry in entries.items() if entry not in _REMOVED}
    return {
        name: {"type": name, **entry} if isinstance(entry, dict) else {"type": entry} for name, entry in kept.items()
    }
