"""Which columns each kind of file has, and the names that users give them."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from priorlab.core.component import suggestion
from priorlab.core.errors import PriorlabError, SettingError, some

_DOC = ("doc_id", "docid", "docno", "corpus_id", "document_id", "document", "pid", "item_id", "item")
_QUERY = ("query_id", "queryid", "qid", "topic_id", "topic")
_PRODUCT = ("product_id",)
DISTANCES = ("distance", "dist", "cosine_distance", "l2_distance", "vector_distance")
_TIME = ("time", "timestamp", "date", "created_at", "event_timestamp", "event_time")
_USER = ("user", "user_id", "userid")
_LOGGED_DOC = ("doc", *_DOC, "object_id", "event_attributes_object_object_id")
LIST_SEPARATOR = "\x1f"  # a list of values, such as authors, is one cell
JOINED_BY = {"text": " ", **dict.fromkeys(("grade", "positive", "negative"), LIST_SEPARATOR)}  # of several columns
_IMPLIED = ("user_query", "ubi_doc", "search")  # roles that no message offers in place of another
_OUTCOME = {
    "clicked": ("clicked", "click", "is_clicked", "is_click", "was_clicked"),
    "action": ("action", "action_name", "event", "event_type", "event_name"),
}


def plain_name(name: str) -> str:
    """A column's name without its case, spaces and punctuation: "Doc ID" is doc_id."""
    return re.sub(r"[\s\-./:()#_\ufeff]+", "_", unicodedata.normalize("NFC", name).casefold()).strip("_")


@dataclass(frozen=True)
class Layout:
    kind: str
    aliases: Mapping[str, tuple[str, ...]]  # by role; the first name wins over the others
    required: tuple[tuple[str, ...], ...]  # one role out of each group
    headerless: Mapping[int, tuple[str, ...]] = field(default_factory=dict)  # roles, by column count
    keeps_fields: bool = False
    fallbacks: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # the first is taken, where no alias is
    numbered: Mapping[str, str] = field(default_factory=dict)  # a pattern, for columns that together make a list
    named: Mapping[str, list[str]] = field(default_factory=dict)  # the user's own names, by role

    def naming(self, named: Mapping[str, list[str]]) -> "Layout":
        for role, names in named.items():
            key = ("columns", self.kind, role)
            if role not in self.aliases:
                raise SettingError(key, "unknown key" + suggestion(role, self.aliases))
            if len(names) > 1 and role not in JOINED_BY:
                raise SettingError(key, "takes one column; only text, grade, positive and negative take several")
        return replace(self, named=named)

    def is_header(self, cells: Iterable[str]) -> bool:
        names = {plain_name(cell) for cell in cells}
        return all(any(self._matches(role, names) for role in group) for group in self.required)

    def count_roles(self, names: Iterable[str]) -> int:
        return sum(bool(self._matches(role, set(names))) for role in self.aliases)

    def assign(self, names: list[str], origin: str) -> dict[str, list[str]]:
        """The columns that play each role."""
        roles = {}
        for role, aliases in self.aliases.items():
            found = self._matches(role, set(names))
            if role not in self.named and aliases[0] in found:
                found = [aliases[0]]
            if role not in self.named and len(found) > 1 and found[0] in aliases:
                raise PriorlabError(
                    f"{origin}: the {role} could be any of {some(found)}; say which with {self.option(role)}"
                )
            if found:
                roles[role] = found
        for group in self.required:
            if not roles.keys() & set(group):
                role = next((role for role in group if role in self.named), group[0])
                raise self.missing(role, names, origin)
        return roles

    def missing(self, role: str, names: Iterable[str], origin: str) -> PriorlabError:
        wanted = some(self.named.get(role) or self.aliases[role])
        alternatives = next((group for group in self.required if role in group), (role,))
        options = " or ".join(self.option(other) for other in alternatives if other not in _IMPLIED)
        return PriorlabError(
            f"{origin}: no column for the {role} (looked for {wanted}; found {some(names, 12)}). Name it with {options}"
        )

    def option(self, role: str) -> str:
        return f"--columns.{self.kind}.{role} NAME"

    def _matches(self, role: str, names: set[str]) -> list[str]:
        if role in self.named:
            return [name for name in map(plain_name, self.named[role]) if name in names]
        taken = {plain_name(name) for chosen in self.named.values() for name in chosen}
        found = [name for name in self.aliases[role] if name in names - taken]
        if role in self.numbered and (several := sorted(filter(re.compile(self.numbered[role]).fullmatch, names))):
            return found or several
        return found or [name for name in self.fallbacks.get(role, ()) if name in names - taken][:1]


