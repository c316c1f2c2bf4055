"""A whole `check` against the first release and against what people run today, on one environment with a real torch."""

import os
from pathlib import Path

from benchmarks.installing import install, source_at
from benchmarks.processes import Command, Cost, side_by_side
from envprobe.matrix import releases
from tests.harness import ROOT
from tests.standin.nvml import standin_variables

FIRST_RELEASE = "7de03f4"
FLOOR = "import argparse, dataclasses, json, packaging.version, psutil, pynvml"
FAILING_LAUNCH = ["vllm", "serve", "example/chat-70b-w4a16", "--tensor-parallel-size", "2"]
# env-doctor fetches updates as it is imported, so it runs in a network namespace with no way out.
CUT_OFF = ["unshare", "--net", "--map-root-user"]
# Short runs vary most, so they are repeated within each round.
_REPEATS = 5


def measure(engine: Path, folder: Path, runs: int) -> dict[str, Cost]:
    gpus = standin_variables(folder / "nvml", "nvswitch")

    def check(installed: Path, cache: object, *options: str) -> Command:
        words = [installed / "bin/envprobe", "check", "--json", "--python", engine, *options]
        words += ["--model-dir", ROOT / "examples/model", "--", *FAILING_LAUNCH]
        return Command(words, gpus | {"XDG_CACHE_HOME": str(cache)}, [2], _REPEATS)

    ours = install(engine, folder / "ours", ROOT)
    # The installed vLLM may be newer than the matrix, and its tables are then read from its source.
    mined = f"--assume=packages.vllm={releases.versions('vllm')[-1]}"
    commands = {
        "check": check(ours, folder / "cache"),
        "check, no cache": check(ours, os.devnull)._replace(repeats=1),
        "mined release": check(ours, folder / "cache", mined),
        "mined release, no cache": check(ours, os.devnull, mined),
        "floor": Command([ours / "bin/python", "-c", FLOOR], gpus, repeats=_REPEATS),
    }
    if source := source_at(FIRST_RELEASE, folder / "source"):
        first = install(engine, folder / "first", source)
        commands["first release"] = check(first, folder / "first-cache")
        commands["first release, no cache"] = check(first, os.devnull, mined)._replace(repeats=1)
    return side_by_side(commands | _others(engine, folder), runs)


def _others(engine: Path, folder: Path) -> dict[str, Command]:
    """torch's own use of NVML goes beyond what the stand-in offers, so these see no GPU, which favours them."""
    python = engine / "bin/python"
    # The engine's environment may have no bytecode, and is not ours to write to.
    bytecode = {"PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
    doctor = install(engine, folder / "doctor", "env-doctor==0.3.5")
    (packages,) = doctor.glob("lib/python*/site-packages")
    doctor_env = bytecode | {"HOME": str(folder), "PYTHONPATH": str(packages)}
    return {
        "collect_env": Command([python, "-m", "torch.utils.collect_env"], bytecode),
        "env-doctor check": Command([*CUT_OFF, python, doctor / "bin/env-doctor", "check"], doctor_env, [0, 1, 2]),
    }
