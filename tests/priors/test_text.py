import os
import platform
import shutil
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
import torch
from scipy.stats import spearmanr
from transformers import AutoTokenizer, T5ForConditionalGeneration

import priorlab
from priorlab.inference import packed_t5
from priorlab.inference.layers import has_exact_int8
from priorlab.priors.text.qualt5 import QualT5
from tests.support import CROSS_ENCODER, T5, TEXTS, demo_frames, of_texts, tiny_t5

ODD = ["", "word " * 100_000, "東京は日本の首都です。", "\x00 </s> <pad>"]
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]


@torch.no_grad()
def plain_log_probabilities(name, texts, words=("true", "false")):
    model, tokenizer = T5ForConditionalGeneration.from_pretrained(name), AutoTokenizer.from_pretrained(name)
    targets, found = [tokenizer.encode(word)[0] for word in words], []
    for text in texts:
        inputs = tokenizer(f"Document: {text} Relevant:", truncation=True, max_length=512, return_tensors="pt")
        found.append(model(**inputs, decoder_input_ids=torch.zeros(1, 1, dtype=int)).logits[0, 0, targets])
    return torch.stack(found).log_softmax(1).numpy()


@pytest.fixture(scope="module")
def marked():
    """Relevant documents say so in their text, which no query mentions."""
    frames = demo_frames(120, 60)
    good = frames["corpus"]["id"].gather_every(3)
    frames["corpus"] = frames["corpus"].with_columns(
        text=pl.when(pl.col("id").is_in(good.implode())).then(pl.lit("Excellent. ")).otherwise(pl.lit("Spam! "))
        + pl.col("text")
    )
    judged = frames["qrels"].select("qid", "split").unique().join(good.alias("doc").to_frame(), how="cross")
    return priorlab.collection_from_frames(**frames | {"qrels": judged.with_columns(grade=1)})


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", [pytest.param(T5, marks=pytest.mark.slow), "google/flan-t5-small"])
def test_qualt5_equals_plain_transformers(name, device):
    texts = TEXTS + ODD
    true, false = plain_log_probabilities(name, texts).T
    exact = QualT5(name, precision="fp32", device=device)
    np.testing.assert_allclose(exact.score_texts(texts), true - false, atol=1e-4)
    np.testing.assert_allclose([exact.score_texts([text])[0] for text in TEXTS], (true - false)[:6], atol=1e-4)
    as_released = QualT5(name, output="log-probability", precision="fp32", device=device)
    np.testing.assert_allclose(as_released.score_texts(TEXTS), true[:6], atol=1e-4)
    assert np.corrcoef(QualT5(name, precision="bf16", device=device).score_texts(texts), true - false)[0, 1] > 0.99


@pytest.mark.skipif(not has_exact_int8(), reason="the CPU has no VNNI or AMX")
def test_qualt5_in_int8_follows_float32(small):
    texts = TEXTS + small.corpus.texts(np.arange(20))
    exact, rough = (QualT5(T5, precision=precision, device="cpu") for precision in ("fp32", "int8"))
    errors = rough.score_texts(texts) - exact.score_texts(texts)
    assert 0 < np.abs(errors).mean() < 0.15
    assert rough.fingerprint != exact.fingerprint and np.isfinite(rough.score_texts(ODD)).all()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it limits an x86 CPU's instructions")
def test_int8_falls_back_where_its_sums_would_overflow():
    script = "from priorlab.priors import QualT5; assert not QualT5(precision='int8', device='cpu').is_int8"
    environment = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True)
    assert "runs in fp32" in done.stderr


def test_a_checkpoints_own_target_words(tmp_path):
    folder = tiny_t5(tmp_path, targets=["yes", "no"])
    yes, no = plain_log_probabilities(folder, TEXTS, ("yes", "no")).T
    np.testing.assert_allclose(QualT5(folder, precision="fp32").score_texts(TEXTS), yes - no, atol=1e-4)


def test_an_untied_output_head_survives_saving(tmp_path):
    prior = QualT5("google/flan-t5-small", precision="fp32")
    prior.save(tmp_path / "prior")
    true, false = plain_log_probabilities(tmp_path / "prior", TEXTS).T
    np.testing.assert_allclose(prior.score_texts(TEXTS), true - false, atol=1e-4)


@pytest.mark.parametrize(("tune", "configs"), [("full", ["qualt5"]), ("lora", ["qualt5", "residual"])])
def test_qualt5_trains_and_loads_in_plain_transformers(train, marked, tmp_path, tune, configs):
    quality = {"model": tiny_t5(tmp_path / "t5"), "tune": tune, "learning_rate": 0.01, "precision": "fp32"}
    training = {"epochs": 4, "decay": 1, "batch_size": 2, "sample": 8}
    settings = {
        "likelihood": {"mined": 20},
        "priors": {"quality": quality},
        "stages": {"retrieve": {"keep_later": True}},
    }
    run = train(marked, config=configs, training=training, **settings)
    texts = ["Excellent. violin repair tips", "Spam! violin repair tips"]
    true, false = plain_log_probabilities(run.folder / "priors/quality", texts).T
    np.testing.assert_allclose(run.priors["quality"].score_texts(texts), true - false, atol=1e-4)
    assert true[0] > true[1] and run.weights["quality"] > 0.3


def ready_to_train(model, collection, **settings):
    prior = QualT5(model, tune="full", precision="fp32", **settings)
    prior.bind(collection.evidence)
    prior.prepare(np.arange(len(collection.corpus)), priorlab.Context.single())
    return prior.train()


