"""What a model heard, as a confusion network of letters (Mangu, Brill and Stolcke, 2000).

This is all that is kept of the emissions. Letters, word pieces and Chinese characters look alike from here
on. Its size depends on the amount of speech, and not on the number of tokens. Silence takes no slots, so no
length of it can mislead a search.
"""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from latticework._kernels.jit import kernel
from latticework.models.protocol import join_emissions
from latticework.pipeline.alignment.reading import forms_in_context
from latticework.pipeline.alignment.spelling import NOTHING, Alphabet, Script, letters_in, padded
from latticework.text import join_words, word_spans
from latticework.transcript import Emissions
from latticework.trellis.frames import checked_frames
from latticework.vocabulary import Vocabulary

UNHEARD = 10.0
"""The cost of a token this many nats below a frame's best, or further. Models are too sure of themselves."""

_CANDIDATES = 6
_WORD_PAUSE = 0.6  # seconds without a letter that part two words, whatever the tokens say


@dataclass(frozen=True)
class ConfusionNetwork:
    """S slots. A token of n letters fills n of them, and so does a blank that such a token came close to.

    Attributes:
        emissions: of the whole recording, without `log_probs`.
        pieces: the text of each token.
        letters: int32 [S, K], the candidates, with the best token's first.
        costs: float32 [S, K], nats below the first, from 0 to `UNHEARD`.
        certainty: [S], the probability of the first.
        spike: [S], rising: equal for the slots that come from one token.
        tokens: [S], the best token in its first slot, and the blank in the others.
        starts, ends: [S], in frames. The letters of a token share its frames.
        waits: [S], the seconds since the slot before.
        opens: bool [S], whether the model put the start of a word between this slot and the one before.
    """

    emissions: Emissions
    pieces: Sequence[str]
    letters: np.ndarray
    costs: np.ndarray
    certainty: np.ndarray
    spike: np.ndarray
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

    def clarity(self, spans: np.ndarray) -> np.ndarray:
        """The mean certainty of the letters that were said within each span [N, 2] of seconds, or else 0."""
        first, stop = np.searchsorted(self.emissions.seconds(self.starts[self.said]), spans.T)
        sums = np.append(0, np.cumsum(self.certainty[self.said], dtype=float))
        return (sums[stop] - sums[first]) / np.maximum(stop - first, 1)

    def text(self, start: int, stop: int) -> str:
        """What these slots say, in the model's own spelling."""
        pieces, marks = self.pieces, self.opens[start:stop].tolist()
        parts = (
            " " * opens + pieces[token]
            for opens, token in zip(marks, self.tokens[start:stop].tolist(), strict=True)
        )
        return join_words("".join(parts).replace("- ", "-").split())

    def cost_of(self, slots: np.ndarray | slice, letters: np.ndarray | int) -> np.ndarray:
        """What it costs to read each of these slots as its letter."""
        costs = np.full(self.certainty[slots].shape, UNHEARD, np.float32)
        for rank in reversed(range(self.letters.shape[1])):
            np.copyto(costs, self.costs[slots, rank], where=self.letters[slots, rank] == letters)
        return costs


class Spikes(NamedTuple):
    """N stretches of frames, each with its K best tokens. The fields are as in `ConfusionNetwork`."""

    starts: np.ndarray
    widths: np.ndarray
    tokens: np.ndarray
    costs: np.ndarray
    certainty: np.ndarray


class Tokens(NamedTuple):
    """What each token writes. The fields are as in `Alphabet` and `Vocabulary`."""

    pieces: Sequence[str]
    spellings: np.ndarray
    starts_word: np.ndarray
    ends_word: np.ndarray
    blank: int

    @classmethod
    def of(cls, alphabet: Alphabet) -> "Tokens":
        own = alphabet.vocabulary
        ends_word = own.ends_word | alphabet.is_hyphen
        return cls(own.pieces, alphabet.spellings, own.starts_word, ends_word, own.blank)


def confusion_network(
    chunks: Iterable[Emissions], alphabet: Alphabet, script: Script, language: str | None
) -> ConfusionNetwork:
    """Take in a CTC model's emissions for consecutive stretches of a recording, at least one."""
    vocabulary = alphabet.vocabulary
    emissions, frames = _lively_frames(chunks, vocabulary)
    spikes, tokens = _merge_repeats(frames, vocabulary.blank), Tokens.of(alphabet)
    if vocabulary.bytes or "1" in vocabulary.alphabet:
        spikes, tokens = _as_said(spikes, tokens, vocabulary, script, language or "en")
    return as_slots(spikes, emissions, tokens)


