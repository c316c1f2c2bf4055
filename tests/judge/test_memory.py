import json

import pytest

from tests.scenes import RTX_4090, check, finding, rules, write_host, write_model

pytestmark = pytest.mark.usefixtures("envprobe")
GIB = 2**30
# 8,030,261,248 parameters of two bytes, and 32 layers of 2 x 8 heads x 128 values of two bytes.
WEIGHTS, PER_TOKEN = 16_060_522_496, 131_072


@pytest.mark.parametrize(
    ("flags", "weights", "per_token"),
    [
        ("", 1, 1),
        ("-tp 2", 1 / 2, 1 / 2),
        ("-pp 2", 1 / 2, 1 / 2),
        ("-dp 2", 1, 1),
        ("--dtype float32", 2, 2),
        ("--kv-cache-dtype fp8", 1, 1 / 2),
    ],
)
def test_weights_and_cache_divide_as_in_the_engine(flags, weights, per_token):
    write_host(count=2, vllm="0.19.0")
    write_model()
    memory = check(f"vllm serve org/m {flags}")["memory"]
    assert memory["weights_bytes"] == pytest.approx(WEIGHTS * weights, rel=0.001)
    assert memory["kv_bytes_per_token"] == PER_TOKEN * per_token


@pytest.mark.parametrize(("release", "share"), [("0.19.0", 0.9), ("0.20.0", 0.92), ("0.35.0", 0.975)])
def test_each_release_has_its_own_default_budget(release, share):
    write_host(vllm=release)
    write_model()
    memory = check("vllm serve org/m")["memory"]
    assert memory["budget_bytes"] / memory["total_bytes"] == pytest.approx(share, abs=0.005)
    low, high = memory["kv_cache_range_bytes"]
    assert low < memory["kv_cache_bytes"] < high


def test_without_chunked_prefill_a_longer_context_can_fit_where_a_shorter_does_not():
    write_host(gpu=RTX_4090, vllm="0.6.4")
    write_model(max_position_embeddings=131072)
    verdicts = [check(f"vllm serve org/m --max-model-len {length}")["verdict"] for length in (16000, 32768, 33000)]
    assert verdicts == ["pass", "risk", "pass"]


def test_an_architecture_that_cannot_be_described_is_still_too_large_by_its_files():
    write_host(gpu=RTX_4090)
    write_model(
        "empty",
        architectures=["Odd"],
        model_type="odd",
        torch_dtype="bfloat16",
        max_position_embeddings=4096,
        weight_bytes=100 * GIB,
    )
    assert "weights-exceed-gpu" in rules(check("vllm serve org/m"))


def test_a_card_of_unknown_size_gives_no_memory_error():
    write_host(gpu="NVIDIA Future 9000")
    write_model(num_hidden_layers=320)
    report = check("vllm serve org/m")
    assert rules(report) == []
    assert {"rule": "weights-exceed-gpu", "missing": ["gpus.*.memory_total_bytes"]} in report["unchecked"]


def test_a_busy_gpu_is_left_for_a_free_pair_on_one_numa_node():
    write_host(count=4, vllm="0.19.0")
    write_model()
    links = [
        ["X", "NV4", "SYS", "SYS"],
        ["NV4", "X", "SYS", "SYS"],
        ["SYS", "SYS", "X", "NV4"],
        ["SYS", "SYS", "NV4", "X"],
    ]
    facts = {f"gpus.{index}.numa_node": index // 2 for index in range(4)}
    facts |= {"topology.links": json.dumps(links), "gpus.0.memory_used_bytes": "40GiB"}
    fix = finding(check("vllm serve org/m -tp 2", facts), "gpu-share-not-free")["fixes"][0]
    assert fix["command"] == "CUDA_VISIBLE_DEVICES=2,3 numactl --cpunodebind=1 --preferred=1 vllm serve org/m -tp 2"
    assert rules(check(fix["command"], facts), "error", "warning", "info") == []
