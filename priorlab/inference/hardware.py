"""Where a model runs, and in what precision."""

import os
import re
from typing import Any, Literal

import torch

from priorlab.core.console import log
from priorlab.core.errors import PriorlabError

Precision = Literal["auto", "fp32", "bf16"]


def pick_device(name: str) -> torch.device:
    """A GPU always has its number, since Lightning changes which one is current."""
    if name in ("auto", "cuda") and torch.cuda.is_available():
        return torch.device("cuda", torch.cuda.current_device())
    if name == "auto":
        return torch.device("cpu")
    try:
        device = torch.device(name)
    except RuntimeError:
        raise PriorlabError(f"'{name}' is not a device; use auto, cpu, cuda or cuda:N") from None
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise PriorlabError(f"torch sees no device '{name}'; use device: cpu")
    return device


def for_this_machine(saved: Any) -> Any:
    """Saved settings, with each GPU that is not here changed to `auto`."""
    if not isinstance(saved, dict):
        return saved
    settings = {key: for_this_machine(value) for key, value in saved.items()}
    for key in ("device", "accelerator"):
        named = re.fullmatch(r"cuda(?::(\d+))?", str(settings.get(key)))
        if named and int(named[1] or 0) >= torch.cuda.device_count():
            log.info("This was trained on %s, which is not here; it runs on %s.", named[0], pick_device("auto"))
            settings[key] = "auto"
    return settings


def pick_dtype(precision: Precision, device: torch.device) -> torch.dtype:
    """`auto` is bf16 only where the hardware has instructions for it; emulated, it is slower than fp32."""
    if precision != "auto":
        return torch.bfloat16 if precision == "bf16" else torch.float32
    if device.type == "cuda":
        is_fast = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_fast = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if is_fast else torch.float32


def tokens_per_batch(device: torch.device) -> int:
    """A CPU is fastest while a batch's activations stay in its cache."""
    return 2048 if device.type == "cpu" else 32_768


def is_one_of_several_tasks() -> bool:
    """Under `srun`. A batch script has the job's task count too, but is one process."""
    return "SLURM_STEP_ID" in os.environ and int(os.environ.get("SLURM_NTASKS", 1)) > 1
