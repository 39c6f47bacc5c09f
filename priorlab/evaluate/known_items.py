"""Searches for one known document by its name, on which priors can do harm that no mean shows."""

from dataclasses import dataclass

import numpy as np

from priorlab.core.exact_titles import title_key
from priorlab.core.table import Table
from priorlab.data.corpus import Corpus
from priorlab.data.queries import Queries
from priorlab.posterior.model import Model

_SEARCHES, _WITH_A_RERANKER = 300, 30
_FEW_WORDS, _OPENING_WORDS = 4, 12


@dataclass(frozen=True)
class KnownItems:
    asked_by: str
    searches: int
    first_without_priors: int
    first_with_priors: int
    lost: int  # of those that were first; others may have risen
    example: str  # of one of them

    @property
    def loss(self) -> float:
        """As a share of the searches."""
        return self.lost / self.searches


def known_items(model: Model) -> list[KnownItems]:
    """Empty if the run cannot search. The sample is the same every time."""
    corpus, random = model.priors.evidence.corpus, np.random.default_rng(0)
    if model.posterior.likelihood.only_known_queries or not corpus.words.any():
        return []
    has_names = _has_names(corpus)
    rows = np.flatnonzero(corpus.name_sizes if has_names else corpus.words)
    rows = random.permutation(rows)[: _WITH_A_RERANKER if model.posterior.rerankers else _SEARCHES]
    names = _names(corpus, rows)
    kind = "title" if has_names else "opening"
    found = [_searched(model, f"the exact {kind}", rows, names)]
    words = [name.split() for name in names]
    if longer := [place for place, own in enumerate(words) if len(own) > _FEW_WORDS]:
        chosen = [np.sort(random.choice(len(words[place]), _FEW_WORDS, replace=False)) for place in longer]
        texts = [" ".join(words[place][word] for word in own) for place, own in zip(longer, chosen, strict=True)]
        found.append(_searched(model, f"four words of the {kind}", rows[longer], texts))
    return found


def known_items_table(found: list[KnownItems]) -> Table:
    rows = [
        {
            "asked by": own.asked_by,
            "searches": own.searches,
            "first without priors": own.first_without_priors,
            "first with priors": own.first_with_priors,
            "lost": own.lost,
            "one that is lost": own.example,
        }
        for own in found
    ]
    note = "Each search is for one document of a random sample, and counts if that or a namesake comes first."
    return Table("Known-item searches", rows, [note], private=["one that is lost"])


def _has_names(corpus: Corpus) -> bool:
    return bool(2 * np.count_nonzero(corpus.name_sizes) > np.count_nonzero(corpus.words))


def _names(corpus: Corpus, rows: np.ndarray) -> list[str]:
    if _has_names(corpus):
        return corpus.names(rows)
    return [" ".join(text.split()[:_OPENING_WORDS]) for text in corpus.texts(rows)]


def _searched(model: Model, asked_by: str, rows: np.ndarray, texts: list[str]) -> KnownItems:
    corpus, request = model.priors.evidence.corpus, model.request(Queries.typed(texts), cached=False)
    wanted, is_first = [title_key(name) for name in _names(corpus, rows)], []
    for pipeline in (model.baseline, model.posterior):
        firsts = pipeline.rank(request, 1).rows[:, 0]
        keys = [title_key(name) for name in _names(corpus, firsts.clip(0))]
        is_first.append((firsts >= 0) & (np.array(keys, np.uint64) == np.array(wanted, np.uint64)))
    lost = np.flatnonzero(is_first[0] & ~is_first[1])
    example = texts[lost[0]] if len(lost) else ""
    return KnownItems(asked_by, len(texts), int(is_first[0].sum()), int(is_first[1].sum()), len(lost), example)