def as_slots(spikes: Spikes, emissions: Emissions, tokens: Tokens) -> ConfusionNetwork:
    """Spell out the tokens that were heard. One that writes only a mark, as "'" does, gets a slot too."""
    best = spikes.tokens[:, 0]
    lengths = np.count_nonzero(tokens.spellings, axis=1).astype(np.int32)[spikes.tokens]
    counts = np.maximum(lengths.max(axis=1), np.array([*map(bool, tokens.pieces)])[best])
    spike = np.repeat(np.arange(len(counts)), counts)  # of each slot
    place = np.arange(len(spike)) - (np.cumsum(counts) - counts)[spike]  # of the slot in its spike

    shares = np.maximum(lengths[spike, 0], 1)
    widths = spikes.widths[spike] / shares
    starts = spikes.starts[spike] + widths * np.minimum(place, shares - 1)
    waits = emissions.seconds(starts - np.append(0, starts + widths)[:-1])
    words_begun = np.cumsum(tokens.starts_word[best] | np.append(False, tokens.ends_word[best])[:-1])
    letters = tokens.spellings[spikes.tokens[spike], place[:, None]]
    costs, certainty = spikes.costs[spike], spikes.certainty[spike]
    _pool(letters, costs, certainty)
    return ConfusionNetwork(
        emissions=emissions,
        pieces=tokens.pieces,
        letters=letters,
        costs=costs,
        certainty=certainty,
        spike=spike,
        tokens=np.where(place == 0, best[spike], tokens.blank),
        starts=starts,
        ends=starts + widths,
        waits=waits,
        opens=(np.diff(words_begun[spike], prepend=-1) > 0) | (waits > _WORD_PAUSE),
    )


@kernel(_nrt=False)
def _pool(letters: np.ndarray, costs: np.ndarray, certainty: np.ndarray) -> None:
    """Add up the chances of a slot's candidates that have the same letter, as "The" and "the," do."""
    for slot in range(len(letters)):
        for rank in range(letters.shape[1]):
            for later in range(rank + 1, letters.shape[1]):
                if letters[slot, later] == letters[slot, rank] and costs[slot, later] < UNHEARD:
                    costs[slot, rank] = -np.log(np.exp(-costs[slot, rank]) + np.exp(-costs[slot, later]))
                    costs[slot, later] = UNHEARD
        first = costs[slot, 0]
        certainty[slot] *= np.exp(-first)
        for rank in range(letters.shape[1]):
            costs[slot, rank] = min(max(costs[slot, rank] - first, 0), UNHEARD)


def _as_said(
    spikes: Spikes, tokens: Tokens, vocabulary: Vocabulary, script: Script, language: str
) -> tuple[Spikes, Tokens]:
    """Give new tokens to the words whose own do not spell what was said: "$25", "Mr." and those in bytes.

    Of the ways to say such a word, the first that the text has is taken.
    """
    best, written = (
        spikes.tokens[:, 0],
        script.positions["letter"].astype("<u4").tobytes().decode("utf-32-le"),
    )
    words = vocabulary.words(best.tolist())
    bytes_before = np.append(0, np.cumsum(np.isin(best, [*vocabulary.bytes])))
    is_in_text = functools.cache(lambda form: letters_in(form) in written)
    kept = np.ones(len(best), bool)
    rows, pieces, spellings = [], [], []
    for (word, first, last), forms in zip(
        words, forms_in_context([word for word, _, _ in words], language), strict=True
    ):
        said = next(filter(is_in_text, forms), forms[0] if forms else word)
        if bytes_before[first] == bytes_before[last + 1] and (
            not forms or letters_in(said) == letters_in(word)
        ):
            continue
        kept[first : last + 1] = False
        parts = [letters_in(said[start:end]) for start, end in word_spans(said)]
        start, end = spikes.starts[first], spikes.starts[last] + spikes.widths[last]
        edges = np.linspace(start, end, len(parts) + 1)
        rows += [(edge, edges[1] - start, spikes.certainty[first : last + 1].mean()) for edge in edges[:-1]]
        pieces += [word, *[""] * (len(parts) - 1)]
        spellings += [[*map(ord, part)] for part in parts]
    if not rows:
        return spikes, tokens

    new_tokens = np.full((len(rows), _CANDIDATES), tokens.blank, np.int32)
    new_costs = np.full(new_tokens.shape, UNHEARD, np.float32)
    new_tokens[:, 0], new_costs[:, 0] = len(tokens.pieces) + np.arange(len(rows)), 0
    starts, widths, certainty = np.transpose(rows)
    new = Spikes(starts, widths, new_tokens, new_costs, certainty.astype(np.float32))
    joined = [np.concatenate([old[kept], added]) for old, added in zip(spikes, new, strict=True)]
    order = np.argsort(joined[0], kind="stable")
    table = padded(spellings, tokens.spellings.shape[1])
    return Spikes(*(field[order] for field in joined)), tokens._replace(
        pieces=[*tokens.pieces, *pieces],
        spellings=np.vstack(
            [np.pad(tokens.spellings, [(0, 0), (0, table.shape[1] - tokens.spellings.shape[1])]), table]
        ),
        starts_word=np.append(tokens.starts_word, np.ones(len(rows), bool)),
        ends_word=np.append(tokens.ends_word, np.zeros(len(rows), bool)),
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
