"""A command line after parsing."""

from typing import Any, Literal

from msgspec import Struct

from envprobe.matrix.release import Flag


def key_of(name: str) -> str:
    """What `--max-model-len`, `max_model_len` and the like have in common."""
    return name.lstrip("-").replace("_", "-")


class Word(Struct, frozen=True):
    text: str
    # Its index among the launch's arguments, or the name of the settings file that it came from.
    source: int | str
    known: bool = True


class Use(Struct, frozen=True):
    """One occurrence of a flag."""

    # The declared flag's key, or the typed name's if there is none.
    key: str
    typed: str
    flag: Flag | None
    # The flag's own word first. In `--x=y` it is the only one.
    words: tuple[Word, ...]
    values: tuple[str, ...] = ()
    negated: bool = False
    # The members after the flag's name in `--x.a.b`.
    path: tuple[str, ...] = ()
    # The flags that an ambiguous prefix could mean.
    candidates: tuple[str, ...] = ()

    @property
    def known(self) -> bool:
        return all(word.known for word in self.words)

    @property
    def file(self) -> str | None:
        source = self.words[0].source
        return source if isinstance(source, str) else None

    @property
    def shown(self) -> str:
        return f"{self.typed.lstrip('-')} in {self.file}" if self.file else self.typed


class Unreadable(Struct, frozen=True):
    """Stands for a value that the engine's parser would refuse."""

    fault: Literal["missing", "unwanted", "type"]
    wanted: str = ""


class Parsed(Struct, frozen=True):
    uses: tuple[Use, ...]
    # By key. None is a value that is not known.
    values: dict[str, Any]
    # Words that belong to no flag, the model included. For a launcher, its script.
    positionals: tuple[Word, ...] = ()
    # What could hold further flags: a word that was not resolved, or a settings file that was not read.
    blind_spot: str | None = None

    def uses_of(self, key: str) -> list[Use]:
        return [use for use in self.uses if use.key == key]
