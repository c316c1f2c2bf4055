"""Asking the matrix how the engine's release behaves."""

from collections.abc import Mapping

from envprobe.matrix.store import table
from envprobe.rules.context import Context


def behaves(context: Context, behaviour: str) -> bool:
    return released_in(context, table("sharding")["behaviours"][behaviour])


def released_in(context: Context, ranges: Mapping[str, str]) -> bool:
    """Whether the engine's release is in the range given for that engine."""
    releases = ranges.get(context.engine or "")
    return releases is not None and context.version_in(releases)
