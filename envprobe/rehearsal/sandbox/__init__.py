"""Runs a program so that it cannot disturb the host. docs/rehearsal-safety.md says what that promises."""

from envprobe.rehearsal.sandbox.confined import Confined, start
from envprobe.rehearsal.sandbox.errors import CannotConfine
from envprobe.rehearsal.sandbox.scratch import Scratch

__all__ = ["CannotConfine", "Confined", "Scratch", "start"]
