"""What only SGLang's rules ask."""

from collections.abc import Iterator

from envprobe.engines.sglang.engine import defaults
from envprobe.facts.unknown import NotApplicable
from envprobe.rules.context import Context, derived
from envprobe.rules.result import Change, Result
from envprobe.subjects.devices import devices
from envprobe.subjects.memory.card import room_on
from envprobe.subjects.placement import better_placement, stop_the_others
from envprobe.support.text import size


@derived
def kernel_package(context: Context) -> str:
    """The name of the package that holds SGLang's kernels in this release."""
    if context.engine_name != "sglang":
        raise NotApplicable
    return "sglang-kernel" if context.behaves("renamed-kernel-package") else "sgl-kernel"


def unbalanced(context: Context) -> Result | None:
    free = [room_on(gpu, context).free for gpu in devices.used(context)]
    if len(free) < 2:
        return None
    least = min(free, key=lambda span: span.likely)
    most = max(free, key=lambda span: span.likely)
    if least.likely >= most.likely * defaults().balance:
        return None

    def changes() -> Iterator[Change]:
        yield from better_placement(context)
        if any(room_on(gpu, context).others for gpu in devices.used(context)):
            yield stop_the_others(context)

    certain = least.high < most.low * defaults().balance
    detail = f"Free memory on its GPUs ranges from {size(least.likely)} to {size(most.likely)}."
    return Result(detail, "error" if certain else "warning", changes)
