"""A checkpoint has tens of thousands of experts' tensors. Of those that are alike, only the first is really loaded."""

from __future__ import annotations

from typing import Any

import torch

from . import hollow
from .seams import Function

_results: dict[object, object] = {}


def load_first_of_a_kind(load: Function, layer: object, /, *args: Any, **kwargs: Any) -> Any:
    given = dict(zip(("param", "loaded_weight", "weight_name", "shard_id"), args), **kwargs)
    parameter, tensor = given.get("param"), given.get("loaded_weight")
    # An engine that quantizes as it loads counts the copies with a dispatch mode.
    if parameter is None or tensor is None or torch._C._len_torch_dispatch_stack():
        return load(layer, *args, **kwargs)
    with torch._C.DisableTorchFunction():
        kind = (id(layer), id(parameter), given.get("shard_id"), tensor.shape, tensor.dtype)
    if kind in _results:
        return _results[kind]
    result = load(layer, *args, **kwargs)
    with torch._C.DisableTorchFunction():
        held = hollow.contents(parameter) if parameter.is_meta else None
    # The expert may have been another rank's.
    if result is not False and held and held.place == "cuda" and not held.is_blank:
        _results[kind] = result
    return result
