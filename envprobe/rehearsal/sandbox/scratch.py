"""The one folder that a confined program may write to."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, cast

from envprobe.rehearsal.sandbox.errors import CannotConfine
from envprobe.rehearsal.sandbox.programs import own_variables, python_arguments
from envprobe.rehearsal.sandbox.standalone.janitor import remove

# A Unix socket's path holds 107 bytes, and engines name theirs by a UUID, in a subfolder.
_LONGEST_PARENT = 32
_USUAL_PARENTS = ("/tmp", "/var/tmp")


class Scratch:
    """A private folder that is removed however envprobe ends."""

    def __init__(self) -> None:
        self.path = os.path.join(_parent(), f"envprobe-{os.urandom(5).hex()}")
        self._lock = threading.RLock()
        self._users = ExitStack()
        try:
            # It removes the folder once nobody holds its input open. It comes first, so that no kill is too early.
            self._janitor = subprocess.Popen(
                [sys.executable, *python_arguments("janitor", self.path)],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=own_variables(),
                cwd="/",
                start_new_session=True,
            )
        except OSError as error:
            raise CannotConfine(f"envprobe could not start its own Python again: {error.strerror}.") from None
        self._in_use = cast(IO[bytes], self._janitor.stdin)
        try:
            os.mkdir(self.path, 0o700)
        except OSError as error:
            self._dismiss_janitor()
            raise CannotConfine(
                f"The scratch folder {self.path} could not be made: {error.strerror}. Set TMPDIR to another folder."
            ) from None

    @contextmanager
    def in_use(self, until: Callable[[], None]) -> Iterator[int]:
        """For starting a process that works here. It must inherit the handle, and `until` must end it."""
        with self._lock:
            if self._in_use.closed:
                raise CannotConfine("The rehearsal was stopped before the engine started.")
            yield self._in_use.fileno()
            self._users.callback(until)

    def close(self) -> None:
        """Stops whatever still runs in the folder, and removes it."""
        with self._lock:
            if not self._in_use.closed:
                self._users.close()
                remove(self.path)
                self._dismiss_janitor()

    def _dismiss_janitor(self) -> None:
        self._janitor.kill()
        self._janitor.wait()
        self._in_use.close()

    def __enter__(self) -> "Scratch":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _parent() -> str:
    candidates = [os.path.realpath(folder) for folder in (os.environ.get("TMPDIR"), *_USUAL_PARENTS) if folder]
    usable = [
        folder
        for folder in candidates
        if len(os.fsencode(folder)) <= _LONGEST_PARENT
        # The sandbox has a /dev of its own.
        and not f"{folder}/".startswith("/dev/")
        and os.path.isdir(folder)
        and os.access(folder, os.W_OK | os.X_OK)
    ]
    if not usable:
        raise CannotConfine(
            "A rehearsal needs a scratch folder, and neither /tmp nor /var/tmp can be written to. "
            f"Set TMPDIR to a folder outside /dev whose path has at most {_LONGEST_PARENT} characters."
        )
    # Engines load libraries that they have just written, which a noexec mount forbids.
    return min(usable, key=lambda folder: os.statvfs(folder).f_flag & os.ST_NOEXEC)
