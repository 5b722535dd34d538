"""A server on loopback, with a model that hears tones, as the official client and others use it."""

import http.client
import io
import json
import logging
import tempfile
import threading
import time
import wave
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import httpx2
import numpy as np
import openai
import pytest
from tone_model import RATE, ToneModel, pcm, say
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import latticework as lw
from latticework.io.formats import CueLimits
from latticework.models import registry
from latticework.pipeline.transcription.options import TranscriptionOptions
from latticework.server import ServerOptions, gate, routes
from latticework.server.service import Service

SOUND, TEXT = say(0.4, "the lamp", 3.0, "is lit", 0.4), "the lamp is lit"
PATH = "/v1/audio/transcriptions"


def wav(samples):
    with wave.open(content := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes(pcm(samples).tobytes())
    return content.getvalue()


class HeldModel(ToneModel):
    """Holds each window of a long recording until it is let go."""

    name, languages = "tones", ("en", "de")

    def __init__(self):
        super().__init__()
        self.holding, self.go = threading.Event(), threading.Event()

    def score(self, clips):
        if len(clips[0]) > 10 * RATE:
            self.holding.set()
            assert self.go.wait(60)
        return super().score(clips)


@pytest.fixture
def serve(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(registry, "_load", None)
    with ExitStack() as stack:

        def start(**given):
            model, limits = HeldModel(), ServerOptions(port=0, **given)
            listener = stack.enter_context(routes.listen(limits))
            chosen = TranscriptionOptions(model=model, language="en")
            server = routes.make_server(Service(chosen, limits), CueLimits())
            (thread := threading.Thread(target=server.run, args=([listener],))).start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            stack.callback(model.go.set)
            host = f"127.0.0.1:{listener.getsockname()[1]}"
            plain = stack.enter_context(httpx2.Client(base_url=f"http://{host}", trust_env=False))
            client = openai.OpenAI(
                base_url=f"http://{host}/v1", api_key="k", max_retries=0, http_client=plain
            )

            def create(content=wav(SOUND), **fields):  # noqa: B008
                return client.audio.transcriptions.create(
                    file=("../a.wav", content), model="whisper-1", **fields
                )

            def stream(query=f"sample_rate={RATE}", **how):
                return connect(f"ws://{host}/v1/audio/stream?{query}", proxy=None, **how)

            return SimpleNamespace(
                model=model, host=host, http=plain, client=client, create=create, stream=stream
            )

        yield start
    assert not list(tmp_path.iterdir())


def eventually(is_true):
    deadline = time.monotonic() + 60
    while not is_true():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def status_of_stream(server, *query, **how):
    try:
        with server.stream(*query, **how):
            return 101
    except InvalidStatus as error:
        return error.response.status_code


def test_the_official_client_gets_every_format(serve, caplog):
    caplog.set_level(logging.DEBUG, "latticework")
    server, expected = serve(), lw.transcribe(pcm(SOUND), ToneModel(), sample_rate=RATE)
    assert server.create(prompt="Lamps.", temperature=0.2).text == TEXT
    for format, ours in (("text", "txt"), ("srt", "srt"), ("vtt", "vtt")):
        assert server.create(response_format=format) == lw.render(expected, ours)
    plain = server.create(response_format="verbose_json", language="de")
    assert (plain.language, plain.duration, plain.words) == ("german", expected.duration, None)
    assert [segment.text for segment in plain.segments] == [" the lamp", " is lit"]
    assert plain.segments[1].start == pytest.approx(expected.words[2].start, abs=1e-3)
    type(plain).model_validate(plain.to_dict())
    timed = server.create(response_format="verbose_json", timestamp_granularities=["word"])
    assert [(w.word, w.end) for w in timed.words] == [(w.word, round(w.end, 3)) for w in expected.words]
    assert server.create(wav(say(1.0)), response_format="verbose_json").segments == []
    assert [each.id for each in server.client.models.list()] == [server.client.models.retrieve("a/b").id]
    assert "lamp" not in caplog.text


def test_the_fields_of_openais_newer_models(serve):
    server = serve()
    delta, done = server.create(stream=True, keywords=["lamp"])
    assert (delta.type, delta.delta) == ("transcript.text.delta", TEXT)
    assert (done.type, done.text) == ("transcript.text.done", TEXT)
    assert server.create(languages=["de"], response_format="verbose_json").language == "german"
    assert server.create(languages=["de", "en"]).text == TEXT


def test_faults_come_in_openais_form(serve, tmp_path):
    server = serve()
    for fields, param, cause in (
        ({"language": "zh"}, "language", "cannot write Mandarin"),
        ({"language": "../model"}, "language", "unknown"),
        ({"response_format": "diarized_json"}, "response_format", "must be json or text"),
        ({"timestamp_granularities": ["word"]}, "timestamp_granularities", "with verbose_json"),
        ({"stream": True, "response_format": "srt"}, "stream", "json or text"),
        ({"languages": ["en", "zh"]}, "language", "cannot write Mandarin"),
        ({"content": b"no audio at all"}, "file", "not audio"),
        ({"content": wav(SOUND)[:50_000]}, "file", "cut short"),
        ({"content": b""}, "file", "empty"),
    ):
        with pytest.raises(openai.BadRequestError, match=cause) as caught:
            server.create(**fields)
        assert (caught.value.param, caught.value.type) == (param, "invalid_request_error")
        assert str(tmp_path) not in caught.value.message
    assert server.http.post(PATH, data={"file": "a.wav"}).json()["error"]["param"] == "file"
    damaged = server.http.post(PATH, content=b"--a", headers={"content-type": "multipart/form-data"})
    assert (damaged.status_code, server.http.get("/docs").json()["error"]["message"]) == (400, "Not Found")


def test_a_failure_logs_no_words(serve, caplog):
    server = serve()
    server.model.score = lambda clips: {}[TEXT]
    with pytest.raises(openai.InternalServerError):
        server.create()
    assert "KeyError" in caplog.text
    assert TEXT not in caplog.text


def test_aligning(serve):
    server = serve()

    def align(text, **fields):
        return server.http.post(
            "/v1/audio/alignments", files={"file": wav(SOUND)}, data={"text": text} | fields
        )

    expected = lw.align(pcm(SOUND), "The old lamp is lit.", ToneModel(), sample_rate=RATE)
    assert align("The old lamp is lit.").text == lw.render(expected, "json")
    assert "The lamp" in align("The lamp is lit.", response_format="srt", trust_text="true").text
    files = {"file": wav(SOUND), "text": b"The old lamp is lit."}
    assert server.http.post("/v1/audio/alignments", files=files).text == lw.render(expected, "json")
    assert align("").json()["error"]["param"] == "text"
    assert align("Quite another recording, of many more words than that.").status_code == 400


def test_a_stream_gives_partial_and_final_results(serve):
    server, content = serve(), pcm(SOUND).tobytes()
    with server.stream() as client:
        for start in range(0, len(content), 3333):
            client.send(content[start : start + 3333])
        client.send("end")
        results = [json.loads(message) for message in client]
    assert [result["text"] for result in results if result["final"]] == ["the lamp", "is lit"]
    assert not results[0]["final"]
    with server.stream() as client:
        client.send("{}")
        assert "binary messages" in json.loads(client.recv())["error"]["message"]
    assert status_of_stream(server, "sample_rate=5") == 400


@pytest.mark.parametrize("is_roomy", [True, False])
def test_a_stream_is_read_ahead_of_the_model_as_far_as_there_is_room(serve, is_roomy):
    server, content = serve(max_upload_mb=200 if is_roomy else 0.01), pcm(np.tile(SOUND, 4)).tobytes()
    score = server.model.score
    server.model.score = lambda clips: (not is_roomy or server.model.go.wait(60)) and score(clips)
    with server.stream(compression=None, max_queue=None) as client:
        for start in range(0, len(content), 30_001):
            client.send(content[start : start + 30_001])
        assert client.ping().wait(30)
        server.model.go.set()
        client.send("end")
        results = [json.loads(message) for message in client]
    assert " ".join(result["text"] for result in results if result["final"]) == " ".join([TEXT] * 4)


def test_pages_of_other_origins_are_kept_out(serve):
    server = serve()
    for headers in ({"origin": "https://example.com"}, {"origin": "null"}, {"host": "example.com"}):
        assert server.http.post(PATH, files={"file": wav(SOUND)}, headers=headers).status_code == 403
    assert status_of_stream(server, origin="http://127.0.0.1:1") == 403
    assert status_of_stream(server, origin=f"http://{server.host}") == 101
    assert not server.model.heard


def test_a_key(serve):
    server = serve(api_key="k")
    assert server.create().text == TEXT
    with pytest.raises(openai.AuthenticationError):
        server.client.with_options(api_key="other").models.list()
    assert (server.http.post(PATH).status_code, server.http.get("/health").status_code) == (401, 200)
    assert status_of_stream(server) == 401
    assert status_of_stream(server, additional_headers={"Authorization": "Bearer k"}) == 101


def test_another_host_needs_a_key(cli, monkeypatch):
    monkeypatch.delenv("LATTICEWORK_API_KEY", raising=False)
    monkeypatch.setattr(routes.socket, "create_server", None)
    refused = cli("serve", "--host", "0.0.0.0")
    assert (refused.status, "needs LATTICEWORK_API_KEY" in refused.err) == (2, True)


def test_the_limits_on_size_and_length(serve):
    server = serve(max_upload_mb=0.3, max_audio_seconds=5)
    for content, code in ((wav(say(10.0)), "upload_too_large"), (wav(say(6.0)), "audio_too_long")):
        with pytest.raises(openai.APIStatusError) as caught:
            server.create(content)
        assert (caught.value.status_code, caught.value.code) == (413, code)
    request = server.http.build_request("POST", PATH, files={"file": wav(say(10.0))})
    kind = {"content-type": request.headers["content-type"]}
    assert server.http.post(PATH, content=iter([request.read()]), headers=kind).status_code == 413
    assert not server.model.heard


def test_a_long_file_holds_up_no_short_one_and_the_rest_are_refused(serve, tmp_path):
    server = serve(max_requests=2, max_streams=1)
    long = wav(np.tile(SOUND, 6))
    with ThreadPoolExecutor(2) as clients:
        first = clients.submit(server.create, long)
        assert server.model.holding.wait(60)
        assert server.create().text == TEXT
        second = clients.submit(server.create, long)
        eventually(lambda: len(list(tmp_path.iterdir())) == 2)  # each upload has a folder
        with pytest.raises(openai.RateLimitError):
            server.create()
        with server.stream():
            assert (status_of_stream(server), server.http.get("/health").status_code) == (429, 200)
        server.model.go.set()
        assert first.result().text == second.result().text == " ".join([TEXT] * 6)


def test_a_client_that_leaves_stops_its_work(serve, monkeypatch):
    monkeypatch.setattr("latticework.models.protocol._MOST_AHEAD", 2)
    server = serve(max_requests=1)
    request = server.http.build_request("POST", PATH, files={"file": wav(np.tile(SOUND, 60))})
    client = http.client.HTTPConnection(server.host)
    client.request("POST", PATH, request.read(), dict(request.headers))
    assert server.model.holding.wait(60)
    client.close()
    for _ in range(3):  # the server reads its sockets in turn
        assert server.http.get("/health").status_code == 200
    server.model.go.set()
    eventually(lambda: server.http.post(PATH).status_code == 400)
    assert sum(server.model.heard) < 20 * len(SOUND)


def test_a_stalled_client_loses_its_place(serve, monkeypatch):
    for module in (gate, routes):
        monkeypatch.setattr(module, "IDLE_SECONDS", 0.05)
    server = serve()
    client = http.client.HTTPConnection(server.host)
    client.request(
        "POST", PATH, b"--a", {"content-type": "multipart/form-data; boundary=a", "content-length": 99}
    )
    assert client.getresponse().status == 408
    client.close()
    with server.stream() as stream:
        assert "no audio came" in stream.recv()
