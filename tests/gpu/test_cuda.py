"""On a GPU, each part gives what it gives on the CPU. Without a real one, two are pretended. The models are tiny."""

import faiss
import lightning
import numpy as np
import polars as pl
import pytest
import tokenizers
import torch
import transformers

import priorlab
from priorlab import CandidateDataModule, PriorModule, WeightModule
from priorlab.fit.trainer import _hardware
from priorlab.likelihoods import CrossEncoder, Dense, Listwise, Splade
from priorlab.likelihoods.base import Boost
from priorlab.likelihoods.gpu_vectors import GpuVectors
from priorlab.likelihoods.vector_index import VectorIndex, write_vectors
from priorlab.priors import Embedding, QualT5
from priorlab.settings.sections import Training
from tests.gpu.pretend import PretendedGpus
from tests.support import brute_force, demo_frames, listed

IS_REAL = torch.cuda.is_available()
BERT = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 32, "num_labels": 1}
T5 = {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 1, "num_heads": 2, "decoder_start_token_id": 0}


@pytest.fixture(autouse=True)
def gpus(monkeypatch, tmp_path):
    monkeypatch.setenv("PRIORLAB_CACHE", str(tmp_path / "cache"))  # so that no other test's outputs are taken
    if IS_REAL:
        yield
        return
    with PretendedGpus() as pretended:
        pretended.patch(monkeypatch)
        yield


def test_devices_do_not_mix():
    with pytest.raises(RuntimeError, match="device"):
        torch.ones(2, device="cuda") + torch.ones(2)
    with pytest.raises(TypeError, match="numpy"):
        torch.nn.Linear(2, 2).cuda()(torch.ones(2).cuda()).detach().numpy()


@pytest.fixture(scope="module")
def models(small, tmp_path_factory):
    folder, words = tmp_path_factory.mktemp("models"), tokenizers.Tokenizer(tokenizers.models.WordLevel(unk_token="?"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    trainer = tokenizers.trainers.WordLevelTrainer(special_tokens=["_", "?"])
    words.train_from_iterator([*small.corpus.texts(np.arange(len(small.corpus))), "true false"], trainer)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="_", model_max_length=512)
    tokenizer.chat_template = "{% for message in messages %}{{ message.content }} {% endfor %}"
    torch.manual_seed(0)
    bert = transformers.BertConfig(vocab_size=len(tokenizer), **BERT)
    for name, model in {
        "encoder": transformers.BertModel(bert),
        "classifier": transformers.BertForSequenceClassification(bert),
        "masked": transformers.BertForMaskedLM(bert),
        "chat": transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=len(tokenizer), **BERT)),
        "t5": transformers.T5ForConditionalGeneration(transformers.T5Config(vocab_size=len(tokenizer), **T5)),
    }.items():
        model.save_pretrained(folder / name)
        tokenizer.save_pretrained(folder / name)
    return folder


def trainer(accelerator, **options):
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    last = [torch.cuda.device_count() - 1]  # which Lightning makes the current one
    return lightning.Trainer(accelerator=accelerator, devices=last if accelerator == "cuda" else 1, **quiet, **options)


@pytest.mark.parametrize(("kind", "name"), [(Dense, "encoder"), (CrossEncoder, "classifier"), (Splade, "masked")])
@pytest.mark.parametrize(("precision", "error"), [("fp32", 1e-3), ("auto", 0.05)])
def test_a_likelihood_scores_as_on_the_cpu(small, models, kind, name, precision, error):
    found = []
    for settings in ({"device": "cpu", "precision": "fp32"}, {"precision": precision}):
        likelihood = kind(str(models / name), **settings)
        likelihood.bind(small)
        found.append(likelihood.score(small.queries[np.arange(3)], np.tile(np.arange(20), (3, 1))))
    assert likelihood.device == torch.device("cuda", 0)
    np.testing.assert_allclose(*found, rtol=error, atol=error)


@pytest.mark.parametrize("batch_size", [None, 16], ids=["solver", "adam"])
def test_both_modules_fit_the_tabular_priors_as_on_the_cpu(small, tmp_path, batch_size):
    figures = []
    for accelerator in ("cpu", "cuda"):
        data = CandidateDataModule(small, batch_size=batch_size)
        module = PriorModule(["offset", "freshness", "trust", "length", "fields"])
        trainer(accelerator, max_epochs=4).fit(module, data)
        weights, fitter = WeightModule(module.priors), trainer(accelerator, max_epochs=1)
        fitter.fit(weights, data)
        figures.append(fitter.test(weights, data)[0]["test/nDCG@10"])
        saved = weights.save_run(tmp_path / accelerator).evaluate().means["posterior"]["nDCG@10"]
        assert saved == pytest.approx(figures[-1], abs=1e-3)
    assert figures[1] == pytest.approx(figures[0], abs=0.02)


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "16-mixed"])
@pytest.mark.parametrize("tune", ["lora", "full"])
def test_qualt5_learns_with_workers_and_its_run_scores_alike_on_the_cpu(small, models, tmp_path, tune, precision):
    if precision == "16-mixed" and not IS_REAL:
        pytest.skip("scaling gradients needs a real GPU")
    prior = QualT5(str(models / "t5"), tune=tune, max_tokens=64, learning_rate=0.01, precision="fp32")
    steps = {"sample": 4, "batch_size": 8, "steps": 8, "steps_per_epoch": 4, "warmup_steps": 2}
    settings = {"training": steps, "trainer": {"precision": precision}, "stages": {"fuse": {"gamma": 1}}}
    run = priorlab.train(data=small, priors={"quality": prior}, out=tmp_path / "run", **settings)
    texts = small.corpus.texts(np.arange(30))
    on_gpu = run.priors["quality"].score_texts(texts)
    on_cpu = QualT5(str(tmp_path / "run/priors/quality"), max_tokens=64, device="cpu", precision="fp32")
    np.testing.assert_allclose(on_gpu, on_cpu.score_texts(texts), atol=1e-3)
    assert not np.allclose(on_gpu, prior.score_texts(texts), atol=1e-3)


