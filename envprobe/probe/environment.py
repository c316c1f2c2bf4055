"""One interpreter and what is installed for it, without importing anything from it."""

from collections.abc import Mapping

from msgspec.structs import replace

from envprobe.facts.host import Environment, Library, Python, Torch
from envprobe.matrix.tables.hosts import probe_table
from envprobe.probe.binaries import TorchLibraries, read_extension, read_torch
from envprobe.probe.import_faults import Inspection
from envprobe.probe.interpreter import inspect_interpreter
from envprobe.probe.loader import Loader
from envprobe.probe.packages import installed_distributions, installed_packages, package_folder
from envprobe.probe.tree import Missing

_ABSENT = Library(version=False)


def read_environment(executable: str, variables: Mapping[str, str], loader: Loader, missing: Missing) -> Environment:
    interpreter = inspect_interpreter(executable, variables, loader)
    folders = interpreter.folders
    known = probe_table()
    if interpreter.doubt:
        missing["packages"] = f"{interpreter.executable} may have more: {interpreter.doubt}"
    if interpreter.version is None:
        missing["python.version"] = f"{interpreter.executable}: {interpreter.doubt}"
    installed = installed_distributions(folders)
    packages = installed_packages(installed, missing)
    paths = {name: path for name in known.source.packages if (path := package_folder(name, folders))}
    for name in paths.keys() - packages.keys():
        packages[name] = None
        missing[f"packages.{name}"] = f"{paths[name]} can be imported, but has no metadata"
    extensions = {
        name: extension
        for name, module in known.extensions.items()
        if name in packages
        and (folder := package_folder(module.package, folders))
        and (extension := read_extension(folder, module.files))
    }
    environment = Environment(
        python=Python(interpreter.version, interpreter.executable, interpreter.headers),
        extensions=extensions,
        packages=packages,
        packages_complete=interpreter.doubt is None,
        package_paths=paths,
        import_faults={
            name: Inspection(name, start, installed, folders, interpreter.version).faults()
            for name, start in known.start_modules.items()
            # Where there may be more folders, what seems to be missing may lie in them.
            if name in installed and interpreter.doubt is None
        },
    )
    return _with_torch(environment, folders, loader, missing)


def _with_torch(environment: Environment, folders: tuple[str, ...], loader: Loader, missing: Missing) -> Environment:
    folder = package_folder("torch", folders)
    if folder is not None:
        torch = read_torch(folder, missing)
        if "torch" not in environment.packages:
            environment = replace(environment, packages={**environment.packages, "torch": torch.version})
    elif environment.package("torch") is False:
        torch = Torch(version=False, cuda=False, hip=False)
    else:
        missing["torch"] = "its files are not on the search path"
        return environment
    if torch.cuda:
        libraries = TorchLibraries(folder or "", folders, loader, missing)
        nccl, cudnn, nvjitlink = libraries.nccl(), libraries.cudnn(), libraries.nvjitlink()
    elif torch.hip:
        nccl = Library()
        cudnn = _ABSENT
        nvjitlink = _ABSENT
        missing["nccl.version"] = "a ROCm build uses RCCL, whose version is not read"
    else:
        nccl = cudnn = nvjitlink = _ABSENT if torch.cuda is False else Library()
    return replace(environment, torch=torch, nccl=nccl, cudnn=cudnn, nvjitlink=nvjitlink)
