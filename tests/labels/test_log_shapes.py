"""One log, saved as different tools would."""

import json

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import priorlab
from priorlab import PriorlabError
from priorlab.core.console import collect_notices
from tests.labels.logs import World

LOG = World.of(0, queries=12).log(searches=5).with_columns(query="term " + pl.col("query_id")).drop("query_id")
SEARCHES = [own for _, own in LOG.group_by("search", maintain_order=True)]


def counts(folder, *tables, **settings):
    paths = []
    for number, table in enumerate(tables):
        if isinstance(table, pl.DataFrame):
            table.write_csv(path := folder / f"{number}.csv")
        else:
            (path := folder / f"{number}.jsonl").write_text("\n".join(map(json.dumps, table)))
        paths.append(path)
    clicks = priorlab.load_collection(clicks=paths, **settings).clicks
    return clicks.group_by("query", "doc", "position").agg(pl.sum("shown", "clicked", "reward")).sort(pl.all())


def summed():
    return [LOG.group_by("query", "doc", "position").agg(views=pl.len(), clicks=pl.sum("clicked"))]


def metarank():
    events = []
    for own in SEARCHES:
        search, fields = own["search"][0], [{"name": "query", "value": own["query"][0], "type": "string"}]
        events.append({"event": "ranking", "id": search, "fields": fields, "items": [{"id": d} for d in own["doc"]]})
        for doc in own.filter(clicked=1)["doc"]:
            events.append({"event": "interaction", "id": search + doc, "ranking": search, "type": "click", "item": doc})
    return [events]


def ubi_in_two_files():
    queries = [
        {"query_id": own["search"][0], "user_query": own["query"][0], "query_response_hit_ids": own["doc"].to_list()}
        for own in SEARCHES
    ]
    events = [
        {"action_name": "click", "query_id": search, "event_attributes": {"object": {"object_id": doc}}}
        for search, doc in LOG.filter(clicked=1).select("search", "doc").iter_rows()
    ]
    return [events, queries]


def analytics():
    names = {"search": "search_id", "query": "search_term", "doc": "item_id", "position": "item_list_index"}
    events = [LOG.with_columns(event_name=pl.lit("view_item_list"))]
    events.append(LOG.filter(clicked=1).with_columns(event_name=pl.lit("select_item")))
    return [pl.concat(events).drop("clicked").rename(names).with_columns(event_timestamp=1_700_000_000_000_123)]


def paged():
    place = pl.col("position") - 1
    return [LOG.with_columns(page=1 + place // 3, position=1 + place % 3)]


def with_stray_rows():
    first = LOG.head(1)
    strays = [
        first.with_columns(pl.lit(None).alias(name), search=pl.lit(name)) for name in ("query", "doc", "position")
    ]
    return [pl.concat([*strays, first.with_columns(position=0), LOG], how="vertical_relaxed")]


def respelled():
    is_odd = pl.col("search").str.starts_with("s1")
    return [LOG.with_columns(pl.when(is_odd).then(pl.col("query").str.replace("term ", "Term  ")).otherwise("query"))]


def by_week():
    return [LOG.head(160), LOG.slice(160)]


@pytest.mark.parametrize(
    "shape", [summed, metarank, ubi_in_two_files, analytics, paged, with_stray_rows, respelled, by_week]
)
def test_every_shape_gives_the_same_counts(tmp_path, shape):
    expected = counts(tmp_path, LOG)
    assert (expected["shown"].sum(), expected["clicked"].sum()) == (len(LOG), LOG["clicked"].sum())
    assert counts(tmp_path, *shape()).equals(expected)


@pytest.mark.parametrize(
    ("tables", "option", "cure"),
    [
        ([summed()[0].rename({"views": "n"})], "--columns.clicks.impressions", {"impressions": "n"}),
        ([paged()[0].rename({"page": "p"})], "--columns.clicks.page", {"page": "p"}),
        ([LOG.rename({"position": "slot"})], "--columns.clicks.position", {"position": "slot"}),
    ],
)
def test_the_option_that_a_refusal_names_gives_the_right_counts(tmp_path, tables, option, cure):
    with pytest.raises(PriorlabError, match=option):
        counts(tmp_path, *tables)
    assert counts(tmp_path, *tables, columns={"clicks": cure}).equals(counts(tmp_path, LOG))


def test_ubi_events_alone_ask_for_their_queries(tmp_path):
    with pytest.raises(PriorlabError, match="a second --clicks"):
        counts(tmp_path, ubi_in_two_files()[0])


def test_a_purchase_is_at_least_a_click_and_the_weightiest_action_counts(tmp_path):
    events = [("impression", doc) for doc in "abc"] + [("purchase", "a"), ("click", "b"), ("add_to_cart", "b")]
    log = [
        {"search": "s", "query": "q", "action": act, "doc": doc, "position": "abc".index(doc) + 1}
        for act, doc in events
    ]
    assert counts(tmp_path, log)["reward"].to_list() == [1, 1, 0]
    weighted = counts(tmp_path, log, reading={"actions": {"add_to_cart": 3, "purchase": 10}})
    assert weighted["reward"].to_list() == [10, 3, 0] and weighted["clicked"].to_list() == [1, 1, 0]


def test_no_one_user_decides_and_nobody_is_not_a_user(tmp_path):
    people = LOG.with_columns(user=pl.col("search"))
    bot = pl.concat(LOG.with_columns(pl.col("search") + str(n), clicked=pl.lit(1, pl.Int64)) for n in range(3))
    with collect_notices() as notices:
        bounded = counts(tmp_path, pl.concat([people, bot.with_columns(user=pl.lit("crawler"))]))
    assert bounded["shown"].sum() == pytest.approx(len(LOG) + 5 * 8, abs=0.1) and "'crawler'" in notices[0]
    guests = counts(tmp_path, pl.concat([people, bot.with_columns(user=pl.lit("guest"))]))
    assert guests["shown"].sum() == 4 * len(LOG)


CELLS = st.sampled_from([None, "", "0", "1", "2", "-1", "1.5", "x", "click", "impression", "1e99", ["a", "b"], [{}]])
NAMES = ["search", "query", "doc", "position", "clicked", "action", "impressions", "page", "items", "user", "purchase"]


@given(st.lists(st.dictionaries(st.sampled_from(NAMES), CELLS), max_size=8))
def test_any_rows_give_counts_or_a_clear_error(rows):
    sound = [{"search": "s", "query": "q", "doc": str(n), "position": n, "clicked": n % 2} for n in range(1, 9)]
    try:
        clicks = priorlab.collection_from_frames(
            clicks=[own | row for own, row in zip(sound, rows, strict=False)]
        ).clicks
    except PriorlabError:
        return
    assert clicks["position"].min() >= 1 and clicks["shown"].is_finite().all() and not clicks["doc"].has_nulls()


@pytest.mark.parametrize(
    "names",
    [["counts.csv"], ["shown-lists.jsonl"], ["ubi-events.jsonl", "ubi-queries.jsonl"], ["analytics-events.csv"]],
)
def test_logs_from_public_bug_reports(real_data, names):
    folder = real_data.parent / "user-files/shop-logs"
    collection = priorlab.load_collection(clicks=[folder / f"{name}.gz" for name in names])
    assert (len(collection.queries), *collection.clicks.select(pl.sum("shown", "clicked")).row(0)) == (30, 3000, 745)
