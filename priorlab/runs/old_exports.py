"""What was exported into a run's own folder. It may be in service, so replacing the run does not decide its fate."""

from pathlib import Path
from typing import Literal

from priorlab.core.errors import PriorlabError, some
from priorlab.storage import ownership
from priorlab.storage.atomic import remove_if_empty

Fate = Literal["keep", "delete"] | None


def exported_files(run: Path) -> set[Path]:
    run = run.resolve()
    files = {run / file for file in ownership.written_files(run) if file.parts[0] == "export"}
    for listing in run.glob(f"export/*/{ownership.LIST}"):
        files |= {listing.parent / file for file in ownership.written_files(listing.parent)}
    return {file for file in files if file.is_file()}


def require_fate(run: Path, fate: Fate) -> None:
    if fate not in (None, "keep", "delete"):
        raise PriorlabError(f"old_exports is keep or delete, not {fate!r}")
    names = sorted({file.relative_to(run.resolve()).parts[1] for file in exported_files(run)})
    if names and fate is None:
        raise PriorlabError(
            f"{run / 'export'} holds {some(names)}, which may be in service, and would no longer match the run. "
            "Move it, or choose another --out; or give train --old-exports keep, or --old-exports delete"
        )


def delete_exports(run: Path) -> None:
    for file in exported_files(run):
        file.unlink()
    for folder in [*(run / "export").glob("*/"), run / "export"]:
        remove_if_empty(folder)
