"""collect_env, as torch prints it and as vLLM does in its plain layout and in the one with headings."""

import re

from envprobe.facts.host import Gpu
from envprobe.importers.reading import Reading, dotted, found, platform_facts, version
from envprobe.importers.sections import Section, labelled
from envprobe.support.secrets import without_secret

_OWN_LABELS = (
    "is debug build",
    "cuda used to build pytorch",
    "libc version",
    "python platform",
    "is cuda available",
    "gpu models and configuration",
    "nvidia driver version",
    "vllm build flags",
    "gpu topology",
)
_VARIABLE = re.compile(r"([A-Za-z_]\w*)=(?!=)(.*)", re.ASCII)
_COMMAND = re.compile(r"\\$|\s(?:vllm|sglang|python[\d.]*|torchrun|docker|uv|llamafactory-cli)\s")


def is_collect_env(section: Section) -> bool:
    return any(label in section.fields for label in _OWN_LABELS)


def read(section: Section) -> Reading:
    reading = Reading(env=_variables(section.lines))
    if not is_collect_env(section):
        return reading
    value = section.value
    gcc = found(r"(?:\) |^)(\d+\.[\d.]*\d)", value("gcc version"))
    platform = platform_facts(value("python platform"))
    reading.is_report = True
    reading.facts = platform | {
        "system.os": re.sub(r" \((?:x86_64|aarch64|arm64|ppc64le|s390x)\)$", "", value("os") or "") or None,
        "system.arch": platform["system.arch"] or found(r"\((x86_64|aarch64|ppc64le|s390x)\)$", value("os")),
        "system.glibc": found(r"glibc-(\d+\.\d+)", value("libc version")) or platform["system.glibc"],
        "system.gcc": gcc,
        "system.c_compiler": True if gcc else None,
        "system.clang": dotted(value("clang version")),
        "system.cmake": found(r"(\d+\.[\d.]*\d)", (value("cmake version") or "")[:80]),
        # Despite its label, this line is the output of `nvcc --version`.
        "system.nvcc": dotted(value("cuda runtime version")),
        "driver.version": dotted(value("nvidia driver version")),
        "python.version": version(value("python version")),
        "torch.cuda": _torch_cuda(section),
        "torch.hip": dotted(value("rocm used to build pytorch")),
        # Only envprobe's own report has these.
        "torch.architectures": tuple((value("pytorch architectures") or "").split()) or None,
        "torch.cxx11_abi": {"True": True, "False": False}.get(value("pytorch c++11 abi") or ""),
        "nccl.version": dotted(value("nccl that torch loads")),
    }
    reading.add_package("torch", version(value("pytorch version")))
    reading.add_package("vllm", version(value("vllm version")))
    # On ROCm this is the first GPU's name alone, however many there are.
    models = value("gpu models and configuration") or ""
    if models and not re.match(r"GPU\b|Failed|Unable|No devices|NVIDIA-SMI", models, re.IGNORECASE):
        name = models.partition("(gfx")[0].removesuffix("NoGCNArchNameOnOldPyTorch").strip() or None
        reading.add_gpus([Gpu(name=name, gfx_target=found(r"\((gfx\w+)", models))], complete=False)
    return reading


def _torch_cuda(section: Section) -> str | bool | None:
    built_with = section.fields.get("cuda used to build pytorch", "")
    # Unlike "N/A", collect_env writes "None" only for a torch that it imported and that has no CUDA.
    return False if built_with.lower() == "none" else dotted(built_with)


def _variables(lines: list[str]) -> dict[str, str]:
    """The run of NAME=value lines that ends vLLM's report. Elsewhere on a page such a line is someone's command."""
    variables: dict[str, str] = {}
    expected = False
    for line in lines:
        assignment = _VARIABLE.fullmatch(line) if expected else None
        if assignment and not _COMMAND.search(line):
            variables.setdefault(assignment[1], without_secret(assignment[1], assignment[2]))
        elif variables or assignment or line.startswith(("#", "$")):
            expected = False
        elif labelled(line)[0] == "gpu topology" or line.lower() == "environment variables":
            expected = True
    return variables
