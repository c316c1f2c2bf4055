"""Reads all that the inputs name, and judges it."""

import datetime
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from envprobe.facts.host import Host
from envprobe.facts.launch import Launch
from envprobe.facts.model import Model
from envprobe.facts.report import Report, Verdicts, verdict_of, worst
from envprobe.launch.config import Config, Waiver, load_config
from envprobe.matrix.rule import Matrix
from envprobe.model.reader import read_model
from envprobe.workflow.hosts import get_host
from envprobe.workflow.inputs import Inputs
from envprobe.workflow.knowledge import load_matrix, with_installed_tables
from envprobe.workflow.launches import planned_launches, with_processes


class Job(NamedTuple):
    launch: Launch
    model: Model | None


class Situation(NamedTuple):
    host: Host
    jobs: tuple[Job, ...]
    matrix: Matrix
    config: Config


def gather(inputs: Inputs) -> Situation:
    config = load_config(inputs.config, local=inputs.local)
    launches = planned_launches(inputs, config)
    matrix = load_matrix(inputs.matrix)
    host = get_host(inputs, launches, meanwhile=_load_assess)
    if inputs.local:
        matrix = with_installed_tables(matrix, host)
        launches = with_processes(launches, host)
    return Situation(host, tuple(job_for(launch, host, inputs) for launch in launches), matrix, config)


def job_for(launch: Launch, host: Host, inputs: Inputs) -> Job:
    variables = {**(host.env if launch.inherits_env else {}), **launch.env}
    env = {name: value for name, value in variables.items() if isinstance(value, str)}
    return Job(launch, read_model(launch, env, model_dir=inputs.model_dir, offline=inputs.offline, local=inputs.local))


def judge(situation: Situation, *, fixes: bool = True) -> Verdicts:
    host, jobs, matrix, config = situation
    assess = _load_assess()
    reports = tuple(
        with_waivers(assess(host, launch, model, matrix, fixes=fixes), config.waivers)
        for launch, model in jobs or [(None, None)]
    )
    return Verdicts(host.hostname, matrix.date, worst(report.verdict for report in reports), reports, host.assumed)


def _load_assess() -> Callable[..., Report]:
    """Importing the code that judges is a fifth of a check, so that is done while the driver starts."""
    from envprobe.search.assessment import assess

    return assess


def with_waivers(report: Report, waivers: Sequence[Waiver]) -> Report:
    if not waivers:
        return report
    name = report.launch.name if report.launch else None
    today = datetime.date.today()
    findings = []
    for finding in report.findings:
        waiver = next((waiver for waiver in waivers if waiver.covers(finding.rule, name, today)), None)
        findings.append(replace(finding, waived=True, waiver_reason=waiver.reason) if waiver else finding)
    return replace(report, findings=tuple(findings), verdict=verdict_of(findings, bool(report.essentials_missing)))
