"""torch.distributed for a rank that runs alone. Every other rank is taken to hold just what this one does."""

from __future__ import annotations

import inspect
from typing import Any

import torch
import torch.distributed as distributed

from . import hollow, kernels, stages
from .pretended import Pretended, returns
from .seams import Function

_LEAVE_AS_IT_IS = "broadcast reduce send isend barrier monitored_barrier broadcast_object_list send_object_list"
_RECEIVE = "recv irecv scatter all_to_all all_to_all_single reduce_scatter reduce_scatter_tensor reduce_scatter_single"
_OF_A_GROUP = "send recv allreduce allgather _allgather_base alltoall alltoall_base broadcast reduce_scatter"


def install() -> None:
    from torch.testing._internal.distributed.fake_pg import FakeStore

    begin, new_group = distributed.init_process_group, distributed.new_group

    def init_process_group(*args: Any, **kwargs: Any) -> None:
        given = inspect.signature(begin).bind(*args, **kwargs).arguments
        begin(
            "fake", store=FakeStore(), rank=max(given.get("rank", 0), 0), world_size=max(given.get("world_size", 1), 1)
        )

    answers: dict[str, Function] = {
        "init_process_group": init_process_group,
        "new_group": lambda ranks=None, *args, **kwargs: new_group(ranks, backend="fake"),
        "all_reduce": _all_reduce,
        "all_gather": _all_gather,
        "gather": lambda tensor, gather_list=None, *args, **kwargs: _all_gather(gather_list or [], tensor),
        "all_gather_into_tensor all_gather_single": _all_gather_into_tensor,
        "all_gather_object": _all_gather_object,
        "batch_isend_irecv": returns([]),
        _LEAVE_AS_IT_IS: returns(Pretended()),
        _RECEIVE: _receive,
    }
    for names, answer in answers.items():
        for name in names.split():
            if hasattr(distributed, name):
                setattr(distributed, name, _named(answer, name))
    distributed.TCPStore = PretendedStore
    for name in _OF_A_GROUP.split():
        if hasattr(distributed.ProcessGroup, name):
            setattr(distributed.ProcessGroup, name, _receive)


def _receive(*args: Any, **kwargs: Any) -> Pretended:
    _note_made_up()
    kernels.touch(hollow.tensors_in((*args, *kwargs.values())))
    return Pretended()


def _note_made_up() -> None:
    # While the groups are set up, ranks only tell each other where they are.
    if stages.current != "worker":
        stages.guessed("what the other ranks would send")


def _named(answer: Function, name: str) -> Function:
    def pretended(*args: Any, **kwargs: Any) -> Any:
        return answer(*args, **kwargs)

    pretended.__name__ = name
    return pretended


class PretendedStore(distributed.HashStore):
    port = 29500

    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__()


def _all_reduce(tensor: Any, op: object = None, group: object = None, async_op: bool = False) -> Pretended:
    size = distributed.get_world_size(group)
    if size > 1 and tensor.is_cpu:
        _note_made_up()
    if tensor.is_cpu and tensor.dim() and tensor.shape[-1] == size:
        # A sum in which each rank fills in its own column is how ranks tell each other a number.
        mine = tensor[..., distributed.get_rank(group)].clone()
        if torch.equal(tensor.sum(-1).to(tensor.dtype), mine):
            tensor.copy_(mine.unsqueeze(-1).expand_as(tensor))
    return Pretended()


def _all_gather(tensor_list: Any, tensor: Any, *args: object, **kwargs: object) -> Pretended:
    for part in tensor_list:
        if part.shape == tensor.shape:
            part.copy_(tensor)
        else:
            kernels.touch(hollow.tensors_in([part]))
    return Pretended()


def _all_gather_into_tensor(output_tensor: Any, input_tensor: Any, *args: object, **kwargs: object) -> Pretended:
    if input_tensor.numel():
        output_tensor.view(-1, input_tensor.numel()).copy_(input_tensor.reshape(1, -1))
    return Pretended()


def _all_gather_object(object_list: list[object], obj: object, group: object = None) -> None:
    object_list[:] = [obj] * len(object_list)
