"""Exit statuses, as monitoring plugins have them."""

from collections.abc import Iterable

from envprobe.facts.report import Report

FINE, WARNINGS, ERRORS, NO_ANSWER = range(4)


def exit_status(reports: Iterable[Report], fail_on: str, scope: str) -> int:
    severities = set()
    unknown = False
    for report in reports:
        severities |= {f.severity for f in report.findings if not f.waived and scope in ("all", f.scope)}
        unknown |= unjudged(report, scope)
    if "error" in severities:
        return ERRORS
    if "warning" in severities and fail_on != "error":
        return WARNINGS
    return NO_ANSWER if unknown and fail_on == "unknown" else FINE


def unjudged(report: Report, scope: str) -> bool:
    """Whether a part that a pass needs could not be judged. A warning can stand beside that."""
    if scope == "host":
        return "gpus" in report.essentials_missing
    return report.verdict == "unknown" or bool(report.essentials_missing)
