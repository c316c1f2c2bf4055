"""The key that rehearses the selected launch."""

import threading

from tests.rehearsing.scripted import completed, refused
from tests.standin.environments import write
from tests.terminal import PATIENCE
from tests.tui.driving import opened, piloted

SERVE = "vllm serve org/name"
INPUTS = {"python": "venv", "rehearses": True}


@piloted
async def test_a_refusal_comes_into_the_report_with_a_fix_to_apply(engine):
    words = "ValueError: enable_sleep_mode is odd here"
    engine.answer = lambda run: refused("config", words) if run.arguments[1:] else completed()
    async with opened(f"{SERVE} --enable-sleep-mode", **INPUTS) as operator:
        await operator.press("R")
        await operator.sees("refused at the config stage", "engine-refused", words, "(rehearsed)")
        await operator.press("f")
        assert (operator.command, "refused" in operator.text) == (SERVE, False)
        await operator.press("u")
        await operator.sees("engine-refused")
        await operator.press("r")
        assert "engine-refused" not in operator.text


@piloted
async def test_the_stage_is_shown_and_escape_stops_the_engine(engine):
    cancelled = threading.Event()
    engine.cancel, engine.answer = cancelled.set, lambda run: cancelled.wait(PATIENCE) and completed()
    async with opened(SERVE, **INPUTS) as operator:
        await operator.press("R", settle=False)
        await operator.sees("▶ import")
        await operator.press("escape")
        await operator.sees("Checked, not run")
        assert (cancelled.is_set(), engine.staged.exists()) == (True, True)


@piloted
async def test_a_models_code_runs_only_after_a_yes(engine, tmp_path):
    write(tmp_path / "model/modeling.py")
    async with opened(f"{SERVE} --trust-remote-code", **INPUTS) as operator:
        for answer, outcome, runs in (("n", "inconclusive", 0), ("y", "completed", 1)):
            await operator.press("R", settle=False)
            await operator.sees("Run it?")
            await operator.press(answer)
            await operator.sees(f"Rehearsal {outcome}")
            assert len(engine.runs) == runs
