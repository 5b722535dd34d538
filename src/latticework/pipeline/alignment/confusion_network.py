"""What a model heard, as a row of slots that each hold a few possible letters.

This is all that is kept of the emissions. Its size depends on the amount of speech, and not on the number of
tokens. Silence takes no slots, so no length of it can mislead a search.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from latticework._kernels.jit import kernel
from latticework.models.protocol import join_emissions
from latticework.pipeline.alignment.spelling import NOTHING, Alphabet
from latticework.text import join_words
from latticework.transcript import Emissions
from latticework.trellis.frames import checked_frames
from latticework.vocabulary import Vocabulary

UNHEARD = 10.0
"""The cost of a token this many nats below a frame's best, or further. Models are too sure of themselves."""

_CANDIDATES = 6
_WORD_PAUSE = 0.6  # seconds without a letter that part two words, whatever the tokens say


@dataclass(frozen=True)
class Heard:
    """S slots. A token of n letters fills n of them, and so does a blank that such a token came close to.

    Attributes:
        emissions: of the whole recording, without `log_probs`.
        letters: int32 [S, K], the candidates, best first.
        costs: float32 [S, K], nats below the best, at most `UNHEARD`.
        certainty: [S], the probability of the best.
        tokens: [S], the best token in its first slot, and the blank in the others.
        starts, ends: [S], in frames. The letters of a token share its frames.
        waits: [S], the seconds since the slot before.
        opens: bool [S], whether the model put the start of a word between this slot and the one before.
    """

    emissions: Emissions
    alphabet: Alphabet
    letters: np.ndarray
    costs: np.ndarray
    certainty: np.ndarray
    tokens: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    waits: np.ndarray
    opens: np.ndarray

    def __len__(self) -> int:
        return len(self.letters)

    @cached_property
    def said(self) -> np.ndarray:
        """The slots whose best candidate is a letter. They spell what greedy decoding finds."""
        return np.flatnonzero(self.letters[:, 0] != NOTHING)

    @cached_property
    def word_numbers(self) -> np.ndarray:
        """[S], rising: equal for the slots of one word, as the model parted the words."""
        return np.cumsum(self.opens)

    @cached_property
    def pauses(self) -> np.ndarray:
        """The seconds before each slot of `said`, since the one before it; then those after the last."""
        starts, ends = (self.emissions.seconds(edge[self.said]) for edge in (self.starts, self.ends))
        return np.append(starts, np.inf) - np.append(-np.inf, ends)

    def spikes(self, slots: np.ndarray) -> np.ndarray:
        """The seconds [N, 2] from each first slot's start to each last slot's end."""
        return self.emissions.seconds(np.column_stack([self.starts[slots[:, 0]], self.ends[slots[:, 1]]]))

    def text(self, start: int, stop: int) -> str:
        """What these slots say, in the model's own spelling."""
        pieces, marks = self.alphabet.vocabulary.pieces, self.opens[start:stop].tolist()
        parts = (
            " " * opens + pieces[token]
            for opens, token in zip(marks, self.tokens[start:stop].tolist(), strict=True)
        )
        return join_words("".join(parts).split())

    def cost_of(self, slots: np.ndarray | slice, letters: np.ndarray | int) -> np.ndarray:
        """What it costs to read each of these slots as its letter."""
        costs = np.full(self.certainty[slots].shape, UNHEARD, np.float32)
        for rank in reversed(range(self.letters.shape[1])):
            np.copyto(costs, self.costs[slots, rank], where=self.letters[slots, rank] == letters)
        return costs


class Spikes(NamedTuple):
    """N stretches of frames, each with its K best tokens. The fields are as in `Heard`."""

    starts: np.ndarray
    widths: np.ndarray
    tokens: np.ndarray
    costs: np.ndarray
    certainty: np.ndarray


def hear(chunks: Iterable[Emissions], alphabet: Alphabet) -> Heard:
    """Take in a CTC model's emissions for consecutive stretches of a recording, at least one."""
    emissions, frames = _lively_frames(chunks, alphabet.vocabulary)
    return as_slots(_merge_repeats(frames, alphabet.vocabulary.blank), emissions, alphabet)


