"""Whether a file is one of priorlab's manifests, and of which version."""

import json
from pathlib import Path

_QUALCACHE = "pt_meta.json"


def format_version(manifest: Path) -> int | None:
    """None unless the file is a manifest of priorlab's: other tools write a `run.json` too."""
    try:
        content = json.loads(manifest.read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return None
    if not isinstance(content, dict):
        return None
    if manifest.name == _QUALCACHE:
        return 1 if content.get("type") == "quality_score_cache" else None
    return content.get("version") if content.get("format") == f"priorlab-{manifest.stem}" else None
