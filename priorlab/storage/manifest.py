"""Every stored folder has a JSON manifest, `KIND.json`, that states its format's version."""

import json
from pathlib import Path
from typing import Any

from priorlab.core.errors import PriorlabError
from priorlab.storage.atomic import atomic_file, recover, unfinished
from priorlab.storage.migrations import migrated

VERSIONS = {"run": 4, "collection": 4, "prior": 4, "pipeline": 4, "store": 2, "bundle": 3}
VERSIONS |= dict.fromkeys(("results", "findings", "export", "draft", "decision", "cell"), 1)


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
        if content["version"] > VERSIONS[kind]:
            raise PriorlabError(f"{path} has format version {content['version']}; upgrade priorlab to open it")
        return migrated(kind, content)
    except (ValueError, KeyError, TypeError) as error:
        raise PriorlabError(f"{path} is damaged: {error}") from None
