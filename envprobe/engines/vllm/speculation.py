"""The speculative decoding that a vLLM launch asks for."""

import re

from envprobe.facts.host import Absent
from envprobe.facts.unknown import NotApplicable
from envprobe.matrix.store import table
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
    stated = flags.member(context, "--speculative-config", "method") or flags.value(context, "--spec-method")
    return stated if isinstance(stated, str) else False


@derived
def method(context: Context) -> str | Absent:
    """Where none is stated, the drafter's config decides it, and the drafter's name stands in for that."""
    if stated := stated_method(context):
        return stated
    if not (name := drafter(context)):
        return False
    hints = table("models")["vllm"]["drafter_names"]
    return next((str(kind) for kind, pattern in hints.items() if re.search(pattern, name.lower())), "draft_model")


@derived
def target_listed(context: Context) -> bool:
    """Whether the release lists the model as one whose inner hidden states a drafter can read."""
    if context.engine != "vllm":
        raise NotApplicable
    listed, kind = table("models")["vllm"]["shows_hidden_states"], model.text_type(context)
    return any(word in kind and context.version_in(versions) for word, versions in listed.items())
