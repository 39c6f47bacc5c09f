"""The checkpoints that `train` resumes from, which hold no pickle."""

import json
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins import TorchCheckpointIO
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from priorlab.core.errors import PriorlabError
from priorlab.storage.atomic import atomic_file


class SafetensorsCheckpoints(TorchCheckpointIO):
    """A `.safetensors` path gets the tensors, and the structure around them as JSON in its header.

    Any other path is a user's callback's, and gets Lightning's own format.
    """

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        if Path(path).suffix != ".safetensors":
            super().save_checkpoint(checkpoint, path, storage_options)
            return
        tensors: dict[str, torch.Tensor] = {}
        structure = json.dumps(_packed(checkpoint, tensors), default=_refuse)
        with atomic_file(Path(path)) as draft:
            save_file(tensors, draft, {"version": "1", "structure": structure})

    def load_checkpoint(self, path: Any, map_location: Any = None, weights_only: bool | None = None) -> dict[str, Any]:
        if Path(path).suffix != ".safetensors":
            return super().load_checkpoint(path, weights_only=True)
        try:
            with safe_open(path, "pt") as file:
                return _unpacked(json.loads(file.metadata()["structure"]), file)
        except SafetensorError as error:
            raise PriorlabError(f"{path} is damaged ({error}); delete it to train those priors again") from None


def _packed(value: Any, tensors: dict[str, torch.Tensor]) -> Any:
    """As JSON. Each tensor goes into `tensors`, and leaves its name behind."""
    if isinstance(value, torch.Tensor):
        name = str(len(tensors))
        tensors[name] = value.detach().cpu().clone().contiguous()
        return {"tensor": name}
    if isinstance(value, dict):
        return {"items": [[key, _packed(item, tensors)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        return [_packed(item, tensors) for item in value]
    return value


def _unpacked(value: Any, file: Any) -> Any:
    if isinstance(value, list):
        return [_unpacked(item, file) for item in value]
    if not isinstance(value, dict):
        return value
    if "tensor" in value:
        return file.get_tensor(value["tensor"])
    return {key: _unpacked(item, file) for key, item in value["items"]}


def _refuse(value: Any) -> None:
    raise PriorlabError(f"a callback's state_dict may hold tensors and JSON values, but not {value!r:.80}")
