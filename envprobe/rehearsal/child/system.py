"""The operating system as the engine sees it. It lets the engine go on without what the sandbox forbids."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import glob
import itertools
import mmap
import multiprocessing
import multiprocessing.heap
import multiprocessing.resource_tracker
import multiprocessing.synchronize
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping
from typing import Any

from . import seams, stages
from .pretended import Unrehearsable, returns

_IP = (socket.AF_INET, socket.AF_INET6)
_thread = threading.local()
_free_ports = itertools.count(40000)
_semaphores: list[mmap.mmap] = []


def pretend(machine: Mapping[str, Any], data: Mapping[str, Any]) -> None:
    _fork_every_process()
    _share_memory_privately()
    socket.socket = PretendedSocket  # type: ignore[misc]
    seams.wrap(["socket:getaddrinfo"], _resolve)
    seams.wrap(["time:sleep"], _sleep)
    seams.wrap(["zmq.sugar.socket:Socket.bind", "zmq.sugar.socket:Socket.connect"], _over_unix_socket)
    seams.replace(["zmq.sugar.socket:Socket.bind_to_random_port"], lambda original: _bind_to_free_port)
    _refuse_builds(data["build_programs"])
    if machine["has_nvcc"] is not False:
        seams.after_import("torch.version", _provide_nvcc)
    seams.wrap(["psutil:virtual_memory"], lambda read: _with_ram(read(), machine["ram_bytes"] or 1 << 42))


def _fork_every_process() -> None:
    """A fork inherits the pretence, and the import."""
    forking = multiprocessing.get_context("fork")
    multiprocessing.get_context = returns(forking)
    multiprocessing.set_start_method("fork", force=True)
    multiprocessing.set_start_method = returns()
    seams.wrap(["multiprocessing.process:BaseProcess.run"], stages.reporting)


def _share_memory_privately() -> None:
    """/dev/shm may be the host's, and is then closed to us."""
    posix_memory: Any = __import__("_posixshmem")
    posix_memory.shm_open = lambda name, flags, mode=0o600: os.open(tempfile.gettempdir() + name, flags, mode)
    posix_memory.shm_unlink = lambda name: os.unlink(tempfile.gettempdir() + name)
    multiprocessing.heap.Arena._dir_candidates = []  # type: ignore[attr-defined]
    for name in ("register", "unregister", "ensure_running"):
        setattr(multiprocessing.resource_tracker, name, returns())
    native: Any = __import__("_multiprocessing")
    adopt = native.SemLock._rebuild

    def unnamed_semaphore(kind: int, value: int, most: int, *_: object) -> object:
        _semaphores.append(mmap.mmap(-1, 64))
        address = ctypes.addressof(ctypes.c_char.from_buffer(_semaphores[-1]))
        ctypes.CDLL(None).sem_init(ctypes.c_void_p(address), 1, value)
        return adopt(address, kind, most, None)

    native.SemLock = unnamed_semaphore


class PretendedSocket(socket.socket):
    """An IP socket that binds to nothing and reaches nothing. Other kinds are real."""

    _address: tuple[Any, ...] | None = None

    def __init__(self, family: int = -1, type: int = -1, proto: int = -1, fileno: int | None = None) -> None:
        if fileno is None and family in (-1, *_IP):
            super().__init__(socket.AF_UNIX, type)
            self._address = ("127.0.0.1", 0)
        else:
            super().__init__(family, type, proto, fileno)

    def bind(self, address: Any) -> None:
        if self._address is not None:
            self._address = (address[0], address[1] or next(_free_ports))
        else:
            super().bind(address)

    def listen(self, *args: Any) -> None:
        if self._address is None:
            super().listen(*args)

    def setsockopt(self, *args: Any) -> None:
        if self._address is None:
            super().setsockopt(*args)

    def getsockname(self) -> Any:
        return self._address or super().getsockname()

    def connect(self, address: Any) -> None:
        if self._address is not None:
            raise _no_network()
        super().connect(address)

    def connect_ex(self, address: Any) -> int:
        return errno.ECONNREFUSED if self._address is not None else super().connect_ex(address)


def _no_network() -> OSError:
    _thread.was_cut_off = True
    return OSError(errno.ENETUNREACH, os.strerror(errno.ENETUNREACH))


def _resolve(resolve: seams.Function, host: object, /, *args: Any, **kwargs: Any) -> Any:
    try:
        return resolve("127.0.0.1" if host in ("localhost", socket.gethostname()) else host, *args, **kwargs)
    except OSError:
        raise _no_network() from None


def _sleep(sleep: seams.Function, seconds: float) -> None:
    """A download that failed will fail again, and some wait for minutes before they try."""
    sleep(0 if vars(_thread).pop("was_cut_off", False) else seconds)


def _over_unix_socket(attach: seams.Function, zmq_socket: object, address: str) -> Any:
    if address.startswith("tcp://"):
        port = int(address.rpartition(":")[2].replace("*", "0")) or next(_free_ports)
        address = f"ipc://{tempfile.gettempdir()}/{port}"
    return attach(zmq_socket, address)


def _bind_to_free_port(zmq_socket: Any, address: str, *args: object, **kwargs: object) -> int:
    port = next(_free_ports)
    zmq_socket.bind(f"{address}:{port}")
    return port


def _refuse_builds(programs: list[str]) -> None:
    def start(real: seams.Function, process: object, args: Any, *rest: Any, **kwargs: Any) -> Any:
        words = shlex.split(args) if isinstance(args, str) else [os.fsdecode(word) for word in args]
        asks_version = words[1:] in (["--version"], ["-V"], ["-dumpversion"])
        if words and os.path.basename(words[0]) in programs and not asks_version:
            raise Unrehearsable(f"a rehearsal builds no kernels, and {os.path.basename(words[0])} was started")
        return real(process, args, *rest, **kwargs)

    seams.wrap([f"{subprocess.__name__}:Popen.__init__"], start)


def _provide_nvcc(torch_version: Any) -> None:
    """Engines choose kernels by whether they could build them, and the GPU node may have a compiler that this lacks."""
    os.environ["PATH"] = f"{os.environ.get('PATH', os.defpath)}:{os.path.dirname(sys.executable)}"
    home = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH")
    if os.path.exists(f"{home}/bin/nvcc") if home else shutil.which("nvcc"):
        return
    home = tempfile.mkdtemp()
    os.mkdir(f"{home}/bin")
    with open(os.open(f"{home}/bin/nvcc", os.O_WRONLY | os.O_CREAT, 0o700), "w") as file:
        file.write(f"#!/bin/sh\necho 'Cuda compilation tools, release {torch_version.cuda}, V{torch_version.cuda}.0'\n")
    os.mkdir(f"{home}/lib64")
    for runtime in glob.glob(f"{glob.escape(os.path.dirname(torch_version.__file__))}/../nvidia/*/lib/libcudart.so*"):
        with contextlib.suppress(FileExistsError):
            os.symlink(runtime, f"{home}/lib64/{os.path.basename(runtime)}")
    os.environ["CUDA_HOME"] = home
    os.environ["PATH"] += f":{home}/bin"


def _with_ram(memory: Any, total: int) -> Any:
    return memory._replace(total=total, available=total, free=total, used=0, percent=0.0)
