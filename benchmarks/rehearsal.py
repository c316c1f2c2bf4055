"""Times `envprobe rehearse` beside importing the same engine, on checkpoints that have headers and no weights."""

import json
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from envprobe.rehearsal.tables import script
from tests.real_engine import checkpoints
from tests.scenes import write_host

MODELS = {
    "8B": ({"layers": 36, "hidden": 4096, "heads": 32, "kv_heads": 8, "width": 12288}, 1),
    "235B": ({"layers": 94, "hidden": 4096, "heads": 64, "kv_heads": 4, "width": 1536, "experts": 128}, 8),
}
_IMPORT = """
import importlib, sys
for name in sys.argv[1:]:
    importlib.import_module(name)
"""


class Cost(NamedTuple):
    seconds: float
    # Of all its processes, with shared pages counted once.
    peak_bytes: int
    output: bytes


def prepare(python: Path, folder: Path) -> None:
    checkpoints.download(python, folder)
    write_host(folder / "host.json", gpu="NVIDIA H200", count=8)
    for name, (sizes, tensor_parallel) in MODELS.items():
        config, shapes = checkpoints.qwen3(**sizes)
        checkpoints.copy_of_smol(folder / name, shapes, **config)
        (folder / f"{name}.sh").write_text(f"vllm serve ./{name} -tp {tensor_parallel}\n")
    (folder / "twice.sh").write_text("vllm serve ./8B\nvllm serve ./8B --max-model-len 8192\n")


def one_round(python: Path, folder: Path) -> dict[str, Cost]:
    return {"import": _importing(python, folder), **{name: _rehearsing(python, folder, name) for name in MODELS}}


def second_rehearsal(python: Path, folder: Path) -> float:
    """Its seconds, with the engine already imported."""
    return float(json.loads(_rehearsing(python, folder, "twice").output)["reports"][1]["rehearsal"]["seconds"])


def _importing(python: Path, folder: Path) -> Cost:
    """The modules that every start of the server imports. The engine reports its use, so it gets no network."""
    vllm = script("vllm")
    assert vllm is not None
    no_network = ["unshare", "--user", "--map-root-user", "--net"]
    return _measure([*no_network, python, "-c", _IMPORT, *vllm.imports, *vllm.imports_if_present], folder)


def _rehearsing(python: Path, folder: Path, name: str) -> Cost:
    inputs = ["--offline", "--host", "host.json", "--python", python, "-f", f"{name}.sh"]
    cost = _measure([sys.executable, "-m", "envprobe", "rehearse", "--json", *inputs], folder)
    for report in json.loads(cost.output)["reports"]:
        if report["rehearsal"]["outcome"] != "completed":
            raise SystemExit(f"{name} did not complete: {report['rehearsal']['reason']}")
    return cost


def _measure(words: list[object], folder: Path) -> Cost:
    began = time.perf_counter()
    process = psutil.Popen(list(map(str, words)), cwd=folder, stdout=subprocess.PIPE)
    peak, done = [0], threading.Event()

    def watch() -> None:
        while not done.wait(1):
            try:
                peak.append(sum(each.memory_full_info().pss for each in [process, *process.children(recursive=True)]))
            except psutil.Error:
                continue

    threading.Thread(target=watch).start()
    output, _ = process.communicate()
    done.set()
    if process.returncode:
        raise SystemExit(f"{words[0]} ended with {process.returncode}: {output[-500:]!r}")
    return Cost(time.perf_counter() - began, max(peak), output)
