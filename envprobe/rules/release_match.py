"""Which releases an installed engine is judged as."""

import bisect
import functools

from packaging.version import Version

from envprobe.matrix import releases
from envprobe.matrix.engine_spec import engine_spec
from envprobe.matrix.rule import Matrix
from envprobe.rules.context import ReleaseMatch
from envprobe.support.versions import base_version, parse_version


def release_matches(engine: str, installed: str, matrix: Matrix) -> tuple[ReleaseMatch, ...]:
    """One for a release, its neighbours for a dev build, and none where the version says nothing."""
    found = from_shipped_tables(engine, installed)
    own_tables = matrix.installed.get((engine_spec(engine).package, installed))
    if own_tables is None:
        return found
    return tuple(ReleaseMatch(release_match.version, own_tables, True) for release_match in found)


@functools.cache
def parsed_versions(package: str) -> tuple[Version, ...]:
    return tuple(map(Version, releases.versions(package)))


@functools.cache
def from_shipped_tables(engine: str, installed: str) -> tuple[ReleaseMatch, ...]:
    spec = engine_spec(engine)
    package = spec.package
    version = parse_version(installed)
    if version is None:
        return ()
    own = str(base_version(installed))
    names = releases.versions(package)
    known = parsed_versions(package)
    if not names:
        return (ReleaseMatch(own, None, False),)

    def at(index: int, judged_as: str | None = None, exact: bool = True) -> ReleaseMatch:
        return ReleaseMatch(judged_as or names[index], releases.release(package, names[index]), exact)

    above = bisect.bisect_left(known, version)
    if above < len(known) and known[above] == version:
        return (at(above),)
    if above == 0:
        # A build from a clone without tags calls itself 0.1.dev1234, whatever its age.
        return () if version.is_prerelease else (at(0, own, exact=False),)
    if not version.is_prerelease:
        return (at(-1, own, exact=False),) if above == len(known) else (at(above - 1, own), at(above, own))
    indices = [above - 1, above]
    if spec.patches_branch_from and version >= Version(spec.patches_branch_from) and version.micro:
        # Main calls itself 0.17.1.devN while it heads for 0.18.0, and the real 0.17.1 comes from a side branch.
        indices.append(bisect.bisect_left(known, Version(f"{version.major}.{version.minor + 1}")))
    return tuple(at(index) if index < len(known) else at(-1, own, exact=False) for index in dict.fromkeys(indices))
