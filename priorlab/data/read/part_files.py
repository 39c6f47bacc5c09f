"""A table that was written as a folder of parts, as Spark and the Hugging Face hub do."""

from pathlib import Path
from urllib.parse import unquote

from priorlab.data.read.text_files import suffix

_TABLES = (".parquet", ".csv", ".tsv", ".json", ".jsonl")


def part_files(folder: Path) -> list[Path]:
    """Empty unless the folder holds parts alone, beside a writer's notes and a README."""
    parts = []
    for path in sorted(folder.iterdir()) if folder.is_dir() else ():
        if path.name.startswith(("_", ".")) or path.stem.lower() in ("readme", "license"):
            continue
        inner = part_files(path) if "=" in path.name and not path.is_symlink() else []
        is_part = suffix(path) == ".parquet" or (suffix(path) in _TABLES and path.name.startswith("part-"))
        if not inner and not (is_part and path.is_file()):
            return []
        parts += inner or [path]
    return parts


def partition_values(part: Path, folder: Path) -> dict[str, str | None]:
    """The columns that its folders' names hold, as in `year=2024/`."""
    pairs = (unquote(name).split("=", 1) for name in part.parent.relative_to(folder).parts)
    return {column: None if value == "__HIVE_DEFAULT_PARTITION__" else value for column, value in pairs}
