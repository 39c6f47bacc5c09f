"""The settings that say where a collection is and how to read it."""

import codecs
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from priorlab.core.component import setting_error
from priorlab.data.ingest.logs.span import Searches

AbsolutePath = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]
AS_LIST = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
Paths = Annotated[AbsolutePath | Annotated[list[AbsolutePath], Field(min_length=1)], Field(union_mode="left_to_right")]
FileKind = Literal["corpus", "queries", "qrels", "links", "interactions", "clicks", "triples", "run", "scores"]


def _known_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError("not a text encoding") from None
    return codecs.lookup(name).name


Encoding = Annotated[str, AfterValidator(_known_encoding)]


def _as_names(names: object) -> object:
    """None says that no column has the role."""
    if names is None:
        return []
    return names if isinstance(names, list) else [names]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    @classmethod
    def parse(cls, settings: dict[str, Any]) -> Self:
        try:
            return cls.model_validate(settings)
        except ValidationError as error:
            raise setting_error(error, cls._keys_under) from None

    @classmethod
    def _keys_under(cls, path: tuple[str, ...]) -> list[str]:
        if not path:
            return list(cls.model_fields)
        section = cls.model_fields[path[0]].annotation
        return section._keys_under(path[1:]) if isinstance(section, type) and issubclass(section, Settings) else []


class Reading(Settings):
    """What a file does not say about itself."""

    encoding: Encoding | dict[FileKind, Encoding] = "utf-8"  # for every file, or by kind
    day_first: bool | None = None  # for dates such as 01/02/2024
    date_format: str | None = None  # a strftime pattern, "epoch" or "excel"
    decimal_comma: bool | None = None  # for numbers such as 1.234,5
    sheet: str | dict[FileKind, str] | None = None  # of a workbook that has several; for every file, or by kind
    subset: str | None = None  # of a data set that has several, such as a language
    html: bool | None = None  # whether the corpus's text is HTML; by default, if much of it has tags
    lists: dict[str, str] | None = None  # by field, what parts its values, or "[]"; by default, as the column shows
    grades: dict[str, float] = {}  # for grades that are words
    actions: dict[str, float] = {}  # the weight of each action of a log; negative for one against the document
    repeated_clicks: bool = False  # whether a count above 1 in a log's `clicked` is of one search
    seen: Searches | None = None  # of a log: those that a live run learned from, which `refresh` sets
    chunk_characters: Annotated[int, Field(ge=50)] = 1200  # the longest chunk of a folder's files
    exclude: Annotated[list[str], AS_LIST] = []  # of a folder's files, as the lines of a .gitignore
    quoted: bool = True  # whether " encloses cells in a table that has a header

    def sheet_of(self, kind: str) -> str | None:
        if isinstance(self.sheet, dict):
            return next((name for named, name in self.sheet.items() if named == kind), None)
        return self.sheet

    def encoding_of(self, kind: str) -> str:
        if isinstance(self.encoding, str):
            return self.encoding
        return next((name for named, name in self.encoding.items() if named == kind), "utf-8")


class Source(Settings):
    """`data` is a folder, `demo`, `irds:ID` or `hf:NAME`. Files named beside it replace its parts."""

    data: str | None = None
    corpus: Paths | None = None
    add: Paths | None = None  # documents that join the corpus, or update those that it has
    queries: AbsolutePath | None = None
    qrels: dict[str, AbsolutePath] = {}  # by split; one file alone is the split "test"
    links: AbsolutePath | None = None
    interactions: AbsolutePath | None = None
    clicks: Paths | None = None
    triples: AbsolutePath | None = None
    columns: dict[FileKind, dict[str, list[str]]] = {}
    reading: Reading = Reading()

    @property
    def read_as(self) -> dict[str, Any]:
        """The column names and `reading` settings, for reading more files of the same kinds."""
        return self.model_dump(mode="json", include={"columns", "reading"}, exclude={"reading": {"seen"}})

    @field_validator("data", mode="before")
    @classmethod
    def _absolute(cls, data: object) -> object:
        is_path = isinstance(data, Path) or (isinstance(data, str) and Path(data).expanduser().exists())
        return str(Path(str(data)).expanduser().resolve()) if is_path and data != "demo" else data

    @field_validator("data", "corpus", "queries", "qrels", "links", "interactions", "clicks", mode="before")
    @classmethod
    def _no_frame(cls, value: object) -> object:
        if hasattr(value, "columns"):
            raise ValueError("takes a path; for DataFrames, pass data=priorlab.collection_from_frames(...)")
        return value

    @field_validator("qrels", mode="before")
    @classmethod
    def _by_split(cls, qrels: object) -> object:
        return {"test": qrels} if isinstance(qrels, str | Path) else qrels

    @field_validator("columns", mode="before")
    @classmethod
    def _as_lists(cls, columns: object) -> object:
        if not isinstance(columns, dict) or not all(isinstance(roles, dict) for roles in columns.values()):
            return columns
        return {kind: {role: _as_names(names) for role, names in roles.items()} for kind, roles in columns.items()}
