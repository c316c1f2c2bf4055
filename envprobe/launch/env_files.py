"""Files of NAME=value lines: Docker's --env-file, Compose's .env and systemd's EnvironmentFile."""

import re

from envprobe.launch.named_files import text_of
from envprobe.launch.setting import Setting
from envprobe.launch.words import NAME

_LINE = rf"(?m)^[ \t]*(?:export[ \t]+)?({NAME})[ \t]*=[ \t]*"


def variables_in(name: str, setting: Setting, *, strips_quotes: bool = True) -> dict[str, str] | None:
    """None if the file is not here."""
    if (text := text_of(name, setting)) is None:
        return None
    if not strips_quotes:
        return {variable: value.rstrip() for variable, value in re.findall(rf"{_LINE}(.*)", text)}
    lines = re.findall(rf"""{_LINE}(?:'([^']*)'|"((?:[^"\\]|\\.)*)"|(.*))""", text.replace("\\\n", ""))
    return {
        variable: single or re.sub(r'\\(["\\$])', r"\1", double) or re.split(r"\s#", bare)[0].strip()
        for variable, single, double, bare in lines
    }
