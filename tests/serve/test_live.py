import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from scipy import integrate, stats

import priorlab
from priorlab import PriorlabError, live_test
from priorlab.metrics.sequential import log_evidence, radius, rate_difference, rejects, share_interval
from priorlab.serve import Reranker
from priorlab.serve.bundle import Bundle
from priorlab.serve.team_draft import team_draft
from tests.labels.logs import World
from tests.support import QUICK


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """A run on a log whose documents are under a name of its own, and the run's bundle."""
    folder, world = tmp_path_factory.mktemp("live"), World.of(0, queries=150, documents=60)
    world.run.write_csv(folder / "ranker.csv")
    world.log().rename({"doc": "ware"}).write_csv(folder / "log.csv")
    files = {"clicks": folder / "log.csv", "likelihood": str(folder / "ranker.csv")}
    run = priorlab.train(out=folder / "run", columns={"clicks": {"doc": "ware"}}, **files, **QUICK)
    priorlab.export(run, "bundle", folder / "bundle")
    return folder


HITS = [(f"d{n}", score) for n, score in enumerate(np.random.default_rng(0).normal(0, 0.3, 20).round(1).tolist())]


def changed(shop, factor=1.0, pruned=slice(0)):
    bundle = Bundle.open(shop / "bundle")
    fixed = bundle.arrays["fixed"].copy()
    fixed[pruned] = -np.inf
    return Reranker(Bundle(bundle.about | {"factor": factor}, bundle.arrays | {"fixed": fixed}))


def check_draft(page, new, old):
    """Each round's results are the best that each side had left."""
    while page:
        best = {"new": new[:1], "old": old[:1]}
        size = 2 if new and old and new[0] != old[0] else 1
        wanted = {(new[0], None)} if best["new"] == best["old"] else {(own[0], t) for t, own in best.items() if own}
        assert set(page[:size]) == wanted
        new, old = ([doc for doc in side if doc not in dict(wanted)] for side in (new, old))
        page = page[size:]
    assert not new and not old


@pytest.mark.parametrize("factor", [1.0, -1.0], ids=["scores", "distances"])
@pytest.mark.parametrize("pruned", [slice(0), slice(0, None, 2), slice(None)], ids=["none", "half", "all"])
def test_a_page_is_a_team_draft(shop, factor, pruned):
    reranker, rival = changed(shop, factor, pruned), changed(shop, -factor, slice(0, None, 3))
    new, old = ([doc for doc, _ in own.rerank(HITS)] for own in (reranker, rival))
    engine = [doc for doc, _ in sorted(HITS, key=lambda hit: -factor * hit[1])]
    for key in range(20):
        check_draft(reranker.interleave(iter(HITS), key=key), new, engine)
        check_draft(reranker.interleave(iter(HITS), key=key, against=rival), new, old)
    assert reranker.interleave(HITS, key=1, against=reranker) == [(doc, None) for doc in new]
    assert reranker.interleave([], key=1) == []


def test_each_side_is_as_likely_at_every_position():
    random = np.random.default_rng(0)
    new, old = random.permutation(10).tolist(), random.permutation(10).tolist()
    signs = [[{"new": 1, "old": -1, None: 0}[team] for _, team in team_draft(new, old, key)] for key in range(4000)]
    assert np.abs(np.mean(signs, 0)).max() < 0.05


def test_a_key_gives_the_same_page_in_a_process_with_numpy_alone(shop):
    code = f"""import json, sys; from priorlab.serve import Reranker
print(json.dumps(Reranker.load(sys.argv[1]).interleave({HITS}, key="7")))
assert not {{"polars", "torch", "scipy", "pydantic"}} & set(sys.modules)"""
    page = json.loads(subprocess.check_output([sys.executable, "-c", code, shop / "bundle"]))
    assert list(map(tuple, page)) == Reranker.load(shop / "bundle").interleave(HITS, key=7)


def test_a_missing_key_and_a_path_for_a_rival_are_refused(shop):
    with pytest.raises(PriorlabError, match="needs a key"):
        changed(shop).interleave(HITS, key=None)
    with pytest.raises(PriorlabError, match="takes a Reranker"):
        changed(shop).interleave(HITS, key=1, against="bundle")


