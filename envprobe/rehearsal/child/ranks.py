"""Of the ranks that do the same work, only one runs. Those that do other work are forks, which end early."""

from __future__ import annotations

import os
import signal
from typing import Any

from .events import emit
from .pretended import Unrehearsable
from .seams import Function

_forks: list[int] = []
# In a fork: how far it goes.
_last_step: str | None = None


def choose(tensor_parallel: int, pipeline_parallel: int, *, reads_checkpoint: bool) -> int:
    """The rank that this process is from now on.

    The process that goes on to the request is the first of the last pipeline stage, since that one samples.
    """
    global _last_step
    emit("ranks", tensor_parallel=tensor_parallel, pipeline_parallel=pipeline_parallel)
    *earlier, main = range(0, tensor_parallel * pipeline_parallel, tensor_parallel)
    others = dict.fromkeys(earlier, "start")
    if tensor_parallel > 1 and reads_checkpoint:
        # Only the last slice of a tensor that is too short lies outside it.
        others[main + tensor_parallel - 1] = "load"
    for rank, step in others.items():
        fork = os.fork()
        if not fork:
            _forks.clear()
            _last_step = step
            return rank
        _forks.append(fork)
    return main


def then_finish(step: str, function: Function, /, *args: Any, **kwargs: Any) -> Any:
    result = function(*args, **kwargs)
    finish(step)
    return result


def finish(step: str) -> None:
    """After the model is loaded ("load"), and after the engine has started ("start")."""
    if step == _last_step:
        os._exit(0)
    while step == "start" and _forks:
        _, status = os.waitpid(_forks.pop(), 0)
        if os.WIFSIGNALED(status):
            raise Unrehearsable(f"a rank was ended by {signal.Signals(os.WTERMSIG(status)).name}")
