import pytest

from envprobe.matrix.hardware import card, driver_cuda, driver_floor, driver_versions, shipped_driver
from envprobe.matrix.tables.hardware import hardware_table

MIB = 2**20


@pytest.mark.parametrize(
    ("name", "capability", "mib"),
    [
        ("NVIDIA H100 80GB HBM3", "9.0", 81559),
        ("NVIDIA A100-SXM4-40GB", "8.0", 40960),
        ("Tesla T4", "7.5", 15360),
        ("GeForce RTX 3090", "8.6", 24576),
        ("nvidia geforce rtx 4090d", "8.9", 24564),
        ("NVIDIA GeForce RTX 4090 Laptop GPU", "8.9", 16376),
        ("NVIDIA A40", "8.6", 46068),
        ("Quadro RTX 4000", "7.5", 8192),
        ("NVIDIA RTX 4000 Ada Generation", "8.9", 20475),
        ("NVIDIA H100", "9.0", None),
        ("A100", "8.0", None),
        ("NVIDIA GeForce RTX 4060 Ti", "8.9", None),
        ("NVIDIA GB10", "12.1", None),
        ("Tesla V100-SXM2...", "7.0", None),
        ("NVIDIA RTX 6000 Ada Gene…", "8.9", None),
        ("NVIDIA GeForce ...", None, None),
        ("NVIDIA RTX 6000", None, None),
        ("NVIDIA A10-12Q", "8.6", None),
        ("NVIDIA A100-SXM4-80GB MIG 1g.10gb", "8.0", None),
    ],
)
def test_only_a_whole_name_of_one_size_gives_memory(name, capability, mib):
    found = card(name)
    assert (found.vendor, found.compute_capability, found.memory_bytes) == ("nvidia", capability, mib and mib * MIB)


@pytest.mark.parametrize(
    "name", ["", "...", "NVIDIA", "RTX", "GeForce RTX 9090", "NVIDIA RTX PRO 6000 Future", "A1000000"]
)
def test_an_unknown_name_says_nothing(name):
    assert card(name) is None


def test_an_amd_card_has_a_gfx_target_and_no_capability():
    found = card("AMD Instinct MI300X")
    assert (found.vendor, found.gfx_target, found.compute_capability) == ("amd", "gfx942", None)


def test_every_card_is_found_by_its_own_name_and_is_consistent():
    for family in hardware_table().family:
        for name, figures in family.cards.items():
            found = card(name)
            assert (found.compute_capability, found.segment) == (family.capability, family.segment), name
            assert all(getattr(figures, key) for key in figures.seen), name
            if isinstance(figures.mib, int):
                assert found.memory_bytes == figures.mib * MIB, name
            if found.cuda_total_bytes:
                assert 0.95 < found.cuda_total_bytes / found.memory_bytes <= 1, name


def test_drivers_for_a_cuda_release():
    assert (driver_floor("12.8"), shipped_driver("12.8.1")) == ("525.60.13", "570.26")
    assert (driver_floor("99.0"), shipped_driver("12.99")) == (None, None)


@pytest.mark.parametrize(
    ("driver", "cuda"),
    [("535.230.02", "12.2"), ("565.57.01", "12.7"), ("576.52", "12.9"), ("390.30", None), ("990.1", None), ("x", None)],
)
def test_cuda_level_of_a_driver(driver, cuda):
    assert driver_cuda(driver) == cuda


def test_offered_drivers_ascend_one_a_branch():
    branches = [int(version.partition(".")[0]) for version in driver_versions()]
    assert branches == sorted(set(branches))
