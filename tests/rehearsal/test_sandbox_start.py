"""The scratch folder, and what keeps a program from being started at all."""

import os
import re
import shutil
import stat
import sys
import tempfile
import venv
from pathlib import Path

import pytest

from envprobe.rehearsal.sandbox import CannotConfine, Scratch, start
from envprobe.rehearsal.sandbox.standalone import landlock, seccomp
from tests.harness import unavailable
from tests.rehearsal.sandboxes import NOBODY, SYSTEM_PYTHON, has_user_namespaces, is_all_gone, processes_of

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root is held to this")


@pytest.fixture
def scratch():
    if not os.path.exists(SYSTEM_PYTHON):
        unavailable(f"there is no {SYSTEM_PYTHON}")
    if not (landlock.version() or has_user_namespaces()):
        unavailable("this machine has neither Landlock nor user namespaces")
    with Scratch() as scratch:
        yield scratch


def begin(scratch, code="print('ran')", python=SYSTEM_PYTHON, env=None, directory=None):
    return start([str(python), "-c", code, scratch.path], env or {}, directory, scratch, memory_bytes=2**30)


def test_scratch_is_private_and_short_whatever_tmpdir_says(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", tempfile.mkdtemp(prefix="long" * 10, dir=tmp_path))
    with Scratch() as scratch:
        assert stat.S_IMODE(os.stat(scratch.path).st_mode) == 0o700 and len(scratch.path) < 30
    scratch.close()
    assert is_all_gone(scratch.path)


def test_closing_scratch_stops_what_runs_in_it_and_follows_no_link(scratch, tmp_path):
    (tmp_path / "kept").touch()
    os.symlink(tmp_path, f"{scratch.path}/link")
    children = [begin(scratch, "input()"), begin(scratch, "input()")]
    scratch.close()
    assert is_all_gone(scratch.path) and (tmp_path / "kept").exists()
    assert [child.status for child in children] == [137, 137]
    with pytest.raises(CannotConfine):
        begin(scratch)


def test_variables_are_exactly_those_given_and_in_no_command_line(scratch):
    env = {"HF_TOKEN": "hf_private", "BYTES": os.fsdecode(b"\xff")}
    child = begin(scratch, "print(open('/proc/self/environ', 'rb').read(), flush=True); input()", env=env)
    assert child.stdout.readline() == b"%r\n" % b"HF_TOKEN=hf_private\0BYTES=\xff\0"
    assert "hf_private" not in "".join(processes_of(scratch.path).values())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"python": "/nowhere/python"}, "/nowhere/python is not a program that can be run"),
        ({"directory": "/nowhere"}, "folder /nowhere cannot be entered: No such file or directory"),
        ({"env": {"A": "\0"}}, "could not be started: embedded null byte"),
    ],
)
def test_a_start_that_fails_says_why(scratch, options, message):
    with pytest.raises(CannotConfine, match=message):
        begin(scratch, **options)


@pytest.fixture
def environment(tmp_path):
    venv.create(tmp_path / "venv", symlinks=True)
    (site,) = (tmp_path / "venv/lib").glob("*/site-packages")
    (site / "vllm").mkdir()
    (tmp_path / "source").mkdir()
    (site / "a.pth").write_text(f"{tmp_path}/source\n")
    return {"venv": tmp_path / "venv", "site": site, "source": tmp_path / "source"}


@as_root
@pytest.mark.parametrize(
    "path", ["{venv}", "{venv}/bin", "{venv}/pyvenv.cfg", "{site}", "{site}/a.pth", "{site}/vllm", "{source}"]
)
def test_root_runs_no_environment_that_another_user_can_change(scratch, environment, path):
    python = environment["venv"] / "bin/python"
    assert begin(scratch, python=python).stdout.read() == b"ran\n"
    os.chown(path.format(**environment), NOBODY, NOBODY)
    with pytest.raises(CannotConfine, match=f"another user can change {re.escape(path.format(**environment))}"):
        begin(scratch, python=python)


@as_root
@pytest.mark.parametrize(
    ("name", "value"),
    [("PYTHONPATH", "{}"), ("PYTHONPATH", "{}/later"), ("LD_LIBRARY_PATH", "/usr/lib:"), ("LD_PRELOAD", "{}/a.so")],
)
def test_root_loads_nothing_from_a_folder_that_is_open_to_all(scratch, tmp_path, name, value):
    shutil.copy(sys.executable, tmp_path / "a.so")
    tmp_path.chmod(0o777)
    with pytest.raises(CannotConfine, match="another user can change"):
        begin(scratch, env={name: value.format(tmp_path)}, directory=str(tmp_path))


@as_root
def test_root_reads_another_users_private_model(scratch, tmp_path):
    (tmp_path / "config.json").write_text("read")
    os.chown(tmp_path, NOBODY, NOBODY)
    assert begin(scratch, f"print(open('{tmp_path}/config.json').read())").stdout.read() == b"read\n"


@pytest.mark.parametrize(
    ("column", "header"), [(0, "x86_64-linux-gnu/asm/unistd_64.h"), (1, "asm-generic/unistd.h")], ids=["x86", "Arm"]
)
def test_system_calls_have_the_numbers_of_the_kernels_headers(column, header):
    path = Path("/usr/include", header)
    if not path.exists():
        pytest.skip(f"there is no {path}")
    defined = {
        name: int(number) for name, number in re.findall(r"#define __NR(?:3264)?_(\w+)\s+(\d+)", path.read_text())
    }
    for name, numbers in seccomp._NUMBERS.items():
        # Calls newer than the headers have the same number on every machine.
        is_newer = name not in defined and numbers[0] == numbers[1] > max(defined.values())
        assert is_newer or numbers[column] == defined.get(name), name
