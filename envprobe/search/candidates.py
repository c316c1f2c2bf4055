"""The candidates that a rule's `search` stands for. Each search gives runs of changes, nearest first."""

from collections.abc import Iterable, Iterator

from envprobe.facts.unknown import NotApplicable, Unknown
from envprobe.matrix import hardware, releases
from envprobe.rules.context import Context
from envprobe.rules.release_match import parsed_versions
from envprobe.rules.result import Change
from envprobe.subjects.command import settings
from envprobe.subjects.devices import devices
from envprobe.subjects.packages.requirements import exact_pin, matching_versions, meets, requirements
from envprobe.support.versions import base_version, minor_of, parse_version

# Only the first change of a run that works is offered.
Run = Iterable[Change]

_EVERY_PATCH_WITHIN = 5
_OLDER_RELEASES = 12
_MAX_RANKS = 64


def other_splits(context: Context, _: str) -> list[Run]:
    tp, pp, dp = settings.tp(context), settings.pp(context), settings.dp(context)
    try:
        available = len(devices.visible(context)) * settings.nodes(context) if context.host.gpus_complete else 0
    except Unknown:
        available = 0
    available = min(available or tp * pp * dp, _MAX_RANKS)
    splits = [
        (new_tp, new_pp, new_dp)
        for new_dp in range(1, min(max(dp, 1), available) + 1)
        for new_tp in range(1, available // new_dp + 1)
        for new_pp in range(1, available // new_dp // new_tp + 1)
        if (new_tp, new_pp, new_dp) != (tp, pp, dp)
    ]
    # As many GPUs as were asked for, then as few flags changed, then as little pipelining, which adds latency.
    wanted = min(tp * pp * dp, available)
    splits.sort(
        key=lambda s: (abs(s[0] * s[1] * s[2] - wanted), (s[0] != tp) + (s[1] != pp) + (s[2] != dp), s[1], -s[0])
    )

    def changes(keeps_stages: bool) -> Iterator[Change]:
        for split in splits:
            if (split[1] == pp) == keeps_stages:
                changed = [
                    (name, new)
                    for name, old, new in zip(("tp", "pp", "dp"), (tp, pp, dp), split, strict=True)
                    if new != old
                ]
                summary = "Use " + " with ".join(f"{name.upper()} {new}" for name, new in changed)
                yield Change(summary, {settings.flag_name(context, name): str(new) for name, new in changed})

    first_keeps_stages = bool(splits) and splits[0][1] == pp
    return [changes(first_keeps_stages), changes(not first_keeps_stages)]


def other_engine_releases(context: Context, _: str) -> list[Run]:
    return other_releases(context, context.engine_data["package"])


def other_releases(context: Context, package: str) -> list[Run]:
    installed = context.package(package)
    current = parse_version(installed) if installed else None
    published = zip(releases.versions(package), parsed_versions(package), strict=True)
    pairs = [(name, version) for name, version in published if name not in releases.yanked(package)]
    newer = [name for name, version in pairs if current is not None and version > current]
    older = [name for name, version in reversed(pairs) if current is None or version < current]
    wanted = _wanted_by_engine(context).get(package, "")
    runs: list[Run] = []
    for versions in (
        _thinned(newer),
        _thinned(older)[: _OLDER_RELEASES if package == _engine_package(context) else None],
    ):
        # Within the engine's own pins first.
        versions.sort(key=lambda version: not meets(version, wanted))
        runs.append(install_change(context, package, version) for version in versions)
    return runs


def _thinned(versions: list[str]) -> list[str]:
    """The nearest few, and beyond them the first and last release of each minor: that is where behaviour changes."""
    minors = list(map(minor_of, versions))
    return [
        version
        for index, version in enumerate(versions)
        if index < _EVERY_PATCH_WITHIN
        or minors[index] != minors[index - 1]
        or minors[index + 1 : index + 2] != [minors[index]]
    ]


def install_change(context: Context, package: str, version: str) -> Change:
    assume = {f"packages.{package}": version}
    # Left to itself pip would take the newest transformers, which an older engine has never met.
    wanted, present = requirements(package, version).get("transformers"), context.host.package("transformers")
    if (
        wanted
        and present
        and not meets(present, wanted)
        and (nearest := nearest_match("transformers", wanted, present))
    ):
        assume["packages.transformers"] = nearest
    if context.launch_or_none and context.launch.container and package in context.launch.container.packages:
        return Change(f"Use the image of {package} {version}", assume=assume)
    return Change(
        "Install " + " with ".join(f"{path.partition('.')[2]} {v}" for path, v in assume.items()), assume=assume
    )


def nearest_match(package: str, wanted: str, present: str) -> str | None:
    """The last patch of the nearest minor release that meets a requirement."""
    matches, current = matching_versions(package, wanted), base_version(present)
    newer = [version for version in matches if current is not None and (parse_version(version) or current) > current]
    if newer:
        matches = [version for version in newer if minor_of(version) == minor_of(newer[0])]
    return exact_pin(wanted) or (matches[-1] if matches else None)


def _engine_package(context: Context) -> str | None:
    return context.engine_data["package"] if context.engine else None


def _wanted_by_engine(context: Context) -> dict[str, str]:
    try:
        return context.release.requires
    except (Unknown, NotApplicable):
        return {}


def engine_pins(context: Context, _: str) -> list[Run]:
    assume = {}
    for package, wanted in _wanted_by_engine(context).items():
        present = context.host.package(package)
        if present and not meets(present, wanted) and (version := nearest_match(package, wanted, present)):
            assume[f"packages.{package}"] = version
    listed = ", ".join(f"{path.partition('.')[2]} {version}" for path, version in assume.items())
    return (
        [[Change(f"Install what {context.engine_data['title']} requires: {listed}", assume=assume)]] if assume else []
    )


def newer_drivers(context: Context, _: str) -> list[Run]:
    current = parse_version(context.host.driver.version or "0")
    versions = [(name, parse_version(name)) for name in hardware.driver_versions()]
    newer = [name for name, version in versions if version and current and version > current]
    return [(Change(f"Upgrade the driver to {name} or later", assume={"driver.version": name}) for name in newer)]
