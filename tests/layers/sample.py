"""Contexts for a model that is given as a config."""

from envprobe.engines import load_engine
from envprobe.facts.host import Gpu, Host
from envprobe.facts.model import Model
from envprobe.launch.command import launch_from_text
from envprobe.matrix.releases import release
from envprobe.rules.context import Context, ReleaseMatch
from tests.rules.examples import shapes

HOST = Host(gpus=(Gpu(name="NVIDIA H100 80GB HBM3", vendor="nvidia", compute_capability="9.0"),) * 8)
PROGRAMS = {"vllm": "vllm serve m", "sglang": "python -m sglang.launch_server --model-path m"}


def model_like(shape="dense-8b", fields=None, **config):
    return Model("m", config=shapes()[shape] | config, **(fields or {}))


def context_for(model, flags="", engine="vllm", version="0.35.0", env=""):
    launch = launch_from_text(f"{env} {PROGRAMS[engine]} {flags}", local=False)
    return Context(HOST, launch, model, engine, ReleaseMatch(version, release(engine, version), True), load_engine)
