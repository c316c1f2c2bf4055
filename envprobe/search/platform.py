"""Keeps a fix on the launch's hardware: a package's default wheel is for CUDA, and would replace a build for ROCm."""

from msgspec.structs import replace

from envprobe.matrix.tables.packages import packages_table
from envprobe.rules.context import Context
from envprobe.rules.result import Change
from envprobe.support.versions import other_platform, tagged_cuda


def on_same_platform(context: Context, change: Change) -> Change | None:
    """The change with builds for the platform in use. None if it asks for a CUDA build outright."""
    platform = _platform(context) if change.assume else None
    if platform is None:
        return change
    if "torch.cuda" in change.assume or any(map(tagged_cuda, change.assume.values())):
        return None
    builds = {
        path: f"{version}+{platform}"
        for path, version in change.assume.items()
        if path.removeprefix("packages.") in packages_table().platform_bound and version[:1].isdigit()
        if "+" not in version
    }
    if not builds:
        return change
    name = "ROCm" if platform == "rocm" else platform.upper()
    return replace(change, summary=f"{change.summary}, built for {name}", assume={**change.assume, **builds})


def _platform(context: Context) -> str | None:
    host = context.host
    if host.gpus and all(gpu.vendor == "amd" for gpu in host.gpus):
        return "rocm"
    if any(gpu.vendor == "nvidia" for gpu in host.gpus or ()):
        return None
    engine = context.engine_name and host.package(context.spec.package)
    return "rocm" if host.torch.hip else other_platform(engine or "")
