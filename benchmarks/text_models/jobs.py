"""Each job as priorlab does it, and as its peer does. Loading the model is part of every time but a training step's."""

from collections.abc import Callable
from dataclasses import dataclass

import lightning
import numpy as np
import sentence_transformers
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModel, AutoTokenizer, T5ForConditionalGeneration

import priorlab
from benchmarks.support import scratch
from priorlab.core.arrays import slices
from priorlab.likelihoods import CrossEncoder, Dense
from priorlab.priors import QualT5

ENCODER, RERANKER = "sentence-transformers/all-MiniLM-L6-v2", "cross-encoder/ms-marco-MiniLM-L6-v2"
QUERY = "how long does it take to boil an egg"
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
PEER_BATCHES = (8, 32) if DEVICE.type == "cpu" else (128, 256, 512, 1024)


@dataclass(frozen=True)
class Job:
    name: str
    passages: int
    flops: float  # of the encoder's products, on real tokens
    ours: Callable[[], object]
    peers: dict[str, Callable[[], object]]


def prompts(texts: list[str]) -> list[str]:
    return [f"Document: {text} Relevant:" for text in texts]


def collection_of(texts: list[str]):
    corpus = [{"id": f"{number:08}", "text": text} for number, text in enumerate(texts)]
    return priorlab.collection_from_frames(corpus, [{"id": "q", "text": QUERY}])


def encoder_flops(name: str, texts: list[str]) -> float:
    layers = AutoModel.from_pretrained(name).encoder.modules()
    weights = sum(layer.weight.numel() for layer in layers if isinstance(layer, torch.nn.Linear))
    tokens = AutoTokenizer.from_pretrained(name)(texts, truncation=True, max_length=512)["input_ids"]
    return 2.0 * weights * sum(map(len, tokens))


def scoring(name: str, texts: list[str], dtype: torch.dtype) -> Job:
    collection = collection_of(texts)

    def ours() -> None:
        with scratch() as folder:
            priorlab.score(name, collection, out=folder / "store")

    @torch.no_grad()
    def released() -> None:
        """Batches of 100 in corpus order, padded to the longest, under autocast, with a two-row output head."""
        model, tokenizer = T5ForConditionalGeneration.from_pretrained(name), AutoTokenizer.from_pretrained(name)
        targets = [tokenizer.encode(word)[0] for word in ("true", "false")]
        model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight[targets])
        model.to(DEVICE)
        for part in slices(len(texts), 100):
            batch = tokenizer(prompts(texts[part]), padding=True, truncation=True, max_length=512, return_tensors="pt")
            batch = batch.to(DEVICE)
            with _autocast(dtype):
                model(**batch, decoder_input_ids=batch["input_ids"][:, :1] * 0).logits[:, 0].float().cpu()

    return Job("score", len(texts), encoder_flops(name, prompts(texts)), ours, {"the released method": released})


def indexing(texts: list[str], dtype: torch.dtype) -> Job:
    collection = collection_of(texts)

    def ours() -> None:
        with scratch():
            dense = Dense(ENCODER)
            dense.bind(collection)
            dense.retrieve(collection.queries, 10)

    def peer(size: int) -> Callable[[], object]:
        return lambda: sentence_transformers.SentenceTransformer(ENCODER).to(dtype).encode(texts, batch_size=size)

    peers = {f"sentence-transformers, batches of {size}": peer(size) for size in PEER_BATCHES}
    return Job("dense index", len(texts), encoder_flops(ENCODER, texts), ours, peers)


def reranking(texts: list[str], dtype: torch.dtype) -> Job:
    collection, pairs = collection_of(texts), [(QUERY, text) for text in texts]

    def ours() -> None:
        with scratch():
            reranker = CrossEncoder(RERANKER)
            reranker.bind(collection)
            reranker.score(collection.queries, np.arange(len(texts))[None])

    def peer(size: int) -> Callable[[], object]:
        return lambda: sentence_transformers.CrossEncoder(RERANKER).to(dtype).predict(pairs, batch_size=size)

    peers = {f"sentence-transformers, batches of {size}": peer(size) for size in PEER_BATCHES}
    return Job("re-rank", len(texts), encoder_flops(RERANKER, [" ".join(pair) for pair in pairs]), ours, peers)


def training(name: str, texts: list[str], dtype: torch.dtype, step: int) -> Job:
    """LoRA's forward pass, backward pass and update, on `step` passages at a time, tokenising included."""
    lightning.seed_everything(0, verbose=False)
    prior, steps = QualT5(name, tune="lora"), slices(len(texts), step)
    prior.bind(collection_of(texts).evidence)
    prior.prepare(np.arange(len(texts)), priorlab.Context.single())
    prior.to(DEVICE).train()
    tokenizer, lora = AutoTokenizer.from_pretrained(name), LoraConfig(r=16, lora_alpha=32, target_modules="all-linear")
    plain = get_peft_model(T5ForConditionalGeneration.from_pretrained(name), lora).to(DEVICE).eval()

    def plain_logits(part: slice) -> torch.Tensor:
        batch = tokenizer(prompts(texts[part]), padding=True, truncation=True, max_length=512, return_tensors="pt")
        batch = batch.to(DEVICE)
        return plain(**batch, decoder_input_ids=batch["input_ids"][:, :1] * 0).logits[:, 0, prior.targets[0]]

    def loop(model: torch.nn.Module, logits_of: Callable[[slice], torch.Tensor]) -> Callable[[], object]:
        optimiser = torch.optim.Adam([weight for weight in model.parameters() if weight.requires_grad], fused=True)

        def run() -> float:
            for part in steps:
                with _autocast(dtype):
                    loss = torch.nn.functional.softplus(logits_of(part).float()).mean()
                loss.backward()
                optimiser.step()
                optimiser.zero_grad()
            return loss.item()

        return run

    ours = loop(prior, lambda part: prior(torch.arange(part.start, part.stop, device=DEVICE)))
    flops = 2 * encoder_flops(name, prompts(texts))  # the frozen weights need no gradient of their own
    return Job("LoRA steps", len(texts), flops, ours, {"a transformers loop": loop(plain, plain_logits)})


def _autocast(dtype: torch.dtype) -> torch.autocast:
    """Only where the hardware has the type: emulated, it would make a peer unfairly slow."""
    return torch.autocast(DEVICE.type, dtype, enabled=dtype != torch.float32)
