"""What models and searches return. Frames become seconds here and nowhere else."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, Protocol

from latticework.errors import LatticeworkError

if TYPE_CHECKING:
    import numpy as np

Status = Literal["aligned", "estimated", "unspoken"]

LOUDNESS_RATE = 200
"""Values of `Emissions.loudness` per second."""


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
    """

    word: str
    start: float | None
    end: float | None
    confidence: float
    status: Status = "aligned"
    phones: tuple[Phone, ...] | None = None
    speaker: str | None = None
    heard: str | None = None


@dataclass(frozen=True, slots=True)
class Gap:
    """Speech that a text leaves out, with what was heard there. Times are seconds."""

    start: float
    end: float
    text: str


@dataclass(frozen=True, slots=True)
class Cue:
    """One subtitle. `text` has its line breaks and no markup. Times are seconds."""

    start: float
    end: float
    text: str


@dataclass(frozen=True, slots=True)
class Subtitles:
    """A user's subtitle file: its format, its whole content, and its cues in the order of the file."""

    format: Literal["srt", "vtt"]
    document: str
    cues: tuple[Cue, ...]

    @property
    def text(self) -> str:
        return "\n\n".join(cue.text for cue in self.cues)


class Sound(Protocol):
    """A recording, or samples in memory."""

    def blocks(self, sample_rate: int) -> Iterator["np.ndarray"]:
        """Mono float32 samples at this rate, a few seconds at a time."""


@dataclass(frozen=True, slots=True)
class Transcript:
    """Words with times. Every output format starts from this.

    `words` holds the words of `text` in order. `alternatives` holds the n best (text, score), if asked for.
    `subtitles` is the file that `text` came from, if it came from one, so that its cues can be kept.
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

    def word_spans(self) -> list[tuple[int, int]]:
        """The offsets of each word in `text`."""
        spans, end = [], 0
        for word in self.words:
            if (start := self.text.find(word.word, end)) < 0:
                raise LatticeworkError(f"the transcript's text lacks {word.word!r} where its words have it")
            spans.append((start, end := start + len(word.word)))
        return spans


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
