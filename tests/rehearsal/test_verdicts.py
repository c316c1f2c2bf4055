"""The whole rehearsal, through the command line and the real sandbox, on an engine that fails to order."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from tests.harness import run_envprobe
from tests.scenes import finding, rules, write_host, write_model
from tests.standin.toy_engine import install_toy_engine

LAUNCH = ["--host", "host.json", "--python", "venv", "--offline", "--", "vllm", "serve", "./model"]
REFUSAL = "raise ValueError('no such layer')"
SHAPE_FUNCTION = """
import runpy
runpy.run_path(os.path.dirname(__file__) + "/../torch/_refs.py", run_name="torch._refs")["exponential"]()
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_host(vllm="0.35.0")


def set_up(faults=None, everywhere=None):
    install_toy_engine(Path("venv").absolute(), everywhere)
    write_model(faults=faults or {})
    Path("model/tokenizer.json").write_text("{}")
    Path("model/model.safetensors").write_bytes((2).to_bytes(8, "little") + b"{}")


def rehearse(faults=None, everywhere=None, options=(), flags=()):
    set_up(faults, everywhere)
    return run_envprobe("rehearse", "--json", *options, *LAUNCH, *flags).json["reports"][0]


def outcome(report):
    return report["rehearsal"]["outcome"], report["rehearsal"]["stage"]


def test_a_sound_launch_completes_and_says_what_was_not_tried():
    rehearsal = rehearse()["rehearsal"]
    assert rehearsal["outcome"] == "completed"
    assert rehearsal["held"][:3] == ["import", "arguments", "config"]
    assert rehearsal["held"][-3:] == ["kv-cache", "app", "request"]
    assert "NCCL" in rehearsal["not_tried"]


@pytest.mark.parametrize("stage", ["config", "construction", "weights", "post-load", "profile", "kv-cache", "app"])
def test_a_refusal_names_its_stage_its_words_and_its_place(stage):
    report = rehearse({stage: REFUSAL})
    assert outcome(report) == ("refused", stage)
    assert report["verdict"] == "fail"
    assert "ValueError: no such layer" in finding(report, "engine-refused")["detail"]
    assert report["rehearsal"]["where"].startswith("vllm/__init__.py:1")


def test_a_refusal_leaves_out_the_settings_that_pydantic_quotes():
    words = "Value error, too long [type=value_error, input_value=Args({'tokenizer': 'x'}), input_type=Args]"
    assert (
        rehearse({"config": f"raise ValueError({words!r})"})["rehearsal"]["reason"]
        == "ValueError: Value error, too long"
    )


def test_an_unknown_flag_is_refused_in_the_parsers_words():
    report = rehearse(flags=["--enforce-eager"])
    assert outcome(report) == ("refused", "arguments")
    assert "unrecognized arguments: --enforce-eager" in report["rehearsal"]["reason"]


@pytest.mark.parametrize(
    ("stage", "fault", "reason"),
    [
        ("construction", "raise NotImplementedError('Cannot copy out of meta tensor')", "the pretended GPU"),
        ("construction", "import ctypes; assert ctypes.CDLL('libcuda.so.1').cuInit(0) == 0", "answer of the driver"),
        ("config", "import socket; socket.create_connection(('localhost', 9))", "no network"),
        ("config", "open('cache', 'w')", "the sandbox forbids"),
        ("construction", "import subprocess; subprocess.run(['ninja', '-v', '-C', '.'])", "builds no kernels"),
        ("weights", "os.kill(os.getpid(), 11)", "died without saying why"),
        ("app", "os.kill(os.getpid(), 11)", "SIGSEGV"),
        ("weights", SHAPE_FUNCTION, "without a tensor's values"),
        ("kv-cache", SHAPE_FUNCTION, "without a tensor's values"),
        ("kv-cache", "[][0]", "did not raise this on purpose"),
    ],
)
def test_what_may_come_from_the_pretence_is_inconclusive(stage, fault, reason):
    report = rehearse({stage: fault})
    assert outcome(report) == ("inconclusive", stage)
    assert reason in report["rehearsal"]["reason"]
    assert "engine-refused" not in rules(report)


def test_a_release_that_refuses_even_the_control_refuses_nothing():
    report = rehearse(everywhere={"construction": REFUSAL})
    assert outcome(report) == ("inconclusive", "construction")
    assert "a tiny sound model" in report["rehearsal"]["reason"]


def test_a_variable_that_spoils_every_model_is_a_refusal(monkeypatch):
    monkeypatch.setattr(sys.modules[__name__], "LAUNCH", [*LAUNCH[:6], "VLLM_USE_DEEP_GEMM=0", *LAUNCH[6:]])
    report = rehearse(everywhere={"config": "assert 'VLLM_USE_DEEP_GEMM' not in os.environ"})
    assert outcome(report) == ("refused", "config")


