"""Causes that lie far along a line, on the lines after an exception, or behind many lines that are alike."""

import json
import uuid
from pathlib import Path

import pytest

from envprobe.logs import reader
from envprobe.workflow.knowledge import load_matrix

HEADS = "Total number of attention heads (64) must be divisible by tensor parallel size (3)."


def explained(envprobe, text):
    Path("log").write_text(text + "\n")
    return json.loads(envprobe("explain", "log", "--offline", "--json").out)


@pytest.mark.parametrize("bars", [200, 20_000])
@pytest.mark.parametrize("start", ["ValueError: ", "", "\rValueError: "])
def test_a_cause_behind_a_progress_bar_is_found(envprobe, bars, start):
    diagnosis = explained(envprobe, "Loading 10% " * bars + start + HEADS)["diagnoses"][0]
    assert diagnosis["rule"] == "attention-heads-split"
    assert "attention heads (64)" in diagnosis["lines"][-1]


def test_a_validation_error_is_shown_with_what_was_wrong(envprobe):
    lines = ["ValidationError: 1 validation error for Settings", "  Value error, a batch size must be given"]
    text = "\n".join([*lines, "    For further information visit the manual", "later"])
    assert explained(envprobe, text)["root_exception"]["lines"] == lines


def test_lines_that_differ_only_in_an_id_are_not_all_searched(monkeypatch):
    searched = []
    match = reader._Scan._match
    monkeypatch.setattr(reader._Scan, "_match", lambda *given: searched.append(match(*given)))
    lines = [f"ValueError: request chatcmpl-{uuid.UUID(int=7**number % 2**128).hex} failed" for number in range(2000)]
    log = reader.log_of([*lines, f"ValueError: {HEADS}"], load_matrix().rules)
    assert "attention-heads-split" in [found.rule for found in log.matches]
    assert len(searched) < 100
