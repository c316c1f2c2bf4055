"""Each engine's data is sound, and no code outside its folder knows it by name."""

import ast
import re
import subprocess
import sys

import pytest

from envprobe.arguments.grammar import grammar_of
from envprobe.engines import load_engine
from envprobe.matrix import releases
from envprobe.matrix.engine_spec import engine_headings, engine_spec
from envprobe.matrix.expression import compile_expression
from envprobe.matrix.store import plain_table
from envprobe.rules.context import Engine, Server
from envprobe.rules.flag_names import KnownFlags
from envprobe.rules.vetting import vet_expression
from envprobe.subjects.checkpoint.support import ABILITIES
from envprobe.support.versions import satisfies
from tests.harness import ROOT

ENGINES = list(engine_headings())
SOURCES = {path.relative_to(ROOT / "envprobe"): path.read_text() for path in (ROOT / "envprobe").rglob("*.py")}
JUDGING = ("arguments", "structure", "rules", "subjects", "checks", "whatif", "judge", "search", "explain", "launch")


def behaviours_asked(is_wanted):
    texts = (text for path, text in SOURCES.items() if is_wanted(path))
    return {name for text in texts for name in re.findall(r'behaves\(\s*"([\w-]+)"', text)}


def conditions_in(data):
    if isinstance(data, dict):
        yield from [data["when"]] if "when" in data else conditions_in(list(data.values()))
    elif isinstance(data, list):
        yield from (condition for item in data for condition in conditions_in(item))


@pytest.mark.parametrize("engine", ENGINES)
def test_its_code_answers_the_protocol(engine):
    protocols = (Engine, Server) if engine_spec(engine).kind == "server" else (Engine,)
    methods = [name for protocol in protocols for name in vars(protocol) if not name.startswith("_")]
    assert [name for name in methods if not hasattr(load_engine(engine), name)] == []


@pytest.mark.parametrize("engine", ENGINES)
def test_its_conditions_name_only_what_exists(engine):
    own = [f"engines/{engine}/{path.stem}" for path in ROOT.glob(f"matrix/engines/{engine}/*.toml")]
    conditions = list(conditions_in([plain_table(name) for name in (f"engines/{engine}", *own)]))
    conditions += [condition for listed in engine_spec(engine).conditions.values() for condition in listed]
    for condition in conditions:
        vet_expression(compile_expression(condition), KnownFlags([engine]))


@pytest.mark.parametrize("engine", ENGINES)
def test_its_behaviours_are_ones_that_something_asks_about(engine):
    spec = engine_spec(engine)
    folder = ("engines", spec.code.partition(".")[0])
    asked = {*plain_table("behaviours")["asked"], *behaviours_asked(lambda path: path.parts[:2] == folder)}
    assert set(spec.behaviours) - asked == set()
    for value in spec.behaviours.values():
        for releases_with_it in value.values() if isinstance(value, dict) else [value]:
            assert isinstance(releases_with_it, bool) or satisfies("1.0", releases_with_it) in (True, False)


def test_every_behaviour_that_is_asked_about_is_known():
    listed = set(plain_table("behaviours")["asked"])
    assert (behaviours_asked(lambda path: path.parts[0] != "engines") | set(ABILITIES.values())) - listed == set()
    stated = {name for engine in ENGINES for name in engine_spec(engine).behaviours}
    assert (behaviours_asked(lambda path: True) | listed) - stated == set()


@pytest.mark.parametrize("engine", [engine for engine in ENGINES if "port" in engine_spec(engine).settings])
def test_every_release_has_a_default_port(engine):
    spec = engine_spec(engine)
    mined = [releases.release(spec.package, version) for version in releases.versions(spec.package)]
    for release in [release for release in mined if release.flags] or [None]:
        grammar = grammar_of(engine, None, release and release.version, release)
        assert isinstance(grammar.flag(spec.settings["port"]).default, int), release.version


def test_no_judging_code_outside_the_engines_names_one():
    named = [
        f"{path}:{node.lineno}"
        for path, text in SOURCES.items()
        if path.parts[0] in JUDGING
        for comparison in ast.walk(ast.parse(text))
        if isinstance(comparison, ast.Compare | ast.Dict | ast.Subscript | ast.Assign | ast.MatchValue)
        for child in ast.iter_child_nodes(comparison)
        for node in getattr(child, "elts", [child])
        if isinstance(node, ast.Constant) and node.value in ENGINES
    ]
    assert named == []


@pytest.mark.parametrize(
    ("command", "folder"),
    [
        ("vllm serve m -tp 3", "vllm"),
        ("sglang serve --model-path m --tp 3", "sglang"),
        ("torchrun train.py", "training"),
    ],
)
def test_a_check_imports_only_the_launch_s_engine(command, folder):
    options = ["--host", ROOT / "examples/host.json", "--model-dir", ROOT / "examples/model"]
    options += ["--assume", "packages.sglang=0.5.9", "--offline"]
    program = "import sys; from envprobe.cli.main import main; main(sys.argv[1:]); print(*sys.modules, file=sys.stderr)"
    words = [sys.executable, "-c", program, "check", *options, "--", *command.split()]
    loaded = subprocess.run(words, capture_output=True, text=True, timeout=120).stderr
    assert set(re.findall(r"envprobe\.engines\.(\w+)", loaded)) == {folder}
    assert "envprobe.rules.vetting" not in loaded
