"""`llamafactory-cli env` and `transformers env`: a list of "Name version: 1.2.3" lines."""

from envprobe.facts.host import Gpu
from envprobe.importers.collect_env import is_collect_env
from envprobe.importers.reading import MAX_GPUS, Reading, found, number, platform_facts, version
from envprobe.importers.sections import Section
from envprobe.matrix.hardware import card
from envprobe.matrix.tables.hosts import reports_table

# CUDA's total is this much below the card's, at most.
_MAX_RESERVED_SHARE = 0.05


def read(section: Section) -> Reading:
    is_report = "platform" in section.fields and "python version" in section.fields
    if is_collect_env(section) and not is_report:
        return Reading()
    reading = Reading(platform_facts(section.value("platform")), is_report=is_report)
    reading.facts["python.version"] = version(section.value("python version"))
    reading.facts["system.os"] = found(r"^(Windows|macOS)-", section.value("platform"))
    for label, text in section.fields.items():
        name = found(r"^(\S+) version(?: \(.*\))?$", label)
        if name and name.replace("_", "-") in reports_table().listed_packages:
            reading.add_package(name, False if text.lower().startswith("not installed") else version(text))
    if name := section.value("gpu type"):
        count = number(r"^(\d+)$", section.value("gpu number"))
        gpu = _gpu(name, found(r"^(\d{1,6}(?:\.\d+)?) ?Gi?B", section.value("gpu memory")))
        reading.add_gpus([gpu] * min(count or 1, MAX_GPUS + 1), complete=bool(count))
    return reading


def _gpu(name: str, cuda_gib: str | None) -> Gpu:
    """LLaMA-Factory prints CUDA's total, which tells a card's sizes apart and shows what the driver reserves."""
    if cuda_gib is None:
        return Gpu(name)
    usable = round(float(cuda_gib) * 2**30)
    known = card(name)
    sizes = known.possible_bytes if known else ()
    total = next((size for size in sizes if 0 <= size - usable <= size * _MAX_RESERVED_SHARE), usable)
    return Gpu(name, memory_total_bytes=total, memory_reserved_bytes=total - usable)
