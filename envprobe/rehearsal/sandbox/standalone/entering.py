"""The way from the supervisor to the confined program.

    supervisor ─ guard ─ [first process of the namespaces] ─ program

An attempt that fails may have changed its process for good, so each is made in a guard of its own. The guard and the
supervisor each end the whole tree if the other is killed.
"""

from __future__ import annotations

import os
import resource
import select
import signal
import socket
import stat
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, NoReturn

from . import kernel, landlock, namespaces, processes, referee, seccomp
from .orders import Orders

_NICENESS = 10
_OTHER_CONTAINER_DEVICES = ("/dev/tty", "/dev/ptmx", "/dev/console")


class Refused(Exception):
    """No other means would help. The text is a sentence for the user."""


class Started(NamedTuple):
    means: str
    # It has a network, processes and /dev/shm of its own.
    is_isolated: bool
    guard: int


class _Attempt(NamedTuple):
    means: str
    with_users: bool = False

    @property
    def is_isolated(self) -> bool:
        return self.means != "landlock"

    def own_folders(self, orders: Orders) -> list[str]:
        return [orders.scratch, "/dev/shm"] if self.is_isolated else [orders.scratch]


def start(orders: Orders, commands: int) -> Started:
    """Gives up as soon as `commands` can be read: a dead network drive can hold up a start for ever."""
    if not seccomp.knows_machine() or not processes.can_list_children():
        raise Refused(
            "The sandbox needs 64-bit Linux on x86 or Arm, with a kernel that lists each process's children in /proc. "
            "Rehearse on another machine, with --host."
        )
    if orders.container_mounts is not None:
        attempts = [_Attempt("container")]
    else:
        # Root needs no user namespace, and in one it could not read other users' files.
        attempts = [_Attempt("namespaces")] if os.geteuid() == 0 else []
        attempts += [_Attempt("namespaces", with_users=True), _Attempt("landlock")]
    failures = {}
    for attempt in attempts:
        try:
            return _try(attempt, orders, commands)
        except OSError as error:
            failures[attempt.means] = error
    if "container" in failures:
        raise Refused(f"The container is not safe to rehearse in ({failures['container']}). Run envprobe inside it.")
    raise Refused(
        f"The engine cannot be kept from the GPUs, network and files here: namespaces failed "
        f"({failures['namespaces']}), and so did Landlock ({failures['landlock']}). Allow user namespaces, "
        "or use Linux 5.13 or later with Landlock switched on, or rehearse on another machine, with --host."
    )


def _try(attempt: _Attempt, orders: Orders, commands: int) -> Started:
    # Each process on the way reports a failure here. Once the program runs, nobody holds the other end.
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    supervisor, sockets = os.getpid(), kernel.unix_sockets()
    with ours:
        with theirs:
            guard = _fork(lambda: _guard(attempt, orders, theirs, supervisor, sockets), theirs)
        message, listeners = _receive(ours, commands)
        if listeners:
            message, _ = _receive(ours, commands)
    if not message:
        for listener in listeners:
            referee.Referee(listener, guard, attempt.own_folders(orders), sockets).start()
        return Started(attempt.means, attempt.is_isolated, guard)
    processes.kill_all()
    kind, _, text = message.decode(errors="replace").partition(" ")
    raise Refused(text) if kind == "refused" else OSError(text)


def _receive(reports: socket.socket, commands: int) -> tuple[bytes, list[int]]:
    if commands in select.select([reports.fileno(), commands], [], [])[0]:
        raise Refused("The rehearsal was stopped before the engine started.")
    return socket.recv_fds(reports, 4096, 1)[:2]


def _fork(work: Callable[[], int], report: socket.socket) -> int:
    if pid := os.fork():
        return pid
    status = 125
    try:
        status = work()
    except Exception as error:
        kind = "refused" if isinstance(error, Refused) else "failed"
        report.send(f"{kind} {getattr(error, 'strerror', None) or error}".encode(errors="replace")[:4000])
    finally:
        os._exit(status)


