"""The endpoints. Those for transcriptions and models are as OpenAI's API defines them."""

import asyncio
import functools
import json
import logging
import math
import socket
import threading
import time
import zlib
from collections.abc import Callable, Collection
from contextlib import closing, suppress
from dataclasses import asdict
from pathlib import Path
from typing import IO, Any

import uvicorn
from fastapi import FastAPI, Request, Response, WebSocket, WebSocketDisconnect
from starlette.datastructures import FormData, QueryParams, UploadFile
from starlette.exceptions import HTTPException

from latticework.errors import LatticeworkError, OptionsError
from latticework.io.audio.pcm import Pcm
from latticework.io.audio.samples import SAMPLE_RATES
from latticework.io.formats import FORMATS, CueLimits, encode, render
from latticework.io.formats.cues import lay_out
from latticework.io.formats.json import live_line
from latticework.pipeline.alignment.reading import guess_language
from latticework.pipeline.transcription.options import TranscriptionOptions
from latticework.pipeline.transcription.streaming import LiveStream
from latticework.server import MEGABYTE, Refusal, ServerOptions
from latticework.server.gate import IDLE_SECONDS, Gate, as_refusal, is_loopback
from latticework.server.service import Service
from latticework.text.tags import NAMES, code_of
from latticework.transcript import Transcript

_LONGEST_MESSAGE = _LONGEST_FIELD = 1 << 20  # bytes
_MOST_FIELDS = 256
_OF_OPENAI = ("json", "text", "srt", "vtt", "verbose_json")
_OF_ALIGNMENTS = [name for name, row in FORMATS.items() if not row.needs_audio]
_SENTENCES = CueLimits(max_line_width=500, max_lines=1, max_cue_seconds=30)
_POLICY_VIOLATION = 1008  # RFC 6455


def serve(options: TranscriptionOptions, cues: CueLimits, limits: ServerOptions) -> None:
    """Until Ctrl-C or SIGTERM."""
    with listen(limits) as listener:
        service = Service(options, limits)
        service.warm_up()
        host = f"[{limits.host}]" if ":" in limits.host else limits.host
        logging.getLogger("latticework").info("Serving at http://%s:%d/v1", host, listener.getsockname()[1])
        make_server(service, cues).run([listener])


