"""Pieces of styled text. All that comes from outside goes through `plain`, so it is never markup or an escape."""

from collections.abc import Iterable

from rich.text import Text

from envprobe.facts.report import Finding, Fix
from envprobe.render.findings import changed_words
from envprobe.render.style import TONES
from envprobe.search.grid import Option
from envprobe.support.text import printable
from envprobe.whatif.assume import assumption_words

# Severity never rests on colour alone.
MARKS = {"fail": "✗", "error": "✗", "risk": "▲", "warning": "▲", "unknown": "?", "pass": "✓", "info": "•"}
WAITING = "…"
NOW = "●"


def plain(text: str, style: str = "") -> Text:
    return Text.assemble((printable(text), style))


def line(text: str, style: str = "") -> Text:
    return plain(" ".join(text.split()), style)


def joined(parts: Iterable[Text | None], separator: str = "  ") -> Text:
    return plain(separator, "dim").join(filter(None, parts))


def verdict_badge(verdict: str | None) -> Text:
    return plain(f"{MARKS[verdict]} {verdict.upper()}", f"bold {TONES[verdict]}") if verdict else plain(WAITING, "dim")


def level_badge(level: str) -> Text:
    """A severity, or a verdict among many."""
    return plain(f"{MARKS[level]} {level}", TONES[level])


def finding_badge(finding: Finding) -> Text:
    return plain("- waived", "dim") if finding.waived else level_badge(finding.severity)


def option_label(option: Option) -> Text:
    return line(option.label) if option.change else line(f"{option.label} {NOW}", "bold blue")


def difference(before: str, after: str, *, whole: bool) -> list[tuple[Text, Text]]:
    """The rows of a diff of two commands: whole, or just the words that differ."""
    rows = []
    for sign, colour, words in (
        ("-", "red", changed_words(before, after)),
        ("+", "green", changed_words(after, before)),
    ):
        marked = f"bold {colour}" if whole else colour
        shown = [plain(word, marked if new else "dim") for word, new in words if new or whole]
        rows += [(plain(sign, colour), joined(shown, " "))] if shown else []
    return rows


def steps_of(fix: Fix, command: str) -> list[tuple[Text, Text]]:
    """What a fix changes in the command and on the host."""
    steps = difference(command, fix.command, whole=False) if fix.command else []
    if fix.install:
        steps.append((plain("$", "dim"), plain(fix.install, "cyan")))
    elif fix.assume:
        steps.append((plain("*", "yellow"), plain(" ".join(assumption_words(fix.assume)), "yellow")))
    return steps
