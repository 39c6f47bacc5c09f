"""Which files in a folder priorlab wrote. It deletes no others.

Each folder that it publishes lists them in `LIST`.
"""

import json
import os
from collections.abc import Iterable
from pathlib import Path

from priorlab.storage.migrations import unlisted_files

LIST = ".written.jsonl"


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
        elif not _has_full_list(folder / entry):
            ours |= {
                file.relative_to(folder)
                for pattern in unlisted_files(folder / entry)
                for file in (folder / home).glob(pattern)
            }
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


def _has_full_list(manifest: Path) -> bool:
    """A run's own list may have been begun by a later command."""
    return manifest.name not in ("run.json", "pipeline.json") and (manifest.parent / LIST).exists()


def _is_a_users_folder(home: Path) -> bool:
    """Whether `home` is anywhere but in the places where priorlab nests folders of its own."""
    places = ("collection", "priors/*", "folds/*", "folds/*/priors/*", "eval/*", "ablate/*", "audit/*")
    exports = ("export/opensearch", "export/pyterrier")
    return home != Path() and not any((Path("/") / home).match(f"/{place}") for place in (*places, *exports))
