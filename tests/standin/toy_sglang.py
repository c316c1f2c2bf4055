"""An SGLang in miniature, with no torch: a front end that starts a scheduler for each rank, and waits for them all.

Its faults are those of toy_engine.py. They can read the scheduler's `settings`, `tp_rank` and `pp_rank`.
"""

from tests.standin.environments import make_venv, write
from tests.standin.toy_engine import UVICORN

_MODULES = {
    "uvicorn/server.py": UVICORN,
    "sglang/__init__.py": """
import os, subprocess
faults = {}

def stage(name):
    exec(compile(faults.get(name, ""), __file__, "exec"), globals())
""",
    "sglang/srt/server_args.py": """
import json, sglang

class ServerArgs:
    @classmethod
    def from_cli_args(cls, arguments):
        sglang.settings = cls()
        vars(sglang.settings).update(vars(arguments), load_format="auto", disable_cuda_graph=False)
        sglang.faults.update(json.load(open(arguments.model_path + "/config.json")).get("faults", {}))
        return sglang.settings

    def check_server_args(self):
        sglang.stage("config")
""",
    "sglang/srt/model_loader/loader.py": """
import types, sglang

def _initialize_model():
    sglang.stage("construction")
    return types.SimpleNamespace(load_weights=lambda: sglang.stage("weights"))
""",
    "sglang/srt/model_executor/model_runner.py": """
import sglang
from sglang.srt.model_loader.loader import _initialize_model

class ModelRunner:
    def load_model(self):
        _initialize_model().load_weights()

    def init_memory_pool(self):
        sglang.stage("kv-cache")

    def init_attention_backend(self):
        pass
""",
    "sglang/srt/managers/scheduler.py": """
import signal, sglang
from sglang.srt.model_executor.model_runner import ModelRunner

class Scheduler:
    def __init__(self):
        sglang.stage("worker")
        ModelRunner().load_model()
        ModelRunner().init_memory_pool()
        ModelRunner().init_attention_backend()

def run_scheduler_process(server_args, gpu_id, tp_rank, pp_rank, dp_rank, pipe_writer):
    vars(sglang).update(gpu_id=gpu_id, tp_rank=tp_rank, pp_rank=pp_rank)
    Scheduler()
    pipe_writer.send({"status": "ready"})
    signal.pause()
""",
    "sglang/srt/entrypoints/http_server.py": """
import asyncio, json, multiprocessing
from uvicorn.server import Server
from sglang.srt.managers.scheduler import run_scheduler_process

async def app(scope, receive, send):
    await send({"status": 200})
    await send({"body": json.dumps({"data": [{"id": "toy"}]}).encode()})

def launch_server(settings):
    settings.check_server_args()
    readers = []
    for rank in range(settings.tp_size * settings.pp_size):
        reader, writer = multiprocessing.Pipe(duplex=False)
        arguments = (settings, rank, rank % settings.tp_size, rank // settings.tp_size, None, writer)
        multiprocessing.Process(target=run_scheduler_process, args=arguments).start()
        readers.append(reader)
    assert all(reader.recv()["status"] == "ready" for reader in readers)
    set_global_state()
    asyncio.run(Server(app).startup())

def set_global_state():
    pass
""",
    "sglang/cli/main.py": """
import argparse
from sglang.srt.entrypoints.http_server import launch_server
from sglang.srt.server_args import ServerArgs

def main():
    parser = argparse.ArgumentParser()
    for name in "--model-path --dtype --context-length --mem-fraction-static".split():
        parser.add_argument(name)
    for name in ("--tp-size", "--pp-size"):
        parser.add_argument(name, type=int, default=1)
    launch_server(ServerArgs.from_cli_args(parser.parse_known_args()[0]))
""",
    "sglang/launch_server.py": """
from sglang.cli.main import main
main()
""",
}


def install_toy_sglang(folder):
    site = make_venv(folder, sglang="1.0.1", torch="2.15.0", transformers="5.19.0")
    for name, source in _MODULES.items():
        write(site / name, source)
