"""Real checkpoints from the hub, and copies of one that are spoilt in one way each."""

import json
import math
import shutil
import subprocess
from pathlib import Path

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_DOWNLOAD = """
import sys, safetensors.torch, torch
from huggingface_hub import snapshot_download
snapshot_download(sys.argv[1], local_dir="smol", allow_patterns=["*.json", "*.txt", "model.safetensors"])
torch.save(safetensors.torch.load_file("smol/model.safetensors"), "pytorch_model.bin")
"""


def download(python, folder):
    """Into smol/, and its weights again as a pickle."""
    subprocess.run([python, "-c", _DOWNLOAD, SMOL], cwd=folder, check=True)
    shutil.move(folder / "pytorch_model.bin", copy_of_smol(folder / "pickled"))


def smol_shapes():
    with open("smol/model.safetensors", "rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
    return {name: entry["shape"] for name, entry in header.items() if name != "__metadata__"}


def copy_of_smol(name, shapes=None, **config):
    shutil.copytree(Path(name).with_name("smol"), name, ignore=shutil.ignore_patterns("*.safetensors", ".cache"))
    change(f"{name}/config.json", **config)
    if shapes:
        write_weights(f"{name}/model.safetensors", shapes)
    return name


def change(path, **settings):
    Path(path).write_text(json.dumps(json.loads(Path(path).read_text()) | settings))


def write_weights(path, shapes):
    """A header, and a hole where the weights would be."""
    header, end = {}, 0
    for name, shape in shapes.items():
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [end, end := end + 2 * math.prod(shape)]}
    text = json.dumps(header).encode()
    with open(path, "wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.truncate(8 + len(text) + end)


def write_adapter(name, rank):
    Path(name).mkdir()
    config = {"r": rank, "lora_alpha": 16, "target_modules": ["q_proj"], "peft_type": "LORA", "bias": "none"}
    Path(name, "adapter_config.json").write_text(json.dumps(config))
    stem = "base_model.model.model.layers.0.self_attn.q_proj"
    shapes = {f"{stem}.lora_A.weight": [rank, 576], f"{stem}.lora_B.weight": [576, rank]}
    write_weights(f"{name}/adapter_model.safetensors", shapes)


def qwen3(*, layers, hidden, heads, kv_heads, width, experts=0):
    """The config and the tensors' shapes of a Qwen3 model, dense or with experts."""
    config = {
        "architectures": ["Qwen3MoeForCausalLM" if experts else "Qwen3ForCausalLM"],
        "model_type": "qwen3_moe" if experts else "qwen3",
        "num_hidden_layers": layers,
        "hidden_size": hidden,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "head_dim": 128,
        "intermediate_size": width,
        "vocab_size": 151936,
        "max_position_embeddings": 40960,
        "tie_word_embeddings": False,
    }
    if experts:
        config |= {"num_experts": experts, "num_experts_per_tok": min(experts, 8), "moe_intermediate_size": width}
    shapes = {"model.embed_tokens": [151936, hidden], "lm_head": [151936, hidden], "model.norm": [hidden]}
    for layer in (f"model.layers.{index}" for index in range(layers)):
        shapes |= {f"{layer}.{name}_layernorm": [hidden] for name in ("input", "post_attention")}
        shapes |= {f"{layer}.self_attn.{name}_norm": [128] for name in "qk"}
        shapes |= {f"{layer}.self_attn.{name}_proj": [kv_heads * 128, hidden] for name in "kv"}
        shapes |= {
            f"{layer}.self_attn.q_proj": [heads * 128, hidden],
            f"{layer}.self_attn.o_proj": [hidden, heads * 128],
        }
        if experts:
            shapes[f"{layer}.mlp.gate"] = [experts, hidden]
        for block in [f"{layer}.mlp.experts.{index}" for index in range(experts)] or [f"{layer}.mlp"]:
            shapes |= {f"{block}.{name}_proj": [width, hidden] for name in ("gate", "up")}
            shapes[f"{block}.down_proj"] = [hidden, width]
    return config, {f"{name}.weight": shape for name, shape in shapes.items()}
