"""Judgments."""

import polars as pl

from priorlab.core.console import notice
from priorlab.core.errors import PriorlabError, some
from priorlab.data.ingest.raters import PAIR, averaged, one_rating_a_row
from priorlab.data.queries import one_spelling
from priorlab.data.read.checks import numbers, refuse, require_cells, require_unique, without_placeholders
from priorlab.data.read.tables import TableReader
from priorlab.data.read.text_files import LINE

_SPLIT_NAME = r"^\w[\w.\- ]{0,80}$"  # it names a folder
_WORDS = {"exact": 2.0, "partial": 1.0, "irrelevant": 0.0}


def read_qrels(reader: TableReader, split: str) -> pl.DataFrame:
    """Columns split, query, query_text, doc and grade. A `split` column in the table wins over `split`."""
    frame, origin = one_rating_a_row(_with_grades(reader.read(), reader)), reader.origin
    frame = frame.with_columns(one_spelling(pl.col("query", "query_text")))
    if frame["query"].null_count() == len(frame):
        frame = frame.with_columns(query="query_text")
    else:
        frame = frame.with_columns(query_text=pl.col("query_text").fill_null(""))
    if frame["split"].null_count() == len(frame):
        frame = frame.with_columns(split=pl.lit(split))
    require_cells(frame, origin, "query", "doc", "split")
    refuse(frame, ~pl.col("split").str.contains(_SPLIT_NAME), origin, "'{split}' cannot name a split")
    frame = _graded(_words_as_numbers(frame, reader), origin)
    grades = numbers(frame, "grade", origin)
    refuse(frame, grades.abs() > 1e6, origin, "the grade '{grade}' is past the limit of a million")
    frame = frame.with_columns(grade=grades, split=pl.col("split").str.to_lowercase())
    frame = frame.unique([*PAIR, "rater", "grade"], keep="first", maintain_order=True)
    complaint = (
        "query '{query}' and document '{doc}' have another grade on line {first}; if several people rated it, "
        "name their column with --columns.qrels.rater NAME"
    )
    require_unique(frame.with_columns(pl.col("rater").fill_null("")), origin, [*PAIR, "rater"], complaint)
    frame = averaged(frame, origin)
    if (frame["grade"] != frame["grade"].round()).any():
        notice(f"{origin} has fractional grades. Each is its gain in nDCG; AP and the like count those from 1, or rel=")
    return frame.select("split", "query", "query_text", "doc", "grade")


def _with_grades(frame: pl.DataFrame, reader: TableReader) -> pl.DataFrame:
    """A table of pairs alone lists the relevant ones. Any other column might hold the grades."""
    others = [name for name in frame.columns if name not in (LINE, *reader.layout.aliases)]
    frame = frame.drop(others)
    if "grade" in reader.roles_found:
        return frame
    if others:
        message = reader.layout.missing("grade", others, reader.origin)
        raise PriorlabError(f"{message}; for a column from each rater, with --columns.qrels.grade '[A, B]'")
    notice(f"{reader.origin} has no grades, so each of its pairs is relevant, with the grade 1")
    return frame.with_columns(grade=pl.lit("1"))


def _words_as_numbers(frame: pl.DataFrame, reader: TableReader) -> pl.DataFrame:
    given = {word.lower(): grade for word, grade in reader.reading.grades.items()}
    cells = frame["grade"].str.to_lowercase()
    is_word = cells.str.contains(r"^\p{L}[\p{L} _-]*$") & without_placeholders(cells).is_not_null()
    is_word = (is_word | cells.is_in(list(given))).fill_null(False)
    if not is_word.any():
        return frame
    known, used = given or _WORDS, cells.filter(is_word).unique().sort()
    if len(unknown := used.filter(~used.is_in(list(known)))):
        line = frame.filter(cells == unknown[0])[LINE][0]
        example = ", ".join(f"{word}: N" for word in used.head(6))
        raise PriorlabError(
            f"{reader.origin}, line {line}: the grade {some(unknown)} is not a number. "
            f"Give each word its grade with --reading.grades '{{{example}}}'"
        )
    if not given:
        notice(f"{reader.origin}: Exact, Partial and Irrelevant are read as 2, 1 and 0; see --reading.grades")
    return frame.with_columns(grade=cells.replace({word: str(grade) for word, grade in known.items()}))


def _graded(frame: pl.DataFrame, origin: str) -> pl.DataFrame:
    is_blank = without_placeholders(frame["grade"]).is_null()
    if is_blank.all():
        raise PriorlabError(f"{origin}: every grade is blank")
    if is_blank.any():
        notice(f"{origin}: {is_blank.sum():,} rows have a blank grade, and count as unjudged")
    return frame.filter(~is_blank)
