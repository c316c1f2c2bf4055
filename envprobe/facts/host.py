"""What is known of one machine. Field names are the keys of `probe --json`, so they are never renamed."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

Absent = Literal[False]
Packages = dict[str, str | Absent | None]
DriverState = Literal["ok", "absent", "not-loaded", "mismatch", "no-permission", "hung", "crashed", "failed"]
UNLIMITED = 2**63 - 1
Count = Annotated[int, Meta(ge=0, le=UNLIMITED)]
TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"
# More than any node has. It bounds the work that a damaged file or a mistyped size can cause.
MOST_GPUS = 1024


class RdmaPort(Struct, frozen=True):
    device: str
    port: Count = 1
    link_layer: str | None = None
    state: str | None = None
    rate: str | None = None
    gpu_links: tuple[str | None, ...] | None = None


class System(Struct, frozen=True):
    os: str | None = None
    kernel: str | None = None
    arch: str | None = None
    glibc: str | Absent | None = None
    hypervisor: str | Absent | None = None
    container: bool | None = None
    ram_bytes: Count | None = None
    shm_bytes: Count | None = None
    memlock_bytes: Count | None = None
    open_files: Count | None = None
    pids_max: Count | None = None
    c_compiler: bool | None = None
    gcc: str | Absent | None = None
    clang: str | Absent | None = None
    cmake: str | Absent | None = None
    nvcc: str | Absent | None = None
    python_headers: bool | None = None
    libnuma: bool | None = None
    iommu: Literal["off", "passthrough", "translated"] | None = None
    pcie_acs: bool | None = None
    network_interfaces: tuple[str, ...] | None = None
    rdma_ports: tuple[RdmaPort, ...] | None = None


class NumaNode(Struct, frozen=True):
    id: Count
    cpus: str | None = None
    memory_bytes: Count | None = None


class Cpu(Struct, frozen=True):
    model: str | None = None
    count: Count | None = None
    usable_count: Count | None = None
    numa_nodes: tuple[NumaNode, ...] | None = None


class Driver(Struct, frozen=True):
    version: str | Absent | None = None
    library_version: str | Absent | None = None
    cuda_compat_version: str | Absent | None = None
    cuda_version: str | None = None
    fabric_manager: Literal["running", "stopped"] | None = None
    # How NVML fared. "absent" is the healthy state of a machine without an NVIDIA GPU.
    state: DriverState | None = None


class MigDevice(Struct, frozen=True):
    uuid: str | None = None
    name: str | None = None
    memory_total_bytes: Count | None = None


class GpuProcess(Struct, frozen=True):
    # As the driver numbers it: inside a container this may be the host's number for the process.
    pid: Count
    memory_bytes: Count | None = None


class Gpu(Struct, frozen=True):
    name: str | None = None
    vendor: Literal["nvidia", "amd"] | None = None
    uuid: str | None = None
    pci_address: str | None = None
    compute_capability: str | None = None
    gfx_target: str | None = None
    memory_total_bytes: Count | None = None
    memory_reserved_bytes: Count | None = None
    # What processes hold, without the driver's reserve.
    memory_used_bytes: Count | None = None
    processes: tuple[GpuProcess, ...] | None = None
    mig: bool | None = None
    # Only a count where that is all that is known, as under `--assume gpus.0.mig_devices=2`.
    mig_devices: tuple[MigDevice, ...] | Count | None = None
    numa_node: Count | None = None
    cpu_affinity: str | None = None
    lost: bool | None = None
    compute_mode: Literal["default", "exclusive", "prohibited"] | None = None
    persistence_mode: bool | None = None
    ecc: bool | None = None
    ecc_uncorrected_errors: Count | None = None
    row_remap_pending: bool | None = None
    row_remap_failed: bool | None = None
    pcie_generation: Count | None = None
    pcie_max_generation: Count | None = None
    pcie_width: Count | None = None
    pcie_max_width: Count | None = None
    nvlinks_active: Count | None = None
    nvlinks_total: Count | None = None
    fabric_state: Literal["none", "not-started", "in-progress", "ready", "failed"] | None = None


class Topology(Struct, frozen=True):
    links: tuple[tuple[str | None, ...], ...] | None = None
    p2p: bool | None = None
    p2p_pairs: tuple[tuple[bool | None, ...], ...] | None = None
    nvswitch: bool | None = None


class Python(Struct, frozen=True):
    version: str | None = None
    executable: str | None = None
    headers: bool | None = None


class Torch(Struct, frozen=True):
    version: str | Absent | None = None
    cuda: str | Absent | None = None
    hip: str | Absent | None = None
    # In torch's own words: "sm_80", and "compute_90" for PTX.
    architectures: tuple[str, ...] | None = None
    cxx11_abi: bool | None = None


class Library(Struct, frozen=True):
    """The file that the dynamic loader would really pick, which package metadata can misstate."""

    version: str | Absent | None = None
    path: str | None = None


class Extension(Struct, frozen=True):
    """What the compiled part of a package was linked against."""

    cuda_major: Count | Absent | None = None
    glibc: str | None = None


class Environment(Struct, frozen=True):
    """One interpreter and what is installed for it."""

    python: Python = Python()
    torch: Torch = Torch()
    nccl: Library = Library()
    cudnn: Library = Library()
    nvjitlink: Library = Library()
    # By package name, for the engines that are installed.
    extensions: dict[str, Extension] = field(default_factory=dict)
    packages: Packages = field(default_factory=dict)
    # True when an unlisted package is not installed; otherwise it is unknown.
    packages_complete: bool = False
    # Where the code of engines and of transformers lies, for reading their tables.
    package_paths: dict[str, str] = field(default_factory=dict)

    def package(self, name: str) -> str | Absent | None:
        return self.packages.get(name, False if self.packages_complete else None)


class Host(Environment, frozen=True):
    """A machine, with the inspected interpreter's facts at the top level."""

    hostname: str | None = None
    collected_at: str | None = None
    system: System = System()
    cpu: Cpu = Cpu()
    driver: Driver = Driver()
    gpus: tuple[Gpu, ...] | None = None
    # False when the source names a GPU without saying how many there are.
    gpus_complete: bool = True
    topology: Topology = Topology()
    env: dict[str, str] = field(default_factory=dict)
    # By the interpreter's path, as `Launch.interpreter` gives it.
    environments: dict[str, Environment] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)
    # The what-ifs that made this host, path to value as typed.
    assumed: dict[str, str] = field(default_factory=dict)
