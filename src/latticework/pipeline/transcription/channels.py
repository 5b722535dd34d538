"""Each channel as a speaker: for calls, and for interviews with a microphone for each person.

A voice that leaks into another channel is recognised there too, with other errors, so the texts cannot tell
which words are doubled. The sound can: under a leaked word both channels have the same harmonics, and under
two people who talk at once they do not. A sound that both have belongs to the channel where it is louder.
"""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from latticework.text import join_words
from latticework.transcript import Sound, Transcript, Word

Channel = TypeVar("Channel", bound=Sound)

_SAMPLE_RATE, _WINDOW, _HOP = 8000, 1024, 320  # a long window resolves the harmonics, and spans early echoes
_BINS = slice(20, 412)  # 150 to 3,200 Hz, which a telephone passes and hum does not reach
_ENVELOPE = 11  # bins; about the spacing of a low voice's harmonics
_FRAME_RATE = _SAMPLE_RATE // _HOP
_CONTEXT, _LONGEST_ECHO = 2, 10  # frames
# Correlations. Two voices have about 0.06, and a voice and its leak from 0.3 in a hall to 0.8 on a line.
_PERHAPS_SAME, _LEAKING, _SAME_SOUND, _SURELY_SAME = 0.12, 0.2, 0.3, 0.6
_SAME_LEVEL, _APART, _FAR_APART = 2.0, 8.0, 12.0  # dB between balances
_TINY = 1e-12


class _Frames(NamedTuple):
    """`ripples`, float16 [T, bins], is the compressed spectrum less its envelope. `energies` is [T].

    The envelopes of any two voices are alike wherever their syllables happen to coincide.
    """

    ripples: np.ndarray
    energies: np.ndarray


def transcribe_channels(
    channels: Iterable[Channel], transcribe: Callable[[Channel], Transcript]
) -> Transcript:
    """All channels' words in the order of their starts. The speakers are "1", "2" and so on.

    A channel that is silent, or a copy of another, is not transcribed. Each is read twice.
    """
    sounds = list(channels)
    spectra: dict[int, _Frames] = {}
    for index, sound in enumerate(sounds if sounds[1:] else []):
        frames = _analyse(sound)
        is_copy = any(np.array_equal(frames.energies, other.energies) for other in spectra.values())
        if frames.energies.any() and not is_copy:
            spectra[index] = frames
    results = {index: transcribe(sounds[index]) for index in spectra or [0]}
    leaked: set[tuple[int, int]] = set()
    for pair in itertools.combinations(spectra, 2):
        found = _leaked([results[index].words for index in pair], [spectra[index] for index in pair])
        leaked.update((pair[side], place) for side, place in found)
    words = [
        replace(word, speaker=str(index + 1))
        for index, result in results.items()
        for place, word in enumerate(result.words)
        if (index, place) not in leaked
    ]
    words.sort(key=lambda word: word.start or 0.0)
    longest = max(results.values(), key=lambda result: result.duration)
    return Transcript(longest.id, longest.duration, join_words(word.word for word in words), tuple(words))


