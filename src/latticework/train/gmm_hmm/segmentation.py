"""Long-audio segmentation with no acoustic model to begin with. It also starts a corpus of few sentences.

1. The audio is cut at pauses, into pieces of 6 to 15 s (`cut_points`).
2. Each piece is sought in the text, most likely where the one before it ended (`_search`).
3. At first only pauses and sibilants say where a piece may be (`_prior_scorer`). From those blurred
   posteriors EM learns a small model (`_bootstrap`), with which the search is made again.
4. A piece is kept if it meets both of its neighbours in the text, as speech that the text lacks does not.

Every second frame is used, and a family of phones has two pdfs: family f has 2f - 1 and 2f, and a pause 0.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

import numpy as np

from latticework._runtime.threads import parallel_map
from latticework.models.features import CEPSTRA, FRAME_RATE, audible
from latticework.models.gmm_hmm.projection import DIMS, FrontEnd, SpeakerTransform, delta_projection, project
from latticework.phones.phone_set import NOISE, SILENCE, STATES, PhoneSet
from latticework.phones.pronouncer import Pronouncer
from latticework.train.gmm_hmm.text_hmm import PAUSE, TextHmm

_STRIDE = 2
_NOISE_PDFS = slice(1, 3)

_QUIET_LEVEL = 0.3  # of the way from the quietest frames to the loudest
_LEAST_PAUSE = 12  # frames; the closure of a stop is shorter
_SHORTEST_PIECE, _LONGEST_PIECE = 6 * FRAME_RATE, 15 * FRAME_RATE
_SMOOTHING = np.hanning(41)

_JUMP = 0.01  # the probability that a piece does not go on from the one before
_LEAST_JUMP = 50  # states; over fewer, a jump would be an easy way to drop quick words
_REACH, _LEARNING_REACH, _MOST_REACH = 600, 2400, 20_000  # states on each side, about 25 to the second

# How the names of sibilants begin, in many scripts.
_SIBILANTS = ("ch", "jh", *"szʃʒʂʐɕʑßšžşśсзшжщσςζسشصزסשזसशष\u1109\u110a")
_SIBILANTS_IN_PINYIN = (*"cjqsxz",)
_TILT = 1  # the cepstrum that falls in a sibilant
_PAUSE_SCORE = 4.0  # of a pause against speech in a quiet frame, and the reverse in a loud one

_SAMPLE_PIECES, _LEAST_PIECES = 60, 20  # that the model learns from: in all, and of one recording
_PASSES, _MOST_GUESSES, _ENOUGH_JOINED = 10, 10, 0.75
_PRIOR_FRAMES = 5  # at the mean of all speech, for each pdf and each piece
_ACOUSTIC_SCALE, _RIDGE = 0.3, 1e-3

Transcribed = Sequence[tuple[np.ndarray, Sequence[str]]]
"""The cepstra of each recording, and its words."""

_Scorer = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Gives log-likelihoods [T, C] for standardised features [T, DIMS], and for which frames are quiet."""


class Piece(NamedTuple):
    """Some frames of a recording and, if it `matches`, the words that are said there. A pause has none."""

    frames: slice
    words: slice
    matches: bool


class _Recording(NamedTuple):
    """Standardised features [T, DIMS], which frames are quiet, the frames where pieces meet, and the text."""

    features: np.ndarray
    quiet: np.ndarray
    cuts: np.ndarray
    text: TextHmm

    def opening(self, pieces: int) -> "_Recording":
        cuts = self.cuts[: pieces + 1]
        return _Recording(self.features[: cuts[-1]].copy(), self.quiet[: cuts[-1]], cuts, self.text)


class _Place(NamedTuple):
    """Where a piece lies in the text: its first and last state, and the posteriors [T, C] of its pdfs.

    It `joins` if it goes on from the piece before it.
    """

    first: int
    last: int
    joins: bool
    occupancy: np.ndarray


