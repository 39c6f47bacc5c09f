"""The record of a job: a local log always, a user's Lightning loggers, and W&B through `WandbLogger`."""

from __future__ import annotations

import json
import logging
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from priorlab.core.console import log
from priorlab.core.table import Table
from priorlab.runs.folder import model_folder
from priorlab.settings.sections import Wandb
from priorlab.storage import ownership
from priorlab.storage.migrations import migrated_epochs

if TYPE_CHECKING:  # Lightning takes seconds to import, and most commands log to no logger
    from lightning.pytorch.loggers import Logger, WandbLogger

CURVES = "curves.jsonl"


class Tracker:
    """Every logger gets the figures. `wandb` gets tables too, and with `uploads_data` what quotes the user's data."""

    def __init__(
        self, folder: Path, loggers: Sequence[Logger], wandb: WandbLogger | None, uploads_data: bool = False
    ) -> None:
        self.folder, self.loggers, self.wandb, self.uploads_data = folder, loggers, wandb, uploads_data

    def epoch(self, fold: int, priors: list[str], figures: dict[str, float]) -> None:
        """`fold` is 0 for the model that is served."""
        names, folder = "+".join(priors), model_folder(self.folder, fold)
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / CURVES).open("a", encoding="utf-8") as file:
            file.write(json.dumps({"heads": names, **figures}) + "\n")
        label = f"fold {fold}/{names}" if fold else names
        log.debug("%s: %s", label, figures)
        if self.wandb:
            self.wandb.log_metrics({f"{label}/{name}": value for name, value in figures.items()})

    def figures(self, figures: Mapping[str, float]) -> None:
        for logger in self.loggers:
            logger.log_metrics(dict(figures))

    def table(self, name: str, table: Table, quietly: bool = False) -> None:
        if not quietly:
            log.debug("%s", table)
        columns = [column for column in table.columns if self.uploads_data or column not in table.private]
        if self.wandb and columns:
            self.wandb.experiment.log({name: _wandb_table(table, columns)})

    def curve(self, name: str, table: Table, x: str, y: str, series: str | None) -> None:
        if self.wandb:
            import wandb

            self.wandb.experiment.log(
                {name: wandb.plot.line(_wandb_table(table, table.columns), x, y, series, title=table.title)}
            )

    def artifact(self, name: str, folder: Path) -> None:
        if self.wandb and self.uploads_data and folder.is_dir():
            self.wandb.experiment.log_artifact(str(folder), name=name, type="model")


def read_curves(folder: Path) -> list[dict[str, Any]]:
    """Each epoch of the served model's training."""
    if not (folder / CURVES).is_file():
        return []
    return migrated_epochs([json.loads(line) for line in (folder / CURVES).read_text(encoding="utf-8").splitlines()])


@contextmanager
def tracking(
    folder: Path, settings: Wandb, job: str, config: Mapping[str, Any], home: Path, loggers: Sequence[Logger] = ()
) -> Iterator[Tracker]:
    """Logs to `folder/JOB.log`, to `loggers`, and to W&B, which keeps its files under `home/wandb`."""
    with _logging_to(folder / f"{job}.log"), tracker_of(folder, settings, job, config, home, loggers) as tracker:
        yield tracker


@contextmanager
def tracker_of(
    folder: Path, settings: Wandb, job: str, config: Mapping[str, Any], home: Path, loggers: Sequence[Logger] = ()
) -> Iterator[Tracker]:
    """A W&B run that the caller has open is joined and left open. One that starts here is always finished."""
    open_run = getattr(sys.modules.get("wandb"), "run", None)
    if not (loggers or open_run or settings.project):
        yield Tracker(folder, [], None)
        return
    from lightning.pytorch.loggers import WandbLogger
    from lightning.pytorch.utilities import rank_zero_only

    # Only the process that writes the run tracks it, whichever SLURM task that is.
    rank_zero_only.rank = 0  # type: ignore[attr-defined]
    with ExitStack() as stack:
        for logger in loggers:
            logger.log_hyperparams(dict(config))
            stack.callback(logger.save)
        given = next((logger for logger in loggers if isinstance(logger, WandbLogger)), None)
        if given or not (open_run or settings.project):
            yield Tracker(folder, loggers, given, settings.upload_data)
        elif open_run:
            joined = WandbLogger(experiment=open_run)
            if settings.project:
                joined.log_hyperparams({"priorlab": dict(config)})  # under one key, beside the caller's own
            yield Tracker(folder, [*loggers, joined], joined if settings.project else None, settings.upload_data)
        else:
            started = stack.enter_context(_new_wandb_run(settings, job, config, home))
            yield Tracker(folder, [*loggers, started], started, settings.upload_data)


@contextmanager
def _logging_to(path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        ownership.record(path.parent, [Path(path.name)])
    handler, level = logging.FileHandler(path, encoding="utf-8"), log.level
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    log.addHandler(handler)
    log.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        log.setLevel(level)
        log.removeHandler(handler)
        handler.close()


@contextmanager
def _new_wandb_run(settings: Wandb, job: str, config: Mapping[str, Any], home: Path) -> Iterator[WandbLogger]:
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb
    from lightning.pytorch.loggers import WandbLogger

    home = home.resolve()  # W&B's service stays in the directory in which it was first started
    mode = os.environ.get("WANDB_MODE")
    if mode not in ("offline", "disabled", "dryrun") and not wandb.login(prompt=False, verify=False):
        mode = "offline"
        log.warning(
            f"W&B is not logged in, so it logs offline; upload later with: wandb sync {home / 'wandb'}/offline-run-*"
        )

    def start(mode: str | None) -> WandbLogger:
        quiet = wandb.Settings(silent=True, console="off", init_timeout=30, sagemaker_disable=True)
        place = settings.model_dump(exclude={"upload_data"})
        options: dict[str, Any] = {"job_type": "train" if settings.id else job, "config": dict(config), "mode": mode}
        logger = WandbLogger(
            save_dir=home,
            settings=quiet,
            reinit="create_new",
            resume="allow" if settings.id and not mode else None,
            **place,
            **options,
        )
        _ = logger.experiment  # which starts the run
        return logger

    try:
        logger = start(mode)
    except wandb.Error as error:
        log.warning(f"W&B did not start ({error}), so it logs offline")
        logger = start("offline")
    exit_code = 1
    try:
        yield logger
        exit_code = 0
    finally:
        logger.experiment.finish(exit_code)


def _wandb_table(table: Table, columns: list[str]) -> Any:
    import wandb

    rows = [[row.get(column) for column in columns] for row in table.rows]
    return wandb.Table(columns=columns, data=rows, allow_mixed_types=True)
