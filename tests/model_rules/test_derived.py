"""The dtype and length that each engine's release would settle on."""

import pytest

from envprobe.facts.unknown import Unknown
from envprobe.judge.evaluation import Evaluation
from envprobe.matrix.rule_file import Example
from envprobe.subjects.checkpoint import model
from envprobe.workflow.knowledge import load_matrix
from tests.rules.examples import build

SGLANG = "python -m sglang.launch_server --model-path example/model"
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 8192}


def context(vllm=None, command="vllm serve example/model", gpu=None, like=None, **config):
    assume = {"packages.vllm": vllm} if vllm else {}
    example = Example(fires=False, command=command, gpu=gpu, assume=assume, like=like, config=config)
    return Evaluation(*build(example), load_matrix()).neighbours[0]


@pytest.mark.parametrize(
    ("scene", "expected"),
    [
        ({}, "bfloat16"),
        ({"command": "vllm serve example/model --dtype half"}, "float16"),
        ({"torch_dtype": "float32"}, "bfloat16"),
        ({"torch_dtype": "float32", "vllm": "0.8.5"}, "float16"),
        ({"torch_dtype": "float32", "command": "vllm serve example/model --runner pooling"}, "float16"),
        ({"torch_dtype": "float32", "model_type": "gemma2", "vllm": "0.7.3"}, "bfloat16"),
        ({"torch_dtype": "float16", "model_type": "gemma2"}, "bfloat16"),
        ({"gpu": "Tesla T4", "vllm": "0.8.5"}, "bfloat16"),
        ({"gpu": "Tesla T4", "vllm": "0.9.0"}, "float16"),
        ({"gpu": "Tesla T4", "model_type": "gemma3"}, "float32"),
        ({"command": SGLANG, "torch_dtype": "float32"}, "float16"),
        ({"command": SGLANG, "torch_dtype": "float32", "model_type": "gemma2"}, "bfloat16"),
        ({"command": SGLANG, "gpu": "Tesla T4"}, "float16"),
    ],
)
def test_dtype(scene, expected):
    assert model.dtype(context(**scene)) == expected


@pytest.mark.parametrize(
    ("scene", "expected"),
    [
        ({}, 8192),
        ({"seq_length": 4096}, 4096),
        ({"model_max_length": 131072}, 131072),
        ({"rope_scaling": {"type": "linear", "factor": 2}}, 16384),
        ({"rope_scaling": {"rope_type": "llama3", "factor": 8}}, 8192),
        ({"rope_scaling": YARN, "vllm": "0.29.0"}, 32768),
        ({"rope_scaling": YARN, "vllm": "0.30.0"}, 8192),
        ({"rope_parameters": {"full_attention": {"rope_type": "linear", "factor": 2}, "sliding_attention": {}}}, 16384),
        ({"model_type": "gemma3", "text_config": {"rope_scaling": {"rope_type": "linear", "factor": 8}}}, 131072),
        ({"model_type": "gemma2", "sliding_window": 4096, "vllm": "0.6.3"}, 4096),
        ({"command": "vllm serve example/model --disable-sliding-window", "sliding_window": 1024}, 1024),
        ({"command": """vllm serve example/model --hf-overrides '{"max_position_embeddings": 99}'"""}, 99),
        ({"command": SGLANG, "rope_scaling": YARN}, 8192),
        ({"command": SGLANG, "rope_scaling": {"type": "dynamic", "factor": 2}}, 16384),
    ],
)
def test_max_length(scene, expected):
    assert model.max_length(context(**scene)) == expected


def test_a_longrope_model_starts_at_its_original_length():
    config = {"rope_scaling": {"type": "longrope"}, "original_max_position_embeddings": 4096}
    assert model.context_length(context("0.11.0", **config)) == 8192
    assert model.context_length(context("0.11.1", **config)) == 4096
    assert model.context_length(context(command="vllm serve example/model --max-model-len 6000", **config)) == 6000


def test_a_nested_config_gets_its_class_defaults_and_a_whole_one_does_not():
    nested = model.text_config(context(like="empty", model_type="llava", text_config={"vocab_size": 32064}))
    assert (nested["hidden_size"], nested["num_attention_heads"], nested["vocab_size"]) == (4096, 32, 32064)
    assert "hidden_size" not in model.text_config(context(like="empty", model_type="llama"))


def test_older_key_names_are_read_as_the_standard_ones():
    text = model.text_config(context(like="empty", model_type="gpt2", n_embd=768, n_layer=12))
    assert (text["hidden_size"], text["num_hidden_layers"]) == (768, 12)


@pytest.mark.parametrize(
    ("fact", "config"),
    [
        (model.max_length, {"max_position_embeddings": "8k"}),
        (model.max_length, {"max_position_embeddings": [8192]}),
        (model.max_length, {"rope_scaling": "yarn"}),
        (model.max_length, {"rope_scaling": {"type": "linear", "factor": "2"}}),
        (model.dtype, {"torch_dtype": 16}),
        (model.architecture, {"architectures": "LlamaForCausalLM"}),
        (model.type, {"model_type": ["llama"]}),
        (model.quantization, {"quantization_config": "awq"}),
        (model.quantization, {"quantization_config": {"bits": 4}}),
    ],
)
def test_an_odd_value_is_unknown(fact, config):
    with pytest.raises(Unknown):
        fact(context(**config))
