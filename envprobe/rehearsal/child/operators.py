"""Runs one of torch's own operators on hollow tensors: for its shapes, and for its values if its inputs are known."""

from __future__ import annotations

import contextlib
import functools
import re
from typing import Any

import torch
from torch import Tensor

from . import hollow, unloaded
from .hollow import CPU, META
from .pretended import Unrehearsable, call_as_asked
from .seams import Function

_IN_PLACE = re.compile(
    r"[^_].*[^_]_|_\w+[^_]_|__i(add|sub|mul|(true|floor)?div|mod|pow|and|x?or|[lr]shift)__|__setitem__"
)
_ONLY_SHAPE_IS_READ = re.compile(r"new_\w+|\w+_like")
_OVERWRITES = ("copy_", "fill_", "zero_")
# Weights get these, and nothing is learnt from them.
_RANDOM = ("uniform_", "normal_", "exponential_", "trunc_normal_", "kaiming_uniform_")
_CHANGES_SELF = ("set_", "requires_grad_", "detach_")
_NEEDS_VALUES = re.compile(r"meta|data.dependent|data-independent", re.IGNORECASE)
# Most shape functions are slow Python, and each layer of a model asks the same of them.
_results: dict[object, tuple[Any, ...] | None] = {}


def name_of(function: Function) -> str:
    return str(getattr(function, "__name__", "")).partition(".")[0]


@functools.cache
def _is_in_place(name: str) -> bool:
    return bool(_IN_PLACE.fullmatch(name))


def run(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any], place: str | None = None) -> Any:
    """`place` is where the call asks for its result to be; by default that is where its inputs are."""
    tensors = hollow.tensors_in((*args, *kwargs.values()))
    places = [hollow.contents(tensor).place for tensor in tensors if tensor.is_meta]
    if not places and place is None:
        return call_as_asked(function, *args, **kwargs)
    name = name_of(function)
    # No shape depends on it, and some shape functions refuse one.
    kwargs = {key: value for key, value in kwargs.items() if key != "generator"}
    written = hollow.tensors_in([kwargs.get("out")])
    if _is_in_place(name) or kwargs.get("inplace"):
        written = hollow.tensors_in(args[:1] or [kwargs.get("tensor")])
    inputs = [] if _ONLY_SHAPE_IS_READ.fullmatch(name) else tensors
    if any(not tensor.is_meta for tensor in written):
        return _write_to_host(function, args, kwargs, written[0], inputs)

    place = place or ("cuda" if "cuda" in places else places[0])
    result = _shapes(function, args, kwargs, written, place)
    fresh = [tensor for tensor in hollow.tensors_in([result]) if hollow.is_fresh(tensor)]
    for tensor in fresh:
        hollow.settle(tensor, place).is_blank = "empty" in name
    if name in _OVERWRITES:
        inputs = inputs[1:]
    if unloaded.any_marked and (fresh or written):
        unloaded.follow(inputs, fresh + written)
    if (fresh or written) and "empty" not in name and name != "set_":
        _keep_values(function, args, kwargs, inputs, written, fresh, result)
    return result


def _write_to_host(function: Function, args: Any, kwargs: Any, target: Tensor, inputs: list[Tensor]) -> Any:
    if target.numel() * target.element_size() > hollow.SMALL_BYTES and not all(map(hollow.is_known, inputs)):
        # Offloaded weights. The pages are never touched, so they cost nothing.
        return target
    return call_as_asked(function, *hollow.mapped(hollow.real, args), **hollow.mapped(hollow.real, kwargs))


def _shapes(function: Function, args: Any, kwargs: Any, written: list[Tensor], place: str) -> Any:
    key = _signature((function, torch.get_default_dtype(), args, tuple(kwargs.items())))
    if key in _results:
        known = _results[key]
        return written[0] if known is None else torch.empty_strided(*known[:2], dtype=known[2], device=META)
    before = _signature(written)
    result = _on_meta(function, args, kwargs, place)
    if key is None or not isinstance(result, Tensor) or _may_depend_on_values(args[1:]):
        return result
    if hollow.is_fresh(result) and not result.requires_grad and not result.storage_offset():
        _results[key] = (result.shape, result.stride(), result.dtype)
    elif written and result is written[0] and _signature(written) == before and name_of(function) not in _CHANGES_SELF:
        _results[key] = None
    return result


