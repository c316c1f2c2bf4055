"""The engine that a launch runs."""

from envprobe.facts.host import Absent
from envprobe.rules.context import Context, derived


@derived
def name(context: Context) -> str | Absent:
    return context.engine_name or False


@derived
def title(context: Context) -> str:
    return context.spec.title


@derived
def package(context: Context) -> str:
    return context.spec.package


@derived
def entry(context: Context) -> str | Absent:
    return context.launch.entry or False


@derived
def version(context: Context) -> str:
    return context.version


@derived
def launched(context: Context) -> bool:
    """False when the host alone is judged."""
    return context.launch_or_none is not None


@derived
def in_image(context: Context) -> bool:
    """Whether the launch starts a container, whose contents are inferred from its tag and not read."""
    return launched(context) and context.launch.container is not None
