import pytest

from tests.scenes import write_host


@pytest.fixture
def assuming(envprobe):
    write_host(count=2, vllm="0.8.5", transformers="4.51.3")
    return lambda *facts: envprobe("probe", "--json", "--host", "host.json", *(f"--assume={fact}" for fact in facts))


def test_values_are_read_as_the_facts_type(assuming):
    host = assuming(
        "system.nvcc=12.10",
        "system.shm_bytes=64MiB",
        "system.ram_bytes=1000",
        "system.glibc=null",
        "system.libnuma=false",
        "system.network_interfaces=lo,ib0",
        "gpus.*.mig=true",
        "gpus.1.mig_devices=2",
        "packages.Flash_Attn=false",
        "env.NCCL_DEBUG=false",
    ).json
    system = host["system"]
    assert (system["nvcc"], system["shm_bytes"], system["ram_bytes"]) == ("12.10", 2**26, 1000)
    assert (system["glibc"], system["libnuma"], system["network_interfaces"]) == (None, False, ["lo", "ib0"])
    assert [(gpu["mig"], gpu["mig_devices"]) for gpu in host["gpus"]] == [(True, None), (True, 2)]
    assert (host["packages"]["flash-attn"], host["env"]) == (False, {"NCCL_DEBUG": "false"})


def test_a_variable_alone_is_unset_and_a_secret_is_masked(assuming):
    outcome = assuming("env.A=1", "env.A", "env.HF_TOKEN=hunter2")
    assert outcome.json["env"] == {"HF_TOKEN": "***"}
    assert "hunter2" not in outcome.out


def test_a_driver_brings_its_library_unless_that_is_assumed_too(assuming):
    driver = assuming("driver.version=550.54.15").json["driver"]
    assert (driver["library_version"], driver["cuda_version"]) == ("550.54.15", "12.4")
    both = assuming("driver.library_version=580.95.05", "driver.version=550.54.15").json["driver"]
    assert both["library_version"] == "580.95.05"


def test_an_engine_brings_its_pins_and_torch_its_cuda(assuming):
    host = assuming("packages.vllm=0.9.1").json
    assert (host["packages"]["torch"], host["packages"]["transformers"]) == ("2.7.0", "4.51.3")
    assert (host["torch"]["cuda"], host["nccl"]["version"]) == ("12.6", "2.26.2")
    assert assuming("packages.torch=2.6.0", "packages.vllm=0.9.1").json["torch"]["version"] == "2.6.0"


def test_what_cannot_follow_becomes_unknown(assuming):
    torch = assuming("packages.torch=2.7.0+cu118").json["torch"]
    assert (torch["cuda"], torch["architectures"]) == ("11.8", None)
    gpu = assuming("gpus.0.name=Something Else").json["gpus"][0]
    assert (gpu["compute_capability"], gpu["memory_total_bytes"]) == (None, None)


@pytest.mark.parametrize(
    ("fact", "fault"),
    [
        ("system.shm", "write PATH=VALUE"),
        ("system.shm_byte=1", "did you mean shm_bytes?"),
        ("system.shm_bytes=-1", "must be a whole number"),
        ("system.iommu=on", "must be off or passthrough or translated"),
        ("gpus.2.mig=true", "gpus has 2 entries"),
        ("packages.vllm=latest", "not a version"),
        ("driver=null", "must be a table"),
    ],
)
def test_a_bad_assumption_is_named(assuming, fact, fault):
    outcome = assuming(fact)
    assert outcome.status == 3
    assert fault in outcome.err
