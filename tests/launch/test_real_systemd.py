"""Units, as envprobe reads them and as systemd's own parser does."""

import os
import re
import shlex
import shutil
import subprocess

import pytest

from envprobe.launch.files import launches_in_file
from tests.harness import unavailable


@pytest.fixture
def both(folder, write):
    """What systemd says of a unit, and the launches that envprobe reads."""
    if shutil.which("systemd-analyze") is None:
        unavailable("systemd is not installed")
    program = write("bin/vllm", "#!/bin/sh\n", 0o755)

    def both(lines, encoding="utf-8"):
        (folder / "chat.service").write_bytes(
            f"[Service]\n{lines}\n".replace("VLLM", f"{program} serve").encode(encoding)
        )
        command = ["systemd-analyze", "verify", "--man=no", "./chat.service"]
        env = {"PATH": os.environ["PATH"], "SYSTEMD_LOG_LEVEL": "debug", "SYSTEMD_UNIT_PATH": str(folder)}
        done = subprocess.run(command, env=env, capture_output=True, text=True, errors="replace", timeout=60)
        return done.stdout, launches_in_file("chat.service", local=False)

    return both


def arguments_in(dump):
    return [tuple(shlex.split(line)[2:]) for line in re.findall(r"Command Line: (.*)", dump)]


@pytest.mark.parametrize(
    ("lines", "encoding"),
    [
        (
            r"""ExecStart=VLLM m --hf-overrides '{\"a\": 1}' a\x2db \101\s "\u00e9" a\qb a"b c"d \; 'l\u2019un' """,
            "utf-8",
        ),
        ("ExecStart=VLLM m \\\r\n# why\r\n  -tp 2\r", "utf-8-sig"),
        ("ExecStart=VLLM m a\\\\\nUser=root", "utf-8"),
        ("Type=oneshot\nExecStart=VLLM a ; VLLM b", "utf-8"),
    ],
)
def test_what_systemd_accepts_is_read_the_same(both, lines, encoding):
    dump, launches = both(lines, encoding)
    assert [launch.arguments for launch in launches] == arguments_in(dump)
    assert {flaw.effect for launch in launches for flaw in launch.flaws} <= {"pasted"}


@pytest.mark.parametrize(
    ("lines", "encoding", "real", "line", "effect"),
    [
        ("ExecStart=VLLM m \\\n -tp 2 \\ \n --port 1", "utf-8", [("m", "-tp", "2", "\\")], 3, "breaks"),
        ("ExecStart=VLLM m\n -tp 2", "utf-8", [("m",)], 3, "alters"),
        ("ExecStart=VLLM m 'a", "utf-8", [], 2, "breaks"),
        ("ExecStart=/bin/true\nExecStart=VLLM m", "utf-8", [], 3, "breaks"),
        ("ExecStart=VLLM m", "utf-16", [], 1, "breaks"),
    ],
)
def test_what_systemd_breaks_is_named_with_its_line(both, lines, encoding, real, line, effect):
    dump, (launch,) = both(lines, encoding)
    assert arguments_in(dump) == real
    assert [(flaw.origin, flaw.effect) for flaw in launch.flaws] == [(f"chat.service:{line}", effect)]


@pytest.mark.parametrize(
    ("value", "is_whole"), [(r"""A=a\x2db "B=1 2" 'C=\"'""", True), (r"A=1 B=a\qb C=1", False), ("A=-tp 2", False)]
)
def test_variables(both, value, is_whole):
    dump, (launch,) = both(f"Environment={value}\nExecStart=VLLM m")
    assert launch.env == dict(re.findall(r"Environment: (\w+)=(.*)", dump))
    assert [flaw.effect for flaw in launch.flaws] == ([] if is_whole else ["alters"])


def test_limits(both):
    dump, (launch,) = both("LimitMEMLOCK=64K:1M\nLimitNOFILE=100:200\nExecStart=VLLM m")
    assert f"LimitMEMLOCKSoft: {launch.memlock_bytes}\n" in dump
    assert f"LimitNOFILESoft: {launch.open_files}\n" in dump
