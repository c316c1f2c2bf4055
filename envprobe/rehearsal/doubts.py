"""Tells an engine's refusal from an error that the pretence may have caused."""

import re
from collections.abc import Collection

from envprobe.rehearsal.events import Error
from envprobe.rehearsal.run import Run
from envprobe.rehearsal.tables import pretence


def doubt(error: Error, run: Run, stepped_over: Collection[str]) -> str | None:
    """Why the error may not be the launch's fault. None if there is no such reason."""
    doubts = pretence().doubts
    text = "\n".join([error.words, *error.causes])
    for reason, patterns in doubts.messages.items():
        if any(re.search(pattern, text, re.MULTILINE) for pattern in patterns):
            return reason
    if error.ours or (error.places and re.match(doubts.hardware_code, error.places[-1]) and error.stage != "import"):
        return None if "invalid device ordinal" in error.words else "the pretended GPU cannot do this"
    is_from_shapes = error.places and re.match(doubts.shape_code, error.places[-1])
    if is_from_shapes and not error.words.startswith(("RuntimeError", "IndexError")):
        return "torch cannot do this without a tensor's values"
    if any(re.search(pattern, error.words) for pattern in doubts.certain):
        return None
    if part := _made_up_part(error, run):
        return f"the model's {part} could not be had, and a stand-in was used"
    is_independent = error.stage in doubts.independent_stages
    for stage, guess in error.guesses.items():
        # No setting that a rehearsal changes bears on what a checkpoint must hold.
        is_misled = stage == "settings" and error.stage != "weights"
        if is_misled or stage == error.stage or not is_independent:
            return f"the rehearsal had made up {guess}"
    if stepped_over and not is_independent:
        return f"the {next(iter(stepped_over))} stage had been stepped over"
    if error.stage in doubts.late_stages and not _is_meant(error, run):
        return "the engine did not raise this on purpose, and it may come from the pretended GPU"
    return None


def where(error: Error) -> str | None:
    return next((place for place in reversed(error.places) if not re.match(pretence().doubts.passers, place)), None)


def _made_up_part(error: Error, run: Run) -> str | None:
    for part in sorted(run.stand_ins):
        made_up = pretence().doubts.stand_ins[part]
        if error.stage in made_up.stages or re.search(made_up.words, "\n".join([error.words, *error.places[-3:]])):
            return part
    return None


def _is_meant(error: Error, run: Run) -> bool:
    if error.words.startswith(("OutOfResources", "PTXASError")):
        return True
    return error.deliberate and error.places[-1].startswith(f"{run.engine}/")
