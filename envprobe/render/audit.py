"""What an audit prints, posts and saves."""

import html
import itertools
from collections.abc import Sequence
from typing import Any

from msgspec.structs import asdict

from envprobe.facts.audit import Alert, Audit, AuditResult, HistoryEntry
from envprobe.facts.codec import document
from envprobe.facts.fingerprint import host_document
from envprobe.facts.report import SEVERITIES, Finding
from envprobe.render.comparison import difference_lines, fact_text
from envprobe.render.findings import finding_lines, note_lines
from envprobe.render.report import gaps, verdict_label, verdicts_text
from envprobe.render.style import Style
from envprobe.support.text import counted, printable
from envprobe.workflow.status import unjudged

_NAGIOS_WORDS = ("OK", "WARNING", "CRITICAL", "UNKNOWN")
_NAGIOS_WIDTH, _CHAT_LENGTH, _DRIFT_SHOWN, _DRIFT_NAMED = 60, 3500, 30, 3


def audit_document(audit: Audit) -> dict[str, Any]:
    verdicts = asdict(audit.verdicts) if audit.verdicts else {}
    result = AuditResult(audit.checked_at, audit.status, audit.failure, audit.changes, None, **verdicts)
    return document(result) | {"host": host_document(audit.host) if audit.host else None}


def counting_findings(audit: Audit) -> list[tuple[str | None, Finding]]:
    """The errors and warnings in the audit's scope, worst first, each with its launch's name."""
    found = [
        (report.launch.name if report.launch else None, finding)
        for report in (audit.verdicts.reports if audit.verdicts else ())
        for finding in report.findings
        if finding.counts and audit.scope in ("all", finding.scope)
    ]
    return sorted(found, key=lambda pair: SEVERITIES.index(pair[1].severity))


def audit_text(audit: Audit, style: Style) -> str:
    blocks = []
    for alert in audit.changes:
        if alert.first and alert.checked_at == audit.checked_at and audit.verdicts and audit.scope == "all":
            blocks += ["\n".join(_heading_and_drift(alert, style)), verdicts_text(audit.verdicts, style)]
        else:
            blocks.append(alert_text(alert, style))
    return "\n\n".join(blocks)


def alert_text(alert: Alert, style: Style) -> str:
    lines = _heading_and_drift(alert, style)
    for launch, appeared in itertools.groupby(alert.appeared, lambda one: one.launch):
        lines += ["", style(f"{'Found' if alert.first else 'New'} for {launch or 'the host'}", "bold")]
        lines += [line for one in appeared for line in finding_lines(one.finding, None, style, verbose=False)]
    if alert.cleared:
        lines += ["", style("Cleared", "bold")]
        for one in alert.cleared:
            where = f" for {one.launch}" if one.launch else ""
            lines.append(f"  {style(one.title, 'green')}{style(where)}  {style(f'[{one.rule}]', 'dim')}")
    if alert.drift and not (alert.appeared or alert.first):
        lines += ["", "Nothing new is known to break."]
    if alert.notes:
        lines += ["", *note_lines(alert.notes, style)]
    return "\n".join(lines)


def _heading_and_drift(alert: Alert, style: Style) -> list[str]:
    parts = ["first audit; from now on only changes are reported"] if alert.first else []
    parts += [f"{counted(len(alert.drift), 'fact')} changed"] if alert.drift else []
    parts += [counted(len(alert.appeared), "new finding")] if alert.appeared and not alert.first else []
    parts += [f"{counted(len(alert.cleared), 'finding')} cleared"] if alert.cleared else []
    parts += [counted(len(alert.notes), "new note")] if alert.notes and not alert.first else []
    name = style(alert.hostname or "this host", "bold")
    lines = [f"{verdict_label(alert.verdict, style)}  {name} at {style(alert.checked_at)}: {', '.join(parts)}"]
    if alert.drift:
        lines += ["", style("Changed", "bold"), *difference_lines(list(alert.drift[:_DRIFT_SHOWN]), style)]
        lines += [f"  and {len(alert.drift) - _DRIFT_SHOWN} more"] if alert.drift[_DRIFT_SHOWN:] else []
    return lines


def chat_text(alert: Alert) -> str:
    """Escaped as Slack asks, so that a name from outside cannot become a mention or a link."""
    text = alert_text(alert, Style())
    return html.escape(text if len(text) <= _CHAT_LENGTH else f"{text[:_CHAT_LENGTH]}...", quote=False)


def nagios_text(audit: Audit) -> str:
    found = counting_findings(audit)
    details = [f"{one.severity}: {one.title} [{one.rule}]" + (f" for {name}" if name else "") for name, one in found]
    drift = [difference for alert in audit.changes for difference in alert.drift]
    details += [f"{one.path}: {fact_text(one.path, one.a)} -> {fact_text(one.path, one.b)}" for one in drift]
    details += [f"note: {note}" for note in (audit.verdicts.notes if audit.verdicts else ())]
    reports = audit.verdicts.reports if audit.verdicts else ()
    unread = [gap for one in reports if unjudged(one, audit.scope) for gap in gaps(one)]
    details += unread
    summary = unread[0] if unread else "no known problem"
    summary = audit.failure or (found[0][1].title if found else summary)
    if len(summary) > _NAGIOS_WIDTH:
        summary = f"{summary[: _NAGIOS_WIDTH - 3]}..."
        details = [*filter(None, [audit.failure]), *details]
    first = f"ENVPROBE {_NAGIOS_WORDS[audit.status]}: {_one_line(summary)}"
    if audit.verdicts:
        errors = sum(finding.severity == "error" for _, finding in found)
        first += f" | errors={errors};;0;0 warnings={len(found) - errors};0;;0"
    return "\n".join([first, *map(_one_line, details)])


def _one_line(text: str) -> str:
    """A bar would start the performance data."""
    return " ".join(printable(text).replace("|", "/").split())


def history_text(entries: Sequence[HistoryEntry], style: Style) -> str:
    lines = []
    for audit, own in itertools.groupby(entries, lambda entry: entry.audit):
        lines.append(style(f"Audit {audit}", "bold"))
        for entry in own:
            changes = [f"{one.path} {fact_text(one.path, one.b)}" for one in entry.drift[:_DRIFT_NAMED]]
            changes += [f"and {len(entry.drift) - _DRIFT_NAMED} more"] if entry.drift[_DRIFT_NAMED:] else []
            lines.append(
                style(f"  {entry.collected_at or 'undated'}  {entry.fingerprint}  {', '.join(changes)}".rstrip())
            )
            lines.append(f"    {style(entry.path, 'dim')}")
    return "\n".join(lines) or "No history yet"
