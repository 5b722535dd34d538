"""Finding texts in their audio with no model to begin with: to cut long recordings, and for a flat start.

The audio is cut at pauses, and each piece is sought in the text, most likely where the one before it ended.
At first only pauses and hissing sounds say where a piece may be. From those blurred guesses EM learns a mean
for each half of a phone. All share one covariance, so the model is too small to learn its mistakes by heart.
A piece is kept if it meets both of its neighbours in the text, as speech that the text lacks does not.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, pairwise
from operator import itemgetter
from statistics import fmean
from typing import NamedTuple

import numpy as np

from latticework._runtime.threads import parallel_map
from latticework.models.features import CEPSTRA, audible
from latticework.models.gmm_hmm.projection import DIMS, FrontEnd, SpeakerTransform, delta_projection, project
from latticework.phones.phone_set import NOISE, PhoneSet
from latticework.phones.pronouncer import Pronouncer
from latticework.train.gmm_hmm.pauses import cut_points, find_pauses
from latticework.train.gmm_hmm.text_posteriors import PAUSE, Chain

_Scorer = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Gives scores [T, C] for standardised features [T, DIMS], and for which frames are quiet."""

_STRIDE = 2  # every second frame is heard, so a phone has two states
_NOISE_PDFS = slice(1, 3)
# How the names of hissing phones begin, in many scripts.
_HISSING = ("ch", "jh", *"szʃʒʂʐɕʑßšžşśсзшжщσςζسشصزסשזसशष\u1109\u110a")
_HISSING_IN_PINYIN = (*"cjqsxz",)
_TILT, _PAUSE_SCORE = 1, 4.0  # the cepstrum that falls in a hiss; of a pause against speech, by ear
_SAMPLE_PIECES, _LEAST_PIECES = 60, 20  # that the model learns from: in all, and of one recording
_PASSES, _MOST_GUESSES, _ENOUGH_JOINED = 10, 10, 0.75
_PRIOR_FRAMES = 5  # at the mean of all speech, for each pdf
_ACOUSTIC_SCALE, _RIDGE = 0.3, 1e-3
_JUMP = 0.01  # the probability that a piece does not go on from the one before
_LEAST_JUMP = 50  # states; over fewer, a jump would be an easy way to drop quick words
# States on each side, about 25 to the second. The reach doubles with each piece that jumps.
_REACH, _LEARNING_REACH, _MOST_REACH = 600, 2400, 20_000


class Piece(NamedTuple):
    """Some frames of a recording and, if it `matches`, the words that are said there. A pause has none."""

    frames: slice
    words: slice
    matches: bool


