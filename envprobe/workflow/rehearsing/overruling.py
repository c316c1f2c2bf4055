"""The engine wins: a rule's error is withdrawn where the rehearsal got past the point at which it predicts failure."""

from envprobe.facts.report import Withdrawn
from envprobe.matrix.tables.rehearsing import overruled_table
from envprobe.rehearsal.result import Result
from envprobe.workflow.rehearsing.case import Case
from envprobe.workflow.rehearsing.findings import whole_log


def withdrawn_by(result: Result, case: Case) -> tuple[Withdrawn, ...]:
    if result.outcome == "inconclusive":
        return ()
    held = set(result.held) - ({"weights"} if result.unloaded else set())
    passed = {
        rule: group.held[-1]
        for group in overruled_table().groups
        if held.issuperset(group.held)
        for rule in group.rules
    }
    # The same failure can be raised at a later stage than any seen so far.
    met = {match.rule for match in whole_log(result.refusal, case.matrix).matches} if result.refusal else set()
    return tuple(
        Withdrawn(fired.rule.id, fired.rule.title, passed[fired.rule.id])
        for fired in case.evaluation().fired("error", "warning")
        if fired.rule.severity == "error" and fired.rule.id in passed and fired.rule.id not in met
    )


def without(case: Case, withdrawn: tuple[Withdrawn, ...]) -> Case:
    """So that no fix is searched for, or held up by, an error that is none."""
    gone = {one.rule for one in withdrawn}
    rules = tuple(rule for rule in case.matrix.rules if rule.id not in gone)
    return case._replace(matrix=case.matrix._replace(rules=rules)) if gone else case
