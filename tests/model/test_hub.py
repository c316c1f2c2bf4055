import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from msgspec.structs import asdict

from envprobe.model import hub as hub_module
from envprobe.model import hub_client
from tests.harness import unavailable
from tests.model.checkpoints import (
    COMMIT,
    CONFIG,
    FIRST,
    SECOND,
    defects,
    read,
    safetensors,
    sharded,
    write,
    write_cache,
)

LAUNCH = "vllm serve org/name"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers))
        with contextlib.suppress(ConnectionError):
            self.server.answer(self)

    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.requests, self.answer = sharded(), [], self.serve

    def serve(self, request):
        if request.path.startswith("/api/models/org/name/revision/"):
            siblings = [{"rfilename": name, "size": len(data)} for name, data in self.files.items()]
            return request.reply(200, json.dumps({"sha": COMMIT, "siblings": siblings}).encode())
        data = self.files[request.path.removeprefix(f"/org/name/resolve/{COMMIT}/")]
        if wanted := request.headers["Range"]:
            first, last = map(int, wanted.removeprefix("bytes=").split("-"))
            return request.reply(206, data[first : last + 1], Content_Range=f"bytes {first}-{last}/{len(data)}")
        return request.reply(200, data)

    def answer_files(self, answer):
        self.answer = lambda request: self.serve(request) if "/api/" in request.path else answer(request)

    @property
    def tokens(self):
        return {headers["Authorization"] for _, headers in self.requests}


@contextlib.contextmanager
def running():
    with Hub() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def hub(monkeypatch):
    with running() as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server


@pytest.fixture
def other():
    with running() as server:
        yield server


def test_headers_are_read_and_weights_are_not(hub):
    hub.files[FIRST] = safetensors("a", "b", *map(str, range(1998)))
    model = read(f"{LAUNCH} --revision refs/pr/1")
    assert (model.origin, model.config, len(model.tensors), model.tensors_complete) == ("hub", CONFIG, 2001, True)
    assert (model.weight_bytes, model.download_bytes, model.files_complete) == (2_001_000, 2_001_000, True)
    assert model.free_disk_bytes > 0
    assert "/revision/refs%2Fpr%2F1?" in hub.requests[0][0]
    ends = [int(headers["Range"].partition("-")[2]) for path, headers in hub.requests if path.endswith(FIRST)]
    assert max(ends) + 1 == len(hub.files[FIRST]) - 2_000_000


def test_a_server_that_ignores_ranges(hub):
    hub.answer_files(lambda request: request.reply(200, hub.files[request.path.rpartition("/")[2]]))
    assert read(LAUNCH).weight_bytes == 3000


def test_an_answer_is_remembered(hub, monkeypatch):
    first = read(LAUNCH)
    hub.requests.clear()
    assert (asdict(read(LAUNCH)) | {"free_disk_bytes": 0}, hub.requests) == (asdict(first) | {"free_disk_bytes": 0}, [])
    monkeypatch.setattr(hub_module, "FRESH_SECONDS", 0)
    assert (read(LAUNCH, offline=True).tensors, hub.requests) == (first.tensors, [])
    assert (read(LAUNCH).tensors, len(hub.requests)) == (first.tensors, 1)
    hub.answer = lambda request: request.reply(503)
    assert read(LAUNCH).tensors == first.tensors


def test_offline_asks_nothing(hub, monkeypatch):
    assert read(LAUNCH, offline=True).obstacle == "unreachable"
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert (read(LAUNCH, local=False).obstacle, hub.requests) == ("unreachable", [])


def test_only_what_is_not_cached_is_still_to_download(hub, tmp_path):
    write_cache(tmp_path / "home/.cache/huggingface/hub", sharded() | {FIRST: None})
    model = read(LAUNCH)
    assert (model.origin, model.defects) == ("hub", ())
    assert model.download_bytes == pytest.approx(2000, abs=200)
    assert read(LAUNCH, local=False).download_bytes is None


def test_a_shard_that_was_never_uploaded(hub):
    del hub.files[SECOND]
    assert defects(read(LAUNCH)) == [("missing-shard", SECOND)]


def test_the_token_does_not_follow_a_redirect_elsewhere(hub, other, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "planted")
    hub.answer_files(lambda request: request.reply(302, Location=other.url + request.path))
    assert read(LAUNCH).tensors_complete
    assert (hub.tokens, other.tokens) == ({"Bearer planted"}, {None})


def test_the_token_file_and_a_redirect_within_the_hub(hub, tmp_path):
    write(tmp_path / "home/.cache/huggingface", {"token": b"planted\n"})

    def renamed(request):
        if "/old/" in request.path:
            return request.reply(307, Location=request.path.replace("/old/", "/org/"))
        return hub.serve(request)

    hub.answer = renamed
    assert (read("vllm serve old/name").config, hub.tokens) == (CONFIG, {"Bearer planted"})


def test_a_launchs_endpoint_gets_no_token_and_a_reports_gets_no_request(hub, other, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "planted")
    assert read(LAUNCH, host_env={"HF_ENDPOINT": other.url}, local=False).config == CONFIG
    assert other.requests == []
    assert read(f"HF_ENDPOINT={other.url} {LAUNCH}").config == CONFIG
    assert other.tokens == {None}


