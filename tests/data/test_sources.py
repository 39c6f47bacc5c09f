import numpy as np
import pytest

import priorlab
from tests.support import demo_frames


def test_ir_datasets_gives_the_folders_collection(real_data, nfcorpus_download):
    named, folder = (priorlab.load_collection("irds:beir/nfcorpus"), priorlab.load_collection(real_data / "nfcorpus"))
    assert named.qrels.equals(folder.qrels)
    assert named.queries.texts == folder.queries.texts
    assert np.array_equal(named.corpus.text_keys, folder.corpus.text_keys)


def test_an_unknown_ir_datasets_id():
    with pytest.raises(priorlab.PriorlabError, match="no dataset"):
        priorlab.load_collection("irds:no/such")


def test_a_hugging_face_dataset_in_mtebs_layout(tmp_path, small):
    frames = demo_frames()
    for name in ("corpus", "queries"):
        frames[name].write_ndjson(tmp_path / f"{name}.jsonl")
    frames["qrels"].filter(split="dev").drop("split").write_ndjson(tmp_path / "qrels.jsonl")
    configs = {"corpus": "corpus", "queries": "queries", "qrels": "validation"}
    entries = [f"- config_name: {n}\n  data_files:\n  - split: {s}\n    path: {n}.jsonl\n" for n, s in configs.items()]
    (tmp_path / "README.md").write_text(f"---\nconfigs:\n{''.join(entries)}---\n")
    loaded = priorlab.load_collection(f"hf:{tmp_path}")
    assert loaded.corpus.fingerprint == small.corpus.fingerprint
    assert loaded.judged("dev").equals(small.judged("dev"))


def test_a_triples_file(tmp_path):
    (tmp_path / "triples.tsv").write_text("cats\tabout cats\tabout dogs\ndogs\tabout dogs\tspam\n")
    loaded = priorlab.load_collection(triples=tmp_path / "triples.tsv")
    assert (len(loaded.corpus), sorted(loaded.judged("train")["grade"])) == (3, [0, 0, 1, 1])


def test_an_edited_file_is_read_again(tmp_path):
    for text in ("old", "new"):
        (tmp_path / "corpus.csv").write_text(f"id,text\n1,{text}\n")
        assert priorlab.load_collection(tmp_path).corpus.texts(np.array([0])) == [text]
