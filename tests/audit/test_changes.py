import json
import os
import sys
from pathlib import Path

import pytest

from tests.harness import spawn_envprobe
from tests.scenes import write_model
from tests.servers import own_port
from tests.standin.environments import make_venv
from tests.standin.nvml import standin_variables

OLD_DRIVER = {"driver.version": "470.256.02"}
SERVE = ("--model-dir", "model", "--", "vllm", "serve", "org/model", "-tp", "2", "--max-model-len", "4096")


def silent(outcome):
    assert (outcome.out, outcome.err) == ("", "")
    return outcome.status


def test_it_speaks_first_and_then_only_of_changes(audit, become):
    write_model()
    first = audit(*SERVE)
    assert (first.status, "first audit" in first.out, "PASS  org/model" in first.out) == (0, True, True)
    assert silent(audit(*SERVE)) == 0
    become(OLD_DRIVER)
    broken = audit(*SERVE)
    assert broken.status == 2
    assert "580.65.06 -> 470.256.02" in broken.out
    assert "[driver-too-old]" in broken.out.partition("New for org/model")[2]
    assert silent(audit(*SERVE)) == 2
    become()
    mended = audit(*SERVE)
    assert (mended.status, "[driver-too-old]" in mended.out.partition("Cleared")[2]) == (0, True)
    assert silent(audit(*SERVE)) == 0


def test_harmless_drift_is_told_as_such(audit, become):
    become({"system.kernel": "6.1.0"})
    audit()
    become({"system.kernel": "6.8.0"})
    outcome = audit()
    assert (outcome.status, "6.1.0 -> 6.8.0" in outcome.out, "Nothing new" in outcome.out) == (0, True, True)


def test_a_serving_host_and_another_user_are_no_change(audit, become):
    write_model()
    become({"system.gcc": "12.2.0", "system.pids_max": "99999", "packages.tzdata": "2025.1"})
    audit(*SERVE)
    serving = {"gpus.*.memory_used_bytes": str(75 * 2**30), "gpus.*.pcie_generation": "5", "env.OMP_NUM_THREADS": "4"}
    become(serving | {"system.gcc": "13.1.0", "system.pids_max": "88888", "packages.tzdata": "2026.1"})
    assert silent(audit(*SERVE)) == 0


def test_an_open_port_is_no_finding(envprobe):
    make_venv("venv", vllm="0.10.1")
    with own_port(listening=True) as port:
        words = ("--json", "--offline", "--python", "venv", "--", "vllm", "serve", "org/model", "--port", port)
        assert "port-in-use" in json.dumps(envprobe("check", *words).json["reports"][0]["findings"])
        assert "port-in-use" not in envprobe("audit", "--state-dir", "state", *words).out


def test_a_fact_that_could_not_be_read_keeps_its_value_and_its_finding(audit, become):
    become(OLD_DRIVER)
    audit()
    become({"driver.version": "null", "gpus": "null", "packages.vllm": "null", "topology.links": "null"})
    [unread] = audit("--json").json["changes"]
    assert ([one["finding"]["rule"] for one in unread["appeared"]], unread["drift"]) == (["not-judged"], [])
    assert unread["cleared"] == []
    become(OLD_DRIVER)
    back = audit().out
    assert ("1 finding cleared" in back, "driver-too-old" in back) == (True, False)
    assert silent(audit()) == 2
    become({"driver.version": "null"})
    silent(audit())
    become()
    assert "470.256.02 -> 580.65.06" in audit().out


def test_a_failing_nvml_is_a_finding_and_no_drift(envprobe, tmp_path):
    def run(changes=None):
        variables = standin_variables(tmp_path / "nvml", changes=changes, count=2)
        return spawn_envprobe("audit", "--json", "--state-dir", "state", "--python", sys.executable, env=variables)

    assert len(run().json["host"]["gpus"]) == 2
    failing = run({"init": "!999"})
    [change] = failing.json["changes"]
    assert (failing.status, change["drift"]) == (2, [])
    assert [one["finding"]["rule"] for one in change["appeared"]] == ["nvml-fails"]
    [change] = run().json["changes"]
    assert (change["drift"], [one["rule"] for one in change["cleared"]]) == ([], ["nvml-fails"])


def test_scope_host_ignores_a_users_typo(audit):
    write_model()
    typo = (*SERVE, "--no-such-flag")
    assert audit(*typo).status == 2
    outcome = audit("--scope", "host", *typo)
    assert (outcome.status, "flag-unknown" in outcome.out) == (0, False)


