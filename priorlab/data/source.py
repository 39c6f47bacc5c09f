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
    """How to parse the files, where their contents leave it ambiguous."""

    # the text encoding of every file, or of each kind of file, as in `{qrels: cp1252}`
    encoding: Encoding | dict[FileKind, Encoding] = "utf-8"
    day_first: bool | None = None  # whether 01/02/2024 is 1 February; needed if no day above 12 shows the order
    date_format: str | None = None  # for other dates: a strftime pattern, `epoch`, or `excel` for day numbers
    decimal_comma: bool | None = None  # whether numbers are written as 1.234,5
    # the sheet to read in every workbook, or in each kind of file, as in `{corpus: Products}`
    sheet: str | dict[FileKind, str] | None = None
    subset: str | None = None  # which subset of an MTEB dataset to read, such as a language
    html: bool | None = None  # whether to strip HTML from the corpus; by default, if over 5% of the documents have it
    # the fields that hold lists, each with its separator, as in `{tags: ";"}`, or `"[]"` for lists in brackets.
    # By default they are detected; `{}` turns that off
    lists: dict[str, str] | None = None
    # numbers for grades that are words, as in `{exact: 3}`; by default, Exact, Partial and Irrelevant are 2, 1 and 0
    grades: dict[str, float] = {}
    # the weight of each action, as in `{purchase: 10}`. 0 ignores the action. In `interactions`, a negative weight
    # counts against the document
    actions: dict[str, float] = {}
    repeated_clicks: bool = False  # whether `clicked` above 1 in a click log means repeated clicks in one search
    seen: Searches | None = None  # set by `refresh`: the searches that the live run was trained on
    chunk_characters: Annotated[int, Field(ge=50)] = 1200  # the maximum length of a chunk, in a folder of text
    exclude: Annotated[list[str], AS_LIST] = []  # files to skip in a folder of text, as .gitignore patterns
    quoted: bool = True  # whether `"` quotes cells in a table with a header; if false, it is ordinary text

    def sheet_of(self, kind: str) -> str | None:
        if isinstance(self.sheet, dict):
            return next((name for named, name in self.sheet.items() if named == kind), None)
        return self.sheet

    def encoding_of(self, kind: str) -> str:
        if isinstance(self.encoding, str):
            return self.encoding
        return next((name for named, name in self.encoding.items() if named == kind), "utf-8")


class Source(Settings):
    """Where a collection is. Files named beside `data` replace its parts."""

    # a folder in BEIR's layout, a corpus file, `demo`, `irds:ID` or `hf:NAME`. `irds:train=ID,test=ID` names each
    # split's id. Paths in a config are relative to the working directory
    data: str | None = None
    corpus: Paths | None = None  # the documents: one or more tables, or a folder of text
    add: Paths | None = None  # documents to add to the corpus; an existing one is updated in the columns given
    queries: AbsolutePath | None = None  # the queries: a table, TREC topics, or one query per line
    qrels: dict[str, AbsolutePath] = {}  # a file of judgments for each split; a single file is the split `test`
    links: AbsolutePath | None = None  # links between documents, as side data for priors
    interactions: AbsolutePath | None = None  # votes, ratings or clicks, as side data for priors
    clicks: Paths | None = None  # a click log in one or more files, as labels in place of judgments
    # query, positive and negative texts, in place of all other data. A row may have several positives or negatives,
    # as a list or as `negative_1`, `negative_2` and so on
    triples: AbsolutePath | None = None
    # which column has each role, by kind of file, as in `{corpus: {id: SKU}}`. The roles are listed under
    # [Columns](data.md#columns) and [Click logs](data.md#click-logs)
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
