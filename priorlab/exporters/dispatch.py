"""`export`: hand a run's composed prior, or a score store, to an exporter."""

from pathlib import Path
from typing import Any

from priorlab.core.component import as_spec, build
from priorlab.core.errors import PriorlabError
from priorlab.exporters.base import Export, Exporter
from priorlab.runs.run import Moment, Run, opened
from priorlab.storage.manifest import has_manifest
from priorlab.storage.score_store import ScoreStore


def export(
    run: Run | str | Path,
    to: str | Exporter | dict[str, Any],
    out: str | Path | None = None,
    *,
    as_of: Moment | None = None,
    overwrite: bool = False,
    url: str | None = None,
    index: str | None = None,
    field: str = "prior",
    text_field: str | None = None,
    documents: bool = False,
    since: str | Path | None = None,
) -> Export:
    """Write Σ λ·u where it is served.

    Args:
        run: A run, or for a table a score store's folder.
        to: A built-in exporter's name, `module:Class`, a spec or an instance.
        out: The file or folder to write.
        as_of: The moment at which priors stand; by default the data's latest date.
        overwrite: Whether to replace an earlier export at `out`.
        url: The PostgreSQL database, or with `index` the OpenSearch server, to send it to.
        index: Whose `_id`s are the corpus's ids.
        field: The rank feature's name.
        text_field: The field that queries match.
        documents: Whether to send text and dates too.
        since: An earlier export's folder; the bulk file then holds only the changes.
    """
    options = {"url": url, "index": index, "documents": documents, "since": since}
    if to == "opensearch":
        options |= {"field": field, "text_field": text_field}
    exporter = open_exporter(to, {name: value for name, value in options.items() if value})
    path = Path(out) if out else None
    if path:
        exporter.check_out(path, overwrite)
    elif exporter.needs_out:
        raise PriorlabError("give --out; or, for a server, --url")
    if isinstance(run, Run) or not has_manifest(Path(run), "store"):
        return exporter.write_run(opened(run).adjusted(as_of=as_of), path)
    if as_of:
        raise PriorlabError("a store's scores are fixed, so --as-of needs a run")
    return exporter.write_store(ScoreStore.open(run), path)


def open_exporter(to: str | Exporter | dict[str, Any], options: dict[str, Any]) -> Exporter:
    if not isinstance(to, Exporter):
        return build(as_spec(to) | options, Exporter)
    if options:
        raise PriorlabError(f"give {', '.join(options)} to the exporter itself")
    return to
