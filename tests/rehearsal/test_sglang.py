"""SGLang's rehearsal, through the command line and the real sandbox, on an engine that fails to order."""

from pathlib import Path

import pytest

from tests.harness import run_envprobe
from tests.scenes import write_host, write_model
from tests.standin.toy_sglang import install_toy_sglang

MODULE = "python -m sglang.launch_server"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_host(engine="sglang", count=4)
    install_toy_sglang(tmp_path / "venv")


def rehearse(faults=None, flags="", program=MODULE):
    write_model(faults=faults or {})
    Path("model/tokenizer.json").write_text("{}")
    Path("model/model.safetensors").write_bytes((2).to_bytes(8, "little") + b"{}")
    command = f"rehearse --json --host host.json --python venv --offline -- {program} --model-path ./model {flags}"
    return run_envprobe(*command.split()).json["reports"][0]["rehearsal"]


def outcome(rehearsal):
    return rehearsal["outcome"], rehearsal["stage"]


@pytest.mark.parametrize("program", [MODULE, "sglang serve"])
def test_a_sound_launch_completes(program):
    rehearsal = rehearse(program=program)
    assert outcome(rehearsal) == ("completed", "request")
    assert {"construction", "weights", "post-load", "kv-cache", "app"} <= set(rehearsal["held"])


def test_only_the_first_and_the_last_rank_load_and_only_the_first_goes_on():
    faults = {"weights": "assert tp_rank in (0, 3)", "kv-cache": "assert tp_rank == 0"}
    assert outcome(rehearse(faults, "--tp-size 4")) == ("completed", "request")


@pytest.mark.parametrize(
    ("stage", "fault", "flags"),
    [
        ("weights", "assert tp_rank != 3", "--tp-size 4"),
        ("kv-cache", "assert pp_rank != 0", "--pp-size 2"),
        ("kv-cache", "assert pp_rank != 1", "--pp-size 2"),
        ("worker", "if gpu_id > 3: raise RuntimeError('CUDA error: invalid device ordinal')", "--tp-size 8"),
    ],
)
def test_what_one_rank_refuses_is_refused(stage, fault, flags):
    assert outcome(rehearse({stage: fault}, flags)) == ("refused", stage)


def test_a_pipeline_completes_without_a_request_and_says_so():
    rehearsal = rehearse(flags="--pp-size 2")
    assert outcome(rehearsal) == ("completed", "app")
    assert "a forward pass through the pipeline" in rehearsal["not_tried"]


def test_the_engine_checks_the_launchs_own_settings_before_they_are_changed():
    faults = {"config": "assert not settings.disable_cuda_graph", "worker": "assert settings.disable_cuda_graph"}
    assert outcome(rehearse(faults)) == ("completed", "request")


def test_nvidia_smi_tells_of_the_hosts_cards():
    query = ["nvidia-smi", "--query-gpu=index,compute_cap", "--format=csv,noheader"]
    rehearsal = rehearse({"config": f"raise ValueError(subprocess.check_output({query}, text=True).splitlines())"})
    assert "['0, 9.0', '1, 9.0', '2, 9.0', '3, 9.0']" in rehearsal["reason"]
