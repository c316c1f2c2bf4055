"""The system calls that Python's library lacks, and what several means of confinement share."""

from __future__ import annotations

import ctypes
import os
import re
import struct
from contextlib import suppress
from typing import NamedTuple

HARMLESS_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")

PR_SET_PDEATHSIG = 1
PR_SET_DUMPABLE = 4
PR_SET_CHILD_SUBREAPER = 36
PR_SET_NO_NEW_PRIVS = 38
_PR_SET_SECUREBITS = 28
_PR_CAP_AMBIENT, _PR_CAP_AMBIENT_RAISE = 47, 2
_SECBIT_NO_SETUID_FIXUP = 1 << 2
_CAP_DAC_OVERRIDE = 1
_CAPABILITY_VERSION_3 = 0x20080522

_LIBC = ctypes.CDLL(None, use_errno=True)
_LIBC.syscall.restype = ctypes.c_long


class Mount(NamedTuple):
    path: str
    options: list[str]
    kind: str


def call(name: str, *arguments: object, about: str | None = None) -> int:
    """A function of the C library. Raises OSError where it fails."""
    words = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    result: int = getattr(_LIBC, name)(*words)
    if result == -1:
        number = ctypes.get_errno()
        raise OSError(number, f"{about or name}: {os.strerror(number)}")
    return result


def prctl(option: int, first: int, second: int = 0) -> None:
    call("prctl", option, first, second, 0, 0)


def mounts() -> list[Mount]:
    """The topmost at each path."""
    found = {}
    with open("/proc/self/mountinfo", "rb") as table:
        for fields in (line.split(b" ") for line in table):
            path = os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda escape: bytes([int(escape[1], 8)]), fields[4]))
            found[path] = Mount(path, fields[5].decode().split(","), os.fsdecode(fields[fields.index(b"-") + 1]))
    return list(found.values())


def unix_sockets() -> list[str]:
    """The names of those in this network namespace: a path, or an abstract name with @ for each zero byte."""
    with suppress(OSError), open("/proc/net/unix", "rb") as table:
        rows = [line.rstrip(b"\n").split(None, 7) for line in table][1:]
        return list({os.fsdecode(row[7]) for row in rows if len(row) > 7})
    return []


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(folder.rstrip("/") + "/")


def drop_capabilities(may_read_all: bool) -> None:
    """Root goes on reading other users' models, as its real launch would. Writing is barred by other means."""
    header = ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITY_VERSION_3, 0))
    sets = ctypes.create_string_buffer(24)
    call("capget", header, sets)
    kept = struct.unpack("6I", sets.raw)[1] & (may_read_all << _CAP_DAC_OVERRIDE)
    call("capset", header, struct.pack("6I", kept, kept, kept, 0, 0, 0))
    if kept and os.geteuid() != 0:
        prctl(_PR_CAP_AMBIENT, _PR_CAP_AMBIENT_RAISE, _CAP_DAC_OVERRIDE)


def become_owner_of(folder: str) -> None:
    """In a container, so that the host's user can remove what is written to the folder."""
    owner = os.stat(folder)
    prctl(_PR_SET_SECUREBITS, _SECBIT_NO_SETUID_FIXUP)
    if owner.st_uid != os.geteuid():
        os.setgid(owner.st_gid)
        os.setuid(owner.st_uid)
        prctl(PR_SET_DUMPABLE, 1)
    drop_capabilities(may_read_all=True)
