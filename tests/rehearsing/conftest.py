import pytest

from envprobe.workflow.rehearsing import rehearsals
from tests.rehearsing.scripted import Engine
from tests.scenes import write_host, write_model
from tests.standin.environments import make_venv


@pytest.fixture(autouse=True)
def scene(tmp_path, monkeypatch):
    """host.json with two H100s, venv/ with a vLLM that cannot be imported, and model/ with a config."""
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    write_host(count=2, vllm="0.35.0")
    write_model()
    return make_venv(tmp_path / "venv", vllm="0.35.0", torch="2.14.0", transformers="5.17.0")


@pytest.fixture
def engine(tmp_path, monkeypatch):
    scripted = Engine(tmp_path)
    monkeypatch.setattr(rehearsals, "Rehearser", scripted)
    return scripted
