"""`--split-channels` on conversations that are mixed from Common Voice clips, with each voice leaking.

Both channels are transcribed, and then merged. A word is truly leaked if, under it, the other voice is louder
in that channel than its own.
"""

import numpy as np
from common import DATA, report

import latticework as lw
from latticework.io.audio import as_channels, read_audio
from latticework.models import GRANITE
from latticework.pipeline.transcription.channels import transcribe_channels

RATE, TURNS = 16000, 6
# The leak's level in dB, its delay and its reverberation in seconds, and the second channel's gain in dB.
ROOMS = {
    "no leak": (-200, 0, 0, 0),
    "headsets": (-28, 0.003, 0.1, 0),
    "lapel microphones": (-15, 0.004, 0.3, 0),
    "unequal gains": (-12, 0.004, 0.3, -18),
    "one table": (-7, 0.002, 0.4, 0),
    "a hall": (-12, 0.01, 0.9, 5),
    "a line's echo": (-18, 0.25, 0.01, 0),
    "one way only": ([[-12], [-200]], 0.004, 0.3, 0),
}


def conversation(rng):
    """[2, N]: turns of equal loudness that overlap by up to two seconds."""
    clips = sorted((DATA / "commonvoice" / "en" / "clips").iterdir())
    voices, start = np.zeros((2, 12 * TURNS * RATE), np.float32), 0
    for turn, index in enumerate(rng.choice(len(clips), TURNS, replace=False)):
        clip = read_audio(clips[index], RATE)
        first, *_, last = np.flatnonzero(abs(clip) > 0.1 * abs(clip).max())
        clip = clip[max(first - 1600, 0) : last + 1600]
        voices[turn % 2, start : start + len(clip)] += 0.05 * clip / clip.std()
        end, start = start + len(clip), max(start + len(clip) + round(rng.uniform(-2, 0.5) * RATE), start)
    return voices[:, : end + RATE]


def leaks(voices, decibels, delay, reverberation, rng):
    """What each channel has of the other voice. The tail is twice as strong as the direct sound."""
    tails = rng.normal(size=(2, size := round(reverberation * RATE))) * np.logspace(0, -3, size)
    tails *= np.sqrt(2) / np.linalg.norm(tails, axis=1, keepdims=True).clip(1e-9)
    responses = np.c_[np.zeros((2, round(delay * RATE))), np.ones(2), tails] / np.sqrt(3)
    spectra = np.fft.rfft(voices[::-1]) * np.fft.rfft(responses, voices.shape[1])
    return np.fft.irfft(spectra, voices.shape[1]) * 10 ** (np.array(decibels) / 20)


def heard(room, rng):
    """The channels, each one's transcript, and whether each (speaker, start) is a leaked word."""
    voices, (*path, gain) = conversation(rng), room
    leaked = leaks(voices, *path, rng)
    mix = (voices + leaked + rng.normal(0, 2e-4, voices.shape)) * [[1], [10 ** (gain / 20)]]
    channels = as_channels(mix.astype(np.float32), RATE)
    results, truth = [lw.transcribe(channel, GRANITE.name) for channel in channels], {}
    for side, result in enumerate(results):
        for word in result.words:
            span = side, slice(round(word.start * RATE), round(word.end * RATE) + 1)
            truth[str(side + 1), word.start] = leaked[span].std() > voices[span].std()
    return channels, results, truth


def errors(channels, results, truth):
    """How many own words are lost, and how many leaked ones are kept."""
    by_channel = dict(zip(map(id, channels), results, strict=True))
    merged = transcribe_channels(channels, lambda channel: by_channel[id(channel)])
    kept = {(word.speaker, word.start) for word in merged.words}
    lost = sum(not is_leaked and key not in kept for key, is_leaked in truth.items())
    return lost, sum(truth[key] for key in kept)


if __name__ == "__main__":
    rng = np.random.default_rng(1)
    for name, room in ROOMS.items():
        cases = [heard(room, rng) for _ in range(2)]
        lost, doubled = np.sum([errors(*case) for case in cases], axis=0)
        truth = np.array([is_leaked for *_, words in cases for is_leaked in words.values()])
        figure = f"{lost} of {(~truth).sum()} own words lost, {doubled} of {truth.sum()} leaked words kept"
        report(name, figure, "3% of all words", lost + doubled <= 0.03 * len(truth))
