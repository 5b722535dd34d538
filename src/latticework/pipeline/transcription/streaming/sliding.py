"""CTC networks, which hear a whole clip at once, on a window that slides along the stream."""

import time
from dataclasses import replace

import numpy as np

from latticework.models.protocol import AcousticModel, Decoder
from latticework.models.seams import spliced
from latticework.models.windows import Window
from latticework.pipeline.transcription.cleaning import gather_marks
from latticework.pipeline.transcription.streaming.listener import Listener
from latticework.pipeline.transcription.streaming.ring_buffer import RingBuffer
from latticework.search.greedy import greedy_decode
from latticework.transcript import Emissions, Hypothesis

# All in seconds.
_STEP, _LONGEST_STEP = 0.72, 6.0
_OVERLAP = 1.52  # of one step's window with the last
_REVISED = 0.72  # the last frames of a window lacked what came next, and the next window replaces them
_SEAM = 0.64  # on each side of an utterance's end, in which its last word and the next are looked for
_PREVIEW = 0.4  # a preview's window ends on a multiple of this
_SHORTEST = 0.48  # less sound than this is heard as letters, whatever it is

# Shares of real time that the steps take. Previews double the load, so they are for a machine that is idle.
_IDLE, _LIGHT, _HEAVY = 0.1, 0.2, 0.6
_SMOOTHING = 0.25


class SlidingListener(Listener):
    """Keeps the utterance's scores, and searches them anew at each step, which costs little beside a network.

    With `keep_up`, a slow machine gets no previews, and steps that grow until it keeps up.
    """

    def __init__(self, model: AcousticModel, decoder: Decoder, buffer: RingBuffer, keep_up: bool) -> None:
        super().__init__(model, decoder, buffer)
        self._model, self._keep_up, self._load = model, keep_up, 0.0
        self.step = self._whole(_STEP)
        self._scores = np.empty((0, len(model.vocabulary)), np.float32)
        self._previewed, self._preview = 0, self._scores
        self._ended, self._beyond = 0, self._scores  # the last final's end, and its scores from that frame on

    def advance(self) -> None:
        began = time.perf_counter()
        self._search(self._scores_until(self.heard + self.step))
        self.heard += self.step
        if self._keep_up:
            self._pace((time.perf_counter() - began) * self._rate / self.step)

    def restart(self, frames: int) -> None:
        self.start += frames
        self._search(self._scores[frames:])

    def emissions(self, window: Window) -> Emissions:
        """Each window times a token its own way. So it is joined to the last one, and ends between words."""
        _, scores = self._model.score_window(window)
        vocabulary, stride = self._model.vocabulary, self._stride
        first, last, seam = window.start // stride, -(-window.end // stride), self._whole(_SEAM) // stride
        if self._ended == self.start and len(old := self._beyond[: len(scores[first:])]):
            scores[first:] = spliced(old, scores[first:], 0, vocabulary.blank)
        for word in greedy_decode(scores, vocabulary).words:
            if max(first, last - seam) < word.start < last < word.end:
                window, last = replace(window, end=word.start * stride), word.start
        self._ended, self._beyond = self.start + last - first, scores[last : last + seam].copy()
        gather_marks(scores, vocabulary)  # the last word's stop may lie in the context
        return self._model.kept_emissions(window, scores)

    def preview(self) -> None:
        end = self._buffer.end - (self._buffer.end - self.heard) % self._whole(_PREVIEW)
        if end > max(self.heard, self._previewed) and end >= _SHORTEST * self._rate and self._load < _IDLE:
            self._previewed, self._preview = end, self._scores_until(end)

    def guess(self) -> Hypothesis:
        if self._previewed <= self.heard:
            return super().guess()
        search = self._decoder.stream()
        search.advance(self._preview)
        return search.partial()

    def _search(self, scores: np.ndarray) -> None:
        self._scores, self.frames, self.search = scores, len(scores), self._decoder.stream()
        self.search.advance(scores)

    def _scores_until(self, end: int) -> np.ndarray:
        """The utterance's scores, with those of a new window that ends at this sample."""
        first = max(self.heard - self._whole(_OVERLAP), 0)
        [new] = self._model.score([self._buffer.read(first, end)])
        seam = max(self.frames - self._whole(_REVISED) // self._stride, 0)
        new = new[self.start + seam - first // self._stride :]
        if seam:
            new = spliced(self._scores[seam:], new, 0, self._model.vocabulary.blank)
        return np.concatenate([self._scores[:seam], new])

    def _pace(self, load: float) -> None:
        """A step costs much the same however long it is, so one of twice the length halves the load."""
        self._load += _SMOOTHING * (min(load, 1.0) - self._load)  # a single stall must not count for more
        if self._load > _HEAVY and 2 * self.step <= self._whole(_LONGEST_STEP):
            self.step, self._load = self.step * 2, self._load / 2
        elif self._load < _LIGHT and self.step > self._whole(_STEP):
            self.step, self._load = self.step // 2, self._load * 2
