"""Where an utterance ends. A pause is a stretch in which the search found no word, so noise is one too."""

from collections.abc import Sequence
from typing import NamedTuple

from latticework.transcript import FrameWord

# All in seconds.
_PAUSE = 0.8
_LONG, _SHORT_PAUSE = 8.0, 0.4  # once an utterance is long, a breath ends it
_LONGEST = 20.0
_UNSURE = 1.6  # words this recent may still move: near a window's end, a network places them too early
_HESITATION = 3.0  # ends a sentence that a grammar would have go on
_IDLE = 5.0


class _Gap(NamedTuple):
    start: int
    end: int

    @property
    def length(self) -> int:
        return self.end - self.start


class Endpoints:
    """Each method takes the words and the number of frames since the utterance began.

    It returns the frame at which the next utterance begins, or 0 if this one goes on.
    """

    def __init__(self, frame_rate: float) -> None:
        self._rate = frame_rate

    def in_silence(self, frames: int) -> int:
        """With no words at all. What comes before the result need not be transcribed."""
        return frames - round(_UNSURE * self._rate) if frames > _IDLE * self._rate else 0

    def in_speech(self, words: Sequence[FrameWord], frames: int) -> int:
        *between, last = gaps = _gaps(words, frames)
        for gap in between:
            needed = _SHORT_PAUSE if gap.start > _LONG * self._rate else _PAUSE
            if gap.length >= needed * self._rate and gap.end <= frames - _UNSURE * self._rate:
                return self._inside(gap)
        return self._inside(last) if last.length >= _PAUSE * self._rate else self._overdue(gaps, frames)

    def in_grammar(self, words: Sequence[FrameWord], frames: int, is_complete: bool) -> int:
        """`is_complete` says that the grammar allows the words to end here."""
        gaps = _gaps(words, frames)
        if gaps[-1].length >= (_PAUSE if is_complete else _HESITATION) * self._rate:
            return self._inside(gaps[-1])
        return self._overdue(gaps, frames)

    def _overdue(self, gaps: list[_Gap], frames: int) -> int:
        """Speech that never pauses is cut at its widest gap, or anywhere if its script has none."""
        if frames < _LONGEST * self._rate:
            return 0
        latest = frames - round(_UNSURE * self._rate)
        settled = [gap for gap in gaps if _LONG * self._rate < gap.start < latest]
        return self._inside(max(settled, key=lambda gap: gap.length, default=_Gap(latest, latest)))

    def _inside(self, gap: _Gap) -> int:
        return gap.start + min(gap.length, round(_PAUSE * self._rate)) // 2


def _gaps(words: Sequence[FrameWord], frames: int) -> list[_Gap]:
    """The gap after each word."""
    following = [*(word.start for word in words[1:]), frames]
    return [_Gap(word.end, end) for word, end in zip(words, following, strict=True)]
