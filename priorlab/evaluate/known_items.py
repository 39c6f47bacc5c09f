"""Searches for one known document by its title, on which priors can do harm that no mean shows. They need no labels."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from priorlab.core.candidates import Candidates
from priorlab.core.exact_titles import title_key
from priorlab.core.query_terms import query_terms
from priorlab.data.corpus import Corpus
from priorlab.data.queries import Queries
from priorlab.evaluate.groups import FIRST, Group, groups_of
from priorlab.evaluate.standing import Standing
from priorlab.metrics.comparison import Comparison
from priorlab.posterior.model import Model

_SEARCHES, _MOST_QUERIES = 300, 3000
_FEW_WORDS, _OPENING_WORDS = 4, 12
_RIVALS = 10  # the ranks in which no other title may have all of a query's words


def title_groups(
    models: tuple[Model | None, Model], queries: Queries, rankings: Mapping[str, Candidates], standing: Standing
) -> list[Group]:
    """How often the wanted document is first, before and after. The earlier model is None for the likelihood alone.

    They are those of the `queries` that name a title, in their two `rankings`; and, where a run can search
    cheaply, searches that are made from a sample of the titles.
    """
    earlier, model = models
    corpus, pipeline = model.priors.evidence.corpus, model.posterior
    if not corpus.words.any():
        return []
    if pipeline.likelihood.only_known_queries or pipeline.rerankers:
        spelled, in_part = _named_titles(queries, next(iter(rankings.values())), corpus)
        whole = _groups("searches for {} title", spelled, list(rankings.values()), corpus, standing)
        return whole + _groups("searches for part of {} title", in_part, list(rankings.values()), corpus, standing)

    random, kind = np.random.default_rng(0), "title" if _has_names(corpus) else "opening"
    rows = random.permutation(np.flatnonzero(corpus.name_sizes if _has_names(corpus) else corpus.words))[:_SEARCHES]
    words = [name.split() for name in _names(corpus, rows)]
    searches = {f"searches for {{}} {kind}": (rows, [" ".join(whole) for whole in words])}
    if longer := [place for place, whole in enumerate(words) if len(whole) > _FEW_WORDS]:
        chosen = [np.sort(random.choice(len(words[place]), _FEW_WORDS, replace=False)) for place in longer]
        texts = [" ".join(words[place][word] for word in some) for place, some in zip(longer, chosen, strict=True)]
        searches[f"searches for part of {{}} {kind}"] = rows[longer], texts
    groups = []
    for wording, (wanted, texts) in searches.items():
        request = model.request(Queries.typed(texts), cached=False)
        found = [system.rank(request, 1) for system in (model.baseline, pipeline)]
        if earlier:
            firsts = earlier.posterior.rank(earlier.request(request.queries, cached=False), 1)
            rows_here = np.append(corpus.rows_of(earlier.priors.evidence.corpus.ids), -1)[firsts.rows]
            found[0] = Candidates(rows_here, firsts.scores)
        groups += _groups(wording, wanted, found, corpus, standing)
    return groups


def _groups(
    wording: str, wanted: np.ndarray, rankings: list[Candidates], corpus: Corpus, standing: Standing
) -> list[Group]:
    """A search succeeds if its wanted document, or a namesake, is first. -1 marks a query that is no such search."""
    places = np.flatnonzero(wanted >= 0)
    keys, values = _keys(corpus, wanted[places]), {}
    for system, ranking in zip(("before", "after"), rankings, strict=True):
        values[system] = {FIRST: (_keys(corpus, ranking.rows[places, 0]) == keys).astype(float)}
    everyone = {wording.format("an" if wording.endswith("opening") else "a"): np.ones(len(places), bool)}
    comparison = Comparison(list(map(str, places)), values)
    parts = groups_of(comparison, standing.members(wanted[places], wording))
    return [*groups_of(comparison, everyone), *(replace(part, is_part=True) for part in parts)]


def _keys(corpus: Corpus, rows: np.ndarray) -> np.ndarray:
    is_known = (rows >= 0) & (rows < len(corpus))
    keys = np.array([title_key(name) for name in _names(corpus, np.where(is_known, rows, 0))], np.uint64)
    return np.where(is_known, keys, np.uint64(0))


def _named_titles(queries: Queries, ranking: Candidates, corpus: Corpus) -> tuple[np.ndarray, np.ndarray]:
    """For each query, the top candidate whose title it spells; and else the only one whose title has all its words."""
    whole, in_part = np.full((2, len(queries)), -1)
    for place in range(0, len(queries), 1 + len(queries) // _MOST_QUERIES):
        text, rows = queries.texts[place], ranking.rows[place, :_RIVALS]
        asked, rows = set(query_terms(text)), rows[(rows >= 0) & (rows < len(corpus))]
        titles = dict(zip(rows.tolist(), corpus.names(rows), strict=True)) if asked else {}
        having = [row for row, title in titles.items() if asked <= set(query_terms(title))]
        spelled = [row for row in having if title_key(titles[row]) == title_key(text)]
        if spelled:
            whole[place] = spelled[0]
        elif len(having) == 1 and len(asked) > 1:
            in_part[place] = having[0]
    return whole, in_part


def _has_names(corpus: Corpus) -> bool:
    return bool(2 * np.count_nonzero(corpus.name_sizes) > np.count_nonzero(corpus.words))


def _names(corpus: Corpus, rows: np.ndarray) -> list[str]:
    if _has_names(corpus):
        return corpus.names(rows)
    return [" ".join(text.split()[:_OPENING_WORDS]) for text in corpus.texts(rows)]
