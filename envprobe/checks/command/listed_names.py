"""Names in a flag, or inside its JSON, that the engine looks up only after parsing."""

import re
from functools import partial
from typing import Any

from envprobe.facts.errors import nearest
from envprobe.matrix.engine_spec import ListedNames
from envprobe.rules.conditions import applicable
from envprobe.rules.context import Context
from envprobe.rules.result import Change, Result
from envprobe.subjects.command import flags, reading
from envprobe.subjects.command.release_names import lowered_by_additions, subject


def unlisted(context: Context) -> Result | None:
    parsed, grammar = reading.parsed(context), reading.grammar(context)
    given = [each for each in context.spec.listed if grammar.key(each.flag) in parsed.values]
    for entry in applicable(context, [each for each in given if _is_stranger(context, each)]):
        flag, key = entry.flag, entry.key
        name = _name(context, entry)
        offered = _offered(context, entry)
        what = f"{key} {name} in {flag}" if key else f"{flag} {name}"
        changes = [] if key else [Change(f"Drop {flag}", {flag: False})]
        detail = f"{subject(context)} has no {what}. Among those it takes are {', '.join(offered)}."
        if added := entry.added.get(name):
            package = context.spec.package
            detail = f"{subject(context)} has no {what}; it came in {added}."
            changes = [Change(f"Install {package} {added}", assume={f"packages.{package}": added})]
        # Among names this short, one that starts otherwise is another word and no misspelling.
        elif better := nearest(name, [each for each in offered if each[0].lower() == name[0].lower()]):
            value = flags.amended(context, flag, key, better) if key else better
            changes.insert(0, Change(f"Write {better} for {name}", {flag: value}))
        return Result(detail, lowered_by_additions(context), partial(list, changes))
    return None


def _name(context: Context, entry: ListedNames) -> Any:
    if entry.key:
        return flags.member(context, entry.flag, entry.key)
    return flags.value(context, entry.flag)


def _offered(context: Context, entry: ListedNames) -> list[str]:
    later = [name for name, version in entry.added.items() if context.version_in(f">={version}")]
    return [*entry.names, *later]


def _is_stranger(context: Context, entry: ListedNames) -> bool:
    """Case is ignored, since some of these names are folded before they are looked up."""
    flag = reading.grammar(context).flag(entry.flag)
    name = _name(context, entry)
    if flag is None or flag.choices is not None or not name or not isinstance(name, str):
        return False
    is_free = entry.free and re.search(entry.free, name.lower())
    return not is_free and name.lower() not in map(str.lower, _offered(context, entry))
