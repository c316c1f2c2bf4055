"""What a release requires of other packages, and which of their releases meet that."""

import re

from envprobe.facts.host import Absent
from envprobe.matrix import releases
from envprobe.support.versions import base_version, satisfies

_EXACT_PIN = re.compile(r"==\s*([\w.+]*\w)")


def requirements(package: str, version: str | Absent | None) -> dict[str, str]:
    release = releases.release(package, str(base_version(version))) if version else None
    return release.requires if release else {}


def meets(version: str, wanted: str) -> bool:
    try:
        return satisfies(version, wanted)
    except ValueError:
        return False


def exact_pin(wanted: str) -> str | None:
    match = _EXACT_PIN.fullmatch(wanted.strip())
    return match[1] if match else None


def matching_versions(package: str, wanted: str) -> list[str]:
    withdrawn = releases.yanked(package)
    return [version for version in releases.versions(package) if meets(version, wanted) and version not in withdrawn]
