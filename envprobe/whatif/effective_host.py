"""The host as one launch sees it: with that launch's interpreter or container, and its variables."""

import os

from msgspec.structs import replace

from envprobe.facts.host import Environment, Host, Torch
from envprobe.facts.launch import Container, Launch
from envprobe.facts.traits import Trait, only_with
from envprobe.matrix import releases
from envprobe.support.versions import base_version, tagged_cuda
from envprobe.whatif.assume import assume
from envprobe.whatif.installing import after_installing


def as_seen_by(launch: Launch | None, host: Host) -> Host:
    if launch is None:
        return host
    seen = host if launch.inherits_env else replace(host, env={})
    if launch.container is not None:
        seen = _inside(launch.container, seen)
    elif not launch.knows_interpreter:
        seen = replace(_with(Environment(), seen), system=replace(host.system, python_headers=None))
    elif launch.interpreter is not None and launch.interpreter in host.environments:
        seen = in_environment(host.environments[launch.interpreter], seen)
    elif launch.environment and _is_other(launch.environment, host.python.executable):
        probed = (one for path, one in host.environments.items() if not _is_other(launch.environment, path))
        seen = in_environment(next(probed, Environment()), seen)
    limits = {"memlock_bytes": launch.memlock_bytes, "open_files": launch.open_files}
    if given := {name: limit for name, limit in limits.items() if limit is not None}:
        seen = replace(seen, system=replace(seen.system, **given))
    return host if seen is host else assume(seen, host.assumed)


def _is_other(environment: str, interpreter: str | None) -> bool:
    """Whether a fingerprint's interpreter is known to lie outside the environment that a launch picks."""
    folder = os.path.dirname(os.path.dirname(interpreter or ""))
    return bool(folder) and folder != environment and not folder.endswith(f"/{environment}")


def in_environment(environment: Environment, host: Host) -> Host:
    return replace(_with(environment, host), system=replace(host.system, python_headers=environment.python.headers))


def _with(environment: Environment, host: Host) -> Host:
    return replace(host, **{name: getattr(environment, name) for name in Environment.__struct_fields__})


def _inside(container: Container, host: Host) -> Host:
    outside = host.system
    limits = [limit for limit in (container.ram_limit_bytes, outside.ram_bytes) if limit is not None]
    system = replace(
        only_with(outside, Trait.CROSSES),
        container=True,
        ram_bytes=min(limits, default=None),
        shm_bytes=outside.shm_bytes if container.shares_host_shm else container.shm_bytes,
        memlock_bytes=container.memlock_bytes,
    )
    host = _with(Environment(packages=dict(container.packages)), host)
    host = replace(host, system=system, driver=only_with(host.driver, Trait.CROSSES))
    return with_image_torch(after_installing(host, list(container.packages), ()), container)


def with_image_torch(host: Host, container: Container) -> Host:
    """An image's torch is built for the engine's CUDA, and is often not the wheel that pip would pick."""
    for package in container.packages:
        version = host.packages.get(package)
        if version and "torch.cuda" not in host.assumed:
            release = releases.release(package, str(base_version(version)))
            cuda = tagged_cuda(version) or (release.build("cuda") if release else None)
            return replace(host, torch=Torch(host.torch.version, cuda))
    return host
