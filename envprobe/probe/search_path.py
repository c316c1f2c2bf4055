"""An interpreter's sys.path, put together as its `site` module would but without running any of it."""

import os
import re
from collections.abc import Mapping

from msgspec import Struct

from envprobe.probe.tree import DISK

_CHANGES_PATH = r"addsitedir\(|sys\.path\.(?:insert|append|extend)\(|sys\.path(?:\[[^\]]*\])?\s*\+?=[^=]"
_ADDS_LITERAL = r"(addsitedir|sys\.path\.append|sys\.path\.insert)\((?:\d+,\s*)?['\"](/[^'\"]*)['\"]\)"
_ADDS_SUBFOLDER = r"(sys\.path\.\w+)\((?:\d+,\s*)?os\.path\.join\((\w+)\.__path__\[0\],\s*['\"]([^'\"]*)['\"]\)\)"


class Layout(Struct, frozen=True):
    base: str
    standard_library: str
    venv: str | None
    # A venv that sees neither the system's packages nor the user's.
    isolated: bool

    @property
    def name(self) -> str:
        return os.path.basename(self.standard_library)


def search_path(layout: Layout, variables: Mapping[str, str]) -> tuple[tuple[str, ...], str | None]:
    """The folders that can hold packages, in order, and a reason if there may be more."""
    path = _Path([os.path.abspath(folder) for folder in variables.get("PYTHONPATH", "").split(":") if folder])
    for folder in _site_folders(layout, variables):
        path.add_site(folder)
    for folder in (layout.standard_library, *path.folders):
        if code := DISK.text(f"{folder}/sitecustomize.py"):
            path.note_code(f"{folder}/sitecustomize.py", code)
    return tuple(path.folders), path.doubt


def _site_folders(layout: Layout, variables: Mapping[str, str]) -> list[str]:
    def under(prefix: str) -> list[str]:
        return [f"{prefix}/{lib}/{layout.name}/site-packages" for lib in ("lib", "lib64")]

    folders = under(layout.venv) if layout.venv else []
    if layout.isolated:
        return folders
    if not variables.get("PYTHONNOUSERSITE"):
        home = variables.get("HOME") or os.path.expanduser("~")
        folders.append(under(variables.get("PYTHONUSERBASE") or f"{home}/.local")[0])
    # Debian and Fedora each patch `site` to look under /usr/local.
    site = DISK.text(f"{layout.standard_library}/site.py") or ""
    if "dist-packages" in site:
        places = (f"local/lib/{layout.name}", "lib/python3", f"lib/{layout.name}")
        return [*folders, *(f"{layout.base}/{place}/dist-packages" for place in places)]
    local = under(f"{layout.base}/local") if "RPM_BUILD_ROOT" in site else []
    return [*folders, *reversed(local), *reversed(under(layout.base))]


class _Path:
    def __init__(self, folders: list[str]) -> None:
        self.folders = folders
        self.doubt: str | None = None
        self._sites: set[str] = set()

    def add_site(self, folder: str) -> None:
        real = os.path.realpath(folder)
        if real in self._sites or not os.path.isdir(real):
            return
        self._sites.add(real)
        self._add(folder)
        if not os.access(real, os.R_OK | os.X_OK):
            self.doubt = f"{folder} cannot be read"
        for name in DISK.names(folder):
            if name.endswith(".pth") and not name.startswith("."):
                for line in (DISK.text(f"{folder}/{name}") or "").splitlines():
                    if line.startswith(("import ", "import\t")):
                        self.note_code(f"{folder}/{name}", line)
                    elif line.strip() and not line.startswith("#"):
                        self._add(os.path.normpath(os.path.join(folder, line.rstrip())))

    def note_code(self, file: str, code: str) -> None:
        """Follow start-up code that adds a folder by name, as uv's layered environments and CUTLASS's wheels do."""
        if not re.search(_CHANGES_PATH, code):
            return
        literals = re.findall(_ADDS_LITERAL, code)
        for call, package, inside in re.findall(_ADDS_SUBFOLDER, code):
            literals.append((call, os.path.join(os.path.dirname(file), package, inside)))
        for call, folder in literals:
            if call == "addsitedir":
                self.add_site(folder)
            else:
                self._add(folder, first=call.endswith("insert"))
        if len(re.findall(_CHANGES_PATH, code)) > len(literals):
            self.doubt = f"{file} changes the search path with code"

    def _add(self, folder: str, first: bool = False) -> None:
        if folder not in self.folders and os.path.exists(folder):
            self.folders.insert(0 if first else len(self.folders), folder)
