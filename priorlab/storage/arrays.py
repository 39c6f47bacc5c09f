"""NumPy arrays as files."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np


def save_array(path: Path, array: np.ndarray) -> None:
    """As `np.save`, which on a full disk can leave a short file and raise nothing."""
    with path.open("wb") as file:
        # Given a real file, NumPy writes through C's stdio, and ignores an error in flushing the last buffer.
        np.lib.format.write_array(SimpleNamespace(write=file.write), array, allow_pickle=False)
