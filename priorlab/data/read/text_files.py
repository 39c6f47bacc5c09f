"""Text files as lines, within stated limits."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from priorlab.core.errors import PriorlabError

MAX_LINE = 2**25  # characters in one line or cell
MAX_COLUMNS = 2_000
MAX_NESTING = 16
BATCH_ROWS = 20_000
LINE = "#line"  # the column of line numbers; `plain_name` never gives this name


def suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def open_text(path: Path, encoding: str, newline: str | None = "") -> Iterator[TextIO]:
    if not path.is_file():
        raise PriorlabError(f"{path}: no such file")
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig" if encoding == "utf-8" else encoding, newline=newline) as file:
            yield file
    except UnicodeError as error:
        raise not_text(str(path), encoding, f" ({error})") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise PriorlabError(f"{path} is not a whole gzip file: {error}") from None


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    with open_text(path, encoding) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE + 1), ""), 1):
            if len(line) > MAX_LINE:
                raise too_long(path, number)
            yield line


def too_long(path: Path, number: int) -> PriorlabError:
    return PriorlabError(f"{path}, line {number}: longer than the limit of {MAX_LINE:,} characters")


def not_text(what: str, encoding: str, detail: str = "") -> PriorlabError:
    return PriorlabError(
        f"{what} is not {encoding.upper()} text{detail}. Save it as UTF-8, or name its encoding with "
        "--reading.encoding.FILE, as in --reading.encoding.qrels cp1252 or --reading.encoding.corpus utf-16"
    )
