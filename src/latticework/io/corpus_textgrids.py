"""TextGrids as the texts of a corpus, the way that the Montreal Forced Aligner takes them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from latticework.errors import FileError
from latticework.io.audio import Recording, as_channels, loudness
from latticework.io.corpus import Utterance
from latticework.io.formats.textgrid import Interval, Tier, speech_tiers
from latticework.transcript import LOUDNESS_RATE, Sound

_SUFFIXES = (".TextGrid", ".textgrid")
_SENTENCE_GAP = 0.5  # seconds between two words
_RATE = 8000
_LEAST_ALONE = LOUDNESS_RATE // 2
_APART = 6.0  # dB between two speakers' balances


def textgrid_of(whole: Utterance) -> Path | None:
    """The TextGrid beside a whole recording that has no other text."""
    if whole.text is not None or whole.text_file or whole.fault or whole.audio != Recording(whole.audio.path):
        return None
    return next((path for path in map(whole.audio.path.with_suffix, _SUFFIXES) if path.is_file()), None)


def with_textgrids(utterances: Sequence[Utterance]) -> list[Utterance]:
    """Each with its TextGrid as its text, if it has no other."""
    return [replace(each, text_file=grid) if (grid := textgrid_of(each)) else each for each in utterances]


def split_by_textgrid(whole: Utterance) -> list[Utterance]:
    """The utterances that a recording's TextGrid marks; with none, itself."""
    if (grid := textgrid_of(whole)) is None:
        return [whole]
    try:
        tiers = speech_tiers(grid)
        channels = channels_of(tiers, as_channels(whole.audio)) if tiers[1:] else [None] * len(tiers)
    except FileError as error:
        return [replace(whole, fault=error)]
    parts = [
        Utterance(
            f"{tier.name}, {start:g} to {end:g} s",
            replace(whole.audio, start=start, end=end, channel=channel),
            f"{whole.speaker}/{tier.name}",
            text,
        )
        for tier, channel in zip(tiers, channels, strict=True)
        for start, end, text in sentences(tier)
    ]
    return parts or [replace(whole, fault=FileError(grid, "no interval in it has a text"))]


def sentences(tier: Tier) -> list[Interval]:
    """A tier's utterances. Words are joined across short pauses, and each end takes in some silence."""
    if not tier.has_words:
        return [each for each in tier.intervals if each[1] > 0]
    joined: list[Interval] = []
    for start, end, words in tier.intervals:
        start, end = max(start - _SENTENCE_GAP / 2, 0), min(end + _SENTENCE_GAP / 2, tier.end)
        if joined and start < joined[-1][1]:
            start, _, earlier = joined.pop()
            words = f"{earlier} {words}"
        joined.append((start, end, words))
    return joined


def channels_of(tiers: Sequence[Tier], channels: Sequence[Sound]) -> Sequence[int | None]:
    """Each tier's channel, or None for the mix, where all speakers are on all channels alike.

    A speaker's channel is the one that gains most while they alone speak. If one never does, the tiers are
    dealt out in their order, as MFA does.
    """
    heard = [index for index, tier in enumerate(tiers) if tier.intervals]
    if len(channels) < 2 or len(heard) < 2:
        return [None] * len(tiers)
    found = [_powers(channel) for channel in channels]
    powers = np.array([each[: min(map(len, found))] for each in found])
    speaks = np.zeros((len(tiers), powers.shape[1]), bool)
    for row, tier in zip(speaks, tiers, strict=True):
        for start, end, _ in tier.intervals:
            row[round(start * LOUDNESS_RATE) : round(end * LOUDNESS_RATE)] = True
    alone = speaks & (speaks.sum(axis=0) == 1)
    if alone[heard].sum(axis=1).min() < _LEAST_ALONE:
        is_one_dead = powers.mean(axis=1).min() < 1e-4 * powers.mean(axis=1).max()
        return [None if is_one_dead else index * len(channels) // len(tiers) for index in range(len(tiers))]
    levels = 10 * np.log10(alone @ powers.T + 1e-20)  # [tiers, channels]
    balances = levels - levels.mean(axis=1, keepdims=True)
    low, high = balances[heard].min(axis=0), balances[heard].max(axis=0)
    if 2 * (high - low).max() < _APART:
        return [None] * len(tiers)
    return (balances - (low + high) / 2).argmax(axis=1).tolist()  # the channels' gains may differ


def _powers(channel: Sound) -> np.ndarray:
    hop, rest, levels = _RATE // LOUDNESS_RATE, np.empty(0, np.float32), [np.zeros(1, np.float32) - 100]
    for block in channel.blocks(_RATE):
        whole, rest = np.split(joined := np.concatenate([rest, block]), [len(joined) // hop * hop])
        levels.append(loudness(whole, _RATE))
    return 10 ** (np.concatenate(levels) / 10)
