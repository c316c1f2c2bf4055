"""Where Landlock is too old to guard the host's Unix sockets and processes, the kernel asks the supervisor each time.

This stops mistakes. A hostile program could change a socket's address between the answer and the call.
"""

from __future__ import annotations

import errno
import fcntl
import os
import re
import select
import socket
import struct
import threading
from contextlib import suppress

from . import landlock, processes, seccomp
from .kernel import is_within

_ASK = 0x7FC00000
_NEW_LISTENER, _NO_INTERRUPTION = 1 << 3, 1 << 5
_RECEIVE, _SEND = 0xC0502100, 0xC0182101
_QUESTION, _ANSWER = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")
_GO_ON = 1
_FIRST_KERNEL = (5, 5)
_SIGNALLING = ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo")
_LONGEST_ADDRESS = 110


def listen(is_isolated: bool, landlock_version: int) -> int | None:
    """For the program to call. Gives the handle on which the questions come, if any are needed and can be asked."""
    rules = []
    if landlock_version < landlock.GUARDS_SOCKETS:
        rules.append(seccomp.Rule("connect", _ASK))
    if landlock_version < landlock.GUARDS_SIGNALS and not is_isolated:
        rules += [seccomp.Rule(name, _ASK) for name in _SIGNALLING]
        rules.append(seccomp.Rule("pidfd_send_signal", seccomp.FAIL_WITH | errno.ENOSYS))
    if rules and tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= _FIRST_KERNEL:
        # The second flag is from Linux 5.19. Both ways fail where a container's runtime listens already.
        for flags in (_NEW_LISTENER | _NO_INTERRUPTION, _NEW_LISTENER):
            with suppress(OSError):
                return seccomp.install(rules, flags)
    return None


class Referee(threading.Thread):
    def __init__(self, listener: int, guard: int, own_folders: list[str], host_sockets: list[str]) -> None:
        super().__init__(daemon=True)
        self._listener, self._guard = listener, guard
        self._own_folders, self._host_sockets = own_folders, set(host_sockets)

    def run(self) -> None:
        questions = select.poll()
        questions.register(self._listener, select.POLLIN)
        while questions.poll()[0][1] & select.POLLIN:
            # The one who asked may have died since.
            with suppress(OSError):
                self._answer_one()

    def _answer_one(self) -> None:
        question = fcntl.ioctl(self._listener, _RECEIVE, bytes(_QUESTION.size))
        ticket, asker, _, number, _, _, first, second, third, *_ = _QUESTION.unpack(question)
        if number == seccomp.number_of("connect"):
            error = 0 if self._may_connect(asker, second, third) else errno.EACCES
        else:
            (target,) = struct.unpack("i", struct.pack("I", first & 0xFFFFFFFF))
            error = self._signal_error(target)
        fcntl.ioctl(self._listener, _SEND, _ANSWER.pack(ticket, 0, -error, 0 if error else _GO_ON))

    def _may_connect(self, asker: int, address_at: int, length: int) -> bool:
        try:
            with open(f"/proc/{asker}/mem", "rb", buffering=0) as memory:
                address = os.pread(memory.fileno(), min(length, _LONGEST_ADDRESS), address_at)
            directory = os.readlink(f"/proc/{asker}/cwd")
        except (OSError, OverflowError):
            # Some hosts let nobody read another process. To deny would cut the engine off from itself.
            return True
        family, name = address[:2], address[2:]
        if family != struct.pack("H", socket.AF_UNIX):
            return True
        if name.startswith(b"\0"):
            return os.fsdecode(name.replace(b"\0", b"@")) not in self._host_sockets
        path = os.path.realpath(os.path.join(directory, os.fsdecode(name.partition(b"\0")[0])))
        return any(is_within(path, folder) for folder in self._own_folders)

    def _signal_error(self, target: int) -> int:
        """`target` is a process, a thread, or below 0 a group. 0 is the asker's own group."""
        if target == 0 or (self._is_confined(target) if target > 0 else -target in self._own_groups()):
            return 0
        try:
            os.kill(target, 0)
        except OSError as error:
            return error.errno or errno.EPERM
        return errno.EPERM

    def _is_confined(self, pid: int) -> bool:
        while pid := processes.parent_of(pid):
            if pid == self._guard:
                return True
        return False

    def _own_groups(self) -> set[int]:
        groups = set()
        for pid in processes.descendants():
            with suppress(OSError):
                groups.add(os.getpgid(pid))
        return groups - {self._guard}
