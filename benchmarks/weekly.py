"""A synthetic shop that learns from its own clicks, with a `refresh` each week, judged by its true clicks."""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import priorlab
from benchmarks.shop import PAGE, Shop
from benchmarks.support import each, report, scratch
from priorlab.core.console import log
from priorlab.metrics.significance import Difference
from priorlab.serve import Reranker

USERS = {
    "default": {},
    "leave after a click": {"leaves_after_click": 0.5},
    "look far down": {"falloff": 0.2},
}
BROWSERS = {
    "look by rank alone": {},
    "40% seek a title": {"titles": 0.4},
    "the same, and stop when satisfied": {"titles": 0.4, "falloff": 0.3, "leaves_after_click": 0.8},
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


def boosted_share(shop: Shop, has_positions: bool, start: float) -> float:
    """Of LightGBM's `lambdarank` on week 1, from `start` times the score. It sees that, the fields and the id."""
    import lightgbm

    def inputs(products: np.ndarray, scores: np.ndarray) -> np.ndarray:
        fields = (shop.rating, shop.price, shop.added, shop.aisle, np.arange(shop.products))
        return np.column_stack([scores, *(own[products] for own in fields)])

    def dataset(rows: pl.DataFrame) -> lightgbm.Dataset:
        table, groups = inputs(rows["doc"].to_numpy(), rows["score"].to_numpy()), [PAGE] * (len(rows) // PAGE)
        labels, positions = rows["clicked"].to_numpy(), rows["position"].to_numpy() if has_positions else None
        return lightgbm.Dataset(
            table, labels, group=groups, position=positions, init_score=start * table[:, 0], categorical_feature=[4, 5]
        )

    with scratch() as folder:
        shop.write_week(1, folder)
        log = pl.read_csv(folder / "log-1.csv").join(pl.read_csv(folder / "ranker-1.csv"), ["query", "doc"])
    log, is_dev, tried = log.sort("search", "position"), pl.col("search") % 5 == 0, []
    for leaves in (3, 7, 31):
        settings = {"objective": "lambdarank", "eval_at": [10], "num_leaves": leaves, "verbose": -1}
        stop, parts = lightgbm.early_stopping(20, verbose=False), (log.filter(~is_dev), log.filter(is_dev))
        tried.append(lightgbm.train(settings, dataset(parts[0]), 500, [dataset(parts[1])], callbacks=[stop]))
    trees = max(tried, key=lambda own: own.best_score["valid_0"]["ndcg@10"])
    lift = trees.predict(inputs(shop.listed.ravel(), shop.scores.ravel())).reshape(shop.listed.shape)
    lift += (start - 1) * shop.scores
    return (shop.clicks(2, lift=lift) - shop.clicks(2)) / (shop.clicks(2, lift=shop.merit) - shop.clicks(2))


def best_boosted_share(shops: list[Shop]) -> float:
    """The truth picks LightGBM's set-up, which favours it."""
    setups = [partial(boosted_share, has_positions=own, start=start) for own in (True, False) for start in (0, 1)]
    return float(max(np.mean(each(setup, shops)) for setup in setups))


def gains(seeds: int, weeks: int, with_peer: bool = True) -> None:
    rows = []
    for name, habits in USERS.items():
        shops = [Shop(seed, **habits) for seed in range(seeds)]
        shares = np.mean(each(partial(shares_of_the_ceiling, weeks=weeks), shops), 0)
        row = {"users": name} | {f"week {week}": float(shares[week - 1]) for week in (1, 3, 8) if week <= weeks}
        if with_peer:
            row["LightGBM, week 1"] = best_boosted_share(shops)
        row["the ceiling's gain"] = float(np.mean([own.clicks(2, lift=own.merit) / own.clicks(2) - 1 for own in shops]))
        rows.append(row)
    report("The share of a perfect prior's gain that is served", rows, f"Means of {seeds} shops.")


def harm(seeds: int, _: int) -> None:
    rows = []
    for name, trap in NOTHING_TO_LEARN.items():
        found = each(first_week, [Shop(seed, appeal=0, **trap) for seed in range(seeds)])
        change = float(np.mean([true / plain for _, true, plain in found]))
        alarms = sum(gain.mean > 0 and gain.p < 0.05 for gain, _, _ in found)
        rows.append({"shop": name, "change in true clicks": change, "significant gains": alarms})
    report("With nothing to learn", rows, f"Of {seeds} shops each.")


def decisions(shop: Shop) -> list[tuple[Difference, float]]:
    """What `evaluate` reports after a week, and `refresh` after two, each with the true change."""
    with scratch() as folder:
        first, live = next(weeks_of(shop, 1, folder))
        shop.write_week(2, folder, live)
        logs = [folder / "log-1.csv", folder / "log-2.csv"]
        second = priorlab.refresh(first, folder / "run-2", clicks=logs, likelihood=folder / "ranker-2.csv")
        priorlab.export(second.run, "bundle", folder / "bundle-2")
        assert second.comparison
        return [
            (first.evaluate().comparison.gain, shop.clicks(1, live) - shop.clicks(1)),
            (second.comparison.gain, shop.clicks(2, Reranker.load(folder / "bundle-2")) - shop.clicks(2, live)),
        ]


def intervals(seeds: int, _: int) -> None:
    rows = []
    for name, habits in BROWSERS.items():
        found = each(
            decisions, [Shop(seed, products=300, queries=200, searches=6000, **habits) for seed in range(seeds)]
        )
        for command, made in zip(("evaluate", "refresh"), zip(*found, strict=True), strict=True):
            row = {"users": name, "command": command}
            row["holds the truth"] = sum(gain.low <= true <= gain.high for gain, true in made)
            row["finds a gain"] = sum(gain.low > 0 for gain, _ in made)
            means = np.mean([(gain.low, gain.high, true) for gain, true in made], 0).tolist()
            rows.append(row | dict(zip(("mean low", "mean high", "mean truth"), means, strict=True)))
    report(f"The 95% interval of the gain in clicks a search, in {seeds} small shops each", rows)


if __name__ == "__main__":
    jobs = {"gains": gains, "harm": harm, "intervals": intervals}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=jobs, default=list(jobs))
    parser.add_argument("--no-peer", action="store_true", help="leave LightGBM out")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--weeks", type=int, default=8)
    arguments = parser.parse_args()
    jobs["gains"] = partial(gains, with_peer=not arguments.no_peer)
    for chosen in arguments.only:
        jobs[chosen](arguments.seeds, arguments.weeks)
