"""What is compared, installed as a user would, for the engine's Python but apart from its environment."""

import subprocess
import sys
from pathlib import Path

from tests.harness import ROOT


def install(engine: Path, folder: Path, requirement: object) -> Path:
    """Gives the new environment."""
    subprocess.run([engine / "bin/python", "-m", "venv", "--without-pip", folder], check=True)
    pip = [sys.executable, "-m", "pip", "-qq", "--disable-pip-version-check", "--python", folder / "bin/python"]
    subprocess.run([*pip, "install", str(requirement)], check=True)
    return folder


def source_at(commit: str, folder: Path) -> Path | None:
    """None in a clone that lacks the commit."""
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
    if archive.returncode:
        return None
    folder.mkdir()
    subprocess.run(["tar", "--extract"], input=archive.stdout, cwd=folder, check=True)
    return folder