def find_pieces(recordings: Transcribed, pronouncer: Pronouncer) -> list[list[Piece]]:
    """The pieces that each recording consists of. The model learns from the openings of a few."""
    pdfs_of = functools.cache(functools.partial(_word_pdfs, pronouncer))
    pieces_of_each = max(_LEAST_PIECES, _SAMPLE_PIECES // len(recordings))
    sample: list[_Recording] = []
    for index in np.random.default_rng(0).permutation(len(recordings)).tolist():
        if sum(len(each.cuts) - 1 for each in sample) >= _SAMPLE_PIECES:
            break
        cepstra, words = recordings[index]
        sample.append(_prepare(cepstra, words, pdfs_of).opening(pieces_of_each))
    scorer = _bootstrap(sample, pronouncer.phones)
    return parallel_map(lambda each: _pieces(_prepare(*each, pdfs_of), scorer), recordings)


def find_phones(recordings: Transcribed, pronouncer: Pronouncer) -> list[np.ndarray]:
    """For each recording, roughly the family of the phone in each frame, [T]."""
    prepared = [_prepare(*each, functools.partial(_word_pdfs, pronouncer)) for each in recordings]
    scorer, found = _bootstrap(prepared, pronouncer.phones), []
    for recording, (cepstra, _) in zip(prepared, recordings, strict=True):
        occupancy = np.concatenate([place.occupancy for place in _search(recording, scorer, _REACH)])
        found.append(_family(occupancy.argmax(axis=1)).take(np.arange(len(cepstra)) // _STRIDE, mode="clip"))
    return found


def find_pauses(cepstra: np.ndarray) -> np.ndarray:
    """[N, 2], the first frame of each quiet stretch and the frame after it. Some frame must be `audible`."""
    level = cepstra[:, 0]
    low, high = np.percentile(level[audible(cepstra)], (3, 97))
    quiet = level < low + _QUIET_LEVEL * (high - low)
    runs = np.flatnonzero(np.diff(quiet, prepend=False, append=False)).reshape(-1, 2)
    at_an_end = (runs[:, 0] == 0) | (runs[:, 1] == len(level))
    return runs[runs[:, 1] - runs[:, 0] >= np.where(at_an_end, STATES, _LEAST_PAUSE)]


def cut_points(cepstra: np.ndarray) -> np.ndarray:
    """The frames from 0 to T that part a recording into pieces, where it is quietest."""
    level, cuts = np.convolve(cepstra[:, 0], _SMOOTHING, "same"), [0]
    while len(level) - cuts[-1] > _LONGEST_PIECE:
        first, last = cuts[-1] + _SHORTEST_PIECE, min(cuts[-1] + _LONGEST_PIECE, len(level) - _SHORTEST_PIECE)
        cuts.append(first + int(level[first:last].argmin()))
    return np.array([*cuts, len(cepstra)])


def _prepare(cepstra: np.ndarray, words: Sequence[str], pdfs_of: Callable[[str], list[int]]) -> _Recording:
    pauses, quiet = find_pauses(cepstra), ~audible(cepstra)
    for start, end in pauses:
        quiet[start:end] = True
    cuts = cut_points(cepstra) // _STRIDE
    used = slice(0, cuts[-1] * _STRIDE, _STRIDE)
    quiet = quiet[used] & ~quiet[used].all()  # a mere click is all speech

    # CMVN over speech, and then each piece's own mean, since the speaker may change within a recording.
    origin = np.zeros(CEPSTRA)
    features = project(cepstra, FrontEnd(delta_projection(), origin).matrix(SpeakerTransform(origin)))[used]
    features = features - features[~quiet].mean(axis=0)
    for start, end in pairwise(cuts):
        speech = features[start:end][~quiet[start:end]]
        features[start:end] -= speech.sum(axis=0) / np.float64(len(speech) + _PRIOR_FRAMES)
    features /= features[~quiet].std(axis=0) + _RIDGE

    # The text's HMM moves at the recording's own pace.
    pdfs = [*map(pdfs_of, words)]
    advancing = np.clip(sum(map(len, pdfs)) / (~quiet).sum(), 0.1, 0.8)
    pausing = np.clip(len(pauses) / len(words), 0.05, 0.5)
    return _Recording(features, quiet, cuts, TextHmm.of_words(pdfs, advancing, pausing))


def _word_pdfs(pronouncer: Pronouncer, word: str) -> list[int]:
    """Of its likeliest pronunciation. An OOV word is as much noise as it has letters."""
    ways = pronouncer.pronounce(word)
    phones = max(ways, key=lambda way: way.score).phones if ways else [NOISE] * len(word)
    families = [pronouncer.phones.family[phone] for phone in phones if phone != SILENCE]
    return [pdf for family in families for pdf in (2 * family - 1, 2 * family)]


def _family(pdfs: np.ndarray) -> np.ndarray:
    return (pdfs + 1) // 2


def _search(recording: _Recording, scorer: _Scorer, most_reach: int) -> Iterator[_Place]:
    """Place each piece in turn, among the states within reach of the `anchor`.

    That is where the last piece that joined ended. The reach doubles with each piece that does not join.
    """
    anchor, reach, last = 0, _REACH, 0
    ending = np.zeros(len(recording.text.pdfs))  # the probability that the piece before ended in each state
    ending[0] = 1
    for start, end in pairwise(recording.cuts):
        near = slice(max(anchor - reach, 0), anchor + reach + end - start)
        text = recording.text.part(near)

        # The piece begins where the last one ended, or else between any two words that are far from there.
        is_far = abs(near.start + np.arange(len(text.pdfs)) - last) >= _LEAST_JUMP
        landings = is_far & (text.pdfs == PAUSE)
        going_on, jumping = ending[near], landings * _JUMP / max(landings.sum(), 1)
        scores = scorer(recording.features[start:end], recording.quiet[start:end])
        found = text.posteriors(scores, going_on + jumping)

        joins = found.first[going_on > jumping].sum() > 0.5
        first, last = near.start + int(found.first.argmax()), near.start + int(found.last.argmax())
        yield _Place(first, last, joins, found.occupancy)
        ending = np.zeros_like(ending)
        ending[near] = found.last
        anchor, reach = (last, _REACH) if joins else (anchor, min(2 * reach, most_reach))


def _bootstrap(sample: Sequence[_Recording], phones: PhoneSet) -> _Scorer:
    """Run EM from each guess at the sibilants until enough pieces join, or else take the best attempt."""
    attempts = []
    for sibilants in _guess_sibilants(sample, phones):
        scorer = _prior_scorer(sibilants)
        for _ in range(_PASSES):
            scorer, joined = _reestimate(scorer, sample, _LEARNING_REACH)
        if joined >= _ENOUGH_JOINED:
            return scorer
        attempts.append((joined, scorer))
    return max(attempts, key=lambda attempt: attempt[0])[1]


def _guess_sibilants(sample: Sequence[_Recording], phones: PhoneSet) -> Iterator[np.ndarray]:
    """bool [C], their pdfs: by the phones' names, and then each common phone in turn."""
    beginnings = _SIBILANTS_IN_PINYIN if "zh" in phones else _SIBILANTS
    named = phones.family[[name.lower().startswith(beginnings) for name in phones.names]]
    families = _family(np.arange(2 * phones.family.max() + 1))
    counts = np.bincount(np.concatenate([families[recording.text.pdfs] for recording in sample]))
    commonest = [[family] for family in np.argsort(-counts, kind="stable") if family > NOISE]
    for guess in [named.tolist(), *commonest[:_MOST_GUESSES]]:
        yield np.isin(families, guess) & (families > NOISE)


def _prior_scorer(sibilants: np.ndarray) -> _Scorer:
    """Pauses are quiet, and sibilants hiss. Pauses alone would not find the text after a preamble."""

    def score(features: np.ndarray, quiet: np.ndarray) -> np.ndarray:
        hiss = np.where(quiet, 0, (-1 - features[:, _TILT]).clip(-1, 1))
        scores = np.outer(hiss, sibilants)
        scores[:, PAUSE] = np.where(quiet, _PAUSE_SCORE, -_PAUSE_SCORE)
        return scores

    return score


def _reestimate(scorer: _Scorer, sample: Sequence[_Recording], most_reach: int) -> tuple[_Scorer, float]:
    """One step of EM, and the share of pieces that joined in it.

    Each pdf is a Gaussian, and all share one covariance. So the scores are linear in the features, and the
    model is too small to learn its mistakes by heart.
    """
    searches = parallel_map(lambda recording: [*_search(recording, scorer, most_reach)], sample)
    places = [place for search in searches for place in search]
    occupancy = np.concatenate([place.occupancy for place in places])
    features = np.concatenate([recording.features for recording in sample])

    counts = occupancy.sum(axis=0, dtype=float)
    means = features.T @ occupancy / (counts + _PRIOR_FRAMES)
    means[:, _NOISE_PDFS] = 0
    covariance = (features.T @ features - means * counts @ means.T) / len(features)
    weights = _ACOUSTIC_SCALE * np.linalg.solve(covariance + _RIDGE * np.eye(DIMS), means)
    offsets, weights = (weights * means).sum(axis=0, dtype=np.float32) / 2, weights.astype(np.float32)
    return lambda features, _: features @ weights - offsets, fmean(place.joins for place in places)


def _pieces(recording: _Recording, scorer: _Scorer) -> list[Piece]:
    if len(recording.cuts) > _SAMPLE_PIECES:  # enough to adapt to its own speakers
        scorer, _ = _reestimate(scorer, [recording], _MOST_REACH)
    firsts, lasts, joins, _ = zip(*_search(recording, scorer, _MOST_REACH), strict=True)

    # A word lies between two pause states, and belongs to the piece that holds its middle.
    pauses = np.flatnonzero(recording.text.pdfs == PAUSE)
    word_cuts = np.searchsorted((pauses[:-1] + pauses[1:]) / 2, [*firsts, lasts[-1]])

    is_pause = np.add.reduceat(recording.quiet, recording.cuts[:-1], dtype=int) > np.diff(recording.cuts) / 2
    meets = np.array([True, *joins[1:], True])  # at each cut
    matches = meets[:-1] & meets[1:] & (is_pause | (np.diff(word_cuts) > 0))
    frames = [slice(*ends) for ends in pairwise((recording.cuts * _STRIDE).tolist())]
    words = [slice(*ends) for ends in pairwise(word_cuts.tolist())]
    return [*map(Piece, frames, words, matches.tolist())]
