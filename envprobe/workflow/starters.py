"""Commands to begin from, for someone with no launch planned."""

import shlex

from envprobe.facts.host import Host
from envprobe.matrix.engine_spec import engine_headings
from envprobe.model.places import cached_models


def starters(host: Host) -> dict[str, str]:
    """A command for each model in the Hugging Face cache, by the model's name."""
    beginnings = {each.package: each.starter for each in engine_headings().values() if each.starter}
    package = next(filter(host.package, beginnings), next(iter(beginnings)))
    return {name: f"{beginnings[package]} {shlex.quote(name)}" for name in cached_models()}
