"""One prior over all of a corpus's fields."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from priorlab.core.console import notice
from priorlab.core.context import Context
from priorlab.core.errors import SettingError
from priorlab.data.collection import SideData
from priorlab.data.field_kinds import field_kinds, nearly_numbers
from priorlab.data.read.layouts import plain_name
from priorlab.priors.base import Prior
from priorlab.priors.field import Field
from priorlab.priors.parts import Selection

_DESCRIBED = 3


class Fields(Prior):
    """The sum of a `Field` for each column of numbers, categories or lists. Ids, dates and free text are skipped.

    Args:
        without: Fields to leave out.
        keep: Fields to use even if they look like target leakage. Other such fields are left out, with a notice.
        kinds: The fields to use, with the kind of each. By default they are found in the corpus.
    """

    is_tabular = True
    is_used: Tensor  # of each field; false where it gave the labels away

    def __init__(
        self,
        without: list[str] | None = None,
        keep: list[str] | None = None,
        kinds: dict[str, Literal["number", "category"]] | None = None,
    ) -> None:
        super().__init__()
        self.without = [plain_name(name) for name in without or []]
        self.keep = [plain_name(name) for name in keep or []]
        self.parts: list[Field] = []
        self.selection = Selection()
        self.has_kinds = kinds is not None
        self._make_parts(kinds or {})

    @property
    def used(self) -> list[Field]:
        return [part for part, is_used in zip(self.parts, self.is_used.tolist(), strict=True) if is_used]

    def reads(self, name: str) -> bool:
        return any(part.reads(name) for part in self.used)

    @property
    def fields_read(self) -> list[str]:
        return [part.column for part in self.used]

    def bind(self, evidence: SideData) -> None:
        super().bind(evidence)
        if not self.has_kinds:
            self._find_kinds()
        for part in self.used:
            part.bind(evidence)

    def prepare(self, rows: np.ndarray, context: Context) -> None:
        for part in self.used:
            part.prepare(rows, context)

    def screen(self, rows: np.ndarray, gains: np.ndarray) -> None:
        for place, part in enumerate(self.parts):
            if part.column not in self.keep and part.leaks_labels(rows, gains):
                self.is_used[place] = False
                notice(
                    f"{part.suspicion}, and is left out. "
                    f"If it was known before them, add: --priors.fields.keep '[{part.column}]'"
                )

    def features(self, rows: np.ndarray, context: Context) -> tuple[np.ndarray, ...]:
        return (np.zeros(len(rows), np.float32), *(part.features(rows, context) for part in self.used))

    def forward(self, *features: Tensor) -> Tensor:
        zeros, *of_fields = features
        return sum((part(feature) for part, feature in zip(self.used, of_fields, strict=True)), zeros)

    def penalty(self) -> Tensor | float:
        mean_squares = torch.stack([part.head.mean_square() for part in self.parts if part.head is not None])
        return sum((part.penalty() for part in self.parts), self.selection.penalty(mean_squares))

    def by_effect(self) -> list[tuple[Field, float]]:
        """Each field with the standard deviation of its term over the corpus, the largest first."""
        rows = np.arange(0, len(self.corpus), max(1, len(self.corpus) // 50_000))
        context = Context.single().repeated(len(rows))
        effects = [(part, float(part.scores(rows, context).std())) for part in self.used]
        return sorted(effects, key=lambda pair: -pair[1])

    def describe(self, weight: float) -> str:
        sentences = [part.describe(weight) for part, _ in self.by_effect()[:_DESCRIBED]]
        sentences = [sentence for sentence in sentences if sentence.startswith("Favours")] or sentences[:1]
        if left_out := [part.column for part in self.parts if part not in self.used]:
            sentences.append(f"Left out, as predicting the labels too well: {', '.join(left_out)}.")
        return " ".join(sentences)

    def _find_kinds(self) -> None:
        for name in self.without + self.keep:
            self.corpus.require_field(name)
        found = field_kinds(self.corpus)
        kinds = {name: kind for name, kind in found.items() if kind in ("number", "category")}
        kinds = {name: kind for name, kind in kinds.items() if name not in self.without}
        if not kinds:
            others = f"; its fields are {', '.join(found)}" if found else ""
            raise SettingError((), f"the corpus has no field of numbers or categories to use{others}")
        for name in found.keys() - kinds.keys() - set(self.without):
            if reason := nearly_numbers(self.corpus.field(name)):
                notice(f"the field {name} is not used: {reason}")
        self._make_parts(kinds)
        self.pin(kinds=kinds)
        self.has_kinds = True

    def _make_parts(self, kinds: dict) -> None:
        self.parts = [Field(name, kind) for name, kind in kinds.items()]
        self.heads = nn.ModuleList(self.parts)
        self.register_buffer("is_used", torch.ones(len(kinds), dtype=torch.bool))