def listen(limits: ServerOptions) -> socket.socket:
    if not (limits.api_key or is_loopback(limits.host)):
        raise OptionsError(
            f"--host {limits.host} lets other machines in, so it needs LATTICEWORK_API_KEY or --api-key"
        )
    family = socket.AF_INET6 if ":" in limits.host else socket.AF_INET
    try:
        listener = socket.create_server((limits.host, limits.port), family=family)
    except OSError as error:
        raise LatticeworkError(
            f"cannot listen on {limits.host}, port {limits.port}: {error.strerror}"
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each reply waits 40 ms for an ACK
    return listener


def make_server(service: Service, cues: CueLimits) -> uvicorn.Server:
    async def pass_on(request: Request, error: Exception) -> Response:
        raise error  # to the gate

    app = FastAPI(
        openapi_url=None,  # its pages load scripts from elsewhere
        exception_handlers={HTTPException: pass_on},
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    routes = _Routes(service, cues)
    app.get("/health")(routes.health)
    app.get("/v1/models")(routes.models)
    app.get("/v1/models/{name:path}")(routes.model)
    app.post("/v1/audio/transcriptions")(routes.transcriptions)
    app.post("/v1/audio/alignments")(routes.alignments)
    app.websocket("/v1/audio/stream")(routes.stream)
    app.add_middleware(Gate, options=service.limits)
    quiet: dict[str, Any] = {"log_level": "warning", "access_log": False, "server_header": False}
    # A pong may wait behind audio, and a stream that is idle ends anyway.
    return uvicorn.Server(uvicorn.Config(app, ws_max_size=_LONGEST_MESSAGE, ws_ping_timeout=None, **quiet))


class _Routes:
    def __init__(self, service: Service, cues: CueLimits) -> None:
        self._service, self._cues = service, asdict(cues)
        name = service.transcriber.model.name or "latticework"
        name = Path(name).resolve().name if Path(name).is_dir() else name
        self._model = {"id": name, "object": "model", "created": int(time.time()), "owned_by": "latticework"}

    async def health(self) -> dict[str, Any]:
        return {"status": "ok"}

    async def models(self) -> dict[str, Any]:
        return {"object": "list", "data": [self._model]}

    async def model(self, name: str) -> dict[str, Any]:
        """Any name stands for the one that is served."""
        return self._model

    async def transcriptions(self, request: Request) -> Response:
        async with request.form(max_files=1, max_fields=_MOST_FIELDS, max_part_size=_LONGEST_FIELD) as form:
            upload, format = _upload(form), _choice(form, "response_format", _OF_OPENAI)
            is_streamed = _choice(form, "stream", ["false", "true"]) == "true"
            if is_streamed and format not in ("json", "text"):
                raise Refusal(400, "stream takes the response_format json or text", "stream")
            field = "timestamp_granularities"
            units = set(_texts(form, field))
            if not units <= {"word", "segment"} or (units and format != "verbose_json"):
                raise Refusal(400, f"{field} takes word and segment, with verbose_json", field)
            transcriber = self._service.in_languages(_texts(form, "language") + _texts(form, "languages"))

            def answer(left: threading.Event) -> Response:
                transcript = self._service.transcribe(upload, transcriber, left)
                if is_streamed:
                    return _events(transcript.text)
                if format not in ("json", "verbose_json"):
                    return self._rendered(transcript, "txt" if format == "text" else format)
                usage = {"type": "duration", "seconds": math.ceil(transcript.duration)}
                details = _verbose(transcript, transcriber.language, units) if format != "json" else {}
                document = details | {"text": transcript.text, "usage": usage}
                return Response(
                    encode(json.dumps(document, ensure_ascii=False)), media_type="application/json"
                )

            return await self._while_wanted(request, answer)

    async def alignments(self, request: Request) -> Response:
        async with request.form(max_files=2, max_fields=_MOST_FIELDS, max_part_size=_LONGEST_FIELD) as form:
            upload, text, language = _upload(form), _text(form, "text"), _text(form, "language")
            if not text:
                raise Refusal(400, "text is needed: what is said, as plain text or subtitles", "text")
            format = _choice(form, "response_format", dict.fromkeys(["json", *_OF_ALIGNMENTS]))
            trust = _choice(form, "trust_text", ["false", "true"]) == "true"
            align = functools.partial(
                self._service.align, upload, text.replace("\r\n", "\n"), language, trust
            )
            return await self._while_wanted(request, lambda left: self._rendered(align(left), format))

    def _rendered(self, transcript: Transcript, format: str) -> Response:
        kind = {"json": "application/json", "vtt": "text/vtt"}.get(format, "text/plain")
        return Response(encode(render(transcript, format, **self._cues)), media_type=kind)

    async def _while_wanted(
        self, request: Request, answer: Callable[[threading.Event], Response]
    ) -> Response:
        """After the body, the only message that can come is that the client has left."""
        left, watch = threading.Event(), asyncio.ensure_future(request.receive())
        watch.add_done_callback(lambda _: left.set())
        try:
            return await self._service.run(functools.partial(answer, left))
        finally:
            watch.cancel()

    async def stream(self, client: WebSocket) -> None:
        given = client.query_params.get("sample_rate", "")
        if not (given.isdecimal() and len(given) < 7 and int(given) in SAMPLE_RATES):
            raise Refusal(400, "the address needs ?sample_rate=, from 1000 to 768000", "sample_rate")
        transcriber, pcm = (
            self._service.in_languages(_texts(client.query_params, "language")),
            Pcm(int(given)),
        )
        live = LiveStream(transcriber, pcm.sample_rate)
        await client.accept()
        with suppress(WebSocketDisconnect), closing(_Backlog(client, self._service.limits)) as audio:
            try:
                await self._follow(client, audio, live, pcm)
                await client.close()
            except WebSocketDisconnect:
                raise
            except Exception as error:
                await client.send_json(as_refusal(error).document())
                await client.close(_POLICY_VIOLATION)

    async def _follow(self, client: WebSocket, audio: "_Backlog", live: LiveStream, pcm: Pcm) -> None:
        pending, shown, second = b"", "", pcm.sample_rate * pcm.frame_size

        def hear(content: bytes) -> tuple[list[Transcript], Transcript]:
            return live.advance(pcm.samples(content)), live.partial(preview=False)

        while content := await audio.read(second):
            pending += content
            if size := len(pending) - len(pending) % pcm.frame_size:
                finals, guess = await self._service.run(functools.partial(hear, pending[:size]))
                lines = [live_line(final, True) for final in finals]
                for line in lines + [live_line(guess, False)] * (guess.text != ("" if finals else shown)):
                    await client.send_text(line)
                pending, shown = pending[size:], guess.text
        for final in await self._service.run(live.finish):
            await client.send_text(live_line(final, True))


class _Backlog:
    """A stream's bytes, read ahead of the model, up to the size of an upload.

    A client may send faster than it is heard. Its pings would wait behind that audio, and it would hang up.
    """

    def __init__(self, client: WebSocket, limits: ServerOptions) -> None:
        self._bytes, self._room = asyncio.StreamReader(), limits.max_upload_mb * MEGABYTE
        self._taken = asyncio.Event()
        self.close = asyncio.ensure_future(self._receive(client)).cancel

    async def read(self, size: int) -> bytes:
        """At most so many, and none at the end."""
        try:
            async with asyncio.timeout(IDLE_SECONDS):
                content = await self._bytes.read(size)
        except TimeoutError:
            raise Refusal(408, f"no audio came for {IDLE_SECONDS} s") from None
        self._room += len(content)
        self._taken.set()
        return content

    async def _receive(self, client: WebSocket) -> None:
        while (message := await client.receive())["type"] != "websocket.disconnect":
            if (content := message.get("bytes")) is not None:
                self._bytes.feed_data(content)
                self._room -= len(content)
                while self._room < 0:
                    self._taken.clear()
                    await self._taken.wait()
            elif message["text"] == "end":
                return self._bytes.feed_eof()
            else:
                cause = 'send 16-bit mono samples as binary messages, and then the text "end"'
                return self._bytes.set_exception(Refusal(400, cause))
        return self._bytes.set_exception(WebSocketDisconnect())


def _upload(form: FormData) -> IO[bytes]:
    if not isinstance(file := form.get("file"), UploadFile):
        raise Refusal(
            400, "file is needed, as an upload in multipart/form-data: not a path or an address", "file"
        )
    return file.file


def _text(form: FormData, name: str) -> str | None:
    """A field, which may have been sent as a file."""
    if not isinstance(value := form.get(name), UploadFile):
        return value
    with suppress(UnicodeError):
        if (value.size or 0) <= _LONGEST_FIELD:
            return value.file.read().decode("utf-8-sig")
    raise Refusal(400, f"{name} must be UTF-8 text of at most {_LONGEST_FIELD:,} bytes", name)


def _texts(form: FormData | QueryParams, name: str) -> list[str]:
    """The items of a list, which OpenAI's clients send with brackets after its name."""
    items = [*form.getlist(f"{name}[]"), *form.getlist(name)]
    if any(isinstance(item, UploadFile) for item in items):
        raise Refusal(400, f"{name} must be text, not a file", name)
    return [str(item) for item in items if item]


def _choice(form: FormData, name: str, choices: Collection[str]) -> str:
    """The first is the default."""
    if (value := (_text(form, name) or next(iter(choices))).lower()) not in choices:
        raise Refusal(400, f"{name} must be {' or '.join(choices)}", name, "unsupported_value")
    return value


def _events(text: str) -> Response:
    """Server-sent events, with all of the text as one delta."""
    events = {"type": "transcript.text.delta", "delta": text}, {"type": "transcript.text.done", "text": text}
    return Response(
        "".join(f"data: {json.dumps(each)}\n\n" for each in events), media_type="text/event-stream"
    )


def _verbose(transcript: Transcript, language: str | None, units: Collection[object]) -> dict[str, Any]:
    language = language or (transcript.text and guess_language(transcript.text))
    name = NAMES.get(code_of(language), language).lower().replace("mandarin", "chinese") if language else ""
    document = {
        "task": "transcribe",
        "language": name or "unknown",
        "duration": round(transcript.duration, 3),
    }
    if "word" in units:
        timed = transcript.timed_words()
        document["words"] = [{"word": w.word, "start": round(a, 3), "end": round(b, 3)} for a, b, w in timed]
    if "segment" in units or not units:
        document["segments"] = segments = []
        for number, (cue, lines) in enumerate(lay_out(transcript, _SENTENCES)):
            words, content = [transcript.words[at] for line in lines for at in line], encode(cue.text)
            segments.append(
                {
                    "id": number,
                    "seek": 0,
                    "start": round(words[0].start or 0, 3),
                    "end": round(words[-1].end or 0, 3),
                    "text": " " * cue.text[:1].isascii() + cue.text,  # so that the segments can be joined
                    "tokens": [],
                    "temperature": 0.0,
                    "avg_logprob": sum(math.log(max(word.confidence, 1e-9)) for word in words) / len(words),
                    "compression_ratio": len(content) / len(zlib.compress(content)),
                    "no_speech_prob": 0.0,
                }
            )
    return document
