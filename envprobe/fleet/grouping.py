"""The inventory: groups of like hosts, and how the small ones differ from their peers."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from envprobe.diff.difference import compare_hosts
from envprobe.facts.fingerprint import fingerprint
from envprobe.facts.fleet import Group, Standing
from envprobe.facts.host import Host
from envprobe.facts.report import Report, worst
from envprobe.fleet.census import Census, Member

Reports = Mapping[str, tuple[Report, ...]]
_LISTED_PACKAGES = ("vllm", "sglang", "llamafactory", "transformers")
# A group is an outlier beside peers twice its size. Other hardware is one only beside ten times its number.
_PEERS_OUTNUMBER, _STRANGERS_OUTNUMBER = 2, 10


def groups_of(census: Census, reports: Reports, before: Reports | None) -> tuple[Group, ...]:
    fingerprints = [fingerprint(kind) for kind in census.kinds]
    shared = {id(report): report for some in (reports, before or {}) for own in some.values() for report in own}
    standings = {key: _standing(report) for key, report in shared.items()}
    alike: dict[object, list[Member]] = defaultdict(list)
    for member in census.members:
        own = reports[member.name] + (before[member.name] if before else ())
        alike[fingerprints[member.kind], tuple(standings[id(report)] for report in own)].append(member)
    groups = []
    hosts = []
    for members in sorted(alike.values(), key=len, reverse=True):
        name = members[0].name
        kind = Counter(member.kind for member in members).most_common(1)[0][0]
        hosts.append(census.kinds[kind])
        groups.append(
            Group(
                fingerprint=fingerprints[kind],
                hosts=tuple(member.name for member in members),
                verdict=worst(report.verdict for report in reports[name]),
                verdict_before=worst(report.verdict for report in before[name]) if before else None,
                launches=tuple(standings[id(report)] for report in reports[name]),
                inventory=_inventory(hosts[-1]),
            )
        )
    return _with_peers(groups, hosts)


def _standing(report: Report) -> Standing:
    rules = tuple(finding.rule for finding in report.findings if finding.counts)
    return Standing(report.launch.name if report.launch else None, report.verdict, rules, report.essentials_missing)


def _inventory(host: Host) -> dict[str, str | None]:
    cards = Counter(gpu.name or "unknown GPU" for gpu in host.gpus or ())
    gpus = ", ".join(f"{count} x {name}" if host.gpus_complete else name for name, count in cards.items())
    versions = {"driver": host.driver.version, "python": host.python.version, "torch": host.torch.version}
    versions |= {name: host.package(name) for name in _LISTED_PACKAGES}
    return {
        "gpus": None if host.gpus is None else gpus or "none",
        **{name: "none" if version is False else version for name, version in versions.items()},
    }


def _with_peers(groups: Sequence[Group], hosts: Sequence[Host]) -> tuple[Group, ...]:
    """A group's peers are the largest group with the same GPU model, or else the largest of all."""
    largest: dict[str | None, int] = {}
    compared = []
    for index, (group, host) in enumerate(zip(groups, hosts, strict=True)):
        peers = largest.setdefault(next((gpu.name for gpu in host.gpus or () if gpu.name), None), index)
        peers, ratio = (0, _STRANGERS_OUTNUMBER) if peers == index else (peers, _PEERS_OUTNUMBER)
        if index:
            differences = compare_hosts(hosts[peers], host)[0]
            outlier = bool(differences) and len(group.hosts) * ratio <= len(groups[peers].hosts)
            group = replace(group, outlier=outlier, peers=peers, differences=differences)
        compared.append(group)
    return tuple(compared)
