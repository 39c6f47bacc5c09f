"""The collection that a command's configs and options name, for commands that train nothing."""

from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import Any

from priorlab.data.collection import Collection
from priorlab.data.ingest.load import open_source
from priorlab.data.source import Source
from priorlab.settings.config_files import Layer, located, merged, read_layer


def open_layers(configs: Sequence[str | Path], settings: dict[str, Any]) -> Collection:
    return open_source(source_of(configs, settings))


def source_of(configs: Sequence[str | Path], settings: dict[str, Any]) -> Source:
    """A config's keys about training are passed over."""
    layers = [read_layer(name) for name in configs]
    values = [{key: value for key, value in layer.values.items() if key in Source.model_fields} for layer in layers]
    with located([*layers, Layer(settings)]):
        return Source.parse(reduce(merged, [*values, settings]))
