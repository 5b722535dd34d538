"""Pairing the letters of a text with a confusion network, and weighing each word against the sound.

This is not CTC's Viterbi search, because real texts differ from their audio, and a word has many spellings in
word pieces.
"""

from dataclasses import dataclass

import numpy as np

from latticework.pipeline.alignment.confusion_network import UNHEARD, ConfusionNetwork
from latticework.pipeline.alignment.costs import point_costs, slot_costs
from latticework.pipeline.alignment.spelling import NOTHING, Script
from latticework.transcript import Phone
from latticework.trellis.anchors import band_around, find_anchors
from latticework.trellis.edits import DROPPED, PASSED, UNUSED, WILDCARD, WORD_START, cheapest_edits

SURE = 0.7
"""The confidence below which a word is in doubt."""

_SMALL = 100_000  # cells that are quicker to search than to find anchors in
_STRAY = 600  # letters by which a forced text may run ahead of an even pace, or behind it
_COINCIDENCE = 24  # Latin letters in a row that two unrelated passages may share
_NOBODY = -1
_FAINT = 0.4  # the share of its letters that a forced word must find
_GAP_PAUSE = 2.0  # seconds without a letter that end a gap
# The sound must favour another reading by this many nats to be as likely as the text, which is mostly right.
_PRIOR, _PRIOR_SPREAD = 5.0, 1.0

WORD = np.dtype(
    [
        ("spikes", "f8", 2),  # the seconds from its first slot to its last; NaN if it has none
        ("confidence", "f8"),
        ("evidence", "f4"),  # the probabilities of its letters, summed
        ("letters", "i4"),  # of the spelling that was taken, less its wildcards
        ("heard_letters", "i4"),  # the length of what was heard in its place
        ("heard", "O"),  # and its text, if the word is in doubt
        ("aligned", "?"),  # whether the sound was weighed against all of its letters
        ("forced", "?"),  # whether it counts as said, however little of it was heard
    ]
)
GAP = np.dtype([("spikes", "f8", 2), ("letters", "f4"), ("clarity", "f4"), ("text", "O")])
"""Speech that no word accounts for. Its `letters` are Latin ones, each weighted by its probability."""


@dataclass(frozen=True)
class Match:
    """What was heard of a text.

    Attributes:
        words: `WORD` [W].
        gaps: `GAP` [G], in order.
        cost: of the path, in nats.
        phones: from an HMM model, those of each word that has any.
    """

    words: np.ndarray
    gaps: np.ndarray
    cost: float = 0.0
    phones: dict[int, list[Phone]] | None = None

    @property
    def is_timed(self) -> np.ndarray:
        return ~np.isnan(self.words["spikes"][:, 0])


@dataclass(frozen=True)
class Stretches:
    """N parts of a text, `words[first:stop]`, with the `spans` [N, 2] of seconds in which they must lie."""

    first: np.ndarray
    stop: np.ndarray
    spans: np.ndarray

    def __len__(self) -> int:
        return len(self.first)

    def __getitem__(self, chosen: np.ndarray) -> "Stretches":
        return Stretches(self.first[chosen], self.stop[chosen], self.spans[chosen])

    def total(self, values: np.ndarray) -> np.ndarray:
        """Sum values [W] over each."""
        sums = np.append(0, np.cumsum(values))
        return sums[self.stop] - sums[self.first]

    def words(self, count: int) -> np.ndarray:
        """A mask of their words among so many."""
        return within(np.arange(count), np.column_stack([self.first, self.stop]))


NOWHERE = Stretches(np.empty(0, int), np.empty(0, int), np.empty((0, 2)))


