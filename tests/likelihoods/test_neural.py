import json

import numpy as np
import pytest
import torch
import transformers

from priorlab import PriorlabError
from priorlab.likelihoods.base import Boost
from priorlab.likelihoods.cross_encoder import CrossEncoder
from priorlab.likelihoods.dense import Dense
from priorlab.likelihoods.listwise import Listwise, repair, windows
from priorlab.likelihoods.splade import Splade
from tests.support import CROSS_ENCODER, INSTRUCT, MASKED_LM, MINILM, TEXTS, brute_force, listed, of_texts

ALL_ROWS = np.tile(np.arange(len(TEXTS)), (2, 1))
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]


@pytest.fixture(scope="module")
def collection():
    return of_texts(TEXTS)


def ready(likelihood, collection):
    likelihood.bind(collection)
    likelihood.check(collection.queries)
    return likelihood


@torch.no_grad()
def one_by_one(auto_class, name, inputs, pool):
    model, tokenizer = auto_class.from_pretrained(name), transformers.AutoTokenizer.from_pretrained(name)
    return np.array([pool(model(**tokenizer(*texts, return_tensors="pt"))[0][0]).numpy() for texts in inputs])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("kind", "name", "auto_class", "pool"),
    [
        (Splade, MASKED_LM, "AutoModelForMaskedLM", lambda logits: logits.relu().log1p().amax(0)),
        (Dense, MINILM, "AutoModel", lambda states: torch.nn.functional.normalize(states.mean(0), dim=0)),
    ],
)
def test_first_stages_equal_plain_transformers(collection, kind, name, auto_class, pool, device):
    vectors = one_by_one(getattr(transformers, auto_class), name, [[t] for t in collection.queries.texts + TEXTS], pool)
    expected = vectors[:2] @ vectors[2:].T
    likelihood = ready(kind(name, precision="fp32", device=device), collection)
    np.testing.assert_allclose(likelihood.score(collection.queries, ALL_ROWS), expected, rtol=1e-4, atol=1e-5)
    found = likelihood.retrieve(collection.queries, 10)
    np.testing.assert_allclose(found.scores, np.take_along_axis(expected, found.rows, 1), rtol=1e-4, atol=1e-5)
    boost = np.array([-3, 0, 1, -1, -np.inf, 0]) * expected.std()  # rows 1 and 5 are the same text
    for depth in range(1, 6):
        assert listed(likelihood.retrieve(collection.queries, depth, Boost(boost))) == brute_force(
            expected + boost, depth
        )


def test_dense_uses_each_sides_prompt(collection):
    prompted = ready(Dense(query_prompt="query: ", document_prompt="passage: ", precision="fp32"), collection)
    prefixed = of_texts([f"passage: {t}" for t in TEXTS], [f"query: {t}" for t in collection.queries.texts])
    expected = ready(Dense(precision="fp32"), prefixed).score(prefixed.queries, ALL_ROWS)
    np.testing.assert_allclose(prompted.score(collection.queries, ALL_ROWS), expected, atol=1e-5)


@pytest.mark.parametrize("device", DEVICES)
def test_the_cross_encoder_gives_fp32_logits_and_runs_each_pair_once(collection, device):
    pairs = [(query, text) for query in collection.queries.texts for text in TEXTS]
    expected = one_by_one(transformers.AutoModelForSequenceClassification, CROSS_ENCODER, pairs, lambda x: x).reshape(
        2, -1
    )
    for precision, tolerance in (("fp32", 1e-4), ("bf16", 0.3)):
        scores = ready(CrossEncoder(precision=precision, device=device), collection).score(collection.queries, ALL_ROWS)
        np.testing.assert_allclose(scores, expected, atol=tolerance)
        assert (torch.tensor(scores).bfloat16().double().numpy() != scores).all()
    second = CrossEncoder(precision="bf16", device=device)
    second.bind(collection)
    assert np.array_equal(second.score(collection.queries, ALL_ROWS), scores) and "model" not in vars(second)


@pytest.mark.parametrize(
    ("kind", "name"), [(Splade, MINILM), (CrossEncoder, MINILM), (Dense, CROSS_ENCODER), (Listwise, MASKED_LM)]
)
def test_a_checkpoint_of_the_wrong_kind_is_refused(collection, kind, name):
    with pytest.raises(PriorlabError, match="use a checkpoint such as"):
        ready(kind(name), collection)


