"""Two pretended GPUs. CPU tensors carry a GPU's number, and CUDA's rules on devices are enforced on them."""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

MAY_MIX = ("copy_", "__set__", "_has_compatible_shallow_copy_type", "_parse_to", "backward", "is_floating_point")


def number_of(tensor):
    return getattr(tensor.untyped_storage(), "gpu", None) if tensor.layout == torch.strided else None


def placed(result, number):
    for tensor in tree_leaves(result):
        if isinstance(tensor, torch.Tensor) and tensor.layout == torch.strided and number is not None:
            tensor.untyped_storage().gpu = number
    return result


class PretendedGpus(TorchFunctionMode):
    current = 0

    def patch(self, monkeypatch):
        answers = {"is_available": True, "device_count": 2, "get_device_capability": (7, 0), "get_rng_state_all": []}
        answers |= {"is_bf16_supported": True, "is_current_stream_capturing": False}
        for name, answer in (answers | dict.fromkeys(("empty_cache", "set_rng_state_all", "synchronize"))).items():
            monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
        monkeypatch.setattr(torch.cuda, "current_device", lambda: self.current)
        monkeypatch.setattr(torch.cuda, "set_device", lambda device: setattr(self, "current", self.index(device)))

    def index(self, device):
        device = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
        if device.type != "cuda":
            return None
        return self.current if device.index is None else device.index

    def moved(self, tensor, number, dtype=None):
        return placed(torch.Tensor.to(tensor, dtype or tensor.dtype, copy=number != number_of(tensor)), number)

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(function, "__name__", "")
        if name == "__get__":
            return self.attribute(function, args[0])
        if name == "pin_memory":
            return args[0]
        if name in ("cpu", "cuda"):
            return self.moved(args[0], None if name == "cpu" else self.index((*args[1:], None)[0] or "cuda"))
        if name == "to":
            like = next((own for own in args[1:] if isinstance(own, torch.Tensor)), None)
            kwargs.pop("copy", None)
            device, dtype, *_ = torch._C._nn._parse_to(*args[1:], **kwargs)
            if like is not None:
                return self.moved(args[0], number_of(like), dtype)
            return self.moved(args[0], number_of(args[0]) if device is None else self.index(device), dtype)
        tensors = [own for own in tree_leaves((args, kwargs)) if isinstance(own, torch.Tensor)]
        if name in ("numpy", "__array__") and number_of(args[0]) is not None:
            raise TypeError("can't convert a cuda tensor to numpy")
        if name != "_parse_to" and kwargs.get("device") is not None and str(kwargs["device"]) != "meta":
            number, kwargs["device"] = self.index(kwargs["device"]), "cpu"
            return self.moved(function(*args, **kwargs), number)
        if name in MAY_MIX or name.startswith("_foreach"):
            return placed(function(*args, **kwargs), number_of(tensors[0]) if name.startswith("_foreach") else None)
        if name in ("__getitem__", "__setitem__"):  # an index may be on the CPU
            indexes = [own for own in tree_leaves(args[1]) if isinstance(own, torch.Tensor) and number_of(own) is None]
            tensors = [own for own in tensors if not any(own is index for index in indexes)]
        numbers = {number_of(own) for own in tensors if own.dim() or number_of(own) is not None}
        if len(numbers) > 1:
            raise RuntimeError(f"{name} expected all tensors to be on one device, but found {numbers}")
        return placed(function(*args, **kwargs), next(iter(numbers), None))

    def attribute(self, getter, tensor):
        number, name = number_of(tensor), getattr(getter.__self__, "__name__", "")
        if number is None:
            return getter(tensor)
        answers = {"device": torch.device("cuda", number), "is_cuda": True, "is_cpu": False}
        return answers[name] if name in answers else placed(getter(tensor), number)
