"""The flags of one release of an engine, and the habits of its parser."""

import functools
from typing import Any

from envprobe.arguments.parsed import key_of
from envprobe.matrix.release import Flag, Release
from envprobe.matrix.store import table
from envprobe.support.versions import satisfies


class Grammar:
    def __init__(self, engine: str, entry: str | None, version: str | None, release: Release | None) -> None:
        data = table(f"engines/{engine}")
        self.entry = entry
        self.syntax: dict[str, Any] = data["syntax"]
        self._version = version
        self.habits = frozenset(self._in_force(data.get("habits", {})))
        by_hand = self._in_force(data.get("flags", {}))
        declared = dict(Release(engine, "", lambda _: by_hand).flags or {})
        for name, flag in ((release.flags if release else None) or {}).items():
            # The data may know a type that could not be mined.
            declared[name] = (
                flag._replace(type=declared[name].type) if name in declared and flag.type == "any" else flag
            )
        # Declared only to be refused, so that they abbreviate nothing.
        self.withdrawn = frozenset((release.table("removed_flags") if release else None) or ())
        flags = {
            name: flag for name, flag in declared.items() if flag.only in (None, entry) and name not in self.withdrawn
        }
        self.spellings = {name: flag for flag in flags.values() for name in (*flag.aliases, *flag.negations)} | flags
        self._by_key = {key_of(name): flag for name, flag in self.spellings.items() if name not in flag.negations}

    def _in_force(self, entries: dict[str, Any]) -> dict[str, Any]:
        """An entry is a table, or a list of them of which the last that applies is taken."""
        listed = {name: entry if isinstance(entry, list) else [entry] for name, entry in entries.items()}
        return {name: variant for name, variants in listed.items() for variant in variants if self._covers(variant)}

    def _covers(self, scope: dict[str, Any]) -> bool:
        """Whether a table with `versions` or `entries` applies. An unknown version counts as the newest."""
        in_range = "versions" not in scope or satisfies(self._version or "9999", scope["versions"])
        return in_range and self.entry in scope.get("entries", [self.entry])

    def flag(self, name: str) -> Flag | None:
        return self._by_key.get(key_of(name))

    def key(self, name: str) -> str:
        flag = self.flag(name)
        return key_of(flag.name if flag else name)

    def matches(self, name: str) -> list[str]:
        """The spellings that a typed name stands for: itself, or those that it abbreviates."""
        if name in self.spellings:
            return [name]
        abbreviates = "prefixes" in self.habits and name not in self.withdrawn
        return [each for each in self.spellings if each.startswith(name)] if abbreviates else []


grammar_of = functools.lru_cache(maxsize=256)(Grammar)
