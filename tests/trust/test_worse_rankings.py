"""The posterior must not lose, whatever the scores' curve or units, and whatever one row holds."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import priorlab
from priorlab import PriorlabError
from tests.support import demo_frames, planted, ranking_of, raw_fields

SCORE = pl.col("score")


def means(run, split="test"):
    return [values["nDCG@10"] for values in run.evaluate(split).means.values()]


@pytest.fixture(scope="module")
def world():
    frames, lines = planted({"good": 1.0}, queries=1200, depth=20)
    return priorlab.collection_from_frames(**frames), lines


@pytest.fixture(scope="module")
def plain(world, tmp_path_factory):
    out = tmp_path_factory.mktemp("plain") / "run"
    return priorlab.train(data=world[0], likelihood=world[1], priors=raw_fields("good"), out=out)


@pytest.mark.parametrize(
    "change",
    [
        SCORE.exp(),
        pytest.param(1 / (1 + (-SCORE).exp()), marks=pytest.mark.slow),
        pl.when(pl.col("rank") == 50).then(-9999).otherwise(SCORE),
    ],
    ids=["exp", "sigmoid", "sentinel"],
)
def test_microblog_keeps_its_gain_on_another_curve(real_data, tmp_path, change):
    names = ["qid", "q0", "doc", "rank", "score", "tag"]
    lines = pl.read_csv(real_data / "microblog/runs/ql.run.gz", separator=" ", has_header=False, new_columns=names)
    lines = lines.select("qid", "doc", score=change)
    assert means(priorlab.train(data=real_data / "microblog", likelihood=lines, out=tmp_path / "run"))[1] >= 0.70


def random_curve(random, scores):
    """Strictly increasing, in random units, and with outliers at both ends."""
    for _ in range(random.integers(1, 3)):
        scores = (scores - scores.mean()) / scores.std()
        steep, knots = random.uniform(1, 5), np.sort(random.normal(size=4))
        scores = [
            np.exp(steep * scores.clip(max=30)) + 1e-9 * scores,
            expit(steep * scores),
            -np.exp(-steep * scores.clip(-30)) + 1e-9 * scores,
            scores**3,
            np.interp(scores, [-1e3, *knots, 1e3], np.exp(2 * random.normal(size=6)).cumsum()),
        ][random.integers(5)]
    scores = scores * 10 ** random.uniform(-6, 6)
    is_outlier = random.random(len(scores)) < random.choice([0, 0.002, 0.05])
    wild = random.choice([-1, 1], len(scores)) * np.abs(scores).max() * 10 ** random.uniform(2, 6, len(scores))
    return np.where(is_outlier, wild if random.random() < 0.5 else wild.min(), scores)


@pytest.mark.parametrize("seed", [*range(8), *(pytest.param(n, marks=pytest.mark.slow) for n in range(8, 60))])
def test_under_random_curves_and_outliers_the_posterior_never_loses(train, seed):
    random = np.random.default_rng(seed)
    frames, lines = planted({"good": random.choice([0.1, 0.3, 1])}, queries=4000, depth=15, seed=seed)
    lines = lines.with_columns(score=random_curve(random, lines["score"].to_numpy()))
    before, after = means(train(priorlab.collection_from_frames(**frames), likelihood=lines, priors=raw_fields("good")))
    assert after >= before - 0.01


@pytest.mark.parametrize("change", [(4 * SCORE).exp(), 1 / (1 + (-6 * SCORE).exp())], ids=["exp", "sigmoid"])
def test_a_curve_costs_little_whatever_its_units_and_is_served(train, world, plain, change, tmp_path):
    lines = world[1].with_columns(score=change)
    run, moved = (
        train(world[0], likelihood=lines.with_columns(score), priors=raw_fields("good"))
        for score in (SCORE, 100 * SCORE + 1)
    )
    assert means(run)[1] == pytest.approx(means(plain)[1], abs=0.01)
    assert means(moved) == pytest.approx(means(run), abs=1e-3)
    served = priorlab.load(run.folder).rerank(lines).group_by("query").agg("doc")
    assert ranking_of(run).items() <= dict(served.iter_rows()).items()
    assert priorlab.ablate(run, points=3).tables["alone"].rows[1]["nDCG@10"] == pytest.approx(means(run)[1], abs=1e-3)
    with pytest.raises(PriorlabError, match=r"curve .* --stages.fuse.curve identity"):
        priorlab.export(run, "parquet", tmp_path / "prior.parquet")
    with pytest.raises(PriorlabError, match="whole corpus"):
        run.adjusted(whole_corpus=True)
    priorlab.export(train(from_run=run, stages={"fuse": {"curve": "identity"}}), "parquet", tmp_path / "prior.parquet")


@pytest.mark.parametrize("factor", [1e200, 1e-200])
def test_extreme_units_change_no_ranking(train, world, plain, factor):
    run = train(world[0], likelihood=world[1].with_columns(SCORE * factor), priors=raw_fields("good"))
    assert run.weights == pytest.approx(plain.weights, abs=1e-4) and ranking_of(run) == ranking_of(plain)


def test_the_metric_vetoes_a_prior_that_the_loss_likes_and_a_hand_set_one_is_obeyed(train, caplog, tmp_path):
    """The likelihood always puts a relevant document first. The prior lifts a second one, and some irrelevant ones."""
    random, corpus, qrels, lines = np.random.default_rng(0), [], [], []
    for query in range(300):
        split = ("train", "dev", "test")[query % 3]
        for rank in range(12):
            is_lifted = rank >= 9 or (rank == 1 and random.random() < 0.5)
            corpus.append({"id": f"{query}-{rank}", "lift": float(is_lifted)})
            lines.append({"qid": query, "doc": f"{query}-{rank}", "score": -rank})
        qrels += [{"qid": query, "doc": f"{query}-{rank}", "grade": 1, "split": split} for rank in (0, 9, 10, 11)]
    pl.DataFrame(lines).write_csv(tmp_path / "run.csv")
    likelihood = {"type": "run_file", "path": str(tmp_path / "run.csv"), "lower_is_better": False}
    settings = {"likelihood": likelihood, "priors": raw_fields("lift"), "training": {"metric": "RR"}}
    settings["stages"] = {"fuse": {"curve": "identity"}}
    collection = priorlab.collection_from_frames(corpus, qrels=qrels)
    run = train(collection, **settings)
    assert run.weights == {"lift": 0} and "would lower RR on dev" in str(run.evaluate())
    assert train(collection, **settings | {"training": {"metric": "R@4"}}).weights["lift"] > 0.5
    for obey in (
        lambda: train(collection, **settings | {"stages": {"fuse": {"curve": "identity", "weights": {"lift": 3}}}}),
        lambda: run.adjusted({"lift": 3}),
    ):
        caplog.clear()
        assert obey().weights == {"lift": 3} and "is obeyed, though it lowers RR on dev" in caplog.text


@pytest.mark.parametrize("part", ["corpus", "links"])
def test_one_date_in_2099_moves_no_other_age(part, caplog):
    frames = demo_frames()
    column = "date" if part == "corpus" else "time"
    wild = frames | {part: frames[part].with_columns(frames[part][column].scatter(0, 4_070_908_800.0))}
    ages = [
        priorlab.collection_from_frames(**own).evidence.ages(np.arange(1, 400), np.full(399, np.inf))
        for own in (frames, wild)
    ]
    priorlab.collection_from_frames(**wild).announce()
    assert np.array_equal(*ages) and "1 dates lie far after" in caplog.text


@pytest.mark.parametrize("kind", ["raw", "number"])
def test_one_wild_value_of_a_field_decides_nothing(train, kind):
    frames, lines = planted({"good": 1.0}, queries=1200, documents=500)
    wild = frames["corpus"].with_columns(frames["corpus"]["good"].scatter(0, 1e12))
    priors = {"good": {"type": "field", "column": "good", "kind": kind}}
    runs = [
        train(priorlab.collection_from_frames(corpus, qrels=frames["qrels"]), likelihood=lines, priors=priors)
        for corpus in (frames["corpus"], wild)
    ]
    assert means(runs[1])[1] == pytest.approx(means(runs[0])[1], abs=0.015)