def test_the_evidence_is_a_mixture_of_likelihood_ratios():
    def ratio(share):
        return stats.beta.pdf(share, 20, 20) * stats.binom.pmf(30, 42, share) / stats.binom.pmf(30, 42, 0.4)

    assert np.exp(log_evidence(30, 12, 0.4)) == pytest.approx(integrate.quad(ratio, 0, 1)[0])
    kept = [share for share in np.arange(0.001, 1, 0.001) if not rejects(30, 12, share)]
    assert share_interval(30, 12) == pytest.approx((kept[0], kept[-1]), abs=0.001)


def test_a_fair_coin_rarely_wins_though_every_vote_is_looked_at():
    undecided = np.ones(1)  # the exact chance of each number of wins, with no winner so far
    for votes in range(1, 601):
        undecided = np.convolve(undecided, [0.5, 0.5])
        undecided[[rejects(wins, votes - wins, 0.5) for wins in range(votes + 1)]] = 0
    assert 0.01 < 1 - undecided.sum() < 0.05


def test_an_ab_interval_holds_at_every_look_with_uneven_sides_and_users():
    random, misses = np.random.default_rng(0), 0
    for _ in range(200):
        searches = random.geometric(0.2, (4000, 1)) * np.eye(2)[(random.random(4000) < 0.9).astype(int)]
        clicks = random.poisson(searches * random.gamma(0.5, 0.4, (4000, 1)))
        looks = [(*rate_difference(clicks[:n], searches[:n]), n / 10) for n in range(400, 4001, 400)]
        misses += any(abs(gain) > radius(error, units) for gain, error, units in looks)
    assert misses <= 10


def played(searches=600, new=0.3, old=0.15, split=False, seed=0):
    """Five results a search."""
    random = np.random.default_rng(seed)
    teams = np.array([random.permutation(["new", "old", "new", "old", ""]) for _ in range(searches)])
    if split:
        teams[:] = random.choice(["new", "old"], (searches, 1), p=[0.3, 0.7])
    search = np.arange(searches).repeat(5)
    columns = {"search": search, "query_id": [f"q{n % 150}" for n in search], "position": [1, 2, 3, 4, 5] * searches}
    columns |= {"doc": [f"d{n % 60}" for n in range(5 * searches)], "team": teams.ravel()}
    clicked = random.random(teams.shape) < np.where(teams == "new", new, old)
    return pl.DataFrame(columns | {"clicked": clicked.ravel().astype(int)})


def test_votes_are_counted_by_search_or_by_user():
    log = played().with_columns(user=pl.col("search") % 70 + 1)
    credit = pl.col("clicked") * pl.col("team").replace_strict({"new": 1, "old": -1, "": 0})
    for unit, result in (("search", live_test(log.drop("user"))), ("user", live_test(log))):
        leads = log.group_by(unit).agg(lead=credit.sum())["lead"]
        assert (result.kind, result.unit, result.winner, result.more_searches) == ("interleaving", unit, "new", 0)
        assert result.estimate == pytest.approx((leads > 0).sum() / (leads != 0).sum())


def test_a_bot_has_one_vote():
    is_bot = pl.col("search") < 200
    clicks = pl.when(is_bot).then(pl.col("team") == "new").otherwise(pl.col("clicked") > 0)
    log = played(new=0.15).with_columns(clicked=clicks, user=pl.when(is_bot).then(pl.lit("bot")))
    assert live_test(log.drop("user")).winner == "new" and live_test(log).winner is None


def test_an_ab_test_gives_the_gain_in_clicks():
    log = played(split=True)
    result, rates = live_test(log), dict(log.group_by("team").agg(5 * pl.col("clicked").mean()).iter_rows())
    assert (result.kind, result.winner) == ("A/B", "new") and result.low < 0.75 < result.high
    assert result.estimate == pytest.approx(rates["new"] - rates["old"])
    assert "at least 30" in live_test(log.head(100)).verdict


@pytest.mark.parametrize("split", [False, True])
def test_the_forecast_is_when_the_same_lead_would_win(split):
    log = played(200, new=0.18, split=split, seed=1)
    times = 1 + live_test(log).more_searches / 200
    for copies, is_won in ((int(0.85 * times), False), (int(times) + 1, True)):
        longer = pl.concat(log.with_columns(pl.col("search") + 200 * copy) for copy in range(copies))
        assert (live_test(longer).winner is not None) == is_won


