"""An engine that is added by the steps in CONTRIBUTING.md alone is judged by the general rules."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.harness import ROOT


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A copy of the project, in which the guide's own commands have been run."""
    folder = tmp_path_factory.mktemp("checkout")
    for name in ("envprobe", "matrix", "examples"):
        shutil.copytree(ROOT / name, folder / name)
    section = (ROOT / "CONTRIBUTING.md").read_text().partition("## An engine")[2]
    subprocess.run(["sh", "-ec", re.search(r"```sh\n(.*?)```", section, re.DOTALL)[1]], cwd=folder, check=True)
    return folder


@pytest.fixture
def check(checkout):
    def run(flags, *assumed):
        options = ["--host", "examples/host.json", "--model-dir", "examples/model"]
        for assumption in ("packages.toy-server=1.1.0", *assumed):
            options += ["--assume", assumption]
        command = ["toy", "serve", "--model", "example/model", *flags.split()]
        done = subprocess.run(
            [sys.executable, "-m", "envprobe", "check", "--json", "--offline", *options, "--", *command],
            cwd=checkout,
            env=os.environ
            | {"PYTHONPATH": str(checkout), "XDG_CACHE_HOME": str(checkout / "cache"), "ENVPROBE_DEBUG": "1"},
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.stderr == ""
        return json.loads(done.stdout)["reports"][0]

    return run


def errors(report):
    return {finding["rule"]: finding for finding in report["findings"] if finding["severity"] == "error"}


def best_fix(report, rule):
    fix = errors(report)[rule]["fixes"][0]
    assert fix["verified"]
    return fix["command"].removeprefix("toy serve --model example/model ")


def test_a_sound_launch_passes_with_an_estimate(check):
    report = check("--gpus 2")
    assert (report["verdict"], report["launch"]["engine"], report["launch"]["gpus"]) == ("pass", "toy", [0, 1])
    memory = report["memory"]
    assert memory["budget_bytes"] == pytest.approx(0.9 * memory["total_bytes"])
    assert memory["kv_cache_bytes"] == pytest.approx(memory["budget_bytes"] - memory["weights_bytes"])


@pytest.mark.parametrize(
    ("flags", "rule", "mended"),
    [
        ("--gpus 2 --contxt 4096", "flag-unknown", "--gpus 2 --context 4096"),
        ("--gpus 2 --quiet", "flag-unknown", "--gpus 2"),
        ("--gpus 2 --dtype bfloat", "flag-value-not-a-choice", "--gpus 2 --dtype bfloat16"),
        ("--gpus 2 --share 85", "flag-out-of-range", "--gpus 2 --share 0.85"),
        ("--gpus 3", "attention-heads-split", "--gpus 4"),
        ("--gpus 16", "ranks-exceed-gpus", "--gpus 4"),
    ],
)
def test_its_flags_and_sharding_are_judged_and_mended(check, flags, rule, mended):
    assert best_fix(check(flags), rule) == mended


def test_its_memory_is_judged_and_mended(check):
    assert best_fix(check("--gpus 2 --share 0.05"), "no-room-for-kv-cache").startswith("--gpus 2 --share 0.")
    assert "context-exceeds-kv-cache" in errors(check("--gpus 2 --context 900000"))
    assert "weights-exceed-gpu" in errors(check("", "gpus.*.memory_total_bytes=4GiB"))
