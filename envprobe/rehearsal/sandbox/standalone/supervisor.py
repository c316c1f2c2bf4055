"""Starts the confined program, holds it to its limits, and ends it when envprobe says so or is gone."""

from __future__ import annotations

import json
import os
import select
import signal
from typing import NoReturn

from . import entering, kernel, processes, usage
from .orders import Orders

_LOOK_EVERY_SECONDS = 0.05
# Nobody reads the news until it is wanted, so all of it must fit in the pipe.
_PEAK_STEP = 1.02
_KILLED = 128 + signal.SIGKILL


def main(folder: str) -> NoReturn:
    # Not waiting for a writer: envprobe may be dead already.
    commands = os.open(f"{folder}/orders", os.O_RDONLY | os.O_NONBLOCK)
    news = os.open(f"{folder}/news", os.O_RDWR | os.O_NONBLOCK)
    os.set_blocking(commands, True)
    with open(commands, "rb", closefd=False) as pipe:
        line = pipe.readline()
    if not line.endswith(b"}\n"):
        os._exit(_KILLED)
    orders = Orders(**json.loads(line))
    for name in ("orders", "news"):
        os.unlink(f"{folder}/{name}")
    if orders.container_mounts is not None:
        kernel.become_owner_of(orders.scratch)
    kernel.prctl(kernel.PR_SET_CHILD_SUBREAPER, 1)
    try:
        status = _supervise(orders, commands, news)
    except entering.Refused as refusal:
        _tell(news, refused=str(refusal)[:600])
        status = 125
    finally:
        processes.kill_all()
    os._exit(status)


def _supervise(orders: Orders, commands: int, news: int) -> int:
    staged_bytes = usage.folder_bytes(orders.scratch)
    started = entering.start(orders, commands)
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda number, _: signals.append(number))
    _tell(news, means=started.means)
    watch, told = usage.Watch(orders, started.is_isolated, staged_bytes), 0
    while not signals:
        excess = watch.excess()
        if excess or watch.peak_bytes > told * _PEAK_STEP:
            told = watch.peak_bytes
            _tell(news, peak_bytes=told, **({"stopped_for": excess} if excess else {}))
        must_stop = excess or select.select([commands], [], [], _LOOK_EVERY_SECONDS)[0]
        has_ended, status = os.waitpid(started.guard, os.WNOHANG)
        if has_ended:
            return processes.shell_status(status)
        if must_stop:
            break
    return _KILLED


def _tell(news: int, **facts: object) -> None:
    os.write(news, json.dumps(facts).encode() + b"\n")
