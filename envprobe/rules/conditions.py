"""Lists in an engine's data whose entries hold for a range of `versions` and a `when` in the language of rules."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any

from envprobe.facts.unknown import NotApplicable, Unknown
from envprobe.matrix.rule import Node
from envprobe.rules.context import Context
from envprobe.rules.evaluate import evaluate


def applicable(context: Context, entries: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Those that hold. Unknown comes only after them, so that a caller who needs just one is not stopped by it."""
    missing: list[str] = []
    for entry in entries:
        try:
            in_range = "versions" not in entry or context.version_in(entry["versions"])
            if in_range and ("when" not in entry or evaluate(_compiled(entry["when"]), context)):
                yield entry
        except NotApplicable:
            continue
        except Unknown as unknown:
            missing += unknown.missing
    if missing:
        raise Unknown(*dict.fromkeys(missing))


@functools.cache
def _compiled(condition: str) -> Node:
    from envprobe.matrix.expression import compile_expression

    return compile_expression(condition, lambda name, arity: None)
