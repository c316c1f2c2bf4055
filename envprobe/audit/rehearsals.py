"""An audit's rehearsals. Each result is kept, and used for as long as nothing that decides it changes."""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from envprobe import __version__
from envprobe.audit import files
from envprobe.facts.audit import KeptRehearsal, KeptRehearsals
from envprobe.facts.codec import document, encode
from envprobe.facts.errors import InputError
from envprobe.facts.fingerprint import deciding_facts
from envprobe.facts.report import Verdicts
from envprobe.model.folder import Folder
from envprobe.model.places import on_host
from envprobe.rehearsal.result import Measured, Refusal, Result
from envprobe.rules.context import Context
from envprobe.support.cache import file_stamp
from envprobe.workflow.inputs import Inputs
from envprobe.workflow.rehearsing.models import named_sources
from envprobe.workflow.rehearsing.rehearsals import Limits, Rehearsals
from envprobe.workflow.rehearsing.scripts import script_path
from envprobe.workflow.situation import Situation

# For a result that may change with nothing that we can see changing. A little under a day, for a daily audit.
RETRY_SECONDS = 23 * 3600


class RehearsalSettings(NamedTuple):
    limits: Limits
    allows_model_code: bool


class Rehearsing:
    def __init__(self, settings: RehearsalSettings, inputs: Inputs, folder: str, warn: Callable[[str], None]) -> None:
        self._settings = settings
        self._inputs = inputs
        self._warn = warn
        self._path = os.path.join(folder, "rehearsals.json")
        self._kept: dict[str, KeptRehearsal] = {}
        self._used: set[str] = set()
        try:
            if os.path.lexists(self._path):
                self._kept = dict(files.load(KeptRehearsals, self._path).results)
        except files.TooNew:
            raise
        except InputError as damage:
            warn(f"{damage}; every launch is rehearsed again")

    def judge(self, situation: Situation, seconds: float) -> Verdicts:
        """What is not rehearsed in that time is inconclusive, and is left for the next run."""
        limits, allows = self._settings
        with Rehearsals(self._inputs, limits, lambda: allows, recall=self._recall) as rehearsals:
            timer = threading.Timer(seconds, rehearsals.cancel, ["The audit's --deadline left no time for it."])
            timer.daemon = True
            timer.start()
            try:
                verdicts = rehearsals.verdicts(situation)
            finally:
                timer.cancel()
        if self._kept.keys() - self._used:
            self._kept = {key: kept for key, kept in self._kept.items() if key in self._used}
            self._save()
        return verdicts

    def _recall(self, context: Context, rehearse: Callable[[], Result]) -> Result:
        key = self._key(context)
        self._used.add(key)
        kept = self._kept.get(key)
        container = context.launch.container
        if kept is not None:
            # A tag such as `latest` can come to mean another image.
            is_lasting = kept.outcome != "inconclusive" and not (container and not container.packages)
            if is_lasting or 0 <= time.time() - kept.time < RETRY_SECONDS:
                return _restored(kept)
        result = rehearse()
        self._kept[key] = _as_kept(result)
        self._save()
        return result

    def _key(self, context: Context) -> str:
        launch, host, model = context.launch, context.host, context.model_or_none
        cards = [(gpu.memory_used_bytes, gpu.memory_reserved_bytes) for gpu in host.gpus or ()]
        return files.digest_of(
            [
                __version__,
                repr(self._settings),
                [launch.words, launch.env, launch.files, launch.directory, launch.granted_gpus],
                encode(launch.container),
                [deciding_facts(host), cards, host.packages, host.python.executable, host.env],
                model and [model.config, model.documents, model.files, repr(model.tensors)],
                [_stamp(path) for path in self._paths(context)],
            ]
        )

    def _paths(self, context: Context) -> Iterator[str]:
        launch = context.launch
        names = [*launch.paths, *(named.name for named in named_sources(context))]
        yield from filter(None, (self._inputs.model_dir, script_path(context)))
        yield from filter(None, (on_host(launch, name) for name in names))

    def _save(self) -> None:
        try:
            files.save(self._path, document(KeptRehearsals(self._kept)))
        except InputError as error:
            self._warn(f"{error}; the next run rehearses again")


def _stamp(path: str) -> object:
    with contextlib.suppress(OSError, ValueError):
        return file_stamp([f"{path}/{name}" for name in Folder(path).files] if os.path.isdir(path) else [path])
    return None


def _as_kept(result: Result) -> KeptRehearsal:
    plain = {name: value for name, value in result._asdict().items() if name not in ("refusal", "measured")}
    parts = [part._asdict() for part in (result.refusal, result.measured) if part is not None]
    for part in parts:
        plain |= part
    return KeptRehearsal(time.time(), **plain)


def _restored(kept: KeptRehearsal) -> Result:
    return Result(
        kept.outcome,
        kept.stage,
        kept.reason,
        kept.seconds,
        kept.held,
        kept.not_tried,
        None if kept.words is None else Refusal(kept.words, kept.where, kept.log),
        kept.unloaded,
        None if kept.weights_bytes is None else Measured(kept.weights_bytes, kept.activation_bytes),
    )
