"""What a live stream asks of a model."""

from abc import ABC, abstractmethod

from latticework.models.protocol import AcousticModel, Decoder
from latticework.models.windows import Window
from latticework.pipeline.transcription.streaming.ring_buffer import RingBuffer
from latticework.transcript import Emissions, Hypothesis

MEMORY = 4.0
"""No listener reads samples from more than this many seconds before the utterance."""

_CONTEXT = 2.0  # seconds on each side of a finished utterance


class Listener(ABC):
    """Makes the first pass over the utterance in progress, one step of audio after another.

    Attributes:
        start: the frame at which the utterance begins. All other frames count from there.
        heard: the sample up to which the steps have come.
        step: the samples of the next step, a multiple of the stride.
        search: the decoder's stream, which has read `frames` frames of the utterance.
    """

    step: int

    def __init__(self, model: AcousticModel, decoder: Decoder, buffer: RingBuffer) -> None:
        self._stride, self._rate = model.stride, model.sample_rate
        self._decoder, self._buffer = decoder, buffer
        self.start = self.heard = self.frames = 0
        self.search = decoder.stream()

    @abstractmethod
    def advance(self) -> None:
        """Take a step. Its samples must be on the buffer."""

    @abstractmethod
    def restart(self, frames: int) -> None:
        """Begin the next utterance this many frames into the present one."""

    @abstractmethod
    def emissions(self, window: Window) -> Emissions:
        """The scores of a finished utterance, for the second pass. They may end a word earlier."""

    def preview(self) -> None:  # noqa: B027
        """Let `guess` know of the samples after the last step. This changes no later result."""

    def guess(self) -> Hypothesis:
        """The best text so far."""
        return self.search.partial()

    def utterance(self, end: int) -> Window:
        """The samples of the utterance up to the sample `end`, with what is known around them."""
        return self._buffer.window(
            self.start * self._stride, end, self._whole(_CONTEXT), max(end, self.heard)
        )

    def _whole(self, seconds: float) -> int:
        """In samples, rounded to whole frames."""
        return max(round(seconds * self._rate / self._stride), 1) * self._stride
