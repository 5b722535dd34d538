"""A stand-in for a CTC network, which hears each letter as a pitch. Run as a script, it is the command."""

import numpy as np

import latticework as lw
from latticework.models.protocol import AcousticModel

RATE = 16000
TOKENS = ["<pad>", "|", *"abcdefghijklmnopqrstuvwxyz", "你", "好"]
_BASE, _SPACING = 3000, 100  # Hz


class ToneModel(AcousticModel):
    vocabulary, sample_rate, stride = lw.Vocabulary(TOKENS), RATE, 320

    def __init__(self):
        self.heard = []

    def score(self, clips):
        self.heard += map(len, clips)
        return [self._log_probs(clip[: len(clip) // 320 * 320].reshape(-1, 320)) for clip in clips]

    def _log_probs(self, frames):
        strengths = abs(np.fft.rfft(frames))[:, _BASE // 50 :: _SPACING // 50][:, : len(TOKENS)]
        strengths[:, 0] = 12
        return np.where(strengths == strengths.max(axis=1, keepdims=True), 0, -25).astype(np.float32)


def say(*parts, rate=RATE):
    """A string is spoken at 0.12 s a letter, with a word mark after it. A number is a pause in seconds."""
    times, pieces = np.arange(round(0.06 * rate)) / rate, []
    for part in parts:
        if isinstance(part, str):
            for letter in part.replace(" ", "|") + "|":
                pitch = _BASE + _SPACING * TOKENS.index(letter)
                pieces += [0.15 * np.sin(2 * np.pi * pitch * times), np.zeros(len(times))]
        else:
            pieces.append(np.zeros(round(part * rate)))
    return np.concatenate(pieces).astype(np.float32)


def pcm(samples):
    return np.round(samples * 32768).astype("<i2")


if __name__ == "__main__":
    from latticework.cli import main
    from latticework.pipeline.transcription import transcriber as transcription

    transcription.load_model = lambda *_, **__: ToneModel()
    main()
