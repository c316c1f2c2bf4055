"""What one format's reader found in one section of pasted text."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from msgspec import Struct, field

from envprobe.facts.host import Gpu, Packages
from envprobe.importers.sections import stated
from envprobe.matrix.tables.hosts import reports_table
from envprobe.support.versions import normalise_name

MAX_GPUS = 256
VERSION = r"[0-9]{1,9}(?:\.[0-9A-Za-z]{1,20}){0,9}(?:\+[0-9A-Za-z][\w.]{0,80})?"


class GpuList(NamedTuple):
    gpus: tuple[Gpu, ...]
    complete: bool = True


class Reading(Struct):
    # By their path in the Host, such as "driver.version". None is as good as no entry.
    facts: dict[str, Any] = field(default_factory=dict)
    packages: Packages = field(default_factory=dict)
    gpu_lists: list[GpuList] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    # False for lines that could as well be someone's prose or requirements file.
    is_report: bool = False

    def add(self, other: "Reading") -> None:
        """Take from `other` what this does not have yet."""
        for path, value in other.facts.items():
            if value is not None:
                self.facts.setdefault(path, value)
        for name, version in other.packages.items():
            self.add_package(name, version)
        for name, value in other.env.items():
            self.env.setdefault(name, value)
        self.gpu_lists += other.gpu_lists
        self.is_report |= other.is_report

    def add_package(self, name: str, version: Any) -> None:
        if version is not None:
            name = normalise_name(name)
            self.packages.setdefault(reports_table().package_names.get(name, name), version)

    def add_gpus(self, gpus: Iterable[Gpu], complete: bool = True) -> None:
        if listed := tuple(gpus):
            self.gpu_lists.append(GpuList(listed[:MAX_GPUS], complete and len(listed) <= MAX_GPUS))

    def __bool__(self) -> bool:
        return bool(self.packages or self.gpu_lists or self.env or any(it is not None for it in self.facts.values()))


def found(pattern: str, text: str | None) -> str | None:
    """The pattern's first group, where it occurs."""
    match = re.search(pattern, text, re.IGNORECASE) if text else None
    return match[1] if match else None


def number(pattern: str, text: str | None) -> int | None:
    digits = found(pattern, text)
    return int(digits) if digits and len(digits) < 19 else None


def version(text: str | None) -> str | None:
    """The version that a value starts with."""
    return found(rf"^v?({VERSION})", stated(text or ""))


def dotted(text: str | None) -> str | None:
    """The numbers, two or more, that a value starts with."""
    return found(r"^([0-9]{1,9}(?:\.[0-9]{1,9}){1,5})", text)


def platform_facts(platform: str | None) -> dict[str, Any]:
    """From Python's `platform.platform()`, such as Linux-6.8.0-54-generic-x86_64-with-glibc2.39."""
    machine = "(?:x86_64|aarch64|ppc64le|s390x|riscv64)"
    return {
        "system.kernel": found(rf"^Linux-(\S+)-{machine}(?:-with|$)", platform),
        "system.arch": found(rf"-({machine})(?:-with|$)", platform),
        "system.glibc": found(r"-with-glibc(\d+\.\d+)", platform),
    }
