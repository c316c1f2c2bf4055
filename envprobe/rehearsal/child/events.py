"""Tells the parent what happens, a JSON line for each event, from any process of the engine."""

from __future__ import annotations

import fcntl
import json
import os
import tempfile

_pipe = os.dup(1)
_turn = tempfile.TemporaryFile()  # noqa: SIM115
_said: set[str] = set()


def emit(kind: str, **fields: object) -> None:
    line = json.dumps({"kind": kind, **fields}, default=str).encode() + b"\n"
    # A long line is not written at once. Unlike a threading lock, this one is not inherited by a fork.
    fcntl.lockf(_turn, fcntl.LOCK_EX)
    try:
        while line:
            line = line[os.write(_pipe, line) :]
    finally:
        fcntl.lockf(_turn, fcntl.LOCK_UN)


def emit_once(kind: str, text: str) -> None:
    if kind + text not in _said:
        _said.add(kind + text)
        emit(kind, text=text)


def not_tried(what: str) -> None:
    emit_once("not-tried", what)
