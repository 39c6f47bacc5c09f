"""Training inside a SLURM job. If `srun` starts a one-process fit several times, one task trains and the rest wait."""

import os
from pathlib import Path

from priorlab.inference.hardware import is_one_of_several_tasks
from priorlab.settings.config import Config
from priorlab.storage.atomic import write_own_files
from priorlab.storage.digest import digest

_MARK = Path(".slurm-step")


def written_by_sibling(out: Path, config: Config) -> bool:
    """Whether another task of this `srun`, given the same settings, has written the run."""
    return is_one_of_several_tasks() and (out / _MARK).is_file() and (out / _MARK).read_bytes() == _step(config)


def mark_written(out: Path, config: Config) -> None:
    if is_one_of_several_tasks():
        write_own_files(out, {_MARK: _step(config)})


def _step(config: Config) -> bytes:
    return digest(os.environ.get("SLURM_JOB_ID"), os.environ["SLURM_STEP_ID"], config.model_dump(mode="json")).encode()
