"""Evaluates the formulas of matrix/rehearsal/pretence.toml, and holds the functions that are too long for one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from . import hollow
from .pretended import PretendedRecord, returns


def evaluate(formula: str, names: Mapping[str, object]) -> Any:
    """The formulas are envprobe's own data. A site's files cannot add to them."""
    return eval(formula, {**globals(), **names})


def view_of_host(tensor: Tensor) -> Tensor:
    with torch._C.DisableTorchFunction():
        if tensor.is_meta:
            view = torch.empty_like(tensor)
            hollow.settle(view, "cuda", charged=False)
            return view
        view = hollow.view_of(tensor, "cuda")
        hollow.contents(view).is_view_of_host = True
        return view


def flash_attention(query: Tensor, value: Tensor, out: Tensor | None = None) -> list[Tensor]:
    """Its output, and the logarithm of each softmax's sum."""
    if out is None:
        out = query.new_empty(*query.shape[:-1], value.shape[-1])
    return [out, query.new_empty(query.shape[1], query.shape[0], dtype=torch.float32)]


def latent_decode(query: Tensor, width: int) -> list[Tensor | None]:
    batch, length, heads, _ = query.shape
    sums = query.new_empty(batch, heads, length, dtype=torch.float32)
    return [query.new_empty(batch, length, heads, width), sums, None, None]


def all_reduced(tensor: Tensor, group: object, *rest: object) -> Tensor:
    torch.distributed.all_reduce(tensor, group=group)
    return tensor


def symmetric_memory(tensor: Tensor) -> PretendedRecord:
    return PretendedRecord(barrier=returns(), get_buffer=returns(tensor), multicast_ptr=0)


def humming_device(index: int) -> PretendedRecord:
    card = torch.cuda.get_device_properties(index)
    return PretendedRecord(
        index=index,
        name=card.name,
        is_ppu=False,
        sm_count=card.multi_processor_count,
        sm_major=card.major,
        sm_minor=card.minor,
        sm_version=card.major * 10 + card.minor,
        default_smem_size=card.shared_memory_per_block,
        max_smem_size=card.shared_memory_per_block_optin,
        max_threads_per_block=card.max_threads_per_block,
        max_threads_per_sm=card.max_threads_per_multi_processor,
        max_registers_per_sm=card.regs_per_multiprocessor,
        l2_cache_size=card.L2_cache_size,
        l2_cache_size_mb=card.L2_cache_size / 2**20,
        # These only steer its choice of tiles.
        memory_bandwidth_gbps=2000.0,
        tensorcore_tops=dict.fromkeys(["float16", "bfloat16", "int8", "int4", "float8e4m3"], 500.0),
    )


def humming_product(module: Any, options: Mapping[str, Any]) -> Any:
    if options.get("outputs") is not None:
        return options["outputs"]
    width, dtype, is_routed = module._get_humming_gemm_output_meta(
        options["layer_config"], options.get("compute_config")
    )
    rows = len(options["inputs"]) * (options.get("top_k", 1) if is_routed else 1)
    return options["inputs"].new_empty(rows, width, dtype=dtype)
