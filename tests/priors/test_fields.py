import numpy as np
import polars as pl
import pytest

import priorlab
from priorlab.serve import Reranker
from tests.support import planted


@pytest.fixture(scope="module")
def frames():
    """Cheap things and one brand are liked. `sold` is counted from the labels."""
    random, count = np.random.default_rng(0), 3000
    price, brand = random.lognormal(3, 1, count), random.integers(5, size=count)
    rows = np.array([random.choice(count, 20, replace=False) for _ in range(200)])
    scores = random.normal(size=rows.shape)
    utility = scores + (1.5 * (brand == 2) - np.log(price))[rows] + random.gumbel(size=rows.shape)
    chosen = rows[np.arange(200), utility.argmax(1)]
    corpus = pl.DataFrame(
        {
            "id": np.arange(count),
            "price": pl.Series(price).scatter(np.arange(0, count, 50), None),
            "brand": [f"b{own}" for own in brand],
            "tags": [[f"t{own}" for own in random.choice(6, 2, replace=False)] for _ in range(count)],
            "vendor_id": random.permutation(count),
            "blurb": [f"a long line of free text about item {own % 7} and more" for own in range(count)],
            "sold": np.bincount(chosen, minlength=count),
        }
    )
    qrels = pl.DataFrame({"qid": range(200), "doc": chosen, "grade": 1, "split": ["train", "test"] * 100})
    return corpus, qrels, pl.DataFrame({"qid": np.arange(200).repeat(20), "doc": rows.ravel(), "score": scores.ravel()})


def trained(frames, out, **settings):
    corpus, qrels, lines = frames
    data = priorlab.collection_from_frames(corpus, qrels=qrels)
    return priorlab.train(config="fields", data=data, likelihood=lines, out=out, **settings)


def test_it_finds_the_fields_that_matter_and_leaves_out_one_made_from_the_labels(frames, tmp_path, caplog):
    run = trained(frames, tmp_path / "run")
    fields = run.priors["fields"]
    assert {part.column: part.kind for part in fields.used} == {
        "brand": "category",
        "price": "number",
        "tags": "category",
    }
    assert "the field sold predicts the labels so well" in caplog.text
    said = str(run.weights_table())
    assert "Favours low price" in said and "Favours the brand 'b2'" in " ".join(said.split())
    assert run.evaluate().comparison.differences["posterior"]["nDCG@10"].low > 0
    assert "which fields matter" in priorlab.write_report(run).read_text()

    catalogue = pl.concat([frames[0], frames[0].head(2).with_columns(pl.col("id") + 5000, price=pl.Series([900.0, 2]))])
    priorlab.export(priorlab.load(run, priorlab.collection_from_frames(catalogue)), "bundle", tmp_path / "bundle")
    assert Reranker.load(tmp_path / "bundle").rerank({5000: 0.1, 5001: 0})[0][0] == 5001


def test_fields_are_left_out_and_kept_by_name(frames, tmp_path):
    run = trained(frames, tmp_path / "run", priors={"fields": {"without": ["Price"], "keep": ["sold"]}})
    assert [part.column for part in run.priors["fields"].used] == ["brand", "sold", "tags"]
    with pytest.raises(priorlab.PriorlabError, match="did you mean 'price'"):
        trained(frames, tmp_path / "other", priors={"fields": {"without": ["prize"]}})


def test_dev_is_scored_out_of_fold_and_the_seed_does_not_matter(frames, tmp_path):
    first, second = (trained(frames, tmp_path / str(seed), seed=seed) for seed in (0, 1))
    assert first.weights == second.weights and "5 folds" in str(first.weights_table())
    offset = first.priors["offset"]
    assert [len(own.trained_on.ids) / len(offset.trained_on.ids) for own in offset.held_out] == [0.8] * 5
    # Each relevant document is so for one query, so offsets can only remember.
    assert first.weights["offset"] < 0.1


@pytest.mark.parametrize(("queries", "reason"), [(8, "too few to tell"), (1500, "look useless")])
def test_a_weight_of_0_says_why(tmp_path, queries, reason):
    random = np.random.default_rng(1)
    rows, scores = random.integers(500, size=(queries, 1)) + np.arange(10), random.normal(size=(queries, 10))
    chosen = rows[np.arange(queries), (scores + random.gumbel(size=rows.shape)).argmax(1)]
    corpus = pl.DataFrame({"id": range(510), "noise": random.normal(size=510)})
    data = priorlab.collection_from_frames(
        corpus, qrels={"train": pl.DataFrame({"qid": range(queries), "doc": chosen, "grade": 1})}
    )
    lines = pl.DataFrame({"qid": np.arange(queries).repeat(10), "doc": rows.ravel(), "score": scores.ravel()})
    run = priorlab.train(data=data, likelihood=lines, priors=["fields"], train_split="train", out=tmp_path / "run")
    assert run.weights == {"fields": 0} and reason in " ".join(run.weights_table().notes)


def test_many_labels_on_few_documents_leave_a_fields_effect_to_the_field(train):
    """Offsets could memorise it, but then a new document would get none of it."""
    frames, lines = planted({"stars": 0.4, "noise": 0.0}, queries=4000, depth=20, documents=40)
    run = train(priorlab.collection_from_frames(**frames), likelihood=lines, priors=["offset", "fields"])
    assert run.weights["fields"] > 2 * run.weights["offset"]
