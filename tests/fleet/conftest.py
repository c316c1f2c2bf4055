import datetime
import json
from pathlib import Path

import pytest

from envprobe.facts.fingerprint import host_document
from envprobe.importers.host_file import read_host
from envprobe.whatif.assume import assume
from tests.scenes import write_host


@pytest.fixture(scope="session")
def healthy(tmp_path_factory):
    return read_host(str(write_host(tmp_path_factory.mktemp("host") / "host.json", count=2, vllm="0.10.1")))


@pytest.fixture
def node(healthy):
    """A host's document, with what-ifs applied as if they were so."""

    def document(name, changes=None):
        facts = json.loads(json.dumps(host_document(assume(healthy, changes or {}))))
        for index, gpu in enumerate(facts["gpus"] or ()):
            gpu["uuid"] = f"GPU-{name}-{index}"
        now = datetime.datetime.now(datetime.timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
        return facts | {"hostname": name, "collected_at": now, "assumed": {}}

    return document


@pytest.fixture
def fleet(envprobe, node):
    """Writes hosts into fleet/."""

    def write(names, changes=None):
        Path("fleet").mkdir(exist_ok=True)
        for name in names:
            Path("fleet", f"{name}.json").write_text(json.dumps(node(name, changes)))

    return write