def as_slots(spikes: Spikes, emissions: Emissions, alphabet: Alphabet) -> Heard:
    """Spell out the tokens that were heard."""
    vocabulary, best = alphabet.vocabulary, spikes.tokens[:, 0]
    lengths = np.count_nonzero(alphabet.spellings, axis=1).astype(np.int32)[spikes.tokens]
    counts = np.maximum(lengths.max(axis=1), alphabet.is_mark[best])
    spike = np.repeat(np.arange(len(counts)), counts)  # of each slot
    place = np.arange(len(spike)) - (np.cumsum(counts) - counts)[spike]  # of the slot in its spike

    shares = np.maximum(lengths[spike, 0], 1)
    widths = spikes.widths[spike] / shares
    starts = spikes.starts[spike] + widths * np.minimum(place, shares - 1)
    waits = emissions.seconds(starts - np.append(0, starts + widths)[:-1])
    words_begun = np.cumsum(vocabulary.starts_word[best] | np.append(False, vocabulary.ends_word[best])[:-1])
    return Heard(
        emissions=emissions,
        alphabet=alphabet,
        letters=alphabet.spellings[spikes.tokens[spike], place[:, None]],
        costs=spikes.costs[spike],
        certainty=spikes.certainty[spike],
        tokens=np.where(place == 0, best[spike], vocabulary.blank),
        starts=starts,
        ends=starts + widths,
        waits=waits,
        opens=(np.diff(words_begun[spike], prepend=-1) > 0) | (waits > _WORD_PAUSE),
    )


def _lively_frames(chunks: Iterable[Emissions], vocabulary: Vocabulary) -> tuple[Emissions, Spikes]:
    """The emissions without their scores, and each frame that may be more than a blank."""
    past, kept, offset = [], [], 0
    for chunk in chunks:
        frames = checked_frames(chunk.log_probs, len(vocabulary), vocabulary.blank)
        tokens = np.full((len(frames.scores), _CANDIDATES), vocabulary.blank, np.int32)
        costs = np.full(tokens.shape, UNHEARD, np.float32)
        _best_tokens(frames.scores, frames.peaks, tokens, costs)
        lively = np.flatnonzero((tokens[:, 0] != vocabulary.blank) | (costs[:, 1] < UNHEARD))
        certainty = np.exp(frames.peaks - frames.normalizers)[lively]
        kept.append(Spikes(offset + lively, np.ones_like(lively), tokens[lively], costs[lively], certainty))
        past.append(chunk.without_scores())
        offset += len(tokens)
    return join_emissions(past), Spikes(*map(np.concatenate, zip(*kept, strict=True)))


def _merge_repeats(frames: Spikes, blank: int) -> Spikes:
    """Adjacent frames with one best token are one spike, and the surest of them speaks for it."""
    best = frames.tokens[:, 0]
    is_first = (np.diff(frames.starts, prepend=-2) > 1) | (np.diff(best, prepend=-1) != 0) | (best == blank)
    first, spike = np.flatnonzero(is_first), np.cumsum(is_first) - 1
    surest = np.flatnonzero(frames.certainty == np.maximum.reduceat(frames.certainty, first)[spike])
    surest = surest[np.diff(spike[surest], prepend=-1) > 0]
    widths = np.diff(first, append=len(best))
    return Spikes(
        frames.starts[first], widths, frames.tokens[surest], frames.costs[surest], frames.certainty[surest]
    )


@kernel(_nrt=False)
def _best_tokens(scores: np.ndarray, peaks: np.ndarray, tokens: np.ndarray, costs: np.ndarray) -> None:
    """Sort each frame's tokens into `tokens` and `costs` [T, K], where they beat what is there."""
    last = tokens.shape[1] - 1
    for t in range(len(scores)):
        peak, limit = peaks[t], costs[t, last]
        for token in range(scores.shape[1]):
            cost = peak - scores[t, token]
            if cost < limit:
                rank = last
                while rank > 0 and cost < costs[t, rank - 1]:
                    tokens[t, rank], costs[t, rank] = tokens[t, rank - 1], costs[t, rank - 1]
                    rank -= 1
                tokens[t, rank], costs[t, rank] = token, cost
                limit = costs[t, last]
