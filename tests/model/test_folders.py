import json
import os

import pytest

from envprobe.facts.model import Tensor
from tests.model.checkpoints import (
    COMMIT,
    CONFIG,
    FIRST,
    INDEX,
    LFS_POINTER,
    SECOND,
    defects,
    read,
    safetensors,
    sharded,
    write,
    write_cache,
)

CONFIG_ONLY = {"config.json": json.dumps(CONFIG).encode()}


def from_folder(tmp_path, files):
    return read(f"vllm serve {write(tmp_path / 'm', files)}")


def test_a_whole_folder(tmp_path):
    model = from_folder(tmp_path, sharded())
    assert (model.origin, model.config, model.weight_bytes, model.defects) == ("folder", CONFIG, 3000, ())
    assert model.tensors == dict.fromkeys("abc", Tensor("BF16", (500,), 1000))
    assert (model.tensors_complete, model.files_complete) == (True, True)
    assert model.documents == {"tokenizer_config.json": {"eos_token": "</s>"}}


@pytest.mark.parametrize(
    ("name", "data", "kind"),
    [
        (SECOND, None, "missing-shard"),
        (SECOND, safetensors("c")[:-1], "truncated-shard"),
        (SECOND, safetensors("c")[:20], "truncated-shard"),
        (SECOND, b"", "truncated-shard"),
        (SECOND, safetensors("c") + b"more", "corrupt-shard"),
        (SECOND, (100 * 10**9).to_bytes(8, "little") + b"{}", "corrupt-shard"),
        (SECOND, b"<html>Forbidden</html>", "corrupt-shard"),
        (SECOND, bytes(2000), "corrupt-shard"),
        (SECOND, safetensors("c").replace(b"[500]", b'["5"]'), "corrupt-shard"),
        (SECOND, LFS_POINTER, "lfs-pointer"),
        ("tokenizer.json", LFS_POINTER, "lfs-pointer"),
        ("config.json", b'{"model_type": ', "corrupt-json"),
        ("config.json", b"[" * 100_000, "corrupt-json"),
        (INDEX, b"[]", "corrupt-json"),
    ],
    ids=range(14),
)
def test_a_damaged_file(tmp_path, name, data, kind):
    assert defects(from_folder(tmp_path, sharded() | {name: data})) == [(kind, name)]


def test_a_missing_shard_is_seen_without_an_index_and_through_a_dead_link(tmp_path):
    folder = write(tmp_path / "m", sharded() | {INDEX: None, FIRST: None})
    (folder / FIRST).symlink_to("nowhere")
    model = read("vllm serve m")
    assert (defects(model), model.weight_bytes, model.tensors_complete) == ([("missing-shard", FIRST)], None, False)


@pytest.mark.parametrize("name", ["config.json", SECOND])
def test_a_fifo_is_not_waited_for(tmp_path, name):
    os.mkfifo(write(tmp_path / "m", sharded() | {name: None}) / name)
    model = read("vllm serve m")
    assert (model.obstacle, model.tensors_complete) == (
        ("unreadable", True) if name == "config.json" else (None, False)
    )
    assert model.defects == ()


@pytest.mark.parametrize(
    ("files", "weight_bytes"),
    [
        (sharded() | {"consolidated.safetensors": safetensors("x"), "pytorch_model.bin": bytes(99)}, 3000),
        ({"model.safetensors": safetensors("a"), "consolidated.safetensors": safetensors("x")}, 1000),
        ({"model.safetensors": safetensors("a"), INDEX: sharded()[INDEX]}, 1000),
        ({"params.json": b"{}", "consolidated.safetensors": safetensors("x", "y")}, 2000),
        ({"pytorch_model.bin": bytes(700), "training_args.bin": bytes(50)}, 700),
        ({"m-q4.gguf": b"GGUF" + bytes(96), "m-q8.gguf": b"GGUF" + bytes(196)}, None),
    ],
    ids=range(6),
)
def test_one_set_of_weights_counts(tmp_path, files, weight_bytes):
    model = from_folder(tmp_path, files)
    assert (model.weight_bytes, model.defects) == (weight_bytes, ())


def test_a_gguf_file(tmp_path):
    write(tmp_path, {"m-q4.gguf": b"GGUF" + bytes(96), "m-q8.gguf": b"Not found"})
    model = read("vllm serve ./m-q4.gguf")
    assert (model.weight_bytes, model.defects, model.config, model.files_complete) == (100, (), None, False)
    assert defects(read("vllm serve ./m-q8.gguf")) == [("corrupt-shard", "m-q8.gguf")]