def test_a_gated_model(hub):
    hub.answer_files(lambda request: request.reply(401, X_Error_Code="GatedRepo"))
    model = read(LAUNCH)
    assert (model.obstacle, model.config, model.defects) == ("gated", None, ())
    assert "HF_TOKEN" in model.reason
    assert not any(path.endswith(".safetensors") for path, _ in hub.requests)


def test_a_model_is_not_found_only_if_the_launch_would_not_find_it(hub):
    hub.answer = lambda request: request.reply(401, X_Error_Code="RepoNotFound")
    assert read(LAUNCH).obstacle == "not-found"
    assert read(LAUNCH, local=False).obstacle == "unreachable"
    assert read(f"HF_TOKEN=its-own {LAUNCH}").obstacle == "unreachable"
    assert read(f"VLLM_USE_MODELSCOPE=True {LAUNCH}").obstacle == "unreachable"


def endless(request):
    request.send_response(200)
    request.end_headers()
    while True:
        request.wfile.write(bytes(2**20))


@pytest.mark.parametrize(
    "answer",
    [
        lambda request: request.reply(500),
        lambda request: request.reply(404),
        lambda request: request.reply(200, b"<html>Sign in to the proxy</html>"),
        lambda request: request.reply(200, b'{"sha": 1, "siblings": [3]}x'),
        lambda request: request.reply(302, Location=request.path),
        lambda request: None,
        endless,
    ],
)
@pytest.mark.parametrize("only_files", [False, True])
def test_a_bad_reply_says_nothing_about_the_model(hub, answer, only_files):
    if only_files:
        hub.answer_files(answer)
    else:
        hub.answer = answer
    model = read(LAUNCH)
    assert (model.obstacle, model.config, model.defects) == ("unreachable", None, ())


def test_a_reply_that_trickles_is_given_up(hub, monkeypatch):
    monkeypatch.setattr(hub_client, "TOTAL_SECONDS", 0.2)
    done = threading.Event()

    def trickle(request):
        while not done.wait(0.02):
            request.wfile.write(b"H")

    hub.answer = trickle
    model = read(LAUNCH)
    done.set()
    assert "no answer in time" in model.reason


@pytest.mark.network
def test_the_real_hub():
    model = read("vllm serve HuggingFaceTB/SmolLM2-135M-Instruct")
    if model.obstacle:
        unavailable(model.reason)
    assert (model.config["model_type"], len(model.tensors), model.weight_bytes) == ("llama", 272, 269_030_016)
    assert model.tensors["model.embed_tokens.weight"][:2] == ("BF16", (49152, 576))


@pytest.mark.parametrize("name", ["config.json", FIRST])
def test_a_reply_of_the_wrong_size_is_neither_believed_nor_kept(hub, name):
    hub.answer = lambda it: it.reply(200, b'{"error":"rate limited"}') if it.path.endswith(name) else hub.serve(it)
    model = read(LAUNCH)
    assert (model.config in (None, CONFIG), model.defects, model.tensors_complete) == (True, (), name != FIRST)
    hub.answer = hub.serve
    model = read(LAUNCH)
    assert (model.config, model.tensors_complete) == (CONFIG, True)


def test_what_a_token_was_shown_is_not_kept_for_a_run_without_one(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "planted")
    assert read(LAUNCH).config == CONFIG
    monkeypatch.delenv("HF_TOKEN")
    hub.answer_files(lambda request: request.reply(401, X_Error_Code="GatedRepo"))
    assert read(LAUNCH).obstacle == "gated"


@pytest.mark.parametrize(
    ("headers", "words"),
    [
        ({}, "has no model of that name"),
        ({"X_Error_Message": "Invalid credentials in Authorization header"}, "the token is invalid or has expired"),
    ],
)
def test_a_401_without_a_code(hub, headers, words):
    hub.answer = lambda request: request.reply(401, **headers)
    model = read(LAUNCH)
    assert (model.obstacle, words in model.reason) == ("unreachable", True)


def test_only_a_download_that_can_be_resumed_counts_as_done(hub, tmp_path):
    blobs = tmp_path / "home/.cache/huggingface/hub/models--org--name/blobs"
    write(blobs, {"aa.incomplete": bytes(100), "bb.0a1b2c3d.incomplete": bytes(1000)})
    assert read(LAUNCH).download_bytes == 2900


def test_a_slow_mirror_is_given_the_time_that_the_library_gives_it(hub, monkeypatch):
    monkeypatch.setattr(hub_client, "REQUEST_SECONDS", 0.05)
    for name in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"):
        monkeypatch.delenv(name, raising=False)
    hub.answer = lambda request: threading.Event().wait(0.3) or hub.serve(request)
    assert "no answer in time" in read(LAUNCH).reason
    monkeypatch.setenv("HF_HUB_ETAG_TIMEOUT", "30")
    assert read(LAUNCH).config == CONFIG


def test_a_long_listing_is_read_to_its_end(hub):
    hub.files = {f"adapters/{number}.txt": b"" for number in range(25_000)} | hub.files
    model = read(LAUNCH)
    assert (model.config, model.files_complete) == (CONFIG, True)
