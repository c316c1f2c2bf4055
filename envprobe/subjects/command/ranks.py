"""How many processes each engine starts, and on which GPUs."""

import re
from collections.abc import Callable
from typing import NamedTuple

from envprobe.facts.host import MOST_GPUS
from envprobe.facts.unknown import NotApplicable, Unknown
from envprobe.rules.context import Context, derived
from envprobe.subjects.command import flags
from envprobe.subjects.devices.visibility import most_visible, selection


class Layout(NamedTuple):
    # On this node.
    ranks: int
    tp: int = 1
    pp: int = 1
    dp: int = 1
    ep: int = 1
    nodes: int = 1
    # Positions among the visible GPUs, where they are not simply the first ones.
    places: tuple[int, ...] = ()


@derived
def layout(context: Context) -> Layout:
    if context.engine is None:
        raise NotApplicable
    return _LAYOUTS[context.engine](context)


@derived
def sizes(context: Context) -> Layout:
    """A layout of which only tp, pp, dp and ep count. They can be known where the spread over nodes is not."""
    return _vllm_sizes(context) if context.engine == "vllm" else layout(context)


def _count(context: Context, name: str, default: int = 1) -> int:
    found = flags.value(context, name)
    if found is False:
        return default
    if type(found) is not int or found < min(default, 1):
        raise NotApplicable  # The engine refuses it, which a rule on flags reports.
    return found


def _all_visible(context: Context) -> int:
    return max(1, most_visible(context))


