"""Writes docs/rules.md from the rule files."""

from pathlib import Path

from envprobe.matrix.flag_pairs import flag_pairs
from envprobe.matrix.tables.reporting import order_table
from envprobe.workflow.knowledge import load_matrix

PAGE = Path(__file__).resolve().parent.parent / "docs/rules.md"
INTRODUCTION = """# Rules

`make docs` writes this page from the matrix. `envprobe matrix show ID` gives a rule's explanation and sources.
The severity is the highest that a rule can give. One marked *log* cannot be foreseen, and serves `explain` alone.
"""


def page() -> str:
    rules, lines = load_matrix().rules, [INTRODUCTION]
    rows = flag_pairs()
    for category in order_table().categories:
        lines += [f"## {category}", "", "| Rule | Severity | Scope | Finding |", "|---|---|---|---|"]
        for rule in rules:
            if rule.category == category:
                file = "flag-pairs" if rule.id in rows else f"rules/{category}/{rule.id}"
                link = f"[{rule.id}](../matrix/{file}.toml)"
                title = rule.title.replace("|", "\\|").replace("<", "\\<").replace("*", "\\*")
                lines.append(f"| {link} | {rule.severity if rule.predicts else '*log*'} | {rule.scope} | {title} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page())
