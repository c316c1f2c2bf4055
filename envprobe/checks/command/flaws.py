"""What the reader of a launch's file, such as bash or systemd, does not take as it was meant."""

from envprobe.rules.context import Context
from envprobe.rules.result import Result

_SHOWN = 3


def breaking(context: Context) -> Result | None:
    return _with_effect(context, "breaks")


def altering(context: Context) -> Result | None:
    # What breaks the launch is mended first, and often has the same cause.
    return None if breaking(context) else _with_effect(context, "alters")


def hiding_gpus(context: Context) -> Result | None:
    return _with_effect(context, "hides-gpus")


def _with_effect(context: Context, effect: str) -> Result | None:
    sentences = [f"{flaw.origin}: {flaw.cause}" for flaw in context.launch.flaws if flaw.effect == effect]
    return Result(" ".join(sentences[:_SHOWN])) if sentences else None
