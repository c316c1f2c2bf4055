import json
from pathlib import Path

import pytest

from envprobe.audit import webhook
from envprobe.facts.fingerprint import host_document
from envprobe.importers.host_file import read_host
from envprobe.whatif.assume import assume
from tests.scenes import write_host
from tests.servers import Receiver


@pytest.fixture(scope="session")
def healthy(tmp_path_factory):
    return read_host(str(write_host(tmp_path_factory.mktemp("host") / "host.json", count=2, vllm="0.10.1")))


@pytest.fixture
def become(envprobe, healthy):
    """Makes host.json the healthy host with these facts changed."""

    def write(changes=None):
        facts = host_document(assume(healthy, {"driver.version": "580.65.06", **(changes or {})}))
        Path("host.json").write_text(json.dumps(facts | {"hostname": "gpu001", "assumed": {}}))

    write()
    return write


@pytest.fixture
def audit(envprobe, become):
    return lambda *words: envprobe("audit", "--host", "host.json", "--state-dir", "state", "--offline", *words)


@pytest.fixture
def history(envprobe):
    return lambda state="state": envprobe("audit", "--history", "--json", "--state-dir", state).json["entries"]


@pytest.fixture
def receiver(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(webhook, "_PAUSES", (0.01, 0.02, 0.04))
    with Receiver() as server:
        yield server
