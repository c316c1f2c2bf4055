"""Tries the changes that a finding proposes, and combines them where one is not enough."""

from collections.abc import Iterable
from itertools import chain

from msgspec.structs import replace

from envprobe.facts.report import Fix, Unchecked
from envprobe.judge.evaluation import Evaluation, Fired
from envprobe.matrix.rule import Rule
from envprobe.rules.result import Change
from envprobe.search.proposals import proposals
from envprobe.search.trial import Trial, is_advice

MAX_FIXES = 3
MAX_CHANGES = 4
# How many changes of one run are followed up when each leaves other errors.
_FOLLOWED_UP = 3
# Bounds on the work for one finding: what-ifs built, and those of them put to every rule.
_MAX_TRIALS = 400
_MAX_ASSESSMENTS = 60
# What a later run still gets when an earlier one has used those up.
_RESERVED_TRIALS = 30
_RESERVED_ASSESSMENTS = 6
NO_WAY_OUT = "No change that envprobe knows of makes this launch work on this host"


def fixes_for(fired: Fired, start: Evaluation) -> tuple[Fix, ...]:
    """Best first: verified fixes by least disturbance, then changes that help but leave errors, then advice."""
    search = _Search(fired, start)
    verified: list[Trial] = []
    advice: list[Change] = []
    # Beside an error, a note's fix could not be verified, and would only be in the way.
    for run in () if fired.severity == "info" and search.errors_at_start else proposals(fired):
        changes = iter(run)
        first = next(changes, None)
        if first is not None and is_advice(first):
            advice.append(first)
        elif first is not None and not (first.assume and sum(not trial.disturbance for trial in verified) >= 2):
            search.top_up()
            verified += search.first_that_works(Trial(start, start), (fired.rule,), chain([first], changes))
    ranked = [(trial, trial.as_fix(verified=True)) for trial in verified]
    ranked.sort(key=lambda pair: (pair[0].disturbance, bool(pair[1].adds_warnings), len(pair[0].changes)))
    fixes = [fix for _, fix in ranked] or [_unfinished(trial) for trial in search.partial()]
    distinct = {(fix.command, tuple(sorted(fix.assume.items()))): fix for fix in reversed(fixes)}
    best = [fix for fix in fixes if any(fix is kept for kept in distinct.values())][:MAX_FIXES]
    if not best and not advice and fired.severity == "error":
        return (Fix(NO_WAY_OUT),)
    return (*best, *(Fix(change.summary) for change in advice))


def _unfinished(trial: Trial) -> Fix:
    fix = trial.as_fix(verified=False)
    return replace(fix, summary=f"{fix.summary}, though other errors remain")


class _Search:
    def __init__(self, fired: Fired, start: Evaluation) -> None:
        self.errors_at_start = {error.rule.id: error.rule for error in start.fired("error")}
        # A warning beside errors is worth mending, but not worth a search through the errors' fixes as well.
        self.combines = fired.severity == "error"
        self.trials_left = _MAX_TRIALS
        self.assessments_left = _MAX_ASSESSMENTS
        # Errors that earlier what-ifs met, and so the likeliest to sink the next.
        self.suspects = dict(self.errors_at_start)
        self.unfinished: list[Trial] = []

    def top_up(self) -> None:
        self.trials_left = max(self.trials_left, _RESERVED_TRIALS)
        self.assessments_left = max(self.assessments_left, _RESERVED_ASSESSMENTS)

    def first_that_works(self, base: Trial, mended: tuple[Rule, ...], changes: Iterable[Change]) -> list[Trial]:
        """At most one trial, in which every mended rule is false and no error remains."""
        unfinished: list[tuple[Trial, Fired]] = []
        for change in changes:
            if self.trials_left <= 0 or self.assessments_left <= 0:
                break
            self.trials_left -= 1
            trial = None if is_advice(change) else base.then(change)
            if trial is None or any(trial.evaluation.result(rule) is not None for rule in reversed(mended)):
                continue
            self.assessments_left -= 1
            error = trial.evaluation.first_error(self.suspects.values())
            if error is None and not self._hides_an_error(trial):
                return [trial]
            if error is not None:
                unfinished.append((trial, error))
                self.suspects = (
                    {error.rule.id: error.rule, **self.suspects} if not self._is_old(error) else self.suspects
                )
            # Where an old error is all that is in the way, the rest of the run will not move it either.
            if len(unfinished) >= 4 * _FOLLOWED_UP or (error and self._is_old(error) and len(unfinished) > 1):
                break
        unfinished.sort(key=lambda pair: not self._is_old(pair[1]))
        if not base.changes:
            self.unfinished += [trial for trial, error in unfinished if self._is_old(error)][:1]
        return self._completed(unfinished[:_FOLLOWED_UP], mended) if self.combines else []

    def partial(self) -> list[Trial]:
        """Single changes that clear the finding and add no error, though others remain."""
        return [trial for trial in self.unfinished if all(map(self._is_old, trial.evaluation.fired("error")))]

    def _completed(self, unfinished: list[tuple[Trial, Fired]], mended: tuple[Rule, ...]) -> list[Trial]:
        for trial, error in unfinished:
            if len(trial.changes) < MAX_CHANGES:
                for run in proposals(error):
                    if found := self.first_that_works(trial, (*mended, error.rule), run):
                        return found
        return []

    def _is_old(self, error: Fired) -> bool:
        return error.rule.id in self.errors_at_start

    def _hides_an_error(self, trial: Trial) -> bool:
        return any(isinstance(trial.evaluation.result(rule), Unchecked) for rule in self.errors_at_start.values())
