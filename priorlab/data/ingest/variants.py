"""A shop's rows that repeat a product's id: its variants, and its views in other stores."""

from collections.abc import Iterator

import polars as pl

from priorlab.core.console import notice
from priorlab.data.read.layouts import LIST_SEPARATOR

_STORE_VIEW = "store_view_code"
_OPTION = r"^option\d_value$"


def without_store_views(batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """A product's own row names no view. Without one, its first view stands for it."""
    met, dropped = pl.Series(dtype=pl.String), 0
    for batch in batches:
        if _STORE_VIEW in batch.columns:
            is_view = pl.col(_STORE_VIEW).is_not_null()
            is_met = pl.col("id").is_in(met.implode()) | ~pl.col("id").is_first_distinct() | ~is_view.all().over("id")
            products = batch.filter(~(is_view & is_met))
            met, dropped, batch = pl.concat([met, products["id"]]), dropped + len(batch) - len(products), products
        yield batch
    if dropped:
        notice(f"{dropped:,} rows are other stores' views of a product, and are left out")


def with_variants_joined(frame: pl.DataFrame) -> pl.DataFrame:
    """A variant's row has its product's id and no text. The product gains its options, and what it lacked itself."""
    has_text = pl.col("#size") > 0
    if frame["#size"].min() or not frame["#size"].max():
        return frame
    is_variant = frame.select(~has_text & has_text.first().over("id")).to_series()
    if not is_variant.any():
        return frame
    notice(f"{is_variant.sum():,} rows are variants of the product above them, and are joined to it")
    fields = [name for name in frame.columns if name != "id" and not name.startswith("#")]
    options = pl.col(_OPTION).drop_nulls().unique(maintain_order=True).str.join(LIST_SEPARATOR).replace("", None)
    frame = frame.with_columns(options.over("id")).with_columns(pl.col(fields).backward_fill().over("id"))
    return frame.filter(~is_variant)
