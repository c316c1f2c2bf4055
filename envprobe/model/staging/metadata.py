"""A model's folder made from `--model-dir`, which may lack any part but the config."""

import json
import os
import shutil
from functools import partial
from typing import NamedTuple

from envprobe.matrix.tables.rehearsing import staging_table
from envprobe.model.documents import read_document
from envprobe.model.folder import Folder
from envprobe.model.staging import files
from envprobe.model.staging.files import Needs
from envprobe.model.weights import read_weights
from envprobe.support.reading import MIB


class Metadata(NamedTuple):
    # Of "weights", "tokenizer" and "processor".
    lacking: frozenset[str]
    has_code: bool
    # Whether the launch would run code that the folder does not hold. The engine's own classes then take its place.
    lacks_code: bool


def stage_metadata(model_dir: str, needs: Needs, folder: str, *, can_link: bool) -> Metadata:
    """The folder is made anew, since a rehearsal writes its stand-ins there."""
    shutil.rmtree(folder, ignore_errors=True)
    os.makedirs(folder)
    source = Folder(model_dir)
    weights = read_weights(source)
    # A shard that is cut off after its header still describes its tensors.
    has_weights = weights.tensors_complete or (bool(weights.shards) and not weights.defects)
    names = [name for name in files.needed_files(source.files, needs) if has_weights or not files.is_weights(name)]
    has_weights = has_weights and set(names).issuperset(weights.shards)
    lacking = files.lacking_parts(names, needs) | (set() if has_weights else {"weights"})
    linked = [name for name in names if can_link and _is_linked(source, name)]
    files.link_files(model_dir, linked, folder)
    files.copy_files(source, [name for name in names if name not in linked], folder)
    lacks_code = needs.code and any(other or name not in names for other, name in files.named_code(source))
    if lacks_code:
        _forget_code(source, folder)
    return Metadata(frozenset(lacking), files.has_code(source), lacks_code)


def _is_linked(source: Folder, name: str) -> bool:
    """Whatever a rehearsal may rewrite is copied, and a shard is made whole from its header."""
    is_config = bool(files.matching([name], staging_table().configs))
    return (source.files[name] or 0) > MIB and not (is_config or name.endswith(".safetensors"))


def _forget_code(source: Folder, folder: str) -> None:
    configs = source.each(partial(read_document, source), files.matching(source.files, staging_table().configs))
    for name, config in configs.items():
        if isinstance(config, dict) and config.pop("auto_map", None):
            with open(files.new_path(folder, name), "w", encoding="utf-8") as copy:
                json.dump(config, copy)
