"""A prior's weights: putting saved ones in place, freezing them and copying them."""

import copy
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from priorlab.core.context import Context
from priorlab.core.errors import PriorlabError
from priorlab.data.corpus import Corpus
from priorlab.priors.hooks import Pretrained
from priorlab.storage.migrations import ADDED_BUFFERS

WEIGHTS = "weights.safetensors"
_SAMPLE = 1024  # documents that `prepare` is shown when it is only wanted for its layers


class Stateful(nn.Module):
    """The part of a prior that makes, saves and loads its weights."""

    is_prepared = False  # if so, training starts from its weights as they are
    corpus: Corpus

    def prepare(self, rows: np.ndarray, context: Context) -> None:
        """Before training: size tables, make layers, choose knots. Each training document comes once.

        If it makes layers, a loaded prior is shown a small sample to make them again, and then takes its saved state.
        """

    def write_state(self, folder: Path) -> None:
        """Save the parameters and buffers. To save more, call this through `super()`, and write your own files."""
        state = {name: tensor.detach().cpu().clone().contiguous() for name, tensor in weights_of(self).items()}
        save_file(state, folder / WEIGHTS)

    def read_state(self, folder: Path) -> None:
        """Load what `write_state` saved. Call `super()` too. It may run several times, and before `prepare`."""
        restore(self, load_file(folder / WEIGHTS))


P = TypeVar("P", bound=Stateful)


@dataclass
class _Waiting:
    """Saved weights of layers that `prepare` makes, which it cannot do before there is a corpus."""

    weights: Mapping[str, Tensor]
    is_frozen: bool = False
    files: Mapping[str, bytes] = field(default_factory=dict)  # that its own `write_state` wrote


def restore(prior: Stateful, weights: Mapping[str, Tensor]) -> None:
    prior.is_prepared = True
    if weights.keys() <= prior.state_dict().keys():
        _load(prior, weights)
        return
    vars(prior)["_waiting"] = _Waiting(weights)
    if hasattr(prior, "corpus"):
        make_saved_layers(prior)


def read_from(prior: Stateful, folder: Path) -> None:
    """Its own `read_state`, in a way that outlasts the making of its layers."""
    was_bound = hasattr(prior, "corpus")
    prior.read_state(folder)
    if not _writes_files(prior):
        return
    if waiting := vars(prior).get("_waiting"):
        waiting.files = _files_in(folder)
    elif was_bound:  # so `prepare` may have run in the middle of that
        prior.read_state(folder)


def own_files(prior: Stateful) -> dict[str, bytes]:
    """What a user's own `write_state` saves beside the weights."""
    if not (_writes_files(prior) and prior.is_prepared):
        return {}
    with tempfile.TemporaryDirectory() as folder:
        prior.write_state(Path(folder))
        return _files_in(Path(folder))


def restore_with_files(prior: Stateful, weights: Mapping[str, Tensor], files: Mapping[str, bytes]) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        for path, content in files.items():
            if not (folder / path).resolve().is_relative_to(folder):
                raise PriorlabError(f"this checkpoint is damaged: '{path}' cannot name a prior's file")
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(content)
        save_file(
            {key: tensor.detach().cpu().clone().contiguous() for key, tensor in weights.items()}, folder / WEIGHTS
        )
        read_from(prior, folder)
    prior.is_prepared = True


def _writes_files(prior: Stateful) -> bool:
    return not type(prior).write_state.__module__.startswith("priorlab.")


def _files_in(folder: Path) -> dict[str, bytes]:
    paths = [path for path in folder.rglob("*") if path.is_file() and path != folder / WEIGHTS]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def make_saved_layers(prior: Stateful) -> None:
    """Give a bound prior the weights that are waiting for it, if any are."""
    waiting = vars(prior).pop("_waiting", None)
    if waiting is None:
        return
    count = len(prior.corpus)
    rows = np.arange(0, count, max(1, count // _SAMPLE))
    prior.prepare(rows, Context.single().repeated(len(rows)))
    try:
        _load(prior, waiting.weights)
    except RuntimeError as error:
        raise PriorlabError(f"the saved weights do not fit {type(prior).__name__}; has it changed? {error}") from None
    if waiting.files:  # which that call of `prepare` has overwritten
        restore_with_files(prior, waiting.weights, waiting.files)
    if waiting.is_frozen:
        freeze(prior)


def weights_of(prior: Stateful) -> Mapping[str, Tensor]:
    waiting = vars(prior).get("_waiting")
    return waiting.weights if waiting else prior.state_dict()


def freeze(prior: P) -> P:
    if waiting := vars(prior).get("_waiting"):
        waiting.is_frozen = True
    return prior.eval().requires_grad_(False)


def copy_of(prior: P) -> P:
    """With weights of its own. The data that it is bound to is not copied."""
    data = [vars(prior)[name] for name in ("evidence", "corpus") if name in vars(prior)]
    return copy.deepcopy(prior, {id(part): part for part in data})


def _load(prior: Stateful, weights: Mapping[str, Tensor]) -> None:
    """Tables take their saved sizes."""
    for name, tensor in prior.state_dict(keep_vars=True).items():
        if name in weights and (tensor.shape, tensor.dtype) != (weights[name].shape, weights[name].dtype):
            tensor.data = torch.empty_like(weights[name], device=tensor.device)
    for layer in prior.modules():
        if type(layer) is nn.Linear:
            layer.out_features, layer.in_features = layer.weight.shape
        elif isinstance(layer, nn.Embedding | nn.EmbeddingBag):
            layer.num_embeddings, layer.embedding_dim = layer.weight.shape
    current = prior.state_dict()
    unsaved = [key for key in current if key.endswith(ADDED_BUFFERS)]
    if isinstance(prior, Pretrained):
        unsaved += prior.pretrained_keys()
    prior.load_state_dict({key: current[key] for key in unsaved} | dict(weights))
