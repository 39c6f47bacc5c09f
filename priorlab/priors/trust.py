"""Authority from links, votes, and the reputation of a source or author."""

import numpy as np
import torch
from pydantic import PositiveFloat
from torch import Tensor, nn

from priorlab.core.arrays import evenly_spaced
from priorlab.core.console import notice
from priorlab.core.context import Context
from priorlab.core.errors import PriorlabError
from priorlab.data.collection import SideData
from priorlab.data.read.layouts import plain_name
from priorlab.priors.base import Extremes, Prior, as_tensor, weighted_sum
from priorlab.priors.events import Events
from priorlab.priors.pagerank import PageRankSnapshots
from priorlab.priors.parts import Categories


class Trust(Prior):
    """Linear in the logs of in-links, PageRank and votes, from before the query's time.

    Each count is taken whole, and decayed by each of `half_lives`, in days. PageRank is recomputed every
    `snapshot_days`. Each value of a `reputation` field gets an offset, regularised by a Gaussian whose standard
    deviation is `deviation`.
    """

    uses_time = is_tabular = True

    def __init__(
        self,
        half_lives: tuple[PositiveFloat, ...] = (30, 365),
        snapshot_days: PositiveFloat = 90,
        reputation: tuple[str, ...] = ("source", "author"),
        deviation: PositiveFloat = 0.5,
    ) -> None:
        super().__init__()
        self.half_lives, self.snapshot_days = half_lives, snapshot_days
        spans = ["", *(f" (half-life {days:g} days)" for days in half_lives)]
        self.signals = [f"{kind}{span}" for kind in ("in-links", "votes") for span in spans]
        self.signals += ["number of interactions", "PageRank", "any in-link"]
        self.weights = nn.Parameter(torch.zeros(len(self.signals)))
        self.categories = [Categories(plain_name(field), deviation) for field in reputation]
        self.inputs = ("links", "interactions", *map(plain_name, reputation))
        self.reputations = nn.ModuleList(self.categories)

    def bind(self, evidence: SideData) -> None:
        super().bind(evidence)
        count, links, votes = len(self.corpus), evidence.links, evidence.interactions
        voted, voted_at = votes["doc"].to_numpy(), votes["time"].to_numpy()
        self._events = (
            Events(count, links["target"].to_numpy(), links["time"].to_numpy(), np.ones(len(links)), self.half_lives),
            Events(count, voted, voted_at, votes["value"].to_numpy(), self.half_lives),
            Events(count, voted, voted_at, np.ones(len(votes))),
        )
        self._undated = evidence.link_table["time"].null_count() + evidence.interaction_table["time"].null_count()
        self._pagerank = PageRankSnapshots(count, links, self.snapshot_days)
        is_of_links = np.array(["in-link" in signal or signal == "PageRank" for signal in self.signals])
        self._present = np.flatnonzero(np.where(is_of_links, len(links), len(votes)))  # the others are always 0
        for reputation in self.categories:
            reputation.bind(self.corpus)

    def prepare(self, rows: np.ndarray, context: Context) -> None:
        if self.missing(np.arange(len(self.corpus)))[0].all():
            raise PriorlabError("trust needs links, interactions, or a source or author field; the data has none")
        for reputation in self.categories:
            reputation.fit(rows)

    def assume(self) -> str:
        if not len(self.evidence.links) and not len(self.evidence.interactions):
            return ""
        self.weights.data[[self.signals.index("in-links"), self.signals.index("votes")]] = 1
        return "more in-links and votes are better, by their logs"

    def features(self, rows: np.ndarray, context: Context) -> tuple[np.ndarray, ...]:
        if self._undated and np.isfinite(context.times).any():
            notice(f"{self._undated:,} links and interactions have no time, so trust leaves them out at a stated time")
            self._undated = 0  # once is enough
        sums = np.hstack([events.before(at, context.times, self.evidence.now) for events, at in self._events_of(rows)])
        signals = self._signals(sums, self._pagerank.at(self.evidence.link_rows(rows), context.times))
        return signals, *(reputation.transform(rows) for reputation in self.categories)

    @torch.no_grad()
    def extremes_between(self, rows: np.ndarray, start: float, end: float) -> Extremes:
        extremes = [events.extremes(at, start, end) for events, at in self._events_of(rows)]
        least_sums, most_sums = zip(*extremes, strict=True)
        least_rank, most_rank = self._pagerank.extremes(self.evidence.link_rows(rows), start, end)
        least, most = self._signals(np.hstack(least_sums), least_rank), self._signals(np.hstack(most_sums), most_rank)
        helps = self.weights.numpy(force=True)[self._present] > 0
        slots = [as_tensor(reputation.transform(rows)) for reputation in self.categories]
        lowest = self(as_tensor(np.where(helps, least, most)), *slots)
        highest = self(as_tensor(np.where(helps, most, least)), *slots)
        return lowest.numpy().astype(float), highest.numpy().astype(float)

    def forward(self, *features: Tensor) -> Tensor:
        signals, *slots = features
        reputations = (reputation(slot) for reputation, slot in zip(self.categories, slots, strict=True))
        return sum(reputations, weighted_sum(signals, self.weights[self._present]))

    def penalty(self) -> Tensor:
        return sum((reputation.penalty() for reputation in self.categories), self.weights.square().sum() / 2)

    def missing(self, rows: np.ndarray) -> tuple[np.ndarray, str]:
        unknown = [events.starts[at] == events.starts[at + 1] for events, at in self._events_of(rows)]
        lacks = np.all([*unknown, *(reputation.lacks(rows) for reputation in self.categories)], 0)
        return lacks, "have no link, interaction, source or author, and count as having 0 of each"

    @torch.no_grad()
    def score_of_new_document(self, weight: float) -> float:
        """With no link or vote, and the mean reputation."""
        sums = np.zeros((1, len(self.signals) - 2))
        score = weighted_sum(as_tensor(self._signals(sums, np.ones(1))), self.weights[self._present])
        rows = evenly_spaced(len(self.corpus), 10_000)
        return float(
            score + sum(reputation(as_tensor(reputation.transform(rows))).mean() for reputation in self.categories)
        )

    @torch.no_grad()
    def describe(self, weight: float) -> str:
        """By how much each kind of signal moves the scores of today's documents."""
        rows = evenly_spaced(len(self.corpus), 5000)
        signals, *slots = self.features(rows, Context.single().repeated(len(rows)))
        terms = weight * signals * self.weights.cpu().numpy()[self._present]
        names = [self.signals[place] for place in self._present]
        effects = {}
        for kind, keys in (("links", ("in-link", "PageRank")), ("interactions", ("votes", "interactions"))):
            if columns := [place for place, name in enumerate(names) if any(key in name for key in keys)]:
                total, decayed = terms[:, columns].sum(1), [place for place in columns if "half-life" in names[place]]
                amount = "many" if total @ (signals[:, columns[0]] - signals[:, columns[0]].mean()) >= 0 else "few"
                age = " recent" if terms[:, decayed].sum(1).std() > total.std() / 2 else ""
                effects[f"{amount}{age} {kind}"] = total.std()
        for reputation, of_rows in zip(self.categories, slots, strict=True):
            effects[f"some {reputation.field}s"] = abs(weight) * float(reputation(as_tensor(of_rows)).std(correction=0))
        largest = max(effects.values(), default=0)
        favoured = [name for name in sorted(effects, key=lambda name: -effects[name]) if effects[name] > largest / 3]
        return f"Favours {', and '.join(favoured)}." if favoured else ""

    def _events_of(self, rows: np.ndarray) -> list[tuple[Events, np.ndarray]]:
        """Each kind, with the rows under which it has those of these rows."""
        linked, voted = self.evidence.link_rows(rows), self.evidence.interaction_rows(rows)
        return list(zip(self._events, (linked, voted, voted), strict=True))

    def _signals(self, sums: np.ndarray, pagerank: np.ndarray) -> np.ndarray:
        """Each rises with its input."""
        logs = np.copysign(np.log1p(np.abs(sums)), sums)
        return np.column_stack([logs, np.log(pagerank), sums[:, 0] > 0]).take(self._present, 1)
