"""The tables by which a launch is read."""

from msgspec import field

from envprobe.matrix.store import Table, Words, loader


class OfficialImage(Table, frozen=True):
    package: str
    repositories: Words
    directory: str
    entrypoint: str
    earlier_entrypoints: dict[str, str] = field(default_factory=dict)


class ImagesTable(Table, frozen=True):
    images: tuple[OfficialImage, ...]


images_table = loader("images", ImagesTable)
