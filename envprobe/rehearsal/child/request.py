"""Where the server would listen: hands its application one request, with no socket, and ends the rehearsal."""

from __future__ import annotations

import asyncio
import io
import json
import os
import wave
from collections.abc import Mapping
from typing import Any

from . import seams, stages
from .events import emit, not_tried

_BOUNDARY = "rehearsal"
_is_withheld = False


def install(requests: list[Mapping[str, Any]]) -> None:
    async def startup(server: Any, sockets: object = None) -> None:
        await server.lifespan.startup()
        if server.lifespan.should_exit:
            return
        try:
            if not _is_withheld:
                stages.enter("request")
                await _ask(server.config.loaded_app, requests)
        except Exception as error:
            stages.report(error, fatal=False)
        emit("finished")
        os._exit(0)

    seams.replace(["uvicorn.server:Server.startup"], lambda original: startup)


def withhold() -> None:
    """For a launch that can be started under the pretence, but could not answer."""
    global _is_withheld
    _is_withheld = True


async def _ask(app: Any, requests: list[Mapping[str, Any]]) -> None:
    """Tries each kind of request until one is answered, since a model serves only some."""
    _, listing = await _send(app, "GET", "/v1/models", "application/json", b"")
    model = json.loads(listing)["data"][0]["id"]
    declined: list[str] = []
    for request in requests:
        fields = {"model": model, **request["body"]}
        kind, body = _with_audio(fields) if request.get("audio") else ("application/json", json.dumps(fields).encode())
        status, reply = await _send(app, "POST", request["path"], kind, body)
        if status == 200 and "error" not in json.loads(reply) and json.loads(reply).get("object") != "error":
            for answer in declined[:1]:
                not_tried(f"a request to {answer}")
            return
        if b"Pretended" in reply:
            declined.append(request["path"])
        elif status != 404 and b"does not support" not in reply:
            declined.append(f"{request['path']}, which got status {status}: {reply.decode(errors='replace')[:300]}")
    # The server is up all the same. Had the engine died of it, that would have been reported.
    not_tried(f"a request to {declined[0]}" if declined else "a request, since this model takes no kind that is known")
    emit("unanswered")


def _with_audio(fields: Mapping[str, object]) -> tuple[str, bytes]:
    silence = io.BytesIO()
    with wave.open(silence, "wb") as sound:
        sound.setparams((1, 2, 16000, 0, "NONE", ""))
        sound.writeframes(bytes(32000))
    parts = [(f'name="{name}"', str(value).encode()) for name, value in fields.items()]
    parts.append(('name="file"; filename="silence.wav"', silence.getvalue()))
    body = b"".join(
        f"--{_BOUNDARY}\r\nContent-Disposition: form-data; {names}\r\n\r\n".encode() + value + b"\r\n"
        for names, value in parts
    )
    return f"multipart/form-data; boundary={_BOUNDARY}", body + f"--{_BOUNDARY}--\r\n".encode()


async def _send(app: Any, method: str, path: str, kind: str, body: bytes) -> tuple[int, bytes]:
    scope = {
        "type": "http",
        "asgi": {"version": "3.0"},
        "http_version": "1.1",
        "scheme": "http",
        "method": method,
        "path": path,
        "raw_path": path.encode(),
        "root_path": "",
        "query_string": b"",
        "headers": [(b"host", b"localhost"), (b"content-type", kind.encode())],
        "client": ("127.0.0.1", 1),
        "server": ("127.0.0.1", 8000),
        "state": {},
    }
    incoming: asyncio.Queue[dict[str, object]] = asyncio.Queue()
    incoming.put_nowait({"type": "http.request", "body": body})
    messages = []

    async def send(message: dict[str, Any]) -> None:
        messages.append(message)

    try:
        await app(scope, incoming.get, send)
    except Exception as error:
        # Starlette answers with status 500, and then raises for the server's log.
        return 500, f"{type(error).__name__}: {error}".encode()
    return messages[0]["status"], b"".join(message.get("body", b"") for message in messages)
