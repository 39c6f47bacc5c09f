"""Code that came with a saved run or prior runs only with the user's consent, whatever its own config says.

Classes that are installed or in the working directory are the user's own, as is a model's code that is already cached.
"""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from priorlab.core.errors import PriorlabError
from priorlab.storage.versions import format_version

_MANIFESTS = ("run.json", "pipeline.json", "folds/*/pipeline.json", "**/prior.json")
_MODEL_CONFIGS = ("config.json", "tokenizer_config.json", "modules.json")
_IMPORT_PATH = re.compile(r"([\w.]+):[\w.]*")
_trusts_all = ContextVar("trusts_all", default=False)


@contextmanager
def trusting_all(consent: bool) -> Iterator[None]:
    token = _trusts_all.set(consent or _trusts_all.get())
    try:
        yield
    finally:
        _trusts_all.reset(token)


def enclosing_run(path: Path) -> Path | None:
    path = path.expanduser().resolve()
    return next((folder for folder in (path, *path.parents) if format_version(folder / "run.json")), None)


def check_code(folder: Path, consent: bool = False, settings: Any = None) -> None:
    """Before anything is built from a saved run or prior, or from these `settings` of one."""
    folder = folder.expanduser().resolve()
    home = enclosing_run(folder) or folder
    is_trusted = consent or _trusts_all.get()
    manifests = [path for pattern in _MANIFESTS for path in folder.glob(pattern)]
    for spec in _mappings([settings, *map(_read_json, manifests)]):
        for module in _modules_named_in(spec):
            if not _lies_in(module, home):
                continue
            if not is_trusted:
                raise _refusal(folder, f"code inside it ({module})")
            if str(home) not in sys.path:
                sys.path.append(str(home))
        if not is_trusted and _allows_remote_code(spec) and not _is_the_users(spec, home):
            raise _refusal(folder, f"the code of the model {spec.get('model', '')}")


def _modules_named_in(spec: dict[str, Any]) -> list[str]:
    found = [_IMPORT_PATH.fullmatch(value) for value in spec.values() if isinstance(value, str)]
    return [path[1] for path in found if path]


def _refusal(folder: Path, code: str) -> PriorlabError:
    return PriorlabError(f"{folder} would run {code}. Read it, then pass --trust-code (in Python, trust_code=True)")


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return None  # whatever reads it next says what is wrong


def _mappings(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _mappings(item)


def _lies_in(module: str, home: Path) -> bool:
    """Whether importing it would read a file under `home`. Nothing is imported to find out."""
    search = [*sys.path, str(home)]
    for name in module.split("."):
        spec = PathFinder.find_spec(name, search)
        if spec is None:
            return False
        if spec.origin and _is_under(Path(spec.origin), home):
            return True
        search = list(getattr(spec.submodule_search_locations, "_path", spec.submodule_search_locations or []))
    return False


def _is_under(path: Path, home: Path) -> bool:
    return path.resolve().is_relative_to(home) or (path.parent.resolve() / path.name).is_relative_to(home)


def _allows_remote_code(spec: dict[str, Any]) -> bool:
    return spec.get("trust_remote_code") not in (None, False, "false")


def _is_the_users(spec: dict[str, Any], home: Path) -> bool:
    """Whether a model's code is in a folder of the user's own, or was downloaded before."""
    model, revision = str(spec.get("model", "")), str(spec.get("revision"))
    folder = Path(model).expanduser()
    if model and folder.is_dir():
        return not folder.resolve().is_relative_to(home) and not any("--" in name for name in _code_named_in(folder))
    if not re.fullmatch(r"[0-9a-f]{40}", revision):  # a branch may have moved since
        return False
    import huggingface_hub

    try:
        cached = [huggingface_hub.try_to_load_from_cache(model, name, revision=revision) for name in _MODEL_CONFIGS[:2]]
    except ValueError:
        return False
    if not all(isinstance(path, str) for path in cached):
        return False
    snapshot = Path(str(cached[0])).parent
    return all((snapshot / f"{name.rpartition('.')[0]}.py").is_file() for name in _code_named_in(snapshot))


def _code_named_in(model: Path) -> list[str]:
    """Each as `module.Class`, or as `repository--module.Class` if it is another model's."""
    names = []
    for spec in _mappings([_read_json(model / name) for name in _MODEL_CONFIGS]):
        listed = spec.get("auto_map") or []
        for entry in listed.values() if isinstance(listed, dict) else listed:
            names += entry if isinstance(entry, list) else [entry]
        if "idx" in spec and not str(spec.get("type")).startswith("sentence_transformers."):
            names.append(spec.get("type"))
    return [str(name) for name in names if name]
