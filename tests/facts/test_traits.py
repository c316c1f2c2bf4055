"""Each mark on a host's field takes effect, for every field that has it."""

import json
from pathlib import Path

import pytest

from envprobe.facts.codec import field_types, is_record
from envprobe.facts.host import Gpu, Host
from envprobe.facts.traits import Trait, names_with
from tests.harness import ROOT

HOST = ROOT / "tests/data/released/host.json"
SECTIONS = {name: kind for name, kind in field_types(Host).items() if is_record(kind)} | {"gpus.0": Gpu}


def paths_with(*traits):
    return [f"{section}.{name}" for section, kind in SECTIONS.items() for name in names_with(kind, *traits)]


def holder(facts, path):
    *steps, name = path.split(".")
    for step in steps:
        facts = facts[int(step) if step.isdecimal() else step]
    return facts, name


def write_host(name, path, value):
    facts = json.loads(HOST.read_text())
    section, key = holder(facts, path)
    section[key] = value
    Path(name).write_text(json.dumps(facts))
    return name


def test_version_1_of_the_fingerprint_is_closed():
    hashed = {
        "python": "version",
        "torch": "version cuda hip architectures cxx11_abi",
        "system": "os kernel arch glibc iommu",
        "driver": "version library_version",
        "topology": "links p2p",
        "gpus.0": "name compute_capability gfx_target mig compute_mode ecc",
    }
    expected = {f"{section}.{name}" for section, names in hashed.items() for name in names.split()}
    assert set(paths_with(Trait.HASHED)) == expected


@pytest.mark.parametrize("path", paths_with(Trait.VERSION, Trait.CAPABILITY))
def test_other_text_is_refused_in_a_what_if_and_unknown_in_a_file(envprobe, path):
    refused = envprobe("probe", "--host", HOST, "--assume", f"{path}=new")
    assert (refused.status, "that is not a" in refused.err) == (3, True)
    facts = envprobe("probe", "--json", "--host", write_host("host.json", path, "new")).json
    section, name = holder(facts, path)
    assert section[name] is None
    assert "is not a" in facts["missing"][path.replace(".0.", ".")]


@pytest.mark.parametrize(
    ("path", "values"),
    [("gpus.0.uuid", ("GPU-1", "GPU-2")), ("gpus.0.pcie_generation", (1, 4)), ("nccl.path", ("/a", "/b"))],
)
def test_hosts_are_not_compared_by_names_or_by_the_moment(envprobe, path, values):
    first, second = (write_host(f"{number}.json", path, value) for number, value in enumerate(values))
    assert envprobe("diff", "--json", first, second).json["differences"] == []
