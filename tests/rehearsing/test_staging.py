"""The files that an offline engine finds."""

import io
import json
import os
import zipfile
from pathlib import Path

import pytest

from envprobe.model.staging import files
from tests.model.checkpoints import COMMIT, FIRST, SECOND, safetensors, sharded, write, write_cache
from tests.model.test_hub import hub  # noqa: F401
from tests.rehearsing.scripted import reason, refused, rehearse
from tests.scenes import write_model

SERVE = "vllm serve org/name"
MIB = 2**20
SMALL = {"tokenizer.json": b"{}", "chat_template.jinja": b"{{ messages }}", "1_Pooling/config.json": b"{}"}


@pytest.fixture
def server(hub):  # noqa: F811
    hub.files |= SMALL
    return hub


def from_hub(command=SERVE, *options):
    return rehearse(command, *options, model=())


def listing(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def test_small_files_come_whole_and_shards_as_headers_at_their_real_size(engine, server, tmp_path):
    server.files[FIRST] = safetensors("a", "b", each=20 * MIB).rstrip(b"\0") + b"\1" * 40 * MIB
    wanted = set(server.files)
    server.files |= {"README.md": b"#", "modeling.py": b"", "onnx/model.json": b"{}", "pytorch_model.bin": b"x"}
    from_hub()
    snapshot = engine.snapshot()
    assert (snapshot.name, listing(snapshot)) == (COMMIT, wanted)
    assert all((snapshot / name).read_bytes() == data for name, data in SMALL.items())
    header = server.files[FIRST].rstrip(b"\1")
    assert (snapshot / FIRST).read_bytes() == header + bytes(40 * MIB)
    assert (snapshot / FIRST).stat().st_blocks * 512 < MIB
    assert all(headers["Range"] == "bytes=0-65535" for path, headers in server.requests if path.endswith(FIRST))
    assert (snapshot.parent.parent / ".no_exist" / COMMIT / "generation_config.json").exists()
    assert not (tmp_path / "home/.cache/huggingface").exists()


def test_a_mirror_that_lists_no_sizes(engine, server):
    body = json.dumps({"sha": COMMIT, "siblings": [{"rfilename": name} for name in server.files]}).encode()
    server.answer = lambda request: request.reply(200, body) if "/api/" in request.path else server.serve(request)
    from_hub()
    assert {name: (engine.snapshot() / name).read_bytes() for name in server.files} == server.files


def test_what_the_users_cache_has_is_linked_and_left_alone(engine, server, tmp_path):
    cached = write_cache(tmp_path / "home/.cache/huggingface/hub", sharded() | {SECOND: None})
    before = listing(tmp_path / "home/.cache/huggingface")
    from_hub()
    snapshot = engine.snapshot()
    assert (os.readlink(snapshot / FIRST), (snapshot / SECOND).is_symlink()) == (str(cached / FIRST), False)
    assert (listing(snapshot), listing(tmp_path / "home/.cache/huggingface")) == (set(server.files), before)


def test_a_model_that_is_wholly_cached_needs_no_network(engine, server, tmp_path):
    write_cache(tmp_path / "home/.cache/huggingface/hub", sharded() | {"tokenizer.json": b"{}"})
    from_hub()
    assert (server.requests, (engine.snapshot() / SECOND).is_symlink()) == ([], True)


def test_a_container_gets_copies(engine, server, tmp_path):
    write_cache(tmp_path / "home/.cache/huggingface/hub", sharded() | {"tokenizer.json": b"{}"})
    from_hub("docker run --gpus all vllm/vllm-openai:v0.35.0 --model org/name")
    assert not any(path.is_symlink() for path in engine.snapshot().iterdir())
    assert (engine.snapshot() / SECOND).read_bytes() == server.files[SECOND]


def test_offline_fetches_nothing(engine, server):
    assert "offline" in reason(from_hub(SERVE, "--offline"))
    assert (server.requests, engine.runs) == ([], [])


def test_code_is_fetched_only_with_consent(engine, server):
    server.files["modeling.py"] = b"print()"
    assert "--allow-model-code" in reason(from_hub(f"{SERVE} --trust-remote-code"))
    assert not any(path.endswith(".py") for path, _ in server.requests)
    from_hub(f"{SERVE} --trust-remote-code", "--allow-model-code")
    assert (engine.snapshot() / "modeling.py").read_bytes() == b"print()"


@pytest.mark.parametrize(
    ("flags", "has_weights"),
    [
        ("--tokenizer org/name", False),
        ("""--speculative-config '{"model": "org/name", "num_speculative_tokens": 3}'""", True),
        ("--enable-lora --lora-modules a=org/name", True),
        ("""--enable-lora --lora-modules '{"name": "a", "path": "org/name"}'""", True),
    ],
)
def test_tokenizers_drafters_and_adapters_are_staged_too(engine, server, flags, has_weights):
    from_hub(f"vllm serve ./model {flags}")
    assert ("tokenizer.json" in listing(engine.snapshot()), FIRST in listing(engine.snapshot())) == (True, has_weights)


def test_a_revision_and_a_download_folder(engine, server):
    from_hub(f"{SERVE} --revision refs/pr/1 --download-dir /data")
    assert engine.snapshot(revision="refs/pr/1").name == COMMIT
    assert engine.run.arguments[-2:] == ("--download-dir", engine.run.env["HF_HUB_CACHE"])


def test_a_bin_file_keeps_all_but_its_tensors(engine, server):
    records = {"m/data.pkl": b"pickle", "m/data/0": b"\1" * 9 * MIB, "m/data/1": b"\1" * 9 * MIB, "m/version": b"3\n"}
    with zipfile.ZipFile(whole := io.BytesIO(), "w") as archive:
        for name, data in records.items():
            archive.writestr(name, data)
    server.files = SMALL | {"config.json": b"{}", "pytorch_model.bin": whole.getvalue()}
    from_hub()
    copy = engine.snapshot() / "pytorch_model.bin"
    assert (copy.stat().st_size, copy.stat().st_blocks * 512 < MIB) == (len(whole.getvalue()), True)
    with zipfile.ZipFile(copy) as archive:
        assert (archive.read("m/data.pkl"), archive.read("m/version")) == (b"pickle", b"3\n")
        assert archive.open("m/data/1").read(4) == bytes(4)


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({FIRST: b"<html>a proxy's page</html>"}, f"{FIRST}: it is not a safetensors file"),
        ({FIRST: None, SECOND: None, "pytorch_model.bin": b"\x80" * 2 * MIB}, "not in the zip format"),
        ({FIRST: None, SECOND: None, "model.gguf": b"GGUF"}, "download it"),
        ({"tokenizer.json": b" " * 3 * MIB}, "over the limit"),
    ],
)
def test_a_file_that_cannot_be_had_is_no_refusal(engine, server, monkeypatch, changes, said):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 2 * MIB)
    server.files = {name: data for name, data in (server.files | changes).items() if data is not None}
    assert said in reason(from_hub())
    assert engine.runs == []


