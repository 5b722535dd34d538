"""The recent samples of a stream."""

import numpy as np

from latticework.models.windows import Window

_WIDTH = np.dtype(np.float32).itemsize


class RingBuffer:
    """Mono float32 samples, numbered from the start of the stream. It holds those from `first` to `end`."""

    def __init__(self) -> None:
        self._bytes = bytearray()  # grows at one end and shrinks at the other in constant time
        self.first = 0

    @property
    def end(self) -> int:
        return self.first + len(self._bytes) // _WIDTH

    def append(self, samples: np.ndarray) -> None:
        self._bytes += samples.tobytes()

    def forget(self, before: int) -> None:
        if before > self.first:
            del self._bytes[: (before - self.first) * _WIDTH]
            self.first = before

    def read(self, start: int, end: int) -> np.ndarray:
        assert self.first <= start <= end <= self.end
        stretch = self._bytes[(start - self.first) * _WIDTH : (end - self.first) * _WIDTH]
        return np.frombuffer(stretch, np.float32)

    def window(self, start: int, end: int, context: int, limit: int) -> Window:
        """The samples `start:end`, with up to `context` more on each side, and none from `limit` on."""
        first = max(start - context, 0)
        return Window(self.read(first, min(end + context, limit)), start - first, end - first)
