"""Root runs no interpreter that another user could have changed: confined, it could still read all that root can."""

import os
import re
from collections.abc import Iterator, Mapping

from envprobe.probe.interpreter import inspect_interpreter, layout_of
from envprobe.probe.loader import Loader
from envprobe.probe.programs import only_root_can_change
from envprobe.probe.tree import DISK
from envprobe.rehearsal.sandbox.errors import CannotConfine

_ADVICE = "Run envprobe as the user who runs the launch."
_CODE = (".pth", ".py", ".pyc", ".so", ".zip", ".egg")


def require_roots_own(executable: str, env: Mapping[str, str], directory: str) -> None:
    for path in _run_at_start(executable, env, directory):
        # What is not there yet is as safe as the folder in which it would be made.
        while not os.path.exists(path):
            path = os.path.dirname(path)
        if not only_root_can_change(path):
            raise CannotConfine(
                f"Root does not run {executable}, because another user can change {path} or a folder above it. "
                f"{_ADVICE}"
            )


def _run_at_start(executable: str, env: Mapping[str, str], directory: str) -> Iterator[str]:
    yield executable
    loader = Loader(env, DISK)
    yield from (os.path.join(directory, library) for library in loader.preloaded.values())
    for name, separators in (("PYTHONPATH", ":"), ("LD_LIBRARY_PATH", "[:;]")):
        if env.get(name):
            # An empty entry means the current folder.
            yield from (os.path.join(directory, folder) for folder in re.split(separators, env[name]))
    interpreter = inspect_interpreter(executable, env, loader)
    layout = layout_of(interpreter.executable, env)
    if layout is None:
        raise CannotConfine(f"Root does not run {executable}, because its files do not show what it runs. {_ADVICE}")
    yield interpreter.executable
    if layout.venv:
        yield f"{layout.venv}/pyvenv.cfg"
    for folder in (layout.standard_library, *interpreter.folders):
        yield folder
        paths = (f"{folder}/{name}" for name in DISK.names(folder))
        yield from (path for path in paths if path.endswith(_CODE) or os.path.isdir(path))
