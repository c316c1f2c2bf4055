"""What envprobe asks of a supervisor. It goes through a pipe, since the variables may hold secrets."""

from __future__ import annotations

from typing import NamedTuple


class Orders(NamedTuple):
    argv: list[str]
    env: dict[str, str]
    directory: str | None
    scratch: str
    memory_bytes: int
    # Beyond what is in the folder at the start.
    scratch_bytes: int
    most_processes: int
    # The paths that show the host's files. None outside a container.
    container_mounts: list[str] | None
