"""Installed packages as pip, uv and conda list or freeze them, and as collect_env quotes those lists."""

import re

from envprobe.importers.reading import VERSION, Reading, found, version
from envprobe.importers.sections import Section
from envprobe.matrix.tables.hosts import reports_table
from envprobe.support.versions import normalise_name

_NAME = r"[A-Za-z0-9][\w.-]{0,99}"
_PINNED = re.compile(rf"(?:\[(?:pip3?|uv)\] )?({_NAME})(?:\[[\w,-]+\])?={{2,3}}({VERSION})(?:[-_][\w.+-]*)?(?: \(.*)?")
_EDITABLE = re.compile(rf"# Editable [\w ]{{1,60}} \(({_NAME})==({VERSION})\)")
_CONDA_EXPORT = re.compile(rf"({_NAME})=({VERSION})=[\w.+]+")
_FROM_WHEEL = re.compile(rf"({_NAME}) @ \S+/[\w.]+-(\d[\w.+%]*)-[\w.-]+\.whl(?:#\S*)?")
# After the version come pip's build number or editable location, or conda's build and channel.
_ROW = re.compile(rf"(?:\[(?:conda|pip3?)\] )?({_NAME}) ({VERSION})((?: \S+){{0,2}})")
_HEADER = re.compile(r"package version\b|# name version build", re.IGNORECASE)


def read(section: Section) -> Reading:
    reading, from_conda = Reading(), Reading()
    in_table = False
    for line in section.lines:
        if pinned := _PINNED.fullmatch(line) or _EDITABLE.fullmatch(line):
            reading.add_package(pinned[1], pinned[2])
        elif ".whl" in line and len(line) < 2000 and (wheel := _FROM_WHEEL.fullmatch(line)):
            reading.add_package(wheel[1], version(re.sub("%2[Bb]", "+", wheel[2])))
        elif exported := _CONDA_EXPORT.fullmatch(line):
            from_conda.add_package(exported[1], exported[2])
        elif row := _ROW.fullmatch(line):
            if line.startswith("[conda]"):
                from_conda.add_package(row[1], row[2])
            elif in_table or line.startswith("[pip") or _is_plainly_a_package(row):
                reading.add_package(row[1], row[2])
        else:
            in_table = bool(_HEADER.match(line)) or (in_table and (line.startswith("-") or line.count(" ") < 4))
    reading.add(_shown(section))
    # `conda list` can describe another environment than the interpreter's; their versions then differ.
    if (
        len({(it.packages["torch"] or "").partition("+")[0] for it in (reading, from_conda) if "torch" in it.packages})
        < 2
    ):
        reading.add(from_conda)
    by_uv = next((line for line in section.lines if line.startswith("Using Python ")), None)
    reading.facts["python.version"] = reading.packages.pop("python", None) or found(r"Python (\d\.[\d.]+) env", by_uv)
    return reading


def _is_plainly_a_package(row: re.Match[str]) -> bool:
    """A row that has lost its header, as after `pip list | grep torch`."""
    rest_fits = not row[3] or re.fullmatch(r" (?:/\S*|\S*[_\d]\S*(?: \S+)?)", row[3])
    name = normalise_name(row[1])
    known = name in reports_table().listed_packages or name.startswith(reports_table().package_prefixes)
    return bool(rest_fits and known and found(r"(\.)", row[2]))


def _shown(section: Section) -> Reading:
    """`pip show`."""
    reading = Reading()
    for line, following in zip(section.lines, section.lines[1:], strict=False):
        if line.startswith("Name: ") and following.startswith("Version: ") and re.fullmatch(_NAME, line[6:]):
            reading.add_package(line[6:], version(following[9:]))
    return reading
