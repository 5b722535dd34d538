"""Where the results of live audio go: a terminal, a pipe or a file."""

import itertools
import re
import select
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.live import Live
from rich.text import Text

from latticework._runtime.digests import digest_file
from latticework._runtime.files import blame
from latticework.cli.terminal import printable, show
from latticework.errors import FileError
from latticework.io.audio import Samples
from latticework.io.audio.pipes import STANDARD_INPUT, is_file
from latticework.io.formats import FORMATS, CueLimits, encode, render
from latticework.io.formats.json import live_line
from latticework.io.outputs import Receipt, resolve_output
from latticework.text import join_words
from latticework.transcript import Transcript

Render = Callable[[Transcript], str]

_CUE_NUMBER = re.compile(r"^\d+(?=\n[\d:,.]+ --> )", re.MULTILINE)
_LINGER = 1.0  # seconds after its utterance for which a cue may stay
_LAG = 1.0  # seconds after its start by which a word is in the partial result
_REST = 50  # a file is written again only after this many times as long as writing it took
_IN_USE = 5, 32  # Windows refuses to replace a file while a player or a virus scanner has it open


class View:
    """Takes the results of one stream. This one shows nothing."""

    shows_partials = False

    def __init__(self, name: str) -> None:
        self.name, self._shown = name, ""  # the partial text that was last shown

    def hear(self, block: Samples) -> None:
        """Take the next samples."""

    def partial(self, guess: Transcript) -> None:
        """Take the words after the last final."""

    def final(self, utterance: Transcript) -> None:
        """Take words that will not change."""

    def end(self, duration: float) -> None:
        """All finals have come."""

    def close(self) -> None:
        """Called in any case, also after a fault."""


def choose_view(
    source: Path, stream: bool, output: str | None, format: str | None, cues: CueLimits, **rules: Any
) -> View:
    """The view that the options ask for. Raises if a file that must be kept is in the way.

    `rules` are those of `Outputs`.
    """
    name = "stdin" if source == STANDARD_INPUT else source.stem
    is_watched = stream and sys.stdout.isatty()
    is_jsonl = stream and (output or "").lower().endswith(".jsonl")
    is_piped = stream and output in (None, "-") and not is_watched
    format, outputs = resolve_output(
        output, format or ("json" if is_jsonl or is_piped else None), "txt", **rules
    )
    row, as_text = FORMATS[format], partial(render, format=format, **asdict(cues))

    if outputs is None:
        if is_watched and format == "txt":
            return Terminal(name)
        if stream and format == "json":
            return JsonLines(name)
        if stream and row.grows:
            return Lines(name, as_text)
        return Document(View(name), as_text, show, rewrites=False, has_sound=row.needs_audio)

    # With no `source` in its receipt, no later run skips it. Audio from a pipe is never that of a later run.
    receipt = Receipt(recording=digest_file(source) if is_file(source) else uuid.uuid4().hex)
    outputs.check(name, receipt.recording)
    target = outputs.target(name)
    return Document(
        Terminal(name) if is_watched else View(name),
        None if is_jsonl and format == "json" else as_text,
        partial(outputs.write, name, receipt=receipt),
        # A page takes too long to be written again and again, and a pipe cannot be.
        rewrites=stream and not row.needs_audio and (target.is_file() or not target.exists()),
        has_sound=row.needs_audio,
    )


class Terminal(View):
    """A line for each final, and below them the partial result, dimmed, which changes in place."""

    shows_partials = True

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._live = Live(console=Console(), auto_refresh=False, transient=True)

    def partial(self, guess: Transcript) -> None:
        if guess.text != self._shown:
            self._shown = guess.text
            self._live.start()
            self._live.update(Text(printable(guess.text), "dim"), refresh=True)

    def final(self, utterance: Transcript) -> None:
        self._shown = ""
        self._live.update(Text())
        self._live.console.print(Text(printable(utterance.text)))

    def close(self) -> None:
        self._live.stop()


class JsonLines(View):
    """An object for each final, and for each change of the partial text."""

    shows_partials = True

    def partial(self, guess: Transcript) -> None:
        _check_reader()
        if guess.text != self._shown:
            self._shown = guess.text
            show(encode(live_line(guess, is_final=False)))

    def final(self, utterance: Transcript) -> None:
        self._shown = ""
        show(encode(live_line(utterance, is_final=True)))


