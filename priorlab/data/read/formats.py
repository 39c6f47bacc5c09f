"""The one table of file formats. Each reads a file as batches of text cells, under the file's own column names."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import polars as pl

from priorlab.data.read import json_files, text_formats
from priorlab.data.read import trec_run as trec_lines
from priorlab.data.read.delimited import HEADER_WITHIN, find_header, read_delimited
from priorlab.data.read.folder.pages import read_folder
from priorlab.data.read.layouts import Layout
from priorlab.data.read.part_files import part_files, partition_values
from priorlab.data.read.records import read_parquet
from priorlab.data.read.text_files import open_text, suffix
from priorlab.data.read.workbook import read_workbook
from priorlab.data.source import Reading

_HEAD = 2**16  # characters that tell one text format from another


@dataclass(frozen=True)
class File:
    path: Path
    layout: Layout
    reading: Reading

    @property
    def encoding(self) -> str:
        return self.reading.encoding_of(self.layout.kind)

    @cached_property
    def head(self) -> list[str]:
        """Its first lines that are not blank."""
        with open_text(self.path, self.encoding, newline=None) as file:
            return [line for line in file.read(_HEAD).split("\n") if line.strip()]

    @property
    def first(self) -> str:
        """Its first line that is not a comment."""
        return next((line for line in self.head if not line.startswith("#")), "")

    def is_bare(self, kind: str) -> bool:
        """Whether it is of this kind, and neither its name nor a header says that it is a table."""
        if self.layout.kind != kind or suffix(self.path) == ".csv" or self.layout.named:
            return False
        return find_header(self.head[:HEADER_WITHIN], self.layout) is None


@dataclass(frozen=True)
class Format:
    name: str
    fits: Callable[[File], bool]
    read: Callable[[File], Iterator[pl.DataFrame]]
    has_types: bool = False  # if so, its numbers were never written in a locale's way


def _named(*suffixes: str) -> Callable[[File], bool]:
    return lambda file: suffix(file.path) in suffixes


def _is_json(file: File) -> bool:
    return suffix(file.path) in (".json", ".jsonl", ".ndjson")


def _is_trec_run(file: File) -> bool:
    if file.layout.kind != "run" or suffix(file.path) == ".csv":
        return False
    return find_header(file.head[:HEADER_WITHIN], file.layout) is None and len(file.first.split()) not in (3, 4)


def _is_questions(file: File) -> bool:
    """No line is a header, whatever it says."""
    is_plain = suffix(file.path) in ("", ".txt") and file.layout.kind == "queries" and not file.layout.named
    return is_plain and not any("\t" in line.strip() for line in file.head)


def _read_parts(folder: File) -> Iterator[pl.DataFrame]:
    for path in part_files(folder.path):
        if path.stat().st_size:
            part, values = replace(folder, path=path), partition_values(path, folder.path)
            for batch in format_of(part).read(part):
                yield batch.with_columns(pl.lit(value, pl.String).alias(name) for name, value in values.items())


TEXT_FOLDER = Format(
    "folder of text",
    lambda file: file.layout.kind == "corpus" and file.path.is_dir(),
    lambda file: read_folder(file.path, file.layout, file.reading),
    has_types=True,
)
TREC_RUN = Format("TREC run", _is_trec_run, lambda file: trec_lines.read_trec_run(file.path, file.encoding))
# The first that fits is taken.
FORMATS = [
    Format("folder of parts", lambda file: bool(part_files(file.path)), _read_parts, has_types=True),
    TEXT_FOLDER,
    Format("Parquet", _named(".parquet", ".pq"), lambda file: read_parquet(file.path), has_types=True),
    Format(
        "workbook",
        _named(".xlsx", ".xlsm", ".xls", ".ods"),
        lambda file: read_workbook(file.path, file.layout, file.reading.sheet_of(file.layout.kind)),
        has_types=True,
    ),
    Format(
        "JSON Lines",
        lambda file: _is_json(file) and json_files.has_a_record_a_line(file.path, file.encoding),
        lambda file: json_files.read_json_lines(file.path, file.encoding),
        has_types=True,
    ),
    Format("JSON", _is_json, lambda file: json_files.read_json(file.path, file.encoding, file.layout), has_types=True),
    TREC_RUN,
    Format(
        "MS MARCO run",
        lambda file: file.is_bare("run"),
        lambda file: text_formats.read_short_run(file.path, file.encoding, file.head),
    ),
    Format(
        "RankLib judgments",
        lambda file: file.is_bare("qrels") and text_formats.is_ranklib(file.first),
        lambda file: text_formats.read_ranklib(file.path, file.encoding),
    ),
    Format(
        "TREC topics",
        lambda file: file.layout.kind == "queries" and file.first.lstrip().lower().startswith("<top>"),
        lambda file: text_formats.read_topics(file.path, file.encoding),
    ),
    Format("one query a line", _is_questions, lambda file: text_formats.read_questions(file.path, file.encoding)),
    Format("delimited text", lambda _: True, lambda file: read_delimited(file.path, file.layout, file.reading)),
]


def format_of(file: File) -> Format:
    return next(candidate for candidate in FORMATS if candidate.fits(file))
