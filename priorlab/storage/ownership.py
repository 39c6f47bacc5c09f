"""Which files in a folder priorlab wrote. It deletes no others.

Each folder that it publishes lists them in `LIST`. Version 1 kept no list, so its files are known by their names.
"""

import json
import os
from collections.abc import Iterable
from pathlib import Path

LIST = ".written.jsonl"
_QUALCACHE = "pt_meta.json"
_MODEL_FILES = "config.json generation_config.json model*.safetensors* tokenizer*.json special_tokens_map.json"
_VERSION_1_FILES = {  # by the manifest beside them
    "run.json": "config.yaml curves.jsonl train.log evaluate.log ablate.log audit.log report.html "
    "runs/????????????????/* "
    "tables/*/*.csv tables/*/*.md tables/*/*.tex plots/*/*.svg plots/*/*.pdf plots/*/*.png export/prior.parquet",
    "collection.json": "documents.arrow queries.arrow qrels.arrow links.arrow interactions.arrow text.bin",
    "pipeline.json": "",
    "prior.json": f"weights.safetensors {_MODEL_FILES}",
    "store.json": "ids.arrow scores.npy text_keys.npy",
    "results.json": "judgments.qrels likelihood.run posterior.run",
    "findings.json": "table-[0-9]*.csv table-[0-9]*.md table-[0-9]*.tex",
    "export.json": "bulk.ndjson values.parquet mapping.json query.json",
    _QUALCACHE: "quality.f4 docno.npids",
}


def format_version(manifest: Path) -> int | None:
    """None unless the file is a manifest of priorlab's: other tools write a `run.json` too."""
    try:
        content = json.loads(manifest.read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return None
    if not isinstance(content, dict):
        return None
    if manifest.name == _QUALCACHE:
        return 1 if content.get("type") == "quality_score_cache" else None
    return content.get("version") if content.get("format") == f"priorlab-{manifest.stem}" else None


def entries(folder: Path) -> set[Path]:
    """Every file, link and empty folder under a folder, relative to it. Links are not followed."""
    found = set()
    for parent, folders, files in os.walk(folder):
        links = [name for name in folders if Path(parent, name).is_symlink()]
        found |= {Path(parent, name).relative_to(folder) for name in (*files, *links)}
        if not folders and not files and Path(parent) != folder:
            found.add(Path(parent).relative_to(folder))
    return found


def written_files(folder: Path) -> set[Path]:
    """Relative to the folder. A run or a store that a user keeps inside it is the user's, not this folder's."""
    ours = set()
    for entry in entries(folder):
        home = entry.parent
        if _is_a_users_folder(home):
            continue
        if entry.name == LIST:
            ours |= {entry, *(home / name for name in _listed(folder / entry))}
        elif entry.name in _VERSION_1_FILES and _predates_lists(folder / entry):
            patterns = _VERSION_1_FILES[entry.name].split()
            ours |= {entry, *(file.relative_to(folder) for own in patterns for file in (folder / home).glob(own))}
    return ours


def record(folder: Path, files: Iterable[Path]) -> None:
    """Add to the folder's list. The paths are relative to it."""
    known = _listed(folder / LIST)
    new = sorted(file.as_posix() for file in files if file.as_posix() not in known and file != Path(LIST))
    with (folder / LIST).open("a", encoding="utf-8") as listing:
        listing.writelines(f"{json.dumps(name)}\n" for name in new)


def _listed(listing: Path) -> set[str]:
    if not listing.is_file():
        return set()
    lines = listing.read_text(encoding="utf-8").splitlines()
    return {json.loads(line) for line in lines if len(line) > 1 and line.endswith('"')}  # a kill may cut the last


def _predates_lists(manifest: Path) -> bool:
    # A run of version 1 gets a list too, once it is evaluated again.
    has_list = manifest.name not in ("run.json", "pipeline.json") and (manifest.parent / LIST).exists()
    return not has_list and format_version(manifest) == 1


def _is_a_users_folder(home: Path) -> bool:
    """Whether `home` is anywhere but in the places where priorlab nests folders of its own."""
    places = ("collection", "priors/*", "folds/*", "folds/*/priors/*", "eval/*", "ablate/*", "audit/*")
    exports = ("export/opensearch", "export/pyterrier")
    return home != Path() and not any((Path("/") / home).match(f"/{place}") for place in (*places, *exports))
