"""The `criteria` section of a config: what a run must show to be shipped."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, model_validator

from priorlab.data.source import AS_LIST, AbsolutePath, Settings


class QuerySet(Settings):
    """Queries that must not suffer: those of a file, those whose fields have these values, or those that are both."""

    most_loss: NonNegativeFloat = 0.0  # the largest drop allowed in these queries' mean metric
    queries: AbsolutePath | None = None  # a file of the queries' ids or texts
    where: dict[str, Annotated[list[str], AS_LIST]] = {}  # select the queries whose field has one of these values

    @model_validator(mode="after")
    def _names_some(self) -> "QuerySet":
        if not self.queries and not self.where:
            raise ValueError("say which queries, with queries: FILE or where: {FIELD: VALUE}")
        return self


class Criteria(Settings):
    # a run passes if it is at most this much worse, at 95% confidence, and is not significantly worse
    margin: NonNegativeFloat = 0.01
    least_gain: float | None = None  # the smallest mean gain that passes
    sets: dict[str, QuerySet] = {}  # named sets of queries that must not get worse
    # the largest share of searches for a title that may get worse
    most_known_item_loss: Annotated[float, Field(ge=0, le=1)] | None = None
