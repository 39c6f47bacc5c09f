"""Where a model runs, and in what precision."""

import os
import re
from typing import Any, Literal

import torch

from priorlab.core.console import log
from priorlab.core.errors import PriorlabError
from priorlab.inference.checkpoint import Checkpoint

Precision = Literal["auto", "fp32", "bf16", "fp16"]
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_OVERFLOWS_FLOAT16 = re.compile("t5|gemma|glm")  # families that were pretrained in bfloat16, with huge activations


def pick_device(name: str) -> torch.device:
    """A GPU always has its number, since Lightning changes which one is current."""
    if name in ("auto", "cuda") and torch.cuda.is_available():
        return torch.device("cuda", _gpu_of_this_process())
    if name == "auto":
        return torch.device("cpu")
    try:
        device = torch.device(name)
    except RuntimeError:
        raise PriorlabError(f"'{name}' is not a device; use auto, cpu, cuda or cuda:N") from None
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise PriorlabError(f"torch sees no device '{name}'; use device: cpu")
    return device


def _gpu_of_this_process() -> int:
    """Under DDP each process has its own, even before Lightning makes that the current one."""
    rank = os.environ.get("LOCAL_RANK")
    if rank is None and is_one_of_several_tasks():
        rank = os.environ.get("SLURM_LOCALID")
    return torch.cuda.current_device() if rank is None else int(rank) % torch.cuda.device_count()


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


def pick_dtype(precision: Precision, device: torch.device, checkpoint: Checkpoint) -> torch.dtype:
    """`auto` is bf16 only where the hardware has instructions for it; emulated, it is slower than fp32."""
    if precision != "auto":
        return DTYPES[precision]
    if device.type != "cuda":
        return torch.bfloat16 if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else torch.float32
    if torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.bfloat16
    return torch.float32 if _OVERFLOWS_FLOAT16.search(checkpoint.config.model_type) else torch.float16


def texts_per_window(device: torch.device) -> int:
    """They are sorted by length together, which takes some dozens of batches to do well."""
    return 1024 if device.type == "cpu" else 16_384


def is_one_of_several_tasks() -> bool:
    """Under `srun`. A batch script has the job's task count too, but is one process."""
    return "SLURM_STEP_ID" in os.environ and int(os.environ.get("SLURM_NTASKS", 1)) > 1
