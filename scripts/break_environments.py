"""Breaks copies of a real vLLM environment, and holds `check`'s verdict on each against a real import.

    python -m scripts.break_environments VENV FOLDER DAMAGE...

A damage is `remove:NAME`, `hollow:NAME` (the code goes, the metadata stays) or `beside:PATH` (the .dist-info at PATH is
added). Each copy is a folder of links, so VENV is never changed. The import runs with no network, and its result is
kept in FOLDER for the next run.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from envprobe.probe.packages import installed_distributions

IMPORT = "import vllm.entrypoints.cli.main, vllm.entrypoints.openai.api_server, vllm.v1.engine.async_llm"


def broken_copy(venv: Path, copy: Path, damage: str) -> None:
    (site,) = venv.glob("lib/python*/site-packages")
    kind, _, target = damage.partition(":")
    entries = {entry.name: entry for entry in site.iterdir()}
    if kind == "beside":
        entries[Path(target).name] = Path(target).absolute()
    else:
        metadata = Path(installed_distributions([str(site)])[target][0].path)
        own = {line.split(",")[0].split("/")[0] for line in (metadata / "RECORD").read_text().splitlines()}
        gone = own if kind == "remove" else own - {metadata.name}
        entries = {name: entry for name, entry in entries.items() if name not in gone}
    new_site = copy / site.relative_to(venv)
    new_site.mkdir(parents=True)
    for name, entry in entries.items():
        (new_site / name).symlink_to(entry)
    (copy / "bin").mkdir()
    (copy / "bin/python").symlink_to((venv / "bin/python").resolve())
    (copy / "pyvenv.cfg").write_text((venv / "pyvenv.cfg").read_text())


def import_error(copy: Path) -> str:
    """Empty if the import succeeds."""
    kept = copy / "import-error.txt"
    if not kept.exists():
        variables = {"PATH": os.environ["PATH"], "HOME": str(copy), "PYTHONDONTWRITEBYTECODE": "1"}
        command = ["unshare", "--net", "--map-root-user", str(copy / "bin/python"), "-c", IMPORT]
        done = subprocess.run(command, env=variables, cwd=copy, capture_output=True, text=True)
        kept.write_text(done.stderr.strip().rpartition("\n")[2] or "failed" if done.returncode else "")
    return kept.read_text()


def worst_finding(copy: Path) -> str:
    command = [sys.executable, "-m", "envprobe", "check", "--json", "--offline", "--python", str(copy)]
    (report,) = json.loads(subprocess.run(command, capture_output=True, text=True).stdout)["reports"]
    found = [each for each in report["findings"] if each["category"] == "packages"]
    return f"{found[0]['severity']} {found[0]['rule']}" if found else "nothing"


def main() -> None:
    venv, folder, *damages = sys.argv[1:]
    for damage in damages:
        kind, _, target = damage.partition(":")
        copy = Path(folder, f"{kind}-{Path(target).name}").absolute()
        if not copy.exists():
            broken_copy(Path(venv).absolute(), copy, damage)
        print(f"{copy.name:40} {worst_finding(copy):36} {import_error(copy)[:100] or 'imports'}", flush=True)


if __name__ == "__main__":
    main()
