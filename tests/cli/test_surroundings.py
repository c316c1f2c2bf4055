"""Closed streams, Ctrl-C, and no home to keep a cache in."""

import subprocess
import sys

import pytest

from tests.harness import ROOT, spawn_envprobe

FAILING = ["check", "--host", "examples/host.json", "--model-dir", "examples/model", "-f", "examples/serve.sh"]
INTERRUPTED_IMPORT = """
import runpy, signal, sys
module = sys.argv.pop(1)
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(lambda event, what: event == "import" and what[0] == module and signal.raise_signal(signal.SIGINT))
runpy.run_module("envprobe", run_name="__main__")
"""


@pytest.mark.parametrize(
    ("words", "redirection", "status", "message"),
    [
        (FAILING, ">&-", 2, ""),
        ([*FAILING, "--json"], "<&- >&- 2>&-", 2, ""),
        (["probe", "--json"], "<&- >&-", 0, ""),
        (["check", "--host", "absent"], "2>&-", 3, ""),
        (["probe", "--host", "-"], "<&-", 3, "envprobe: standard input: empty\n"),
        (FAILING, ">/dev/full", 3, "envprobe: standard output: No space left on device\n"),
        (["--help"], ">/dev/full", 3, "envprobe: standard output: No space left on device\n"),
    ],
)
def test_a_stream_that_cannot_be_used(words, redirection, status, message):
    command = ["sh", "-c", f'"$@" {redirection}', "sh", sys.executable, "-m", "envprobe", *words]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (status, "", message)


@pytest.mark.parametrize("module", ["envprobe.cli.main", "envprobe.judge.evaluation"])
def test_ctrl_c_during_an_import(module):
    done = subprocess.run([sys.executable, "-c", INTERRUPTED_IMPORT, module, *FAILING], cwd=ROOT, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (130, b"", b"")


def test_a_home_that_cannot_be_written():
    evaluation = spawn_envprobe(*FAILING, env={"HOME": "/dev/null"}, cwd=ROOT)
    assert (evaluation.status, evaluation.err) == (2, "")


def test_a_user_without_a_home_leaves_nothing_in_the_current_folder(envprobe, monkeypatch, tmp_path):
    monkeypatch.delenv("HOME")
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    evaluation = envprobe("check", "--offline", "--host", ROOT / "examples/host.json", "--", "vllm", "serve", "org/m")
    assert (evaluation.err, list(tmp_path.iterdir())) == ("", [])
