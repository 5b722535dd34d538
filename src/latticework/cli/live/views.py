"""Where the results of live audio go: a terminal, a pipe or a file."""

import itertools
import json
import re
import select
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.live import Live
from rich.text import Text

from latticework._runtime.files import blame, write_stdout
from latticework.errors import FileError
from latticework.io.audio import Recording, Samples
from latticework.io.audio.pipes import STANDARD_INPUT
from latticework.io.corpus import Utterance
from latticework.io.formats import FORMATS, encode, render
from latticework.io.outputs import Outputs, Receipt
from latticework.text import join_words
from latticework.transcript import Transcript

_JSON_LINES = "jsonl"
_CUE_NUMBER = re.compile(r"^\d+(?=\n[\d:,.]+ --> )", re.MULTILINE)
_REST = 50  # a file is written again only after this many times as long as writing it took


class View:
    """Takes the results of one stream. This one shows nothing."""

    shows_partials = False

    def __init__(self, name: str) -> None:
        self.name = name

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
    source: Path, stream: bool, format: str | None, output: str | None, inputs: list[Path], overwrite: bool
) -> View:
    """The view that the options ask for. Raises if a file that must be kept is in the way."""
    name = "stdin" if source == STANDARD_INPUT else source.stem
    is_watched = stream and sys.stdout.isatty()
    if output is not None and output != "-":
        path, item = Path(output), Utterance(name, Recording(source), name)
        suffix = "" if path.is_dir() else path.suffix[1:].lower()
        if stream and suffix == _JSON_LINES and format in (None, "json"):
            format = _JSON_LINES
        format = format or (suffix if suffix in FORMATS else "txt")
        in_folder = output.endswith(("/", "\\")) or path.is_dir()
        outputs = Outputs(path, format, in_folder=in_folder, inputs=inputs, overwrite=overwrite)
        outputs.earlier(item)
        return Document(
            Terminal(name) if is_watched else View(name),
            format,
            # No digest of the source, so no later run takes this result for its own.
            lambda content: outputs.write(item, content, Receipt("", {})),
            rewrites=stream and format != "html" and (in_folder or path.is_file() or not path.exists()),
        )
    if not stream or format in ("textgrid", "html"):
        return Document(View(name), format or "txt", write_stdout, rewrites=False)
    if is_watched and format in (None, "txt"):
        return Terminal(name)
    return JsonLines(name) if format in (None, "json") else Lines(name, format)


class Terminal(View):
    """A line for each final, and below them the partial result, dimmed, which changes in place."""

    shows_partials = True

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._live, self._shown = Live(console=Console(), auto_refresh=False, transient=True), ""

    def partial(self, guess: Transcript) -> None:
        if guess.text != self._shown:
            self._shown = guess.text
            self._live.start()
            self._live.update(Text(guess.text, "dim"), refresh=True)

    def final(self, utterance: Transcript) -> None:
        self._shown = ""
        self._live.update(Text())
        self._live.console.print(Text(utterance.text))

    def close(self) -> None:
        self._live.stop()


class JsonLines(View):
    """An object for each final, and for each change of the partial text."""

    shows_partials = True

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._shown = ""

    def partial(self, guess: Transcript) -> None:
        _check_reader()
        if guess.text != self._shown:
            self._shown = guess.text
            write_stdout(encode(_json_line(guess, is_final=False)))

    def final(self, utterance: Transcript) -> None:
        self._shown = ""
        write_stdout(encode(_json_line(utterance, is_final=True)))


class Lines(View):
    """The finals in a format that can grow at its end: txt, ctm, srt or vtt."""

    def __init__(self, name: str, format: str) -> None:
        super().__init__(name)
        self._format, self._numbers = format, itertools.count(1)
        self._header = self._unwritten = render(Transcript(name, 0, "", ()), format).lstrip()

    def partial(self, guess: Transcript) -> None:
        _check_reader()

    def final(self, utterance: Transcript) -> None:
        text = render(replace(utterance, alternatives=()), self._format).removeprefix(self._header)
        write_stdout(encode(self._unwritten + _CUE_NUMBER.sub(lambda _: str(next(self._numbers)), text)))
        self._unwritten = ""

    def end(self, duration: float) -> None:
        write_stdout(encode(self._unwritten))


class Document(View):
    """All finals as one transcript, while `beside` shows them too.

    With `rewrites` it is written whole again as they come, so that even a kill leaves a sound file.
    """

    def __init__(self, beside: View, format: str, write: Callable[[bytes], None], rewrites: bool) -> None:
        super().__init__(beside.name)
        self._beside, self.shows_partials = beside, beside.shows_partials
        self._format, self._write = format, write
        self._finals: list[Transcript] = []
        self._is_stale, self._due = False, 0.0 if rewrites else np.inf
        self._sound, self._rate = tempfile.TemporaryFile() if format == "html" else None, 0  # noqa: SIM115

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
            self._save(self._finals[-1].duration)
            self._due = began + _REST * (time.monotonic() - began)

    def _save(self, duration: float) -> None:
        self._is_stale = False
        if self._format == _JSON_LINES:
            self._write(encode("".join(_json_line(each, is_final=True) for each in self._finals)))
        else:
            self._write(encode(render(self._transcript(duration), self._format)))

    def _transcript(self, duration: float) -> Transcript:
        words = tuple(word for each in self._finals for word in each.words)
        joined = Transcript(self.name, duration, join_words(word.word for word in words), words)
        whole = replace(self._finals[0], duration=duration) if len(self._finals) == 1 else joined
        if self._sound and self._sound.tell():
            self._sound.flush()
            return replace(whole, audio=Samples(np.memmap(self._sound, np.float32, "r"), self._rate))
        return whole


def _json_line(result: Transcript, is_final: bool) -> str:
    document = json.loads(render(result, "json"))
    line = {"final": is_final, "time": document["duration"]}
    line |= {key: document[key] for key in ("text", "words", "nbest") if key in document}
    return json.dumps(line, ensure_ascii=False) + "\n"


def _check_reader() -> None:
    """Notice a closed pipe even while nobody speaks, and so nothing is written."""
    with suppress(AttributeError, OSError):  # Windows has no poll, and a stand-in for stdout no descriptor
        watch = select.poll()
        watch.register(sys.stdout, select.POLLERR)
        if watch.poll(0):
            raise FileError("standard output", "Broken pipe")
