"""Writes matrix/start-imports.toml from real environments, and keeps the releases that it has already.

python -m scripts.mine_start_imports VENV...
"""

import json
import sys
import textwrap
from pathlib import Path

from packaging.version import Version

from envprobe.matrix.tables.hosts import probe_table
from envprobe.matrix.tables.packages import start_imports_table
from envprobe.probe.distributions import code_files, requirements_of
from envprobe.probe.import_walk import Walk
from envprobe.probe.packages import installed_distributions

ENGINES = ("vllm", "sglang", "llamafactory")
HEADING = """\
# Written by `python -m scripts.mine_start_imports`. The packages that a real installation of each release imports,
# with nothing to guard it, as it starts. They serve where the environment itself was not inspected.
"""


def imported_packages(engine: str, site: str) -> list[str]:
    installed = installed_distributions([site])
    walk = Walk([site], probe_table().start_modules[engine])
    files = {walk.source_of(module) for module in walk.importers.keys() - walk.lazy}
    names = {each.name for each in requirements_of(engine, installed)} & installed.keys()
    return sorted(name for name in names if any(f"{site}/{it}" in files for it in code_files(installed[name][0]) or ()))


def main() -> None:
    table = {engine: dict(releases) for engine, releases in start_imports_table().imports.items()}
    for site in (str(site) for venv in sys.argv[1:] for site in Path(venv).glob("lib/python*/site-packages")):
        for engine, (metadata, *_) in installed_distributions([site]).items():
            if engine in ENGINES and metadata.version:
                table.setdefault(engine, {})[metadata.version] = tuple(imported_packages(engine, site))
    text = HEADING
    for engine, releases in table.items():
        text += f"\n[imports.{engine}]\n"
        for release in sorted(releases, key=Version):
            names = textwrap.wrap(json.dumps(releases[release])[1:-1], 116, break_on_hyphens=False)
            text += "\n    ".join([f'"{release}" = [', *names]) + ",\n]\n"
    Path("matrix/start-imports.toml").write_text(text)


if __name__ == "__main__":
    main()
