"""Parquet, DataFrames and dicts, as batches of text cells."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from priorlab.core.console import notice
from priorlab.core.errors import PriorlabError
from priorlab.data.read.frameworks import without_framework
from priorlab.data.read.layouts import LIST_SEPARATOR
from priorlab.data.read.text_files import BATCH_ROWS, LINE, MAX_COLUMNS, MAX_NESTING

_OF_A_HIT = ("_index", "_type", "_score", "_routing", "_version", "_seq_no", "_primary_term", "sort")


def read_parquet(path: Path) -> Iterator[pl.DataFrame]:
    import pyarrow
    import pyarrow.parquet

    try:
        # By default pyarrow keeps every byte that it has read, and reads a row group whole.
        file = pyarrow.parquet.ParquetFile(path, pre_buffer=False, buffer_size=2**20)
        first = 1
        for batch in file.iter_batches(BATCH_ROWS):
            batch.validate(full=True)
            if len(set(batch.column_names)) < batch.num_columns:
                raise PriorlabError(f"{path}: two columns have the same name")
            if any(pyarrow.types.is_struct(kind) for kind in batch.schema.types):
                yield from from_records(enumerate(batch.to_pylist(), first), str(path))
            else:
                cells = {name: _cells(batch[name]) for name in batch.column_names if name != LINE}
                yield pl.DataFrame({LINE: pl.int_range(first, first + len(batch), eager=True), **cells})
            first += len(batch)
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise PriorlabError(f"{path} is not a readable Parquet file: {error}") from None


def frame_records(frame: Any, origin: str) -> Iterator[pl.DataFrame]:
    """From a Polars or pandas DataFrame, or any iterable of dicts."""
    if isinstance(frame, pl.DataFrame) and _is_plain(frame):
        return _plain_batches(frame)
    if isinstance(frame, pl.DataFrame):
        frame = frame.iter_rows(named=True)
    elif hasattr(frame, "itertuples"):
        cells = frame.astype(object).where(frame.notna(), None)
        frame = (dict(zip(cells.columns, row, strict=True)) for row in cells.itertuples(index=False))
    return from_records(enumerate(frame, 1), origin)


def _is_plain(frame: pl.DataFrame) -> bool:
    is_a_framework = "page_content" in frame.columns
    return not is_a_framework and all(
        dtype == pl.String or dtype.is_integer() or dtype.is_float() for dtype in frame.dtypes
    )


def _plain_batches(frame: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Text and numbers need no loop."""
    for number, batch in enumerate(frame.iter_slices(BATCH_ROWS)):
        lines = pl.int_range(len(batch), eager=True) + 1 + number * BATCH_ROWS
        yield pl.DataFrame(
            {LINE: lines, **{column.name: _plain_cells(column) for column in batch if column.name != LINE}}
        )


def _plain_cells(values: pl.Series) -> pl.Series:
    if not values.dtype.is_float():
        return values.cast(pl.String)
    values = values.cast(pl.Float64).fill_nan(None)
    whole = values.cast(pl.Int128, strict=False).set((values != values.floor()).fill_null(False), None)
    return whole.cast(pl.String).fill_null(values.cast(pl.String))


def from_records(records: Iterable[tuple[int, Any]], origin: str) -> Iterator[pl.DataFrame]:
    records = iter(records)
    while batch := list(islice(records, BATCH_ROWS)):
        flat = [flatten(record, f"{origin}, line {number}") for number, record in batch]
        names = dict.fromkeys(name for record in flat for name in record if name != LINE)
        if len(names) > MAX_COLUMNS:
            raise PriorlabError(f"{origin} has more than the limit of {MAX_COLUMNS:,} columns")
        try:
            columns = [pl.Series(name, [record.get(name) for record in flat], pl.String) for name in names]
        except (UnicodeError, TypeError):
            where = f"{origin}, lines {batch[0][0]} to {batch[-1][0]}"
            raise PriorlabError(f"{where}: a \\u escape is half of a surrogate pair") from None
        yield pl.DataFrame([pl.Series(LINE, [number for number, _ in batch], pl.Int64), *columns])


def flatten(record: Any, where: str, prefix: str = "", depth: int = 0) -> dict[str, str | None]:
    """The keys of `metadata` and `_source` join the record's own, which win; others become `outer_inner` columns."""
    if not isinstance(record, dict):
        raise PriorlabError(f"{where}: expected a JSON object, one to a line")
    if depth > MAX_NESTING:
        raise too_deep(where)
    flat: dict[str, str | None] = {}
    if not depth:
        record = without_framework(record)
    if isinstance(record.get("_source"), dict):
        record = {key: value for key, value in record.items() if key not in _OF_A_HIT}
    for key, value in record.items():
        while isinstance(value, dict) and len(value) == 1 and str(next(iter(value))).startswith("$"):
            (value,) = value.values()  # MongoDB's way to give a type, as in {"$oid": "..."}
        if _is_list_of_objects(value):
            value = _by_key(value)
            flat[f"{prefix}{key}"] = as_cell(_main_values(value)) or None
        if isinstance(value, dict):
            inner = prefix if str(key).lower() in ("metadata", "_source") else f"{prefix}{key}_"
            flat = flatten(value, where, inner, depth + 1) | flat
        else:
            flat[f"{prefix}{key}"] = as_cell(value)
    return flat


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def _by_key(objects: list[dict[str, Any]]) -> dict[str, Any]:
    """A list of values for each key; or, of objects that each have a name and a value and no id, those."""
    if all({"name", "value"} <= entry.keys() and "id" not in entry for entry in objects):
        return {entry["name"]: entry["value"] for entry in objects}
    keys = dict.fromkeys(key for entry in objects for key in entry)
    return {key: [entry.get(key) for entry in objects] for key in keys}


def _main_values(by_key: dict[str, Any]) -> Any:
    if len(by_key) == 1:
        return next(iter(by_key.values()))
    return by_key.get("id") or by_key.get("name") or []


def as_cell(value: Any) -> str | None:
    if isinstance(value, str) or value is None:
        return value
    if isinstance(value, bytes):
        return _decoded(value)
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return LIST_SEPARATOR.join(
            (_decoded(item) or "") if isinstance(item, bytes) else str(item) for item in value if item is not None
        )
    if isinstance(value, float) and value != value:
        return None
    # pandas turns a column of whole numbers into floats once it has a gap.
    is_whole = isinstance(value, bool) or (isinstance(value, float) and value.is_integer())
    return str(int(value) if is_whole else value)


def _decoded(cell: bytes) -> str | None:
    try:
        return cell.decode()
    except UnicodeError:
        notice("some cells hold bytes that are not UTF-8 text, such as images, and count as empty")
        return None


def _cells(column: Any) -> pl.Series:
    """`as_cell` of each value of an Arrow array; text and numbers need no loop."""
    import pyarrow.types as kinds

    if any(is_kind(column.type) for is_kind in (kinds.is_string, kinds.is_large_string, kinds.is_integer)):
        return pl.Series(column).cast(pl.String)
    if kinds.is_floating(column.type):
        return _plain_cells(pl.Series(column.cast("float64")))
    return pl.Series([as_cell(value) for value in column.to_pylist()], dtype=pl.String)


def too_deep(where: str) -> PriorlabError:
    return PriorlabError(f"{where}: nested deeper than the limit of {MAX_NESTING} levels")
