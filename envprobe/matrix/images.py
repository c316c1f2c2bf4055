"""What the name of an official image says about the builds inside it."""

import re

from envprobe.matrix.tables.launches import images_table


def build_tag(image: str) -> str:
    """As a wheel's version would end: "+cu129", "+rocm" or "+cpu". Empty for the default build, or another image."""
    registry, slash, last = image.partition("@")[0].rpartition("/")
    name, _, tag = last.partition(":")
    repository = f"/{registry}{slash}{name}"
    table = images_table()
    if not any(repository.endswith(f"/{official}") for each in table.images for official in each.repositories):
        return ""
    for word in f"{name}-{tag}".split("-"):
        if re.fullmatch(r"cu\d{3}", word):
            return f"+{word}"
        if platform := table.platforms.get(word.rstrip("0123456789.")):
            return f"+{platform}"
    return ""
