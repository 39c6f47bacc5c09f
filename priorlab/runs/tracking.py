"""The record of a job: a local log always, and W&B when a project is named."""

import json
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from priorlab.build.settings import Wandb
from priorlab.core.console import log, notice
from priorlab.core.table import Table

CURVES = "curves.jsonl"


class Tracker:
    def __init__(self, folder: Path, run: Any = None) -> None:
        self.folder, self.run = folder, run

    def epoch(self, heads: str, figures: dict[str, float]) -> None:
        with (self.folder / CURVES).open("a", encoding="utf-8") as file:
            file.write(json.dumps({"heads": heads, **figures}) + "\n")
        log.debug("%s: %s", heads, figures)
        if self.run:
            self.run.log({f"{heads}/{name}": value for name, value in figures.items()})

    def figures(self, figures: Mapping[str, float]) -> None:
        if self.run:
            self.run.log(dict(figures))

    def table(self, name: str, table: Table, quietly: bool = False) -> None:
        if not quietly:
            log.debug("%s", table)
        if self.run:
            self.run.log({name: _wandb_table(table)})

    def curve(self, name: str, table: Table, x: str, y: str, series: str | None) -> None:
        if self.run:
            import wandb

            self.run.log({name: wandb.plot.line(_wandb_table(table), x, y, series, title=table.title)})

    def artifact(self, name: str, folder: Path) -> None:
        if self.run and folder.is_dir():
            self.run.log_artifact(str(folder), name=name, type="model")


@contextmanager
def tracking(folder: Path, settings: Wandb, job: str, config: Mapping[str, Any], home: Path) -> Iterator[Tracker]:
    """Logs to `folder/JOB.log`. W&B keeps its files under `home/wandb`, and its run is always finished."""
    with ExitStack() as stack:
        folder.mkdir(parents=True, exist_ok=True)
        handler = logging.FileHandler(folder / f"{job}.log", encoding="utf-8")
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        stack.callback(handler.close)
        stack.callback(log.removeHandler, handler)
        stack.callback(log.setLevel, log.level)
        log.addHandler(handler)
        log.setLevel(logging.DEBUG)
        run = stack.enter_context(_wandb_run(settings, job, config, home)) if settings.project else None
        yield Tracker(folder, run)


@contextmanager
def _wandb_run(settings: Wandb, job: str, config: Mapping[str, Any], home: Path) -> Iterator[Any]:
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb

    mode = os.environ.get("WANDB_MODE")
    if mode not in ("offline", "disabled", "dryrun") and not wandb.login(prompt=False, verify=False):
        mode = "offline"
        notice(
            f"W&B is not logged in, so it logs offline; upload later with: wandb sync {home / 'wandb'}/offline-run-*"
        )

    def start(mode: Any) -> Any:
        quiet = wandb.Settings(silent=True, console="off", init_timeout=30, sagemaker_disable=True)
        names = settings.model_dump()
        return wandb.init(
            **names, job_type=job, config=dict(config), dir=home, mode=mode, reinit="create_new", settings=quiet
        )

    try:
        run = start(mode)
    except wandb.Error as error:
        notice(f"W&B did not start ({error}), so it logs offline")
        run = start("offline")
    exit_code = 1
    try:
        yield run
        exit_code = 0
    finally:
        run.finish(exit_code)


def _wandb_table(table: Table) -> Any:
    import wandb

    rows = [[row.get(column) for column in table.columns] for row in table.rows]
    return wandb.Table(columns=table.columns, data=rows, allow_mixed_types=True)
