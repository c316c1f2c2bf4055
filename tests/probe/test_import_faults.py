"""An environment that cannot import its engine fails. Each verdict is held against a real import."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from envprobe.subjects.packages.requirements import requirements
from tests.scenes import check, finding, rules, write_host, write_model
from tests.standin.environments import make_venv, write

RULE = "requirement-broken"
ENGINE = """
import web
from space.part import thing
from heavy import Model
try:
    import optional
except ImportError:
    pass
def later():
    import feature
"""
LAZY = """
from typing import TYPE_CHECKING
if TYPE_CHECKING:
    from .models import Model
def __getattr__(name):
    import importlib
    return getattr(importlib.import_module("heavy.models"), name)
"""


def add(site, name, files, *requires, version="1.0"):
    folder = site / f"{name.replace('-', '_')}-{version}.dist-info"
    headers = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {line}" for line in requires)]
    write(folder / "METADATA", "\n".join(headers) + "\n\nRequires-Dist: prose\n")
    write(folder / "RECORD", "".join(f"{path},,{len(code)}\n" for path, code in files.items()))
    for path, code in files.items():
        write(site / path, code)


def remove(site, *patterns):
    for path in [path for pattern in patterns for path in site.glob(pattern)]:
        shutil.rmtree(path) if path.is_dir() else path.unlink()


@pytest.fixture
def site(envprobe):
    site = make_venv(Path("venv").absolute(), torch="2.14.0")
    others = ['never; sys_platform == "win32"', 'never; python_version < "3.8"', 'never; extra == "audio"']
    requires = ["web[fast]>=1.0", "space-part", "heavy", "optional", "feature", *others]
    add(site, "vllm", {"vllm/__init__.py": ENGINE}, *requires, version="0.35.0")
    add(
        site,
        "web",
        {"web/__init__.py": "from . import app", "web/app.py": "import yaml, odd"},
        "PyYAML",
        'quick; extra == "fast"',
    )
    add(site, "PyYAML", {"yaml/__init__.py": ""})
    add(site, "quick", {"odd.py": ""})
    add(site, "space-part", {"space/part.py": "thing = 1"})
    add(site, "heavy", {"heavy/__init__.py": LAZY, "heavy/models.py": "import algebra\nModel = 1"}, "algebra")
    for name in ("optional", "feature", "algebra"):
        add(site, name, {f"{name}/__init__.py": ""})
    return site


@pytest.fixture
def judged(envprobe):
    def run(*options):
        words = ["check", "--json", "--offline", *(options or ["--python", "venv"]), "--", "vllm", "serve", "org/m"]
        found = [one for one in envprobe(*words).json["reports"][0]["findings"] if one["rule"] == RULE]
        return (found[0]["severity"], found[0]["detail"]) if found else (None, "")

    return run


def imports():
    return subprocess.run(["venv/bin/python", "-B", "-c", "import vllm"], capture_output=True).returncode == 0


@pytest.mark.parametrize(
    ("gone", "severity", "words"),
    [
        ([], None, ""),
        (["web*"], "error", "web is not installed, and vllm requires it"),
        (["PyYAML*", "yaml"], "error", "pyyaml is not installed, and web requires it (web.app imports yaml)"),
        (["quick*", "odd.py"], "error", "quick is not installed"),
        (["space*"], "error", "space-part is not installed"),
        (["yaml"], "error", "pyyaml 1.0 has metadata, and its code is not there"),
        (["vllm"], "error", "vllm 0.35.0 has metadata"),
        (["algebra*"], "warning", "algebra is not installed"),
        (["optional*"], "info", "optional is not installed"),
        (["feature*"], "info", "feature is not installed"),
        (["feature"], "info", "feature 1.0 has metadata"),
        (["PyYAML*"], "info", "pyyaml is not installed"),
    ],
)
def test_what_is_gone(site, judged, gone, severity, words):
    remove(site, *gone)
    found, detail = judged()
    assert (found, words in detail, imports()) == (severity, True, severity in (None, "info"))


def test_a_folder_that_an_uninstall_left_empty(site, judged):
    assert judged()[0] is None
    remove(site, "heavy/*")
    assert (judged()[0], imports()) == ("error", False)


def test_two_versions_are_an_error_where_the_code_is_the_wrong_one(site, judged):
    add(site, "web", {"web/__init__.py": "old = True"}, version="0.5")
    severity, detail = judged()
    assert (severity, "metadata of 0.5 and 1.0 in one folder, and the code of 0.5" in detail) == ("error", True)
    write(site / "web/__init__.py", "from . import app")
    assert judged()[0] == "warning"


def test_what_transformers_checks_for_need_not_be_imported(site, judged):
    add(site, "heavy", {}, "transformers")
    add(site, "transformers", {"transformers/__init__.py": ""}, "regex", version="4.57.6")
    assert judged() == ("error", "vLLM cannot be imported: regex is not installed, and transformers checks for it.")


def test_a_package_below_the_floor_of_another(site, judged):
    add(site, "heavy", {}, "algebra>=2")
    assert judged() == ("warning", "vLLM may fail as it is imported: algebra is 1.0, and heavy requires >=2.")


@pytest.mark.parametrize(("floor", "severity"), [("1.5", None), ("2", "warning")])
def test_the_floor_of_a_package_that_is_not_seen_to_be_imported(site, judged, floor, severity):
    add(site, "feature", {"feature/__init__.py": ""}, f"PyYAML>={floor}")
    assert judged()[0] == severity


def test_a_fingerprint_carries_the_fault_and_a_what_if_mends_it(site, judged, envprobe):
    remove(site, "PyYAML*", "yaml")
    Path("host.json").write_text(envprobe("probe", "--json", "--python", "venv").out)
    assert judged("--host", "host.json")[0] == "error"
    assert judged("--host", "host.json", "--assume", "packages.pyyaml=6.0")[0] is None


@pytest.mark.parametrize("name", ["transformers", "numpy", "fastapi", "uvloop", "xgrammar", "msgspec"])
def test_a_what_if_that_removes_a_requirement(envprobe, name):
    write_host(vllm="0.35.0")
    write_model()
    assert RULE in rules(check("vllm serve org/m", {f"packages.{name}": "false"}))


def test_a_whole_list_without_inspection(envprobe):
    write_model()
    host = json.loads(Path(write_host(vllm="0.35.0")).read_text()) | {"packages_complete": True}
    listed = dict.fromkeys(requirements("vllm", "0.35.0").keys() - {"msgspec", "ninja"})
    Path("host.json").write_text(json.dumps(host | {"packages": listed | host["packages"]}))
    found = finding(check("vllm serve org/m"), RULE)
    assert (found["severity"], "msgspec" in found["detail"], "ninja" in found["detail"]) == ("error", True, False)
