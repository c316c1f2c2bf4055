"""Finds the rule files, shipped and a site's own, and loads them through the cache."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from envprobe.facts.errors import InputError
from envprobe.matrix.rule import Rule
from envprobe.matrix.store import DATA_DIR
from envprobe.support.cache import file_stamp, recall, remember

SHIPPED = os.path.join(DATA_DIR, "rules")
_COMPILER = [os.path.join(os.path.dirname(__file__), name) for name in ("expression.py", "rule.py", "rule_file.py")]


def rule_paths(folder: str) -> list[str]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: {error.strerror}")

    paths: list[str] = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        # Hidden entries are an editor's, git's, or the second copy that a Kubernetes ConfigMap keeps.
        folders[:] = [name for name in folders if not name.startswith(".")]
        paths += [f"{parent}/{name}" for name in names if name.lower().endswith(".toml") and not name.startswith(".")]
    return sorted(paths)


def load_rules(site_folders: Sequence[str], require_registered: Callable[[str, str, int], None]) -> tuple[Rule, ...]:
    rules: dict[str, Rule] = {}
    for folder in dict.fromkeys((SHIPPED, *site_folders)):
        for path, (_, compiled) in _compiled(folder, require_registered).items():
            rule = Rule(*compiled)
            if rule.id in rules:
                raise InputError(f"{path}: another rule already has the id {rule.id}")
            rules[rule.id] = rule
    return tuple(rules.values())


def _compiled(folder: str, require_registered: Callable[[str, str, int], None]) -> dict[str, tuple[Any, Any]]:
    try:
        stamps = file_stamp(rule_paths(folder))
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from error
    if not stamps and folder != SHIPPED:
        raise InputError(f"{folder}: holds no rule files (*.toml)")
    key, compiler_stamp = f"rules:{os.path.abspath(folder)}", file_stamp(_COMPILER)
    earlier = recall(key, compiler_stamp) or {}
    current = {}
    for stamp in stamps:
        path = stamp[0]
        if path in earlier and earlier[path][0] == stamp:
            current[path] = earlier[path]
        else:
            from envprobe.matrix.rule_file import compile_rule_file

            current[path] = (stamp, compile_rule_file(path, require_registered))
    if current != earlier:
        remember(key, compiler_stamp, current)
    return current
