"""Checkpoints as their makers publish them."""

import json

import numpy as np
import pytest
import torch
import transformers
from peft import LoraConfig, get_peft_model
from sentence_transformers import SentenceTransformer

from priorlab import PriorlabError
from priorlab.likelihoods import CrossEncoder, Dense
from tests.support import CROSS_ENCODER, MINILM, TEXTS, of_texts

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


def test_e5_gets_the_prefixes_of_its_card(tmp_path):
    SentenceTransformer(MINILM).save(str(tmp_path / "e5-small-v2"))
    assert Dense(str(tmp_path / "e5-small-v2")).encoder.prompts == {"query": "query: ", "document": "passage: "}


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
