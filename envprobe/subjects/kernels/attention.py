"""The attention backend that a launch would get, and what that backend refuses."""

from typing import Any

from envprobe.facts.host import Absent
from envprobe.facts.unknown import NotApplicable, Unknown
from envprobe.matrix.store import table
from envprobe.rules.context import Context, derived
from envprobe.subjects.checkpoint import model
from envprobe.subjects.command import flags, settings
from envprobe.subjects.devices import devices
from envprobe.subjects.packages import wheels
from envprobe.subjects.sharding import layers
from envprobe.support.versions import satisfies


@derived
def has(context: Context, feature: str) -> bool:
    """Whether the launch has a feature that matrix/attention.toml names."""
    match feature:
        case "fp8-cache":
            return _fp8_cache(context)
        case "float32":
            return model.dtype(context) == "float32"
        case "sinks":
            return model.type(context) in table("attention")["sink_model_types"]
        case "gated-delta":
            return model.type(context) in table("attention")["gated_delta_model_types"]
        case "mla":
            disabled = context.engine == "vllm" and (
                context.version_in("<0.7.1") or context.variable("VLLM_MLA_DISABLE") == "1"
            )
            return not disabled and bool(layers.mla(context))
        case "sparse":
            return bool(model.text_config(context).get("index_topk")) and has(context, "mla")
        case "wide-heads":
            return widest_head(context) > 256 and not has(context, "mla")
        case "image-prefix":
            return _image_prefix(context)
    return True


@derived
def head_size(context: Context) -> int:
    config = model.text_config(context)
    size, width, heads = (config.get(key) for key in ("head_dim", "hidden_size", "num_attention_heads"))
    if isinstance(size, int):
        return size
    if isinstance(width, int) and isinstance(heads, int) and heads > 0:
        return width // heads
    raise Unknown("model.config.head_dim")


@derived
def widest_head(context: Context) -> int:
    """Gemma 4's global layers have wider heads than its others."""
    wide = model.text_config(context).get("global_head_dim")
    return max(head_size(context), wide if isinstance(wide, int) else 0)


@derived
def rotary(context: Context) -> bool:
    """Whether the config shows rotary position embeddings. Latent attention and some hybrids have them in name only."""
    named = {"rope_theta", "rope_parameters"}.intersection(model.text_config(context))
    return bool(named) and (has(context, "gated-delta") or not (layers.hybrid(context) or layers.mla(context)))


@derived
def head_sizes(context: Context, name: str) -> tuple[int, ...]:
    """Those that a vLLM backend takes. Empty where it has no short list."""
    return tuple(wheels.by_range(table("attention")["vllm"]["head_sizes"].get(name, {}), context.version) or ())


@derived
def vision_on_flash_attention_2(context: Context) -> bool:
    """Whether vLLM, left to itself, gives the vision tower to its own FlashAttention 2."""
    releases = table("attention")["vllm"]["vision_flash_attention_2"].get(model.type(context))
    if not releases or not context.version_in(releases) or has(context, "float32"):
        return False
    if context.version_in(">=0.12"):
        return _on(context, ">=8")
    return _on(context, ">=8,<10") and _vision_head_size(context) in head_sizes(context, "FLASH_ATTN")


@derived
def backend(context: Context) -> str | Absent:
    """False where SGLang chooses one by itself that has no known limit."""
    if not settings.serves(context):
        raise NotApplicable
    asked = settings.attention_backend(context)
    if context.engine == "sglang":
        return asked or _sglang_default(context)
    asked = asked and asked.removesuffix("_VLLM_V1")
    # Before 0.11.1 a request for an ordinary backend has no effect on an MLA model.
    if asked and "MLA" not in asked and context.version_in("<0.11.1") and has(context, "mla"):
        asked = False
    if asked and (asked != "FLASH_ATTN" or settings.v1(context)):
        return asked
    return _vllm_default(context)


@derived
def refusal(context: Context, feature: str) -> str | Absent:
    """The GPUs on which the backend would accept this feature, in words. False if it accepts it here."""
    return has(context, feature) and refusal_by(context, backend(context), feature)


