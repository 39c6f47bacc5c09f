"""A synthetic shop whose truth is known: a fixed order, ten results a page, and a few hundred queries all day."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from priorlab.serve import Reranker

OPENING, WEEK = 1_735_689_600, 7 * 86_400
PAGE = 10


@dataclass
class Shop:
    """A product's appeal is partly its rating and partly its own. Its age, price and aisle mean nothing."""

    seed: int = 0
    products: int = 1200
    queries: int = 400
    hits: int = 35
    searches: int = 8000  # a week
    appeal: float = 1.0  # its spread; 0 leaves nothing to learn
    falloff: float = 0.8  # rank k is looked at with chance k to the minus this
    leaves_after_click: float = 0.0
    titles: float = 0.0  # the share of queries that seek one product, which the ranker tends to score far higher
    promotion: float = 0.0  # the spread of a meaningless boost in the live order
    bot: float = 0.0  # the share of searches that one user makes, who clicks all of one aisle

    def __post_init__(self) -> None:
        random = np.random.default_rng(self.seed)
        self.rating = random.integers(10, 51, self.products) / 10
        self.merit = self.appeal * (0.4 * (self.rating - 3) + 0.8 * random.standard_normal(self.products))
        self.aisle, self.price = random.integers(8, size=self.products), random.lognormal(3, 1, self.products).round(2)
        self.boost = self.promotion * random.standard_normal(self.products)
        is_new = random.random(self.products) < 0.2
        self.added = OPENING + (WEEK * np.where(is_new, 10, -100) * random.random(self.products)).astype(int)
        self.listed = np.array([random.permutation(self.products)[: self.hits] for _ in range(self.queries)])
        self.scores = random.standard_normal(self.listed.shape)
        self.is_title = np.random.default_rng([self.seed, 0]).random(self.queries) < self.titles
        self.scores[self.is_title, 0] += 4
        popularity = np.arange(1, self.queries + 1) ** -0.8
        self.traffic = popularity / popularity.sum()

    def write_week(self, week: int, folder: Path, live: Reranker | None = None) -> None:
        """catalogue.csv, ranker-WEEK.csv and log-WEEK.csv."""
        random, start = np.random.default_rng([self.seed, week]), OPENING + WEEK * (week - 1)
        query = random.choice(self.queries, self.searches, p=self.traffic)
        products, chances = (own[query] for own in self._pages(start, live, self.boost))
        clicked = random.random(chances.shape) < chances
        leaves = clicked & (random.random(chances.shape) < self.leaves_after_click)
        clicked &= leaves.cumsum(1) - leaves == 0
        is_bot = random.random(self.searches) < self.bot
        clicked[is_bot] = self.aisle[products[is_bot]] == 0
        searches = {
            "search": np.arange(self.searches),
            "user": np.where(is_bot, 1, random.integers(2, 3000, self.searches)),
            "query": np.char.add("thing ", query.astype(str)),
            "time": random.integers(start, start + WEEK, self.searches),
        }
        log = {name: values.repeat(PAGE) for name, values in searches.items()}
        log |= {"doc": products.ravel(), "position": np.tile(np.arange(1, PAGE + 1), self.searches)}
        pl.DataFrame(log | {"clicked": clicked.ravel().astype(int)}).write_csv(folder / f"log-{week}.csv")

        names = np.char.add("thing ", np.arange(self.queries).astype(str)).repeat(self.hits)
        hits = pl.DataFrame({"query": names, "doc": self.listed.ravel(), "score": self.scores.ravel()})
        hits.filter(self.added[self.listed.ravel()] < start).write_csv(folder / f"ranker-{week}.csv")
        fields = {"rating": self.rating, "price": self.price, "aisle": np.char.add("aisle ", self.aisle.astype(str))}
        catalogue = pl.DataFrame({"id": np.arange(self.products), "date": self.added, **fields})
        catalogue.filter(pl.col("date") < start + WEEK).write_csv(folder / "catalogue.csv")

    def clicks(self, week: int, live: Reranker | None = None, lift: np.ndarray | None = None) -> float:
        """What a person's search truly gets in that week, through a reranker or with a lift by product or hit."""
        _, chances = self._pages(OPENING + WEEK * (week - 1), live, np.zeros(self.products) if lift is None else lift)
        stays = np.cumprod(1 - self.leaves_after_click * chances, 1) / (1 - self.leaves_after_click * chances)
        return float(self.traffic @ (chances * stays).sum(1))

    def _pages(self, time: int, live: Reranker | None, lift: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each query's first page, and the chance of a click on each result."""
        if live:
            lifted = dict(live.rerank([(product, 0.0) for product in range(self.products)], time=time))
            lift = lift + np.array([lifted[product] for product in range(self.products)])
        by_hit = lift if lift.shape == self.listed.shape else lift[self.listed]
        order = np.where(self.added[self.listed] < time, self.scores + by_hit, -np.inf)
        page = np.argsort(-order, 1)[:, :PAGE]
        products, scores = np.take_along_axis(self.listed, page, 1), np.take_along_axis(self.scores, page, 1)
        looks = np.arange(1.0, PAGE + 1) ** -self.falloff
        attracts = 1 / (1 + np.exp(2.5 - scores - self.merit[products]))
        for_a_title = np.where(page == 0, 0.9, attracts / 10)
        return products, looks * np.where(self.is_title[:, None], for_a_title, attracts)
