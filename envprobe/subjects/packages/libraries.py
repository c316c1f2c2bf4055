"""The NVIDIA libraries that torch would load."""

import re

from envprobe.facts.host import Absent
from envprobe.facts.unknown import Unknown, need
from envprobe.rules.context import Context, derived
from envprobe.subjects.command import engine
from envprobe.subjects.packages import wheels

_TOOLKIT_FOLDER = r"/cuda[-/]?(\d+\.\d+)?[\d.]*/(lib64|targets/[^/]+/lib)/?$"


@derived
def nccl(context: Context) -> str | Absent:
    """The version of NCCL that torch would load."""
    return _loaded(context, "nccl", context.host.nccl.version)


@derived
def cudnn(context: Context) -> str | Absent:
    """The version of cuDNN that torch would load."""
    return _loaded(context, "cudnn", context.host.cudnn.version)


@derived
def nccl_wheels(context: Context) -> tuple[str, ...]:
    """Each installed NCCL wheel, as its name and version."""
    names = (f"nvidia-nccl-cu{major}" for major in (11, 12, 13))
    return tuple(f"{name} {version}" for name in names if (version := context.host.package(name)))


@derived
def toolkit_on_path(context: Context) -> str | Absent:
    """The version of the CUDA toolkit on LD_LIBRARY_PATH, unless torch's own libraries come before it."""
    for folder in _folders(context):
        if re.search(r"/nvidia/(nvjitlink|cublas)/", folder):
            return False
        if match := re.search(_TOOLKIT_FOLDER, folder):
            version = match[1] or need(context.host.system.nvcc, "system.nvcc")
            return version and "{}.{}".format(*wheels.numbers(version))
    return False


@derived
def path_without_toolkit(context: Context) -> str:
    """LD_LIBRARY_PATH without the CUDA toolkit's folders, for a fix."""
    return ":".join(folder for folder in _folders(context) if not re.search(_TOOLKIT_FOLDER, folder))


def _folders(context: Context) -> list[str]:
    return [folder for folder in (context.variable("LD_LIBRARY_PATH") or "").split(":") if folder]


def _loaded(context: Context, library: str, probed: str | Absent | None) -> str | Absent:
    """The file's own version, else that of the wheel for torch's CUDA, else the NCCL that torch brings."""
    if engine.in_image(context):
        raise Unknown(f"{library}.version")  # Images replace the libraries that torch brings.
    if probed is not None:
        return probed
    major = (context.host.torch.cuda or "").partition(".")[0]
    version = context.host.package(f"nvidia-{library}-cu{major}")
    # The cuDNN that torch brings is often replaced, as in SGLang's images, so a report's silence says nothing of it.
    if not version and library == "nccl":
        version = wheels.torch_pin(context, library)
    if not version:
        raise Unknown(f"{library}.version")
    return version
