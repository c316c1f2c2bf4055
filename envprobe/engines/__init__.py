"""One folder for each engine. The layers below are handed an engine, and never import one."""

import functools
import importlib

from envprobe.matrix.engine_spec import engine_spec
from envprobe.rules.context import Engine


@functools.cache
def load_engine(name: str) -> Engine:
    """The object that `code` names in the engine's data. No other engine's code is imported."""
    module, _, attribute = engine_spec(name).code.rpartition(".")
    engine: Engine = getattr(importlib.import_module(f"envprobe.engines.{module}"), attribute)
    return engine
