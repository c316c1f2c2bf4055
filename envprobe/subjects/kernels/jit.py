"""What an engine compiles as it starts."""

from envprobe.facts.host import Absent
from envprobe.rules.context import Context, derived
from envprobe.subjects.checkpoint import model
from envprobe.subjects.command import flags, settings
from envprobe.subjects.devices import devices
from envprobe.subjects.kernels import attention
from envprobe.subjects.packages import wheels
from envprobe.subjects.sharding import layers
from envprobe.support.versions import satisfies


@derived
def triton(context: Context) -> bool:
    """Whether Triton is sure to run, and so to build its launcher with the C compiler."""
    if context.engine == "sglang":
        return True
    if settings.v1(context) and not settings.eager(context):
        return True
    # The split embedding goes through torch.compile even in eager mode.
    if settings.tp(context) > 1 and context.version_in(">=0.6.5"):
        return True
    # LoRA's kernels run while memory is measured.
    if context.version_in(">=0.5.4") and flags.value(context, "--enable-lora"):
        return True
    return bool(layers.moe(context) or layers.hybrid(context))


@derived
def second_runner(context: Context) -> bool:
    """Whether vLLM picks its second model runner, which prepares each batch in Triton kernels."""
    asked = context.variable("VLLM_USE_V2_MODEL_RUNNER")
    if asked or context.version_in("<0.22"):
        return asked == "1" and context.version_in(">=0.14")
    if context.version_in(">=0.29"):
        return True
    named = model.architecture(context) in wheels.lookup(context, "vllm_second_runner", context.version)
    if model.pooling(context) or layers.hybrid(context):
        return False
    if context.version_in("<0.24"):
        return named and not layers.quantization(context)
    return named or (context.version_in(">=0.25") and not layers.moe(context))


@derived
def flashinfer_compiles(context: Context) -> bool:
    """Whether FlashInfer would run nvcc as the server starts."""
    if not flashinfer_version(context):
        return False
    return flashinfer_sampler(context) or flashinfer_attention(context) or flashinfer_gated_delta(context)


@derived
def flashinfer_sampler(context: Context) -> bool:
    """Whether vLLM samples with FlashInfer, which it first does while it measures memory."""
    if context.engine != "vllm" or context.version_in("<0.9") or not settings.v1(context):
        return False
    asked = context.variable("VLLM_USE_FLASHINFER_SAMPLER")
    if asked == "0" or (not asked and context.version_in(">=0.11.1,<0.21")):
        return False
    floor = ">=8" if context.version_in(">=0.24") else ">=7.5"
    return satisfies(devices.capability(context), floor) and bool(wheels.present(context, "flashinfer-python"))


@derived
def flashinfer_attention(context: Context) -> bool:
    return str(attention.backend(context)).lower() == "flashinfer"


@derived
def flashinfer_gated_delta(context: Context) -> bool:
    """Whether vLLM prefills Gated DeltaNet layers with FlashInfer's Hopper kernel, which is CUDA C++ until 0.6.14."""
    if context.engine != "vllm" or context.version_in("<0.17"):
        return False
    if not satisfies(devices.capability(context), "==9.0") or flags.value(context, "--gdn-prefill-backend") == "triton":
        return False
    version = flashinfer_version(context)
    if version is False or satisfies(version, ">=0.6.14"):
        return False
    return "linear_key_head_dim" in model.text_config(context)


@derived
def flashinfer_version(context: Context) -> str | Absent:
    """False where its kernels come compiled. A report that lists FlashInfer would list its cache package too."""
    if context.host.package("flashinfer-jit-cache"):
        return False
    version = wheels.present(context, "flashinfer-python")
    return version if version and "+" not in version else False


@derived
def deep_gemm(context: Context) -> bool:
    """Whether DeepGEMM would run, in a release that brings it and does not first look for a compiler."""
    if context.engine == "vllm":
        enabled = context.version_in(">=0.20,<0.34") and context.variable("VLLM_USE_DEEP_GEMM") != "0"
    else:
        switches = [context.variable(f"{prefix}_ENABLE_JIT_DEEPGEMM") for prefix in ("SGL", "SGLANG")]
        enabled = context.version_in(">=0.4.6") and not {"0", "false", "False"}.intersection(switches)
    if not (enabled and satisfies(devices.capability(context), "==9.0 || ==10.*")):
        return False
    config = model.quantization(context) == "fp8" and model.quantization_config(context)
    return bool(config and config.get("weight_block_size"))
