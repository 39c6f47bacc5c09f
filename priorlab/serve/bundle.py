"""A bundle's format: a manifest, and arrays that are mapped. It holds no document text, and no ids."""

import json
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from priorlab.core.errors import PriorlabError

VERSION = 3
MANIFEST = "bundle.json"
_TRIES = 3


@dataclass(frozen=True)
class Bundle:
    about: dict[str, Any]
    arrays: dict[str, np.ndarray]

    @classmethod
    def open(cls, folder: Path) -> "Bundle":
        """The whole of one export, even while another is taking its place."""
        for _ in range(_TRIES):
            # Between an export's two renames, the old bundle has this name; see storage/atomic.py.
            home = folder if folder.exists() else folder.with_name(f".{folder.name}.priorlab-previous")
            try:
                about = _manifest(home)
                arrays = {name: np.asarray(np.load(home / f"{name}.npy", mmap_mode="r")) for name in about["arrays"]}
                damaged = [
                    name for name, expected in about.get("checksums", {}).items() if checksum(arrays[name]) != expected
                ]
                if _manifest(home) == about and not damaged:
                    return cls(about, arrays)
                problem = f"{damaged[0]}.npy is not as it was written" if damaged else "it keeps changing"
            except PermissionError as error:
                raise PriorlabError(f"this account may not read {error.filename}") from None
            except (OSError, ValueError, KeyError, TypeError, EOFError) as error:
                problem = str(error) if home == folder else "there is no such folder"
        raise not_whole(folder, problem)


def not_whole(folder: Path, problem: str) -> PriorlabError:
    return PriorlabError(f"{folder} is not a whole bundle ({problem}); make one with: priorlab export RUN --to bundle")


def checksum(array: np.ndarray) -> int:
    return zlib.crc32(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)


def id_keys(ids: np.ndarray, multipliers: np.ndarray) -> np.ndarray:
    """A 64-bit key for each of an array of str: the sum of its code points times the multipliers, which wraps round.

    There is one more multiplier than the longest known id has characters, so a longer id gets a key of its own.
    """
    points = ids.view(np.uint32).reshape(len(ids), -1)[:, : len(multipliers)]
    return points.astype(np.uint64) @ multipliers[: points.shape[1]]


def _manifest(folder: Path) -> dict[str, Any]:
    about = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))
    if about["version"] > VERSION:
        raise PriorlabError(f"{folder} has format version {about['version']}; upgrade priorlab to open it")
    return about
