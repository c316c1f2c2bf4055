"""A vLLM in miniature, with no torch: the real one's module and function names, and faults to order.

A fault is Python, by stage. The model's config.json holds those of one launch under "faults", and faults.json beside
the package those of every launch, the control included.
"""

import json
from pathlib import Path

from tests.standin.environments import make_venv, write

UVICORN = """
import types

class Server:
    def __init__(self, app):
        self.config = types.SimpleNamespace(loaded_app=app)
        self.lifespan = types.SimpleNamespace(startup=self.nothing, should_exit=False)

    async def nothing(self):
        pass

    async def startup(self):
        raise AssertionError("it would listen")
"""
_MODULES = {
    "vllm/__init__.py": """
import json, os, sys, time
everywhere = json.load(open(os.path.dirname(__file__) + "/../faults.json"))
own = {}

def stage(name):
    for faults in (everywhere, own):
        exec(compile(faults.get(name, ""), __file__, "exec"), globals())

imported_at = time.time()
stage("import")
""",
    "vllm/engine/arg_utils.py": """
import json, types, vllm

class EngineArgs:
    def create_engine_config(self, model):
        vllm.own.update(json.load(open(model + "/config.json")).get("faults", {}))
        vllm.stage("config")
        return types.SimpleNamespace(parallel_config=types.SimpleNamespace(distributed_executor_backend="mp"))
""",
    "vllm/model_executor/model_loader/default_loader.py": """
import vllm

class DefaultModelLoader:
    def load_weights(self):
        vllm.stage("weights")

def process_weights_after_loading():
    vllm.stage("post-load")
""",
    "vllm/v1/worker/gpu_model_runner.py": """
import vllm

class GPUModelRunner:
    def profile_run(self):
        vllm.stage("profile")
""",
    "vllm/v1/worker/gpu_worker.py": """
import vllm
from vllm.model_executor.model_loader import default_loader
from vllm.v1.worker.gpu_model_runner import GPUModelRunner

class Worker:
    def load_model(self):
        vllm.stage("construction")
        default_loader.DefaultModelLoader().load_weights()
        default_loader.process_weights_after_loading()

    def determine_available_memory(self):
        GPUModelRunner().profile_run()
""",
    "vllm/entrypoints/api.py": """
import json, vllm

def build_app():
    vllm.stage("app")

    async def app(scope, receive, send):
        vllm.stage("request")
        await send({"status": getattr(vllm, "status", 200)})
        await send({"body": json.dumps({"data": [{"id": "toy"}]}).encode()})

    return app
""",
    "vllm/entrypoints/cli/main.py": """
import argparse, asyncio, multiprocessing, socket, vllm
from uvicorn.server import Server
from vllm.engine.arg_utils import EngineArgs
from vllm.entrypoints.api import build_app
from vllm.v1.worker.gpu_worker import Worker

def start_engine():
    Worker().load_model()
    Worker().determine_available_memory()
    vllm.stage("kv-cache")

parser = argparse.ArgumentParser()
for name in "serve model --dtype --max-model-len --gpu-memory-utilization --port".split():
    parser.add_argument(name)
for name in "--tensor-parallel-size --pipeline-parallel-size".split():
    parser.add_argument(name)
arguments = parser.parse_args()
socket.socket().bind(("0.0.0.0", int(arguments.port or 8000)))
EngineArgs().create_engine_config(arguments.model)
engine = multiprocessing.get_context("spawn").Process(target=start_engine)
engine.start()
engine.join()
if engine.exitcode:
    raise RuntimeError("Engine core initialization failed. See root cause above.")
asyncio.run(Server(build_app()).startup())
""",
    "torch/_refs.py": """
def exponential():
    raise AssertionError("generator is not supported in refs")
""",
    "uvicorn/server.py": UVICORN,
}


def install_toy_engine(folder, everywhere=None):
    site = make_venv(folder, vllm="0.35.0", torch="2.14.0", transformers="5.17.0")
    for name, source in _MODULES.items():
        write(site / name, source)
    write(site / "faults.json", json.dumps(everywhere or {}))
    return Path(folder, "bin/python")
