"""The NVIDIA driver: its kernel module, its libraries, and what it means when NVML fails."""

import os
import re
from collections.abc import Sequence
from typing import Literal

from envprobe.facts.host import Absent, Driver, DriverState, Gpu, System
from envprobe.probe.loader import Loader
from envprobe.probe.nvml_child import Answers
from envprobe.probe.pci import DISPLAY_CLASS, NVSWITCH_CLASS, Bus
from envprobe.probe.system import is_wsl
from envprobe.probe.tree import Missing, Tree

_NOT_LOADED, _NO_LIBRARY = 9, 12
_INIT_STATES: dict[int, DriverState] = {0: "ok", 4: "no-permission", _NOT_LOADED: "not-loaded", 18: "mismatch"}
_VERSION = r"(\d{3,}\.\d+(?:\.\d+)?)"


def read_driver(answers: Answers, tree: Tree, bus: Bus, loader: Loader, container: bool, missing: Missing) -> Driver:
    """`loader` is the launch's, which may pick another libcuda than ours would."""
    module = tree.text("/sys/module/nvidia/version") or tree.find("/proc/driver/nvidia/version", rf"\s{_VERSION}\s")
    libcuda = loader.find("libcuda.so.1")
    state = _state(answers, tree, bus, bool(module), container)
    if state == "failed" and answers.values.get("init") == _NO_LIBRARY and libcuda:
        # A container can be given CUDA without NVML, and CUDA then works.
        state = None
    if state != "ok":
        reason = answers.fault_reason or next(iter(answers.reasons.values()), "NVML gave no answer")
        missing["driver.state" if state is None else "driver"] = reason
    version: str | Absent | None = answers.values.get("driver") or module
    if not version and state in ("absent", "not-loaded"):
        version = False
    cuda = answers.values.get("cuda")
    return Driver(
        version=version,
        library_version=_library_version(answers, version, tree),
        cuda_compat_version=_compat_version(libcuda, version),
        cuda_version=f"{cuda // 1000}.{cuda % 1000 // 10}" if cuda else None,
        state=state,
    )


def fabric_manager(gpus: Sequence[Gpu], system: System, bus: Bus) -> Literal["running", "stopped"] | None:
    """None where no fabric manager is needed, or where it could be running out of our sight."""
    states = {gpu.fabric_state for gpu in gpus if not gpu.lost}
    if states == {"ready"}:
        return "running"
    if not gpus or not bus.nvidia_devices(NVSWITCH_CLASS):
        return None
    import psutil

    # Before Hopper, NVML knows nothing of the fabric.
    if any((process.info["name"] or "").startswith("nv-fabricmanage") for process in psutil.process_iter(["name"])):
        return "running"
    sees_every_process = not system.container and os.path.exists("/proc/1")
    return "stopped" if sees_every_process else None


def _state(answers: Answers, tree: Tree, bus: Bus, module_loaded: bool, container: bool) -> DriverState | None:
    code = answers.values.get("init")
    if answers.fault:
        return answers.fault
    if code in (_NOT_LOADED, _NO_LIBRARY):
        if tree.exists("/etc/nv_tegra_release"):
            return None  # A Jetson's GPU is on no PCI bus, and JetPack 5 has no NVML.
        # sysfs shows a container all of the host's GPUs, also when it was given none.
        withheld = container and not tree.exists("/dev/nvidiactl")
        if withheld or is_wsl(tree) or not (module_loaded or bus.nvidia_devices(DISPLAY_CLASS)):
            return "absent"
        return "failed" if module_loaded else "not-loaded"
    if code is None:
        return None
    return "failed" if code == 0 and answers.values.get("count") is None else _INIT_STATES.get(code, "failed")


def _library_version(answers: Answers, driver: str | Absent | None, tree: Tree) -> str | Absent | None:
    code = answers.values.get("init")
    if code == 0:
        # NVML starts only if the two match. Under WSL they are numbered differently and still do.
        return driver
    if code == _NO_LIBRARY:
        return False
    told = re.search(rf"{_VERSION}$", answers.values.get("library") or "")
    return told[1] if told else _version_in_name(Loader(os.environ, tree).find("libnvidia-ml.so.1"))


def _compat_version(libcuda: str | None, driver: str | Absent | None) -> str | Absent:
    version = _version_in_name(libcuda)
    if not (libcuda and version) or version == driver:
        return False
    # A forward-compatibility package brings libcuda without NVML. With both, it is a driver's own library.
    beside = os.path.join(os.path.dirname(os.path.realpath(libcuda)), f"libnvidia-ml.so.{version}")
    return False if os.path.exists(beside) else version


def _version_in_name(library: str | None) -> str | None:
    match = re.search(rf"\.so\.{_VERSION}$", os.path.realpath(library)) if library else None
    return match[1] if match else None
