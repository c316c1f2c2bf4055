"""What a launch asks for, in words that all engines share. matrix/engines/*.toml names the flag behind each."""

from typing import Any

from envprobe.arguments.values import guessed
from envprobe.facts.host import MOST_GPUS, Absent
from envprobe.facts.unknown import NotApplicable
from envprobe.rules.conditions import applicable
from envprobe.rules.context import Context, derived
from envprobe.subjects.command import flags
from envprobe.subjects.command import ranks as layouts

_DTYPES = {"half": "float16", "fp16": "float16", "bf16": "bfloat16", "float": "float32", "fp32": "float32"}


def flag_name(context: Context, setting: str) -> str:
    """The flag that holds a setting in this release, for making a Change. NotApplicable if there is none."""
    names = _flag_names(context, setting)
    if not names:
        raise NotApplicable
    return next((name for name in names if flags.declared(context, name)), names[0])


def _flag_names(context: Context, setting: str) -> list[str]:
    names = context.engine_data.get("settings", {}).get(setting, [])
    return [names] if isinstance(names, str) else list(names)


def _setting(context: Context, setting: str) -> Any:
    names = _flag_names(context, setting)
    if context.launch_or_none is None:
        raise NotApplicable
    given = [name for name in names if flags.given(context, name)]
    return flags.value(context, given[0] if given else flag_name(context, setting)) if names else False


def _text(context: Context, setting: str) -> str | Absent:
    found = _setting(context, setting)
    return found if isinstance(found, str) and found else False


@derived
def tp(context: Context) -> int:
    return layouts.sizes(context).tp


@derived
def pp(context: Context) -> int:
    return layouts.sizes(context).pp


@derived
def dp(context: Context) -> int:
    return layouts.sizes(context).dp


@derived
def ep(context: Context) -> int:
    """The ranks that share out the experts; 1 without expert parallelism."""
    return layouts.sizes(context).ep


@derived
def nodes(context: Context) -> int:
    return layouts.layout(context).nodes


@derived
def ranks(context: Context) -> int:
    """The GPUs needed on this node."""
    return layouts.layout(context).ranks


@derived
def places(context: Context) -> tuple[int, ...]:
    """Which of the visible GPUs the ranks take."""
    layout = layouts.layout(context)
    return layout.places or tuple(range(min(layout.ranks, MOST_GPUS)))


@derived
def dtype_flag(context: Context) -> str:
    name = (_text(context, "dtype") or "auto").lower().removeprefix("torch.")
    return _DTYPES.get(name, name)


@derived
def quantization_flag(context: Context) -> str | Absent:
    return _text(context, "quantization")


@derived
def kv_cache_dtype(context: Context) -> str:
    return _text(context, "kv_cache_dtype") or "auto"


@derived
def max_length_flag(context: Context) -> int | Absent:
    """False too where the engine is told to fit the length itself."""
    found = _setting(context, "max_length")
    return found if type(found) is int and found > 0 else False


@derived
def utilization_flag(context: Context) -> float | Absent:
    found = _setting(context, "utilization")
    return float(found) if type(found) in (int, float) else False


@derived
def trust_remote_code(context: Context) -> bool:
    return bool(_setting(context, "trust_remote_code"))


@derived
def eager(context: Context) -> bool:
    return bool(_setting(context, "eager"))


@derived
def attention_backend(context: Context) -> str | Absent:
    name = _text(context, "attention_backend")
    if context.engine != "vllm":
        return name
    name = name or flags.member(context, "--attention-config", "backend")
    if not name and (
        context.release_match is None or context.version_in(context.engine_data["backend_variable_versions"])
    ):
        name = context.variable("VLLM_ATTENTION_BACKEND")
    return name.upper() if isinstance(name, str) and name.lower() not in ("", "auto") else False


@derived
def overrides(context: Context) -> dict[str, Any]:
    """What the launch lays over the model's config."""
    found = _setting(context, "overrides")
    if isinstance(found, str):
        found = guessed(found)
    merged = dict(found) if isinstance(found, dict) else {}
    for key in context.engine_data.get("config_key_flags", ()):
        if flags.given(context, key) and (found := flags.value(context, key)):
            merged[key] = found
    return merged


@derived
def serves(context: Context) -> bool:
    """Whether this is an inference server with a KV cache of its own."""
    return context.launch.entry in context.engine_data.get("serving_entries", ())


@derived
def v1(context: Context) -> bool:
    """Whether vLLM's V1 engine would run."""
    if context.engine != "vllm":
        return False
    releases = context.engine_data["v1"]
    if context.version_in(releases["alone_in"]):
        return True
    forced = context.variable("VLLM_USE_V1")
    if forced is not False:
        return forced.strip() != "0" and context.version_in(releases["present_in"])
    return context.version_in(releases["default_in"]) and not v0_reason(context)


@derived
def v0_reason(context: Context) -> str | Absent:
    """What keeps this launch off V1, in the releases that test for it."""
    forced = context.variable("VLLM_USE_V1") not in (False, "0")
    objections = [each for each in context.engine_data["v1"]["objections"] if not (forced and each.get("opt_in"))]
    return next((str(each["feature"]) for each in applicable(context, objections)), False)
