"""Requests to the hub: bounded in size and time, and with the token going to the hub's own host alone."""

import os
import queue
import re
import threading
import time
from collections.abc import Callable, Sequence
from urllib.parse import urljoin, urlsplit

import requests
import urllib3

from envprobe import __version__
from envprobe.model.source import Result, Unreadable, attempted

# As in huggingface_hub, whose variables raise both.
REQUEST_SECONDS = 10.0
TOTAL_SECONDS = 30.0
_TIMEOUT_VARIABLES = ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT")
_INVALID_TOKEN = "Invalid credentials in Authorization header"
_WORKERS = 16
_MAX_REDIRECTS = 5


class Refused(Unreadable):
    def __init__(self, status: int, code: str) -> None:
        super().__init__(f"HTTP {status}")
        self.status = status
        # The hub's X-Error-Code, such as "GatedRepo"; or our own "InvalidToken", for which it has none.
        self.code = code


class _Session(requests.Session):
    def get_redirect_target(self, resp: requests.Response) -> None:
        """Redirects are followed by the caller, since requests reads their bodies without limit."""


class HubClient:
    def __init__(self, endpoint: str, token: str | None, seconds: float | None = None) -> None:
        self.endpoint = endpoint
        self._token = token
        self._request_seconds = _request_seconds()
        self._deadline = time.monotonic() + (seconds or TOTAL_SECONDS * self._request_seconds / REQUEST_SECONDS)
        self._session = _Session()
        self._session.headers["User-Agent"] = f"envprobe/{__version__}"
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, requests.adapters.HTTPAdapter(pool_maxsize=_WORKERS))

    def close(self) -> None:
        # After Ctrl-C, the workers must not go on to the next file.
        self._deadline = 0
        self._session.close()

    def get(self, path: str, length: int, start: int = 0, *, ranged: bool = False) -> bytes:
        """Up to `length` bytes of a reply, even from a server that ignores the range."""
        return self._ask(path, _range(start, length) if ranged else {}, lambda reply: self._body(reply, length, start))

    def size(self, path: str) -> int:
        return self._ask(path, _range(0, 1), _whole_size)

    def _ask(self, path: str, headers: dict[str, str], take: Callable[[requests.Response], Result]) -> Result:
        url = self.endpoint + path
        try:
            for _ in range(_MAX_REDIRECTS + 1):
                with self._session.get(
                    url, headers=headers, auth=self._authorize, stream=True, timeout=self._request_seconds
                ) as reply:
                    if not reply.is_redirect:
                        return take(reply)
                    url = urljoin(url, reply.headers["Location"])
        # These exceptions' own messages can quote a signed address, or the token.
        except requests.Timeout as error:
            raise Unreadable("no answer in time") from error
        except requests.exceptions.SSLError as error:
            raise Unreadable("its TLS certificate was not accepted") from error
        except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:
            raise Unreadable("the connection failed") from error
        raise Unreadable("too many redirects")

    def _authorize(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        hub, target = urlsplit(self.endpoint), urlsplit(request.url or "")
        if self._token and (target.scheme, target.netloc) == (hub.scheme, hub.netloc.lower()):
            request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def _body(self, reply: requests.Response, length: int, start: int) -> bytes:
        _require_success(reply)
        if start and reply.status_code == 200:
            raise Unreadable("the server does not send parts of a file")
        body = bytearray()
        for chunk in reply.iter_content(min(length, 2**16)):
            body += chunk
            # A partial reply is read to its end, which frees the connection for the next request.
            if len(body) > length or (len(body) == length and reply.status_code == 200):
                break
            if time.monotonic() > self._deadline:
                raise requests.Timeout
        return bytes(body[:length])

    def each(self, read: Callable[[str], Result], names: Sequence[str]) -> dict[str, Result | Unreadable]:
        """In daemon threads: a server that trickles bytes defeats any socket timeout, and must not hold up our exit."""
        outcomes: dict[str, Result | Unreadable] = dict.fromkeys(names, Unreadable("no answer in time"))
        waiting: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        count = min(_WORKERS, len(names))
        for name in (*names, *[None] * count):
            waiting.put(name)

        def work() -> None:
            while time.monotonic() < self._deadline and (name := waiting.get()) is not None:
                outcomes[name] = attempted(read, name)

        workers = [threading.Thread(target=work, daemon=True) for _ in range(count)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join(max(0, self._deadline - time.monotonic()))
        return dict(outcomes)


def _request_seconds() -> float:
    given = (os.environ.get(name, "").strip() for name in _TIMEOUT_VARIABLES)
    return max([REQUEST_SECONDS, *(int(text) for text in given if re.fullmatch(r"[0-9]{1,6}", text))])


def _range(start: int, length: int) -> dict[str, str]:
    return {"Range": f"bytes={start}-{start + length - 1}", "Accept-Encoding": "identity"}


def _require_success(reply: requests.Response) -> None:
    if reply.status_code not in (200, 206):
        is_token = reply.headers.get("X-Error-Message") == _INVALID_TOKEN
        raise Refused(reply.status_code, reply.headers.get("X-Error-Code", "InvalidToken" if is_token else ""))


def _whole_size(reply: requests.Response) -> int:
    # An empty file has no first byte.
    if reply.status_code == 416:
        return 0
    _require_success(reply)
    stated = reply.headers.get("Content-Range" if reply.status_code == 206 else "Content-Length", "").rpartition("/")[2]
    if not stated.isdecimal() or len(stated) > 18:
        raise Unreadable("the server does not state its size")
    return int(stated)
