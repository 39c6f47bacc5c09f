"""Files as users save them give the clean file's result, or a message that names the cause."""

import numpy as np
import polars as pl
import pytest

import priorlab
from priorlab import PriorlabError
from tests.support import planted


class Characters(priorlab.priors.TextPrior):
    def score_texts(self, texts):
        return np.array([len(text) for text in texts], np.float32)


def test_scoring_part_of_a_corpus_keeps_the_other_scores(tmp_path):
    corpus = [{"id": f"d{n}", "text": "x" * (n + 1)} for n in range(20)]
    priorlab.score(Characters(), priorlab.collection_from_frames(corpus), out=tmp_path / "store")
    part = priorlab.collection_from_frames([*corpus[:10], {"id": "d10", "text": "edited"}])
    store = priorlab.score(Characters(), part, out=tmp_path / "store")
    assert dict(zip(store.ids, store.scores, strict=True)) == {f"d{n}": n + 1 for n in range(20)} | {"d10": 6}
    assert len(priorlab.score(Characters(), part, out=tmp_path / "store", overwrite=True).ids) == 11


def test_clearing_the_cache_spares_files_that_only_look_like_its_own(tmp_path, monkeypatch, cli):
    monkeypatch.setenv("PRIORLAB_CACHE", str(tmp_path))
    folder = priorlab.collection_from_frames([{"id": "a"}]).folder
    names = [f"v1/photos/{'a' * 32}.jpg", f"v1/photos/{'b' * 32}/cat.jpg", f"v2/outputs/{'c' * 32}.sqlite"]
    own = [tmp_path / name for name in names]
    for path in own:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    assert cli("cache", "--clear")[0] == 0 and all(path.exists() for path in own) and not folder.exists()


@pytest.mark.parametrize("lost_by", ["qrels", "lines", "corpus"])
@pytest.mark.parametrize("has_corpus", [True, False])
def test_ids_that_lost_their_leading_zeros_are_joined(train, lost_by, has_corpus):
    frames, lines = planted({"good": 0.0}, queries=120, documents=200)
    clean = priorlab.compare(frames["qrels"].filter(split="test"), {"run": lines}).means["run"]
    tables = {}
    for name, frame in (frames | {"lines": lines}).items():
        ids = pl.col({"id", "doc", "qid"} & set(frame.columns)).str.slice(1)
        tables[name] = frame.with_columns(ids if name == lost_by else ids.str.zfill(3))
    data = priorlab.collection_from_frames(tables["corpus"] if has_corpus else None, qrels=tables["qrels"])
    assert train(data, likelihood=tables["lines"], priors=[]).evaluate().means["likelihood"] == pytest.approx(clean)
    judged = tables["qrels"].filter(split="test")
    assert priorlab.compare(judged, {"run": tables["lines"]}).means["run"] == pytest.approx(clean)


def test_lost_zeros_are_refused_where_two_ids_could_be_meant():
    corpus = [{"id": doc} for doc in ("007", "07", "12")]
    with pytest.raises(PriorlabError, match="'7' could be any of '007', '07'"):
        priorlab.collection_from_frames(corpus, qrels=[{"qid": "q", "doc": doc, "grade": 1} for doc in ("7", "12")])


def test_an_unknown_action_needs_a_weight():
    actions = {"a": "Add To Cart", "b": "dislike", "c": "report_spam", "d": "remove_from_cart"}
    frames = {"corpus": [{"id": doc} for doc in actions]}
    frames["interactions"] = [{"doc": doc, "action": action} for doc, action in actions.items()]
    with pytest.raises(PriorlabError, match=r"--reading.actions '{dislike: N, remove_from_cart: N, report_spam: N}'"):
        priorlab.collection_from_frames(**frames)
    weights = {"dislike": -1, "report_spam": -5, "remove_from_cart": 0}
    read = priorlab.collection_from_frames(**frames, reading={"actions": weights}).evidence.interaction_table
    assert dict(read.select("doc", "value").iter_rows()) == {"a": 1, "b": -1, "c": -5}


@pytest.mark.parametrize(
    ("last", "is_kept"),
    [("Total,,7", False), (",TOTAL:,7", False), ("Grand total,2 products,7", False), ("total,Total Recall,5", True)],
)
def test_a_closing_row_of_totals_is_no_product(tmp_path, last, is_kept):
    (tmp_path / "products.csv").write_text(f"id,title,stock\na,shoe,3\nb,boot,4\n{last}\n")
    assert len(priorlab.load_collection(corpus=tmp_path / "products.csv").corpus) == 2 + is_kept


@pytest.mark.parametrize("written", ["March 2021", "Mar 2021", "Mar. 2021", "03/2021", "2021 March", "2021-03"])
def test_a_month_is_that_month(written):
    corpus = priorlab.collection_from_frames([{"id": "a", "date": written}]).corpus
    start, end = np.array(["2021-03-01", "2021-04-01"], "datetime64[s]").astype(float)
    assert (corpus.dates[0], corpus.date_precision[0]) == (start, end - start)


@pytest.mark.parametrize("written", ["March", "10:30", "today", "4 March", "2021-13-01", "4 March 2021 10:00 XYZ"])
def test_no_part_of_a_date_is_guessed(written):
    with pytest.raises(PriorlabError, match="is not a date"):
        priorlab.collection_from_frames([{"id": "a", "date": written}])


def test_the_teachers_config_takes_the_options_of_labels(small, tmp_path, cli):
    teacher = ("--config", "teacher", "--labels.depth", 10, "--labels.likelihood", "bm25")
    priors = ("--priors.embedding", "false", "--priors.length", "true", "--training.epochs", 1)
    assert cli("train", "--data", small.folder, *teacher, *priors, "--out", tmp_path / "run")[0] == 0
    assert int(priorlab.load(tmp_path / "run").config.labels["depth"]) == 10