def _may_depend_on_values(arguments: Any) -> bool:
    return any(not tensor.dim() and not tensor.is_floating_point() for tensor in hollow.tensors_in(arguments))


def _signature(value: Any) -> object:
    """All that a result's shape can depend on, or None if that may be more."""
    if isinstance(value, Tensor):
        return (value.shape, value.stride(), value.dtype) if value.is_meta or not value.dim() else None
    if isinstance(value, (list, tuple)):
        parts = tuple(map(_signature, value))
        return None if None in parts else (type(value), parts)
    if isinstance(value, slice):
        return _signature((slice, value.start, value.stop, value.step))
    is_plain = isinstance(value, (int, float, str, torch.dtype, torch.device, torch.memory_format))
    return (type(value), value) if is_plain or value is None or value is ... or callable(value) else None


def _on_meta(function: Function, args: Any, kwargs: Any, place: str) -> Any:
    try:
        return call_as_asked(function, *args, **kwargs)
    except (RuntimeError, NotImplementedError) as error:
        if not _NEEDS_VALUES.search(str(error)):
            raise
    # A real tensor beside one that only pretends to be on the CPU, or a tensor that stands for a size.
    for change in (_as_hollow, hollow.as_number):
        with contextlib.suppress(RuntimeError, TypeError):
            return function(_as_hollow(args[0]), *hollow.mapped(change, args[1:]), **hollow.mapped(change, kwargs))
    try:
        result = _on_cpu(function, args, kwargs)
    except Exception as error:
        raise Unrehearsable(f"{name_of(function)} needs a tensor's values") from error
    known = all(map(hollow.is_known, hollow.tensors_in((*args, *kwargs.values()))))
    result = hollow.mapped(lambda tensor: hollow.view_of(tensor, place, charged=True), result)
    for tensor in hollow.tensors_in([] if known else [result]):
        hollow.forget(tensor)
    return result


def _as_hollow(value: Any) -> Any:
    return hollow.mapped(lambda tensor: tensor if tensor.is_meta else hollow.view_of(tensor, "cpu"), value)


def _on_cpu(function: Function, args: Any, kwargs: Any) -> Any:
    kwargs = {**kwargs, "device": CPU} if "device" in kwargs else kwargs
    return function(*hollow.mapped(hollow.real, args), **hollow.mapped(hollow.real, kwargs))


def _keep_values(
    function: Function, args: Any, kwargs: Any, inputs: list[Tensor], written: list[Tensor], fresh: Any, result: Any
) -> None:
    """Computes the values of what was made or written, or else forgets them."""
    name = name_of(function)
    outputs = fresh + written
    if name not in _RANDOM and all(map(hollow.is_known, inputs)) and all(map(_can_hold_values, outputs)):
        for tensor in written:
            hollow.contents(tensor).is_blank = False
            if not hollow.is_known(tensor):
                hollow.remember(tensor, torch.zeros((), device=CPU))
        if not inputs and args and isinstance(args[0], Tensor) and not written:
            args = (
                torch.empty(args[0].shape if name.endswith("_like") else (), dtype=args[0].dtype, device=CPU),
                *args[1:],
            )
        try:
            values = _on_cpu(function, args, kwargs)
            for tensor, twin in zip(hollow.tensors_in([result]), hollow.tensors_in([values])):
                if any(tensor is made for made in fresh):
                    hollow.remember(tensor, twin)
            return
        except (RuntimeError, IndexError, TypeError):
            pass  # The CPU lacks this operator or dtype.
    for tensor in outputs:
        hollow.forget(tensor)
    if fresh and fresh[0] is result and result.dtype == torch.bool:
        # So that a check such as `isnan(scales).any()` agrees with the values that would be made up for them.
        with contextlib.suppress(RuntimeError, IndexError, TypeError):
            hollow.contents(result).made_up = int(function(*hollow.mapped(_one_value, args), **kwargs).all())


def _one_value(tensor: Tensor) -> Tensor:
    value = hollow.contents(tensor).made_up if tensor.is_meta else 1
    dtype = torch.float32 if tensor.is_floating_point() else tensor.dtype
    return torch.full([1] * tensor.dim(), value, dtype=dtype, device=CPU)


def _can_hold_values(tensor: Tensor) -> bool:
    if not tensor.is_meta or not hollow.is_small(tensor):
        return False
    is_whole = tensor.numel() * tensor.element_size() == tensor.untyped_storage().nbytes()
    return is_whole or hollow.is_known(tensor)
