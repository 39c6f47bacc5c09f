"""A seeded synthetic collection with planted priors.

Within a query's topic, a document is more often relevant if it is recent, well linked, or from a
good source. Its text shows none of the three, so BM25 cannot know them.
"""

import numpy as np
import polars as pl

from priorlab.core.context import DAY
from priorlab.data.ingest.parts import Parts

DEMO_VERSION = 1
HALF_LIFE_DAYS = 180
_START = 1_577_836_800  # 2020-01-01
_TOPICS = ("espresso", "bicycle", "garden", "violin", "telescope", "sourdough", "kayak", "chess", "camera", "pottery")
_ASPECTS = ("repair", "history", "price", "beginner", "safety", "storage", "cleaning", "design", "review", "tools")
_FILLER = ("guide", "notes", "tips", "overview", "report", "advice", "facts", "ideas", "answers", "basics")


def demo_parts(documents: int = 2000, queries: int = 600, seed: int = 0) -> Parts:
    random = np.random.default_rng(seed)
    ids = np.array([f"d{number}" for number in range(documents)])
    topic = random.integers(len(_TOPICS), size=documents)
    mentions = random.poisson(0.4, (documents, len(_ASPECTS)))
    dates = _START + np.round(random.uniform(0, 1200, documents) * DAY)
    source = random.integers(12, size=documents)
    source_quality = random.normal(0, 0.7, 12)[source]
    authority = random.normal(size=documents)
    texts = [
        " ".join([_TOPICS[t], *np.repeat(_ASPECTS, counts), *random.choice(_FILLER, random.integers(3, 12))])
        for t, counts in zip(topic, mentions, strict=True)
    ]
    corpus = pl.DataFrame({"id": ids, "text": texts, "date": dates, "source": [f"site{s}.example" for s in source]})

    target = np.repeat(np.arange(documents), random.poisson(2 * np.exp(authority)))
    linked_at = dates[target] + np.round(random.exponential(20, len(target)) * DAY)
    links = pl.DataFrame({"source": random.choice(ids, len(target)), "target": ids[target], "time": linked_at})

    times = _START + np.sort(np.round(random.uniform(700, 1200, queries) * DAY))
    asked, qrels = [], []
    for number, time in enumerate(times):
        about, aspects = random.integers(len(_TOPICS)), random.choice(len(_ASPECTS), 2, replace=False)
        asked.append(
            {"id": f"q{number}", "text": " ".join([_TOPICS[about], *np.take(_ASPECTS, aspects)]), "time": time}
        )
        prior = authority + source_quality - np.log(2) * (time - dates) / (HALF_LIFE_DAYS * DAY)
        utility = 2.5 * np.sqrt(mentions[:, aspects]).sum(1) + prior + random.gumbel(size=documents)
        best = np.argsort(np.where((topic == about) & (dates < time), -utility, np.inf))[:3]
        split = ("train", "train", "train", "dev", "test")[5 * number // queries]
        qrels += [
            {"split": split, "qid": f"q{number}", "doc": ids[d], "grade": g}
            for d, g in zip(best, (2, 1, 1), strict=True)
        ]
    return Parts(corpus, asked, {"test": qrels}, links)
