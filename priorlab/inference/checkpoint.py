"""Pretrained models, by hub name or folder. Whatever is wrong with one becomes one clear error."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import huggingface_hub

from priorlab.core.errors import PriorlabError, some
from priorlab.storage.digest import tree_digest


class Checkpoint:
    def __init__(self, model: str, revision: str | None = None, trust_remote_code: bool = False) -> None:
        self.is_folder = Path(model).expanduser().is_dir()
        self.name = str(Path(model).expanduser().resolve()) if self.is_folder else model
        self.trust_remote_code = trust_remote_code
        self._asked_revision = revision

    @cached_property
    def revision(self) -> str | None:
        """The hub's commit; None for a folder."""
        if self.is_folder:
            if not (Path(self.name) / "config.json").is_file() and not self.base:
                raise PriorlabError(f"{self.name} has no config.json; give a folder written by save_pretrained")
            return None
        try:
            config = huggingface_hub.hf_hub_download(self.name, "config.json", revision=self._asked_revision)
        except Exception as error:  # the hub's client raises its HTTP library's errors as well as its own
            raise PriorlabError(
                f"'{self.name}' is not a folder, and could not be downloaded ({_first_line(error)}). Check the "
                "name, run `hf auth login` if it is gated, or download it elsewhere and give its folder"
            ) from None
        return Path(config).parent.name

    @cached_property
    def fingerprint(self) -> Any:
        return [self.name, self.revision] if self.revision else self._folder_fingerprint

    @property
    def _folder_fingerprint(self) -> Any:
        files = tree_digest(Path(self.name))
        return [files, self.base.fingerprint] if self.base else files

    @property
    def pins(self) -> dict[str, Any]:
        return {"model": self.name, "revision": self.revision}

    def text_file(self, name: str) -> str:
        """The content of one of its files; empty if it has no such file."""
        path = Path(self.name, name)
        if not self.is_folder:
            try:
                path = Path(huggingface_hub.hf_hub_download(self.name, name, revision=self.revision))
            except huggingface_hub.errors.EntryNotFoundError:
                return ""
        return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""

    def json_file(self, name: str) -> Any:
        return json.loads(self.text_file(name) or "null")

    @cached_property
    def base(self) -> "Checkpoint | None":
        """Of a folder that holds only a LoRA adapter: the model that it adapts."""
        if (
            not self.is_folder
            or self.json_file("config.json")
            or not (adapter := self.json_file("adapter_config.json"))
        ):
            return None
        return Checkpoint(adapter["base_model_name_or_path"], adapter.get("revision"), self.trust_remote_code)

    @property
    def options(self) -> dict[str, Any]:
        return {"revision": self.revision, "trust_remote_code": self.trust_remote_code}

    @cached_property
    def config(self) -> Any:
        from transformers import AutoConfig

        if self.base:
            return self.base.config
        with self.loading():
            config = AutoConfig.from_pretrained(self.name, **self.options)
        if getattr(config, "auto_map", None) and not self.trust_remote_code:
            raise self._needs_code()
        return config

    def tokenizer(self) -> Any:
        from transformers import AutoTokenizer

        if self.base and not self.json_file("tokenizer_config.json"):
            return self.base.tokenizer()
        with self.loading():
            tokenizer = AutoTokenizer.from_pretrained(self.name, **self.options)
        # Without its files, transformers builds a tokenizer that knows only the special tokens.
        if len(tokenizer) <= len(tokenizer.all_special_tokens) + 4:
            raise PriorlabError(f"{self.name} has no tokenizer files; save its tokenizer beside the weights")
        return tokenizer

    def max_tokens(self, tokenizer: Any, wanted: int) -> int:
        return min(wanted, tokenizer.model_max_length, getattr(self.config, "max_position_embeddings", wanted))

    def require_kind(self, fits: bool, kind: str, example: str) -> None:
        if not fits:
            found = some(self.config.architectures or [self.config.model_type])
            raise PriorlabError(f"{self.name} is {found}, not {kind}; use a checkpoint such as {example}")

    def has_architecture(self, *endings: str) -> bool:
        return any(name.endswith(endings) for name in self.config.architectures or [])

    def load(self, auto_class: Any, unused: tuple[str, ...] = (), **options: Any) -> Any:
        """The frozen model. Only weights whose names hold a word of `unused` may be absent."""
        if self.base:
            from peft import PeftModel

            model = self.base.load(auto_class, unused, **options)
            with self.loading():
                return PeftModel.from_pretrained(model, self.name).merge_and_unload().eval().requires_grad_(False)
        with self.loading():
            model, report = auto_class.from_pretrained(self.name, output_loading_info=True, **self.options, **options)
        missing = sorted(key for key in report["missing_keys"] if not any(word in key for word in unused))
        if missing:
            raise PriorlabError(
                f"{self.name} lacks {len(missing)} of the weights of a {type(model).__name__} ({some(missing)}), "
                "which would be random; use a checkpoint that was trained and saved as that kind of model"
            )
        return model.eval().requires_grad_(False)

    @contextmanager
    def loading(self) -> Iterator[None]:
        with quiet_transformers():
            try:
                yield
            except PriorlabError:
                raise
            except Exception as error:  # transformers, safetensors and the hub each raise their own
                if "trust_remote_code" in str(error):
                    raise self._needs_code() from None
                raise PriorlabError(
                    f"cannot load {self.name} ({_first_line(error)}). "
                    "It must be a whole transformers checkpoint: config, weights and tokenizer"
                ) from None

    def _needs_code(self) -> PriorlabError:
        return PriorlabError(f"{self.name} runs code of its own. Read it, then set trust_remote_code: true")


@contextmanager
def quiet_transformers() -> Iterator[None]:
    from transformers.utils import logging

    level, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if had_bars:
            logging.enable_progress_bar()


def _first_line(error: Exception) -> str:
    lines = str(error).strip().splitlines()
    first = lines[0] if lines else type(error).__name__
    return first[:200]
