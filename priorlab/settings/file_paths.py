"""The files that a config's likelihoods and priors name: finding them, and keeping copies in a run."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from priorlab.data.source import Source
from priorlab.storage.atomic import atomic_file
from priorlab.storage.digest import file_digest


def keep_run_files(specs: Any, run: Path) -> Any:
    """Copy into `run` each run file that the specs name, and name the copy."""

    def keep(path: str) -> str:
        copy = run / "runs" / file_digest(Path(path))[:16] / Path(path).name
        with atomic_file(copy) as draft:
            shutil.copyfile(path, draft)
        return copy.relative_to(run).as_posix()

    return map_run_files(specs, keep)


def find_run_files(specs: Any, folder: Path) -> Any:
    return map_run_files(specs, lambda path: str(folder / path))


def map_run_files(specs: Any, change: Callable[[str], str]) -> Any:
    return map_files(specs, ("run_file",), lambda spec: spec | {"path": each_changed(spec["path"], change)})


def each_changed(paths: Any, change: Callable[[str], str]) -> str | list[str]:
    """Of one path, or a list of them."""
    return [change(str(path)) for path in paths] if isinstance(paths, list | tuple) else change(str(paths))


def map_files(specs: Any, types: tuple[str, ...], change: Callable[[dict[str, Any]], Any]) -> Any:
    """Change each spec of these types that has a path, however deep it lies."""
    if not isinstance(specs, dict):
        return specs
    if specs.get("type") in types and "path" in specs:
        return change(specs)
    return {key: map_files(value, types, change) for key, value in specs.items()}


def beside_data(specs: Any, source: Source) -> Any:
    """A run file or a table of scores is read as the data is, and its path may be relative to the data folder."""

    def found(path: str) -> str:
        inside = Path(source.data or "") / path
        return str(inside) if inside.exists() and not Path(path).expanduser().exists() else path

    def placed(spec: dict[str, Any]) -> dict[str, Any]:
        return spec | {"path": each_changed(spec["path"], found), "spelling": spec.get("spelling") or source.read_as}

    return map_files(specs, ("run_file", "stored"), placed)


def run_files_in(specs: Any) -> list[Any]:
    """The `path` of each run file's spec."""
    found: list[Any] = []
    map_files(specs, ("run_file",), lambda spec: found.append(spec["path"]))
    return found
