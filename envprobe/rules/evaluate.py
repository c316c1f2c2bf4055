"""Interprets compiled conditions in Kleene's three-valued logic, with the exception Unknown as the third value."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import repeat
from typing import Any

from envprobe.facts.host import Gpu
from envprobe.facts.unknown import NotApplicable, Unknown, need
from envprobe.matrix.rule import Input, Node
from envprobe.rules.context import Context
from envprobe.rules.functions import FUNCTIONS, OPERATORS, as_text
from envprobe.rules.registry import registered

Locals = dict[str, Any]
# The list of inputs read so far travels among the locals, under a name that no rule can spell.
_READ = ""


def evaluate(node: Node, context: Context, inputs_read: list[Input] | None = None) -> Any:
    """Its value depends on nothing but what is added to `inputs_read`."""
    return _run(node, context, {_READ: inputs_read})


def read(source: Input, context: Context) -> Any:
    kind, name = source[:2]
    if kind == "derived":
        return need(registered(kind, name)(context, *source[2:]), name)
    if kind == "host":
        return need(getattr(context.host, name), name)
    return context.package(name) if kind == "packages" else context.variable(name)


def holds(node: Node, context: Context) -> bool:
    """True only if it is known to be."""
    try:
        return bool(evaluate(node, context))
    except (Unknown, NotApplicable):
        return False


def fill_in(template: Node, context: Context) -> str:
    """A template for people, in which a fact that is not known says so."""
    return "".join(as_text(_default(("default", part, ("value", "unknown")), context, {})) for part in template[1])


def _run(node: Node, context: Context, names: Locals) -> Any:
    return _HANDLERS[node[0]](node, context, names)


def _decide(steps: Iterable[tuple[Node, Locals]], context: Context, decisive: bool) -> Any:
    """The first value whose truth is `decisive`, even past unknown ones; otherwise unknown, or the last value."""
    missing: tuple[str, ...] = ()
    value: Any = not decisive
    for node, names in steps:
        try:
            value = _HANDLERS[node[0]](node, context, names)
        except Unknown as unknown:
            missing += unknown.missing
            continue
        except NotApplicable:
            if not decisive:
                raise
            value = False
        if bool(value) is decisive:
            return value
    if missing:
        raise Unknown(*dict.fromkeys(missing))
    return value


def _logic(node: Node, context: Context, names: Locals) -> Any:
    return _decide(zip(node[1], repeat(names)), context, node[0] == "or")


def _bindings(each: Node, context: Context, names: Locals) -> Iterator[Locals]:
    for item in _run(each[2], context, names) or ():
        yield {**names, each[1]: item}


def _each(node: Node, context: Context, names: Locals) -> Any:
    return tuple(
        _run(node[4], context, bound) for bound in _bindings(node, context, names) if _run(node[3], context, bound)
    )


def _quantifier(node: Node, context: Context, names: Locals) -> bool:
    exists = node[0] == "any"
    source = node[1]
    if source[0] != "each":
        return (any if exists else all)(_run(source, context, names) or ())
    test = ("and", (source[3], source[4])) if exists else ("or", (("not", source[3]), source[4]))
    return bool(_decide(((test, bound) for bound in _bindings(source, context, names)), context, exists))


def _member(node: Node, context: Context, names: Locals) -> Any:
    owner, key = _run(node[1], context, names), _run(node[2], context, names)
    if isinstance(owner, Mapping):
        value = owner.get(key)
        return False if value is None else value
    if isinstance(owner, tuple | list) and isinstance(key, int):
        return need(owner[key], node[3]) if -len(owner) <= key < len(owner) else False
    if isinstance(owner, str | int | float | list):
        return False
    if key.startswith("_") or callable(value := getattr(owner, key)):
        raise AttributeError(f"{key} is no fact")
    return need(value, f"gpus.*.{key}" if isinstance(owner, Gpu) else node[3])


def _known(node: Node, context: Context, names: Locals) -> bool:
    try:
        _run(node[1], context, names)
    except (Unknown, NotApplicable):
        return False
    return True


def _default(node: Node, context: Context, names: Locals) -> Any:
    try:
        return _run(node[1], context, names)
    except (Unknown, NotApplicable):
        return _run(node[2], context, names)


def _values(nodes: Iterable[Node], context: Context, names: Locals) -> list[Any]:
    return [node[1] if node[0] == "value" else _HANDLERS[node[0]](node, context, names) for node in nodes]


def _derived(node: Node, context: Context, names: Locals) -> Any:
    arguments = _values(node[2], context, names) if node[2] else ()
    return _input(("derived", node[1], *arguments), context, names)


def _by_name(node: Node, context: Context, names: Locals) -> Any:
    return _input((node[0], _run(node[1], context, names)), context, names)


def _input(source: Input, context: Context, names: Locals) -> Any:
    inputs_read = names.get(_READ)
    if inputs_read is not None:
        inputs_read.append(source)
    return read(source, context)


_HANDLERS: dict[str, Callable[[Node, Context, Locals], Any]] = {
    "value": lambda node, context, names: node[1],
    "and": _logic,
    "or": _logic,
    "any": _quantifier,
    "all": _quantifier,
    "each": _each,
    "member": _member,
    "known": _known,
    "default": _default,
    "derived": _derived,
    "not": lambda node, context, names: not _run(node[1], context, names),
    "if": lambda node, context, names: _run(node[2 if _run(node[1], context, names) else 3], context, names),
    "list": lambda node, context, names: tuple(_values(node[1], context, names)),
    "text": lambda node, context, names: "".join(map(as_text, _values(node[1], context, names))),
    "operator": lambda node, context, names: OPERATORS[node[1]](*_values(node[2:], context, names)),
    "call": lambda node, context, names: FUNCTIONS[node[1]](*_values(node[2], context, names)),
    "local": lambda node, context, names: need(names[node[1]], node[1]),
    "host": _input,
    "packages": _by_name,
    "env": _by_name,
}
