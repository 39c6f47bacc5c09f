"""Checkpoints as their makers publish them."""

import json

import numpy as np
import pytest
import torch
import transformers
from peft import LoraConfig, get_peft_model
from sentence_transformers import SentenceTransformer

from priorlab import PriorlabError
from priorlab.core.console import collect_notices
from priorlab.likelihoods import CrossEncoder, Dense
from priorlab.priors import Embedding, NeuralStudent, QualT5
from tests.support import CROSS_ENCODER, MINILM, TEXTS, of_texts, tiny_t5

ROWS = np.tile(np.arange(len(TEXTS)), (2, 1))


def scores(likelihood):
    collection = of_texts(TEXTS)
    likelihood.bind(collection)
    likelihood.check(collection.queries)
    return likelihood.score(collection.queries, ROWS)


def test_an_encoder_may_be_saved_as_a_masked_model_and_have_a_passage_prompt(tmp_path):
    folder = tmp_path / "model"
    SentenceTransformer(MINILM, prompts={"query": "q: ", "passage": "p: "}).save(str(folder))
    config = json.loads((folder / "config.json").read_text()) | {"architectures": ["BertForMaskedLM"]}
    (folder / "config.json").write_text(json.dumps(config))
    dense = Dense(str(folder), precision="fp32")
    expected = scores(Dense(query_prompt="q: ", document_prompt="p: ", precision="fp32"))
    np.testing.assert_allclose(scores(dense), expected, atol=1e-5)
    assert dense.spec()["document_prompt"] == "p: "
    stored = Dense(str(folder), query_prompt=None, document_prompt=None, precision="fp32")
    assert not np.allclose(scores(stored), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("folder", "card", "is_e5"),
    [
        ("e5-small-v2", "", True),
        ("intfloat_multilingual-e5-base", "", True),
        ("models--intfloat--e5-small-v2/snapshots/0123abcd", "", True),
        ("encoder", 'Each text should start with "query: " or "passage: ".', True),
        ("e5-small-experiments/minilm", "", False),
        ("multilingual-e5-large-instruct", "", False),
    ],
)
def test_e5_gets_its_prefixes_in_any_folder(tmp_path, folder, card, is_e5):
    (tmp_path / folder).mkdir(parents=True)
    transformers.AutoConfig.from_pretrained(MINILM).save_pretrained(tmp_path / folder)
    (tmp_path / folder / "README.md").write_text(card)
    prompts = Dense(str(tmp_path / folder)).encoder.prompts
    assert list(prompts.values()) == (["query: ", "passage: "] if is_e5 else [None, None])


@pytest.mark.parametrize(
    ("labels", "relevant"),
    [
        (["LABEL_0", "LABEL_1"], 1),
        (["relevant", "not_relevant"], 0),
        (["Irrelevant", "Relevant"], 1),
        (["yes", "no"], 0),
        (["1", "0"], 0),
        (["apple", "pear"], None),
    ],
)
def test_a_cross_encoders_labels_say_which_output_is_relevant(tmp_path, labels, relevant):
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    config = transformers.BertConfig(id2label=dict(enumerate(labels)), initializer_range=0.5, **sizes)
    model, tokenizer = transformers.BertForSequenceClassification(config), CrossEncoder(CROSS_ENCODER).tokenizer
    model.eval().save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    settings = {}
    if relevant is None:
        with pytest.raises(PriorlabError, match="which of the labels"):
            scores(CrossEncoder(str(tmp_path)))
        settings, relevant = {"relevant_label": "apple"}, 0
    query = of_texts(TEXTS).queries.texts[0]
    logits = model(**tokenizer([query] * len(TEXTS), TEXTS, padding=True, return_tensors="pt")).logits.detach()
    found = scores(CrossEncoder(str(tmp_path), precision="fp32", **settings))[0]
    np.testing.assert_allclose(found, logits[:, relevant] - logits[:, 1 - relevant], atol=1e-4)


def test_cut_documents_are_counted_and_a_window_finds_an_answer_past_the_cut():
    answer = "Paris is the capital of France."
    collection = of_texts([answer, "The committee met and read the minutes. " * 25 + answer], ["capital of France"])
    found = {}
    for windows in (1, 8):
        reranker = CrossEncoder(CROSS_ENCODER, max_tokens=64, windows=windows)
        reranker.bind(collection)
        with collect_notices() as notices:
            reranker.check(collection.queries)
        assert any("1 of 2 documents are cut" in message for message in notices) == (windows == 1)
        found[windows] = reranker.score(collection.queries, np.array([[0, 1]]))[0]
    assert found[1][0] == pytest.approx(found[8][0], abs=0.1) and found[1][1] < -5 < 0 < found[8][1]


def test_every_text_model_counts_what_it_cuts(tmp_path):
    collection = of_texts(["short", "word " * 600, "word " * 700])
    dense = Dense(MINILM)
    dense.bind(collection)
    with collect_notices() as notices:
        dense.check(collection.queries)
        for prior in (Embedding(MINILM), QualT5(str(tiny_t5(tmp_path))), NeuralStudent("embedding")):
            prior.bind(collection.evidence)
            prior.check_requests(collection.queries.context)
    assert sum("2 of 3 documents are cut" in message for message in notices) == 4


def test_an_xlm_roberta_re_ranker_runs_in_bf16_and_scores_must_be_finite(tmp_path):
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    model = transformers.XLMRobertaForSequenceClassification(
        transformers.XLMRobertaConfig(num_labels=1, vocab_size=30522, pad_token_id=0, **sizes)
    )
    for name in ("sound", "broken"):
        model.save_pretrained(tmp_path / name)
        transformers.AutoTokenizer.from_pretrained(CROSS_ENCODER).save_pretrained(tmp_path / name)
        model.classifier.out_proj.bias.data.fill_(torch.nan)
    half, full = (scores(CrossEncoder(str(tmp_path / "sound"), precision=own)) for own in ("bf16", "fp32"))
    np.testing.assert_allclose(half, full, atol=0.01)
    with pytest.raises(PriorlabError, match="not finite"):
        scores(CrossEncoder(str(tmp_path / "broken")))


def test_a_folder_may_hold_only_a_lora_adapter(tmp_path):
    base = transformers.AutoModelForSequenceClassification.from_pretrained(CROSS_ENCODER)
    adapted = get_peft_model(base, LoraConfig(task_type="SEQ_CLS", target_modules=["query"], init_lora_weights=False))
    adapted.save_pretrained(tmp_path / "adapter")
    adapted.merge_and_unload().save_pretrained(tmp_path / "merged")
    transformers.AutoTokenizer.from_pretrained(CROSS_ENCODER).save_pretrained(tmp_path / "merged")
    ours, theirs = (scores(CrossEncoder(str(tmp_path / name), precision="fp32")) for name in ("adapter", "merged"))
    np.testing.assert_allclose(ours, theirs, atol=1e-3)
