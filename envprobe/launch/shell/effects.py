"""What a script's own commands will have changed by the time that its launch starts."""

import os
import re

from msgspec.structs import replace

from envprobe.launch.setting import Setting
from envprobe.launch.words import is_known
from envprobe.matrix.tables.launches import commands_table

_MAX_FILES = 1000


def after_writing(words: list[str], output: str | None, document: str | None, setting: Setting) -> Setting:
    """A file that the script itself writes or downloads is not missing, whatever is on the disk now."""
    made: dict[str, str | None] = {}
    if os.path.basename(words[0]) in commands_table().file_makers:
        made = {word.rpartition("=")[2]: document for word in words[1:] if not word.startswith("-") or "=" in word}
    if output and output != os.devnull:
        made[output] = document if words == ["cat"] else None
    if not made or len(setting.made_files) > _MAX_FILES:
        return setting
    resolved = {setting.resolved(path): text for path, text in made.items() if is_known(path)}
    return replace(setting, made_files={**setting.made_files, **resolved})


def after_installing(words: list[str], setting: Setting) -> Setting:
    """The packages that are there now say nothing of those that will be."""
    command = " ".join([os.path.basename(words[0]), *words[1:]])
    if not re.match(r"(uv |python[0-9.]* -m )?(pip3?|conda|mamba|micromamba) (un)?install|uv (sync|add)", command):
        return setting
    if setting.container is None:
        return replace(setting, changes_packages=True)
    # An extra such as vllm[audio], or a small library, leaves the image's release as it is.
    touches_engine = re.search(
        r"(vllm|sglang|llamafactory)(?!\[\w+\]( |$))|torch|transformers| -[reU]|--upgrade|\0", command
    )
    return replace(setting, container=replace(setting.container, packages={})) if touches_engine else setting
