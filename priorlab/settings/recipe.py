"""The default recipe: the priors that a collection's contents support. It reads no judgment."""

import json
import re
import shlex
from dataclasses import dataclass
from typing import Any

import polars as pl

from priorlab.core.console import log
from priorlab.core.registry import BUILT_IN
from priorlab.data.collection import Collection
from priorlab.data.read.checks import as_numbers, without_placeholders
from priorlab.data.read.records import LIST_SEPARATOR
from priorlab.labels.base import Labels
from priorlab.settings.config import Config

_REPUTATION = ("source", "author")
_DATE_LIKE = r"^(\d{4}[-/]\d\d[-/]\d\d|\d\d?[/.]\d\d?[/.]\d{4})"


@dataclass(frozen=True)
class Choice:
    prior: str
    is_supported: bool
    reason: str


def recipe(labels: Labels) -> list[Choice]:
    collection = labels.collection
    corpus, evidence = collection.corpus, collection.evidence
    dates, with_text = corpus.table["date"].drop_nulls(), int((corpus.words > 0).sum())
    counts = {"links": len(evidence.links), "interactions": len(evidence.interactions)}
    trusted = [f"{count:,} {name}" for name, count in counts.items() if count]
    trusted += [f"the field {name}" for name in _REPUTATION if name in corpus.field_names]
    liking = evidence.interactions.filter(pl.col("value") > 0)["user"].drop_nulls()
    users = collection.queries.table["user"].drop_nulls().unique().is_in(liking.unique().implode()).sum()
    return [
        Choice("offset", bool(labels.count()), labels.count() or "no judgments or clicks"),
        Choice("freshness", dates.n_unique() > 1, f"{len(dates):,} documents have a date"),
        Choice("trust", bool(trusted), ", ".join(trusted) or "no links, interactions, source or author"),
        Choice("length", with_text > 0, f"{with_text:,} documents have text"),
        Choice("affinity", users > 0, f"{users:,} of the queries' users have interactions"),
    ]


def recipe_priors(labels: Labels, config: Config) -> dict[str, Any]:
    """The specs of those that it picks, and that the config neither has nor leaves out."""
    taken = {*config.priors, *config.without}
    choices = [choice for choice in recipe(labels) if choice.is_supported and choice.prior not in taken]
    log.info("The default recipe picks:")
    for choice in choices:
        log.info("  %s: %s", choice.prior, choice.reason)
    if not config.priors:
        for advice in unused_fields(labels.collection):
            log.info(advice)
    return {choice.prior: {"type": choice.prior} for choice in choices}


def unused_fields(collection: Collection) -> list[str]:
    """Advice on what the recipe passes over. A field may postdate the judgments, so the user must opt in."""
    corpus = collection.corpus
    usable, dated, advice = {}, [], []
    for name in corpus.field_names:
        cells = without_placeholders(corpus.field(name).drop_nulls().head(1000)).drop_nulls()
        if not len(cells) or name in _REPUTATION:
            continue
        values = cells.str.split(LIST_SEPARATOR).explode()
        if not as_numbers(cells).has_nulls() and cells.n_unique() > 1:
            usable[name] = "number"
        elif cells.str.contains(_DATE_LIKE).all():
            dated.append(name)
        elif 1 < values.n_unique() <= len(values) / 2:
            usable[name] = "category"
    if usable:
        options = " ".join(_field_option(name, kind) for name, kind in usable.items())
        advice.append(
            f"Fields left out, since they may postdate the labels: {', '.join(usable)}. To use them, add: "
            f"--recipe true {options}"
        )
    if dated and not corpus.table["date"].count():
        option = f"--columns.corpus.date {shlex.quote(dated[0])}"
        advice.append(f"These look like dates: {', '.join(dated)}. For freshness, add: {option}")
    return advice


def _field_option(column: str, kind: str) -> str:
    name = re.sub(r"\W", "_", column, flags=re.ASCII)
    if name in BUILT_IN["prior"] or name in ("all", "likelihood") or not name[0].isalpha():
        name = f"field_{name}"
    return f"--priors.{name} {shlex.quote(f'{{type: field, column: {json.dumps(column)}, kind: {kind}}}')}"
