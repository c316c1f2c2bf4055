import json
import os
import subprocess
import sys

import pytest

from envprobe.matrix.tables.hosts import probe_table
from tests.harness import ROOT
from tests.standin.nvml import standin_variables
from tests.standin.sysfs import Root

_PROBE = """
import json, sys
from concurrent.futures import ThreadPoolExecutor
from envprobe.facts.fingerprint import host_document
from envprobe.probe.machine import probe_host

def probe():
    return probe_host(sys.executable, root=sys.argv[1])

host = ThreadPoolExecutor().submit(probe).result() if sys.argv[2:] else probe()
assert "pynvml" not in sys.modules
print(json.dumps(host_document(host)))
"""


@pytest.fixture(autouse=True)
def outside_a_container(monkeypatch):
    for name in probe_table().container.variables:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def root(tmp_path):
    return Root(tmp_path / "root")


@pytest.fixture(scope="session")
def standin(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nvml")
    return lambda *arguments, **options: standin_variables(folder, *arguments, **options)


@pytest.fixture
def probe(root, standin):
    """The Host JSON of a board in the `root` tree, from a process of its own."""

    def run(board="nvswitch", changes=None, count=None, thread=False, **variables):
        done = subprocess.run(
            [sys.executable, "-W", "error", "-c", _PROBE, root.folder, *["thread"] * thread],
            env={**os.environ, **standin(board, changes, count), **variables},
            cwd=ROOT,
            capture_output=True,
            text=True,
            timeout=60,
        )
        assert (done.returncode, done.stderr) == (0, "")
        return json.loads(done.stdout)

    return run
