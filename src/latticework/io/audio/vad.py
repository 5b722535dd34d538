"""Finding the stretches of a clip that cannot hold speech.

Pretrained networks normalise each clip. That blows silence up into letters, and makes a few words amid
digital silence vanish. The tests here are strict: whatever might be speech is left to the network.
"""

import numpy as np

_SILENT = 3e-4  # of the clip's swing: -70 dB
_MARGIN_SECONDS = 0.3
_BLOCK_SECONDS = 0.1  # whole cycles of both kinds of mains hum
_FEWEST_BLOCKS = 10
_STEADY = 1.4  # the loudest block's power over the quietest's; speech 5 dB below white noise exceeds it


def sounding_frames(clip: np.ndarray, sample_rate: int, stride: int) -> np.ndarray:
    """bool [ceil(samples / stride)]: false in digital silence, and throughout a clip of steady noise."""
    starts = np.arange(0, len(clip), stride)
    if _is_steady(clip, sample_rate) and _is_steady(np.diff(clip), sample_rate):
        return np.zeros(len(starts), bool)
    swings = np.maximum.reduceat(clip, starts) - np.minimum.reduceat(clip, starts)
    margin = round(_MARGIN_SECONDS * sample_rate / stride)
    near_sound = np.convolve(swings > _SILENT * swings.max(), np.ones(2 * margin + 1))
    return near_sound[margin : margin + len(starts)] > 0


def _is_steady(signal: np.ndarray, sample_rate: int) -> bool:
    size = round(_BLOCK_SECONDS * sample_rate)
    powers = signal[: len(signal) // size * size].reshape(-1, size).var(axis=1)
    return len(powers) >= _FEWEST_BLOCKS and bool(powers.max() <= _STEADY * powers.min())