def find_pieces(
    recordings: Sequence[tuple[np.ndarray, Sequence[str]]], pronouncer: Pronouncer
) -> list[list[Piece]]:
    """For each pair of cepstra and words, the pieces of 6 to 15 s that it consists of."""
    spell = functools.cache(functools.partial(_pdfs, pronouncer))
    count = max(_LEAST_PIECES, _SAMPLE_PIECES // len(recordings))
    sample: list[_Reading] = []
    for cepstra, words in (recordings[int(i)] for i in np.random.default_rng(0).permutation(len(recordings))):
        if sum(len(each.cuts) - 1 for each in sample) < _SAMPLE_PIECES:
            sample.append(_Reading.of(cepstra, words, spell).opening(count))
    scorer = _learned(sample, pronouncer.phones)
    return parallel_map(lambda pair: _Reading.of(*pair, spell).pieces(scorer), recordings)


def find_phones(
    recordings: Sequence[tuple[np.ndarray, Sequence[str]]], pronouncer: Pronouncer
) -> list[np.ndarray]:
    """For each pair of cepstra and words, roughly the family of the phone in each frame, [T]."""
    spell = functools.partial(_pdfs, pronouncer)
    readings = [_Reading.of(cepstra, words, spell) for cepstra, words in recordings]
    scorer, found = _learned(readings, pronouncer.phones), []
    for reading, (cepstra, _) in zip(readings, recordings, strict=True):
        pdfs = np.concatenate([place.occupancy for place in reading.follow(scorer, _REACH)]).argmax(axis=1)
        found.append(_family(pdfs).take(np.arange(len(cepstra)) // _STRIDE, mode="clip"))
    return found


def _family(pdfs: np.ndarray) -> np.ndarray:
    return (pdfs + 1) // 2


def _pdfs(pronouncer: Pronouncer, word: str) -> list[int]:
    """Two for each family of phones. A word with no pronunciation is as much noise as it has letters."""
    ways = pronouncer.pronounce(word)
    phones = max(ways, key=lambda way: way.score).phones if ways else [NOISE] * len(word)
    return [2 * pronouncer.phones.family[phone] + half for phone in phones for half in (-1, 0)]


def _learned(sample: Sequence["_Reading"], phones: PhoneSet) -> _Scorer:
    """The first model under which most pieces join or, if none is, the one under which most do."""
    attempts = []
    for hissing in _guesses(sample, phones):
        scorer = _by_ear(hissing)
        for _ in range(_PASSES):
            scorer, joined = _improved(scorer, sample, _LEARNING_REACH)
        attempts.append((joined, scorer))
        if joined >= _ENOUGH_JOINED:
            break
    return max(attempts, key=itemgetter(0))[1]


def _guesses(sample: Sequence["_Reading"], phones: PhoneSet) -> Iterator[np.ndarray]:
    """bool [C], the pdfs that may hiss: by the phones' names, and then each common phone in turn."""
    beginnings = _HISSING_IN_PINYIN if "zh" in phones else _HISSING
    named = phones.family[[name.lower().startswith(beginnings) for name in phones.names]]
    families = _family(np.arange(2 * phones.family.max() + 1))
    counts = np.bincount(np.concatenate([families[reading.text.pdfs] for reading in sample]))
    commonest = [[family] for family in np.argsort(-counts, kind="stable") if family > NOISE]
    for guess in [named.tolist(), *commonest[:_MOST_GUESSES]]:
        yield np.isin(families, guess) & (families > NOISE)


def _by_ear(hissing: np.ndarray) -> _Scorer:
    """What is known before any training: pauses are quiet, and some phones hiss."""

    def score(features: np.ndarray, quiet: np.ndarray) -> np.ndarray:
        scores = np.outer(np.where(quiet, 0, (-1 - features[:, _TILT]).clip(-1, 1)), hissing)
        scores[:, PAUSE] = np.where(quiet, _PAUSE_SCORE, -_PAUSE_SCORE)
        return scores

    return score


def _improved(scorer: _Scorer, sample: Sequence["_Reading"], reach: int) -> tuple[_Scorer, float]:
    """One step of EM, and the share of pieces that joined. With one covariance, scores are linear."""
    places = [*chain.from_iterable(parallel_map(lambda each: [*each.follow(scorer, reach)], sample))]
    occupancy = np.concatenate([place.occupancy for place in places])
    features = np.concatenate([reading.features for reading in sample])
    counts = occupancy.sum(axis=0, dtype=float)
    means = features.T @ occupancy / (counts + _PRIOR_FRAMES)
    means[:, _NOISE_PDFS] = 0
    covariance = (features.T @ features - means * counts @ means.T) / len(features)
    weights = _ACOUSTIC_SCALE * np.linalg.solve(covariance + _RIDGE * np.eye(DIMS), means)
    offsets, weights = (weights * means).sum(axis=0, dtype=np.float32) / 2, weights.astype(np.float32)
    return lambda features, _: features @ weights - offsets, fmean(place.joins for place in places)


class _Place(NamedTuple):
    """The likeliest states at a piece's ends, whether it goes on from the last piece, and its occupancy."""

    first: int
    last: int
    joins: bool
    occupancy: np.ndarray


class _Reading(NamedTuple):
    """One recording: standardised features [T, DIMS], which frames are quiet, where to cut, and its text."""

    features: np.ndarray
    quiet: np.ndarray
    cuts: np.ndarray
    text: Chain

    @classmethod
    def of(cls, cepstra: np.ndarray, words: Sequence[str], spell: Callable[[str], list[int]]) -> "_Reading":
        pauses, quiet = find_pauses(cepstra), ~audible(cepstra)
        for start, end in pauses:
            quiet[start:end] = True
        origin = np.zeros(CEPSTRA)
        features = project(cepstra, FrontEnd(delta_projection(), origin).matrix(SpeakerTransform(origin)))
        cuts = cut_points(cepstra) // _STRIDE
        heard = slice(0, cuts[-1] * _STRIDE, _STRIDE)
        quiet = quiet[heard] & ~quiet[heard].all()  # a mere click is all speech
        features = _standardised(features[heard], quiet, cuts)
        pdfs = [*map(spell, words)]
        advancing = np.clip(sum(map(len, pdfs)) / (~quiet).sum(), 0.1, 0.8)
        text = Chain.of_words(pdfs, advancing, np.clip(len(pauses) / len(words), 0.05, 0.5))
        return cls(features, quiet, cuts, text)

    def opening(self, pieces: int) -> "_Reading":
        cuts = self.cuts[: pieces + 1]
        return _Reading(self.features[: cuts[-1]].copy(), self.quiet[: cuts[-1]], cuts, self.text)

    def pieces(self, scorer: _Scorer) -> list[Piece]:
        if len(self.cuts) > _SAMPLE_PIECES:  # enough to learn its own voices from
            scorer, _ = _improved(scorer, [self], _MOST_REACH)
        firsts, lasts, joins, _ = zip(*self.follow(scorer, _MOST_REACH), strict=True)
        pauses = np.flatnonzero(self.text.pdfs == PAUSE)
        words = np.searchsorted((pauses[:-1] + pauses[1:]) / 2, [*firsts, lasts[-1]]).tolist()
        is_pause = np.add.reduceat(self.quiet, self.cuts[:-1], dtype=int) > np.diff(self.cuts) / 2
        meets = np.array([True, *joins[1:], True])
        matches = meets[:-1] & meets[1:] & (is_pause | (np.diff(words) > 0))
        spans = zip(pairwise((self.cuts * _STRIDE).tolist()), pairwise(words), matches.tolist(), strict=True)
        return [Piece(slice(*heard), slice(*said), fits) for heard, said, fits in spans]

    def follow(self, scorer: _Scorer, most_reach: int) -> Iterator[_Place]:
        """Place each piece in turn. The search widens around the last that joined, until another does."""
        ending, last, anchor, reach = np.zeros(len(self.text.pdfs)), 0, 0, _REACH
        ending[0] = 1
        for start, end in pairwise(self.cuts):
            near = slice(max(anchor - reach, 0), anchor + reach + end - start)
            part = self.text.part(near)
            distances = abs(near.start + np.arange(len(part.pdfs)) - last)
            targets = (part.pdfs == PAUSE) & (distances >= _LEAST_JUMP)
            going_on, jumping = ending[near], targets * _JUMP / max(targets.sum(), 1)
            placed = part.place(scorer(self.features[start:end], self.quiet[start:end]), going_on + jumping)
            joins = placed.first[going_on > jumping].sum() > 0.5
            first, last = (near.start + int(each.argmax()) for each in (placed.first, placed.last))
            yield _Place(first, last, joins, placed.occupancy)
            ending = np.zeros_like(ending)
            ending[near] = placed.last
            anchor, reach = (last, _REACH) if joins else (anchor, min(2 * reach, most_reach))


def _standardised(features: np.ndarray, quiet: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """Each piece loses the mean of its own speech, since the voice may change within a recording."""
    features = features - features[~quiet].mean(axis=0)
    for own, is_quiet in zip(np.split(features, cuts[1:-1]), np.split(quiet, cuts[1:-1]), strict=True):
        own -= own[~is_quiet].sum(axis=0) / ((~is_quiet).sum() + _PRIOR_FRAMES)
    return features / (features[~quiet].std(axis=0) + _RIDGE)