def test_an_adapter(tmp_path):
    model = from_folder(tmp_path, {"adapter_config.json": b'{"r": 8}', "adapter_model.safetensors": safetensors("a")})
    assert (model.config, model.documents, model.weight_bytes) == (None, {"adapter_config.json": {"r": 8}}, None)
    assert "adapter" in model.reason


def test_100_000_tensors(tmp_path):
    model = from_folder(tmp_path, {"model.safetensors": safetensors(*map(str, range(100_000)), each=2)})
    assert (len(model.tensors), model.weight_bytes) == (100_000, 200_000)


def test_paths_follow_the_directory_and_the_mounts(tmp_path):
    write(tmp_path / "store" / "m", sharded())
    assert read("cd store && vllm serve m").weight_bytes == 3000
    assert read(f"docker run -v {tmp_path}/store:/models vllm/vllm-openai --model /models/m").weight_bytes == 3000


@pytest.mark.parametrize(
    ("command", "local", "obstacle"),
    [
        ("vllm serve ./absent", True, "no-such-path"),
        ("vllm serve ./absent", False, "unreachable"),
        ("docker run vllm/vllm-openai --model /in/the/image", True, "unreachable"),
        ("vllm serve s3://bucket/model", True, "unreachable"),
        ("vllm serve org/name-GGUF:Q4_K_M", True, "unreachable"),
    ],
)
def test_a_path_is_missing_only_where_the_launch_would_look(command, local, obstacle):
    assert read(command, local=local, offline=True).obstacle == obstacle


def test_metadata_needs_no_weights(tmp_path):
    model = read("vllm serve org/name", model_dir=write(tmp_path / "m", sharded() | {FIRST: None, SECOND: None}))
    assert (model.name, model.origin, model.weight_bytes, model.defects) == ("org/name", "metadata", 6000, ())
    assert (model.tensors, model.tensors_complete, model.files_complete) == (dict.fromkeys("abc"), False, False)


def test_metadata_from_a_clone_without_its_large_files(tmp_path):
    model = read("vllm serve x", model_dir=write(tmp_path / "m", CONFIG_ONLY | {"model.safetensors": LFS_POINTER}))
    assert (model.weight_bytes, model.defects) == (5000, ())


def test_a_config_with_windows_line_ends(tmp_path):
    folder = write(tmp_path / "m", {"config.json": json.dumps(CONFIG, indent=1).replace("\n", "\r\n").encode()})
    assert read("vllm serve x", model_dir=folder).config == CONFIG


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (None, "--model-dir m: No such file"),
        ({}, "no config.json in it"),
        ({"config.json": b"{"}, "m/config.json: not valid JSON"),
        (CONFIG_ONLY | {INDEX: b"{"}, f"m/{INDEX}: not valid JSON"),
    ],
)
def test_an_unusable_model_dir(envprobe, tmp_path, files, message):
    if files is not None:
        write(tmp_path / "m", files)
    outcome = envprobe("check", "--host", "-", "--model-dir", "m", "--", "vllm", "serve", "x", stdin="vllm==0.10.1")
    assert outcome.status == 3
    assert message in outcome.err


@pytest.mark.parametrize(
    ("cache", "command"),
    [
        ("home/.cache/huggingface/hub", "vllm serve org/name"),
        ("hf/hub", "HF_HOME={} vllm serve org/name"),
        ("hf", "HF_HOME=/elsewhere HF_HUB_CACHE={} vllm serve org/name"),
        ("hf", "vllm serve org/name --download-dir {}"),
        ("hf/hub", "docker run -v {}:/root/.cache/huggingface vllm/vllm-openai --model org/name"),
        ("hf/hub", f"HF_HOME={{}} vllm serve org/name --revision {COMMIT}"),
    ],
)
def test_the_cache_is_where_the_launch_says(tmp_path, cache, command):
    write_cache(tmp_path / cache, sharded())
    model = read(command.format(tmp_path / "hf"), offline=True)
    assert (model.origin, model.weight_bytes, model.download_bytes) == ("cache", 3000, 0)


def test_what_the_cache_lacks_matters_only_to_an_offline_launch(tmp_path):
    write_cache(tmp_path / "home/.cache/huggingface/hub", sharded() | {SECOND: None}, "v1")
    online = read("vllm serve org/name --revision v1", offline=True)
    assert (online.config, online.defects) == (CONFIG, ())
    assert defects(read("HF_HUB_OFFLINE=1 vllm serve org/name --revision v1")) == [("missing-shard", SECOND)]
    assert read("vllm serve org/name", offline=True).obstacle == "unreachable"
    assert read("HF_HUB_OFFLINE=1 vllm serve org/name").obstacle == "not-cached"
    assert read("HF_HUB_OFFLINE=1 vllm serve org/name", offline=True, local=False).obstacle == "unreachable"
