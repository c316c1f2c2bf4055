"""A filter on system calls, for what namespaces and Landlock leave open.

The bindings of libseccomp need that library on the host, or in the image. The filter is simple enough to do without.
"""

from __future__ import annotations

import ctypes
import errno
import os
import socket
import struct
from typing import NamedTuple

from . import landlock
from .kernel import call

# Each machine's AUDIT_ARCH, in the order of the columns below.
_MACHINES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
_NUMBERS: dict[str, tuple[int, int | None]] = {
    "add_key": (248, 217),
    "chmod": (90, None),
    "chown": (92, None),
    "connect": (42, 203),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
    "fchown": (93, 55),
    "fchownat": (260, 54),
    "file_setattr": (469, 469),
    "fremovexattr": (199, 16),
    "fsetxattr": (190, 7),
    "futimesat": (261, None),
    "io_uring_setup": (425, 425),
    "keyctl": (250, 219),
    "kill": (62, 129),
    "lchown": (94, None),
    "lremovexattr": (198, 15),
    "lsetxattr": (189, 6),
    "mq_open": (240, 180),
    "mq_unlink": (241, 181),
    "msgctl": (71, 187),
    "msgget": (68, 186),
    "msgrcv": (70, 188),
    "msgsnd": (69, 189),
    "open": (2, None),
    "openat": (257, 56),
    "openat2": (437, 437),
    "pidfd_send_signal": (424, 424),
    "removexattr": (197, 14),
    "removexattrat": (466, 466),
    "request_key": (249, 218),
    "rt_sigqueueinfo": (129, 138),
    "rt_tgsigqueueinfo": (297, 240),
    "seccomp": (317, 277),
    "semctl": (66, 191),
    "semget": (64, 190),
    "semop": (65, 193),
    "semtimedop": (220, 192),
    "setxattr": (188, 5),
    "setxattrat": (463, 463),
    "shmat": (30, 196),
    "shmctl": (31, 195),
    "shmget": (29, 194),
    "socket": (41, 198),
    "tgkill": (234, 131),
    "tkill": (200, 130),
    "truncate": (76, 45),
    "utime": (132, None),
    "utimensat": (280, 88),
    "utimes": (235, None),
}
_SHARED_WITH_HOST = ("shm", "sem", "msg", "mq_")
_CHANGES_METADATA = ("chmod", "chown", "utime", "xattr", "setattr")

ALLOW, FAIL_WITH = 0x7FFF0000, 0x50000
_DENY, _ABSENT, _DO_NOTHING = FAIL_WITH | errno.EACCES, FAIL_WITH | errno.ENOSYS, FAIL_WITH | 0
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER_AT, _MACHINE_AT, _ARGUMENTS_AT = 0, 4, 16
_FIRST_X32_NUMBER = 0x40000000
_SET_MODE_FILTER = 1
# Else kernels before 5.16 switch on a defence against Spectre that slows all computing.
_SPEC_ALLOW = 4


class Argument(NamedTuple):
    position: int
    value: int
    mask: int = 0xFFFFFFFF


class Rule(NamedTuple):
    """The first that matches decides. A call that none matches is allowed."""

    name: str
    action: int
    only_with: tuple[Argument, ...] = ()


def knows_machine() -> bool:
    return os.uname().machine in _MACHINES and struct.calcsize("P") == 8


def number_of(name: str) -> int | None:
    return _NUMBERS[name][list(_MACHINES).index(os.uname().machine)]


def rules(is_isolated: bool, landlock_version: int) -> list[Rule]:
    """`is_isolated`: in namespaces of its own, or a container's."""
    families = [socket.AF_UNIX, *((socket.AF_INET, socket.AF_INET6) if is_isolated else ())]
    found = [Rule("socket", ALLOW, (Argument(0, family),)) for family in families]
    # This is how the C library lists network interfaces.
    found.append(Rule("socket", ALLOW, (Argument(0, socket.AF_NETLINK), Argument(2, socket.NETLINK_ROUTE))))
    found.append(Rule("socket", _DENY))
    # io_uring makes sockets past this filter, and no namespace covers the user's keys.
    found += [Rule(name, _ABSENT) for name in ("io_uring_setup", "add_key", "keyctl", "request_key")]
    if is_isolated:
        return found
    found += [Rule(name, _DENY) for name in _NUMBERS if name.startswith(_SHARED_WITH_HOST)]
    # Landlock does not guard these, and a filter cannot see paths. To deny them would break every copying of a file.
    found += [Rule(name, _DO_NOTHING) for name in _NUMBERS if any(part in name for part in _CHANGES_METADATA)]
    if landlock_version < landlock.GUARDS_TRUNCATION:
        found += [Rule("truncate", _DENY), Rule("openat2", _ABSENT)]
        for name, position in (("open", 1), ("openat", 2)):
            found.append(Rule(name, _DENY, (Argument(position, os.O_RDONLY | os.O_TRUNC, os.O_ACCMODE | os.O_TRUNC),)))
    return found


def install(chosen: list[Rule], flags: int = 0) -> int:
    program = [
        # A 32-bit program's calls have other numbers.
        _step(_LOAD, _MACHINE_AT),
        _step(_IF_EQUAL, _MACHINES[os.uname().machine], skip_if_so=1),
        _step(_RETURN, _ABSENT),
        _step(_LOAD, _NUMBER_AT),
        _step(_IF_AT_LEAST, _FIRST_X32_NUMBER, skip_if_not=1),
        _step(_RETURN, _ABSENT),
        *(step for rule in chosen for step in _steps(rule)),
        _step(_RETURN, ALLOW),
    ]
    code = ctypes.create_string_buffer(b"".join(program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    return call("syscall", number_of("seccomp"), _SET_MODE_FILTER, flags | _SPEC_ALLOW, header, about="seccomp")


def _steps(rule: Rule) -> list[bytes]:
    number = number_of(rule.name)
    if number is None:
        return []
    steps = [_step(_RETURN, rule.action)]
    for position, value, mask in rule.only_with:
        test = _step(_IF_EQUAL, value, skip_if_not=len(steps))
        steps = [_step(_LOAD, _ARGUMENTS_AT + 8 * position), _step(_AND, mask), test, *steps]
    return [_step(_LOAD, _NUMBER_AT), _step(_IF_EQUAL, number, skip_if_not=len(steps)), *steps]


def _step(operation: int, value: int, skip_if_so: int = 0, skip_if_not: int = 0) -> bytes:
    return struct.pack("HBBI", operation, skip_if_so, skip_if_not, value)
