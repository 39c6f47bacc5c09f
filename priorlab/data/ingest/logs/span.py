"""Which searches a log holds, so that a later one can be told from it."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Searches:
    files: list[str] = field(default_factory=list)  # their digests
    first: float | None = None  # None without times
    last: float | None = None

    def come_after(self, other: "Searches") -> bool:
        """By their times; without those, if they are of other files."""
        if self.first is not None and other.last is not None:
            return self.first > other.last
        return bool(self.files and other.files) and not set(self.files) & set(other.files)


@dataclass(frozen=True)
class LogSpan:
    whole: Searches = Searches()
    held_out: Searches = Searches()
