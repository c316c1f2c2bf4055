"""The tables by which a checkpoint's files and config are read."""

from envprobe.matrix.store import Table, Words, loader


class WeightFiles(Table, frozen=True):
    suffix: str
    others: Words
    index: str | None = None
    single: str | None = None
    alternatives: bool = False


class CheckpointsTable(Table, frozen=True):
    documents: Words
    large_files: Words
    weights: tuple[WeightFiles, ...]


checkpoints_table = loader("checkpoints", CheckpointsTable)
