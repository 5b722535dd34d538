"""What each kind of difference between a text and its recording costs, in nats."""

import numpy as np

from latticework.pipeline.alignment.confusion_network import UNHEARD, ConfusionNetwork
from latticework.pipeline.alignment.spelling import NOTHING, Script
from latticework.trellis.edits import LOOSE, POINT, TIGHT, WILDCARD, WORD_START, SlotCosts

_EDIT = 6.0  # a letter that is only heard, or only written
# Passing over a letter of either kind. To keep unrelated texts in step costs more than two of these a letter,
# and a poorly heard text costs less. Chinese characters seldom agree by chance, so more of them may be wrong.
_PASS_LETTER, _PASS_SYLLABLE = 2.0, 3.75
_BETWEEN_WORDS = 1.5  # more for a letter that is heard between two words, since texts leave out whole words
_GUESS = 0.75  # a wildcard costs this much more, so that a number leaves the speech after it alone
# A word that is only written is skipped whole, or it would take odd letters from its neighbours.
_SKIP_WORD, _SKIP_LETTER = 5.0, 0.5
_PARTING = 4.0  # the model and the text disagree on whether a word begins here
_LONGEST_HOLD = 0.4  # seconds between two letters of a word
_HOLD = 20.0  # for each second more
# Mismatches begin and end at the text's own breaks, and at pauses, far more often than elsewhere.
_SWITCH_AT_BREAK = np.array([22.0, 16.0, 10.0])  # by `Break`
_SWITCH_WITHOUT_PAUSE = 12.0
_CLEAR_PAUSE = 0.5  # seconds
_SWITCH_INSIDE_WORD = 10.0

# Where the model hears badly and the text is forced through, its errors are no surprise.
_FORCED_UNHEARD, _FORCED_DROP, _FORCED_EXTRA, _FORCED_PASS = 5.0, 4.0, 3.0, 12.0


def _passing(script: Script) -> float:
    return _PASS_LETTER if script.weight == 1 else _PASS_SYLLABLE


def slot_costs(heard: ConfusionNetwork, script: Script, forced: np.ndarray) -> SlotCosts:
    """The side of the speech, given a mask of slots. One that most likely is no letter is free to skip."""
    is_said = heard.letters[:, 0] != NOTHING
    # The point before a slot is judged by the nearest letters that were said on its two sides.
    said_before = np.append(0, np.cumsum(is_said))
    numbers = np.concatenate([[-1], heard.word_numbers[heard.said], [-2]])
    inside_word = (np.diff(numbers) == 0)[said_before]
    unbroken = 1 - np.minimum(heard.pauses / _CLEAR_PAUSE, 1)[said_before]

    bond = np.empty((len(heard), 3), np.float32)
    hold = np.minimum(_HOLD * np.maximum(heard.waits - _LONGEST_HOLD, 0), 3 * UNHEARD)
    bond[:, WORD_START] = _PARTING * inside_word[:-1]
    bond[:, LOOSE] = hold + heard.opens * np.minimum(heard.waits / _CLEAR_PAUSE, 1) * _PARTING
    bond[:, TIGHT] = hold + heard.opens * _PARTING
    silence, passing = heard.cost_of(slice(None), NOTHING), _passing(script)
    silence = np.where(forced, np.minimum(silence, _FORCED_EXTRA), silence)
    extra = bond + np.minimum(silence, _EDIT)[:, None]
    extra[:, WORD_START] = np.minimum(silence, passing + _BETWEEN_WORDS)
    return SlotCosts(
        letters=heard.letters,
        pair=heard.costs,
        unheard=np.where(forced, _FORCED_UNHEARD, UNHEARD).astype(np.float32),
        wildcard=np.where(is_said, passing + _GUESS, UNHEARD).astype(np.float32),
        extra=extra,
        passed=np.minimum(silence, passing),
        bond=bond,
        switch=(_SWITCH_WITHOUT_PAUSE * unbroken + _SWITCH_INSIDE_WORD * inside_word).astype(np.float32),
    )


def point_costs(script: Script, forced: np.ndarray) -> np.ndarray:
    """The side of the text, given a mask of words, as `POINT` [P + 1]."""
    positions, forced = script.positions, script.per_position(forced)
    points = np.zeros(len(positions) + 1, POINT)
    for field in "letter", "back", "skip":
        points[field][1:] = positions[field]
    points["back"][0] = 1
    points["bond"] = np.append(positions["bond"], WORD_START)
    is_wildcard, passing = positions["letter"] == WILDCARD, _passing(script)
    kinds, costs = [positions["optional"], is_wildcard, forced], [0, passing + _GUESS, _FORCED_DROP]
    points["drop"][1:] = np.select(kinds, costs, _EDIT)
    points["passed"][1:] = np.where(forced, _FORCED_PASS, np.minimum(points["drop"][1:], passing))
    ends = np.flatnonzero(np.append(False, positions["main"]) & (points["bond"] == WORD_START))
    word = np.searchsorted(script.offsets, ends) - 1
    points["skip"][ends] = ends - script.offsets[word]
    tolls = _SKIP_WORD + (passing + _SKIP_LETTER) * points["skip"][ends]
    points["toll"][ends] = np.where(forced[ends - 1], np.inf, tolls)
    points["switch"] = _SWITCH_AT_BREAK.max()
    points["switch"][0] = _SWITCH_AT_BREAK.min()
    np.minimum.at(points["switch"], script.offsets[1:], _SWITCH_AT_BREAK[script.breaks].astype(np.float32))
    return points