def test_a_head_and_a_student_train(small, models, tmp_path):
    head = Embedding(str(models / "encoder"), max_tokens=64)
    first = priorlab.train(data=small, priors={"words": head}, training={"epochs": 2}, out=tmp_path / "head")
    teacher = {"type": "saved", "path": str(tmp_path / "head/priors/words")}
    student = {"type": "neural_student", "teacher": teacher, "epochs": 30}
    second = priorlab.train(data=small, priors={"words": student}, out=tmp_path / "student")
    texts = small.corpus.texts(np.arange(300))
    assert np.corrcoef([run.priors["words"].score_texts(texts) for run in (first, second)])[0, 1] > 0.3


def test_a_likelihood_stays_with_its_model_when_lightning_takes_another_gpu(small, models):
    data = CandidateDataModule(small, likelihood=Dense(str(models / "encoder")))
    module = PriorModule(["length"])
    trainer("cuda", max_epochs=1).fit(module, data)
    weights, fitter = WeightModule(module.priors), trainer("cuda", max_epochs=1)
    fitter.fit(weights, data)
    assert 0 <= fitter.test(weights, data)[0]["test/nDCG@10"] <= 1


def test_a_listwise_reranker_orders_as_on_the_cpu(small, models):
    found = []
    for device in ("cpu", "cuda"):
        likelihood = Listwise(str(models / "chat"), device=device, precision="fp32", window=4, stride=2)
        likelihood.bind(small)
        found.append(likelihood.score(small.queries[np.arange(1)], np.arange(4)[None]))
    np.testing.assert_allclose(*found)


@pytest.mark.parametrize("seed", range(3))
def test_exact_search_stays_on_the_gpu_and_equals_brute_force(tmp_path, monkeypatch, seed):
    random, uploads, upload = np.random.default_rng(seed), [], GpuVectors.__init__
    monkeypatch.setattr(GpuVectors, "__init__", lambda *arguments: uploads.append(1) or upload(*arguments))
    vectors, queries = random.integers(-1, 2, (300, 3)), random.integers(-1, 2, (20, 3)).astype("f4")
    dates, times = np.arange(300.0), random.integers(300, size=20) * 1.0
    write_vectors(tmp_path, [vectors])
    index = VectorIndex(tmp_path, dates, torch.device("cuda", 0))
    for boost in (None, Boost(np.where(random.random(300) < 0.2, -np.inf, random.integers(-3, 1, 300)))):
        totals = np.where(dates < times[:, None], queries @ vectors.T + (boost.values if boost else 0), -np.inf)
        assert listed(index.search(queries, times, 10, boost)) == brute_force(totals, 10)
    assert len(uploads) == 1


@pytest.mark.skipif(not IS_REAL, reason="FAISS needs a real GPU")
def test_faiss_and_torch_share_a_cuda_and_an_approximate_index_is_searched_on_the_gpu(tmp_path):
    if not faiss.get_num_gpus():
        pytest.skip("this is faiss-cpu; `make test-gpu` installs faiss-gpu")
    assert torch.version.cuda.startswith("12.")
    vectors = np.random.default_rng(0).normal(size=(2000, 8)).astype("f4")
    write_vectors(tmp_path, [vectors])
    index = VectorIndex(tmp_path, np.zeros(2000), torch.device("cuda", 0))
    index.write_approximate(tmp_path / "index", "IVF32,Flat")
    index.open_approximate(tmp_path / "index", "nprobe=32")
    assert index._approximate_on_gpu is not None
    assert listed(index.search(vectors[:3], np.ones(3), 10, None)) == brute_force(vectors[:3] @ vectors.T, 10)


def test_a_gpu_without_bfloat16_takes_float16_where_the_model_bears_it(models, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)
    assert Listwise(str(models / "chat")).dtype == CrossEncoder(str(models / "classifier")).dtype == torch.float16
    assert QualT5(str(models / "t5")).dtype == torch.float32


def test_each_process_of_ddp_takes_its_own_gpu_and_a_backend_for_both_devices(models, monkeypatch):
    last = torch.cuda.device_count() - 1
    monkeypatch.setenv("LOCAL_RANK", str(last))
    assert Dense(str(models / "encoder")).device == torch.device("cuda", last)
    assert _hardware(Training(devices=2), {})["strategy"].process_group_backend == "cpu:gloo,cuda:nccl"


def test_the_other_priors_train(models, tmp_path):
    frames = demo_frames()
    users = pl.Series([f"u{number % 5}" for number in range(len(frames["queries"]))])
    liked = frames["corpus"].head(len(users)).select(doc="id", time="date", user=users)
    data = priorlab.collection_from_frames(
        **frames | {"queries": frames["queries"].with_columns(user=users)}, interactions=liked
    )
    priors = {name: {} for name in ("affinity", "intent", "redundancy")}
    priors["kind"] = {"type": "field", "column": "source", "kind": "category"}
    priors["new"] = {"type": "group", "younger_than_days": 90}
    weights = [
        priorlab.train(data=data, priors=priors, training={"accelerator": own}, out=tmp_path / own).weights
        for own in ("cpu", "cuda")
    ]
    assert weights[1] == pytest.approx(weights[0], abs=0.05) and any(weights[0].values())
