"""The tables between a launch and its rehearsal. Each file says what its fields mean."""

from typing import Literal

from envprobe.facts.report import Category
from envprobe.matrix.store import Table, Words, loader


class Staging(Table, frozen=True):
    unused: Words
    code: Words
    pickles: Words
    pickle_formats: Words
    configs: Words
    asked_for: Words
    parts: dict[str, Words]


class Variables(Table, frozen=True):
    decisive: Words
    not_decisive: Words
    of_this_machine: Words
    other_caches: Words


class Stage(Table, frozen=True):
    category: Category
    tries: tuple[Literal["split", "context"], ...] = ()


class SourceFlag(Table, frozen=True):
    flag: str
    holds: Literal["config", "tokenizer", "weights", "adapters"]
    key: str | None = None
    revision: str | None = None


class EngineInputs(Table, frozen=True):
    skips_tokenizer: str | None = None
    sources: tuple[SourceFlag, ...] = ()
    imports: Words = ()
    runs_script: bool = False


class Rehearsing(Table, frozen=True):
    installed_facts: Words
    pretended_facts: Words
    missing_file_words: str
    unbound_flags: dict[str, str]
    variables: Variables
    stages: dict[str, Stage]
    engines: dict[str, EngineInputs]


class OverruledGroup(Table, frozen=True):
    held: Words
    rules: Words


class Overruled(Table, frozen=True):
    groups: tuple[OverruledGroup, ...]


staging_table = loader("staging", Staging)
rehearsing_table = loader("rehearsing", Rehearsing)
overruled_table = loader("overruled", Overruled)
