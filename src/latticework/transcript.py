"""What models and searches return. Frames become seconds here and nowhere else."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Literal, Protocol

from latticework.errors import LatticeworkError

if TYPE_CHECKING:
    import numpy as np

Status = Literal["aligned", "estimated", "unspoken"]

LOUDNESS_RATE = 200
"""Values of `Emissions.loudness` per second."""
LATEST_TIME = 1e9
"""Seconds. A file that gives a later time is damaged."""
_LONGEST_ASIDE = 400  # characters of labels and tags between two words
_LINE_END_HYPHEN = re.compile(r"[-\u2010\u2011\xad¬]\s+")


@dataclass(frozen=True, slots=True)
class FrameWord:
    """A word over the frames `start <= t < end`, with a confidence from 0 to 1."""

    word: str
    start: int
    end: int
    confidence: float


@dataclass(frozen=True, slots=True)
class Hypothesis:
    """A decoder's result. `score` is a natural log, and higher is better.

    `is_complete` is False if no path through a decoding graph read every frame and ended in a final state.
    """

    text: str
    score: float
    words: Sequence[FrameWord]
    is_complete: bool = True


@dataclass(frozen=True, slots=True)
class Phone:
    """A phone with times in seconds."""

    phone: str
    start: float
    end: float


@dataclass(frozen=True, slots=True)
class Word:
    """A word with times in seconds, which are None if it is `unspoken`.

    `phones` is None unless an HMM model aligned the text. They cover the word, if it is `aligned`.
    `speaker` is who says it, where that is known. `heard` is what the sound says in place of a text's word.
    `kind` marks a speaker's label or a tag such as "[music]", which is no error if it is `unspoken`.
    `checked` says that a person has confirmed or corrected it on the page.
    """

    word: str
    start: float | None
    end: float | None
    confidence: float
    status: Status = "aligned"
    phones: tuple[Phone, ...] | None = None
    speaker: str | None = None
    heard: str | None = None
    kind: Literal["label", "tag"] | None = None
    checked: bool = False


@dataclass(frozen=True, slots=True)
class Gap:
    """Speech that a text leaves out, with what was heard there. Times are seconds.

    `times` holds the start and the end of each of `text.word_spans(text)`, where they are known.
    """

    start: float
    end: float
    text: str
    times: tuple[tuple[float, float], ...] = ()
    checked: bool = False


@dataclass(frozen=True, slots=True)
class Cue:
    """One subtitle. Times are seconds.

    Attributes:
        text: what is shown, with its line breaks and no markup.
        voices: the speakers that the markup names, each with the offset in `text` at which they begin.
        repeated: how many characters at the start of `text` the cue before has shown, as in rolling captions.
        place: which cue of the user's document this is, counted from 0. None for a new cue.
    """

    start: float
    end: float
    text: str
    voices: tuple[tuple[int, str], ...] = ()
    repeated: int = 0
    place: int | None = None

    @property
    def said(self) -> str:
        """The text that is new in this cue."""
        return self.text[self.repeated :]


@dataclass(frozen=True, slots=True)
class Subtitles:
    """A user's subtitle file: its format, its whole content, and its cues in the order of the speech.

    The cues' times and texts are printed into the document when it is written, wherever they differ from it.
    """

    format: str
    document: str
    cues: tuple[Cue, ...]

    @property
    def text(self) -> str:
        return "\n\n".join(cue.said for cue in self.cues if cue.said)

    def spans(self) -> list[tuple[int, int]]:
        """The offsets in `text` of what each cue says."""
        spans, start = [], 0
        for cue in self.cues:
            spans.append((start, start + len(cue.said)))
            start += len(cue.said) + 2 * bool(cue.said)
        return spans

    def voices(self) -> list[tuple[int, str | None]]:
        """The offsets in `text` from which each voice speaks. A voice lasts no longer than its cue."""
        found: dict[int, str | None] = {}
        for cue, (start, _) in zip(self.cues, self.spans(), strict=True):
            found[start] = None
            found |= {start + max(offset - cue.repeated, 0): name for offset, name in cue.voices if cue.said}
        return list(found.items())


class Sound(Protocol):
    """A recording, or samples in memory."""

    def blocks(self, sample_rate: int) -> Iterator["np.ndarray"]:
        """Mono float32 samples at this rate, a few seconds at a time."""


@dataclass(frozen=True, slots=True)
class Transcript:
    """Words with times. Every output format starts from this.

    `words` holds the words of `text` in order. It may lack the labels and tags.
    `alternatives` holds the n best (text, score), if asked for.
    `subtitles` is the file whose `text` this is, if there is one, so that its cues can be kept.
    `audio` is what was heard, for a page to play or a plot to show. Comparisons ignore it.
    """

    id: str
    duration: float
    text: str
    words: tuple[Word, ...]
    gaps: tuple[Gap, ...] = ()
    alternatives: tuple[tuple[str, float], ...] = ()
    subtitles: Subtitles | None = None
    audio: Sound | None = field(default=None, compare=False, repr=False)

    def timed_words(self) -> list[tuple[float, float, Word]]:
        """The words that are spoken, each after its start and its end."""
        return [(w.start, w.end, w) for w in self.words if w.start is not None and w.end is not None]

    def voices(self) -> list[tuple[int, str | None]]:
        """The offsets in `text` at which the speaker changes, each with the new one."""
        found: list[tuple[int, str | None]] = []
        for word, (start, _) in zip(self.words, self.word_spans(), strict=True):
            if word.speaker != (found[-1][1] if found else None):
                found.append((start, word.speaker))
        return found

    def word_spans(self) -> list[tuple[int, int]]:
        """The offsets of each word in `text`."""
        text, spans, end = self.text, [], 0
        words = [word.word for word in self.words]
        if text == " ".join(words):  # as a transcription's is
            starts = accumulate([len(word) + 1 for word in words], initial=0)
            return [(start, following - 1) for start, following in pairwise(starts)]
        for word, following in pairwise([*words, ""]):
            start = end + text.startswith(" ", end)
            if text.startswith(word, start) and text.startswith((" ", "\n", following), start + len(word)):
                end = start + len(word)
            else:
                start, end = _find_word(text, word, following, end)
            spans.append((start, end))
        return spans


def _find_word(text: str, word: str, following: str, at: int) -> tuple[int, int]:
    """Best where it stands whole, as "I" does only once in "INTERVIEWER: [I think] I see"."""
    first = None
    for start, end in _occurrences(text, word, at):
        before, first = text[at:start], first or (start, end)
        if len(before) > _LONGEST_ASIDE:
            break
        is_in_tag = sum(map(before.count, "[(（【")) > sum(map(before.count, "])）】"))
        runs_on = text[end : end + 1].isalnum() or text.startswith((":", "："), end)
        meets_next = following and text.startswith(following, end)
        if not is_in_tag and not before[-1:].isalnum() and (meets_next or not runs_on):
            return start, end
    if first is None:
        raise LatticeworkError(f"the transcript's text lacks {word!r} where its words have it")
    return first


def _occurrences(text: str, word: str, at: int) -> Iterator[tuple[int, int]]:
    """Also where the end of a line has broken the word in two."""
    while (start := text.find(word[:1], at)) >= 0:
        if text.startswith(word, start):
            yield start, start + len(word)
        elif joint := _LINE_END_HYPHEN.search(text, start, start + len(word) + _LONGEST_ASIDE):
            head = text[start : joint.start()]
            tail = word[len(head) :].removeprefix("-")
            if word.startswith(head) and text.startswith(tail, joint.end()):
                yield start, joint.end() + len(tail)
        at = start + 1


@dataclass(frozen=True, slots=True)
class Emissions:
    """A model's scores for a recording, or for one stretch of it.

    Attributes:
        log_probs: float32 [T, V], natural logs. Frame t begins at sample t * stride.
        loudness: float32, the audio's power in dB below full scale, `LOUDNESS_RATE` values a second.
        samples: the length of the audio.
        stride: samples per frame.
        sample_rate: samples per second.
        spiky: whether a sound shows in a frame or two, as with CTC, and not for as long as it lasts.
        sound: the mono samples of one stretch, for a second model to hear. None once stretches are joined.
    """

    log_probs: "np.ndarray"
    loudness: "np.ndarray"
    samples: int
    stride: int
    sample_rate: int
    spiky: bool = True
    sound: "np.ndarray | None" = None

    @property
    def duration(self) -> float:
        return self.samples / self.sample_rate

    def without_scores(self) -> "Emissions":
        """What is left to keep of a stretch that has been searched."""
        no_frames = self.log_probs[:0].copy()
        return Emissions(no_frames, self.loudness, self.samples, self.stride, self.sample_rate, self.spiky)

    def seconds(self, frames: "np.ndarray") -> "np.ndarray":
        """The times at which these frames begin, within the recording. Frames may be fractional."""
        return (frames * float(self.stride)).clip(0, self.samples) / self.sample_rate
