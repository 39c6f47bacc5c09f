"""Some rankings by the run itself, which what an export wrote must give too before it replaces anything."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from priorlab.core.candidates import Candidates
from priorlab.core.errors import PriorlabError
from priorlab.data.queries import Queries
from priorlab.exporters.composed import ComposedPrior
from priorlab.posterior.stage import Request

Hits = list[tuple[str, float]]
_LISTS, _HITS = 10, 50
_TOLERANCE = 0.01  # of the standard deviation of a list's scores


@dataclass(frozen=True)
class Sample:
    """Random documents with made-up scores, so that no likelihood has to run."""

    hits: list[Hits]  # with scores as the ranker gives them
    texts: list[str]  # of their queries
    expected: list[dict[str, float]]  # without the pruned

    @classmethod
    def of(cls, composed: ComposedPrior, with_texts: bool = False) -> "Sample":
        run, random = composed.run, np.random.default_rng(0)
        pipeline, ids = run.model.posterior, run.collection.corpus.ids
        rows = np.array([random.choice(len(ids), min(_HITS, len(ids)), replace=False) for _ in range(_LISTS)], np.int32)
        usual = next((fuse.fitted.incoming.usual for fuse in pipeline.fusions.values()), None) or (0.0, 1.0)
        scores = random.uniform(*usual, rows.shape)
        texts = [*run.model.partition.train.queries.texts[: _LISTS * with_texts], *[""] * _LISTS][:_LISTS]
        ranking = Candidates(rows, scores).keep(composed.is_kept[rows])
        request = pipeline.with_as_of(Request(Queries.typed(texts), run.model.priors))
        for stage in pipeline.additive.values():
            ranking = stage.apply(ranking, request)
        hits, expected = [], []
        for place, valid in enumerate(ranking.valid):
            hits.append(
                list(zip(ids.gather(rows[place]), (scores[place] / composed.incoming.factor).tolist(), strict=True))
            )
            expected.append(
                dict(zip(ids.gather(ranking.rows[place, valid]), ranking.scores[place, valid], strict=True))
            )
        return cls(hits, texts, expected)

    def check(self, rerank: Callable[[Hits, str], Mapping[str, float]], rounding: float = 1e-9) -> None:
        """`rerank` gives the scores of the hits that stay. They may differ from the run's by a constant."""
        for hits, text, expected in zip(self.hits, self.texts, self.expected, strict=True):
            found = rerank(hits, text)
            if found.keys() != expected.keys():
                raise _differs(f"it keeps {len(found)} of some hits, and the run {len(expected)}")
            wanted = np.array(list(expected.values()))
            errors = np.array([found[doc] for doc in expected]) - wanted
            if len(wanted) and not np.ptp(errors) <= _TOLERANCE * wanted.std() + rounding:
                worst = list(expected)[np.abs(errors - np.median(errors)).argmax()]
                raise _differs(f"'{worst}' is off by {np.ptp(errors):.3g}")

    def check_priors(self, priors_of: Callable[[list[str]], np.ndarray], factor: float, rounding: float = 1e-9) -> None:
        """Of a target that has one number a document, in the run's units, and -inf where it is pruned."""

        def rerank(hits: Hits, _: str) -> dict[str, float]:
            priors = priors_of([doc for doc, _ in hits])
            return {
                doc: raw * factor + prior for (doc, raw), prior in zip(hits, priors, strict=True) if prior > -np.inf
            }

        self.check(rerank, rounding)


def _differs(how: str) -> PriorlabError:
    return PriorlabError(f"the export does not rank as the run does ({how}), so nothing was replaced")
