"""An estimate with its two ends."""

from collections.abc import Sequence
from typing import NamedTuple

GIB = 2**30


class Span(NamedTuple):
    low: float
    likely: float
    high: float

    def plus(self, other: "Span") -> "Span":
        return Span(self.low + other.low, self.likely + other.likely, self.high + other.high)

    def minus(self, other: "Span") -> "Span":
        return Span(self.low - other.high, self.likely - other.likely, self.high - other.low)

    def times(self, other: "Span") -> "Span":
        """For spans that are not negative."""
        return Span(self.low * other.low, self.likely * other.likely, self.high * other.high)

    def at_most(self, other: "Span") -> "Span":
        return Span(*map(min, self, other))

    def at_least(self, other: "Span") -> "Span":
        return Span(*map(max, self, other))


def exactly(value: float) -> Span:
    return Span(value, value, value)


def gibibytes(ends: Sequence[float]) -> Span:
    return Span(*(end * GIB for end in ends))
