"""Keeps the page's data small: each distinct value is stored once, and named by its place."""

from collections.abc import Hashable, Iterable

from ..text import readable
from ..values import Finding, Prediction


class Pool:
    def __init__(self) -> None:
        self._places: dict[Hashable, int] = {}

    def add(self, value: Hashable) -> int:
        """A value is text, a number, None, or a tuple of values."""
        return self._places.setdefault(value, len(self._places))

    def prediction(self, prediction: Prediction, findings: Iterable[Finding]) -> int:
        found = ((f.cause, f.message, f.remedy, getattr(f, "basis", "")) for f in findings)
        places = tuple(self.add(tuple(map(self.add, texts))) for texts in found)
        return self.add((prediction, places))

    @property
    def values(self) -> list[object]:
        return [shown(value) for value in self._places]


def shown(value: object) -> object:
    """The value, with its text made safe to show."""
    if isinstance(value, str):
        return readable(value)
    return [shown(each) for each in value] if isinstance(value, tuple) else value
