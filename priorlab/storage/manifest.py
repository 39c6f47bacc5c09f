"""Every stored folder has a JSON manifest, `KIND.json`, that states its format's version."""

import json
from pathlib import Path
from typing import Any

from priorlab.core.errors import PriorlabError
from priorlab.storage.atomic import atomic_file, recover, unfinished

VERSIONS = {"run": 2, "collection": 2, "prior": 2, "pipeline": 2}
VERSIONS |= dict.fromkeys(("store", "results", "findings", "export", "bundle", "draft"), 1)


def has_manifest(folder: Path, kind: str) -> bool:
    recover(folder)
    return (folder / f"{kind}.json").is_file()


def write_manifest(folder: Path, kind: str, content: dict[str, Any]) -> None:
    with atomic_file(folder / f"{kind}.json") as draft:
        document = {"format": f"priorlab-{kind}", "version": VERSIONS[kind], **content}
        draft.write_text(json.dumps(document, indent=2, ensure_ascii=False), encoding="utf-8")


def read_manifest(folder: Path, kind: str) -> dict[str, Any]:
    path = folder / f"{kind}.json"
    if not has_manifest(folder, kind):
        if unfinished(folder).exists():
            raise PriorlabError(f"{folder} is unfinished; repeat the command that began it to resume")
        raise PriorlabError(f"{folder} is not a priorlab {kind}: {path} does not exist")
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
        newer = content["version"] > VERSIONS[kind]
    except (ValueError, KeyError, TypeError) as error:
        raise PriorlabError(f"{path} is damaged: {error}") from None
    if newer:
        raise PriorlabError(f"{path} has format version {content['version']}; upgrade priorlab to open it")
    if kind in ("run", "pipeline") and content["version"] == 1:
        return _with_v1_tokenizer(content)
    return content


def _with_v1_tokenizer(value: Any) -> Any:
    """Its λ were fitted to those tokens' scores."""
    if not isinstance(value, dict):
        return value
    inner = {key: _with_v1_tokenizer(own) for key, own in value.items()}
    return {"tokenizer": "v1", **inner} if value.get("type") == "bm25" else inner
