"""What differs between two hosts, and between their reports."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from envprobe.facts.comparison import Difference, VerdictChange
from envprobe.facts.fingerprint import deciding_facts
from envprobe.facts.host import Host
from envprobe.facts.report import Finding, Report
from envprobe.facts.traits import Trait, names_with
from envprobe.masking.variables import mask_variable
from envprobe.matrix.tables.reporting import order_table

_ONE_GPU = re.compile(r"gpus\.\d+\.")
# The kernel keeps a little more or less for itself from one boot to the next.
_SIZE_TOLERANCE = 0.01


def compare_hosts(a: Host, b: Host) -> tuple[tuple[Difference, ...], tuple[str, ...]]:
    """The differences, what matters first, and the paths that only one of the two knows."""
    first, second = dict(_facts(a, "")), dict(_facts(b, ""))
    deciding = {*deciding_facts(a), *deciding_facts(b)}
    shared_gpus = min(len(a.gpus or ()), len(b.gpus or ()))
    differences = []
    one_sided = []
    for path in {**first, **second}:
        if _ONE_GPU.match(path) and int(path.split(".")[1]) >= shared_gpus:
            continue
        left, right = _value(a, first, path), _value(b, second, path)
        if left is None or right is None:
            one_sided.append(_ONE_GPU.sub("gpus.*.", path))
        elif not _same(path, left, right):
            left, right = _shown(path, left), _shown(path, right)
            differences.append(Difference(path, left, right, path.replace("total_bytes", "total_gib") in deciding))
    if any(difference.path == "torch.version" for difference in differences):
        differences = [difference for difference in differences if difference.path != "packages.torch"]
    return tuple(sorted(_folded(differences, shared_gpus), key=_importance)), tuple(dict.fromkeys(one_sided))


def compare_reports(a: Report, b: Report) -> VerdictChange:
    return VerdictChange(a.launch.name if a.launch else None, a.verdict, b.verdict, _only_in(a, b), _only_in(b, a))


def _only_in(report: Report, other: Report) -> tuple[Finding, ...]:
    there = {(finding.rule, finding.severity) for finding in other.findings}
    return tuple(finding for finding in report.findings if (finding.rule, finding.severity) not in there)


def _facts(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Struct):
        left_out = names_with(type(value), Trait.VOLATILE, Trait.IDENTITY, Trait.INCIDENTAL)
        value = {name: item for name, item in asdict(value).items() if name not in left_out}
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _facts(item, f"{path}.{key}" if path else key)
    elif isinstance(value, tuple) and value and isinstance(value[0], Struct):
        yield path, len(value)
        for index, item in enumerate(value):
            yield from _facts(item, f"{path}.{index}")
    elif value is not None:
        yield path, 0 if value == () and path == "gpus" else value


def _value(host: Host, facts: dict[str, Any], path: str) -> Any:
    root, _, name = path.partition(".")
    if root == "packages":
        return host.package(name)
    if path == "gpus" and not host.gpus_complete:
        return None
    return facts.get(path, False if root == "env" else None)


def _shown(path: str, value: Any) -> Any:
    return mask_variable(path.removeprefix("env."), value) if path.startswith("env.") and value else value


def _same(path: str, left: Any, right: Any) -> bool:
    if path.endswith("_bytes") and not path.startswith("env."):
        return bool(abs(left - right) <= _SIZE_TOLERANCE * max(left, right))
    if path.startswith("packages.") and left and right and ("+" in left) != ("+" in right):
        return bool(left.partition("+")[0] == right.partition("+")[0])  # Package metadata often lacks the build tag.
    return bool(left == right)


def _folded(differences: list[Difference], gpu_count: int) -> list[Difference]:
    """One entry for a change that every GPU shares."""
    groups: dict[tuple[str, str], list[Difference]] = {}
    for difference in differences:
        groups.setdefault((_ONE_GPU.sub("gpus.*.", difference.path), repr((difference.a, difference.b))), []).append(
            difference
        )
    folded = []
    for (path, _), (first, *rest) in groups.items():
        folded += (
            [Difference(path, first.a, first.b, first.decides)]
            if rest and len(rest) + 1 == gpu_count
            else [first, *rest]
        )
    return folded


def _importance(difference: Difference) -> tuple[bool, int]:
    order = order_table().facts
    return not difference.decides, next(
        (rank for rank, start in enumerate(order) if difference.path.startswith(start)), len(order)
    )
