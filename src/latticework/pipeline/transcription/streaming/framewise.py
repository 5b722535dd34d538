"""HMM models, which score each frame as soon as its neighbours are there.

Live audio gets no fMLLR. A transform from earlier utterances harms where speakers alternate, and adds delay.
"""

import numpy as np

from latticework.models.features import CEPSTRA
from latticework.models.gmm_hmm.model import HmmModel
from latticework.models.protocol import Decoder
from latticework.models.windows import Window
from latticework.pipeline.adaptation import cut_clip, score_clip
from latticework.pipeline.transcription.streaming.listener import Listener
from latticework.pipeline.transcription.streaming.ring_buffer import RingBuffer
from latticework.transcript import Emissions

_STEP = 0.06  # seconds
_CONTEXT = 1.2  # seconds before a step, enough to tell steady noise from speech
_LOOK_AHEAD = 10  # frames of cepstra, as are those below. Only the second pass gives a network more
_REMEMBERED = 300  # frames of earlier utterances in the running mean. More would resist a new speaker
_ABOVE_NOISE = 15.0  # in c0, which is 13 dB
_SHORTEST_SOUND, _LEAD = 8, 30  # frames


class FramewiseListener(Listener):
    """The cepstral mean runs over this utterance and the ones just before. Long pauses do not enter it."""

    def __init__(self, model: HmmModel, decoder: Decoder, buffer: RingBuffer) -> None:
        super().__init__(model, decoder, buffer)
        self._model, self.step = model, self._whole(_STEP)
        self._earlier = self._cepstra = np.empty((0, CEPSTRA), np.float32)

    def advance(self) -> None:
        self.heard += self.step
        self._catch_up()

    def restart(self, frames: int) -> None:
        self.start, self.frames, self.search = self.start + frames, 0, self._decoder.stream()
        self._cepstra = self._cepstra[:0]
        self._catch_up()

    def emissions(self, window: Window) -> Emissions:
        clip = cut_clip(self._model, window)
        speech = self._for_the_mean(clip.speech)
        self._earlier = speech[-_REMEMBERED:]
        return score_clip(self._model, self._model.unadapted_speaker([speech]), clip)

    def _catch_up(self) -> None:
        start = (self.start + self.frames) * self._stride
        # A frame's own samples reach into the next.
        end = self.heard - (min(self._model.reach, _LOOK_AHEAD) + 1) // self._model.subsampling * self._stride
        if end > start:
            clip = cut_clip(self._model, self._buffer.window(start, end, self._whole(_CONTEXT), self.heard))
            self._cepstra = np.concatenate([self._cepstra, clip.speech])
            speaker = self._model.unadapted_speaker([self._for_the_mean(self._cepstra)])
            scores = score_clip(self._model, speaker, clip).log_probs
            self.search.advance(scores)
            self.frames += len(scores)

    def _for_the_mean(self, cepstra: np.ndarray) -> np.ndarray:
        """The earlier speech, and these frames from where they first rise above their noise.

        A room's noise, less its own mean, would look like speech.
        """
        levels = cepstra[:, 0]
        noise = np.partition(levels, len(levels) // 10)[len(levels) // 10] if len(levels) else 0
        loud = np.flatnonzero(levels > noise + _ABOVE_NOISE)
        onset = max(loud[0] - _LEAD, 0) if len(loud) >= _SHORTEST_SOUND else len(cepstra)
        return np.concatenate([self._earlier, cepstra[onset:]])
