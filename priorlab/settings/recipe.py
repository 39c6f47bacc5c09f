"""The default recipe: the priors that a collection's contents support. It reads no judgment."""

import shlex
from dataclasses import dataclass
from typing import Any

import polars as pl

from priorlab.core.console import detail, log
from priorlab.data.collection import Collection
from priorlab.data.field_kinds import REPUTATION, field_kinds, unsearched_texts
from priorlab.labels.base import Labels
from priorlab.settings.config import Config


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
    trusted += [f"the field {name}" for name in REPUTATION if name in corpus.field_names]
    liking = evidence.interactions.filter(pl.col("value") > 0)["user"].drop_nulls()
    users = collection.queries.table["user"].drop_nulls().unique().is_in(liking.unique().implode()).sum()
    has_labels = bool(labels.count())
    return [
        Choice("offset", has_labels, "there are labels to learn from" if has_labels else "no judgments or clicks"),
        Choice("freshness", dates.n_unique() > 1, f"{len(dates):,} documents have a date"),
        Choice("trust", bool(trusted), ", ".join(trusted) or "no links, interactions, source or author"),
        Choice("length", with_text > 0, f"{with_text:,} documents have text"),
        Choice("affinity", users > 0, f"{users:,} of the queries' users have interactions"),
    ]


def recipe_priors(labels: Labels, config: Config) -> dict[str, Any]:
    """The specs of those that it picks, and that the config neither has nor leaves out."""
    taken = {*config.priors, *config.without}
    choices = [choice for choice in recipe(labels) if choice.is_supported and choice.prior not in taken]
    for choice in choices:
        detail(f"The default recipe picks {choice.prior}: {choice.reason}.")
    if not config.priors:
        for advice in unused_fields(labels.collection):
            log.info(advice)
    return {choice.prior: {"type": choice.prior} for choice in choices}


def unused_fields(collection: Collection) -> list[str]:
    """Advice on what the recipe passes over. A field may postdate the judgments, so the user must opt in."""
    kinds, advice = field_kinds(collection.corpus), []
    if usable := [name for name, kind in kinds.items() if kind in ("number", "category") and name not in REPUTATION]:
        advice.append(f"Unused, since they may postdate the labels: {', '.join(usable)}. To use them: --config fields")
    if long_texts := unsearched_texts(collection.corpus, kinds):
        option = f"--columns.corpus.text {shlex.quote(long_texts[0])}"
        advice.append(
            f"These have more words than the text, and are not searched: {', '.join(long_texts)}. See {option}"
        )
    dated = [name for name, kind in kinds.items() if kind == "date"]
    if dated and not collection.corpus.table["date"].count():
        option = f"--columns.corpus.date {shlex.quote(dated[0])}"
        advice.append(f"These look like dates: {', '.join(dated)}. For freshness, add: {option}")
    return advice
