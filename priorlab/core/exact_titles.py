"""A query that spells a title wants that document. A bundle is served with this, so it needs only NumPy."""

import hashlib
import re
import unicodedata

import numpy as np

TITLE = "exact title"  # the name of this term of a score


def title_key(text: str) -> int:
    """The same for a title and for a query that spells it, in any case and punctuation; 0 for no words."""
    words = " ".join(re.findall(r"\w+", unicodedata.normalize("NFKC", text).casefold()))
    return int.from_bytes(hashlib.blake2b(words.encode(), digest_size=8).digest(), "little") if words else 0


def title_lift(scores: np.ndarray, has_title: np.ndarray) -> np.ndarray:
    """What puts one query's best hit of that title first. Among namesakes the priors still decide."""
    lift, best = np.zeros(len(scores)), int(np.where(has_title, scores, -np.inf).argmax())
    rival = scores[~has_title].max(initial=-np.inf)
    if has_title[best] and -np.inf < scores[best] <= rival:
        lift[best] = rival - scores[best] + 1e-6 * max(1.0, abs(rival))
    return lift
