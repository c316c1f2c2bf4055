"""Whether a model can be cut into the pipeline stages that are asked for."""

from envprobe.facts.unknown import need
from envprobe.rules.context import Context
from envprobe.rules.result import Result
from envprobe.structure.shape import Shape, common_decoder
from envprobe.subjects.checkpoint import model
from envprobe.subjects.command import settings
from envprobe.subjects.command.release_names import subject
from envprobe.subjects.sharding.described import plain
from envprobe.subjects.sharding.parallel_layout import stated_partition


def unsupported(context: Context) -> Result | None:
    registered = context.release_table("architectures")
    name = next((name for name in model.architectures(context) if name in registered), None)
    if name is None or _can_be_pipelined(context, name):
        return None
    return Result(f"{subject(context)} cannot cut {name} into the {settings.pp(context)} stages that are asked for.")


def too_many_stages(context: Context) -> Result | None:
    stages = settings.pp(context)
    depth = _depth(context)
    return Result(f"{stages} stages would share {depth} layers.") if stages > depth else None


def partition(context: Context) -> Result | None:
    stated = stated_partition(context)
    if stated is None or (len(stated) == settings.pp(context) and sum(stated) == _depth(context)):
        return None
    variable = str(context.spec.sharding.partition_variable)
    wanted = f"{settings.pp(context)} numbers that add up to {_depth(context)}"
    return Result(f"{variable} is {context.variable(variable)}, and needs {wanted}.")


def _can_be_pipelined(context: Context, architecture: str) -> bool:
    if context.behaves("classes-declare-pipelining"):
        abilities = context.release.abilities(architecture) or {}
        return bool(need(abilities.get("pipeline_parallel"), "engine.tables"))
    return context.behaves("pipelines", architecture)


def _depth(context: Context) -> int:
    return Shape(model.text_config(context), common_decoder()).optional("layers") or plain(context).depth
