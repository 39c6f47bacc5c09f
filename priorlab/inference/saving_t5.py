"""Saving a T5 so that transformers 4 reads it as version 5 does."""

import json
from pathlib import Path
from typing import Any


def save_t5(model: Any, tokenizer: Any, folder: Path) -> None:
    """Version 5 always writes `tie_word_embeddings: true`.

    To version 4 that means that the head is the embedding table and its input is scaled, which in T5 1.1 is not so.
    """
    is_original = model.config.scale_decoder_outputs
    weights = model.state_dict()
    if not is_original:
        weights["lm_head.weight"] = weights["lm_head.weight"].clone()  # or a shared one would be left out
    model.save_pretrained(folder, state_dict=weights)
    tokenizer.save_pretrained(folder)

    config = json.loads((folder / "config.json").read_bytes())
    (folder / "config.json").write_text(json.dumps(config | {"tie_word_embeddings": is_original}, indent=2))
    settings = json.loads((folder / "tokenizer_config.json").read_bytes())
    if isinstance(settings.get("extra_special_tokens"), list):  # version 4 takes a list only under its older name
        settings["additional_special_tokens"] = settings.pop("extra_special_tokens")
    (folder / "tokenizer_config.json").write_text(json.dumps(settings, indent=2))
