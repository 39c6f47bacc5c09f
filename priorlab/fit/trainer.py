"""A Lightning Trainer that writes nothing unasked, prints nothing, and pickles nothing."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from lightning import Trainer
from lightning.pytorch.plugins import CheckpointIO
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from priorlab.core.errors import PriorlabError
from priorlab.storage.atomic import atomic_file


class SafetensorsCheckpoints(CheckpointIO):
    """Tensors as safetensors, and the structure around them as JSON in that file's header."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        tensors: dict[str, torch.Tensor] = {}

        def packed(value: Any) -> Any:
            if isinstance(value, torch.Tensor):
                tensors[name := str(len(tensors))] = value.detach().cpu().clone().contiguous()
                return {"tensor": name}
            if isinstance(value, dict):
                return {"items": [[key, packed(item)] for key, item in value.items()]}
            return [packed(item) for item in value] if isinstance(value, list | tuple) else value

        header = {"version": "1", "structure": json.dumps(packed(checkpoint))}
        with atomic_file(Path(path)) as draft:
            save_file(tensors, draft, header)

    def load_checkpoint(self, path: Any, map_location: Any = None, weights_only: bool | None = None) -> dict[str, Any]:
        def unpacked(value: Any) -> Any:
            if isinstance(value, dict):
                return (
                    file.get_tensor(value["tensor"])
                    if "tensor" in value
                    else {k: unpacked(v) for k, v in value["items"]}
                )
            return [unpacked(item) for item in value] if isinstance(value, list) else value

        try:
            with safe_open(path, "pt") as file:
                return unpacked(json.loads(file.metadata()["structure"]))
        except SafetensorError as error:
            raise PriorlabError(f"{path} is damaged ({error}); delete it to train those priors again") from None

    def remove_checkpoint(self, path: Any) -> None:
        Path(path).unlink(missing_ok=True)


@contextmanager
def quiet_trainer(**options: Any) -> Iterator[Trainer]:
    loggers = [logging.getLogger(name) for name in ("lightning.pytorch", "lightning.fabric")]
    levels = [logger.level for logger in loggers]
    try:
        for logger in loggers:
            logger.setLevel(logging.ERROR)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            yield Trainer(
                logger=False,
                enable_checkpointing="callbacks" in options,
                enable_model_summary=False,
                enable_progress_bar=False,
                num_sanity_val_steps=0,
                use_distributed_sampler=False,
                plugins=[SafetensorsCheckpoints()],
                **options,
            )
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