def test_a_late_stage_that_a_new_release_breaks_is_stepped_over():
    rehearsal = rehearse(everywhere={"profile": "None.n_regs"})["rehearsal"]
    assert (rehearsal["outcome"], rehearsal["stage"]) == ("inconclusive", "request")
    assert "profile" not in rehearsal["held"]
    assert {"weights", "kv-cache", "app", "request"} <= set(rehearsal["held"])


@pytest.mark.parametrize("stage", ["weights", "kv-cache", "app"])
def test_such_a_release_still_refuses_a_spoilt_launch(stage):
    assert outcome(rehearse({stage: REFUSAL}, everywhere={"profile": "None.n_regs"})) == ("refused", stage)


def test_what_builds_on_a_stage_that_was_stepped_over_is_no_refusal():
    assert outcome(rehearse({"post-load": "None.scale", "profile": REFUSAL}))[0] == "inconclusive"


def test_an_import_that_also_fails_plainly_is_a_refusal():
    report = rehearse(everywhere={"import": "import absent_package"})
    assert outcome(report) == ("refused", "import")
    assert "absent_package" in report["rehearsal"]["reason"]


def test_an_import_that_fails_only_under_the_pretence_is_not():
    report = rehearse(everywhere={"import": "import socket; assert socket.socket.__name__ == 'socket'"})
    assert outcome(report) == ("inconclusive", "import")


def test_a_server_that_declines_every_request_has_still_started():
    rehearsal = rehearse({"request": "status = 400"})["rehearsal"]
    assert rehearsal["outcome"] == "completed"
    assert "request" not in rehearsal["held"]
    assert any("/v1/chat/completions, which got status 400" in each for each in rehearsal["not_tried"])


def test_a_second_launch_reuses_the_import():
    set_up({"config": "raise ValueError(imported_at)"})
    Path("two.sh").write_text("vllm serve ./model --port 8001\nvllm serve ./model --port 8002\n")
    first, second = run_envprobe("rehearse", "--json", *LAUNCH[:5], "-f", "two.sh").json["reports"]
    assert first["rehearsal"]["reason"].startswith("ValueError: 1")
    assert first["rehearsal"]["reason"] == second["rehearsal"]["reason"]


def test_nothing_in_the_current_folder_is_imported():
    Path("argparse.py").write_text("raise ValueError('a stray file')")
    assert outcome(rehearse())[0] == "completed"


def test_the_launchs_port_is_not_taken():
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert outcome(rehearse(flags=["--port", server.getsockname()[1]]))[0] == "completed"


def engine_processes():
    here = str(Path("venv").absolute())
    return [each for each in psutil.process_iter(["cmdline"]) if (each.info["cmdline"] or [""])[0].startswith(here)]


def test_an_engine_that_hangs_is_ended_at_the_time_limit():
    report = rehearse({"weights": "time.sleep(600)"}, options=["--time-limit", "8"])
    assert outcome(report) == ("inconclusive", "weights")
    assert "time limit of 8 seconds" in report["rehearsal"]["reason"]
    assert engine_processes() == []


def test_an_engine_that_takes_too_much_memory_is_ended():
    report = rehearse({"weights": "held = b'x' * 2**29; time.sleep(600)"}, options=["--memory-limit", "200MiB"])
    assert outcome(report) == ("inconclusive", "weights")
    assert "memory" in report["rehearsal"]["reason"]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_ending_envprobe_leaves_no_process_and_no_file(ending):
    set_up({"weights": "left = open(os.environ['TMPDIR'] + '/left-behind', 'w'); time.sleep(600)"})
    command = [sys.executable, "-m", "envprobe", "rehearse", *LAUNCH]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)

    def until(condition):
        deadline = time.monotonic() + 60
        while not (found := condition()):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        return found

    def scratch():
        with contextlib.suppress(OSError):
            files = [
                os.readlink(file) for each in engine_processes() for file in Path(f"/proc/{each.pid}/fd").iterdir()
            ]
            return next((Path(file).parents[2] for file in files if file.endswith("left-behind")), None)

    used = until(scratch)
    assert used.exists()
    process.send_signal(ending)
    assert "Traceback" not in process.communicate(timeout=60)[1]
    until(lambda: not engine_processes() and not used.exists())


def test_a_training_launch_gets_its_imports_and_its_script_never_runs():
    site = install_toy_engine(Path("venv").absolute()).parent.parent.glob("lib/*/site-packages").__next__()
    for module in ("accelerate/commands/launch.py", "accelerate-1.9.0.dist-info/METADATA"):
        (site / module).parent.mkdir(parents=True)
        (site / module).write_text("Name: accelerate\nVersion: 1.9.0\n" if "METADATA" in module else "")
    Path("train.py").write_text("raise SystemExit('it ran')\nimport absent_package\n")
    done = run_envprobe("rehearse", "--json", *LAUNCH[:6], "accelerate", "launch", "train.py")
    rehearsal = json.loads(done.out)["reports"][0]["rehearsal"]
    assert (rehearsal["outcome"], rehearsal["stage"]) == ("refused", "import")
    assert "absent_package" in rehearsal["reason"]
