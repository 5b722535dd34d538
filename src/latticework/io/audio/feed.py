"""Reading live audio while its consumer is busy."""

import math
import queue
import threading
import time
from collections.abc import Iterable, Iterator

from latticework.io.audio import Samples

_PIECES_PER_SECOND = 10
_MOST_PIECES = 4096  # then the writer has to wait, so that memory is bounded
_POLL = 0.05  # seconds
_LAST_CALL = 0.5  # seconds for a writer that got the same Ctrl-C to send what it holds


class Feed:
    """Reads on a thread of its own, from the moment it is made. A microphone drops what is not read in time.

    Iterating gives pieces of at most 0.1 s, and then raises whatever the reading raised.
    """

    def __init__(self, blocks: Iterable[Samples]) -> None:
        self._queue: queue.Queue[Samples | Exception | None] = queue.Queue(_MOST_PIECES)
        self._deadline, self._allowance = 0.0, math.inf
        threading.Thread(target=self._read, args=[blocks], daemon=True).start()

    @property
    def is_drained(self) -> bool:
        """Whether the consumer has caught up."""
        return self._queue.empty()

    @property
    def is_stopped(self) -> bool:
        return bool(self._deadline)

    def stop(self, seconds: float) -> None:
        """End after at most this much of the audio that is on its way. Safe in a signal handler."""
        self._deadline, self._allowance = time.monotonic() + _LAST_CALL, seconds

    def __iter__(self) -> Iterator[Samples]:
        while self._allowance > 0:
            if self.is_stopped and self.is_drained and time.monotonic() > self._deadline:
                return
            try:
                piece = self._queue.get(timeout=_POLL)
            except queue.Empty:
                continue
            if isinstance(piece, Exception) and not self.is_stopped:  # a killed writer may stop anywhere
                raise piece
            if not isinstance(piece, Samples):
                return
            self._allowance -= piece.expected_duration()
            yield piece

    def _read(self, blocks: Iterable[Samples]) -> None:
        try:
            for block in blocks:
                size = math.ceil(block.sample_rate / _PIECES_PER_SECOND)
                for start in range(0, len(block.samples), size):
                    self._queue.put(Samples(block.samples[start : start + size], block.sample_rate))
        except Exception as error:
            self._queue.put(error)
        else:
            self._queue.put(None)
