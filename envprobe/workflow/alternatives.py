"""What would come of taking some options: judged by the very path that taking them would follow."""

from collections.abc import Iterable
from typing import NamedTuple

from envprobe.facts.report import Fix, Report
from envprobe.judge.evaluation import Evaluation
from envprobe.search.grid import Option, taken
from envprobe.workflow.scenario import Scenario
from envprobe.workflow.workbench import Workbench


class Alternative(NamedTuple):
    fix: Fix
    report: Report


def alternative(
    bench: Workbench, scenario: Scenario, evaluation: Evaluation, chosen: Iterable[Option]
) -> Alternative | None:
    """`evaluation` is that of the scenario now. None where the options cannot be written into its command."""
    fix = taken(chosen, evaluation)
    report = bench.judge(scenario.with_fix(fix)).report if fix else None
    return Alternative(fix, report) if fix and report else None
