"""Team-draft interleaving: one page from two rankings, with the side that chose each result."""

import hashlib
from typing import Literal

from priorlab.core.errors import PriorlabError

Team = Literal["new", "old"] | None


def team_draft(new: list[int], old: list[int], key: object) -> list[tuple[int, Team]]:
    """In each round, both sides name their best result that is not yet placed, and a coin says which comes first.

    A result that both name has no team. Once a side has run out, the rest are the other's, which alone would show them.
    """
    coins = iter(_coins(key, len(new)))
    page: dict[int, Team] = {}
    left_of_new = (place for place in new if place not in page)
    left_of_old = (place for place in old if place not in page)
    for of_new, of_old in zip(left_of_new, left_of_old, strict=False):
        if of_new == of_old:
            page[of_new] = None
        elif next(coins) % 2:
            page[of_new], page[of_old] = "new", "old"
        else:
            page[of_old], page[of_new] = "old", "new"
    for place in new:
        page.setdefault(place, "new")
    for place in old:
        page.setdefault(place, "old")
    return list(page.items())


def _coins(key: object, count: int) -> bytes:
    """From a digest, since `hash` differs from one process to the next."""
    if key is None or key == "":
        raise PriorlabError("interleave needs a key that differs between searches, such as the search's id")
    return hashlib.shake_128(str(key).encode(errors="surrogatepass")).digest(count)
