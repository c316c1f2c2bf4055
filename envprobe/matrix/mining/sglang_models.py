"""What SGLang's model classes can do. They declare no interfaces: the engine calls a method, or reads a signature."""

import ast
from typing import Any

from envprobe.matrix.mining import sglang
from envprobe.matrix.mining.evaluation import ancestry, attribute, lookup
from envprobe.matrix.mining.source import Source, Table
from envprobe.matrix.mining.values import UNKNOWN, Definition, is_class

# An ability, and the method that the engine calls on the target model for it.
_METHODS = {
    "eagle": "get_embed_and_head",
    "eagle3": "set_eagle3_layers_to_capture",
    "dflash": "set_dflash_layers_to_capture",
}


def abilities(source: Source, *only: str) -> Table:
    """Leaves out an architecture whose class or bases were not found, or that passes attributes on."""
    table = {}
    for name, entry in sglang.architectures(source).items():
        if only and name not in only:
            continue
        cls = lookup(source.module(f"srt.models.{entry['module']}"), name)
        if is_class(cls) and UNKNOWN not in (bases := ancestry(cls)) and not _has(bases, "__getattr__"):
            table[name] = {ability: _has(bases, method) for ability, method in _METHODS.items()}
            forward = attribute(cls, "forward")
            if isinstance(forward, Definition) and isinstance(forward.node, ast.FunctionDef):
                taken = forward.node.args.args + forward.node.args.kwonlyargs
                table[name]["pipeline_parallel"] = any(each.arg == "pp_proxy_tensors" for each in taken)
    return table


def _has(bases: list[Any], method: str) -> bool:
    """Defined by a class, or perhaps assigned somewhere in its file."""
    return any(
        f".{method} = " in base.module.text
        or any(getattr(statement, "name", None) == method or _binds(statement, method) for statement in base.node.body)
        for base in bases
        if is_class(base)
    )


def _binds(statement: ast.stmt, name: str) -> bool:
    return isinstance(statement, ast.Assign) and any(getattr(each, "id", None) == name for each in statement.targets)
