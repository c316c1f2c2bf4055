"""Exit statuses, as monitoring plugins have them."""

from collections.abc import Iterable

from envprobe.facts.report import Report

FINE, WARNINGS, ERRORS, NO_ANSWER = range(4)


def exit_status(reports: Iterable[Report], fail_on: str, scope: str) -> int:
    severities = set()
    unknown = False
    for report in reports:
        severities |= {f.severity for f in report.findings if not f.waived and scope in ("all", f.scope)}
        unknown |= report.verdict == "unknown" if scope == "all" else "gpus" in report.essentials_missing
    if "error" in severities:
        return ERRORS
    if "warning" in severities and fail_on != "error":
        return WARNINGS
    return NO_ANSWER if unknown and fail_on == "unknown" else FINE
