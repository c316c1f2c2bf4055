"""How two hosts differ. Field names are the keys of `diff --json`."""

from typing import Any

from msgspec import Struct

from envprobe.facts.report import Finding, Verdict


class Difference(Struct, frozen=True):
    path: str
    a: Any
    b: Any
    # Whether the fact is one of those that the fingerprint hashes.
    decides: bool = False


class VerdictChange(Struct, frozen=True):
    # None for the host alone.
    launch: str | None
    a: Verdict
    b: Verdict
    only_on_a: tuple[Finding, ...]
    only_on_b: tuple[Finding, ...]


class Comparison(Struct, frozen=True):
    a: str
    b: str
    differences: tuple[Difference, ...]
    # Facts that only one of the two states, and that so may or may not differ.
    not_compared: tuple[str, ...]
    launches: tuple[VerdictChange, ...]
