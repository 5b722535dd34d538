import hashlib
import os
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

import latticework as lw
from latticework._runtime import children
from latticework.models import SAFETENSORS, Published, hub

WEIGHTS = bytes(range(256)) * 400
MODEL = Published("some/model", "0" * 40, hashlib.sha256(WEIGHTS).hexdigest(), len(WEIGHTS))


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A hub on loopback, which sends `content` and hangs up after `limit` bytes."""
    state = SimpleNamespace(content=WEIGHTS, limit=None, heeds_ranges=True, status=None, requests=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.requests.append(self.headers)
            first = int(self.headers.get("Range", "bytes=0-")[6:-1]) * state.heeds_ranges
            self.send_response(state.status or (206 if first else 200))
            self.send_header("Content-Length", len(state.content) - first)
            self.end_headers()
            self.wfile.write(state.content[first : state.limit])

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,)).start()
        state.port = http.server_port
        monkeypatch.setattr(hub.hub, "hf_hub_url", lambda *_, **__: f"http://127.0.0.1:{state.port}/file")
        monkeypatch.setattr(hub.constants, "HF_HUB_CACHE", str(tmp_path))
        yield state
        http.shutdown()


def fetch():
    return (hub.download(MODEL, [SAFETENSORS]) / SAFETENSORS).read_bytes()


def refusal():
    with pytest.raises(lw.LatticeworkError) as caught:
        fetch()
    assert "\n" not in str(caught.value)
    assert "Run the command again" in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("heeds_ranges", [True, False])
def test_a_download_that_is_cut_resumes(server, heeds_ranges):
    server.limit, server.heeds_ranges = 30_000, heeds_ranges
    refusal()
    server.limit = None
    assert fetch() == WEIGHTS
    assert server.requests[1]["Range"] == "bytes=30000-"


def test_kernels_compile_only_while_the_weights_arrive(server, monkeypatch):
    started, start = [], children.start_optional
    monkeypatch.setattr(children, "start_optional", lambda line: started.append(start(line)) or started[-1])
    fetch()
    assert 1 <= len(started) <= 4
    assert all(child.returncode is not None and "rehearsals" in child.args[-1] for child in started)


def test_a_whole_download_is_never_asked_for_again(server):
    assert fetch() == fetch() == WEIGHTS
    [request] = server.requests
    assert "torch" not in request["User-Agent"]


def test_wrong_content_is_thrown_away(server):
    server.content = WEIGHTS[::-1]
    assert "damaged" in refusal()
    server.content = WEIGHTS
    assert fetch() == WEIGHTS


def test_a_refusal_is_named_and_its_page_is_not_kept(server):
    server.status = 503
    assert "503" in refusal()
    server.status = None
    assert fetch() == WEIGHTS


def test_with_no_network_the_message_offers_a_folder(server):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        server.port = deaf.getsockname()[1]
        assert "--model a folder" in refusal()


def test_overlapping_loads_stay_private_and_keep_what_others_set(monkeypatch):
    monkeypatch.setattr(hub.constants, "HF_HUB_DISABLE_TELEMETRY", False)
    monkeypatch.delenv("HF_HUB_DISABLE_TELEMETRY", raising=False)
    first = hub.privately()
    first.__enter__()
    with hub.privately():
        monkeypatch.setenv("SET_MEANWHILE", "1")
        first.__exit__(None, None, None)
        assert hub.constants.HF_HUB_DISABLE_TELEMETRY and os.environ["HF_HUB_DISABLE_TELEMETRY"]
    assert not hub.constants.HF_HUB_DISABLE_TELEMETRY and "HF_HUB_DISABLE_TELEMETRY" not in os.environ
    assert os.environ["SET_MEANWHILE"] == "1"


def test_a_model_that_lacks_an_optional_file_is_asked_for_once(tmp_path, monkeypatch):
    (tmp_path / "needed").touch()
    monkeypatch.setattr(hub, "cached_folder", lambda name: tmp_path)
    monkeypatch.setattr(hub.hub, "snapshot_download", None)
    assert hub.snapshot("some/model", ["needed"], ["optional"]) == tmp_path
    monkeypatch.setattr(hub.hub, "snapshot_download", lambda *_, **__: tmp_path)
    with pytest.raises(lw.LatticeworkError, match=f"some/model: it has no {SAFETENSORS}"):
        hub.snapshot("some/model", [SAFETENSORS], [])
