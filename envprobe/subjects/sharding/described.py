"""A context's description, kept for as long as its model is, since the fix search asks again for each what-if."""

import weakref
from collections.abc import Callable

from envprobe.facts.model import Model
from envprobe.facts.unknown import Unknown, need
from envprobe.matrix.tables.quantization import quantization_table
from envprobe.rules.context import Context, derived
from envprobe.structure.building import structure
from envprobe.structure.matching import NameList
from envprobe.structure.parts import Description
from envprobe.structure.quantized import quantized
from envprobe.structure.schemes import Recipe, named_scheme, read_recipe
from envprobe.subjects.checkpoint import model
from envprobe.subjects.command import settings

_KEPT: weakref.WeakKeyDictionary[Model, dict[object, Description | tuple[str, ...]]] = weakref.WeakKeyDictionary()


@derived
def plain(context: Context) -> Description:
    """The shapes of the model's layers, which are known even where the quantization is not."""
    generates = not _pools(context)
    return _kept(
        context,
        ("plain", generates),
        lambda: structure(model.config(context), model.text_config(context), model.text_type(context), generates),
    )


@derived
def description(context: Context) -> Description:
    """The model's layers, each matrix with its quantization."""
    method = model.quantization(context)
    asked = settings.quantization_flag(context)
    if not method and not asked:
        return plain(context)
    # Converting a checkpoint on the fly leaves its plain tensors with nothing to tell.
    tensors = context.model.tensors if method else {}
    key = ("quantized", method or asked, _pools(context))
    return _kept(context, key, lambda: quantized(plain(context), recipe(context), tensors))


def _pools(context: Context) -> bool:
    return "architectures" in model.config(context) and model.pooling(context)


@derived
def recipe(context: Context) -> Recipe:
    """Which layers the checkpoint or the launch quantizes, and how."""
    if method := model.quantization(context):
        # Some configs state the experts' format beside the quantization config, not in it.
        beside = {"expert_dtype": model.text_config(context).get("expert_dtype")}
        return read_recipe(method, beside | (model.quantization_config(context) or {}))
    asked = settings.quantization_flag(context) or ""
    names = need(quantization_table().on_the_fly.get(asked), "model.config.quantization_config")
    schemes = {part: named_scheme(name) for part, name in names.items()}
    return Recipe(schemes.get("default"), NameList(()), experts=schemes.get("experts"))


def _kept(context: Context, key: object, build: Callable[[], Description]) -> Description:
    kept = _KEPT.setdefault(context.model, {})
    key = (key, repr(settings.overrides(context)))
    if key not in kept:
        try:
            kept[key] = build()
        except Unknown as unknown:
            kept[key] = unknown.missing
    found = kept[key]
    if not isinstance(found, Description):
        raise Unknown(*found)
    return found