def test_audits_with_different_inputs_do_not_flap(audit):
    write_model()
    every = [(), SERVE, ("--scope", "host", *SERVE), ("--assume", "driver.version=470.256.02"), (*SERVE, "--frob")]
    assert all("first audit" in audit(*words).out for words in every)
    assert [silent(audit(*words)) for words in every] == [0, 0, 0, 2, 2]


def test_running_launches_come_beside_the_planned_ones(envprobe):
    Path("plan.toml").write_text('[launches]\nchat = "vllm serve org/model"\n')
    outcome = envprobe("audit", "--json", "--offline", "--running", "--config", "plan.toml", "--state-dir", "state")
    assert outcome.json["reports"][0]["launch"]["name"] == "chat"


def test_a_waiver_clears_a_finding_until_it_expires(audit, become):
    become(OLD_DRIVER)
    waiver = '[[waivers]]\nrule = "driver-too-old"\nreason = "upgrade planned"\nexpires = {}\n'
    for expires, status, word in (("2020-01-01", 2, "first"), ("2999-01-01", 0, "Cleared"), ("2020-01-01", 2, "New")):
        Path("plan.toml").write_text(waiver.format(expires))
        outcome = audit("--config", "plan.toml")
        assert (outcome.status, word in outcome.out) == (status, True)


def test_history_is_distinct_and_diff_takes_its_entries(envprobe, audit, become, history):
    for changes in ({}, {}, OLD_DRIVER, {}, OLD_DRIVER):
        become(changes)
        audit()
    first, second = history()
    assert first["fingerprint"] != second["fingerprint"]
    assert second["path"] in envprobe("audit", "--history", "--state-dir", "state").out
    difference = envprobe("diff", first["path"], second["path"], "--json").json["differences"][0]
    assert (difference["a"], difference["b"]) == ("580.65.06", "470.256.02")


def test_history_is_bounded(audit, become, history, monkeypatch):
    monkeypatch.setattr("envprobe.audit.history.LIMIT", 3)
    for number in range(5):
        become({"system.kernel": f"6.{number}"})
        audit()
    assert [json.loads(Path(one["path"]).read_text())["system"]["kernel"] for one in history()] == ["6.2", "6.3", "6.4"]


def test_the_state_is_private_and_in_the_xdg_folder(envprobe, become, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "xdg"))
    envprobe("audit", "--host", "host.json")
    [state] = tmp_path.glob("xdg/envprobe/gpu001-*/state.json")
    assert (state.stat().st_mode & 0o777, state.parent.stat().st_mode & 0o777) == (0o600, 0o700)


def test_nagios_always_answers_in_one_short_line(audit, become):
    assert [audit("--format", "nagios").out for _ in range(2)] == [
        "ENVPROBE OK: no known problem | errors=0;;0;0 warnings=0;0;;0\n"
    ] * 2
    become(OLD_DRIVER)
    outcome = audit("--format", "nagios")
    summary = outcome.out.partition(" | ")[0]
    assert (outcome.status, summary.startswith("ENVPROBE CRITICAL: "), len(summary) < 80) == (2, True, True)
    missing = audit("--format", "nagios", "-f", "no|file")
    assert (missing.status, missing.out) == (3, "ENVPROBE UNKNOWN: no/file: No such file or directory\n")


def test_the_output_is_a_host_to_check_and_to_fleet_report(envprobe, audit, become):
    become(OLD_DRIVER)
    audit("--output", "audit.json")
    assert os.stat("audit.json").st_mode & 0o777 == 0o644
    assert envprobe("check", "--host", "audit.json").status == 2
    assert envprobe("fleet", "report", "audit.json", "--json").json["groups"][0]["hosts"] == ["gpu001"]


@pytest.mark.parametrize("words", [("--output", "nowhere/a.json"), ("--textfile", "."), ("--deadline", "nan")])
def test_what_cannot_be_done_is_no_answer(audit, words):
    outcome = audit(*words)
    assert (outcome.status, outcome.err.count("\n"), "internal" in outcome.err) == (3, 1, False)


def test_the_hosts_scope_covers_gpus_that_no_launch_uses(envprobe, audit, become):
    become({"gpus.1.ecc_uncorrected_errors": "3"})
    alone = audit("--scope=host", "--format=nagios")
    launch = ("--", "CUDA_VISIBLE_DEVICES=0", "vllm", "serve", "org/model")
    assert alone.status == 1
    assert audit("--scope=host", "--format=nagios", *launch).out == alone.out
    assert envprobe("check", "--host=host.json", "--offline", "--scope=host", "--fail-on=warning", *launch).status == 1
