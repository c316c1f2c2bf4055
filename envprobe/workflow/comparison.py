"""Compares two saved hosts, and how the launches fare on each."""

from envprobe.diff.difference import compare_hosts, compare_reports
from envprobe.facts.comparison import Comparison
from envprobe.facts.errors import InputError
from envprobe.workflow.hosts import get_host
from envprobe.workflow.inputs import Inputs
from envprobe.workflow.situation import gather, jobs_for, judge


def compare(a: str, b: str, inputs: Inputs) -> Comparison:
    if a == b == "-":
        raise InputError("only one of the two hosts can come from standard input")
    first = gather(inputs._replace(host=a))
    # The launches are read once, since they may have come through a pipe.
    inputs = inputs._replace(host=b)
    host = get_host(inputs)
    second = first._replace(host=host, jobs=jobs_for((job.launch for job in first.jobs), host, inputs))
    differences, not_compared = compare_hosts(first.host, second.host)
    changes = tuple(map(compare_reports, judge(first).reports, judge(second).reports))
    return Comparison(a, b, differences, not_compared, changes)
