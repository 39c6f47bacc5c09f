"""Options that several commands share. Any `--a.b VALUE` sets that key of a config."""

import argparse
from collections.abc import Sequence
from typing import Any

from priorlab.core.errors import PriorlabError
from priorlab.settings.config_files import merged, nested, parse_yaml, shipped_configs

_DATA_OPTIONS = {
    "data": ("SOURCE", "a folder, a corpus file, demo, irds:ID or hf:NAME"),
    "corpus": ("PATH", "documents: a table, or a folder of Markdown and text files"),
    "add": ("FILE", "documents to add to those, or to update; may be repeated"),
    "queries": ("FILE", "queries, as a table or one a line"),
    "qrels": ("FILE", "judgments; for several splits, --qrels.train FILE --qrels.test FILE"),
    "links": ("FILE", "links between documents"),
    "interactions": ("FILE", "votes, clicks or ratings, as evidence for priors"),
    "clicks": ("LOG", "what was shown and clicked, as labels in place of judgments; may be repeated"),
}


_SEVERAL = ("corpus", "add", "clicks")
FAILS = 3  # the exit status of a run that does not meet its criteria


class Paragraphs(argparse.HelpFormatter):
    """It wraps each paragraph of a description, and keeps the lines of an indented one."""

    def _fill_text(self, text: str, width: int, indent: str) -> str:
        fill = super()._fill_text
        return "\n\n".join(part if "\n  " in part else fill(part, width, indent) for part in text.split("\n\n"))


class Several(argparse.Action):
    """Given again, it makes a list."""

    def __call__(self, parser: Any, options: Any, value: Any, flag: str | None = None) -> None:
        earlier = getattr(options, self.dest)
        earlier = [earlier] if isinstance(earlier, str) else earlier
        setattr(options, self.dest, [*earlier, value] if earlier else value)


class Once(argparse.Action):
    """Given again, it would silently drop a file."""

    def __call__(self, parser: Any, options: Any, value: Any, flag: str | None = None) -> None:
        if getattr(options, self.dest) not in (None, value):
            raise PriorlabError(f"{flag} takes one value, and is given twice")
        setattr(options, self.dest, value)


def takes_settings(parser: argparse.ArgumentParser, epilog: str) -> None:
    parser.set_defaults(takes_settings=True)
    parser.epilog = epilog


def configs_help(names: Sequence[str]) -> str:
    """Each shipped config opens with a line that says what it is for."""
    summaries = {name: shipped_configs()[name].read_text(encoding="utf-8").splitlines()[0][2:] for name in names}
    return "\n".join(["Shipped configs:", *(f"  {name:<18}{summary}" for name, summary in summaries.items())])


def add_data(parser: argparse.ArgumentParser) -> None:
    for name, (metavar, about) in _DATA_OPTIONS.items():
        parser.add_argument(f"--{name}", metavar=metavar, help=about, action=Several if name in _SEVERAL else Once)
    takes_settings(
        parser, "Name columns with --columns.corpus.text NAME and the like, and formats with --reading.KEY VALUE."
    )


def add_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="RUN", help="a folder written by `priorlab train`")


def add_out(parser: argparse.ArgumentParser, metavar: str, about: str, required: bool = True) -> None:
    parser.add_argument("--out", metavar=metavar, required=required, help=about)
    parser.add_argument("--overwrite", action="store_true", help="replace what an earlier command left there")


def add_serving(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument("--data", metavar="SOURCE", action=Once, help="a newer state of the collection")
    parser.add_argument("--corpus", metavar="PATH", action=Several, help="a newer state of its documents alone")
    parser.add_argument("--add", metavar="FILE", action=Several, help="documents to add, or to update; the rest stay")
    parser.add_argument(
        "--weight", metavar="PRIOR=λ", type=_weight, action="append", default=[], help="set one λ by hand"
    )
    parser.add_argument("--as-of", metavar="TIME", help="the moment at which priors stand")
    parser.add_argument("--accept-changes", action="store_true", help="go on though the new data is not like the run's")


def add_skip_stages(parser: argparse.ArgumentParser) -> None:
    about = "leave out the stages that the target cannot carry"
    parser.add_argument("--skip-stages", nargs="?", const="true", choices=("true", "false"), help=about)


def served(options: argparse.Namespace, whole_corpus: bool | None = None) -> Any:
    from priorlab.runs.run import Run

    run = Run.load(options.folder, _newer_data(options), add=options.add, accept_changes=options.accept_changes)
    run.say_if_unmeasured()
    return run.adjusted(dict(options.weight), whole_corpus, options.as_of)


def _newer_data(options: argparse.Namespace) -> Any:
    from priorlab.data.ingest.load import is_a_collection

    if options.data and options.corpus:
        return {"data": options.data, "corpus": options.corpus}
    if not options.corpus or (isinstance(options.corpus, str) and is_a_collection(options.corpus)):
        return options.data or options.corpus
    return {"corpus": options.corpus}


def given(options: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Those of the named options that were given."""
    return {name: getattr(options, name) for name in names if getattr(options, name) is not None}


def all_settings(options: argparse.Namespace, *names: str) -> dict[str, Any]:
    """The data options, these others, and the dotted settings."""
    plain = given(options, *_DATA_OPTIONS, *names)
    if "priors" in plain:
        plain["priors"] = _value_of("--priors", plain["priors"])
    if "likelihood" in plain:
        plain["likelihood"] = _value_of("--likelihood", plain["likelihood"])
    if "qrels" in plain and "qrels" in options.settings:
        plain["qrels"] = {"test": plain["qrels"]}
    if "priors" in plain and "priors" in options.settings:
        from priorlab.settings.resolve import by_name

        plain["priors"] = by_name(plain["priors"])
    if "likelihood" in plain and "likelihood" in options.settings:
        from priorlab.settings.resolve import likelihood_spec

        plain["likelihood"] = likelihood_spec(plain["likelihood"])
    return merged(plain, options.settings)


def overrides(arguments: Sequence[str], known: set[str]) -> tuple[list[str], dict[str, Any]]:
    """The arguments that are left, and the settings that the others stood for."""
    left, settings, words = [], dict[str, Any](), iter(arguments)
    for word in words:
        flag, has_value, value = word.partition("=")
        if not flag.startswith("--") or flag in known or flag == "--":
            left.append(word)
            continue
        if not has_value and ((value := next(words, "--")).startswith("--")):
            raise PriorlabError(f"{flag} is not an option of this command, or lacks its value")
        first, dot, rest = flag[2:].partition(".")
        settings = merged(settings, nested(first.replace("-", "_") + dot + rest, _value_of(flag, value)))
    return left, settings


def _value_of(flag: str, text: str | list[str]) -> Any:
    """A list, a mapping or null is read as YAML. All else stays text."""
    if text == "None" and not flag.startswith(("--columns", "--where")):  # as a W&B agent writes a null
        return None
    if isinstance(text, str) and (text.startswith(("[", "{")) or text == "null"):
        return parse_yaml(text, flag)[0]
    return text


def _weight(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    try:
        return name, float(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"'{text}' is not PRIOR=NUMBER") from None