CORPUS = Layout(
    "corpus",
    {
        "id": ("id", *_DOC, "doc"),
        "title": ("title",),
        "text": ("text", "page_content", "body", "contents", "content", "passage", "abstract", "description"),
        "date": ("date", "published", "published_at", "created_at", "timestamp"),
        "source": ("source",),
        "author": ("author", "authors"),
        "parent": ("parent",),  # the document of which this row is a passage
    },
    required=(("id",),),
    headerless={2: ("id", "text")},
    keeps_fields=True,
    fallbacks={
        "id": (*_PRODUCT, "handle", "url_handle", "sku"),
        "title": ("name", "product_name", "product_title"),
        "text": ("body_html", "description_html", "product_description", "short_description"),
    },
)
QUERIES = Layout(
    "queries",
    {"id": ("id", *_QUERY), "text": ("text", "query", "query_text", "title"), "time": _TIME, "user": _USER},
    required=(("id",),),
    headerless={2: ("id", "text")},
    keeps_fields=True,
)
QRELS = Layout(
    "qrels",
    {
        "query": _QUERY,
        "query_text": ("query_text", "query"),
        "doc": (*_DOC, "doc"),
        "grade": ("grade", "relevance", "score", "label", "rel", "rating", "judgment", "judgement"),
        "split": ("split",),
        "rater": ("rater", "rater_id", "annotator", "annotator_id", "judge", "assessor", "completed_by", "worker_id"),
    },
    required=(("query", "query_text"), ("doc",)),
    keeps_fields=True,
    headerless={3: ("query", "doc", "grade"), 4: ("query", "", "doc", "grade")},
    fallbacks={"doc": _PRODUCT, "grade": ("esci_label", "rating_responses", "relevance_responses", "label_responses")},
    numbered={"grade": r"(rater|annotator|judge|assessor|rating|grade)_?(\d+|[a-z])"},
)
LINKS = Layout(
    "links",
    {"source": ("source", "from", "src"), "target": ("target", "to", "dst"), "time": _TIME},
    required=(("source",), ("target",)),
)
INTERACTIONS = Layout(
    "interactions",
    {
        "doc": _LOGGED_DOC,
        "value": ("value", "rating", "vote", "score"),
        "user": (*_USER, "client_id"),
        "time": _TIME,
        **_OUTCOME,
    },
    required=(("doc",),),
)
CLICKS = Layout(
    "clicks",
    {
        "search": ("search", "search_id", "request_id", "impression_id", "serp_id", "ranking", "ranking_id"),
        "query": _QUERY,
        "query_text": ("query_text", "query", "search_term", "keywords", "search_query", "fields_query"),
        "user_query": ("user_query",),  # UBI's, beside which `query_id` names one search
        "doc": ("doc", *_DOC, "object_id"),
        "ubi_doc": ("event_attributes_object_object_id",),
        "position": ("position", "rank", "ordinal", "pos", "event_attributes_position_ordinal", "item_list_index"),
        "page": ("page", "page_number", "page_no"),
        "shown_list": ("shown_list", "items", "query_response_hit_ids", "hit_ids", "doc_ids", "result_ids"),
        "event_id": ("id", "event_id"),
        "impressions": ("impressions", "views"),
        "user": (*_USER, "client_id", "user_pseudo_id", "visitor_id"),
        "time": _TIME,
        **_OUTCOME,
        "action_kind": ("type",),  # of an action that is only called an interaction
        "cart": ("cart", "carts", "added_to_cart", "add_to_cart"),
        "purchase": ("purchase", "purchases", "purchased", "orders", "ordered", "bought"),
        "team": ("team",),  # of a live test; training does not read it
    },
    required=(
        ("query", "query_text", "user_query", "search"),
        ("doc", "ubi_doc", "shown_list"),
        ("clicked", "action", "shown_list"),
    ),
    fallbacks={"doc": (*_PRODUCT, "sku"), "clicked": ("clicks",), "position": ("average_position", "avg_position")},
)
SCORES = Layout(
    "scores",
    {"doc": ("id", *_DOC, "doc"), "score": ("score", "quality", "prior", "value")},
    required=(("doc",), ("score",)),
    headerless={2: ("doc", "score")},
)
RUN = Layout(
    "run",
    {"query": _QUERY, "doc": (*_DOC, "doc"), "score": ("score",), "distance": DISTANCES, "rank": ("rank",)},
    required=(("query",), ("doc",), ("score", "distance", "rank")),
    fallbacks={"query": ("query", "query_text"), "doc": _PRODUCT, "score": ("similarity",), "rank": ("position",)},
)
TRIPLES = Layout(
    "triples",
    {"query": ("query", "anchor"), "positive": ("positive", "pos"), "negative": ("negative", "neg")},
    required=(("query",), ("positive",), ("negative",)),
    headerless={3: ("query", "positive", "negative")},
    numbered={"positive": r"(positive|pos)_?\d+", "negative": r"(negative|neg)_?\d+"},
)
LISTED = Layout(
    "listed", {"query": _QUERY, "docs": ("corpus_ids", "doc_ids")}, required=(("query",), ("docs",))
)  # each query's candidates, without scores
