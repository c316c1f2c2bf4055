"""Rehearses the fixes for a refusal, best first, until one of them works."""

from collections.abc import Callable, Iterable
from itertools import chain

from msgspec.structs import replace

from envprobe.facts.errors import InputError
from envprobe.facts.report import Finding, Fix, Rehearsal
from envprobe.matrix.tables.rehearsing import rehearsing_table
from envprobe.rehearsal.result import Result
from envprobe.search.fixes import NO_WAY_OUT
from envprobe.workflow.rehearsing.case import Case
from envprobe.workflow.rehearsing.findings import summary_of
from envprobe.workflow.rehearsing.guesses import guesses
from envprobe.workflow.rehearsing.measuring import with_measurement
from envprobe.workflow.rehearsing.overruling import withdrawn_by, without

MOST_REHEARSALS = 3


class FixRehearsals:
    def __init__(self, case: Case, rehearse: Callable[[Case], Result], *, local: bool) -> None:
        self._case = case
        self._rehearse = rehearse
        self._local = local
        self._left = MOST_REHEARSALS
        self._tried: list[Fix] = []

    def for_refusal(self, finding: Finding, refused: Result, others: Iterable[Finding]) -> Finding:
        fixes = [self._rehearsed(fix) for fix in finding.fixes]
        if self._left and not any(fix.verified for fix in fixes) and refused.refusal:
            # A rule may have predicted this very failure, in other words than the engine's.
            errors = (other for other in others if other.severity == "error")
            predicted = (replace(fix, verified=False) for error in errors for fix in error.fixes[:1] if fix.command)
            unpredicted = guesses(refused.refusal.words, refused.stage, self._case.evaluation())
            guessed = self._that_help(chain(predicted, unpredicted), refused)
            # The rules' word that nothing helps is out of date then.
            fixes = [*guessed, *(fix for fix in fixes if not (guessed and fix.summary == NO_WAY_OUT))]
        return replace(finding, fixes=_best_first(fixes))

    def for_other(self, finding: Finding) -> Finding:
        """Several findings can have one fix, and what its rehearsal showed holds for each."""
        fixes = [(fix, self._earlier(fix)) for fix in finding.fixes]
        shown = (_like(fix, same) if same else fix for fix, same in fixes)
        return replace(finding, fixes=_best_first(shown))

    def _that_help(self, guessed: Iterable[Fix], refused: Result) -> list[Fix]:
        helping = []
        for guess in guessed:
            if not self._left:
                break
            if self._earlier(guess) is None:
                fix = self._rehearsed(guess)
                if fix.rehearsal and (fix.verified or refused.stage in fix.rehearsal.held):
                    helping.append(fix)
        return helping

    def _earlier(self, fix: Fix) -> Fix | None:
        return next((one for one in self._tried if (one.command, one.assume) == (fix.command, fix.assume)), None)

    def _rehearsed(self, fix: Fix) -> Fix:
        if not all(path.startswith(rehearsing_table().pretended_facts) for path in fix.assume):
            installs = any(path.startswith(rehearsing_table().installed_facts) for path in fix.assume)
            reason = "a rehearsal installs no packages" if installs else "a rehearsal cannot pretend that change"
            return replace(fix, rehearsal=Rehearsal("inconclusive", reason=reason))
        if not (self._left and (fix.command or fix.assume)):
            return fix
        try:
            fixed = self._case.with_fix(fix, local=self._local)
        except InputError:
            return fix
        result = self._rehearse(fixed)
        verified = fix.verified and result.outcome == "inconclusive"
        rehearsal = summary_of(result)
        if result.outcome == "completed":
            fixed = with_measurement(without(fixed, withdrawn_by(result, fixed)), result)
            errors = fixed.evaluation().fired("error")
            verified = not errors and not result.unloaded
            rehearsal = replace(rehearsal, reason="it leaves parameters unloaded" if result.unloaded else None)
        self._left = 0 if verified and result.outcome == "completed" else self._left - 1
        self._tried.append(replace(fix, verified=verified, rehearsal=rehearsal))
        return self._tried[-1]


def _like(fix: Fix, same: Fix) -> Fix:
    is_open = same.rehearsal is not None and same.rehearsal.outcome == "inconclusive"
    return replace(fix, verified=fix.verified if is_open else same.verified, rehearsal=same.rehearsal)


def _best_first(fixes: Iterable[Fix]) -> tuple[Fix, ...]:
    def rank(fix: Fix) -> tuple[bool, bool, bool]:
        outcome = fix.rehearsal.outcome if fix.rehearsal else None
        return not fix.verified, outcome == "refused", outcome != "completed"

    return tuple(sorted(fixes, key=rank))
