"""Prints docs/reference.md, from the source's signatures, docstrings and comments."""

import ast
import inspect
import io
import json
import pkgutil
import re
import sys
import textwrap
import tokenize
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel

import priorlab
from priorlab.analysis.study import Study
from priorlab.core.registry import BUILT_IN
from priorlab.data.source import Source
from priorlab.settings.config import Config

FUNCTIONS = """train load compare ablate audit write_report score export refresh live_test load_collection
collection_from_frames load_prior check_prior as_likelihood as_transformer"""
# What is public: by section, each name with its members.
API = {
    "Functions": dict.fromkeys(FUNCTIONS.split(), ""),
    "What they return": {
        "Run": "priors weights weights_table evaluate against decide on rerank search adjusted",
        "Results": "means verdict tables per_query",
        "Comparison": "means differences per_query to_latex plot",
        "Decision": "passes verdict tables",
        "Refresh": "run should_promote verdict comparison decision",
        "LiveTest": "winner verdict kind unit searches estimate low high more_searches tables",
        "Export": "documents written as_of needs",
        "ScoreStore": "open ids scores",
        "PriorlabError": "",
    },
    "Lightning": {
        "CandidateDataModule": "__init__ partition",
        "PriorModule": "__init__ priors forward training_step configure_optimizers",
        "WeightModule": "__init__ priors weights save_run",
        "Batch": "rows columns targets valid query_weights weights features places",
        "RankingMetric": "__init__ update",
        "losses": "listwise pairwise pointwise",
    },
    "Base classes for your own parts": {
        "Prior": "uses_time uses_user learning_rate features forward bind prepare penalty missing describe memorise "
        "assume extremes_between audit_tables score_of_new_document scores save write_state read_state",
        "priors.TextPrior": "score_texts",
        "Context": "times users single",
        "Likelihood": "bind retrieve score",
        "Candidates": "rows scores valid top keep",
        "Labels": "depth focus bind label partitions yardstick",
        "Targets": "of",
        "Composer": "forward coefficients weights gammas",
        "Stage": "fit apply",
        "posterior.Request": "queries prior",
        "Exporter": "write_store",
    },
    "Serving": {
        "serve.Reranker": "load rerank interleave explain count_known check_ids run as_of needs",
        "serve.Explained": "id score terms is_known",
    },
    "The probability ranking principle": {
        "prp": "expected_relevant expected_precision expected_recall expected_cost envelope_gap best_cutoff best_subset"
    },
}
SEAMS = {
    "likelihood": ("Likelihoods", "likelihoods"),
    "prior": ("Priors", "priors"),
    "labels": ("Labels", "labels"),
    "stage": ("Stages", "posterior"),
    "exporter": ("Exporters", "exporters"),
}
INTRODUCTION = """\
# Reference

Every config key, built-in part and public Python name. `make docs` writes this page from the source.
For a command's options, run `priorlab COMMAND --help`. `priorlab.__version__` is the installed version.

## Config keys

Give a key in a YAML file, as an option such as `--training.loss pairwise`, or as a keyword of `train`."""


def page() -> str:
    parts = [INTRODUCTION, _key_table(list(keys_of(Config)))]
    shared = {key for key, _, _ in keys_of(Source)}
    parts += ["### Keys of `priorlab table`", "It also takes the keys above that name and read the data."]
    parts.append(_key_table([row for row in keys_of(Study) if row[0] not in shared and "wandb" not in row[0]]))
    for seam, (title, package) in SEAMS.items():
        parts += [f"## {title}", f"A config names each by its `type`. In Python, import it from `priorlab.{package}`."]
        for name, path in BUILT_IN[seam].items():
            part = pkgutil.resolve_name(path)
            parts += [f"### `{name}`", _signature(part.__name__, part.__init__), _about(part)]
    for title, names in API.items():
        parts.append(f"## {title}")
        for name, members in names.items():
            parts += _entry(name, members.split())
    return "\n\n".join(filter(None, parts)) + "\n"


def keys_of(model: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, str, str]]:
    """Each key, its default, and its comment."""
    for name, field in model.model_fields.items():
        if field.exclude:
            continue
        kinds = (field.annotation, *get_args(field.annotation))
        section = next((kind for kind in kinds if inspect.isclass(kind) and issubclass(kind, BaseModel)), None)
        if section:
            yield from keys_of(section, f"{prefix}{name}{'.NAME' if str in kinds else ''}.")
            continue
        default = "" if field.is_required() or field.default in (None, {}, []) else f"`{json.dumps(field.default)}`"
        yield prefix + name, default.replace('"', ""), _comment(model, name)


