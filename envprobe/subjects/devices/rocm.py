"""The AMD GPU that a launch would use."""

from envprobe.facts.unknown import NotApplicable, need
from envprobe.matrix import hardware
from envprobe.rules.context import Context, derived
from envprobe.subjects.devices import devices


@derived
def target(context: Context) -> str:
    """The gfx target of the first GPU used, by which the engines choose their kernels."""
    gpus = devices.used(context)
    if not gpus:
        raise NotApplicable
    card = hardware.card(gpus[0].name or "")
    return need(gpus[0].gfx_target or (card and card.gfx_target), "gpus.gfx_target")
