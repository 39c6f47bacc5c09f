"""A synthetic shop that learns from its own clicks, with a `refresh` each week, judged by its true clicks."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import priorlab
from benchmarks.shop import Shop
from benchmarks.support import each, report, scratch
from priorlab.core.console import log
from priorlab.metrics.significance import Difference
from priorlab.serve import Reranker

USERS = {
    "default": {},
    "leave after a click": {"leaves_after_click": 0.5},
    "look far down": {"falloff": 0.2},
}
NOTHING_TO_LEARN = {
    "alone": {},
    "a meaningless boost": {"promotion": 1, "falloff": 2},
    "a bot": {"bot": 0.06},
}


def weeks_of(shop: Shop, count: int, folder: Path) -> Iterator[tuple[priorlab.Run, Reranker]]:
    """What is live after each week."""
    live, reranker, log.disabled = None, None, True
    for week in range(1, count + 1):
        shop.write_week(week, folder, reranker)
        files = {
            "corpus": folder / "catalogue.csv",
            "clicks": [folder / f"log-{own}.csv" for own in range(1, week + 1)],
            "likelihood": folder / f"ranker-{week}.csv",
            "out": folder / f"run-{week}",
        }
        if live is None:
            live = priorlab.train(config="fields", **files)
        elif (refreshed := priorlab.refresh(live, **files)).should_promote:
            live = refreshed.run
        priorlab.export(live, "bundle", folder / f"bundle-{week}")
        reranker = Reranker.load(folder / f"bundle-{week}")
        yield live, reranker


def shares_of_the_ceiling(shop: Shop, weeks: int = 8) -> list[float]:
    shares = []
    with scratch() as folder:
        for week, (_, reranker) in enumerate(weeks_of(shop, weeks, folder), 2):
            plain = shop.clicks(week)
            shares.append((shop.clicks(week, reranker) - plain) / (shop.clicks(week, lift=shop.merit) - plain))
    return shares


def first_week(shop: Shop) -> tuple[Difference, float, float]:
    """The reported gain, the true gain of what is served, and the ranker's own clicks."""
    with scratch() as folder:
        run, reranker = next(weeks_of(shop, 1, folder))
        gain = run.evaluate().comparison.differences["posterior"]["expected clicks"]
        return gain, shop.clicks(1, reranker) - shop.clicks(1), shop.clicks(1)


def gains(seeds: int) -> None:
    rows = []
    for name, habits in USERS.items():
        shares = np.mean(each(shares_of_the_ceiling, [Shop(seed, **habits) for seed in range(seeds)]), 0)
        rows.append({"users": name} | {f"week {week}": float(shares[week - 1]) for week in (1, 3, 8)})
    report("The share of a perfect prior's gain that is served", rows, f"Means of {seeds} shops.")


def harm(seeds: int) -> None:
    rows = []
    for name, trap in NOTHING_TO_LEARN.items():
        found = each(first_week, [Shop(seed, appeal=0, **trap) for seed in range(seeds)])
        change = float(np.mean([true / plain for _, true, plain in found]))
        alarms = sum(gain.mean > 0 and gain.p < 0.05 for gain, _, _ in found)
        rows.append({"shop": name, "change in true clicks": change, "significant gains": alarms})
    report("With nothing to learn", rows, f"Of {seeds} shops each.")


def intervals(_: int) -> None:
    found = each(first_week, [Shop(seed, products=300, queries=100, searches=3000) for seed in range(40)])
    row = {
        "interval holds the truth": sum(gain.low <= true <= gain.high for gain, true, _ in found),
        "mean estimate": float(np.mean([gain.mean for gain, _, _ in found])),
        "mean truth": float(np.mean([true for _, true, _ in found])),
    }
    report("The gain in clicks a search, in 40 small shops", [row])


if __name__ == "__main__":
    jobs = {"gains": gains, "harm": harm, "intervals": intervals}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=jobs, default=list(jobs))
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    for chosen in arguments.only:
        jobs[chosen](arguments.seeds)