def _analyse(sound: Sound) -> _Frames:
    ripples, energies = [], []
    rest = half = np.zeros(_WINDOW // 2, np.float32)  # frame t is centred on t hops
    for block in itertools.chain(sound.blocks(_SAMPLE_RATE), [half]):
        if len(rest := np.concatenate([rest, block])) >= _WINDOW:
            windows = sliding_window_view(rest, _WINDOW)[::_HOP] * np.hanning(_WINDOW).astype(np.float32)
            magnitudes = abs(np.fft.rfft(windows)[:, _BINS])
            around = sliding_window_view(magnitudes**0.25, _ENVELOPE, axis=1)
            ripples.append((around[..., _ENVELOPE // 2] - around.mean(axis=2)).astype(np.float16))
            energies.append(np.square(magnitudes).sum(axis=1))
            rest = rest[len(windows) * _HOP :]
    return _Frames(np.concatenate(ripples), np.concatenate(energies))


def _leaked(words: Sequence[Sequence[Word]], spectra: Sequence[_Frames]) -> list[tuple[int, int]]:
    """The side, 0 or 1, and the place of each word that one of two channels has from the other."""
    places = [(side, place) for side in (0, 1) for place in range(len(words[side]))]
    compared = [_compare(words[side][place], spectra[side], spectra[1 - side]) for side, place in places]
    likeness, leads = np.reshape(compared, (-1, 2)).T
    is_second = np.arange(len(places)) >= len(words[0])
    balances = np.where(is_second, -leads, leads)  # dB by which side 0 is louder
    is_shared = likeness > _SAME_SOUND
    if not is_shared.any():
        return []
    is_weaker = (balances > _even_balance(balances[is_shared])) == is_second
    is_leaked = likeness > _SURELY_SAME
    # Echoes and noise blur a leaked word, but it has the balance of its speaker alone. Where both talk, the
    # balance lies between theirs.
    voices = [side & ~is_weaker for side in (~is_second, is_second)]
    purity = likeness**4 + _TINY  # the channels are most alike where only one talks
    alone = [np.average(leads[own], weights=purity[own]) if own.any() else np.inf for own in voices]
    for own, lead, other_side in zip(voices, alone, (is_second, ~is_second), strict=True):
        if own.any() and np.median(likeness[own]) > _LEAKING:
            is_leaked |= (
                other_side & (likeness > _PERHAPS_SAME) & (leads + lead < min(sum(alone) / 3, _APART))
            )
    return list(itertools.compress(places, is_leaked & is_weaker))


def _compare(word: Word, own: _Frames, other: _Frames) -> tuple[float, float]:
    """How well the other channel correlates with the word at its best lag, and the word's lead in dB."""
    start, end = (round((time or 0.0) * _FRAME_RATE) for time in (word.start, word.end))
    frames = np.arange(start - _CONTEXT, end + _CONTEXT + 1)
    lagged = frames + np.arange(-_LONGEST_ECHO, _LONGEST_ECHO + 1)[:, None]  # [lags, T]
    here = own.ripples.take(frames, axis=0, mode="clip").astype(np.float32)
    there = other.ripples.take(lagged, axis=0, mode="clip").astype(np.float32)
    # A hum or a room's colour is in both channels too, so only what changes in each bin counts.
    here, there = here - here.mean(axis=0), there - there.mean(axis=1, keepdims=True)
    energy = own.energies.take(frames, mode="clip")
    weights = energy[:, None] ** 0.25  # or a leak in the pause beside a word would count as much as the word
    here, there = here * weights, there * weights
    norms = np.linalg.norm(here) * np.linalg.norm(there, axis=(1, 2))
    lag = (likeness := np.einsum("tf,ltf->l", here, there) / (norms + _TINY)).argmax()
    others = other.energies.take(lagged[lag], mode="clip")
    return float(likeness[lag]), float(10 * np.log10((energy.sum() + _TINY) / (others.sum() + _TINY)))


def _even_balance(balances: np.ndarray) -> float:
    """The balance that parts the two speakers. It is not 0 dB, since the channels' gains may differ.

    Two-means clustering finds each speaker's usual balance. If there is only one, its louder side has it all.
    """
    low, high = balances.min(), balances.max()
    if high - low > _SAME_LEVEL:
        for _ in range(10):
            is_high = balances > (low + high) / 2
            low, high = balances[~is_high].mean(), balances[is_high].mean()
        spread = np.std(balances - np.where(is_high, high, low))
        # Halving one cluster puts the halves 2.7 to 3.5 spreads apart.
        if high - low > np.clip(4 * spread, _SAME_LEVEL if low < 0 < high else _APART, _FAR_APART):
            return float(low + high) / 2
    return -np.inf if np.median(balances) > -_SAME_LEVEL / 2 else np.inf