def within(values: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """Whether each value lies in one of some half-open spans [N, 2], whose starts and ends both rise."""
    return np.searchsorted(spans[:, 0], values, "right") > np.searchsorted(spans[:, 1], values, "right")


def bounds(is_first: np.ndarray) -> np.ndarray:
    """The first and the last index [N, 2] of each group, given where groups begin."""
    first = np.flatnonzero(is_first)
    return np.column_stack([first, np.append(first, len(is_first))[1:] - 1])


def unheard_words(count: int) -> np.ndarray:
    words = np.zeros(count, WORD)
    words["spikes"], words["heard"] = np.nan, None
    return words


def match_text(heard: ConfusionNetwork, script: Script, forced: Stretches = NOWHERE) -> Match:
    """The cheapest reading of the sound as the text. Only outside `forced` can text be passed over."""
    words = unheard_words(len(script))
    words["forced"] = forced.words(len(script)) & ~script.is_aside
    if not len(heard):
        return Match(words, np.empty(0, GAP))
    is_forced = within(heard.emissions.seconds(heard.starts), forced.spans)
    costs = slot_costs(heard, script, is_forced), point_costs(script, words["forced"])
    slot_of, cost = cheapest_edits(*costs, _band(heard, script, forced))
    _drop_coincidences(slot_of, heard, script.weight)
    owners = _weigh(words, slot_of, heard, script)
    if (unsaid := _unsaid(words, script)).any():
        slot_of[script.per_position(unsaid) & (slot_of >= 0)] = DROPPED
        owners = _weigh(words, slot_of, heard, script)
    for word, (first, last) in _slots_of_words(owners, words["aligned"] & (words["confidence"] < SURE)):
        words["heard"][word] = heard.text(first, last + 1) or None
    return Match(words, _gaps(heard, owners, script.weight), cost)


def _weigh(words: np.ndarray, slot_of: np.ndarray, heard: ConfusionNetwork, script: Script) -> np.ndarray:
    """Fill in what the path says of each word. Returns the word that each slot belongs to.

    A word's loss is the log-likelihood ratio between the best reading of its sound and its own letters, as in
    the goodness of pronunciation (Witt and Young, 2000), but summed: one wrong letter makes a wrong word.
    """
    letters, count = script.positions["letter"], len(script)
    is_literal, is_paired = letters != WILDCARD, slot_of >= 0
    owners = _owners(heard, slot_of[is_paired], script.per_position(np.arange(count))[is_paired])
    owned = np.flatnonzero(owners != _NOBODY)
    edges = owned[bounds(np.diff(owners[owned], prepend=_NOBODY) > 0)]
    words["spikes"] = np.nan
    words["spikes"][owners[edges[:, 0]]] = heard.spikes(edges)
    is_timed = ~np.isnan(words["spikes"][:, 0])

    read_as = np.full(len(heard), NOTHING, np.int32)
    read_as[slot_of[is_paired]] = letters[is_paired]
    losses = heard.cost_of(owned, read_as[owned])
    chances = heard.certainty[owned] * np.exp(-losses) * (read_as[owned] > WILDCARD)
    # The letters of one token are one piece of evidence.
    tokens = np.flatnonzero(np.diff(heard.spike[owned] + owners[owned], prepend=-1))
    loss = np.bincount(owners[owned[tokens]], np.maximum.reduceat(losses, tokens), count)
    loss = loss + UNHEARD * script.per_word((slot_of == DROPPED) & is_literal)

    said = owners[heard.said] + 1
    words["heard_letters"] = np.bincount(said, minlength=count + 1)[1:]
    certainty = np.bincount(said, heard.certainty[heard.said], count + 1)[1:] / words["heard_letters"].clip(1)
    words["evidence"] = np.bincount(owners[owned], chances, count)
    words["letters"] = script.per_word((slot_of != UNUSED) & is_literal)
    belief = np.sqrt(certainty) * (1 + np.exp(-_PRIOR / _PRIOR_SPREAD))
    belief /= 1 + np.exp(np.minimum((loss - _PRIOR) / _PRIOR_SPREAD, 50))
    is_known = script.per_word((slot_of != UNUSED) & ~is_literal) == 0
    words["aligned"] = is_timed & (script.spelled | (is_known & (belief >= SURE)))
    words["confidence"] = np.where(words["aligned"] & is_known, np.minimum(belief, 1), 0)
    return owners


def _unsaid(words: np.ndarray, script: Script) -> np.ndarray:
    """The words that have slots and no right to them.

    A label or tag was read aloud only if most of it is heard. Another word needs a letter that was said.
    One that is forced finds a few by chance anywhere, and is then placed better by its neighbours.
    """
    is_timed, lengths = ~np.isnan(words["spikes"][:, 0]), np.diff(script.offsets)
    asides = np.cumsum(np.diff(script.is_aside, prepend=False))
    is_read = np.bincount(asides, lengths * (words["confidence"] - 0.5))[asides] > 0
    least = np.where(words["forced"], _FAINT, 0.1 * (words["heard_letters"] == 0))
    is_faint = words["evidence"] < least * words["letters"]
    return is_timed & np.where(script.is_aside, ~is_read, is_faint)


def _slots_of_words(owners: np.ndarray, chosen: np.ndarray) -> list[tuple[int, list[int]]]:
    owned = np.flatnonzero((owners != _NOBODY) & chosen[owners])
    edges = owned[bounds(np.diff(owners[owned], prepend=_NOBODY) > 0)]
    return [*zip(owners[edges[:, 0]].tolist(), edges.tolist(), strict=True)]


def _owners(heard: ConfusionNetwork, slots: np.ndarray, words: np.ndarray) -> np.ndarray:
    """The word that each slot belongs to, given those that are paired.

    A letter that is left over joins the rest of the word that it was heard in, as "s" joins "block".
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


def _gaps(heard: ConfusionNetwork, owners: np.ndarray, weight: int) -> np.ndarray:
    is_spare = owners[heard.said] == _NOBODY
    spare = heard.said[is_spare]
    owned_before = np.cumsum(owners != _NOBODY)[spare]
    is_first = (np.diff(owned_before, prepend=-1) > 0) | (heard.pauses[:-1][is_spare] > _GAP_PAUSE)
    edges, gap_of = spare[bounds(is_first)], np.cumsum(is_first) - 1
    gaps = np.zeros(len(edges), GAP)
    gaps["spikes"] = heard.spikes(edges)
    gaps["letters"] = weight * np.bincount(gap_of, heard.certainty[spare])
    gaps["clarity"] = gaps["letters"] / (weight * np.bincount(gap_of))
    gaps["text"] = [heard.text(first, last + 1) for first, last in edges]
    return gaps


def _band(heard: ConfusionNetwork, script: Script, forced: Stretches) -> tuple[np.ndarray, np.ndarray]:
    """The points to search. They are found among the words' first spellings, and then take in the others."""
    main = np.flatnonzero(script.positions["main"])
    anchors = np.empty((0, 2), np.int64)
    if len(heard) * len(main) > _SMALL:
        word_starts = np.flatnonzero(script.positions["bond"][main] == WORD_START)
        anchors = find_anchors(heard.letters[heard.said, 0], script.positions["letter"][main], word_starts)
        anchors[:, 0] = heard.said[anchors[:, 0]]
    low, high = band_around(anchors, len(heard), len(main))

    if len(forced):
        times = heard.emissions.seconds(heard.starts)
        rows = np.searchsorted(times, forced.spans)
        places = np.searchsorted(main, script.offsets[np.column_stack([forced.first, forced.stop])])
        for (start, stop), span, (first, last) in zip(rows, forced.spans, places, strict=True):
            even = np.interp(times[start:stop], span, [first, last]).astype(int)
            low[start:stop] = np.minimum(low[start:stop], np.maximum(even - _STRAY, first))
            high[start:stop] = np.maximum(high[start:stop], np.minimum(even + _STRAY, last) + 1)
        low, high = np.minimum.accumulate(low[::-1])[::-1], np.maximum.accumulate(high)

    word = np.searchsorted(script.offsets, main, "right") - 1
    has_others = script.per_word(~script.positions["main"])[word] > 0
    earliest = np.append(0, np.where(has_others, script.offsets[word], main + 1))
    latest = np.append(np.where(has_others, script.offsets[word + 1], main), script.offsets[-1])
    return earliest[low], latest[high - 1] + 1


def _drop_coincidences(slot_of: np.ndarray, heard: ConfusionNetwork, weight: int) -> None:
    """Pass over a short run that is in step amid much unread text and much unwritten speech."""
    paired = np.flatnonzero(slot_of >= 0)
    passed_before, used_before = np.cumsum(slot_of == PASSED), np.cumsum(slot_of != UNUSED)
    runs = paired[bounds(np.diff(passed_before[paired], prepend=-1) > 0)]

    def around(counts: np.ndarray, total: int) -> np.ndarray:
        """How much a running count grows beside each run, given its values [N, 2] at their ends."""
        between = np.append(counts[:, 0], total) - np.append(0, counts[:, 1])
        return between[:-1] + between[1:]

    unread = around(passed_before[runs], int(np.count_nonzero(slot_of == PASSED)))
    unwritten = around(np.searchsorted(heard.said, slot_of[runs]), len(heard.said))
    by_chance = np.minimum(np.minimum(unread, unwritten) // 4, _COINCIDENCE / weight)
    for first, last in runs[np.diff(used_before[runs])[:, 0] < by_chance]:
        np.copyto(slot_of[first : last + 1], PASSED, where=slot_of[first : last + 1] != UNUSED)
