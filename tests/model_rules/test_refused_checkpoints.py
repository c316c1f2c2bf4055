"""A checkpoint that its own library refuses, or that cannot hold its model, fails."""

import json
from pathlib import Path

import pytest

from tests.scenes import finding, rules, write_model


@pytest.fixture
def judged(envprobe):
    write_model()
    words = ["check", "--json", "--offline", "--assume", "packages.vllm=0.35.0", "--", "vllm", "serve", "./model"]
    return lambda: envprobe(*words).json["reports"][0]


def entry(begin, end, dtype="U8", shape=None):
    return {"dtype": dtype, "shape": shape or [end - begin], "data_offsets": [begin, end]}


def write_shard(header):
    text = json.dumps(header).encode()
    Path("model/model.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + bytes(8))


@pytest.mark.parametrize(
    ("header", "words"),
    [
        ({"a": entry(0, 2), "b": entry(4, 8)}, "b follows a gap"),
        ({"a": entry(0, 6), "b": entry(4, 8)}, "b overlaps"),
        ({"a": entry(0, 8, "F32", [3])}, "the shape of a"),
        ({"a": entry(0, 8, "U8", [-2, -4])}, "the shape of a"),
        ({"a": entry(0, 8, "float32")}, "unknown dtype float32"),
        ({"a": entry(0, 8), "__metadata__": {"step": 3}}, "__metadata__"),
    ],
)
def test_a_header_that_safetensors_refuses(judged, header, words):
    write_shard(header)
    assert words in finding(judged(), "shard-damaged")["detail"]


def test_a_header_that_it_accepts(judged):
    write_shard({"b": entry(4, 8, "F4", [2, 4]), "none": entry(4, 4), "a": entry(0, 4), "__metadata__": None})
    assert "shard-damaged" not in rules(judged())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_with_a_byte_order_mark(judged, encoding):
    config = Path("model/config.json")
    config.write_text(config.read_text(), encoding=encoding)
    found = finding(judged(), "json-corrupt")
    assert (found["severity"], "byte-order mark" in found["detail"]) == ("error", True)


def test_a_number_as_text(judged):
    write_model(hidden_size="4096")
    assert 'hidden_size is the text "4096"' in finding(judged(), "config-number-as-text")["detail"]


def test_a_few_kilobytes_are_not_the_model(judged):
    Path("model/pytorch_model.bin").write_bytes(b"PK" + bytes(5000))
    assert "weights-too-small" in rules(judged())
