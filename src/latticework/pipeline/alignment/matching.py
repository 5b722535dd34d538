"""Pairing the letters of a text with what was heard. Costs are nats, on the scale of `UNHEARD`."""

from dataclasses import dataclass

import numpy as np

from latticework.pipeline.alignment.hearing import UNHEARD, Heard
from latticework.pipeline.alignment.spelling import NOTHING, Alphabet, Script
from latticework.trellis.anchors import band_around, find_anchors
from latticework.trellis.edits import LOOSE, PASSED, POINT, TIGHT, WORD_START, SlotCosts, cheapest_edits

_EDIT = 6.0  # a letter that is only heard, or only written
# Passing over a letter of either kind. To keep unrelated texts in step costs more than two of these a letter,
# and a poorly heard text costs less. Chinese characters seldom agree by chance, so more of them may be wrong.
_PASS_LETTER, _PASS_SYLLABLE = 2.0, 3.75
_BETWEEN_WORDS = 1.5  # more for a letter that is heard between two words, since texts leave out whole words
_GUESS = 0.75  # a wildcard costs this much more, so that a number leaves the speech after it alone
_PARTING = 4.0  # the model and the text disagree on whether a word begins here
_LONGEST_HOLD = 0.4  # seconds between two letters of a word
_HOLD = 20.0  # for each second more
# Mismatches begin and end at the text's own breaks, and at pauses, far more often than elsewhere.
_SWITCH_AT_BREAK = np.array([22.0, 16.0, 10.0])  # by `Break`
_SWITCH_WITHOUT_PAUSE = 12.0
_CLEAR_PAUSE = 0.5
_SWITCH_INSIDE_WORD = 10.0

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
    """

    word_spikes: np.ndarray
    passed: np.ndarray
    evidence: np.ndarray
    heard_letters: np.ndarray
    gap_spikes: np.ndarray
    gap_texts: list[str]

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
    slot_of = cheapest_edits(_slot_costs(heard), _points(script), band, script.alphabet.wildcard, UNHEARD)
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


def _passing(alphabet: Alphabet) -> float:
    return _PASS_LETTER if alphabet.weight == 1 else _PASS_SYLLABLE


def _slot_costs(heard: Heard) -> SlotCosts:
    is_said = heard.letters[:, 0] != NOTHING
    said_before = np.append(0, np.cumsum(is_said))
    numbers = np.concatenate([[-1], heard.word_numbers[heard.said], [-2]])
    inside_word = (np.diff(numbers) == 0)[said_before]
    unbroken = 1 - np.minimum(heard.pauses / _CLEAR_PAUSE, 1)[said_before]

    bond = np.empty((len(heard), 3), np.float32)
    hold = np.minimum(_HOLD * np.maximum(heard.waits - _LONGEST_HOLD, 0), 3 * UNHEARD)
    bond[:, WORD_START] = _PARTING * inside_word[:-1]
    bond[:, LOOSE] = hold + heard.opens * np.minimum(heard.waits / _CLEAR_PAUSE, 1) * _PARTING
    bond[:, TIGHT] = hold + heard.opens * _PARTING
    silence, passing = heard.cost_of(slice(None), NOTHING), _passing(heard.alphabet)
    extra = bond + np.minimum(silence, _EDIT)[:, None]
    extra[:, WORD_START] = np.minimum(silence, passing + _BETWEEN_WORDS)
    return SlotCosts(
        letters=heard.letters,
        pair=heard.costs,
        wildcard=np.where(is_said, passing + _GUESS, UNHEARD).astype(np.float32),
        extra=extra,
        passed=np.minimum(silence, passing),
        bond=bond,
        switch=(_SWITCH_WITHOUT_PAUSE * unbroken + _SWITCH_INSIDE_WORD * inside_word).astype(np.float32),
    )


def _points(script: Script) -> np.ndarray:
    points = np.zeros(len(script.letters) + 1, POINT)
    points["letter"][1:] = script.letters
    is_wildcard, passing = script.letters == script.alphabet.wildcard, _passing(script.alphabet)
    points["drop"][1:] = np.select([script.optional, is_wildcard], [0, passing + _GUESS], _EDIT)
    points["passed"] = np.minimum(points["drop"], passing)
    points["bond"] = np.append(script.bonds, WORD_START)
    points["switch"] = _SWITCH_AT_BREAK.max()
    points["switch"][0] = _SWITCH_AT_BREAK.min()
    np.minimum.at(points["switch"], script.offsets[1:], _SWITCH_AT_BREAK[script.breaks].astype(np.float32))
    return points