def _share(total: int, nodes: int) -> int:
    return -(-total // nodes)


def _vllm_sizes(context: Context) -> Layout:
    tp, pp, dp = (_count(context, f"--{kind}-parallel-size") for kind in ("tensor", "pipeline", "data"))
    replica = tp * pp * _count(context, "--prefill-context-parallel-size")
    ep = replica // pp * dp if flags.value(context, "--enable-expert-parallel") else 1
    return Layout(replica, tp, pp, dp, ep)


def _vllm(context: Context) -> Layout:
    replica, tp, pp, dp, ep, *_ = sizes(context)
    nodes = _count(context, "--nnodes")
    if nodes > 1:
        return Layout(_share(replica * dp, nodes), tp, pp, dp, ep, nodes)
    # With a rank of its own, this process is one replica behind someone else's load balancer.
    local = (
        _count(context, "--data-parallel-size-local", 0) if flags.given(context, "--data-parallel-size-local") else dp
    )
    local = 1 if flags.given(context, "--data-parallel-rank") else local
    ranks, nodes = replica * local, _share(dp, local or dp)
    if ranks > 1 and not _fit_here(context, ranks) and uses_ray_cluster(context):
        here = len(selection(context).indices)
        if 0 < here < ranks and context.host.gpus_complete:
            ranks, nodes = here, _share(replica * dp, here)
    places = re.findall(r"(?:^|,)\s*([0-9]{1,4})(?=\s*(?:,|$))", _device_ids(context))
    return Layout(ranks, tp, pp, dp, ep, nodes, tuple(map(int, places[:ranks])) if len(places) >= ranks else ())


def _fit_here(context: Context, ranks: int) -> bool:
    try:
        return ranks <= len(selection(context).indices)
    except Unknown:
        return False


def _device_ids(context: Context) -> str:
    ids = flags.value(context, "--device-ids")
    return "" if ids is False else ",".join(map(str, ids if isinstance(ids, tuple) else [ids]))


def has_other_nodes(context: Context) -> bool:
    """Whether anything shows that this machine is one of several."""
    return (context.launch.nodes or 1) > 1 or any(context.variable(name) for name in ("RAY_ADDRESS", "VLLM_HOST_IP"))


def uses_ray_cluster(context: Context) -> bool:
    backend = flags.value(context, "--distributed-executor-backend")
    if "ray" in (backend, flags.value(context, "--data-parallel-backend")) or flags.value(context, "--worker-use-ray"):
        return True
    return not backend and has_other_nodes(context) and context.version_in(context.engine_data["turns_to_ray_in"])


def _sglang(context: Context) -> Layout:
    tp, pp, dp, ep = (_count(context, f"--{kind}-parallel-size") for kind in ("tensor", "pipeline", "data", "expert"))
    if any(flags.value(context, name) not in (False, "none") for name in context.engine_data["all_ranks_hold_experts"]):
        ep = tp
    nodes = _count(context, "--nnodes")
    # Under DP attention the replicas are carved out of the TP group.
    ranks = _share(tp * pp, nodes) * (1 if flags.value(context, "--enable-dp-attention") else dp)
    first, step = _count(context, "--base-gpu-id", 0), _count(context, "--gpu-id-step")
    places = range(first, first + min(ranks, MOST_GPUS) * step, step)
    return Layout(ranks, tp, pp, dp, ep, nodes, tuple(places) if (first, step) != (0, 1) else ())


def _number(text: object, default: int) -> int:
    """The first number of `2` or of an elastic `2:4`."""
    found = re.match(r"\s*([0-9]{1,9})", str(text))
    return max(1, int(found[1])) if found else default


def is_enabled(context: Context, variable: str) -> bool:
    """As LLaMA-Factory reads a switch."""
    return str(context.variable(variable)).lower() in ("1", "true", "y")


def forces_torchrun(context: Context) -> bool:
    return is_enabled(context, "FORCE_TORCHRUN") or is_enabled(context, "USE_MCA")


def _llamafactory(context: Context) -> Layout:
    if context.launch.entry != "train":
        # Inference spreads the model over every GPU that it sees.
        gpus = _all_visible(context)
        backend = flags.value(context, "infer_backend")
        if backend == "sglang" and flags.value(context, "sglang_tp_size") not in (False, -1):
            gpus = _count(context, "sglang_tp_size")
        return Layout(gpus, tp=gpus if backend in ("vllm", "sglang") else 1)
    gpus = _all_visible(context)
    if gpus == 1 and not forces_torchrun(context):
        return Layout(1)
    return _data_parallel(_number(context.variable("NPROC_PER_NODE"), gpus), _number(context.variable("NNODES"), 1))


def _data_parallel(ranks: int, nodes: int, places: tuple[int, ...] = ()) -> Layout:
    return Layout(ranks, dp=ranks * nodes, nodes=nodes, places=places)


def _torchrun(context: Context) -> Layout:
    processes = flags.value(context, "--nproc-per-node") or context.variable("PET_NPROC_PER_NODE")
    ranks = _all_visible(context) if processes in ("gpu", "auto") else _number(processes, 1)
    return _data_parallel(ranks, _number(flags.value(context, "--nnodes"), 1))


def _deepspeed(context: Context) -> Layout:
    nodes = _number(flags.value(context, "--num_nodes"), 1)
    slots = re.fullmatch(r"[\w.-]+:([0-9]{1,4}(,[0-9]{1,4})*)", str(flags.value(context, "--include")))
    if slots:
        places = tuple(map(int, slots[1].split(",")))
        return _data_parallel(len(places), nodes, places)
    if flags.given(context, "--exclude"):
        raise Unknown("flags")
    return _data_parallel(_number(flags.value(context, "--num_gpus"), 0) or _all_visible(context), nodes)


def _accelerate(context: Context) -> Layout:
    nodes = _number(flags.value(context, "--num_machines"), 1)
    ids = str(flags.value(context, "--gpu_ids")) if flags.given(context, "--gpu_ids") else ""
    places = tuple(int(place) for place in re.findall("[0-9]{1,4}", ids))
    ranks = _share(_number(flags.value(context, "--num_processes"), 0), nodes) or len(places) or _all_visible(context)
    return _data_parallel(ranks, nodes, places[:ranks] if len(places) >= ranks else ())


_LAYOUTS: dict[str, Callable[[Context], Layout]] = {
    "vllm": _vllm,
    "sglang": _sglang,
    "llamafactory": _llamafactory,
    "torchrun": _torchrun,
    "deepspeed": _deepspeed,
    "accelerate": _accelerate,
}