def _guard(attempt: _Attempt, orders: Orders, report: socket.socket, supervisor: int, sockets: list[str]) -> int:
    # The program gets no handle on anything outside, such as the pipe that keeps the janitor waiting.
    for number in map(int, os.listdir("/proc/self/fd")):
        if number > 2:
            with suppress(OSError):
                os.set_inheritable(number, False)
    os.setsid()
    # Where the scheduler groups processes by session, it is the session's niceness that counts.
    _set_own("autogroup", _NICENESS)
    may_read_all = os.geteuid() == 0 or attempt.means == "container"

    def program() -> int:
        _confine(attempt, orders, may_read_all, report)
        _become_program(orders)

    def first_process() -> int:
        kernel.prctl(kernel.PR_SET_PDEATHSIG, signal.SIGKILL)
        namespaces.furnish(orders.scratch, 2 * orders.memory_bytes, sockets)
        return _look_after(_fork(program, report), report)

    # The program inherits these. They come first, since /proc is about to be read-only.
    _set_own("oom_score_adj", 1000)
    _set_own("coredump_filter", 0)
    if attempt.means == "namespaces":
        namespaces.enter(attempt.with_users)
    elif attempt.means == "container":
        _inspect_container(orders)
    elif not landlock.version():
        raise OSError("this kernel does not offer it")
    # When a namespace's first process dies, the kernel kills the rest. Without one, that is left to the guard.
    signal.signal(signal.SIGTERM, signal.SIG_DFL if attempt.means == "namespaces" else _end_all)
    kernel.prctl(kernel.PR_SET_CHILD_SUBREAPER, 1)
    kernel.prctl(kernel.PR_SET_PDEATHSIG, signal.SIGTERM)
    if os.getppid() != supervisor:
        return 125
    return _look_after(_fork(first_process if attempt.means == "namespaces" else program, report), report)


def _end_all(number: int, _: object) -> NoReturn:
    processes.kill_all()
    os._exit(128 + number)


def _look_after(child: int, report: socket.socket) -> int:
    report.close()
    return processes.wait_for(child)


def _set_own(name: str, value: int) -> None:
    with suppress(OSError), open(f"/proc/self/{name}", "w") as setting:
        setting.write(str(value))


def _inspect_container(orders: Orders) -> None:
    """A runtime's own settings can add what no option takes away."""
    for parent, folders, names in os.walk("/dev"):
        folders[:] = [name for name in folders if name not in ("pts", "shm", "mqueue")]
        for path in {f"{parent}/{name}" for name in names} - {*kernel.HARMLESS_DEVICES, *_OTHER_CONTAINER_DEVICES}:
            if stat.S_IFMT(os.lstat(path).st_mode) in (stat.S_IFCHR, stat.S_IFBLK):
                raise OSError(f"the runtime gave it the device {path}")
    if landlock.version() >= landlock.MOVES_FILES:
        return
    # Docker before 25, and Podman, do not make read-only what is mounted further down.
    for mount in kernel.mounts():
        is_hosts = any(kernel.is_within(mount.path, folder) for folder in orders.container_mounts or ())
        if is_hosts and "rw" in mount.options and not kernel.is_within(mount.path, orders.scratch):
            raise OSError(f"the runtime left {mount.path} writable")


def _confine(attempt: _Attempt, orders: Orders, may_read_all: bool, report: socket.socket) -> None:
    for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    # Its own group, so that a signal to that group spares the guard.
    os.setpgid(0, 0)
    os.nice(_NICENESS)
    # At 0, the kernel still hands the core to a program such as apport. At 1 it does not.
    limit = 1 if resource.getrlimit(resource.RLIMIT_CORE)[1] else 0
    resource.setrlimit(resource.RLIMIT_CORE, (limit, limit))
    kernel.prctl(kernel.PR_SET_NO_NEW_PRIVS, 1)
    kernel.drop_capabilities(may_read_all)
    version = landlock.version()
    # The first Landlock lets no file move between folders, so it is used only where there is nothing else.
    if not attempt.is_isolated or version >= landlock.MOVES_FILES:
        landlock.restrict(attempt.own_folders(orders), version, sees_hosts_devices=not attempt.is_isolated)
    seccomp.install(seccomp.rules(attempt.is_isolated, version))
    if (listener := referee.listen(attempt.is_isolated, version)) is not None:
        socket.send_fds(report, [b"listener"], [listener])


def _become_program(orders: Orders) -> NoReturn:
    env = orders.env if orders.container_mounts is None else {**os.environ, **orders.env}
    try:
        os.chdir(orders.directory or ".")
    except (OSError, ValueError) as error:
        raise Refused(f"The launch's folder {orders.directory} cannot be entered: {_cause(error)}.") from None
    try:
        os.execvpe(orders.argv[0], orders.argv, env)
    except (OSError, ValueError) as error:
        raise Refused(f"{orders.argv[0]} could not be started: {_cause(error)}.") from None


def _cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)
