"""Ids that priorlab makes, and how any id is spelled in a TREC file."""

from urllib.parse import quote

import numpy as np
import polars as pl

from priorlab.core.console import notice
from priorlab.core.errors import PriorlabError, some
from priorlab.storage.digest import text_keys

BREAKS_A_LINE = r"[\s\x00\x1c-\x1f]"


RANKED_IDS = "the run file's document ids"


def positions_in(sorted_ids: pl.Series, ids: pl.Series) -> np.ndarray:
    """Each id's position among sorted, distinct ids, or -1."""
    if not len(sorted_ids) or not len(ids):
        return np.full(len(ids), -1, np.int32)
    ids = ids.cast(pl.String)
    places = sorted_ids.search_sorted(ids).clip(upper_bound=len(sorted_ids) - 1)
    found = (sorted_ids.gather(places) == ids).fill_null(False).to_numpy()
    return np.where(found, places.to_numpy().astype(np.int32), np.int32(-1))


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


def respelled_as(ids: pl.Series, known: pl.Series, what: str) -> pl.Series:
    """Each id as `known` has it, where a tool took one side for numbers: it dropped leading zeros, or added .0."""
    if not any(side.str.starts_with("0").any() or side.str.ends_with(".0").any() for side in (ids, known)):
        return ids
    given, spellings = _by_number(ids), _by_number(known)
    pairs = given.join(spellings, "number", suffix=" known")
    # A file that has both 7 and 007 has kept its zeros, and means two things.
    pairs = pairs.filter(pl.col("id").n_unique().over("number") == 1)
    changed = pairs.filter(~(pl.col("id") == pl.col("id known")).any().over("id"))
    if not len(changed):
        return ids
    ambiguous = pairs.filter(pl.len().over("id") > 1).sort("id", "id known")
    if len(ambiguous):
        first = ambiguous.filter(id=ambiguous["id"][0])
        raise PriorlabError(
            f"{what} have lost their leading zeros, and '{first['id'][0]}' could be any of "
            f"{some(first['id known'])}; save the ids as text"
        )
    changed = changed.sort("id")
    example = f"'{changed['id'][0]}' for '{changed['id known'][0]}'"
    notice(f"{len(changed):,} of {what} differ only by leading zeros or .0 ({example}), and are joined")
    return ids.replace(changed["id"], changed["id known"])


def _by_number(ids: pl.Series) -> pl.DataFrame:
    has_fractions = ids.str.contains(r"^[0-9]+\.[1-9][0-9]*$").any()  # beside 7.1, the id 7.0 is no float
    digits = ids.filter(ids.str.contains(r"^[0-9]+$" if has_fractions else r"^[0-9]+(\.0)?$")).unique()
    return pl.DataFrame({"id": digits, "number": digits.str.strip_suffix(".0").str.strip_chars_start("0")})
