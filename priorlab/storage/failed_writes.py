"""A write that fails names the file that the user knows, and the cause."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from priorlab.core.errors import PriorlabError, printable

_OF_A_WRITE = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT, errno.EROFS, errno.EACCES, errno.EPERM, errno.EIO)


class WriteError(PriorlabError):
    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(path, cause)
        self.path, self.cause = path, cause

    def __str__(self) -> str:
        return printable(f"cannot write {self.path}: {self.cause}")


@contextmanager
def writing(path: Path, draft: Path | None = None) -> Iterator[None]:
    """`draft` is where the block writes what will be at `path`."""
    try:
        yield
    except WriteError as error:
        if draft and error.path.absolute().is_relative_to(draft):
            raise WriteError(path / error.path.absolute().relative_to(draft), error.cause) from None
        raise
    except Exception as error:
        number = _error_number(error)
        named = getattr(error, "filename", None)
        is_of_an_input = bool(named) and Path(str(named)).is_file() and not os.access(str(named), os.R_OK)
        if number not in _OF_A_WRITE or is_of_an_input:
            raise
        raise WriteError(path, os.strerror(number)) from None


def _error_number(error: Exception) -> int:
    """Libraries written in Rust give it in the words of an exception of their own."""
    found = re.search(r"\(os error (\d+)\)|Os \{ code: (\d+)", str(error))
    if found:
        return int(found[1] or found[2])
    return (error.errno or 0) if isinstance(error, OSError) else 0
