"""Any table, from a file or from memory, as batches whose columns are named by role."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from priorlab.core.errors import PriorlabError
from priorlab.data.read.decimal_marks import refuse_doubtful_points, with_point
from priorlab.data.read.formats import File, Format, format_of
from priorlab.data.read.layouts import JOINED_BY, Layout, plain_name
from priorlab.data.read.records import frame_records
from priorlab.data.read.text_files import LINE, MAX_COLUMNS
from priorlab.data.source import Reading, Source

_FLAGS = ["1", "0", "-1", "true", "false", "yes", "no", "t", "f", "y", "n"]
_NEVER_NUMBERS = {LINE, "id", "doc", "query", "query_text", "title", "text", "source", "target", "user", "parent"}


@dataclass(frozen=True)
class TableReader:
    """Cells are text, trimmed; an empty one is null. Every role has a column, and `LINE` numbers the rows."""

    table: Any  # a path, a DataFrame or an iterable of dicts
    layout: Layout
    reading: Reading
    roles_found: dict[str, list[str]] = field(default_factory=dict)  # with their columns, in the batches so far

    @property
    def origin(self) -> str:
        return str(self.table) if isinstance(self.table, str | Path) else f"the {self.layout.kind} table"

    def batches(self) -> Iterator[pl.DataFrame]:
        seen: dict[str, None] = {}
        for raw in self._raw():
            batch = self._tidy(raw)
            seen.update(dict.fromkeys(batch.columns[1:]))
            if len(seen) > MAX_COLUMNS:
                raise PriorlabError(f"{self.origin} has more than the limit of {MAX_COLUMNS:,} columns")
            if len(batch):
                yield self._with_decimal_points(self._by_role(batch))
        if not seen:
            raise PriorlabError(f"{self.origin} has no rows")
        for role, names in self.layout.named.items():
            if any(plain_name(name) not in seen for name in names):
                raise self.layout.missing(role, seen, self.origin)

    def read(self) -> pl.DataFrame:
        return self.join(list(self.batches()))

    def join(self, batches: list[pl.DataFrame]) -> pl.DataFrame:
        if not batches:
            raise PriorlabError(f"{self.origin} has no rows")
        return pl.concat(batches, how="diagonal")

    @cached_property
    def file(self) -> File | None:
        return File(Path(self.table), self.layout, self.reading) if isinstance(self.table, str | Path) else None

    @cached_property
    def format(self) -> Format | None:
        return format_of(self.file) if self.file else None

    def _raw(self) -> Iterator[pl.DataFrame]:
        if self.file and self.format:
            return self.format.read(self.file)
        return frame_records(self.table, self.origin)

    def _tidy(self, raw: pl.DataFrame) -> pl.DataFrame:
        columns: dict[str, pl.Series] = {}
        for column in raw.get_columns()[1:]:
            name = plain_name(column.name)
            cells = column.str.strip_chars().replace("", None)
            if name in columns and column.name != "_id":  # BEIR's `_id` wins over any other `id`
                if name == "id" and "_id" in raw.columns:
                    continue
                if (columns[name] != cells).any():
                    raise PriorlabError(f"{self.origin}: two columns are both named '{name}'")
                cells = cells.fill_null(columns[name])
            if name and not any(sign in name for sign in "*^"):  # Polars reads those as patterns
                columns[name] = cells
        if "id" in columns and "_id" not in raw.columns and "id" not in self.layout.named:
            self._refuse_rival_ids(columns)
        if not columns:
            return raw.select(LINE).clear()
        tidy = pl.DataFrame({LINE: raw[LINE], **columns})
        return tidy.filter(pl.any_horizontal(pl.exclude(LINE).is_not_null()))

    def _refuse_rival_ids(self, columns: dict[str, pl.Series]) -> None:
        """Beside a different `doc_id`, a column `id` may be only a row number."""
        taken = {plain_name(name) for names in self.layout.named.values() for name in names}
        rivals = [name for name in self.layout.aliases.get("id", ()) if name.endswith(("id", "no"))]
        for rival in rivals:
            if rival in columns and rival not in taken and (columns[rival] != columns["id"]).any():
                options = self.layout.option("id")
                if "parent" in self.layout.aliases:
                    options += f", or for passages of documents with --columns.corpus.parent {rival}"
                raise PriorlabError(f"{self.origin}: the id could be 'id' or '{rival}'; say which with {options}")

    def _by_role(self, batch: pl.DataFrame) -> pl.DataFrame:
        usable = [name for name in batch.columns[1:] if not self._is_a_flag(batch[name])]
        roles = self.layout.assign(usable, f"{self.origin}, line {batch[LINE][0]}")
        self.roles_found.update(roles)
        columns = {LINE: pl.col(LINE)} | {role: pl.lit(None, pl.String) for role in self.layout.aliases}
        for role, names in roles.items():
            columns[role] = pl.concat_str(names, separator=JOINED_BY.get(role, ""), ignore_nulls=True).replace("", None)
        if self.layout.keeps_fields:
            used = {name for names in roles.values() for name in names} - set(self.layout.fallbacks.get("title", ()))
            columns |= {name: pl.col(name) for name in batch.columns if name not in used | columns.keys()}
        return batch.select(**columns)

    def _is_a_flag(self, cells: pl.Series) -> bool:
        """In a shop's export, `Published` is no date."""
        is_in_doubt = cells.name == "published" and "date" not in self.layout.named
        return is_in_doubt and bool(cells.str.to_lowercase().str.strip_suffix(".0").is_in(_FLAGS).all())

    def _with_decimal_points(self, batch: pl.DataFrame) -> pl.DataFrame:
        if self.format is None or self.format.has_types:
            return batch
        names = [name for name in batch.columns if name not in _NEVER_NUMBERS]
        if self.reading.decimal_comma is None:
            refuse_doubtful_points(batch, names, self.origin)
        elif self.reading.decimal_comma:
            batch = batch.with_columns(with_point(pl.col(name)).alias(name) for name in names)
        return batch


def reader(table: Any, layout: Layout, source: Source) -> TableReader:
    """With the source's column names and reading settings."""
    named = next((roles for kind, roles in source.columns.items() if kind == layout.kind), {})
    return TableReader(table, layout.naming(named), source.reading)


def each_table(part: Any) -> list[Any]:
    """A list of paths is several tables, and anything else is one."""
    is_several = isinstance(part, list) and part and all(isinstance(path, str | Path) for path in part)
    return part if is_several else [part]
