"""The rule language, through rule files of the test's own."""

from pathlib import Path

import pytest

from tests.scenes import check_arguments, finding, write_host, write_model

HEADER = 'schema_version = 1\nid = "mine"\ncategory = "flags"\nseverity = "error"\nscope = "launch"\ntitle = "Mine"\n'


@pytest.fixture
def judged(envprobe):
    write_host(count=2, vllm="0.19.0", peft="false")
    write_model()
    Path("site").mkdir()

    def run(body, header=HEADER, assume=None):
        Path("site/mine.toml").write_text(header + body)
        return envprobe("check", "--json", "--matrix", "site", *check_arguments("A=1 vllm serve org/m -tp 2", assume))

    return run


def state(outcome):
    report = outcome.json["reports"][0]
    unchecked = {entry["rule"]: entry["missing"] for entry in report["unchecked"]}
    return unchecked.get("mine", any(entry["rule"] == "mine" for entry in report["findings"]))


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("settings.tp == 2 and env['A'] == '1' and not env['B']", True),
        ("system.cmake", ["system.cmake"]),
        ("not system.cmake", ["system.cmake"]),
        ("system.cmake and false", False),
        ("system.cmake or true", True),
        ("system.cmake or packages['rare']", ["system.cmake", "packages.rare"]),
        ("default(system.cmake, true) and not known(system.cmake)", True),
        ("version(packages['peft'], '<99')", False),
        ("version('4.49.0.dev0', '>=4.49,<4.50 || ==3.*')", True),
        ("version('12.10', '<12.9') or not older('535.54.03', '535.104.05')", False),
        ("any(gpu.ecc for gpu in gpus)", ["gpus.*.ecc"]),
        ("all(gpu.ecc for gpu in gpus if gpu.mig)", True),
        ("model.config.no_such_key < 5 or model.config.no_such_key == 0", False),
        ("1 < len(devices.used) <= 2 and model.config['hidden_size'] % 128 == 0", True),
        ("max(number(part) for part in split('1,12', ',')) == 12 and prefix('12.8.1', 2) == '12.8'", True),
    ],
)
def test_conditions_have_three_values(judged, condition, expected):
    assert state(judged(f'when = """{condition}"""')) == expected


def test_detail_and_fix_are_filled_in_and_the_fix_is_verified(judged):
    body = """
when = "settings.tp > 1"
detail = "TP {settings.tp} {{sic}} with cmake {system.cmake}"
[[fixes]]
summary = "Does nothing"
flags = { "--seed" = 1 }
[[fixes]]
summary = "Halve it"
flags = { "--tensor-parallel-size" = "{settings.tp // 2}" }
"""
    found = finding(judged(body).json["reports"][0], "mine")
    assert found["detail"] == "TP 2 {sic} with cmake unknown"
    assert [(fix["command"], fix["verified"]) for fix in found["fixes"]] == [("A=1 vllm serve org/m -tp 1", True)]


def test_an_error_that_is_not_certain_is_a_warning(judged):
    outcome = judged('when = "true"\ncertain = "system.cmake"')
    assert finding(outcome.json["reports"][0], "mine")["severity"] == "warning"


@pytest.mark.parametrize(
    ("version", "specifier", "expected"),
    [
        ("0.10.1.dev164+g755fa8b65", "<0.11", True),
        ("0.10.1.dev164+g755fa8b65", "<0.10.1", ["engine.release"]),
        ("0.17.1rc1.dev150", "<0.18", ["engine.release"]),
        ("0.1.dev9000+gabcdef", "<0.11", ["engine.version"]),
    ],
)
def test_a_dev_build_gets_an_error_only_if_its_neighbours_agree(judged, version, specifier, expected):
    outcome = judged(f"when = \"version(engine.version, '{specifier}')\"", assume={"packages.vllm": version})
    assert state(outcome) == expected


@pytest.mark.parametrize("condition", ["1 / 0", "9 ** 9 ** 9", "gpus[0].__class__"])
def test_a_rule_that_raises_is_unchecked_and_the_others_still_run(judged, monkeypatch, condition):
    monkeypatch.delenv("ENVPROBE_DEBUG")
    outcome = judged(f'when = "{condition}"', assume={"driver.version": "470.82.01"})
    assert "the rule itself failed" in state(outcome)[0]
    assert any(entry["category"] == "driver" for entry in outcome.json["reports"][0]["findings"])


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ("when = \"__import__('os').system('true')\"", "there is no function"),
        ('when = "lambda: 1"', "is not allowed"),
        ('when = "system.shm"', "there is no fact system.shm"),
        ('when = "settings.tpp"', "did you mean settings.tp?"),
        ('when = "settings.flag_name(1)"', "there is no fact"),
        ('when = "flags.given()"', "does not take 0"),
        ("when = \"version(driver.version, 'new')\"", "is not a version range"),
        ('when = "1 +"', "when: invalid syntax"),
        ('wehn = "true"', "unknown key wehn (did you mean when?)"),
        ('check = "os.system"', "there is no check"),
        ("log = ['(']", "no regular expression"),
        ('when = "true"\nengines = ["vlm"]', "did you mean vllm?"),
        ('when = "true"\n[[fixes]]\nsearch = "magic"', "there is no search magic"),
        ("", "needs when, check or log"),
        ("when = ", "not valid TOML"),
    ],
)
def test_a_bad_rule_file_is_named_with_its_fault(judged, body, fault):
    outcome = judged(body)
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (3, "", 1)
    assert "site/mine.toml" in outcome.err
    assert fault in outcome.err


def test_a_rule_of_a_later_format_is_refused(judged):
    assert "schema_version is 2" in judged('when = "true"', HEADER.replace("= 1", "= 2")).err


def test_the_documented_rule_works(envprobe):
    from tests.harness import ROOT

    Path("site").mkdir()
    text = (ROOT / "docs/writing-rules.md").read_text().split("```toml")[1].split("```")[0]
    Path("site/site-no-eager-on-h100.toml").write_text(text)
    write_host()
    write_model()
    outcome = envprobe("check", "--json", "--matrix", "site", *check_arguments("vllm serve org/m --enforce-eager"))
    assert finding(outcome.json["reports"][0], "site-no-eager-on-h100")["fixes"][0]["command"] == "vllm serve org/m"