@pytest.mark.parametrize("settings", [{}, {"batch_tokens": 100, "gradient_checkpointing": True}, {"room": 1}])
def test_packed_training_has_the_gradient_of_plain_transformers(tmp_path, settings):
    texts, folder, room = [*TEXTS, "", "a", "b c"], tiny_t5(tmp_path), settings.get("room")
    prior = ready_to_train(folder, of_texts(texts), **({} if room else settings))
    if room:

        def fill(_, arguments, keywords):
            if len(keywords["inputs_embeds"]) > room:
                raise torch.OutOfMemoryError

        prior.t5.encoder.register_forward_pre_hook(fill, with_kwargs=True)
    prior(torch.arange(len(texts))).square().sum().backward()
    plain = T5ForConditionalGeneration.from_pretrained(folder)
    for text in texts:
        inputs = prior.tokenizer(f"Document: {text} Relevant:", return_tensors="pt")
        true, false = plain(**inputs, decoder_input_ids=torch.zeros(1, 1, dtype=int)).logits[0, 0, prior.targets]
        (true - false).square().backward()
    for ours, theirs in zip(prior.t5.parameters(), plain.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    ("of_prior", "settings", "expected"),
    [
        ("bf16", {}, torch.bfloat16),
        ("bf16", {"trainer": {"precision": "32-true"}}, None),
        ("fp32", {"trainer": {"precision": "bf16-mixed"}}, torch.bfloat16),
        ("fp32", {"training": {"precision": "bf16", "accumulate_grad_batches": 2}}, torch.bfloat16),
    ],
)
def test_the_precision_of_training_reaches_qualt5(train, marked, tmp_path, monkeypatch, of_prior, settings, expected):
    seen, decoded = [], packed_t5._decoded

    def watched(*arguments):
        seen.append(torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else None)
        return decoded(*arguments)

    monkeypatch.setattr(packed_t5, "_decoded", watched)
    prior = QualT5(tiny_t5(tmp_path), tune="lora", precision=of_prior, device="cpu", max_tokens=32)
    steps = {"sample": 2, "batch_size": 2, "steps": 2, "validation_depth": 2, **settings.get("training", {})}
    train(marked, priors={"quality": prior}, stages={"retrieve": {"depth": 5}}, **settings | {"training": steps})
    assert set(seen) == {expected} and len(seen) % (2 * steps.get("accumulate_grad_batches", 1)) == 0


def test_an_embedding_prior_learns_and_transfers(train, marked, small):
    run = train(marked, priors=["embedding"])
    means = run.evaluate().means
    assert means["posterior"]["nDCG@10"] > means["likelihood"]["nDCG@10"] + 0.3
    assert np.isfinite(run.priors["embedding"].score_texts(ODD)).all()
    moved = train(small, from_run=run.folder)
    assert torch.equal(moved.priors["embedding"].weights, run.priors["embedding"].weights)
    assert moved.weights["embedding"] < run.weights["embedding"] / 3


def test_a_teacher_stands_in_for_judgments(train):
    topics = ["violin", "kayak", "chess", "pottery", "espresso", "telescope", "camera", "bicycle", "garden", "bread"]
    forms = ["A {} is best understood as follows: it is defined by its purpose and its use.", "{0} {0} buy cheap login"]
    corpus = [{"id": f"{topic}{n}", "text": form.format(topic)} for topic in topics for n, form in enumerate(forms)]
    queries = [
        {"id": f"{t}{n}", "text": f.format(t)}
        for t in topics
        for n, f in enumerate(["what is a {}", "define {}", "{} meaning"])
    ]
    prior = {"embedding": {"model": CROSS_ENCODER}}
    run = train(priorlab.collection_from_frames(corpus, queries), config="teacher", priors=prior)
    assert run.adjusted({"embedding": 0}).search("violin")["doc"].to_list() == ["violin1", "violin0"]
    assert run.search("violin")["doc"].to_list() == ["violin0", "violin1"]


@pytest.mark.parametrize("kind", ["qualt5", "embedding"])
def test_a_neural_student_follows_its_teacher_and_outlives_it(train, marked, small, tmp_path, kind):
    if kind == "qualt5":
        QualT5(tiny_t5(tmp_path / "t5"), precision="fp32").save(tmp_path / "teacher")
    else:
        train(marked, priors=["embedding"]).priors["embedding"].save(tmp_path / "teacher")
    settings = {"teacher": {"type": "saved", "path": tmp_path / "teacher"}, "epochs": 40}
    run = train(marked, priors={"neural_student": settings})
    texts = [f"{('Excellent.', 'Spam!')[row % 2]} {text}" for row, text in enumerate(small.corpus.texts(np.arange(60)))]
    taught = priorlab.load_prior(tmp_path / "teacher").score_texts(texts)
    shutil.rmtree(tmp_path / "teacher")
    student = priorlab.load(run.folder).priors["neural_student"]
    assert np.corrcoef(student.score_texts(texts), taught)[0, 1] > 0.6
    assert abs(student.score_texts(texts).mean() - taught.mean()) < taught.std()
    np.testing.assert_allclose(student.score_texts(ODD + texts)[len(ODD) :], student.score_texts(texts), atol=1e-4)
    assert np.isfinite(student.score_texts([*ODD, "\ud800"])).all() and not len(student.score_texts([]))


def test_a_student_follows_its_teacher_on_new_text(train, small, demo, tmp_path):
    teacher = {"type": "qualt5", "model": tiny_t5(tmp_path), "precision": "fp32"}
    student = train(demo, priors={"student": {"teacher": teacher, "bits": 14}}).priors["student"]
    texts = small.corpus.texts(np.arange(200))
    taught = QualT5(teacher["model"], precision="fp32").score_texts(texts)
    assert spearmanr(student.score_texts(texts), taught).statistic > 0.7
    assert np.array_equal(student.score_texts(ODD + texts)[len(ODD) :], student.score_texts(texts))
    assert np.isfinite(student.score_texts(ODD)).all()
