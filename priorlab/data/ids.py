"""Ids that priorlab makes, and how any id is spelled in a TREC file."""

from urllib.parse import quote

import numpy as np
import polars as pl

from priorlab.storage.digest import text_keys

BREAKS_A_LINE = r"[\s\x00\x1c-\x1f]"


def ids_from(texts: pl.Series) -> pl.Series:
    """For queries that come without one."""
    return pl.Series([f"q{key:016x}" for key in text_keys(texts).view(np.uint64)], dtype=pl.String)


def trec_spelling(ids: pl.Series) -> pl.Series:
    """White space is written as in a URL: a space is %20."""
    spaced = ids.filter(ids.str.contains(BREAKS_A_LINE))
    if not len(spaced):
        return ids
    signs = spaced.str.extract_all(BREAKS_A_LINE).explode().unique().to_list()
    return ids.str.replace_many(signs, [quote(sign) for sign in signs])
