"""The `criteria` section of a config: what a run must show to be shipped."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, model_validator

from priorlab.data.source import AS_LIST, AbsolutePath, Settings


class QuerySet(Settings):
    """Queries that must not suffer: those of a file, those whose fields have these values, or those that are both."""

    most_loss: NonNegativeFloat = 0.0  # of their mean
    queries: AbsolutePath | None = None  # their ids or their texts
    where: dict[str, Annotated[list[str], AS_LIST]] = {}

    @model_validator(mode="after")
    def _names_some(self) -> "QuerySet":
        if not self.queries and not self.where:
            raise ValueError("say which queries, with queries: FILE or where: {FIELD: VALUE}")
        return self


class Criteria(Settings):
    margin: NonNegativeFloat = 0.01  # the gain's 95% interval must lie above minus this, and not wholly below 0
    least_gain: float | None = None  # of the mean
    sets: dict[str, QuerySet] = {}
    most_known_item_loss: Annotated[float, Field(ge=0, le=1)] | None = None  # as a share of the searches
