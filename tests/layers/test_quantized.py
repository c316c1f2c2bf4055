"""Which layers a checkpoint quantizes."""

import pytest

from envprobe.facts.model import Tensor
from envprobe.facts.unknown import Unknown
from envprobe.subjects.sharding.described import description
from tests.layers.sample import context_for, model_like

AWQ = {"quant_method": "awq", "bits": 4, "group_size": 128}
GPTQ = AWQ | {"quant_method": "gptq"}
FP8 = {"quant_method": "fp8", "weight_block_size": [128, 128]}
MODELOPT = {"quant_method": "modelopt", "quant_algo": "NVFP4"}
COMPRESSED = {
    "quant_method": "compressed-tensors",
    "config_groups": {"all": {"targets": ["Linear"], "weights": {"num_bits": 4, "group_size": 64}}},
}
DOWN, EVERY_LAYER = "mlp.down_proj", set(range(32))


def schemes(model, name=DOWN, flags=""):
    runs = description(context_for(model, flags)).runs
    return {
        i: linear.scheme for block, indices in runs for linear in block.linears if linear.name == name for i in indices
    }


def exempt(model, name=DOWN):
    return {index for index, scheme in schemes(model, name).items() if scheme is None}


@pytest.mark.parametrize(
    ("quantization", "expected"),
    [
        (AWQ | {"modules_to_not_convert": ["down_proj"]}, EVERY_LAYER),
        (AWQ | {"modules_to_not_convert": ["model.layers.1."]}, {1}),
        (AWQ | {"modules_to_not_convert": ["visual", "lm_head"]}, set()),
        (GPTQ | {"dynamic": {r"-:.*\.(3|4)\.mlp": {}}}, {3, 4}),
        (FP8 | {"ignored_layers": ["down_proj"]}, set()),
        (FP8 | {"modules_to_not_convert": ["model.language_model.layers.7.mlp.down_proj"]}, {7}),
        (COMPRESSED | {"ignore": ["re:.*down_proj$"]}, EVERY_LAYER),
        (COMPRESSED | {"ignore": [r"re:model\.layers\.2\..*"]}, {2}),
        (COMPRESSED | {"ignore": ["vision_model.layers.0.mlp.down_proj"]}, set()),
        (MODELOPT | {"ignore": ["model.layers.3*"]}, {3, 30, 31}),
        (MODELOPT | {"ignore": ["model.layers.3.mlp*", "mtp.layers.0*"]}, {3}),
        ({"quant_method": "mxfp4"}, EVERY_LAYER),
    ],
)
def test_each_method_matches_names_in_its_own_way(quantization, expected):
    assert exempt(model_like(quantization_config=quantization)) == expected


def test_awq_exempting_the_router_leaves_the_experts_quantized():
    model = model_like("experts-narrow", quantization_config=AWQ | {"modules_to_not_convert": ["gate"]})
    assert exempt(model, "mlp.experts") == set()


def test_gptq_dynamic_changes_a_layers_scheme():
    found = schemes(model_like(quantization_config=GPTQ | {"dynamic": {r"+:model\.layers\.5\..*": {"bits": 8}}}))
    assert (found[4].bits, found[5].bits) == (4, 8)


def test_mixed_precision_comes_from_the_document_beside_the_config():
    listed = {
        "model.layers.0.mlp.down_proj": {"quant_algo": "FP8"},
        "model.layers.1.mlp.down_proj": {"quant_algo": "NVFP4"},
    }
    document = {"quantization": {"quant_algo": "MIXED_PRECISION", "quantized_layers": listed}}
    found = schemes(model_like(fields={"documents": {"hf_quant_config.json": document}}))
    assert (found[0].kind, found[1].kind, found[2]) == ("fp8", "nvfp4", None)


def test_quantizing_on_the_fly():
    assert schemes(model_like(), flags="--quantization fp8")[0].kind == "fp8"


@pytest.mark.parametrize("header", [None, Tensor("BF16", (4096, 14336), 2 * 4096 * 14336)], ids=["index", "header"])
def test_tensors_show_a_layer_that_the_config_forgot_to_exempt(header):
    tensors = {f"model.layers.{index}.{DOWN}.qweight": None for index in range(1, 32)}
    tensors[f"model.layers.0.{DOWN}.weight"] = header
    assert exempt(model_like(fields={"tensors": tensors}, quantization_config=GPTQ)) == {0}


@pytest.mark.parametrize(
    ("tensors", "expected"), [({}, False), ({"visual.blocks.0.mlp.down_proj.qweight": None}, True)]
)
def test_a_tower_is_quantized_only_if_its_tensors_say_so(tensors, expected):
    model = model_like("vision-twelve-heads", {"tensors": tensors}, quantization_config=GPTQ)
    (tower,) = description(context_for(model)).towers
    assert (tower.layer.linears[-1].scheme is not None) == expected


def test_layers_that_a_long_list_treats_alike_stay_one_run():
    names = [f"model.layers.{layer}.mlp.experts.{expert}.down_proj" for layer in range(8) for expert in range(128)]
    model = model_like("experts-narrow", quantization_config=COMPRESSED | {"ignore": names})
    assert len(description(context_for(model)).runs) == 1
    assert exempt(model, "mlp.experts") == set(range(8))


@pytest.mark.parametrize(
    "quantization",
    [
        AWQ | {"bits": "four"},
        AWQ | {"group_size": None},
        FP8 | {"weight_block_size": [128]},
        MODELOPT | {"quant_algo": "UNHEARD_OF"},
        COMPRESSED | {"ignore": [7]},
        COMPRESSED | {"ignore": ["re:("]},
        COMPRESSED | {"ignore": ["re:(.*)*!"]},
        COMPRESSED | {"ignore": ["re:" + ".*" * 20 + "!"]},
    ],
)
def test_unreadable_quantization_is_unknown(quantization):
    with pytest.raises(Unknown):
        description(context_for(model_like(quantization_config=quantization)))
