"""The changes that a finding proposes: its check's own, then its rule file's."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, TypeVar

from envprobe.facts.unknown import NotApplicable, Unknown
from envprobe.judge.evaluation import Fired
from envprobe.matrix.rule import FixTemplate, Node
from envprobe.rules.context import Context
from envprobe.rules.evaluate import evaluate, fill_in, holds
from envprobe.rules.functions import as_text
from envprobe.rules.registry import registered
from envprobe.rules.result import Change
from envprobe.search.runs import Run
from envprobe.subjects.placement import other_cards

Item = TypeVar("Item")
# What fails on one kind of card may work on another of the same host.
_CARD_BOUND = ("gpu-arch", "memory")


def proposals(fired: Fired) -> Iterator[Run]:
    for change in _as_far_as_known(fired.result.changes):
        yield (change,)
    if fired.rule.category in _CARD_BOUND and fired.severity == "error":
        yield _as_far_as_known(partial(other_cards, fired.context))
    for template in fired.rule.fixes:
        for run in _as_far_as_known(partial(_runs, template, fired.context)):
            yield _as_far_as_known(partial(iter, run))


def _runs(template: FixTemplate, context: Context) -> list[Run]:
    if template.when is not None and not holds(template.when, context):
        return []
    if template.search is not None:
        name, _, argument = template.search.partition(":")
        return list(registered("search", name)(context, argument))
    return [(template_change(template, context),)]


def template_change(template: FixTemplate, context: Context) -> Change:
    assume = {path: as_text(value) for path, value in _filled(template.assume, context).items()}
    summary = fill_in(template.summary, context)
    return Change(summary, _filled(template.flags, context), _filled(template.env, context), assume)


def _filled(nodes: dict[str, Node], context: Context) -> dict[str, Any]:
    return {name: evaluate(node, context) for name, node in nodes.items()}


def _as_far_as_known(produce: Callable[[], Iterable[Item]]) -> Iterator[Item]:
    """A fix that cannot be worked out is left out, and never costs the finding."""
    try:
        yield from produce()
    except (Unknown, NotApplicable):
        return
    except Exception:
        if os.environ.get("ENVPROBE_DEBUG"):
            raise
