"""On a terminal, through the real sandbox and child. The engine's import never ends."""

import contextlib
import time

import psutil
import pytest

from tests.rehearsing.scripted import rehearse_words
from tests.standin.environments import write
from tests.terminal import PATIENCE, Terminal


@pytest.fixture
def scratch_root(scene, tmp_path):
    write(scene / "vllm/__init__.py", "import time\ntime.sleep(3600)\n")
    (tmp_path / "tmp").mkdir()
    return tmp_path / "tmp"


def engine_processes(tmp_path):
    def runs_the_engine(process):
        with contextlib.suppress(psutil.Error):
            return process.cmdline()[:2] == [str(tmp_path / "venv/bin/python"), "-c"]

    return list(filter(runs_the_engine, psutil.process_iter()))


@pytest.mark.parametrize(
    ("command", "stage", "stop", "status"),
    [("rehearse", "import: rehearsing org/name", "\x03", 130), ("tui", "▶.{0,3}import", "q", 0)],
)
def test_the_stage_is_shown_and_stopping_leaves_nothing(scratch_root, tmp_path, command, stage, stop, status):
    words = rehearse_words("vllm serve org/name")[1:]
    with Terminal(command, *words, env={"TMPDIR": str(scratch_root)}) as terminal:
        if command == "tui":
            terminal.wait_for("Checked, not run")
            terminal.send("R")
        terminal.wait_for(stage)
        deadline = time.monotonic() + PATIENCE
        while not engine_processes(tmp_path):
            assert time.monotonic() < deadline, terminal.text
            terminal.drain(0.05)
        terminal.send(stop)
        assert terminal.status() == status
    assert (engine_processes(tmp_path), list(scratch_root.iterdir())) == ([], [])
