"""A rehearsal's result as it may be shown and kept: without secrets, and with no refusal that the staging caused."""

import json
import os
import re
from collections.abc import Iterator

from envprobe.facts.launch import Launch
from envprobe.masking.text import mask_quoted
from envprobe.matrix.tables.rehearsing import rehearsing_table
from envprobe.model.places import on_host
from envprobe.rehearsal.result import Refusal, Result
from envprobe.support.secrets import MASK, without_copies
from envprobe.support.text import without_ansi
from envprobe.workflow.rehearsing.command import SECRET_STAND_IN
from envprobe.workflow.rehearsing.runs import Prepared

_MOST_WORDS_LENGTH = 1500
_MOST_LOG_LENGTH = 64_000
_BEFORE_THE_MODEL = ("import", "arguments")


def settled(result: Result, prepared: Prepared, launch: Launch, *, local: bool) -> Result:
    staging = prepared.staging
    names = staging.names if staging else {}
    lacks_code = bool(staging and staging.metadata and staging.metadata.lacks_code)
    if lacks_code:
        held = tuple(stage for stage in result.held if stage in _BEFORE_THE_MODEL)
        result = result._replace(held=held, not_tried=(*result.not_tried, "the model's own code"))
    if result.refusal is not None:
        doubt = _doubt(result.refusal, launch, set(names.values()), local)
        if lacks_code and result.stage not in _BEFORE_THE_MODEL:
            doubt = "The model's own code is not in --model-dir, and the engine stopped without it. Put it there."
        if doubt:
            reason = f"{doubt} The engine said: {result.refusal.words}"
            result = result._replace(outcome="inconclusive", reason=reason, refusal=None)
    return _masked(result, names, launch)


def _doubt(refusal: Refusal, launch: Launch, staged: set[str], local: bool) -> str | None:
    if SECRET_STAND_IN in refusal.words:
        return "The engine refused the stand-in for a secret, and a rehearsal is never given the real one."
    absent = [path for path in _paths_in(launch) if path not in staged and not _exists(launch, path)]
    named = [path for path in absent if path in refusal.words]
    # A script or a container can bring its own files, and another host has its own.
    sees_every_file = local and launch.container is None and launch.origin == "command line"
    module = re.search(r"No module named '(\w+)", refusal.words)
    if module and _may_be_found_at_launch(module[1], launch, sees_every_file):
        return f"A rehearsal imports only what is installed, and {module[1]} is not. Put its folder in PYTHONPATH."
    if any(sees_every_file or _is_known_absent(launch, path) for path in named):
        return None
    if named or (re.search(rehearsing_table().missing_file_words, refusal.words) and not sees_every_file):
        what = named[0] if named else "A file that the engine wants"
        return f"{what} is not on this machine, but may be there at the launch. Rehearse where it is."
    return None


def _may_be_found_at_launch(module: str, launch: Launch, sees_every_file: bool) -> bool:
    """For a plugin that the launch names. `python -m` also looks in the current folder, and a rehearsal never does."""
    if not any(re.search(rf"(?<![\w./-]){module}[.:]\w", word) for word in launch.arguments):
        return False
    return not sees_every_file or _exists(launch, module) or _exists(launch, f"{module}.py")


def _paths_in(launch: Launch) -> Iterator[str]:
    texts = [*launch.arguments, *(value for value in launch.env.values() if value), json.dumps(launch.files)]
    for piece in re.findall(r"""[^\s="',{}\[\]]+""", " ".join(texts)):
        if "://" not in piece and re.search(r"/\w|\w\.[a-z]{2,5}$", piece):
            yield piece


def _exists(launch: Launch, path: str) -> bool:
    return os.path.exists(on_host(launch, path) or "")


def _is_known_absent(launch: Launch, path: str) -> bool:
    return launch.paths.get(path) is False or (path == launch.model and launch.model_path_absent)


def _masked(result: Result, names: dict[str, str], launch: Launch) -> Result:
    def shown(text: str) -> str:
        for folder, name in names.items():
            text = text.replace(folder, name)
        text = without_copies(text, launch.hidden.values(), launch.model)
        return "\n".join(map(mask_quoted, without_ansi(text).replace(SECRET_STAND_IN, MASK).splitlines()))

    def short(text: str) -> str:
        text = shown(text[:_MOST_LOG_LENGTH])
        return text if len(text) <= _MOST_WORDS_LENGTH else text[:_MOST_WORDS_LENGTH] + "…"

    refusal = result.refusal
    if refusal is not None:
        where = refusal.where and short(refusal.where)
        refusal = Refusal(short(refusal.words), where, shown(refusal.log)[-_MOST_LOG_LENGTH:])
    return result._replace(
        reason=result.reason and short(result.reason), refusal=refusal, not_tried=tuple(map(short, result.not_tried))
    )
