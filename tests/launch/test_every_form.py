"""One launch, written in every form and saved in every way, gets one verdict."""

import json
import os

import pytest
from msgspec.structs import replace

from envprobe.launch.files import launches_in_file

HOST = {
    "schema_version": 1,
    "system": {"shm_bytes": 2**36},
    "gpus": [{"name": "NVIDIA H100 80GB HBM3", "compute_capability": "9.0", "memory_total_bytes": 80 * 2**30}] * 4,
    "gpus_complete": True,
    "packages": {"vllm": "0.12.0"},
}
CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "num_hidden_layers": 4,
    "vocab_size": 32000,
    "max_position_embeddings": 4096,
    "torch_dtype": "bfloat16",
}
FORMS = {
    "script": '#!/bin/bash\nN=${N:-RANKS}\nnohup vllm serve "org/m" \\\n  --tensor-parallel-size $N > log &\n',
    "sbatch": "#!/bin/bash\n#SBATCH --gres=gpu:4\nsrun vllm serve org/m -tp RANKS\n",
    "docker": "docker run --gpus all --ipc=host \\\n  vllm/vllm-openai:v0.12.0 'org/m' -tp RANKS\n",
    "compose": """services:
  chat:
    image: "vllm/vllm-openai:v0.12.0"
    command: org/m -tp RANKS
    gpus: all
    ipc: host
""",
    "kubernetes": """kind: Pod
spec:
  hostIPC: true
  containers:
    - image: vllm/vllm-openai:v0.12.0
      args: [org/m, -tp, "RANKS"]
      resources:
        limits:
          nvidia.com/gpu: 4
""",
    "unit": '[Service]\nEnvironment="N=RANKS"\nExecStart=/opt/env/bin/vllm serve org/m \\\n  -tp ${N}\n',
    "settings": 'model: "org/m"\ntensor-parallel-size: RANKS\n',
    "runbook": "Start it:\n\n```sh\nvllm serve org/m -tp RANKS\n```\n",
}
SAVED = {
    "clean": str.encode,
    "crlf-bom": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-without-mark": lambda text: text.encode("utf-16-le"),
}


@pytest.fixture
def errors(envprobe, write):
    write("host.json", json.dumps(HOST))
    write("model/config.json", json.dumps(CONFIG))

    def errors(*launch):
        outcome = envprobe("check", "--json", "--offline", "--host", "host.json", "--model-dir", "model", *launch)
        (report,) = outcome.json["reports"]
        assert report["launch"]["model"] == "org/m"
        return outcome.status, [finding["rule"] for finding in report["findings"] if finding["severity"] == "error"]

    return errors


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("ranks", "status"), [("2", 0), ("3", 2), ("8", 2)])
def test_same_errors_as_the_typed_command(errors, folder, form, ranks, status):
    typed = errors("--", "vllm", "serve", "org/m", "-tp", ranks)
    assert typed[0] == status
    (folder / "launch.yaml").write_text(FORMS[form].replace("RANKS", ranks))
    assert errors("-f", "launch.yaml") == typed


@pytest.mark.parametrize("form", FORMS)
def test_however_it_was_saved(folder, form):
    """The launch that was meant is the same. What its reader makes of each saving is in test_real_*.py."""
    found = []
    for saved in SAVED.values():
        (folder / "launch.yaml").write_bytes(saved(FORMS[form].replace("RANKS", "2")))
        found.append([replace(launch, flaws=()) for launch in launches_in_file("launch.yaml", local=False)])
    assert found == [found[0]] * len(SAVED)


MANGLED = {
    "a curly quote": lambda text: text.replace("org/m", "\u201corg/m\u201d").encode(),
    "non-breaking": lambda text: text.replace(" ", "\u00a0").encode(),
}


@pytest.mark.parametrize("form", ["sbatch", "unit", "runbook"])
@pytest.mark.parametrize("cause", MANGLED)
def test_characters_from_a_web_page_are_named(envprobe, folder, write, form, cause):
    write("host.json", json.dumps(HOST))
    (folder / "launch").write_bytes(MANGLED[cause](FORMS[form].replace("RANKS", "2")))
    outcome = envprobe("check", "--json", "--offline", "--host=host.json", "--fail-on=warning", "-f", "launch")
    assert outcome.status != 0
    assert cause in outcome.out + outcome.err


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (FORMS["compose"].replace("  ", "\t").encode(), "launch:2: not valid YAML: found character '\\t'"),
        (FORMS["compose"].replace(" ", "\u00a0").encode(), "line 2 has a non-breaking"),
        (f"# caf\xe9\n{FORMS['compose']}".encode("cp1252"), "text that is not UTF-8"),
    ],
)
def test_yaml_that_its_own_reader_would_refuse(envprobe, folder, saved, cause):
    (folder / "launch").write_bytes(saved)
    outcome = envprobe("check", "-f", "launch")
    assert (outcome.status, cause in outcome.err) == (3, True), outcome.err


def test_a_script_may_hold_any_bytes(folder):
    (folder / "launch").write_bytes("# caf\xe9\nvllm serve /models/caf\xe9\n".encode("cp1252"))
    (launch,) = launches_in_file("launch", local=False)
    assert os.fsencode(launch.model) == b"/models/caf\xe9"


def test_a_file_with_no_launch(envprobe, write):
    write("notes.sh", "echo hello")
    outcome = envprobe("check", "-f", "notes.sh")
    assert (outcome.status, outcome.err.count("\n")) == (3, 1)
    assert "notes.sh: no launch found" in outcome.err
