"""Measures the weights and the profiling pass, by the hollow storages that are alive."""

from __future__ import annotations

import functools
import gc
from collections.abc import Mapping
from typing import Any

from . import seams, unloaded
from .cards import Memory
from .events import emit


def install(engine: Mapping[str, Any], loaded_parameters: str) -> None:
    seams.wrap(engine["loads_model"], _weights)
    seams.wrap(engine["profiles"], _activations)
    seams.wrap(engine["begins"]["post-load"], functools.partial(unloaded.mark, loaded_parameters))


def _weights(load: seams.Function, /, *args: Any, **kwargs: Any) -> Any:
    before = Memory.live
    result = load(*args, **kwargs)
    gc.collect()
    emit("measured", what="weights", size=Memory.live - before)
    return result


def _activations(profile: seams.Function, /, *args: Any, **kwargs: Any) -> Any:
    before = Memory.peak = Memory.live
    result = profile(*args, **kwargs)
    emit("measured", what="activations", size=Memory.peak - before)
    return result
