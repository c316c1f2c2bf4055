"""A model's layers as its config gives them, before quantization."""

from typing import Any

from envprobe.facts.unknown import need
from envprobe.matrix.tables.models import configs_table, families_table
from envprobe.structure import attention, feed_forward, recurrent
from envprobe.structure.parts import Block, Description, Linear, Run, joined, round_up
from envprobe.structure.schedule import LayerPlan, plans
from envprobe.structure.shape import Shape, decoder_family
from envprobe.structure.towers import towers

_VOCABULARY_STEP = 64
_ATTENTION = {
    "grouped": attention.grouped_attention,
    "latent": attention.latent_attention,
    "compressed": attention.compressed_attention,
}
_OTHERS = {
    "dense": feed_forward.dense_mlp,
    "experts": feed_forward.expert_mlp,
    "gated-delta": recurrent.gated_delta,
    "delta": recurrent.delta_attention,
    "convolution": recurrent.short_convolution,
    "mamba": recurrent.mamba,
    "mamba2": recurrent.mamba2,
}


def structure(config: dict[str, Any], text_config: dict[str, Any], text_type: str, generates: bool) -> Description:
    shape = Shape(text_config, need(decoder_family(text_type), "model.layers"))
    hidden = shape.number("hidden_size")
    vocabulary = round_up(shape.number("vocab_size"), _VOCABULARY_STEP)
    layers: dict[LayerPlan, list[int]] = {}
    for index, plan in enumerate(planned := plans(shape)):
        layers.setdefault(plan, []).append(index)
    per_layer = len(planned) * shape.optional("hidden_size_per_layer_input")
    tied = config.get("tie_word_embeddings") or shape.get("tie_word_embeddings")
    stacks = shape.family.stacks + (families_table().nested_stacks if _is_composite(config) else ())
    return Description(
        runs=tuple(Run(_block(shape, plan), tuple(indices)) for plan, indices in layers.items()),
        depth=len(planned),
        hidden=hidden,
        vocabulary=vocabulary,
        embedding_values=vocabulary * (hidden + per_layer),
        head=Linear("lm_head", hidden, (vocabulary,), "column", "mlp") if generates else None,
        tied=bool(tied),
        whole_values=hidden * (1 + per_layer + shape.optional("positions")),
        towers=towers(config, hidden),
        stacks=tuple(stacks),
        traits=shape.family.traits,
    )


def _is_composite(config: dict[str, Any]) -> bool:
    return any(key in config for key in configs_table().multimodal_keys)


def _block(shape: Shape, plan: LayerPlan) -> Block:
    shape = shape.varied(dict(plan.fixed), dict(plan.overlay))
    attend = _ATTENTION[shape.family.attention]
    sublayers = [_OTHERS.get(kind, attend)(shape.for_kind(kind), kind) for kind in plan.kinds]
    vectors = shape.number("norms") + 2 * shape.optional("hidden_size_per_layer_input")
    return joined(*sublayers, Block(whole_values=vectors * shape.number("hidden_size")))
