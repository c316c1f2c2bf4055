"""Times whole processes."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from typing import NamedTuple

# Linux credits a child with its parent's peak memory, so a small interpreter starts the command and reports on it.
# It adopts the command's orphans (PR_SET_CHILD_SUBREAPER), so that the CPU time of the NVML child always counts.
_METER = """
import contextlib, ctypes, os, sys, time
ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)
start = time.perf_counter()
pid = os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ)
_, status, usage = os.wait4(pid, 0)
seconds, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
with contextlib.suppress(ChildProcessError):
    while True:
        cpu += sum(os.wait3(0)[2][:2])
with open(sys.argv[1], "w") as report:
    print(seconds, cpu, usage.ru_maxrss * 1024, os.waitstatus_to_exitcode(status), file=report)
"""


class Cost(NamedTuple):
    seconds: float
    # Of all its processes. Unlike `seconds`, it changes little while the machine is busy.
    cpu_seconds: float
    peak_bytes: int


class Command(NamedTuple):
    words: Sequence[object]
    env: Mapping[str, str]
    # A run that ends otherwise did not do the work that was to be timed.
    statuses: Sequence[int] = (0,)
    # Runs in each round. A long command averages out the machine's busy moments by itself, and a short one does not.
    repeats: int = 1


def run_once(command: Command) -> Cost:
    with tempfile.NamedTemporaryFile("r") as report:
        words = [sys.executable, "-I", "-S", "-c", _METER, report.name, *map(str, command.words)]
        done = subprocess.run(
            words, env={**os.environ, **command.env}, stdin=subprocess.DEVNULL, capture_output=True, check=True
        )
        seconds, cpu_seconds, peak, status = report.read().split()
    if int(status) not in command.statuses:
        raise SystemExit(f"{' '.join(words[6:])} ended with {status}: {done.stderr.decode()[-500:]}")
    return Cost(float(seconds), float(cpu_seconds), int(peak))


def side_by_side(commands: Mapping[str, Command], rounds: int) -> dict[str, Cost]:
    """Medians of runs taken in turn, so that a busy moment costs all alike. A first run warms the caches."""
    for command in commands.values():
        run_once(command)
    most = max(command.repeats for command in commands.values())
    turns = [name for turn in range(most) for name, command in commands.items() if turn < command.repeats]
    costs: dict[str, list[Cost]] = {name: [] for name in commands}
    for name in turns * rounds:
        costs[name].append(run_once(commands[name]))
    return {
        name: Cost(
            statistics.median(run.seconds for run in runs),
            statistics.median(run.cpu_seconds for run in runs),
            max(run.peak_bytes for run in runs),
        )
        for name, runs in costs.items()
    }
