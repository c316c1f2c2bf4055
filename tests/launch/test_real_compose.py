"""Compose projects, as envprobe reads them and as `docker-compose config` does. That needs no engine."""

import json
import os
import shutil
import subprocess

import pytest

from envprobe.launch.files import launches_in_file, launches_in_files
from tests.harness import unavailable

IMAGE = "image: vllm/vllm-openai:v0.12.0"
FILLED_IN = f"services: {{a: {{{IMAGE}, command: [m, '${{A:-unset}}', '${{B:-unset}}']}}}}"
WITH_ENV_FILE = f"services: {{a: {{{IMAGE}, command: [m], env_file: vars}}}}"
BASE = f"""
services:
  a:
    {IMAGE}
    command: m -tp 2
    environment: [KEPT=1, CHANGED=1]
    volumes: ["./one:/one", "./two:/two"]
    shm_size: 1g
    deploy: {{resources: {{limits: {{memory: 4g}}}}}}
"""


def service(text):
    return f"services:\n  a:\n    {IMAGE}\n    " + text.replace("\n", "\n    ") + "\n"


@pytest.fixture
def compose(folder):
    """Writes the files, and gives Compose's services. None if it refuses them."""
    program = shutil.which("docker-compose")
    if program is None:
        unavailable("docker-compose is not installed")

    def compose(files):
        for name, text in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        command = [program, "--project-name", "test", "config", "--format", "json"]
        done = subprocess.run(command, env={"HOME": str(folder)}, capture_output=True, text=True, timeout=60)
        if "--format" in done.stderr or "Usage:" in done.stdout + done.stderr:
            unavailable("docker-compose is version 1")
        # It prints a file that could be read again, with each $ doubled.
        return None if done.returncode else json.loads(done.stdout.replace("$$", "$"))["services"]

    return compose


def read(name="compose.yaml"):
    return launches_in_file(name, local=False)


def same_as_compose(launch, real):
    mounts = {volume["target"]: os.path.normpath(volume["source"]) for volume in real.get("volumes", [])}
    memory = real.get("deploy", {}).get("resources", {}).get("limits", {}).get("memory")
    assert (list(launch.arguments), launch.env) == (real["command"], real.get("environment", {}))
    assert (launch.container.mounts, launch.container.ram_limit_bytes) == (mounts, memory and int(memory))
    assert launch.container.shm_bytes == int(real.get("shm_size", 2**26))


PROJECTS = {
    "colon": {"compose.yaml": FILLED_IN, ".env": "A: 3\nexport B = 4 # four\n"},
    "remark": {"compose.yaml": FILLED_IN, ".env": "# C:\\models\\\nA=3\nB=a#b\\\n"},
    "quotes": {"compose.yaml": FILLED_IN, ".env": 'A=\'team$chat\'\nB="$A \\$A \\"x\\""\n'},
    "windows": {"compose.yaml": "\ufeff" + FILLED_IN + "\r\n", ".env": "\ufeffA=3\r\nB=${A}4\r\n"},
    "env_file": {"compose.yaml": WITH_ENV_FILE, "vars": "A='x$y'\nB=\"1\n2\"\nC=$A$$\nD=\nE=a b \n"},
    "scalars": {"compose.yaml": service("command: [m]\nenvironment: {A: yes, B: True, C: 1:30, D: '010'}")},
    "string": {"compose.yaml": service("""command: m --x '{"a":"<b>"}' "a\\"b" c\\ d '' #e “f”""")},
    "redirection": {"compose.yaml": service("command: m -tp 2 2>log")},
    "merge key": {
        "compose.yaml": f"x-a: &a {{{IMAGE}, shm_size: 1g}}\nservices: {{a: {{shm_size: 2g, <<: *a, command: m}}}}"
    },
    "override": {
        "compose.yaml": BASE,
        "compose.override.yaml": "services: {a: {command: m -tp 3, environment: {CHANGED: 2}, volumes: ['./3:/two']}}",
    },
    "tags": {
        "compose.yaml": BASE,
        "docker-compose.override.yml": "services:\n a:\n  environment: !override [NEW=1]\n  volumes: !reset []",
    },
    "COMPOSE_FILE": {
        "compose.yaml": BASE,
        ".env": "COMPOSE_FILE=compose.yaml:gpu.yaml",
        "gpu.yaml": "services: {a: {command: m -tp 4}}",
        "compose.override.yaml": "services: {a: {command: m -tp 3}}",
    },
    "extends": {
        "compose.yaml": BASE
        + "  b: {extends: a, environment: {CHANGED: 2}, volumes: ['./3:/3'], deploy: {replicas: 1}}\n"
        + "  c: {extends: {service: b}, command: [other]}"
    },
    "extends a file": {
        "compose.yaml": "services: {b: {extends: {file: base/common.yaml, service: a}, environment: [NEW=1]}}",
        "base/common.yaml": BASE + "    env_file: vars",
        "base/vars": "FILE=1",
    },
    "include": {"compose.yaml": "include: [base/common.yaml]", "base/common.yaml": BASE},
}


@pytest.mark.parametrize("project", PROJECTS)
def test_what_compose_accepts_is_read_the_same(compose, project):
    services = compose(PROJECTS[project])
    launches = read()
    assert [launch.name for launch in launches] == list(services)
    for launch in launches:
        same_as_compose(launch, services[launch.name])
        assert {flaw.effect for flaw in launch.flaws} <= {"pasted"}


def test_a_file_and_its_override_are_one_project(compose):
    services = compose(PROJECTS["override"])
    for names in (["compose.yaml", "compose.override.yaml"], ["./compose.override.yaml"]):
        (launch,) = launches_in_files(names, local=False)
        same_as_compose(launch, services["a"])


@pytest.mark.parametrize(
    ("files", "origin"),
    [
        ({"compose.yaml": service("command: [m, -tp, 2]")}, "compose.yaml:4"),
        ({"compose.yaml": service("command: m\ncommand: n")}, "compose.yaml:5"),
        ({"compose.yaml": service("command: m ${A##*/}")}, "compose.yaml:4"),
        ({"compose.yaml": service("command: m --x (a)")}, "compose.yaml:4"),
        ({"compose.yaml": service('command: m --x "a')}, "compose.yaml:4"),
        ({"compose.yaml": FILLED_IN, ".env": "A=1\nB C=2\n"}, ".env:2"),
        ({"compose.yaml": WITH_ENV_FILE, "vars": 'A="1\n'}, "vars:1"),
        ({"compose.yaml": FILLED_IN, ".env": "A=1\n".encode("utf-16")}, ".env:1"),
    ],
)
def test_what_compose_refuses_is_named_with_its_line(compose, files, origin):
    assert compose(files) is None
    (launch,) = read()
    assert {(flaw.origin, flaw.effect) for flaw in launch.flaws} == {(origin, "breaks")}


@pytest.mark.parametrize(
    ("text", "real", "effect"),
    [
        ("command: |\n  m \\\n  -tp 2", ["m", "\n-tp", "2"], "breaks"),
        ("command: >\n  m \\\n  -tp 2", ["m", " -tp", "2"], "breaks"),
        ("command: m --x a<b -tp 2", ["m", "--x", "a"], "alters"),
        ("entrypoint: []\ncommand: pip list && vllm serve m", ["pip", "list"], "breaks"),
    ],
)
def test_a_string_command_is_no_shell_text(compose, text, real, effect):
    assert compose({"compose.yaml": service(text)})["a"]["command"] == real
    (launch,) = read()
    assert [flaw.effect for flaw in launch.flaws] == [effect]
