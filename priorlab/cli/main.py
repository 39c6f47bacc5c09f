"""The `priorlab` command. Each subcommand is a module with `add_arguments` and `execute`."""

import argparse
import atexit
import gc
import importlib
import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from priorlab.cli.options import Paragraphs, overrides
from priorlab.core.console import DETAIL, collect_notices, log, stderr
from priorlab.core.errors import PriorlabError, printable
from priorlab.core.version import __version__
from priorlab.inference.consent import enclosing_run, trusting_all

COMMANDS = {
    "Learn priors": ("inspect", "train", "refresh"),
    "Measure them": ("evaluate", "compare", "ablate", "audit", "report", "table"),
    "Use them": ("search", "rerank", "export", "score"),
    "Free disk space": ("cache",),
}
_WITH_DETAILS = ("train", "refresh", "evaluate", "ablate", "audit")


class _ToStandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            stderr.print(f"note: {record.getMessage()}", style="yellow")
        else:
            stderr.print(printable(record.getMessage()))


def main(arguments: Sequence[str] | None = None) -> int:
    """A user's mistake is one message and exit status 2."""
    if arguments is None:  # so the process is this command's own
        _collect_garbage_rarely()
    handler, level = _ToStandardError(logging.INFO), log.level
    log.addHandler(handler)
    log.setLevel(DETAIL)
    log.propagate = False
    if str(Path.cwd()) not in sys.path and enclosing_run(Path.cwd()) is None:
        sys.path.append(str(Path.cwd()))  # for a config's `type: my_module:MyPrior`
    try:
        with collect_notices():
            return _dispatch(sys.argv[1:] if arguments is None else arguments, handler)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # the reader, such as `head`, has had enough
    except Exception as error:
        # Libraries written in Rust report a full disk in exceptions of their own.
        if not isinstance(error, PriorlabError | OSError) and "(os error " not in str(error):
            raise
        stderr.print(printable(f"error: {error}"))
        return 2
    except KeyboardInterrupt:
        return 130
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = True
    return 0


def _collect_garbage_rarely() -> None:
    """torch and Lightning make a million lasting objects. Python would walk them many times, and again at exit."""
    gc.set_threshold(200_000, 10, 1000)
    atexit.register(gc.freeze)


def _dispatch(arguments: Sequence[str], handler: logging.Handler) -> int:
    modules = {name: importlib.import_module(f"priorlab.cli.{name}") for names in COMMANDS.values() for name in names}
    parser = argparse.ArgumentParser(
        "priorlab",
        "priorlab COMMAND ...",
        _overview({name: (module.__doc__ or "").splitlines()[0] for name, module in modules.items()}),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(prog="priorlab", required=True, metavar="COMMAND", help=argparse.SUPPRESS)
    for name, module in modules.items():
        command = commands.add_parser(name, description=module.__doc__, allow_abbrev=False, formatter_class=Paragraphs)
        command.set_defaults(execute=module.execute, takes_settings=False, details=False)
        module.add_arguments(command)
        if name in _WITH_DETAILS:
            command.add_argument("--details", action="store_true", help="print every table and note")
        if name not in ("inspect", "cache"):
            command.add_argument("--trust-code", action="store_true", help="let code that came with a saved run be run")
    if not arguments or arguments[0] not in commands.choices:
        parser.parse_args(arguments[:1])  # which exits, with help or an error
    chosen, rest = commands.choices[arguments[0]], arguments[1:]
    # Settings are taken out first: argparse would read their values as positional arguments.
    settings: dict[str, Any] = {}
    if chosen.get_default("takes_settings"):
        rest, settings = overrides(rest, set(chosen._option_string_actions))
    options = chosen.parse_intermixed_args(rest)
    options.settings = settings
    if options.details:
        handler.setLevel(DETAIL)
    with trusting_all(getattr(options, "trust_code", False)):
        return options.execute(options) or 0


def _overview(summaries: dict[str, str]) -> str:
    lines = ["Learn document priors, and add them to any ranker."]
    for task, names in COMMANDS.items():
        lines += ["", f"{task}:", *(f"  {name:<10}{summaries[name]}" for name in names)]
    return "\n".join(
        [
            *lines,
            "",
            "Try: priorlab train --data demo --out runs/demo",
            "For a command's options: priorlab COMMAND --help",
        ]
    )
