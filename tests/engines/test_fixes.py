"""The corrected commands that findings on flags and devices offer."""

import pytest

from tests.scenes import check, finding, rules, write_host, write_model

SGLANG = "python -m sglang.launch_server --model-path m"
YARN = '{"rope_type": "yarn", "factor": 2, "original_max_position_embeddings": 8192}'


@pytest.mark.parametrize(
    ("version", "typed", "rule", "corrected"),
    [
        ("0.35.0", "--tensor-paralel-size 2", "flag-unknown", "--tensor-parallel-size 2"),
        ("0.35.0", "--context-length=4096", "flag-unknown", "--max-model-len=4096"),
        ("0.35.0", "--swap-space 4 --port 8001", "flag-removed", "--port 8001"),
        ("0.13.0", "--task generate", "flag-removed", "--runner generate"),
        (
            "0.35.0",
            f"--max-model-len 16K --rope-scaling '{YARN}'",
            "flag-removed",
            f"""--max-model-len 16K --hf-overrides '{{"rope_scaling": {YARN}, "max_position_embeddings": 16384, """
            """"rope_theta": 500000}'""",
        ),
        (
            "0.35.0",
            "--limit-mm-per-prompt image=2",
            "flag-value-unreadable",
            """--limit-mm-per-prompt '{"image": 2}'""",
        ),
        ("0.35.0", "--hf-overrides {dtype:b}", "flag-value-unreadable", """--hf-overrides '{"dtype": "b"}'"""),
        ("0.35.0", "--dtype bf16", "flag-value-not-a-choice", "--dtype bfloat16"),
        ("0.35.0", "--gpu-memory-utilization 85", "flag-out-of-range", "--gpu-memory-utilization 0.85"),
        ("0.35.0", "--enforce-eager true", "argument-stray", "--enforce-eager"),
        ("0.35.0", "--enable-prefix-caching false", "argument-stray", "--no-enable-prefix-caching"),
        ("0.35.0", "'--dtype auto'", "argument-stray", "--dtype auto"),
        ("0.35.0", "--max-model-len 9000", "vllm-length-above-model", "--max-model-len 8192"),
        ("0.10.0", "--tool-call-parser glm45", "flag-name-unregistered", "--tool-call-parser glm4_moe"),
        ("0.35.0", "-tp 8", "ranks-exceed-gpus", "-tp 4"),
    ],
)
def test_vllm(version, typed, rule, corrected):
    write_host(count=4, vllm=version)
    write_model(rope_theta=500000)
    best = finding(check(f"vllm serve m {typed}"), rule)["fixes"][0]
    assert (best["command"], best["verified"]) == (f"vllm serve m {corrected}", True)


def test_sglang_dp_attention_moves_to_its_new_flag():
    write_host(count=4, engine="sglang", sglang="1.0.1")
    best = finding(check(f"{SGLANG} --tp 2 --dp 2 --enable-dp-attention"), "flag-removed")["fixes"][0]
    assert best["command"] == f"{SGLANG} --tp 2 --attn-dp-size 2"


def test_a_flag_of_a_later_release_names_that_release():
    write_host(vllm="0.13.0")
    found = finding(check("vllm serve m --enable-logging-iteration-details"), "flag-unknown")
    assert "it arrives in 0.14.0" in found["detail"]
    assert "0.14.0" in [fix["assume"].get("packages.vllm") for fix in found["fixes"]]


def test_a_dev_build_may_have_either_neighbours_flags():
    write_host(vllm="0.10.1.dev164+g1234567")
    assert rules(check("vllm serve m --enable-auto-tool-choice --tool-call-parser glm45")) == []
    assert rules(check("vllm serve m --made-up")) == ["flag-unknown"]


@pytest.mark.parametrize(
    ("variable", "used"),
    [("2,1", [2, 1]), (" 3, 0", [3, 0]), ("1,-1,2", [1]), ("1,9,2", [1]), ("0,0", []), ("", []), ("GPU-bb", [1])],
)
def test_visible_devices_are_read_as_cuda_reads_them(variable, used):
    uuids = {f"gpus.{index}.uuid": f"GPU-{letter * 8}" for index, letter in enumerate("abcd")}
    assert check(f"CUDA_VISIBLE_DEVICES='{variable}' vllm serve m -tp 2", uuids)["launch"]["gpus"] == used


def test_a_launch_moves_off_a_gpu_that_it_cannot_use():
    fixes = finding(check("vllm serve m", {"gpus.0.compute_mode": "prohibited"}), "compute-mode-prohibited")["fixes"]
    assert [(fix["command"], fix["assume"]) for fix in fixes] == [
        ("CUDA_VISIBLE_DEVICES=1 vllm serve m", {}),
        (None, {"gpus.0.compute_mode": "default"}),
    ]
