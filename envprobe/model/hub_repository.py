"""One revision of a repository on the hub, as a source of files."""

import json
from collections.abc import Callable, Sequence
from urllib.parse import quote

from envprobe.model.hub_client import HubClient, Refused
from envprobe.model.source import Result, Unreadable
from envprobe.support.reading import MIB

_MAX_LISTING_BYTES = 64 * MIB


class HubRepository:
    # Enough for the header of a shard with some 500 tensors.
    read_ahead = 64 * 1024

    def __init__(self, client: HubClient, name: str, revision: str) -> None:
        """Unreadable if the hub does not list it."""
        self._client, self._name = client, name
        self.failures: list[Unreadable] = []
        path = f"/api/models/{name}/revision/{quote(revision, safe='')}?blobs=true"
        reply = client.each(lambda path: client.get(path, _MAX_LISTING_BYTES + 1), [path])[path]
        if isinstance(reply, Unreadable):
            raise reply
        if len(reply) > _MAX_LISTING_BYTES:
            raise Unreadable(f"its list of files is larger than the limit of {_MAX_LISTING_BYTES // MIB} MiB")
        try:
            listing = json.loads(reply)
            self.commit = quote(listing["sha"], safe="")
            self.files: dict[str, int | None] = {
                file["rfilename"]: file["size"] if type(file.get("size")) is int and 0 <= file["size"] < 2**60 else None
                for file in listing["siblings"]
                if not file["rfilename"].startswith(".") and "/../" not in file["rfilename"]
            }
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
            raise Unreadable("its reply is not a list of a model's files") from error

    def read(self, name: str, length: int, start: int = 0) -> bytes:
        listed = self.files[name]
        if listed == 0:
            return b""
        data = self._client.get(self._path(name), length, start, ranged=not name.endswith(".json"))
        # A proxy can answer with its own error, in JSON and with status 200.
        if listed is not None and len(data) != min(length, max(listed - start, 0)):
            raise Unreadable(f"its reply for {name} is not of the listed size, {listed:,} bytes")
        return data

    def find_sizes(self, names: Sequence[str]) -> None:
        """A mirror's listing can leave them out."""
        unknown = [name for name in names if self.files[name] is None]
        sizes = self.each(lambda name: self._client.size(self._path(name)), unknown)
        self.files |= {name: size for name, size in sizes.items() if isinstance(size, int)}

    def _path(self, name: str) -> str:
        return f"/{self._name}/resolve/{self.commit}/{quote(name, errors='replace')}"

    def each(self, read: Callable[[str], Result], names: Sequence[str]) -> dict[str, Result | Unreadable]:
        # A gated repository lists its files and then refuses every one.
        if refusal := self.refusal:
            return dict.fromkeys(names, refusal)
        outcomes = self._client.each(read, names)
        self.failures += [outcome for outcome in outcomes.values() if isinstance(outcome, Unreadable)]
        return outcomes

    @property
    def refusal(self) -> Refused | None:
        return next((it for it in self.failures if isinstance(it, Refused) and it.status in (401, 403)), None)
