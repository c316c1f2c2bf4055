"""Probes and judges, as `check` would on the same host with nothing running."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from envprobe.facts.host import Host
from envprobe.facts.report import Verdicts
from envprobe.masking.variables import masked_host
from envprobe.whatif.assume import assume
from envprobe.workflow.inputs import Inputs
from envprobe.workflow.situation import Job, Situation, gather


class Observation(NamedTuple):
    host: Host
    verdicts: Verdicts


def observe(inputs: Inputs, nvml_seconds: float, judging: Callable[[Situation], Verdicts]) -> Observation:
    situation = gather(inputs._replace(keeps_planned=True, nvml_seconds=nvml_seconds))
    return Observation(masked_host(situation.host), judging(_at_rest(situation)))


def _at_rest(situation: Situation) -> Situation:
    """A host that is serving has full GPUs and open ports, and is none the worse for it."""
    host = situation.host
    gpus = host.gpus and tuple(replace(gpu, memory_used_bytes=0, processes=()) for gpu in host.gpus)
    host = assume(replace(host, gpus=gpus), {path: text for path, text in host.assumed.items() if "_used_" in path})
    jobs = (Job(replace(launch, busy_ports=frozenset()), model) for launch, model in situation.jobs)
    return situation._replace(host=host, jobs=tuple(jobs))
