"""A tiny sound launch. What the engine refuses of it too, in the same environment, says nothing about the user's."""

import json
import math
import os
import tempfile

from envprobe.rehearsal.events import Ranks
from envprobe.rehearsal.run import Run
from envprobe.rehearsal.tables import Script

_HEAD = 64
_VOCABULARY = 4096


def control_run(run: Run, script: Script, ranks: Ranks, scratch: str) -> Run:
    """Split over as many ranks as the launch was, if the cards are there, since that is another pretence."""
    cards = run.machine.cards
    if ranks.tensor_parallel * ranks.pipeline_parallel > len(cards) or _VOCABULARY % ranks.tensor_parallel:
        ranks = Ranks(1, 1)
    folder = tempfile.mkdtemp(dir=scratch)
    _write_model(folder, heads=2 * ranks.tensor_parallel, layers=2 * ranks.pipeline_parallel)
    free_share = min(1 - card.used_bytes / card.memory_bytes for card in cards)
    values = {
        "model": folder,
        "share": f"{free_share / 2:.4f}",
        "tensor_parallel": ranks.tensor_parallel,
        "pipeline_parallel": ranks.pipeline_parallel,
    }
    return run._replace(
        entry=next(iter(script.entries)),
        arguments=tuple(word.format(**values) for word in script.control),
        stand_ins=frozenset(["tokenizer"]),
        stand_in_folder=folder,
    )


def _write_model(folder: str, heads: int, layers: int) -> None:
    hidden = heads * _HEAD
    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "hidden_size": hidden,
        "intermediate_size": hidden,
        "num_attention_heads": heads,
        "num_key_value_heads": heads,
        "num_hidden_layers": layers,
        "vocab_size": _VOCABULARY,
        "max_position_embeddings": 2048,
        "torch_dtype": "float16",
    }
    shapes = {"model.embed_tokens": [_VOCABULARY, hidden], "lm_head": [_VOCABULARY, hidden], "model.norm": [hidden]}
    for layer in (f"model.layers.{index}" for index in range(layers)):
        shapes |= {f"{layer}.{name}_layernorm": [hidden] for name in ("input", "post_attention")}
        shapes |= {f"{layer}.self_attn.{name}_proj": [hidden, hidden] for name in "qkvo"}
        shapes |= {f"{layer}.mlp.{name}_proj": [hidden, hidden] for name in ("gate", "up", "down")}
    header, end = {}, 0
    for name, shape in shapes.items():
        start, end = end, end + 2 * math.prod(shape)
        header[f"{name}.weight"] = {"dtype": "F16", "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    with open(os.path.join(folder, "config.json"), "w") as file:
        json.dump(config, file)
    with open(os.path.join(folder, "model.safetensors"), "wb") as weights:
        weights.write(len(text).to_bytes(8, "little") + text)
        weights.truncate(8 + len(text) + end)
