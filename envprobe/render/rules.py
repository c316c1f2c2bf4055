"""The rules themselves, as `matrix list` and `matrix show` give them."""

from collections.abc import Sequence

from envprobe.facts.codec import field_types
from envprobe.facts.rules import RuleEntry
from envprobe.matrix.rule import Rule
from envprobe.render.style import TONES, Style
from envprobe.support.text import counted


def rule_entry(rule: Rule) -> RuleEntry:
    return RuleEntry(*(getattr(rule, key) for key in field_types(RuleEntry)))


def rule_list(rules: Sequence[Rule], date: str, style: Style) -> str:
    lines = []
    id_width = max((len(rule.id) for rule in rules), default=0)
    for category in sorted({rule.category for rule in rules}):
        lines.append(style(category, "bold"))
        lines += [
            f"  {rule.id:{id_width}}  {style(f'{rule.severity:7}', TONES[rule.severity])}  {style(rule.title)}"
            for rule in rules
            if rule.category == category
        ]
    return "\n".join([*lines, style(f"{counted(len(rules), 'rule')}; matrix of {date}", "dim")])


def rule_text(rule: Rule, style: Style) -> str:
    kind = f"{rule.category}, {rule.scope} fault, for {', '.join(rule.engines) or 'any command'}"
    lines = [f"{style(rule.title, 'bold')}  {style(f'[{rule.id}]', 'dim')}"]
    lines += [f"{style(rule.severity, TONES[rule.severity])}: {kind}", "", *style.wrapped(rule.explanation)]
    if not rule.predicts:
        lines += ["", "It cannot be foreseen; `envprobe explain` knows it from the log."]
    sections = {
        "Condition": [rule.condition] if rule.condition else [],
        "In the log": rule.log,
        "Sources": rule.sources,
    }
    for heading, entries in sections.items():
        if entries:
            lines += ["", style(heading, "bold"), *(line for entry in entries for line in style.wrapped(entry, "  "))]
    return "\n".join(lines)