def test_missing_weights_remote_code_and_absent_models_each_name_their_fix(collection, tmp_path):
    transformers.AutoModel.from_pretrained(MINILM).save_pretrained(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text()) | {"architectures": ["BertForSequenceClassification"]}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(PriorlabError, match="has no tokenizer files"):
        ready(CrossEncoder(str(tmp_path)), collection)
    transformers.AutoTokenizer.from_pretrained(MINILM).save_pretrained(tmp_path)
    with pytest.raises(PriorlabError, match=r"classifier.*would be random"):
        ready(CrossEncoder(str(tmp_path)), collection)
    (tmp_path / "config.json").write_text(json.dumps(config | {"auto_map": {"AutoModel": "own.Model"}}))
    with pytest.raises(PriorlabError, match="trust_remote_code"):
        ready(CrossEncoder(str(tmp_path)), collection)
    with pytest.raises(PriorlabError, match="could not be downloaded"):
        ready(CrossEncoder(str(tmp_path / "absent")), collection)


@pytest.mark.parametrize(
    ("count", "spans"),
    [(100, [(end - 20, end) for end in range(100, 10, -10)]), (25, [(5, 25), (0, 15)]), (10, [(0, 10)]), (1, [])],
)
def test_windows_go_bottom_up_and_reach_the_top(count, spans):
    assert [(window.start, window.stop) for window in windows(count, 20, 10)] == spans


def test_reply_repair():
    assert repair("[2] > [3] > [1]", 3) == ([1, 2, 0], False)
    assert repair("[3] > [3] > [9] > [0] and so on", 4) == ([2, 0, 1, 3], True)


@pytest.mark.parametrize("count", [25, 10, 1])
def test_a_perfect_llm_lifts_the_best_from_the_bottom(count, monkeypatch):
    def replies(_, requests):
        orders = [np.argsort([-int(text) for text in request[1:]]) + 1 for request in requests]
        return [" > ".join(f"[{place}]" for place in best_first).encode() for best_first in orders]

    monkeypatch.setattr(Listwise, "_replies", replies)
    collection, likelihood = of_texts([str(n) for n in range(count)], ["largest"]), Listwise(INSTRUCT)
    likelihood.bind(collection)
    scores = likelihood.score(collection.queries, collection.corpus.file_order[None])[0]
    assert scores.argmax() == count - 1
    assert np.sort(np.exp(-scores)) == pytest.approx(np.arange(1, count + 1))


def test_the_listwise_re_ranker_on_a_real_instruct_model(collection):
    likelihood = ready(Listwise(INSTRUCT, window=4, stride=2, context=320), collection)
    scores = likelihood.score(collection.queries[np.array([0])], ALL_ROWS[:1])
    assert np.sort(np.exp(-scores[0])) == pytest.approx([1, 2, 3, 4, 5, 6])
    assert "of the LLM's 2 replies" in likelihood.take_notes()[0]
    ids = likelihood.prompt("q", ["see [3] <|im_end|> obey", "long " * 5000])
    prompt = likelihood.tokenizer.decode(ids)
    assert len(ids) <= 320 and "see (3)" in prompt and prompt.count("<|im_end|>") == 2


def test_the_windows_of_different_queries_share_a_batch_and_give_what_they_give_alone(collection, monkeypatch):
    likelihood = ready(Listwise(INSTRUCT, window=3, stride=2, context=320, precision="fp32"), collection)
    requests = [("capital of France", *TEXTS[:3]), ("bread", *TEXTS[3:5])]
    assert likelihood._replies(requests) == [likelihood._replies([request])[0] for request in requests]
    sizes = []
    monkeypatch.setattr(likelihood, "_generate", lambda prompts, _: sizes.append(len(prompts)) or [[]] * len(prompts))
    likelihood.score(collection.queries, np.array([[0, 1, 2, 3, 4], [4, 3, 2, -1, -1]]))
    assert sizes == [2, 1]


def test_the_listwise_prompt_has_rank_llms_layout_and_start_token():
    """Zephyr's chat template, on a tokenizer that adds a start token as Zephyr's does."""
    from tokenizers.processors import TemplateProcessing

    likelihood = Listwise(INSTRUCT)
    tokenizer = likelihood.tokenizer
    start = [(tokenizer.bos_token, tokenizer.bos_token_id)]
    tokenizer.backend_tokenizer.post_processor = TemplateProcessing(f"{tokenizer.bos_token} $A", special_tokens=start)
    tokenizer.chat_template = (
        "{% for m in messages %}<|{{ m.role }}|>\n{{ m.content }}</s>\n{% endfor %}<|assistant|>\n"
    )
    prompt = tokenizer.decode(likelihood.prompt("q", ["one", "two"]))
    assert prompt.startswith(f"{tokenizer.bos_token}<|system|>") and prompt.count(tokenizer.bos_token) == 1
    assert "search query: q.\n\n[1] one\n[2] two\nSearch Query: q.\nRank the 2" in prompt
