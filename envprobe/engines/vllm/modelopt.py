"""What a ModelOpt checkpoint uses that the release cannot load yet."""

from envprobe.matrix.store import table
from envprobe.rules.context import Context
from envprobe.rules.result import Result
from envprobe.structure.schemes import modelopt_settings
from envprobe.subjects.checkpoint import model


def too_new(context: Context) -> Result | None:
    since, described = (
        table("quantization")["modelopt_since"],
        modelopt_settings(model.quantization_config(context) or {}),
    )
    algorithm, layers = str(described.get("quant_algo")).upper(), described.get("quantized_layers")
    needs = {algorithm: since["whole"].get(algorithm)}
    if algorithm == "MIXED_PRECISION" and isinstance(layers, dict):
        used = {str(layer.get("quant_algo")).upper() for layer in layers.values() if isinstance(layer, dict)}
        needs |= {f"{name} layers in a mixed checkpoint": since["layer"].get(name) for name in sorted(used)}
        if "lm_head" in layers and not model.text_config(context).get("tie_word_embeddings"):
            needs["a quantized lm_head"] = since["output_layer"]
    lacking = [f"{what} (from {first})" for what, first in needs.items() if first and context.version_in(f"<{first}")]
    return Result(f"vLLM {context.version} cannot load {' or '.join(lacking)}.") if lacking else None
