"""PyTerrier's QualCache folder: `quality.f4`, `docno.npids` and `pt_meta.json`."""

import json
from pathlib import Path

import numpy as np
import polars as pl
from npids import Lookup

from priorlab.core.errors import PriorlabError
from priorlab.storage.score_store import ScoreStore

MARKER = "pt_meta.json"
_KIND = {"type": "quality_score_cache", "format": "numpy"}


def read_qualcache(folder: Path, scale: str = "unknown") -> ScoreStore:
    """A QualCache does not record its scale, so the caller states it."""
    try:
        meta = json.loads((folder / MARKER).read_text(encoding="utf-8"))
    except ValueError as error:
        raise PriorlabError(f"{folder / MARKER} is not JSON: {error}") from None
    if not isinstance(meta, dict) or any(meta.get(key) != value for key, value in _KIND.items()):
        raise PriorlabError(f"{folder} is a PyTerrier artifact, but not a QualCache")
    scores = np.fromfile(folder / "quality.f4", "<f4")
    with Lookup(str(folder / "docno.npids")) as lookup:
        ids = pl.Series("id", lookup.fwd[np.arange(len(lookup))], pl.String)
    if len(ids) != len(scores):
        raise PriorlabError(f"{folder} has {len(ids):,} ids and {len(scores):,} scores")
    if not np.isfinite(scores).all():
        raise PriorlabError(f"{folder}: document '{ids[int(np.isfinite(scores).argmin())]}' has no finite score")
    if ids.is_duplicated().any():
        raise PriorlabError(f"{folder}: document '{ids.filter(ids.is_duplicated())[0]}' is there twice")
    return ScoreStore(ids, scores, np.zeros(len(ids), np.int64), {"imported": folder.name}, scale)


def write_qualcache(store: ScoreStore, folder: Path) -> None:
    (folder / "quality.f4").write_bytes(store.as_float32().tobytes())
    Lookup.build(iter(store.ids), str(folder / "docno.npids"), return_self=False)
    meta = {**_KIND, "package_hint": "pyterrier-quality", "count": len(store.ids)}
    (folder / MARKER).write_text(json.dumps(meta), encoding="utf-8")
