"""Puts the matrix into the wheel ready compiled, so that a first run is as fast as any other."""

import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CompileMatrix(BuildHookInterface):
    _folder: str | None = None

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # An editable install follows the checkout's files.
        if version == "editable":
            return
        sys.path.insert(0, self.root)
        from envprobe.matrix import rulebook, store
        from envprobe.workflow.knowledge import compile_rule

        self._folder = tempfile.mkdtemp()
        for path in Path(store.DATA_DIR).rglob("*.toml"):
            if not path.is_relative_to(rulebook.SHIPPED):
                name = str(path.relative_to(store.DATA_DIR).with_suffix(""))
                store.write_compiled(self._folder, name, store.parse_table(name))
        rules = [compile_rule(path) for path in rulebook.rule_paths(rulebook.SHIPPED)]
        store.write_compiled(self._folder, rulebook.COMPILED_NAME, rules)
        build_data["force_include"][self._folder] = "envprobe/matrix/compiled"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if self._folder:
            shutil.rmtree(self._folder)
