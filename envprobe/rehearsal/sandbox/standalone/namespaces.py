"""A private view of the host: all read-only but the scratch folder, with no devices, network or other processes."""

from __future__ import annotations

import errno
import fcntl
import os
import socket
import stat
import struct
from contextlib import suppress

from .kernel import HARMLESS_DEVICES, call, is_within, mounts

_NEW_MOUNTS, _NEW_IPC, _NEW_USERS, _NEW_PIDS, _NEW_NETWORK = 0x20000, 0x8000000, 0x10000000, 0x20000000, 0x40000000
_READ_ONLY, _NO_SUID, _NO_DEVICES, _NO_EXEC = 1, 2, 4, 8
_REMOUNT, _BIND, _RECURSIVE, _PRIVATE = 0x20, 0x1000, 0x4000, 0x40000
_FLAGS = {"ro": _READ_ONLY, "nosuid": _NO_SUID, "nodev": _NO_DEVICES, "noexec": _NO_EXEC}
_MOUNT_SETATTR, _AT_FDCWD, _AT_RECURSIVE = 442, -100, 0x8000
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
_DEVICE_LINKS = {"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"}


def enter(with_users: bool) -> None:
    """The caller's next child is the first process of the new namespaces."""
    user, group = os.geteuid(), os.getegid()
    call("unshare", _NEW_MOUNTS | _NEW_IPC | _NEW_PIDS | _NEW_NETWORK | (_NEW_USERS if with_users else 0))
    if with_users:
        for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
            with open(f"/proc/self/{name}", "w") as file:
                file.write(text)


def furnish(scratch: str, shm_bytes: int, sockets: list[str]) -> None:
    """For the first process to call."""
    # Before all else: from here on, no mount is passed on to the host.
    _mount(None, "/", _RECURSIVE | _PRIVATE)
    writable = {path: (os.open(path, os.O_PATH), _flags_of(path)) for path in _present(*HARMLESS_DEVICES, scratch)}
    _make_all_read_only()
    _replace_dev(shm_bytes)
    for path, (source, flags) in writable.items():
        if path != scratch:
            os.close(os.open(path, os.O_CREAT))
        _mount(f"/proc/self/fd/{source}", path, _BIND)
        # A device takes writes on a read-only mount too. Its mode and owner do not.
        _mount(None, path, _REMOUNT | _BIND | flags | (_NO_DEVICES if path == scratch else _READ_ONLY))
    _mount(None, "/dev", _REMOUNT | _BIND | _READ_ONLY | _NO_SUID | _NO_DEVICES)
    # A read-only mount does not keep anybody from connecting to a socket on it.
    for path in filter(os.path.isabs, sockets):
        with suppress(OSError):
            if not is_within(path, scratch) and stat.S_ISSOCK(os.stat(path).st_mode):
                _mount("/dev/null", path, _BIND)
    _mount("proc", "/proc", _READ_ONLY | _NO_SUID | _NO_DEVICES | _NO_EXEC, "proc")
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


def _make_all_read_only() -> None:
    flags = _READ_ONLY | _NO_SUID | _NO_DEVICES
    with suppress(OSError):
        call("syscall", _MOUNT_SETATTR, _AT_FDCWD, b"/", _AT_RECURSIVE, struct.pack("4Q", flags, 0, 0, 0), 32)
        return
    # Before Linux 5.12, one mount at a time.
    for mount in mounts():
        try:
            _mount(None, mount.path, _REMOUNT | _BIND | flags | sum(_FLAGS.get(name, 0) for name in mount.options))
        except OSError as error:
            # Out of reach, or under another mount.
            if error.errno not in (errno.EACCES, errno.ENOENT, errno.EINVAL) or mount.path == "/":
                raise


def _replace_dev(shm_bytes: int) -> None:
    # Models are put in /dev/shm to load faster, so its folders stay readable.
    folders = {}
    with suppress(OSError):
        folders = {entry.path: os.open(entry, os.O_PATH) for entry in os.scandir("/dev/shm") if entry.is_dir()}
    _mount("tmpfs", "/dev", _NO_SUID | _NO_DEVICES, "tmpfs", "mode=755")
    for name, number in _DEVICE_LINKS.items():
        os.symlink(f"/proc/self/fd{number}", f"/dev/{name}")
    os.mkdir("/dev/shm")
    _mount("tmpfs", "/dev/shm", _NO_SUID | _NO_DEVICES, "tmpfs", f"size={shm_bytes}")
    for path, source in folders.items():
        os.mkdir(path)
        with suppress(FileNotFoundError):
            _mount(f"/proc/self/fd/{source}", path, _BIND | _RECURSIVE)


def _present(*paths: str) -> list[str]:
    return [path for path in paths if os.path.exists(path)]


def _flags_of(path: str) -> int:
    """A user namespace may not clear a flag that the host has set."""
    return os.statvfs(path).f_flag & sum(_FLAGS.values())


def _mount(source: str | None, target: str, flags: int, kind: str = "", options: str = "") -> None:
    texts = source and os.fsencode(source), os.fsencode(target), kind.encode() or None
    call("mount", *texts, flags, options.encode() or None, about=f"mount {target}")
