"""The folder in which a run is made. It holds checkpoints, from which the same command resumes."""

import inspect
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from priorlab.build.experiment import Experiment, open_priors
from priorlab.build.file_paths import map_files
from priorlab.core.component import built_in_name
from priorlab.core.console import log
from priorlab.core.errors import PriorlabError
from priorlab.fit.trainer import Additions
from priorlab.priors.base import is_saved
from priorlab.storage.atomic import publish, unfinished
from priorlab.storage.digest import digest, file_digest, tree_digest

_CHECKPOINTS = "checkpoints"


@dataclass(frozen=True)
class Draft:
    out: Path
    key: str  # of all that the priors' training depends on

    @classmethod
    def of(cls, experiment: Experiment, additions: Additions, out: Path) -> "Draft":
        config = experiment.config
        settings = config.model_dump(mode="json", include={"likelihood", "priors", "labels", "training", "seed"})
        with_files = map_files(settings, ("run_file", "stored", "saved"), _with_content)
        built = open_priors(
            {n: spec for n, spec in config.priors.items() if not is_saved(spec)}, experiment.instances, 0
        )
        own_code = [type(prior) for prior in built.values() if not built_in_name(prior)]
        code = [_source_digest(named) for named in [*own_code, additions.loss]]
        weights = [prior.fingerprint for prior in experiment.instances.values()]
        queries = [partition.state() for partition in experiment.partitions]
        retrieve = experiment.pipeline.retrieve.spec()
        return cls(
            out, digest(with_files, code, weights, additions.record(), retrieve, experiment.source.fingerprint, queries)
        )

    @property
    def folder(self) -> Path:
        return unfinished(self.out)

    @property
    def work(self) -> Path:
        return self.folder / _CHECKPOINTS / self.key

    def open(self, overwrite: bool) -> None:
        if self.work.is_dir():
            log.info("Resuming %s.", self.folder)
            return
        if self.folder.exists() and any(self.folder.iterdir()):
            if not (self.folder / _CHECKPOINTS).is_dir():
                raise PriorlabError(f"{self.folder} is in the way; move it, or choose another --out")
            if self._holds_weights and not overwrite:
                raise PriorlabError(
                    f"{self.folder} holds unfinished training with other settings; pass --overwrite to discard it"
                )
            shutil.rmtree(self.folder)
        self.work.mkdir(parents=True)

    def discard_if_empty(self) -> None:
        """After a failure that leaves nothing to resume from."""
        if not self._holds_weights:
            shutil.rmtree(self.folder, ignore_errors=True)

    def publish(self) -> None:
        publish(self.folder, self.out)
        shutil.rmtree(self.out / _CHECKPOINTS, ignore_errors=True)

    @property
    def _holds_weights(self) -> bool:
        return any(self.folder.rglob("*.safetensors"))


def _with_content(spec: dict[str, Any]) -> list[Any]:
    return [spec, tree_digest(Path(spec["path"]))]


def _source_digest(named: Any) -> str | None:
    """Of the file that defines a class or a function, if one does."""
    path = getattr(inspect.getmodule(named), "__file__", None)
    return file_digest(Path(path)) if path and Path(path).is_file() else None
