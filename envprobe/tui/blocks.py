"""Blocks of text. Unlike Rich's tables they can be compared, so what has not changed is not laid out again."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from rich.console import Console, ConsoleOptions, RenderableType
from rich.segment import Segment
from rich.text import Text


@dataclass(init=False)
class Stack:
    parts: tuple[RenderableType, ...]

    def __init__(self, *parts: RenderableType) -> None:
        self.parts = parts

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[RenderableType]:
        yield from self.parts


@dataclass(init=False)
class Hanging:
    """Labels, each with a block that wraps beside it."""

    rows: tuple[tuple[Text, RenderableType], ...]
    gap: int

    def __init__(self, rows: Iterable[tuple[Text, RenderableType]], gap: int = 1) -> None:
        self.rows = tuple(rows)
        self.gap = gap

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Segment]:
        margin = max((label.cell_len for label, _ in self.rows), default=0) + self.gap
        beside = options.update(width=max(options.max_width - margin, 1), height=None, overflow="fold")
        for label, block in self.rows:
            for number, segments in enumerate(console.render_lines(block, beside, pad=False)):
                yield from () if number else label.render(console)
                yield Segment(" " * (margin if number else margin - label.cell_len))
                yield from (*segments, Segment.line())


class LaidOut:
    """Textual renders a block once to measure it and again to paint it, at each width that it tries."""

    def __init__(self, block: RenderableType) -> None:
        self._block = block
        self._by_width: dict[int, list[Segment]] = {}

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> list[Segment]:
        if options.max_width not in self._by_width:
            self._by_width[options.max_width] = list(Segment.simplify(console.render(self._block, options)))
        return self._by_width[options.max_width]
