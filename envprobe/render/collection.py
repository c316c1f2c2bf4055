"""The progress and the text of `fleet collect`."""

import contextlib
from collections.abc import Callable, Iterator
from typing import TextIO

from envprobe.facts.fleet import Collection
from envprobe.render.style import Style
from envprobe.support.host_names import folded
from envprobe.support.text import counted


@contextlib.contextmanager
def progress_bar(total: int, stream: TextIO) -> Iterator[Callable[[], None]]:
    """Gives the function that counts one node as done. Nothing is drawn but on a terminal."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = ("Collecting", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(file=stream), transient=True, disable=not stream.isatty()) as progress:
        task = progress.add_task("", total=total)
        yield lambda: progress.advance(task)


def collection_text(collection: Collection, style: Style) -> str:
    done = len(collection.collected)
    total = len(collection.collected) + len(collection.missed)
    lines = [style(f"Collected {done:,} of {counted(total, 'node')} into {collection.folder}", "bold")]
    alike: dict[tuple[str, str], list[str]] = {}
    for one in collection.missed:
        alike.setdefault((one.kind, one.reason.replace(f" {one.node} ", " NODE ")), []).append(one.node)
    for (kind, reason), nodes in alike.items():
        reason = reason if nodes[1:] else reason.replace(" NODE ", f" {nodes[0]} ")
        lines.append(f"  {style(kind, 'bold', 'red')}  {style(folded(nodes))}: {style(reason)}")
    if kept := [one.node for one in collection.missed if one.kept]:
        lines.append(style(f"The last good fingerprint is kept for {folded(kept)}", "dim"))
    return "\n".join(lines)
