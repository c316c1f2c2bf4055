"""What else changes when a package is installed, as pip would have it."""

import re
from collections.abc import Container

from msgspec.structs import replace

from envprobe.facts.host import Absent, Host, Library, Packages, Torch
from envprobe.matrix import releases
from envprobe.subjects.packages.requirements import exact_pin, matching_versions, meets, requirements
from envprobe.support.versions import base_version, tagged_cuda


def after_installing(host: Host, changed: list[str], pinned: Container[str]) -> Host:
    """The host once these packages, whose new versions it already lists, have brought their requirements."""
    packages = dict(host.packages)
    queue = list(changed)
    for name in queue:
        if name == "torch":
            _forget_cuda_wheels(packages, queue, pinned)
        for required, wanted in requirements(name, packages[name]).items():
            present = packages.get(required, False if host.packages_complete else None)
            if required in queue or f"packages.{required}" in pinned or (present and meets(present, wanted)):
                continue
            pin = exact_pin(wanted)
            if pin or present is not None:
                packages[required] = pin or next(reversed(matching_versions(required, wanted)), None)
                queue.append(required)
    paths = {name: path for name, path in host.package_paths.items() if name not in queue}
    extensions = {name: extension for name, extension in host.extensions.items() if name not in queue}
    host = replace(host, packages=packages, package_paths=paths, extensions=extensions)
    return _with_torch(host, packages["torch"]) if "torch" in queue else host


def _forget_cuda_wheels(packages: Packages, changed: list[str], pinned: Container[str]) -> None:
    for name in packages:
        if re.fullmatch(r"nvidia-[\w-]+-cu\d+", name) and name not in changed and f"packages.{name}" not in pinned:
            packages[name] = None


def _with_torch(host: Host, version: str | Absent | None) -> Host:
    torch = Torch(version)
    nccl = Library()
    if version and "+cpu" in version:
        torch = Torch(version, cuda=False, hip=False)
    elif version and "+rocm" in version:
        torch = Torch(version, cuda=False, hip=version.partition("+rocm")[2])
    elif version:
        release = releases.release("torch", str(base_version(version)))
        cuda = tagged_cuda(version)
        if release is not None and cuda in (None, release.build("cuda")):
            targets = release.build("architectures")
            torch = Torch(version, release.build("cuda"), False, targets and tuple(targets), release.build("cxx11_abi"))
            nccl = Library(release.build("nccl"))
        elif cuda:
            torch = Torch(version, cuda, hip=False)
    return replace(host, torch=torch, nccl=nccl, cudnn=Library(), nvjitlink=Library())
