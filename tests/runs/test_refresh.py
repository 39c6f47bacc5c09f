import shlex

import polars as pl
import pytest

import priorlab
from priorlab.data.changes import changes
from tests.labels.logs import World
from tests.support import planted, write_folder

STARS = {"stars": {"type": "field", "column": "stars"}}


def week(folder, prefix, change=lambda frames: frames):
    """The same documents each week, with queries of its own."""
    frames, ranker = planted({"stars": 1.5}, queries=800, documents=500)
    frames["ranker"] = ranker.with_columns(pl.col("score") + len(prefix) * 1e-3 * (pl.int_range(pl.len()) % 7))
    for name in ("qrels", "ranker"):
        frames[name] = frames[name].with_columns(qid=prefix + pl.col("qid"))
    frames["queries"] = frames["qrels"].select(id="qid", text="about " + pl.col("qid"))
    return write_folder(folder, change(frames))


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    folder = week(tmp_path_factory.mktemp("first"), "a")
    settings = {"likelihood": folder / "ranker.csv", "priors": STARS, "training": {"epochs": 8}}
    return priorlab.train(data=folder, **settings, out=folder / "run")


def refresh(cli, old, folder, *options):
    given = ["--data", folder, "--likelihood", folder / "ranker.csv", "--out", folder / "run"]
    return cli("refresh", old.folder, *given, *options)


def test_a_sound_week_is_promoted(old, cli, tmp_path):
    status, output, _ = refresh(cli, old, week(tmp_path, "bb"))
    assert status == 0 and "Promote" in output
    new = priorlab.load(tmp_path / "run")
    assert new.config.priors == old.config.priors and new.config.training.epochs == 8
    comparison = new.against(old)
    assert len(comparison.query_ids) == 200
    assert comparison.means["this run"] == new.evaluate().means["posterior"]
    reranked = old.rerank(tmp_path / "ranker.csv").rename({"query": "qid"})
    by_hand = priorlab.compare(new.evaluate().qrels.rename({"query": "qid"}), {"old": reranked}).means["old"]
    assert comparison.means["baseline"]["nDCG@10"] == pytest.approx(by_hand["nDCG@10"])
    assert "baseline" in cli("evaluate", new.folder, "--baseline", old.folder, "--details")[1]


def test_a_week_of_broken_labels_is_not(old, cli, tmp_path):
    def shuffled(frames):
        wrong = frames["ranker"].group_by("qid", maintain_order=True).agg(other=pl.col("doc").first())
        doc = pl.when(pl.col("split") == "test").then("doc").otherwise("other")
        return frames | {"qrels": frames["qrels"].join(wrong, "qid").with_columns(doc).drop("other")}

    status, output, _ = refresh(cli, old, week(tmp_path, "bb", shuffled))
    assert status == 3 and "is worse" in output


def test_queries_that_fitted_the_baseline_are_left_out(old, cli, tmp_path):
    def swapped(frames):
        return frames | {
            "qrels": frames["qrels"].with_columns(pl.col("split").replace({"train": "test", "test": "train"}))
        }

    status, output, _ = refresh(cli, old, week(tmp_path, "a", swapped))
    assert status == 3 and "0 fitted neither run" in " ".join(output.split())


def test_changed_units_stop_it_before_training(old, cli, tmp_path):
    def in_cents(frames):
        return frames | {"corpus": frames["corpus"].with_columns(pl.col("stars") * 100)}

    status, _, errors = refresh(cli, old, week(tmp_path, "bb", in_cents))
    assert status == 2 and "'stars' seems to be in other units" in errors and not (tmp_path / "run").exists()
    errors = cli("export", old.folder, "--data", tmp_path, "--to", "bundle", "--out", tmp_path / "bundle")[2]
    assert "'stars' seems to be in other units" in errors


def test_a_log_is_refreshed_by_its_clicks(train, tmp_path):
    world = World.of(2)
    first = write_folder(tmp_path / "1", {"log": world.log(0, searches=1)})
    second = write_folder(tmp_path / "2", {"log": world.log(1, searches=12)})
    run = train(clicks=first / "log.csv", likelihood=world.run)
    done = priorlab.refresh(run, tmp_path / "new", clicks=second / "log.csv", margin=0.05)
    assert done.should_promote and list(done.comparison.means["baseline"]) == ["expected clicks"]


def shop(count=40, **columns):
    usual = {"sold": ["true", "false"] * 20, "price": [9.5 + n for n in range(40)], "colour": ["red", "blue"] * 20}
    frame = pl.DataFrame({"id": [f"d{n}" for n in range(40)], **usual}).with_columns(**columns).head(count)
    return priorlab.collection_from_frames(frame).corpus


@pytest.mark.parametrize(
    ("columns", "named"),
    [
        ({"sold": pl.col("sold").str.head(1)}, "'sold' had values such as 'false', 'true', and now has 'f', 't'"),
        ({"price": pl.col("price") * 100}, "'price' seems to be in other units"),
        ({"colour": pl.lit(None, pl.String)}, "'colour' was filled for 100% of documents, and is now empty"),
        ({"colour": pl.col("colour").str.to_uppercase()}, "now has 'BLUE', 'RED'"),
        ({"price": pl.col("price") * 1.2}, None),
    ],
)
def test_changes_are_named_and_growth_is_not(columns, named):
    found = [change.message for change in changes(shop(20), shop(**columns))]
    assert len(found) == bool(named) and all(named in message for message in found)


def test_the_advice_on_unused_fields_runs_and_the_report_speaks_in_their_units(cli, tmp_path):
    frames, ranker = planted({"stars": 1.5}, queries=300, documents=300)
    stars = pl.col("stars")
    frames["corpus"] = frames["corpus"].select(
        "id",
        length=1000 + 100 * stars,
        **{"Shop's tier": pl.when(stars > 0).then(pl.lit("gold")).otherwise(pl.lit("tin"))},
    )
    folder = write_folder(tmp_path, frames | {"ranker": ranker})
    given = ["train", "--data", folder, "--likelihood", folder / "ranker.csv", "--training.epochs", 3]
    advice = next(line for line in cli(*given, "--out", tmp_path / "plain")[2].splitlines() if "To use them" in line)
    assert cli(*given, *shlex.split(advice.partition("use them: ")[2]), "--out", tmp_path / "run")[0] == 0
    priorlab.write_report(tmp_path / "run")
    curve = pl.read_csv(next(tmp_path.glob("run/tables/test/curve-of-fields-*.csv")))
    assert 600 < curve["length"].min() < curve["length"].max() < 1400 and curve["log-odds of relevance"][-1] > 0
    # The tier says nothing that the length does not, so the selection of fields leaves its order to chance.
    assert set(pl.read_csv(next(tmp_path.glob("run/tables/test/values-of-fields-*.csv")))[:, 0]) == {"gold", "tin"}
