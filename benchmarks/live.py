"""Live tests on the synthetic shop: how soon a true gain wins, and how often a side wins by chance."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

import priorlab
from benchmarks.shop import OPENING, PAGE, WEEK, Shop
from benchmarks.support import report, scratch
from priorlab.serve import Reranker
from priorlab.serve.team_draft import team_draft

USERS = {"look by rank": 0.0, "stop after a click": 0.7}  # the chance of leaving after one
NOW = OPENING + WEEK  # the start of week 2
LOOKS, SEARCHES, VISITORS = 10, 1000, 600
Page = Callable[[int, str, int], list[tuple[int, str | None]]]  # from a query, a search's key and a user


@dataclass
class Traffic:
    """Week 2 of a shop, whose visitors come back."""

    shop: Shop

    def __post_init__(self) -> None:
        self.scores = [
            {product: score for product, score in zip(*own, strict=True) if self.shop.added[product] < NOW}
            for own in zip(self.shop.listed.tolist(), self.shop.scores.tolist(), strict=True)
        ]

    def log(self, page: Page, trial: int) -> pl.DataFrame:
        shop, random = self.shop, np.random.default_rng([self.shop.seed, trial])
        asked = random.choice(shop.queries, SEARCHES, p=shop.traffic).tolist()
        users = random.integers(1, VISITORS + 1, SEARCHES)
        pages = [page(query, f"{shop.seed}-{trial}-{n}", users[n])[:PAGE] for n, query in enumerate(asked)]
        products = np.array([[product for product, _ in own] for own in pages])
        scores = np.array(
            [[self.scores[query][product] for product, _ in own] for query, own in zip(asked, pages, strict=True)]
        )
        chances = np.arange(1.0, PAGE + 1) ** -shop.falloff / (1 + np.exp(2.5 - scores - shop.merit[products]))
        clicked = random.random(chances.shape) < chances
        leaves = clicked & (random.random(chances.shape) < shop.leaves_after_click)
        clicked &= leaves.cumsum(1) - leaves == 0
        rows = {"search": np.arange(SEARCHES).repeat(PAGE), "user": users.repeat(PAGE), "doc": products.ravel()}
        teams = pl.Series([team for own in pages for _, team in own], dtype=pl.String)
        return pl.DataFrame(rows | {"clicked": clicked.ravel(), "team": teams})

    def ranked(self, lift: np.ndarray) -> list[list[int]]:
        return [sorted(own, key=lambda product: -own[product] - lift[product])[: 2 * PAGE] for own in self.scores]


def first_week(shop: Shop, folder: Path) -> Reranker:
    folder.mkdir()
    shop.write_week(1, folder)
    files = {"corpus": "catalogue.csv", "clicks": "log-1.csv", "likelihood": "ranker-1.csv"}
    run = priorlab.train(out=folder / "run", **{key: str(folder / name) for key, name in files.items()})
    priorlab.export(run, "bundle", folder / "bundle")
    return Reranker.load(folder / "bundle")


def first_win(log: pl.DataFrame, looks: int = LOOKS) -> tuple[str | None, float]:
    """The winner at the first look that has one, and the searches until then."""
    for look in range(1, looks + 1):
        result = priorlab.live_test(log.head(len(log) * look // looks))
        if result.winner:
            return result.winner, result.searches
    return None, np.inf


def true_gain(shop: Shop, new: Reranker, trials: int) -> dict[str, object]:
    traffic = Traffic(shop)
    old_pages = [[(product, "old") for product in own] for own in traffic.ranked(np.zeros(shop.products))]
    new_pages = [[(product, "new") for product, _ in new.rerank(own, time=NOW)] for own in traffic.scores]

    def interleaved(query: int, key: str, user: int) -> list[tuple[int, str | None]]:
        return new.interleave(traffic.scores[query], key=key, time=NOW)

    def split(query: int, key: str, user: int) -> list[tuple[int, str | None]]:
        return (new_pages if user % 2 else old_pages)[query]

    gain = shop.clicks(2, new) - shop.clicks(2)
    wins = [first_win(traffic.log(interleaved, trial)) for trial in range(trials)]
    splits = [priorlab.live_test(traffic.log(split, trial)) for trial in range(trials)]
    return {
        "true gain": f"{gain / shop.clicks(2):+.1%}",
        "won": f"{sum(winner == 'new' for winner, _ in wins)}/{trials}",
        "median searches": float(np.median([searches for _, searches in wins])),
        "won as A/B": f"{sum(own.winner == 'new' for own in splits)}/{trials}",
        "A/B holds the gain": f"{sum(own.low <= gain <= own.high for own in splits)}/{trials}",
    }


def equally_good(shop: Shop, trial: int) -> tuple[np.ndarray, np.ndarray]:
    """Two noisy guesses at each product's merit. The second's noise is scaled until they get the same clicks."""
    noise = np.random.default_rng([shop.seed, trial, 1]).standard_normal((2, shop.products))
    first, low, high = shop.merit + 0.5 * noise[0], 0.0, 2.0
    wanted = shop.clicks(2, lift=first)
    for _ in range(12):
        scale = (low + high) / 2
        low, high = (scale, high) if shop.clicks(2, lift=shop.merit + scale * noise[1]) > wanted else (low, scale)
    return first, shop.merit + low * noise[1]


def chance_wins(shop: Shop, trial: int) -> tuple[bool, bool]:
    """Whether interleaving ever names a winner, and whether an A/B test does."""
    traffic = Traffic(shop)
    new, old = map(traffic.ranked, equally_good(shop, trial))

    def interleaved(query: int, key: str, user: int) -> list[tuple[int, str | None]]:
        return team_draft(new[query], old[query], key)

    def split(query: int, key: str, user: int) -> list[tuple[int, str | None]]:
        team, ranking = ("new", new) if user % 2 else ("old", old)
        return [(product, team) for product in ranking[query]]

    winners = [first_win(traffic.log(page, trial))[0] for page in (interleaved, split)]
    return winners[0] is not None, winners[1] is not None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=2, help="shops that are trained on, for each kind of user")
    parser.add_argument("--trials", type=int, default=10, help="of each trained shop")
    parser.add_argument("--equal", type=int, default=100, help="trials of equally good sides, for each kind of user")
    options = parser.parse_args()
    gains, equals = [], []
    with scratch() as scratch_folder:
        for name, leaves in USERS.items():
            for seed in range(options.seeds):
                trained = Shop(seed, leaves_after_click=leaves)
                bundle = first_week(trained, scratch_folder / f"{leaves}-{seed}")
                gains.append({"users": name, "seed": seed, **true_gain(trained, bundle, options.trials)})
            if options.equal:
                found = [chance_wins(Shop(trial, leaves_after_click=leaves), trial) for trial in range(options.equal)]
                by_draft, by_split = np.sum(found, 0).tolist()
                equals.append({"users": name, "trials": options.equal, "interleaving": by_draft, "A/B": by_split})
    report(f"The first week's bundle against the engine, in {SEARCHES:,} searches", gains)
    report(f"Winners between equally good sides, in {LOOKS} looks at {SEARCHES:,} searches", equals)
