"""Content hashes. They are stored, so the functions never change."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from priorlab.core.errors import PriorlabError


def digest(*parts: Any) -> str:
    """Of arrays and JSON values."""
    state = xxhash.xxh3_128()
    for part in parts:
        is_array = isinstance(part, np.ndarray)
        data = part.tobytes() if is_array else json.dumps(part, sort_keys=True).encode()
        state.update(len(data).to_bytes(8, "little"))
        state.update(data)
    return state.hexdigest()


def file_digest(path: Path) -> str:
    if not path.is_file():
        raise PriorlabError(f"{path}: no such file")
    state = xxhash.xxh3_128()
    with path.open("rb") as file:
        while block := file.read(2**22):
            state.update(block)
    return state.hexdigest()


def tree_digest(path: Path) -> list[str]:
    """Of a file, or of every file under a folder."""
    files = sorted(file for file in path.rglob("*") if file.is_file() and ".git" not in file.parts)
    return [file_digest(file) for file in (files if path.is_dir() else [path])]


def text_keys(texts: Iterable[str]) -> np.ndarray:
    """A 64-bit key for each text, by which priors know ids and categories in any corpus."""
    return np.fromiter((xxhash.xxh3_64_intdigest(text.encode()) for text in texts), np.uint64).view(np.int64)
