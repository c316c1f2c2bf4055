"""torchrun, DeepSpeed and Accelerate, each as an Engine."""

import re
from collections.abc import Iterable

from envprobe.facts.unknown import Unknown
from envprobe.rules.answers import NodeRanks, ParallelSizes
from envprobe.rules.context import Context, Engine
from envprobe.rules.result import Change
from envprobe.subjects.command import flags, settings
from envprobe.subjects.devices.visibility import most_visible


def first_number(text: object, default: int) -> int:
    """That of `2`, or of an elastic `2:4`."""
    found = re.match(r"\s*([0-9]{1,9})", str(text))
    return max(1, int(found[1])) if found else default


def all_visible(context: Context) -> int:
    return max(1, most_visible(context))


class Launcher:
    """Every process is a data-parallel replica."""

    def sizes(self, context: Context) -> ParallelSizes:
        return ParallelSizes(dp=settings.ranks(context) * settings.nodes(context))

    def fewer_ranks(self, context: Context, gpus: int) -> Iterable[Change]:
        flag = settings.flag_name(context, "processes")
        yield Change(f"Set {flag} to {gpus}", {flag: str(gpus)})


class Torchrun(Launcher):
    def processes(self, context: Context) -> NodeRanks:
        asked = flags.value(context, "--nproc-per-node") or context.variable("PET_NPROC_PER_NODE")
        ranks = all_visible(context) if asked in ("gpu", "auto") else first_number(asked, 1)
        return NodeRanks(ranks, first_number(flags.value(context, "--nnodes"), 1))


class DeepSpeed(Launcher):
    def processes(self, context: Context) -> NodeRanks:
        nodes = first_number(flags.value(context, "--num_nodes"), 1)
        included = flags.value(context, "--include")
        if slots := re.fullmatch(r"[\w.-]+:([0-9]{1,4}(,[0-9]{1,4})*)", str(included)):
            places = tuple(map(int, slots[1].split(",")))
            return NodeRanks(len(places), nodes, places, ignores_visibility=True)
        if flags.given(context, "--exclude"):
            raise Unknown("flags")
        ranks = first_number(flags.value(context, "--num_gpus"), 0) or all_visible(context)
        return NodeRanks(ranks, nodes, ignores_visibility=bool(included) or flags.given(context, "--num_gpus"))


class Accelerate(Launcher):
    """It counts the processes of all nodes together."""

    def processes(self, context: Context) -> NodeRanks:
        nodes = first_number(flags.value(context, "--num_machines"), 1)
        places = tuple(map(int, re.findall("[0-9]{1,4}", str(flags.typed(context, "--gpu_ids")))))
        total = first_number(flags.value(context, "--num_processes"), 0)
        ranks = settings.per_node(total, nodes) or len(places) or all_visible(context)
        return NodeRanks(ranks, nodes, places[:ranks] if len(places) >= ranks else ())

    def fewer_ranks(self, context: Context, gpus: int) -> Iterable[Change]:
        return super().fewer_ranks(context, gpus * settings.nodes(context))


TORCHRUN: Engine = Torchrun()
DEEPSPEED: Engine = DeepSpeed()
ACCELERATE: Engine = Accelerate()