class Lines(View):
    """The finals in a format that can grow at its end.

    A short cue stays on into the silence after it. Such a final is held until that silence has been heard.
    """

    def __init__(self, name: str, as_text: Render) -> None:
        super().__init__(name)
        self._as_text, self._numbers = as_text, itertools.count(1)
        self._header = self._unwritten = as_text(Transcript(name, 0, "", ())).lstrip()
        self._held: Transcript | None = None

    def partial(self, guess: Transcript) -> None:
        _check_reader()
        if self._held and guess.duration >= self._held.duration + _LINGER + _LAG:
            self._release(guess)

    def final(self, utterance: Transcript) -> None:
        self._release(utterance)
        self._held = held = replace(utterance, alternatives=())
        if self._as_text(held) == self._as_text(replace(held, duration=held.duration + _LINGER)):
            self._release(held)

    def end(self, duration: float) -> None:
        self._release(Transcript(self.name, duration, "", ()))
        show(encode(self._unwritten))

    def _release(self, following: Transcript) -> None:
        held, self._held = self._held, None
        if held:
            starts = (word.start for word in following.words if word.start is not None)
            silent_until = min(next(starts, following.duration), held.duration + _LINGER)
            text = self._as_text(replace(held, duration=max(held.duration, silent_until)))
            text = _CUE_NUMBER.sub(lambda _: str(next(self._numbers)), text.removeprefix(self._header))
            show(encode(self._unwritten + text))
            self._unwritten = ""


class Document(View):
    """All finals as one transcript or, with no `as_text`, as JSON Lines, while `beside` shows them too.

    With `rewrites` it is written whole again as they come, so that even a kill leaves a sound file.
    """

    def __init__(
        self,
        beside: View,
        as_text: Render | None,
        write: Callable[[bytes], None],
        rewrites: bool,
        has_sound: bool,
    ) -> None:
        super().__init__(beside.name)
        self._beside, self.shows_partials = beside, beside.shows_partials
        self._as_text, self._write = as_text, write
        self._finals: list[Transcript] = []
        self._is_stale, self._due = False, 0.0 if rewrites else np.inf
        self._sound, self._rate = tempfile.TemporaryFile() if has_sound else None, 0  # noqa: SIM115

    def hear(self, block: Samples) -> None:
        if self._sound:
            self._rate = block.sample_rate
            with blame(tempfile.gettempdir()):
                self._sound.write(block.samples.tobytes())

    def partial(self, guess: Transcript) -> None:
        self._beside.partial(guess)
        self._save_if_due()

    def final(self, utterance: Transcript) -> None:
        self._finals.append(utterance)
        self._is_stale = True
        self._beside.final(utterance)
        self._save_if_due()

    def end(self, duration: float) -> None:
        self._save(duration)

    def close(self) -> None:
        self._beside.close()
        if self._is_stale:
            self._save(self._finals[-1].duration)
        if self._sound:
            self._sound.close()

    def _save_if_due(self) -> None:
        if self._is_stale and (began := time.monotonic()) >= self._due:
            try:
                self._save(self._finals[-1].duration)
            except FileError as error:
                if getattr(error.__cause__, "winerror", None) not in _IN_USE:
                    raise
                self._is_stale = True
            self._due = began + _REST * (time.monotonic() - began)

    def _save(self, duration: float) -> None:
        self._is_stale = False
        if self._as_text:
            self._write(encode(self._as_text(self._transcript(duration))))
        else:
            self._write(encode("".join(live_line(each, is_final=True) for each in self._finals)))

    def _transcript(self, duration: float) -> Transcript:
        words = tuple(word for each in self._finals for word in each.words)
        joined = Transcript(self.name, duration, join_words(word.word for word in words), words)
        whole = replace(self._finals[0], duration=duration) if len(self._finals) == 1 else joined
        if self._sound and self._sound.tell():
            self._sound.flush()
            return replace(whole, audio=Samples(np.memmap(self._sound, np.float32, "r"), self._rate))
        return whole


def _check_reader() -> None:
    """Notice a closed pipe even while nobody speaks, and so nothing is written."""
    with suppress(AttributeError, OSError):  # Windows has no poll, and a stand-in for stdout no descriptor
        watch = select.poll()
        watch.register(sys.stdout, select.POLLERR)
        # macOS cannot poll a device, such as a terminal, and answers POLLNVAL.
        if any(events & (select.POLLERR | select.POLLHUP) for _, events in watch.poll(0)):
            raise FileError("standard output", "Broken pipe")
