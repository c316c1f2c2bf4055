"""LLaMA-Factory as an Engine."""

from collections.abc import Iterable

from envprobe.engines.training.launchers import all_visible, first_number
from envprobe.rules.answers import NodeRanks, ParallelSizes
from envprobe.rules.context import Context, Engine, derived
from envprobe.rules.result import Change
from envprobe.subjects.command import flags, settings


class LlamaFactory:
    def sizes(self, context: Context) -> ParallelSizes:
        ranks = settings.ranks(context)
        if context.launch.entry == "train":
            return ParallelSizes(dp=ranks * settings.nodes(context))
        return ParallelSizes(tp=ranks if flags.value(context, "infer_backend") in ("vllm", "sglang") else 1)

    def processes(self, context: Context) -> NodeRanks:
        gpus = all_visible(context)
        if context.launch.entry != "train":
            # Inference spreads the model over every GPU that it sees.
            on_sglang = flags.value(context, "infer_backend") == "sglang"
            sized = on_sglang and flags.value(context, "sglang_tp_size") not in (False, -1)
            return NodeRanks(settings.count(context, "sglang_tp_size") if sized else gpus)
        if gpus == 1 and not _forces_torchrun(context):
            return NodeRanks(1)
        ranks = first_number(context.variable("NPROC_PER_NODE"), gpus)
        return NodeRanks(ranks, first_number(context.variable("NNODES"), 1))

    def fewer_ranks(self, context: Context, gpus: int) -> Iterable[Change]:
        yield Change("Leave the number of processes to LLaMA-Factory", env={"NPROC_PER_NODE": False})


def is_enabled(context: Context, variable: str) -> bool:
    """As LLaMA-Factory reads a switch."""
    return str(context.variable(variable)).lower() in ("1", "true", "y")


def _forces_torchrun(context: Context) -> bool:
    return is_enabled(context, "FORCE_TORCHRUN") or is_enabled(context, "USE_MCA")


@derived
def distributed(context: Context) -> bool:
    """Whether LLaMA-Factory starts torchrun."""
    return _forces_torchrun(context) or settings.ranks(context) > 1


ENGINE: Engine = LlamaFactory()
