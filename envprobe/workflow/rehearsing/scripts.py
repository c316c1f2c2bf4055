"""What a training script imports, read without running it."""

import ast
import os
import warnings
from collections.abc import Iterator

from envprobe.model.places import on_host
from envprobe.rules.context import Context
from envprobe.subjects.command import reading
from envprobe.support.reading import MIB
from envprobe.workflow.rehearsing.errors import CannotRehearse


def script_path(context: Context) -> str | None:
    """Where the launcher's script lies on this machine."""
    positionals = reading.parsed(context).positionals
    return on_host(context.launch, positionals[0].text) if positionals else None


def script_imports(context: Context) -> tuple[str, ...]:
    path = script_path(context)
    if path is None or not path.endswith(".py") or not os.path.isfile(path):
        raise CannotRehearse("The launch names no Python script that is on this machine. Rehearse where its script is.")
    folders = {os.path.dirname(os.path.realpath(path)), on_host(context.launch, ".") or os.devnull}
    names = dict.fromkeys(_leading_imports(_parsed(path)))
    return tuple(name for name in names if not any(_holds(folder, name.partition(".")[0]) for folder in folders))


def _parsed(path: str) -> ast.Module:
    try:
        with open(path, "rb") as stream, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            source = stream.read(MIB + 1)
            if len(source) > MIB:
                raise CannotRehearse(f"{path} is over the limit of 1 MiB for a script. Rely on `check`.")
            return ast.parse(source)
    except (OSError, SyntaxError, ValueError, RecursionError, MemoryError) as error:
        # The launch's Python can be newer than ours, so this is no verdict on the script.
        raise CannotRehearse(f"envprobe cannot read the imports of {path}: {error}") from error


def _leading_imports(script: ast.Module) -> Iterator[str]:
    for statement in script.body:
        if isinstance(statement, ast.Import):
            yield from (alias.name for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom):
            if statement.module and not statement.level and statement.module != "__future__":
                yield statement.module
        elif not isinstance(statement, ast.FunctionDef | ast.ClassDef) and "sys.path" in ast.unparse(statement):
            # What is imported from here on may lie anywhere.
            return


def _holds(folder: str, module: str) -> bool:
    path = os.path.join(folder, module)
    return os.path.isfile(f"{path}.py") or os.path.isdir(path)
