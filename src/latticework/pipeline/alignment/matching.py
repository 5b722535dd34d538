"""Pairing the letters of a text with what was heard."""

from dataclasses import dataclass

import numpy as np

from latticework.pipeline.alignment.confusion_network import UNHEARD, Heard
from latticework.pipeline.alignment.costs import point_costs, slot_costs
from latticework.pipeline.alignment.spelling import Script
from latticework.transcript import Phone
from latticework.trellis.anchors import band_around, find_anchors
from latticework.trellis.edits import PASSED, WORD_START, cheapest_edits

_SMALL = 100_000  # cells that are quicker to search than to find anchors in
_COINCIDENCE = 24  # Latin letters in a row that two unrelated passages may share
_NOBODY = -1
_LEAST_GAP = 3.5  # letters, each weighted by its probability; less is taken for a noise
_GAP_PAUSE = 2.0  # seconds without a letter that end a gap


@dataclass(frozen=True)
class Match:
    """What was heard of each of W words, and the G stretches of speech that no word accounts for.

    Attributes:
        word_spikes: [W, 2], the seconds from a word's first slot to its last. NaN if it has none.
        passed: bool [W], whether the word lies in a stretch that surely was not read.
        evidence: [W], the probabilities of its letters, summed.
        heard_letters: [W], the length of what was heard in its place.
        gap_spikes: [G, 2], as for words.
        gap_texts: [G].
        phones: from an HMM model, those of each word that has any.
    """

    word_spikes: np.ndarray
    passed: np.ndarray
    evidence: np.ndarray
    heard_letters: np.ndarray
    gap_spikes: np.ndarray
    gap_texts: list[str]
    phones: dict[int, list[Phone]] | None = None

    @property
    def is_heard(self) -> np.ndarray:
        return ~np.isnan(self.word_spikes[:, 0])


def match_text(heard: Heard, script: Script) -> Match:
    """Match a text with speech in which at least one letter was heard."""
    slot_of = _pair_letters(heard, script)
    positions = np.flatnonzero(slot_of >= 0)
    slots = slot_of[positions]
    chances = np.zeros(len(slot_of))
    chances[positions] = heard.certainty[slots] * np.exp(-heard.cost_of(slots, script.letters[positions]))

    owners = _owners(heard, slots, np.searchsorted(script.offsets, positions, "right") - 1)
    owned = np.flatnonzero(owners != _NOBODY)
    word_slots = owned[_bounds(np.diff(owners[owned], prepend=_NOBODY) > 0)]
    word_spikes = np.full((len(script.words), 2), np.nan)
    word_spikes[owners[word_slots[:, 0]]] = heard.spikes(word_slots)
    gap_slots = _gaps(heard, owners)
    return Match(
        word_spikes=word_spikes,
        passed=script.per_word((slot_of == PASSED) & ~script.optional) > 0,
        evidence=script.per_word(chances * (script.letters != script.alphabet.wildcard)),
        heard_letters=np.bincount(owners[heard.said] + 1, minlength=len(script.words) + 1)[1:],
        gap_spikes=heard.spikes(gap_slots),
        gap_texts=[heard.text(first, last + 1) for first, last in gap_slots],
    )


def match_nothing(script: Script) -> Match:
    """No word was heard, nor shown not to have been said."""
    zeros = np.zeros(len(script.words))
    return Match(np.full((len(zeros), 2), np.nan), zeros > 0, zeros, zeros, np.empty((0, 2)), [])


def _bounds(is_first: np.ndarray) -> np.ndarray:
    """The first and the last index [N, 2] of each group, given where groups begin."""
    first = np.flatnonzero(is_first)
    return np.column_stack([first, np.append(first, len(is_first))[1:] - 1])


def _owners(heard: Heard, slots: np.ndarray, words: np.ndarray) -> np.ndarray:
    """The word that each slot belongs to, given those that are paired.

    A letter that is left over joins the rest of the word that it was heard in, as "ister" joins "Mr.".
    """
    owners = np.full(len(heard), _NOBODY)
    owners[slots] = words
    spare = heard.said[owners[heard.said] == _NOBODY]
    following = np.searchsorted(slots, spare)
    numbers = np.append(heard.word_numbers[slots], -1)  # index -1 and the one past the end both find this
    words = np.append(words, _NOBODY)
    before, after, own = words[following - 1], words[following], heard.word_numbers[spare]
    choices = (before == after) | (numbers[following - 1] == own), numbers[following] == own
    owners[spare] = np.select(choices, (before, after), _NOBODY)
    return owners


def _gaps(heard: Heard, owners: np.ndarray) -> np.ndarray:
    """The first and the last slot [G, 2] of each stretch of speech that belongs to no word."""
    is_spare = owners[heard.said] == _NOBODY
    spare = heard.said[is_spare]
    owned_before = np.cumsum(owners != _NOBODY)[spare]
    is_first = (np.diff(owned_before, prepend=-1) > 0) | (heard.pauses[:-1][is_spare] > _GAP_PAUSE)
    letters = heard.alphabet.weight * np.bincount(np.cumsum(is_first) - 1, heard.certainty[spare])
    return spare[_bounds(is_first)][letters >= _LEAST_GAP]


def _pair_letters(heard: Heard, script: Script) -> np.ndarray:
    """For each position of the script, its slot, or `DROPPED` or `PASSED`."""
    anchors = np.empty((0, 2), np.int64)
    if len(heard) * len(script.letters) > _SMALL:
        word_starts = np.flatnonzero(script.bonds == WORD_START)
        anchors = find_anchors(heard.letters[heard.said, 0], script.letters, word_starts)
        anchors[:, 0] = heard.said[anchors[:, 0]]
    band = band_around(anchors, len(heard), len(script.letters))
    slot_of = cheapest_edits(slot_costs(heard), point_costs(script), band, script.alphabet.wildcard, UNHEARD)
    _drop_coincidences(slot_of, heard)
    return slot_of


def _drop_coincidences(slot_of: np.ndarray, heard: Heard) -> None:
    """Pass over a short run that is in step amid much unread text and much unwritten speech."""
    paired = np.flatnonzero(slot_of >= 0)
    passed_before = np.cumsum(slot_of == PASSED)
    runs = paired[_bounds(np.diff(passed_before[paired], prepend=-1) > 0)]

    def around(counts: np.ndarray, total: int) -> np.ndarray:
        """How much a running count grows beside each run, given its values [N, 2] at their ends."""
        between = np.append(counts[:, 0], total) - np.append(0, counts[:, 1])
        return between[:-1] + between[1:]

    unread = around(passed_before[runs], passed_before[-1])
    unwritten = around(np.searchsorted(heard.said, slot_of[runs]), len(heard.said))
    by_chance = np.minimum(np.minimum(unread, unwritten) // 4, _COINCIDENCE / heard.alphabet.weight)
    for first, last in runs[runs[:, 1] - runs[:, 0] < by_chance]:
        slot_of[first : last + 1] = PASSED
