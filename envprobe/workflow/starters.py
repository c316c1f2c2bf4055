"""Commands to begin from, for someone with no launch planned."""

import shlex

from envprobe.facts.host import Host
from envprobe.matrix.tables.hosts import what_ifs_table
from envprobe.model.places import cached_models


def starters(host: Host) -> dict[str, str]:
    """A command for each model in the Hugging Face cache, by the model's name."""
    beginnings = what_ifs_table().starters
    package = next(filter(host.package, beginnings), next(iter(beginnings)))
    return {name: f"{beginnings[package]} {shlex.quote(name)}" for name in cached_models()}