@derived
def refusal_by(context: Context, name: str | Absent, feature: str) -> str | Absent:
    """The same for a backend that is named."""
    limit = _broken_limit(context, name, feature)
    if not limit:
        return False
    return f"compute capability {limit['capability']}" if "capability" in limit else "no GPU"


def _vision_head_size(context: Context) -> int:
    tower = model.config(context).get("vision_config")
    if isinstance(tower, dict):
        width = tower.get("embed_dim") or tower.get("hidden_size")
        heads = tower.get("num_heads") or tower.get("num_attention_heads")
        if isinstance(width, int) and isinstance(heads, int) and heads > 0:
            return width // heads
    raise Unknown("model.config.vision_config")


def _fp8_cache(context: Context) -> bool:
    asked = settings.kv_cache_dtype(context)
    try:
        return layers.checkpoint_wants_fp8_cache(context) if asked == "auto" else asked.startswith("fp8")
    except Unknown:
        # Few checkpoints ask for one, and doubt here would leave every rule about backends unchecked.
        return False


def _image_prefix(context: Context) -> bool:
    """Whether vLLM lets the tokens of an image attend to each other in both directions."""
    if context.engine != "vllm" or context.version_in("<0.13"):
        return False
    if "is_mm_prefix_lm" in model.config(context):
        raise NotApplicable  # Only some releases let the config decide.
    releases = table("attention")["vllm"]["image_prefix_model_types"].get(model.type(context))
    if model.text_config(context).get("use_bidirectional_attention") == "vision":
        releases = ">=0.20"
    if not releases or not context.version_in(releases):
        return False
    limited = flags.value(context, "--language-model-only") or flags.given(context, "--limit-mm-per-prompt")
    return not (limited and context.version_in(">=0.27"))


def _broken_limit(context: Context, name: str | Absent, feature: str) -> dict[str, Any] | Absent:
    for limit in table("attention")[str(context.engine)]["limits"]:
        applies = limit["backend"] == name and limit.get("feature", "") == feature
        if applies and context.version_in(limit["versions"]) and not _on(context, limit.get("capability", "<0")):
            return dict(limit)
    return False


def _on(context: Context, capabilities: str) -> bool:
    return satisfies(devices.capability(context), capabilities)


def _accepts(context: Context, name: str) -> bool:
    sizes = head_sizes(context, name)
    features = ("", "fp8-cache", "sinks", "float32", "image-prefix")
    if any(has(context, feature) and _broken_limit(context, name, feature) for feature in features):
        return False
    return not sizes or head_size(context) in sizes


def _vllm_default(context: Context) -> str:
    if has(context, "mla"):
        if has(context, "sparse"):
            return "SPARSE_MLA"
        if _on(context, "==9.*") and context.version_in(">=0.8"):
            return "FLASHMLA"
        return "CUTLASS_MLA" if _on(context, "==10.*") and context.version_in(">=0.10.1") else "TRITON_MLA"
    if not settings.v1(context):
        plain = not has(context, "float32") and (not has(context, "fp8-cache") or context.version_in(">=0.8.2"))
        return "FLASH_ATTN" if plain and _on(context, ">=8") and _accepts(context, "FLASH_ATTN") else "XFORMERS"
    if context.version_in("<0.9.2"):
        return "FLASH_ATTN"
    candidates = ["FLASHINFER", "FLASH_ATTN"] if _on(context, "==10.*") else ["FLASH_ATTN"]
    if context.version_in(">=0.11.1"):
        # Gemma 4's layers differ in head size, and vLLM then picks Triton for them all.
        if model.text_config(context).get("global_head_dim") and _on(context, "<9"):
            return "TRITON_ATTN"
        candidates.append("FLASHINFER")
    beyond_flex = _on(context, ">=8") and (has(context, "sinks") or has(context, "fp8-cache"))
    triton = context.version_in(">=0.11.1") or beyond_flex
    return next((name for name in candidates if _accepts(context, name)), "TRITON_ATTN" if triton else "FLEX_ATTENTION")


def _sglang_default(context: Context) -> str | Absent:
    special = has(context, "mla") or has(context, "sinks")
    return "flashinfer" if _on(context, "<9 || ==12.*") and not special else False
