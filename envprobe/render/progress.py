"""The stage that a rehearsal is in, on one line of a terminal."""

import contextlib
import os
from typing import TextIO

from envprobe.matrix.tables.rehearsing import rehearsing_table
from envprobe.render.style import style_for
from envprobe.workflow.rehearsing.rehearsals import Progress

_CLEAR = "\r\x1b[K"


class StageLine:
    """Writes nothing to a file or a pipe, and leaves nothing on a terminal."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream if stream.isatty() and os.environ.get("TERM") != "dumb" else None

    def __enter__(self) -> "StageLine":
        return self

    def __exit__(self, *failure: object) -> None:
        self._write("")

    def show(self, progress: Progress) -> None:
        stages = list(rehearsing_table().stages)
        launch = progress.launch
        done = stages.index(progress.stage) + 1 if progress.stage in stages else 0
        bar = ("#" * done).ljust(len(stages), ".")
        subject = ("a fix for " if progress.is_fix else "") + (launch.name or launch.model or launch.engine or "")
        self._write(f"[{bar}] {progress.stage}: rehearsing {subject}")

    def _write(self, text: str) -> None:
        if self._stream is not None:
            style = style_for(self._stream)
            with contextlib.suppress(OSError):
                print(_CLEAR + style(" ".join(text.split())[: style.width - 1]), end="", file=self._stream, flush=True)
