"""The architectures that vLLM registers, and what their classes declare."""

import ast
import re
from typing import Any

from envprobe.matrix.mining.evaluation import ancestry, attribute, class_statement, imported, lookup
from envprobe.matrix.mining.source import Incomplete, Module, Source, Table
from envprobe.matrix.mining.values import UNKNOWN, Definition, is_class, name_of, names_in

_MODELS = "model_executor.models"
# An ability, the interface that grants it, and the class attribute that can grant or withdraw it.
_ABILITIES = (
    ("pipeline_parallel", "SupportsPP", "supports_pp"),
    ("lora", "SupportsLoRA", "supports_lora"),
    ("multimodal", "SupportsMultiModal", "supports_multimodal"),
    ("v0_only", "SupportsV0Only", "supports_v0_only"),
    ("hybrid", "IsHybrid", "is_hybrid"),
    ("attention_free", "IsAttentionFree", "is_attention_free"),
    ("transcription", "SupportsTranscription", "supports_transcription"),
    ("eagle3", "SupportsEagle3", "supports_eagle3"),
)
_BITSANDBYTES_MAPPINGS = ("bitsandbytes_stacked_params_mapping", "packed_modules_mapping")


def _registry(source: Source) -> Module | None:
    return source.module(f"{_MODELS}.registry") or source.module(_MODELS)


def architectures(source: Source) -> Table:
    registry = _registry(source)
    models = lookup(registry, "_VLLM_MODELS")
    models = lookup(registry, "_MODELS") if models is UNKNOWN else models
    groups = {
        group.lower(): members
        for group in re.findall(r"^ +\*\*_(\w+)_MODELS,?$", registry.text if registry else "", re.MULTILINE)
        if isinstance(members := lookup(registry, f"_{group}_MODELS"), dict)
    }
    table: Table = {}
    for name in names_in(models):
        entry = table[name] = {}
        match models[name]:
            case [str() as module, str() as cls]:
                entry.update({"module": module, "class": cls})
                if module == "transformers":
                    entry["transformers_backend"] = True
        if kinds := [group for group, members in groups.items() if name in members]:
            entry["kinds"] = kinds
    return table


def _registry_notes(source: Source, name: str) -> Table:
    registry = _registry(source)
    if registry and name not in registry.text:
        return {}
    notes = lookup(registry, name)
    return {key: notes[key] for key in names_in(notes) if isinstance(notes[key], str)}


def removed_architectures(source: Source) -> Table:
    return _registry_notes(source, "_PREVIOUSLY_SUPPORTED_MODELS")


def plugin_architectures(source: Source) -> Table:
    return _registry_notes(source, "_OOT_SUPPORTED_MODELS")


def abilities(source: Source, *only: str) -> Table:
    """Leaves out an architecture whose class, or one of its bases, was not found."""
    interfaces = source.module(f"{_MODELS}.interfaces")
    if interfaces is None:
        raise Incomplete("models declare no interfaces")
    defined = [ability for ability in _ABILITIES if f"class {ability[1]}(" in interfaces.text]
    loaders = source.modules_under("model_executor.model_loader", nested=False)
    loader = next((module.text for module in loaders if "class BitsAndBytesModelLoader" in module.text), "")
    mapping = next((name for name in _BITSANDBYTES_MAPPINGS if f"'{name}'" in loader.replace('"', "'")), None)
    table = {}
    for name, entry in architectures(source).items():
        if only and name not in only:
            continue
        cls = _model_class(source, entry)
        if is_class(cls) and UNKNOWN not in (bases := ancestry(cls)):
            table[name] = {ability: _declares(cls, bases, interface, flag) for ability, interface, flag in defined}
            if table[name].get("pipeline_parallel"):
                table[name]["pipeline_parallel"] = _may_take(attribute(cls, "forward"), "intermediate_tensors")
            if mapping:
                table[name]["bitsandbytes"] = _mentions(bases, mapping)
    return table


def _model_class(source: Source, entry: Table) -> Any:
    if "module" not in entry:
        return UNKNOWN
    module = entry["module"] if entry["module"].startswith("vllm.") else f"vllm.{_MODELS}.{entry['module']}"
    return attribute(imported(source, module), entry["class"])


def _declares(cls: Definition, bases: list[Any], interface: str, flag: str) -> bool:
    return any(name_of(base) == interface for base in bases) or attribute(cls, flag) is True


def _may_take(method: Any, keyword: str) -> bool:
    if not isinstance(method, Definition) or not isinstance(method.node, ast.FunctionDef):
        return True
    signature = method.node.args
    return signature.kwarg is not None or keyword in (name.arg for name in signature.args + signature.kwonlyargs)


def _mentions(bases: list[Any], name: str) -> bool:
    """Set on the class, or on the instance by its constructor."""
    return class_statement(bases[0], name) is not None or any(
        f"self.{name} = " in base.module.text for base in bases if is_class(base)
    )


def model_types(source: Source) -> Table:
    return dict.fromkeys(names_in(lookup(source.module("transformers_utils.config"), "_CONFIG_REGISTRY")), True)
