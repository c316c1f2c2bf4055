"""Architectures, and variants of them, that an engine's release cannot build."""

from collections.abc import Iterator

from envprobe.matrix import releases
from envprobe.matrix.store import table
from envprobe.rules.context import Context
from envprobe.rules.result import Change, Result
from envprobe.subjects.checkpoint import checkpoint, model, support
from envprobe.support.versions import base_version, parse_version, satisfies


def unsupported(context: Context) -> Result | None:
    if support.native(context) or support.converted(context):
        return None
    backend = support.backend(context)
    if backend == "yes":
        return None
    name, package = model.architecture(context), context.engine_data["package"]
    detail = (
        f"{context.engine_data['title']} {context.version} has no {name}: "
        f"{support.availability(context, package, 'architectures', name)}."
    )
    home = (context.release.table("plugin_architectures") or {}).get(name)

    def changes() -> Iterator[Change]:
        if home:
            yield Change(f"Install the plugin that now holds {name}, from {home}")

    if plugin := support.plugin(context):
        return Result(f"{detail} It will start only if {plugin} registers it.", "warning", changes)
    if checkpoint.perhaps_mistral_format(context):
        return Result(
            f"{detail} It will start only if the model also comes in Mistral's own format.", "warning", changes
        )
    if support.own_type(context, str(model.config(context).get("model_type"))) and not _ported_later(context, name):
        return Result(f"{detail} It will start only if the engine's config class renames it.", "warning", changes)
    if backend:
        return Result(f"{detail} It will start only if the Transformers backend accepts its code.", "warning", changes)
    return Result(detail, changes=changes)


def _ported_later(context: Context, name: str) -> bool:
    """Whether a later vLLM adds a class of this name. Its config classes rename no model that needed one."""
    having = releases.history("vllm", "architectures", name) if context.engine == "vllm" else ()
    return bool(having) and context.version_in(f"<{having[0]}")


def variant_refused(context: Context) -> Result | None:
    name, config = support.native(context), model.config(context)
    first_releases = table("models")["variants"][context.engine].get(name)
    if first_releases is None or "version" not in config:
        return None
    variant = str(config["version"])
    first = first_releases.get(variant)
    if first is not None and context.version_in(f">={first}"):
        return None
    engine = f"{context.engine_data['title']} {context.version}"
    detail = f"The config says {name} version {variant}, which {engine} does not know"
    return Result(f"{detail}; {first} is the first that does.") if first else Result(f"{detail}.", "warning")


def import_missing(context: Context) -> Result | None:
    module = support.module(context)
    for entry in table("models")["imports"]:
        if module not in entry["modules"] or not context.version_in(entry["vllm"]):
            continue
        if installed := _released_transformers(context, entry["lacking"]):
            return Result(
                f"vLLM {context.version} needs {entry['name']} for {support.native(context)}, "
                f"and transformers {installed} has no such name."
            )
    return None


def setting_missing(context: Context) -> Result | None:
    for entry in table("models")["settings"]:
        if not context.version_in(entry["vllm"]) or model.type(context) not in entry["types"]:
            continue
        part = model.config(context).get(entry["part"]) if "part" in entry else model.config(context)
        if isinstance(part, dict) and entry["key"] in part and not entry.get("dropped"):
            continue
        installed = _released_transformers(context, entry["lacking"])
        if installed and support.native(context) and _read_by_transformers(context):
            return Result(
                f"vLLM {context.version} reads {entry['key']} from {entry.get('part', 'the config')}, "
                f"where transformers {installed} does not put it."
            )
    return None


def layer_types_refused(context: Context) -> Result | None:
    # transformers checks the file as it was saved, before vLLM applies any override.
    saved = context.config.get("text_config") or context.config
    kinds = saved.get("layer_types") if isinstance(saved, dict) else None
    if not isinstance(kinds, list):
        return None
    known, family, layers = table("models"), str(saved.get("model_type")), saved.get("num_hidden_layers")
    refusals = [
        (entry["transformers"], f"does not know the layer type {kind}")
        for kind, entry in known["layer_types_unknown"].items()
        if family in entry["types"] and kind in kinds and context.version_in(entry["vllm"])
    ]
    if isinstance(layers, int) and layers != len(kinds) and family in known["layer_types_counted"]:
        refusals.append((known["layer_types_counted"][family], f"finds {len(kinds)} layer types for {layers} layers"))
    for versions, reason in refusals:
        if (installed := _released_transformers(context, versions)) and _read_by_transformers(context):
            return Result(f"transformers {installed} {reason}.")
    return None


def _read_by_transformers(context: Context) -> bool:
    """A config class that the checkpoint brings, if trusted, wins over that of transformers."""
    brought = support.remote_class(context, "AutoConfig") and support.trusted(context)
    return not brought and support.config_class(context) == "transformers"


def _released_transformers(context: Context, versions: str) -> str | None:
    """The installed release, if it is in the range. A snapshot may be from either side of a change."""
    installed = context.package("transformers")
    released = installed and base_version(installed) and parse_version(installed) == base_version(installed)
    return installed if installed and released and satisfies(installed, versions) else None
