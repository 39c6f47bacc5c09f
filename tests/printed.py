"""Whether the lines that a page shows as output were really printed."""

import math
import re

_NUMBER = r"[-+<]?\d[\d,]*(?:\.\d+)?(?:e-?\d+)?"


def unprinted(shown, printed):
    """The lines of `shown` that match none. `…` stands for any text, and a figure may be a little off."""
    lines = [" ".join(line.split()) for line in printed.splitlines()]
    wanted = [" ".join(line.split()) for line in shown.splitlines() if line.strip("─… ")]
    return [line for line in wanted if not any(_matches(line, own) for own in lines)]


def pattern_of(line):
    """A regular expression, with a group for each figure."""
    pieces = [re.split(_NUMBER, piece) for piece in line.split("…")]
    return ".*".join(f"({_NUMBER})".join(map(re.escape, words)) for words in pieces)


def _matches(line, printed):
    found = re.fullmatch(pattern_of(line), printed)
    return found is not None and all(map(_is_close, re.findall(_NUMBER, line), found.groups()))


def _is_close(shown, printed):
    first, second = (float(figure.replace(",", "").lstrip("<")) for figure in (shown, printed))
    return math.isclose(first, second, rel_tol=0.1, abs_tol=0.02 if "." in shown else 3)
