"""The text of `diff`."""

from typing import Any

from envprobe.facts.comparison import Comparison, Difference, VerdictChange
from envprobe.facts.host import UNLIMITED
from envprobe.render.findings import finding_lines
from envprobe.render.report import verdict_label
from envprobe.render.style import Style
from envprobe.support.text import counted, size

_MINOR_SHOWN = 15
_COLUMN = 34
_LONGEST_VALUE = 60


def comparison_text(comparison: Comparison, style: Style, *, verbose: bool = False) -> str:
    deciding = [difference for difference in comparison.differences if difference.decides]
    minor = [difference for difference in comparison.differences if not difference.decides]
    count = counted(len(comparison.differences), "difference") if comparison.differences else "No difference"
    lines = [style(f"{count} between A ({comparison.a}) and B ({comparison.b})", "bold")]
    for change in comparison.launches:
        lines += _change_lines(change, style, verbose)
    shown = minor if verbose else minor[:_MINOR_SHOWN]
    for heading, differences in (("Facts that decide compatibility", deciding), ("Other facts", shown)):
        if differences:
            lines += ["", style(heading, "bold"), *difference_lines(differences, style, whole=verbose)]
    if len(shown) < len(minor):
        lines.append(style(f"  and {len(minor) - len(shown)} more (-v lists them)", "dim"))
    if comparison.not_compared:
        tail = f": {', '.join(comparison.not_compared)}" if verbose else " (-v lists them)"
        lines += [
            "",
            *style.wrapped(
                f"{counted(len(comparison.not_compared), 'fact')} known for only one of the two{tail}", "", "dim"
            ),
        ]
    return "\n".join(lines)


def difference_lines(differences: list[Difference], style: Style, *, whole: bool = False) -> list[str]:
    width = min(max(len(difference.path) for difference in differences), _COLUMN)
    lines = []
    for entry in differences:
        a, b = (fact_text(entry.path, value) for value in (entry.a, entry.b))
        a, b = (text if whole or len(text) <= _LONGEST_VALUE else text[:_LONGEST_VALUE] + "..." for text in (a, b))
        lines.append(f"  {style(entry.path.ljust(width))}  {style(a, 'red')} -> {style(b, 'green')}")
    return lines


def fact_text(path: str, value: Any) -> str:
    if isinstance(value, bool):
        return "true" if value else "unset" if path.startswith("env.") else "absent" if "packages." in path else "false"
    if isinstance(value, int) and path.endswith("_bytes"):
        return "unlimited" if value >= UNLIMITED else size(value)
    if isinstance(value, list | tuple) and value and isinstance(value[0], list | tuple):
        cells = [str(cell) for row in value for cell in row if cell != "X"]
        return ", ".join(f"{cells.count(cell)} {cell}" for cell in dict.fromkeys(cells)) or "none"
    return " ".join(map(str, value)) or "none" if isinstance(value, list | tuple) else str(value)


def _change_lines(change: VerdictChange, style: Style, verbose: bool) -> list[str]:
    if change.launch is None and not (change.only_on_a or change.only_on_b):
        return []
    name = style(change.launch or "The host alone", "bold")
    lines = ["", f"{name}: {verdict_label(change.a, style)} on A, {verdict_label(change.b, style)} on B"]
    for side, findings in (("A", change.only_on_a), ("B", change.only_on_b)):
        if findings:
            lines.append(f"Only on {side}:")
            lines += [line for finding in findings for line in finding_lines(finding, None, style, verbose=verbose)]
    return lines
