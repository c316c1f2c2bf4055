"""torchrun, DeepSpeed and Accelerate, each as an Engine."""

import re
from collections.abc import Iterable

from envprobe.facts.unknown import NotApplicable, Unknown
from envprobe.rules.answers import NodeRanks, ParallelSizes
from envprobe.rules.context import Context, Engine
from envprobe.rules.result import Change
from envprobe.subjects.command import flags, settings
from envprobe.subjects.devices.visibility import most_visible

_DISTRIBUTING_FLAGS = ("--multi_gpu", "--use_deepspeed", "--use_fsdp", "--use_megatron_lm")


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
        if flags.given(context, "--exclude"):
            raise Unknown("flags")
        hosts = str(flags.value(context, "--include") or "").split("@")
        slots = {host.partition(":")[2] for host in hosts}
        if len(slots) > 1:
            raise Unknown("flags")  # Which of those hosts this one is cannot be told.
        nodes = max(nodes, len(hosts))
        if places := tuple(map(int, re.findall("[0-9]{1,4}", slots.pop()))):
            return NodeRanks(len(places), nodes, places)
        return NodeRanks(first_number(flags.value(context, "--num_gpus"), 0) or all_visible(context), nodes)


class Accelerate(Launcher):
    """It counts the processes of all nodes together."""

    def processes(self, context: Context) -> NodeRanks:
        kind = self._kind(context)
        if kind == "MULTI_CPU" or self._setting(context, "use_cpu") is True:
            raise NotApplicable
        if kind == "NO":
            return NodeRanks(1)
        nodes = first_number(self._setting(context, "num_machines"), 1)
        total = first_number(self._setting(context, "num_processes"), 0)
        return NodeRanks(settings.per_node(total, nodes) or all_visible(context), nodes)

    def _kind(self, context: Context) -> str | None:
        """The settings file's distributed_type, which holds unless a flag chooses another."""
        if any(flags.value(context, flag) for flag in _DISTRIBUTING_FLAGS):
            return None
        kind = self._setting(context, "distributed_type")
        # YAML reads a bare NO as false.
        return "NO" if kind is False else None if kind is None else str(kind).upper()

    def _setting(self, context: Context, key: str) -> object:
        """From the command, its settings file or the default one. None if it is in none of them."""
        if flags.given(context, key):
            return flags.value(context, key)
        defaults = context.launch.files.get(context.spec.inputs.default_document or "")
        return defaults.get(key) if isinstance(defaults, dict) else None

    def fewer_ranks(self, context: Context, gpus: int) -> Iterable[Change]:
        return super().fewer_ranks(context, gpus * settings.nodes(context))


TORCHRUN: Engine = Torchrun()
DEEPSPEED: Engine = DeepSpeed()
ACCELERATE: Engine = Accelerate()
