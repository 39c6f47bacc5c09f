"""QualT5's speed against ONNX Runtime and OpenVINO, each given batches that are sorted by length."""

import argparse
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from transformers import AutoTokenizer, T5ForConditionalGeneration

import priorlab
from benchmarks.support import collections, fastest, report, scratch
from priorlab.inference.batching import by_length
from priorlab.priors.text.qualt5 import QualT5

Run = Callable[[dict[str, np.ndarray]], np.ndarray]
TOKENS_PER_BATCH = 1024


class Scorer(torch.nn.Module):
    """The encoder, one decoder step, and two rows of the output head."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.t5 = T5ForConditionalGeneration.from_pretrained(name, attn_implementation="eager")
        targets = [AutoTokenizer.from_pretrained(name).encode(word)[0] for word in ("true", "false")]
        self.t5.lm_head.weight = torch.nn.Parameter(self.t5.lm_head.weight[targets])

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        hidden = (1.0 - attention_mask[:, None, None, :]) * -1e9
        states = self.t5.encoder(input_ids=input_ids, attention_mask=hidden)
        step = {"decoder_input_ids": input_ids[:, :1] * 0, "decoder_attention_mask": hidden[..., :1] * 0}
        logits = self.t5(encoder_outputs=states, attention_mask=hidden, use_cache=False, **step).logits[:, 0]
        return logits[:, 0] - logits[:, 1]


def runtimes(name: str, folder: Path) -> dict[str, Run]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    sys.modules["openvino_telemetry"] = None  # so that OpenVINO takes its stub, which sends nothing
    import onnxruntime
    import openvino
    from onnxruntime.quantization import quantize_dynamic

    onnxruntime.disable_telemetry_events()
    names, example = ["input_ids", "attention_mask"], torch.ones((2, 9), dtype=torch.int64)
    axes = {own: {0: "batch", 1: "tokens"} for own in names}
    files = {"float32": folder / "float32.onnx", "int8": folder / "int8.onnx"}
    torch.onnx.export(
        Scorer(name).eval(), (example, example), files["float32"], input_names=names, dynamic_axes=axes, dynamo=False
    )
    quantize_dynamic(files["float32"], files["int8"], ["MatMul"], per_channel=True, reduce_range=True)
    found: dict[str, Run] = {}
    for precision, file in files.items():
        session, compiled = onnxruntime.InferenceSession(file), openvino.Core().compile_model(file, "CPU")
        found[f"ONNX Runtime, {precision}"] = lambda batch, session=session: session.run(None, batch)[0]
        found[f"OpenVINO, {precision}"] = lambda batch, compiled=compiled: compiled(batch)[0]
    return found


def scores_by(run: Run, tokenizer: AutoTokenizer, texts: list[str]) -> np.ndarray:
    ids = tokenizer([f"Document: {text} Relevant:" for text in texts], truncation=True, max_length=512)["input_ids"]
    scores = np.empty(len(texts))
    for places in by_length(np.array([len(own) for own in ids]), TOKENS_PER_BATCH):
        scores[places] = run(dict(tokenizer.pad({"input_ids": [ids[own] for own in places]}, return_tensors="np")))
    return scores


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--passages", type=int, default=150)
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    corpus = priorlab.load_collection(collections() / "trec-dl").corpus
    texts = corpus.texts(corpus.file_order[:: len(corpus) // options.passages][: options.passages])
    works = {"priorlab, float32": partial(QualT5(options.model, precision="fp32", device="cpu").score_texts, texts)}
    if (int8 := QualT5(options.model, precision="int8", device="cpu")).is_int8:
        works["priorlab, int8"] = partial(int8.score_texts, texts)
    with scratch() as folder:
        tokenizer = AutoTokenizer.from_pretrained(options.model)
        works |= {
            name: partial(scores_by, run, tokenizer, texts) for name, run in runtimes(options.model, folder).items()
        }
        scores, seconds = {name: work() for name, work in works.items()}, fastest(works, options.rounds)
    rows = [
        {
            "scorer": name,
            "passages a second": len(texts) / own,
            "over priorlab's float32": seconds["priorlab, float32"] / own,
            "correlation with it": float(np.corrcoef(scores[name], scores["priorlab, float32"])[0, 1]),
        }
        for name, own in seconds.items()
    ]
    report(options.model, rows)
