"""Each page's date, as site generators take it."""

import re
from collections.abc import Mapping

import polars as pl

from priorlab.core.console import notice
from priorlab.core.errors import some
from priorlab.data.read.checks import without_placeholders
from priorlab.data.read.dates import is_date
from priorlab.data.read.folder.front_matter import Fields
from priorlab.data.source import Reading

# Of a key without its underscores. The last change wins over the first publication.
_CHANGED = re.compile(r"(date)?(last)?(mod|modified|updated?|edited|revised)(at|on|date|time|datetime)?")
_PUBLISHED = re.compile(r"date|(date)?(pub|publish|published|posted)(at|on|date|time|datetime)?")
_CREATED = re.compile(r"(date)?(created|creation)(at|on|date|time)?")
_IN_A_PATH = re.compile(r"(?:^|/)((?:19|20)\d\d)[-/](\d\d)[-/](\d\d)(?!\d)")
_IN_THE_NAME = "#name"
_FLAGS = ["true", "false", "yes", "no", "0", "1"]


def page_dates(pages: Mapping[str, Fields], chosen: str | None, reading: Reading) -> dict[str, str]:
    """As they are written, by each page's path. `chosen` is the key that the user named."""
    cells = _cells(pages)
    keys = [chosen] if chosen else _known_keys(cells) or _sole_key(cells, reading)
    if not chosen:
        keys.append(_IN_THE_NAME)
    cells = cells.filter(pl.col("key").is_in(keys))
    cells = cells.with_columns(is_date=is_date(cells["cell"], reading))
    odd = cells.filter(~pl.col("is_date"), pl.col("key") != _IN_THE_NAME)
    if len(odd):
        notice(
            f"{len(odd):,} dates such as '{odd['cell'][0][:40]}' cannot be read, and are passed over, in "
            f"{some(odd['page'].unique(maintain_order=True), 8)}; see --reading.day_first and --reading.date_format"
        )
    best = cells.filter("is_date").sort(pl.col("key").cast(pl.Enum(keys))).unique("page", keep="first")
    return dict(best.select("page", "cell").iter_rows())


def _cells(pages: Mapping[str, Fields]) -> pl.DataFrame:
    rows = [(page, key, cell.strip()) for page, fields in pages.items() for key, cell in fields.items() if cell]
    rows += [(page, _IN_THE_NAME, "-".join(found.groups())) for page in pages if (found := _IN_A_PATH.search(page))]
    cells = pl.DataFrame(rows, dict.fromkeys(("page", "key", "cell"), pl.String), orient="row")
    return cells.filter(
        without_placeholders(cells["cell"]).is_not_null(), ~pl.col("cell").str.to_lowercase().is_in(_FLAGS)
    )


def _known_keys(cells: pl.DataFrame) -> list[str]:
    """The best first."""
    keys = cells["key"].unique().sort()
    return [key for kind in (_CHANGED, _PUBLISHED, _CREATED) for key in keys if kind.fullmatch(key.replace("_", ""))]


def _sole_key(cells: pl.DataFrame, reading: Reading) -> list[str]:
    keys = []
    for (key,), of_key in cells.filter(pl.col("key") != _IN_THE_NAME).group_by("key", maintain_order=True):
        sample = of_key["cell"].head(200)
        is_no_number = sample.cast(pl.Float64, strict=False).is_null()
        if key != "title" and 2 * (is_no_number & is_date(sample, reading)).sum() > len(sample):
            keys.append(key)
    if len(keys) > 1:
        notice(f"the pages stay undated, since {some(keys, 8)} all hold dates; choose with --columns.corpus.date NAME")
        return []
    if keys:
        notice(f"the pages are dated by '{keys[0]}', their only field of dates")
    return keys
