"""What a run was made from, so that a reviewer can make it again."""

import platform
import subprocess
from contextlib import suppress
from importlib import metadata

from priorlab.data.collection import Collection

_LIBRARIES: tuple[str, ...] = ("priorlab", "torch", "lightning", "numpy", "scipy", "polars", "bm25s", "transformers")
_LIBRARIES += ("sentence-transformers", "peft", "faiss-cpu", "faiss-gpu")


def provenance(collection: Collection) -> dict[str, str]:
    found = {"data": collection.fingerprint}
    if commit := _git("rev-parse", "HEAD"):
        has_changes = _git("status", "--porcelain", "--untracked-files=no")
        found["git commit"] = f"{commit}, with uncommitted changes" if has_changes else commit
    found["python"] = platform.python_version()
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def _git(*arguments: str) -> str:
    """In the working directory; "" if that is in no repository, or there is no git."""
    command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", *arguments]
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=10, check=True).stdout.strip()
    except (OSError, ValueError, subprocess.SubprocessError):
        return ""
