"""A rehearsal's figures in place of the estimate's. Each holds while a what-if leaves its estimate the same."""

from envprobe.facts.launch import Measurement
from envprobe.facts.unknown import Unknown
from envprobe.rules.context import Context
from envprobe.rules.span import Span, exactly
from envprobe.subjects.command import settings
from envprobe.subjects.memory import weights

# The allocator rounds each tensor up.
_ROUNDING = 1.01


def basis(context: Context) -> tuple[float, ...]:
    """What the weights on a GPU hang on."""
    estimated = (span.likely for span in _estimated(context) or ())
    return settings.tp(context), settings.pp(context), settings.dp(context), settings.ep(context), *estimated


def measurement(context: Context) -> Measurement | None:
    measured = context.launch.measured
    return measured if measured is not None and measured.basis == basis(context) else None


def stage_weights(context: Context) -> tuple[Span, ...]:
    """One for each pipeline stage. Only the fullest was measured, and the others keep their proportion to it."""
    measured = measurement(context)
    if measured is None:
        return weights.estimated_weights(context)
    shares = [span.likely for span in _estimated(context) or ()] or [1] * settings.pp(context)
    fullest = Span(measured.weights_bytes, measured.weights_bytes, measured.weights_bytes * _ROUNDING)
    return tuple(fullest.times(exactly(share / (max(shares) or 1))) for share in shares)


def _estimated(context: Context) -> tuple[Span, ...] | None:
    weights.require_estimable(context)
    try:
        return weights.estimated_weights(context)
    except Unknown:
        return None