@pytest.mark.parametrize("split", [False, True])
def test_every_shape_gives_the_same_verdict(tmp_path, split):
    log = played(split=split)
    loud = log.with_columns(pl.col("team").str.to_uppercase().replace("", "None")).rename(str.upper)
    loud.write_csv(tmp_path / "loud.csv", separator=";")
    log.with_columns(pl.col("team").replace("", None)).write_parquet(tmp_path / "log.parquet")
    log.drop("clicked").with_columns(action=pl.lit("impression")).write_csv(tmp_path / "shown.csv")
    log.filter(clicked=1).select("search", "doc", action=pl.lit("click")).write_ndjson(tmp_path / "clicks.jsonl")
    teams = pl.col("team").first() if split else pl.col("team").replace("", "none")
    log.group_by("search").agg(teams, items="doc").write_ndjson(tmp_path / "lists.jsonl")
    for day in (0, 1):  # each numbers its searches from 0
        log.slice(1500 * day, 1500).with_columns(pl.col("search") % 300).write_csv(tmp_path / f"{day}.csv")
    for names in ("loud.csv", "log.parquet", "shown.csv clicks.jsonl", "lists.jsonl clicks.jsonl", "0.csv 1.csv"):
        assert live_test([tmp_path / name for name in names.split()]).verdict == live_test(log).verdict, names
    assert live_test(log.rename({"team": "arm"}), columns={"clicks": {"team": "arm"}}).winner == "new"


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda log: log.with_columns(pl.col("team").replace("old", "control")), "not 'control'"),
        (lambda log: log.drop("search"), "no search id"),
        (lambda log: log.drop("team"), "no column of teams"),
        (lambda log: log.with_columns(team=pl.lit("new")), "only the team 'new'"),
        (lambda log: log.filter(clicked=1), "only to clicks"),
        (lambda log: pl.concat([log.head(50), played(split=True).slice(50)]), "neither interleaved nor"),
    ],
)
def test_a_log_that_cannot_be_judged_is_refused(spoil, message):
    with pytest.raises(PriorlabError, match=message):
        live_test(spoil(played()))


@pytest.mark.parametrize(
    ("log", "wanted", "opening"),
    [
        (played(), 0, "The new side has won"),
        (played(new=0.05), 3, "The old side has won"),
        (played(new=0.15), 3, "Neither side has won"),
        (played(new=0, old=0), 3, "Neither side has won"),
        (played().with_columns(team=None), 3, "Neither side has won yet. No result has a team"),
    ],
)
def test_the_command_opens_with_the_verdict(shop, cli, tmp_path, log, wanted, opening):
    log.rename({"doc": "ware"}).write_csv(tmp_path / "live.csv")
    status, output, errors = cli("evaluate", shop / "run", "--clicks", tmp_path / "live.csv")
    assert status == wanted and output.startswith(opening), errors


def test_football_teams_are_not_a_live_test(shop, cli, tmp_path):
    log = World.of(0, queries=150, documents=60).log(seed=1).rename({"doc": "ware"})
    for count in (2, 3):
        log.with_columns(team="club " + (pl.col("position") % count).cast(str)).write_csv(tmp_path / f"{count}.csv")
    status, output, errors = cli("evaluate", shop / "run", "--clicks", tmp_path / "3.csv")
    assert status == 0 and "not read as a live test" in errors and "has won" not in output, errors
    status, _, errors = cli("evaluate", shop / "run", "--clicks", tmp_path / "2.csv")
    assert status == 2 and "--columns.clicks.team null" in errors
    status, _, errors = cli("evaluate", shop / "run", "--clicks", tmp_path / "2.csv", "--columns.clicks.team", "null")
    assert status == 0, errors


def test_a_log_with_teams_trains_as_any_log_does(shop, train, tmp_path):
    teams = pl.col("position").replace_strict({1: "new", 2: "old"}, default=None)
    pl.read_csv(shop / "log.csv").with_columns(team=teams).write_csv(tmp_path / "live.csv")
    run = train(clicks=tmp_path / "live.csv", likelihood=str(shop / "ranker.csv"), columns={"clicks": {"doc": "ware"}})
    plain = priorlab.load(shop / "run")
    assert run.collection.clicks.equals(plain.collection.clicks) and run.weights == pytest.approx(plain.weights)
