"""The speculative decoding that a vLLM launch asks for."""

import re

from envprobe.engines.vllm.model_checks import model_data
from envprobe.engines.vllm.scheduling import require_vllm
from envprobe.facts.host import Absent
from envprobe.rules.context import Context, derived
from envprobe.subjects.checkpoint import model
from envprobe.subjects.command import flags


@derived
def drafter(context: Context) -> str | Absent:
    """The draft model's name or folder."""
    named = flags.member(context, "--speculative-config", "model")
    named = named or flags.value(context, "--speculative-model") or flags.value(context, "--spec-model")
    return named if isinstance(named, str) else False


@derived
def stated_method(context: Context) -> str | Absent:
    """The method of speculative decoding that the launch names."""
    stated = flags.member(context, "--speculative-config", "method") or flags.value(context, "--spec-method")
    return stated if isinstance(stated, str) else False


@derived
def method(context: Context) -> str | Absent:
    """The stated method. Where there is none the drafter's config decides, and its name stands in for that."""
    if stated := stated_method(context):
        return stated
    if not (name := drafter(context)):
        return False
    hints = model_data().drafter_names
    return next((kind for kind, pattern in hints.items() if re.search(pattern, name.lower())), "draft_model")


@derived
def target_listed(context: Context) -> bool:
    """Whether the release lists the model as one whose inner hidden states a drafter can read."""
    require_vllm(context)
    words = context.spec.behaviours["shows-hidden-states"]
    kind = model.text_type(context)
    return isinstance(words, dict) and any(word in kind and context.version_in(words[word]) for word in words)
