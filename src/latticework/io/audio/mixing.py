"""Mixing channels to one in which the speech survives.

An average cancels opposite phases, and drowns one channel's speech in the noise of the others. FFmpeg's own
mix guesses a loudspeaker for each channel, and drops some. Here each channel has a sign, to agree with the
channel that it is most like, and a weight, which grows with how far its level swings: speech swings by tens
of dB within a second, music by less, and noise or hum hardly at all. Channels that are alike are averaged.

The weights follow from past sound alone, so live audio is not delayed, and gives what its file gives.
"""

import numpy as np

_HOP = 0.02  # seconds for which the weights are set
_HOPS_AT_ONCE = 256
_PROBE_RATE = 4000  # Hz. Differences of samples this far apart hold the formants, and little hum
_WARM_UP = 5  # hops in which a codec's silence gives way to the sound, which is no swing
_SILENCE = 1e-9  # the power of a step or two of 16-bit audio

# Swings in dB: chance gives noise the first, faint speech has the second, and clean speech the third.
_STEADY, _FAINT, _CLEAN = 6.0, 12.0, 26.0
# dB a hop, at which a level or a swing is forgotten.
_LEVEL_DECAY, _RISE_DECAY, _FALL_DECAY = 0.3, 0.6, 0.02
_COVARIANCE_DECAY = 0.95
_ALIKE = 0.4  # the correlation at which two channels carry one sound


class Mixer:
    """Mixes consecutive blocks. Where they are cut makes no difference."""

    def __init__(self, sample_rate: int) -> None:
        self._hop, self._stride = round(_HOP * sample_rate), max(sample_rate // _PROBE_RATE, 1)
        self._sounded = np.zeros(0, bool)  # a channel takes no part while it has held nothing but zeros

    def _reset(self, channels: int) -> None:
        self._pending = np.empty((0, channels), np.float32)  # the start of a hop, which is mixed already
        self._weights = np.full((2, channels), 1 / channels, np.float32)  # at the two ends of that hop
        self._covariance, self._hops = np.zeros((channels, channels)), 0
        self._peaks: dict[str, np.ndarray] = {}

    def mix(self, samples: np.ndarray) -> np.ndarray:
        """float32 [N] from float32 [N] or [N, channels]."""
        if samples.ndim == 1 or samples.shape[1] == 1 or not samples.size:
            return samples.ravel()
        if samples.shape[1] != len(self._sounded):
            self._sounded = np.zeros(samples.shape[1], bool)
        size = _HOPS_AT_ONCE * self._hop
        mixed = []
        while len(samples):
            piece = samples[:size]
            if not self._sounded.all():
                if (piece[0] != 0)[~self._sounded].any():
                    self._sounded |= piece[0] != 0
                    self._reset(self._sounded.sum())
                if (unheard := piece[:, ~self._sounded]).any():
                    piece = piece[: unheard.any(axis=1).argmax()]
                piece = piece[:, self._sounded]
            mixed.append(self._mix(piece) if piece.shape[1] > 1 else piece.sum(axis=1))
            samples = samples[len(piece) :]
        return np.concatenate(mixed)

    def _mix(self, samples: np.ndarray) -> np.ndarray:
        start, end = len(self._pending), len(self._pending) + len(samples)
        whole, rest = divmod(end, self._hop)
        padding = np.zeros((self._hop - rest, samples.shape[1]), np.float32)
        hops = np.concatenate([self._pending, samples, padding]).reshape(whole + 1, self._hop, -1)
        weights = self._weights
        if whole:
            weights = np.concatenate([weights, self._weigh(hops[:whole])], dtype=np.float32)
        self._pending, self._weights = hops[whole, :rest].copy(), weights[-2:]
        # Each hop fades from one set of weights to the next, since a step would click.
        mixed = np.stack([weights[:-1], np.diff(weights, axis=0)], axis=1) @ hops.transpose(0, 2, 1)
        fade = np.arange(self._hop, dtype=np.float32) / self._hop
        return (mixed[:, 0] + fade * mixed[:, 1]).ravel()[start:end]

    def _weigh(self, hops: np.ndarray) -> np.ndarray:
        """The signed weights [T, C] after each of the hops [T, samples, C]."""
        probes = np.diff(np.ascontiguousarray(hops[:, :: self._stride].transpose(0, 2, 1), np.float64))
        covariances = probes @ probes.transpose(0, 2, 1) / probes.shape[2]
        gains = self._gains(10 * np.log10(covariances.diagonal(0, 1, 2) + _SILENCE))
        return self._signs(covariances) * gains / gains.sum(axis=1, keepdims=True)

    def _gains(self, levels: np.ndarray) -> np.ndarray:
        """A rise lets a channel in at once. A fall keeps it in for long, and noise that starts has none."""
        is_warm = (self._hops + np.arange(len(levels)) >= _WARM_UP)[:, None]
        self._hops += len(levels)
        rise = levels + self._peak("trough", np.where(is_warm, -levels, -np.inf), _LEVEL_DECAY)
        fall = self._peak("crest", np.where(is_warm, levels, -np.inf), _LEVEL_DECAY) - levels
        now = self._peak("rise", rise.clip(0, 2 * _CLEAN), _RISE_DECAY).clip(0, _CLEAN)
        swings = np.maximum(now, self._peak("fall", fall.clip(0, _CLEAN), _FALL_DECAY))
        # Faint speech counts in full, except while another channel has clearer speech.
        enough = np.maximum(now.max(axis=1), swings.max(axis=1).clip(_STEADY + 1, _FAINT))[:, None]
        return ((swings - _STEADY) / (enough - _STEADY)).clip(1e-3, 1) ** 2

    def _peak(self, name: str, values: np.ndarray, decay: float) -> np.ndarray:
        """peak[t] = max(values[t], peak[t - 1] - decay), which goes on from the last call of this name."""
        slope = decay * np.arange(1, len(values) + 1)[:, None]
        peaks = np.maximum(np.maximum.accumulate(values + slope), self._peaks.get(name, -np.inf)) - slope
        self._peaks[name] = peaks[-1]
        return peaks

    def _signs(self, covariances: np.ndarray) -> np.ndarray:
        """Each channel takes its sign from the earlier channel that it is most like, if it is like any."""
        decays = _COVARIANCE_DECAY ** np.arange(1, len(covariances) + 1)[:, None, None]
        sums = (self._covariance + np.cumsum(covariances / decays, axis=0)) * decays
        self._covariance = sums[-1]
        spreads = np.sqrt(sums.diagonal(0, 1, 2) + _SILENCE)
        correlations = sums / spreads[:, :, None] / spreads[:, None, :]
        signs, times = np.ones(spreads.shape), np.arange(len(sums))
        if correlations.min() < -_ALIKE:
            for channel in range(1, signs.shape[1]):
                twins = abs(correlations[:, channel, :channel]).argmax(axis=1)
                likeness = correlations[times, channel, twins] * signs[times, twins]
                signs[likeness < -_ALIKE, channel] = -1
        return signs
