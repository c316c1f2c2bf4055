"""What a rule's condition cannot be true without. Worked out when it is compiled, so that most rules never run."""

from envprobe.matrix.rule import Input, Need, Node

# These cost next to nothing to read, so they may be asked out of the order in which a rule has them.
_CHEAP = ("packages", "env", "flags.given", "flags.value", "flags.number", "flags.changed", "flags.member")


def releases_of(when: Node | None) -> str:
    """The range of engine releases outside which the condition is false. Empty for any."""
    for condition in _conjuncts(when):
        if releases := _releases(condition):
            return releases
    return ""


def needs_of(when: Node | None) -> tuple[Need, ...]:
    conditions = [condition for condition in _conjuncts(when) if not _releases(condition)]
    needs = [_need(condition) for condition in conditions]
    cheap = [need for need in needs if need and _is_cheap(need)]
    first = [need for need in needs[:1] if need and not _is_cheap(need)]
    return (*cheap, *first)


def _conjuncts(when: Node | None) -> list[Node]:
    if when is None:
        return []
    return [part for condition in when[1] for part in _conjuncts(condition)] if when[0] == "and" else [when]


def _releases(condition: Node) -> str | None:
    match condition:
        case ("call", "version", (("derived", "engine.version", ()), ("value", str() as releases))):
            return releases
    return None


def _need(condition: Node) -> Need | None:
    values = None
    match condition:
        case ("or", options):
            needs = [_need(option) for option in options]
            return tuple(way for need in needs if need for way in need) if all(needs) else None
        case ("operator", "==", subject, ("value", value)):
            values = (value,)
        case ("operator", "in", subject, ("value", tuple() as listed)):
            values = listed
        # An absent fact is in no range, matches nothing, and is neither above nor below anything.
        case ("call", "version" | "matches", (subject, ("value", _))):
            pass
        case ("operator", "<" | "<=" | ">" | ">=", subject, ("value", _)):
            pass
        case _:
            subject = condition
    source = _input(subject)
    return ((source, values),) if source else None


def _input(node: Node) -> Input | None:
    match node:
        case ("packages" | "env" as kind, ("value", name)):
            return (kind, name)
        case ("derived", name, arguments) if all(argument[0] == "value" for argument in arguments):
            return ("derived", name, *(argument[1] for argument in arguments))
    return None


def _is_cheap(need: Need) -> bool:
    return all((source[1] if source[0] == "derived" else source[0]) in _CHEAP for source, _ in need)
