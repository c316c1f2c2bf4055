"""Reads a fleet into its members, with one Host for each kind of them."""

import datetime
import os
from collections.abc import Iterable
from typing import Any, NamedTuple

from msgspec.structs import replace

from envprobe.facts.codec import SCHEMA_VERSION
from envprobe.facts.errors import InputError
from envprobe.facts.host import OTHER_REPORTS, Host
from envprobe.fleet.host_key import HostKey
from envprobe.fleet.sources import entries
from envprobe.importers.saved import host_in
from envprobe.support.host_names import natural_order

_NEVER = datetime.datetime.min.replace(tzinfo=datetime.timezone.utc)
_CLOCK_SKEW = datetime.timedelta(minutes=5)


class Member(NamedTuple):
    name: str
    source: str
    collected_at: str | None
    # An index into Census.kinds.
    kind: int
    memory_used: tuple[int | None, ...]

    @property
    def moment(self) -> datetime.datetime | None:
        try:
            moment = datetime.datetime.fromisoformat((self.collected_at or "").replace("Z", "+00:00"))
        except ValueError:
            return None
        return moment if moment.tzinfo else moment.replace(tzinfo=datetime.timezone.utc)

    @property
    def is_from_the_future(self) -> bool:
        return (self.moment or _NEVER) > datetime.datetime.now(datetime.timezone.utc) + _CLOCK_SKEW


class Census(NamedTuple):
    members: tuple[Member, ...]
    kinds: tuple[Host, ...]
    skipped: tuple[str, ...]
    superseded: int

    def host_of(self, member: Member) -> Host:
        """Its kind's facts, under its own name and with its own memory in use."""
        kind = self.kinds[member.kind]
        gpus = kind.gpus and tuple(
            replace(gpu, memory_used_bytes=used) for gpu, used in zip(kind.gpus, member.memory_used, strict=True)
        )
        return replace(kind, hostname=member.name, collected_at=member.collected_at, gpus=gpus)


def take_census(paths: Iterable[str], host_key: HostKey) -> Census:
    kinds: dict[bytes, tuple[int, Host]] = {}
    latest: dict[str, Member] = {}
    nameless = {}
    undatable = []
    skipped = []
    superseded = 0
    for source, document in entries(paths):
        try:
            if isinstance(document, InputError):
                raise document
            member = _member(source, document, host_key, kinds)
        except InputError as error:
            skipped.append(str(error))
            continue
        if isinstance(missing := document.get("missing"), dict) and OTHER_REPORTS in missing:
            skipped.append(f"{source}: its reports after the first, which describe another machine or environment")
        # Many machines call themselves localhost.
        if member.name.partition(".")[0] in ("", "localhost"):
            nameless[source] = member
        elif member.is_from_the_future:
            undatable.append(member)
        elif (rival := latest.setdefault(member.name, member)) is not member:
            superseded += 1
            latest[member.name] = max(member, rival, key=lambda one: one.moment or _NEVER)
    # A wrong clock leaves it open which fingerprint of a host is the latest, so neither hides the other.
    for member in undatable:
        name = f"{member.name} ({member.source})" if member.name in latest else member.name
        latest[name] = member._replace(name=name)
    for source, member in nameless.items():
        stem, extension = os.path.splitext(os.path.basename(source))
        name = source if stem in latest or ":" in extension else stem
        latest[name] = member._replace(name=name)
    members = sorted(latest.values(), key=lambda member: natural_order(member.name))
    return Census(tuple(members), tuple(host for _, host in kinds.values()), tuple(skipped), superseded)


def _member(source: str, document: dict[str, Any], host_key: HostKey, kinds: dict[bytes, tuple[int, Host]]) -> Member:
    facts = document["host"] if isinstance(document.get("host"), dict) else document
    # `fleet collect` adds the name by which it reached the node.
    name = document.get("node") or facts.get("hostname")
    collected_at = facts.get("collected_at")
    try:
        key = host_key.key(facts)
        is_sound = isinstance(name, str | None) and isinstance(collected_at, str | None)
    except (AttributeError, TypeError, ValueError, RecursionError):
        is_sound = False
    if not is_sound or document.get("schema_version") != SCHEMA_VERSION:
        host_in(document, source)
        raise InputError(f"{source}: not a fingerprint")
    if key not in kinds:
        kinds[key] = len(kinds), host_in(document, source)
    used = tuple([gpu.get("memory_used_bytes") for gpu in facts.get("gpus") or ()])
    return Member(name or "", source, collected_at, kinds[key][0], used)
