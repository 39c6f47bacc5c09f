"""Keep the top of the ranking."""

from pydantic import PositiveInt

from priorlab.core.candidates import Candidates
from priorlab.posterior.stage import Request, Stage


class Truncate(Stage):
    """What lies below `depth` is dropped."""

    def __init__(self, depth: PositiveInt) -> None:
        self.depth = depth

    def apply(self, ranking: Candidates, request: Request) -> Candidates:
        return ranking.top(self.depth)