def _key_table(rows: list[tuple[str, str, str]]) -> str:
    lines = [f"| `{key}` | {default} | {about.replace('|', '&#124;')} |" for key, default, about in rows]
    return "\n".join(["| Key | Default | Meaning |", "|---|---|---|", *lines])


def _entry(name: str, members: list[str]) -> list[str]:
    named = pkgutil.resolve_name(f"priorlab.{name}") if "." in name else getattr(priorlab, name)
    parts = [f"### `priorlab.{name}`"]
    if inspect.isfunction(named):
        return [*parts, _signature(name, named), _about(named)]
    if "__init__" in members:
        parts.append(_signature(name, named.__init__))
    listed = [_member(named, member) for member in members if member != "__init__"]
    return [*parts, _about(named), "\n".join(listed)]


def _member(owner: Any, name: str) -> str:
    member = getattr(owner, name, None)
    if inspect.isroutine(member) and hasattr(member, "__name__"):
        label, about = f"{name}({', '.join(_parameters(member))})", member.__doc__ or ""
    elif hasattr(member, "__get__"):
        label, about = name, member.__doc__ or ""
    else:
        label, about = name, _comment(owner, name)
    text = textwrap.indent(_markdown(about), "    ").strip()
    return f"- `{label}`" + (f": {text}" if text else "")


def _signature(name: str, function: Any) -> str:
    parameters = [] if function is object.__init__ else _parameters(function)
    line = f"{name}({', '.join(parameters)})"
    return "\n".join(["```python", *textwrap.wrap(line, 100, subsequent_indent="    ", break_on_hyphens=False), "```"])


def _parameters(function: Any) -> list[str]:
    signature = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values() if each.name != "self"]
    return [str(signature.replace(parameters=bare, return_annotation=signature.empty))[1:-1]] if bare else []


def _about(named: Any) -> str:
    """Its own docstring, after the first line of its module's if it is a built-in part."""
    text = vars(named).get("__doc__") if inspect.isclass(named) else named.__doc__
    paths = [path for seam in BUILT_IN.values() for path in seam.values()]
    is_part = inspect.isclass(named) and f"{named.__module__}:{named.__name__}" in paths
    is_alone = is_part and sum(path.startswith(f"{named.__module__}:") for path in paths) == 1
    summary = (sys.modules[named.__module__].__doc__ or "").splitlines()[0] if is_alone else ""
    is_generated = (text or "").startswith(f"{getattr(named, '__name__', '')}(")  # as a dataclass's is
    return " ".join(filter(None, [summary, "" if is_generated else _markdown(text or "")]))


def _markdown(docstring: str) -> str:
    """A section `Args:` becomes a list."""
    text, _, arguments = inspect.cleandoc(docstring).partition("Args:\n")
    listed = re.sub(r"(?m)^(\*{0,2}\w+):", r"- `\1`:", textwrap.dedent(arguments))
    return (text + listed).strip()


def _comment(owner: type, name: str) -> str:
    """The comment beside the attribute, or the lines of comment just above it."""
    for base in owner.__mro__:
        if not base.__module__.startswith("priorlab"):
            continue
        classes, comments = _source(inspect.getfile(base))
        for node in ast.walk(classes[base.__name__]):
            target = node.targets[0] if isinstance(node, ast.Assign) else getattr(node, "target", None)
            is_attribute = node in classes[base.__name__].body or isinstance(target, ast.Attribute)
            if is_attribute and name in (getattr(target, "id", None), getattr(target, "attr", None)):
                return _comment_at(comments, node.lineno)
    return ""


def _comment_at(comments: dict[int, tokenize.TokenInfo], line: int) -> str:
    found = [comments[line]] if line in comments else []
    while (line := line - 1) in comments and comments[line].line.lstrip().startswith("#"):
        found.insert(0, comments[line])
    return " ".join(comment.string.lstrip("# ") for comment in found)


@cache
def _source(path: str) -> tuple[dict[str, ast.ClassDef], dict[int, tokenize.TokenInfo]]:
    text = Path(path).read_text(encoding="utf-8")
    classes = {node.name: node for node in ast.parse(text).body if isinstance(node, ast.ClassDef)}
    tokens = tokenize.generate_tokens(io.StringIO(text).readline)
    return classes, {token.start[0]: token for token in tokens if token.type == tokenize.COMMENT}


if __name__ == "__main__":
    sys.stdout.buffer.write(page().encode())