def test_a_gated_model_says_how_to_get_it(engine, server):
    server.answer_files(lambda request: request.reply(401, X_Error_Code="GatedRepo"))
    assert "set HF_TOKEN" in reason(from_hub())


def test_a_listed_name_cannot_lead_out_of_the_cache(engine, server, tmp_path):
    server.files |= {f"{tmp_path}/outside.json": b"{}", "a/..": b"{}", "/b.json": b"{}"}
    from_hub()
    assert listing(engine.snapshot()) == {*sharded(), *SMALL}
    assert not (tmp_path / "outside.json").exists()


def test_a_config_alone_gets_stand_ins_under_the_models_name(engine):
    rehearse(SERVE)
    run = engine.run
    assert (run.stand_ins, engine.kept(run.stand_in_folder)) == ({"weights", "tokenizer"}, engine.snapshot())
    config = engine.snapshot() / "config.json"
    assert (config.is_symlink(), config.read_text()) == (False, Path("model/config.json").read_text())


def test_a_path_of_another_host_is_replaced(engine):
    write_model(vision_config={"hidden_size": 64})
    rehearse("""vllm serve /data/Chat-8B --speculative-config '{"model": "/data/Chat-8B"}'""")
    run = engine.run
    assert (run.stand_ins, Path(run.stand_in_folder).name) == ({"weights", "tokenizer", "processor"}, "Chat-8B")
    assert (run.arguments[0], json.loads(run.arguments[2])["model"]) == (run.stand_in_folder, run.stand_in_folder)
    assert "--model-dir" in reason(from_hub("vllm serve /data/Chat-8B"))


def test_shards_cut_off_after_their_headers_are_made_whole(engine):
    whole = {name: data for name, data in sharded().items() if name != "config.json"}
    write(Path("model"), {name: data.rstrip(b"\0") for name, data in whole.items()} | {"tokenizer.json": b"{}"})
    rehearse(SERVE)
    assert (engine.run.stand_ins, (engine.snapshot() / FIRST).read_bytes()) == (set(), whole[FIRST])
    Path("model", SECOND).unlink()
    rehearse(SERVE)
    assert (engine.runs[-1].stand_ins, FIRST in listing(engine.snapshot())) == ({"weights"}, False)


def test_without_the_models_code_a_refusal_is_not_trusted(engine):
    write_model(auto_map={"AutoConfig": "configuration.Config"})
    engine.answer = lambda run: refused("config", "ValueError: no such model type")
    assert "not in --model-dir" in reason(rehearse(f"{SERVE} --trust-remote-code", "--allow-model-code"))
    assert "auto_map" not in (engine.snapshot() / "config.json").read_text()
    assert "auto_map" in Path("model/config.json").read_text()
