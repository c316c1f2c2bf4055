"""Removes a scratch folder that envprobe did not live to remove."""

import os
import shutil
import signal
import time
from contextlib import suppress

_ATTEMPTS = 20


def main(folder: str) -> None:
    # systemd and Slurm send these to every process of a job.
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, signal.SIG_IGN)
    os.read(0, 1)
    remove(folder)


def remove(folder: str) -> None:
    for attempt in range(_ATTEMPTS):
        shutil.rmtree(folder, ignore_errors=True)
        if not os.path.lexists(folder):
            return
        _unlock(folder)
        # A container's last process may still be writing.
        time.sleep(0.01 * attempt)


def _unlock(folder: str) -> None:
    """A folder that its owner cannot write to cannot be emptied."""
    with suppress(OSError):
        os.chmod(folder, 0o700)
    for parent, names, _ in os.walk(folder):
        for path in (os.path.join(parent, name) for name in names):
            if not os.path.islink(path):
                with suppress(OSError):
                    os.chmod(path, 0o700)
