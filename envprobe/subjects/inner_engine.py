"""An engine that another starts inside itself, as LLaMA-Factory starts vLLM. The outer engine's data declares it."""

import json
from typing import Any

from msgspec.structs import replace

from envprobe.arguments.values import guessed
from envprobe.facts.launch import Launch
from envprobe.facts.unknown import NotApplicable, Unknown
from envprobe.matrix.engine_spec import InnerEngine
from envprobe.rules.conditions import applicable
from envprobe.rules.context import Context, derived
from envprobe.rules.result import Change
from envprobe.subjects.checkpoint import model
from envprobe.subjects.command import flags, settings
from envprobe.subjects.devices.visibility import CUDA_VARIABLE

_NOT_KNOWN = '"$VALUE"'


@derived
def _declaration(context: Context) -> InnerEngine | None:
    if context.launch_or_none is None or context.engine_name is None:
        return None
    try:
        return next(applicable(context, context.spec.implies), None)
    except Unknown:
        return None


def implied_launch(context: Context) -> Launch | None:
    declared = _declaration(context)
    if declared is None:
        return None
    values = {flag: _known(flags.value, context, key) for flag, key in declared.flags.items()}
    values[declared.tp] = _known(settings.tp, context)
    if values.get("--dtype") in (False, "auto") and _known(model.quantization, context) in declared.float16_for:
        values["--dtype"] = "float16"
    extra = _known(flags.value, context, declared.more_in) if declared.more_in else False
    extra = guessed(extra) if isinstance(extra, str) else extra
    values |= {f"--{key.replace('_', '-')}": value for key, value in (extra if isinstance(extra, dict) else {}).items()}
    words: list[str] = []
    for flag, value in values.items():
        if value is True or (value and flag in declared.switches):
            words.append(flag)
        elif value is not False and value is not None:
            words += [flag, json.dumps(value) if isinstance(value, dict | list) else str(value)]
    outer = context.launch
    return replace(
        outer,
        words=(*outer.words[: outer.arguments_at], *words),
        engine=declared.engine,
        entry=declared.entry,
        unresolved=frozenset([_NOT_KNOWN]),
        # The outer engine's own rules look at its files and its port.
        files={},
        paths={},
        busy_ports=frozenset(),
    )


def _known(fact: Any, context: Context, *arguments: str) -> Any:
    try:
        return fact(context, *arguments)
    except (Unknown, NotApplicable):
        return _NOT_KNOWN


def _known_count(context: Context) -> int:
    tp = _known(settings.tp, context)
    return tp if isinstance(tp, int) else 0


def mapped_back(context: Context, change: Change) -> Change | None:
    """A change to the implied engine's flags in the outer engine's keys, or None if it has no such key."""
    declared = _declaration(context)
    if declared is None or not any(name.startswith("--") for name in (*change.flags, *change.rename)):
        return change
    summary = change.summary
    keys = {}
    env = dict(change.env)
    for flag, value in change.flags.items():
        if flag == declared.tp and str(value).isdigit() and int(value) < _known_count(context):
            # It takes every GPU that it sees.
            entries = context.variable(CUDA_VARIABLE) or ",".join(map(str, range(int(value))))
            env[CUDA_VARIABLE] = ",".join(entries.split(",")[: int(value)])
        elif flag in declared.flags and flag not in declared.fixed and (value or flag in declared.switches):
            keys[declared.flags[flag]] = value
            summary = summary.replace(flag, declared.flags[flag])
        else:
            return None
    return None if change.rename else replace(change, summary=summary, flags=keys, env=env)
