import pytest

from tests.scenes import RTX_4090, check, finding, grouped_4_bit, rules, write_host, write_model

pytestmark = pytest.mark.usefixtures("envprobe")


def first_fix(report):
    return report["findings"][0]["fixes"][0]


def assert_holds(fix, command, assume=None):
    assert fix["verified"]
    assert rules(check(fix["command"] or command, {**(assume or {}), **fix["assume"]})) == []


def test_the_rest_of_the_command_stays_as_typed_and_a_secret_becomes_a_reference():
    write_host(count=8)
    write_model(num_attention_heads=28, num_key_value_heads=4, hidden_size=3584)
    command = "A='b c' vllm serve org/m --tensor_parallel_size=8 --api-key hunter2 --served-model-name 'my; model'"
    fixes = check(command)["findings"][0]["fixes"]
    start = (
        'A="$A" vllm serve org/m --tensor_parallel_size=4 --api-key "$VLLM_API_KEY" --served-model-name \'my; model\''
    )
    assert [fix["command"] for fix in fixes[:2]] == [f"{start} --pipeline-parallel-size 2", start]
    assert_holds(fixes[0], command)


def test_changes_are_combined_when_there_are_several_errors():
    write_host(count=2, vllm="0.19.0")
    write_model()
    command = "vllm serve org/m -tp 4 --max-model-len 999999 --swap-space 4"
    report = check(command)
    assert len(rules(report)) == 3
    for error in report["findings"][:3]:
        assert_holds(error["fixes"][0], command)
    assert first_fix(report)["command"] == "vllm serve org/m -tp 2 --max-model-len 8192"


def test_an_engine_release_for_this_driver_comes_before_a_new_driver():
    write_host(vllm="0.20.0")
    write_model()
    old_driver = {"driver.version": "570.133.20"}
    fixes = check("vllm serve org/m", old_driver)["findings"][0]["fixes"]
    verified = [fix for fix in fixes if fix["verified"]]
    assert verified[0]["assume"]["packages.vllm"] == "0.19.1"
    assert verified[0]["install"].startswith("pip install vllm==0.19.1 torch==2.10.0")
    assert verified[-1]["assume"]["driver.version"].startswith("580.")
    assert_holds(verified[0], "vllm serve org/m", old_driver)


def test_a_shortened_context_is_the_longest_that_safely_fits():
    write_host(gpu=RTX_4090, vllm="0.19.0")
    write_model(max_position_embeddings=131072)
    length = int(first_fix(check("vllm serve org/m"))["command"].split()[-1])
    assert rules(check(f"vllm serve org/m --max-model-len {length}"), "error", "warning") == []
    assert rules(check(f"vllm serve org/m --max-model-len {length + 256}"), "warning") == ["context-exceeds-kv-cache"]


def test_when_nothing_works_it_says_what_would():
    write_host(gpu=RTX_4090)
    write_model(num_hidden_layers=320)
    fixes = finding(check("vllm serve org/m"), "weights-exceed-gpu")["fixes"]
    assert not any(fix["verified"] for fix in fixes)
    assert "needs GPUs of about" in fixes[0]["summary"]


def test_an_inherited_variable_is_unset_in_the_command():
    write_host()
    write_model()
    inherited = {"env.GLOO_SOCKET_IFNAME": "bond0"}
    fix = first_fix(check("vllm serve org/m", inherited))
    assert fix["command"] == "env -u GLOO_SOCKET_IFNAME vllm serve org/m"
    assert_holds(fix, "vllm serve org/m", inherited)
    assert first_fix(check("GLOO_SOCKET_IFNAME=bond0 vllm serve org/m"))["command"] == "vllm serve org/m"


def test_a_containers_variable_goes_among_its_options():
    write_host(count=2, link="NODE")
    write_model()
    command = "docker run --gpus all --ipc=host vllm/vllm-openai:v0.30.0 org/m -tp 2"
    fix = finding(check(command, {"system.pcie_acs": "true"}), "p2p-under-acs")["fixes"][0]
    assert fix["command"].index("-e NCCL_P2P_DISABLE=1") < fix["command"].index("vllm/vllm-openai")
    assert rules(check(fix["command"], {"system.pcie_acs": "true"}), "error", "warning") == []


def test_a_split_group_is_mended_by_stages_and_keeps_the_dtype():
    write_host(gpu="NVIDIA RTX A6000", count=3, link="PHB", vllm="0.10.1.1")
    write_model(intermediate_size=10944, quantization_config=grouped_4_bit(64))
    command = "vllm serve org/m --dtype half --tensor-parallel-size 2 --pipeline-parallel-size 1"
    fix = finding(check(command), "quant-group-split")["fixes"][0]
    assert fix["command"] == "vllm serve org/m --dtype half --tensor-parallel-size 1 --pipeline-parallel-size 2"


def test_a_host_with_a_newer_card_is_told_to_use_it():
    write_host(gpu=("NVIDIA GeForce RTX 2080 Ti", "NVIDIA GeForce RTX 3090"), vllm="0.8.5")
    write_model(num_hidden_layers=8)
    fixes = check("CUDA_VISIBLE_DEVICES=0 vllm serve org/m --dtype bfloat16")["findings"][0]["fixes"]
    assert (
        fixes[0]["command"] == "CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES=1 vllm serve org/m --dtype bfloat16"
    )
    assert fixes[0]["verified"]


def test_a_length_cut_to_the_models_limit_is_cut_again_to_fit():
    write_host(gpu=RTX_4090, vllm="0.19.0")
    write_model(max_position_embeddings=131072)
    command = "vllm serve org/m --max-model-len 200000"
    fix = finding(check(command), "vllm-length-above-model")["fixes"][0]
    assert fix["summary"].startswith("Shorten the context to")
    assert_holds(fix, command)


def test_a_name_that_is_near_to_none_is_left_out():
    write_host()
    write_model()
    assert first_fix(check("vllm serve org/m --reasoning-parser zzzz"))["command"] == "vllm serve org/m"


def test_a_gpu_that_others_fill_is_not_called_too_small():
    write_host()
    write_model()
    fixes = finding(check("vllm serve org/m", {"gpus.0.memory_used_bytes": "75GiB"}), "weights-exceed-gpu")["fixes"]
    assert [fix["summary"] for fix in fixes] == ["Stop what else runs on GPU 0"]
