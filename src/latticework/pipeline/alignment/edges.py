"""From the network's word times to exact edges, and to phones.

The network has decided which words were spoken, and nothing here changes that. Each passage of such words is
aligned again by a `PhoneHmm`: a packaged one, or one that is trained on the recordings themselves.
"""

import functools
import logging
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib.resources import as_file, files
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from latticework.errors import LatticeworkError
from latticework.io.audio.samples import excerpts
from latticework.io.lexicon import Lexicon
from latticework.models.phone_hmm.model import PhoneHmm
from latticework.models.phone_hmm.spectra import (
    FRAME_RATE,
    SAMPLE_RATE,
    Voice,
    snapped,
    spectra_of,
    stretches,
)
from latticework.models.phone_hmm.trellis import MARGIN, pdfs_of, place, spans_of
from latticework.phones.english import english_lexicon
from latticework.phones.g2p import spelled_lexicon
from latticework.phones.phone_set import NOISE, SILENCE, SPECIAL_PHONES, PhoneSet, stem
from latticework.phones.pronouncer import Pronouncer
from latticework.pipeline.alignment.reading import forms_in_context, guess_language
from latticework.pipeline.alignment.recognition import pronounce
from latticework.pipeline.options import AlignmentOptions
from latticework.pipeline.word_timing import in_order
from latticework.text import is_han, plain_words, primary_language
from latticework.train.phone_hmm import Example, train_phone_hmm
from latticework.transcript import Phone, Sound, Transcript, Word

PACKAGED: dict[str, tuple[str, Callable[[], Lexicon]]] = {"en": ("english.bin", english_lexicon)}
"""For each language, its file in `models/packaged`, and its lexicon."""

LEAST_TRAINING, MOST_TRAINING = 90, 480
"""The seconds of words that a model of the recordings needs, and that are enough."""

_LONGEST_PASSAGE, _LONGEST_PAUSE = 20.0, 2 * MARGIN / FRAME_RATE  # seconds
_SHORTEST_PHONE, _LONGEST_WORD = 0.03, 10.0
_MEMORY = 200  # frames of a speaker's voice that count beside a passage's own
_WORD_SLACK = 2.0  # by which one word may fall short of the fit that its passage needs
_DIGITS = ("", *"012345")

Ways = list[tuple[str, ...]]


class Take(NamedTuple):
    """A transcript with the network's times, and its sound. No word may reach into a `barred` span."""

    transcript: Transcript
    sound: Sound
    barred: Sequence[tuple[float, float]] = ()


class _Passage(NamedTuple):
    """The indices of some words, their spans [W, 2] in seconds, and the frames `start:end` that hold them."""

    words: list[int]
    spans: np.ndarray
    start: int
    end: int

    @property
    def rough(self) -> np.ndarray:
        return self.spans * FRAME_RATE - self.start


@dataclass(frozen=True)
class Refiner:
    """The choice of model and of pronunciations that some options make. `lexicon` is the user's."""

    options: AlignmentOptions
    lexicon: Lexicon | None
    _extended: dict[str, Pronouncer] = field(default_factory=dict)

    def packaged(self, text: str) -> tuple[PhoneHmm, Pronouncer] | None:
        """The model of the text's language, if there is one. This refuses a lexicon in other phones."""
        if not (language := packaged_language(self.options, text)):
            return None
        model, pronouncer = _load(language)
        if self.lexicon and language not in self._extended:
            self._extended[language] = pronouncer.with_lexicon(self.lexicon)
        return model, self._extended.get(language, pronouncer)

    def refine(
        self, takes: Sequence[Take], voice: Voice | None = None, trained: PhoneHmm | None = None
    ) -> list[Transcript]:
        """The takes of one recording. Its corpus may give the speaker's `voice`, or a `trained` model."""
        if self.options.edges == "network" or any(map(_has_phones, takes)):
            return [take.transcript for take in takes]
        if found := self.packaged(" ".join(take.transcript.text for take in takes)):
            return [_refined(take, self._ways(take, found[1]), found[0], voice, True) for take in takes]
        if (
            model := trained
            if trained and takes[0].transcript.duration < MOST_TRAINING
            else self.train(takes)
        ):
            pronouncer = self._own_pronouncer(model.phones)
            return [
                _refined(take, self._ways(take, pronouncer), model, None, bool(self.lexicon))
                for take in takes
            ]
        if self.lexicon:
            logging.getLogger("latticework").warning(
                "%s has no phones: learning those of the lexicon takes %d s of aligned speech, "
                "in one recording or in a corpus.",
                *(takes[0].transcript.id, LEAST_TRAINING),
            )
        return [take.transcript for take in takes]

    def train(self, takes: Sequence[Take]) -> PhoneHmm | None:
        """A model of the lexicon's phones or, with none, of letters. None if there is too little speech."""
        timed = [each for take in takes for each in take.transcript.timed_words()]
        if sum(end - start for start, end, _ in timed) < LEAST_TRAINING or any(map(_has_phones, takes)):
            return None
        if self.lexicon:
            names = sorted({stem(name) for name in self.lexicon.phones if name not in SPECIAL_PHONES})
        else:
            said = [part for *_, word in timed for part in plain_words(word.word) if not is_han(part)]
            names = spelled_lexicon([said])[1]
        pronouncer = self._own_pronouncer(names)
        ways = [self._ways(take, pronouncer) for take in takes]
        passages = [[*_passages(*pair)] for pair in zip(takes, ways, strict=True)]
        seconds = sum(np.diff(each.spans).sum() for found in passages for each in found)
        if seconds < LEAST_TRAINING:
            return None
        turns, step = iter(range(sum(map(len, passages)))), int(np.ceil(seconds / MOST_TRAINING))
        examples = [
            Example(spectra, _numbered(passage, own, names), passage.rough)
            for take, own, found in zip(takes, ways, passages, strict=True)
            for passage, spectra in _with_spectra(
                [each for each in found if next(turns) % step == 0], take.sound
            )
        ]
        return train_phone_hmm(examples, names)

    def _own_pronouncer(self, names: Sequence[str]) -> Pronouncer:
        return self._of_lexicon if self.lexicon else Pronouncer(Lexicon({}), PhoneSet(names), spells=True)

    @functools.cached_property
    def _of_lexicon(self) -> Pronouncer:
        return Pronouncer.of(self.lexicon or Lexicon({}))

    def _ways(self, take: Take, pronouncer: Pronouncer) -> list[Ways | None]:
        """How each word can be said. A mark has no ways; None is for a word that must keep its times."""
        words, language = take.transcript.words, self.options.language or guess_language(take.transcript.text)
        written = [word.word for word in words]

        @functools.cache
        def ways(word: str, forms: tuple[str, ...]) -> Ways | None:
            if pronouncer.spells and any(map(is_han, word)):  # a character is no letter
                return None
            variants = [each.phones for each in pronounce(pronouncer, word, forms)]
            if any(NOISE in each for each in variants):
                return None
            named = (tuple(pronouncer.phones.names[p] for p in each if p != SILENCE) for each in variants)
            return [each for each in named if each]

        forms = forms_in_context(written, language) if language else [()] * len(words)
        found = [
            None if w.start is None else ways(w.word, said) for w, said in zip(words, forms, strict=True)
        ]
        return [None if _is_squeezed(*pair) else pair[1] for pair in zip(words, found, strict=True)]


def _is_squeezed(word: Word, ways: Ways | None) -> bool:
    """Whether it was not heard, and has no time to be said in. It must then take none from its neighbours."""
    needed = _SHORTEST_PHONE * min(map(len, ways or [()]))
    return word.status == "estimated" and (word.end or 0) - (word.start or 0) < needed


def _has_phones(take: Take) -> bool:
    """Then its model was an HMM, and has placed the edges."""
    return any(word.phones is not None for word in take.transcript.words)


def voice_of(recordings: Sequence[Sound]) -> Voice | None:
    """A speaker's voice, from the beginning of each recording. Faults are left for `align` to report."""
    voices = []
    for sound in recordings:
        with suppress(LatticeworkError):
            [samples] = excerpts(sound, SAMPLE_RATE, [(0, round(_LONGEST_PASSAGE * SAMPLE_RATE))])
            if samples.any():
                voices.append(Voice.of(spectra_of(samples)))
    return Voice.pooled(voices) if voices else None


def packaged_language(options: AlignmentOptions, text: str) -> str | None:
    """The key in `PACKAGED` that suits a text. With no language stated, its lexicon must bear that out."""
    language = primary_language(options.language or guess_language(text) or "en")
    if options.edges != "auto" or language not in PACKAGED:
        return None
    words = [] if options.language else [word for word in plain_words(text[:20_000]) if not word.isdigit()]
    listed = sum(bool(PACKAGED[language][1]().headwords(word)) for word in words)
    is_a_name = len(words) <= 2 and all(map(str.isascii, words))
    return language if 2 * listed >= len(words) or is_a_name else None


@functools.cache
def _load(language: str) -> tuple[PhoneHmm, Pronouncer]:
    name, lexicon = PACKAGED[language]
    with as_file(files("latticework.models") / "packaged" / name) as path:
        model = PhoneHmm.load(path)
    phones = PhoneSet(phone + digit for phone in model.phones for digit in _DIGITS)
    return model, Pronouncer(lexicon(), phones, spells=False)


def _passages(take: Take, ways: list[Ways | None]) -> Iterator[_Passage]:
    """Runs of words that can be pronounced, with nothing between them, short enough to score at once."""
    transcript = take.transcript
    rows = [(gap.start, gap.end, -1) for gap in transcript.gaps] + [(*span, -1) for span in take.barred]
    for index, (word, said) in enumerate(zip(transcript.words, ways, strict=True)):
        if word.start is not None and word.end is not None and said != []:
            is_free = said and word.end - word.start < _LONGEST_WORD
            rows.append((word.start, word.end, index if is_free else -1))
    if not rows:
        return
    table = np.array(sorted(rows))
    spans, words = table[:, :2], table[:, 2].astype(int)
    pauses, is_fixed = spans[1:, 0] - spans[:-1, 1], words < 0
    limits = spans[:-1, 1] + pauses * np.select([is_fixed[:-1], is_fixed[1:]], [0, 1], 0.5)
    limits = np.concatenate([[0], limits, [transcript.duration]]) * FRAME_RATE
    cuts = np.flatnonzero((pauses > _LONGEST_PAUSE) | is_fixed[1:] | is_fixed[:-1]) + 1
    for first, stop in pairwise([0, *cuts.tolist(), len(words)]):
        while first < stop and not is_fixed[first]:
            fitting = int(np.searchsorted(spans[first:stop, 1], spans[first, 0] + _LONGEST_PASSAGE))
            middle, cut = first + fitting // 2, first + fitting
            if cut < stop:
                cut = middle + 1 + int(pauses[middle:cut].argmax())
            start = math.ceil(max(spans[first, 0] * FRAME_RATE - MARGIN, limits[first]))
            end = math.floor(min(spans[cut - 1, 1] * FRAME_RATE + MARGIN, limits[cut]))
            if start < end:
                yield _Passage(words[first:cut].tolist(), spans[first:cut], start, end)
            first = cut


def _with_spectra(passages: list[_Passage], sound: Sound) -> Iterable[tuple[_Passage, np.ndarray]]:
    return zip(passages, stretches(sound, [(each.start, each.end) for each in passages]), strict=True)


def _numbered(passage: _Passage, ways: list[Ways | None], phones: Sequence[str]) -> list[list[list[int]]]:
    number = functools.cache(lambda name: phones.index(stem(name)))
    return [[[*map(number, way)] for way in ways[word] or ()] for word in passage.words]


def _refined(
    take: Take, ways: list[Ways | None], model: PhoneHmm, voice: Voice | None, has_phones: bool
) -> Transcript:
    """Each speaker's earlier passages tell more of their voice."""
    words = take.transcript.words
    voices: dict[str | None, Voice] = {}
    spans = np.array([(word.start, word.end) for word in words], float).reshape(-1, 2)
    old, phones = spans.copy(), {}
    for passage, spectra in _with_spectra([*_passages(take, ways)], take.sound):
        speaker = words[passage.words[0]].speaker
        known = voices.get(speaker) or voice or model.voice
        known = known._replace(frames=min(known.frames, _MEMORY))
        voices[speaker] = Voice.pooled([known, Voice.of(spectra)])
        scores, numbered = model.scores(spectra, known), _numbered(passage, ways, model.phones)
        spans[passage.words], found = _align(passage, spectra, scores, model, numbered)
        for index, (way, times) in zip(passage.words, found, strict=True):
            names = (ways[index] or [])[way]
            phones[index] = [Phone(name, *span) for name, span in zip(names, times.tolist(), strict=True)]

    _make_way(spans, old, ways, [*phones])
    moved = _retimed(take.transcript, spans)
    if has_phones:
        said = (with_phones(word, phones.get(index, [])) for index, word in enumerate(moved.words))
        return replace(moved, words=tuple(said))
    return moved


def _retimed(transcript: Transcript, spans: np.ndarray) -> Transcript:
    """With the words at `spans` [W, 2]. A mark takes a moment, for which the next word or gap gives way."""
    items: list[Any] = [*transcript.words, *transcript.gaps]
    spans = np.vstack([spans, *((gap.start, gap.end) for gap in transcript.gaps)])
    turns = sorted(np.flatnonzero(~np.isnan(spans[:, 0])).tolist(), key=lambda index: items[index].start)
    for index, (start, end) in zip(turns, in_order(spans[turns], transcript.duration).tolist(), strict=True):
        items[index] = replace(items[index], start=start, end=end)
    count = len(transcript.words)
    return replace(transcript, words=tuple(items[:count]), gaps=tuple(items[count:]))


def _align(
    passage: _Passage, spectra: np.ndarray, scores: np.ndarray, model: PhoneHmm, words: list[list[list[int]]]
) -> tuple[np.ndarray, list[tuple[int, np.ndarray]]]:
    """The spans [W, 2] of the words, and for each its way and the spans of its phones, in seconds."""
    path = place(model.acoustic_scale * scores, words, passage.rough)
    if path is None:  # too few frames for so many phones
        even = [
            np.linspace(a, b, len(ways[0]) + 1) for ways, (a, b) in zip(words, passage.spans, strict=True)
        ]
        return passage.spans, [(0, np.column_stack([each[:-1], each[1:]])) for each in even]
    said = [ways[each.way] for ways, each in zip(words, path, strict=True)]
    frames = snapped(spans_of(path), spectra)
    of_words = np.split((frames + passage.start) / FRAME_RATE, np.cumsum([*map(len, said)])[:-1])
    spans = np.array([(each[0, 0], each[-1, 1]) for each in of_words])

    pdfs = pdfs_of(spans_of(path), np.concatenate(said), len(scores))
    sums = np.append(0, scores[np.arange(len(scores)), pdfs].cumsum())
    bounds = np.rint([each.edges[[0, -1]] for each in path]).astype(int)
    fits, lengths = np.diff(sums[bounds])[:, 0], np.diff(bounds)[:, 0]
    margins = fits - model.least_fit * lengths
    misfits = (margins < -_WORD_SLACK * lengths) | (margins.sum() < 0)
    # A word that fits badly keeps the network's edges, and so does a neighbour that shares one.
    keeps = np.column_stack([misfits, misfits])
    touching = np.maximum(spans[:-1, 1], passage.spans[:-1, 1]) >= np.minimum(
        spans[1:, 0], passage.spans[1:, 0]
    )
    keeps[1:, 0] |= misfits[:-1] & touching
    keeps[:-1, 1] |= misfits[1:] & touching
    spans = np.where(keeps, passage.spans, spans)
    spans = np.where(np.diff(spans) > 0, spans, passage.spans)
    return spans, [(each.way, times) for each, times in zip(path, of_words, strict=True)]


def _make_way(spans: np.ndarray, old: np.ndarray, ways: list[Ways | None], moved: list[int]) -> None:
    """Keep the words that moved out of those that did not, and let each mark follow the edge it clung to."""
    is_timed, is_mark = ~np.isnan(old[:, 0]), np.array([each == [] for each in ways], bool)
    words = np.flatnonzero(is_timed & ~is_mark)
    is_moved = np.isin(words, moved)
    fixed = np.where(is_moved[:, None], [np.inf, 0], old[words])
    earliest, latest = np.maximum.accumulate(fixed[:, 1]), np.minimum.accumulate(fixed[::-1, 0])[::-1]
    spans[words[is_moved]] = spans[words].clip(earliest[:, None], latest[:, None])[is_moved]
    edges = old[words].ravel()
    for mark in np.flatnonzero(is_timed & is_mark) if len(words) else ():
        after = 2 * np.searchsorted(words, mark)
        beside = np.clip([after - 1, after], 0, len(edges) - 1)
        nearer = beside[abs(edges[beside] - old[mark].mean()).argmin()]
        spans[mark] = spans[words[nearer // 2], nearer % 2]


def with_phones(word: Word, phones: list[Phone]) -> Word:
    """The word with these phones, which are stretched to cover it if it has moved since."""
    if phones and word.start is not None and word.end is not None:
        old = [phones[0].start, *(phone.end for phone in phones)]
        edges = [
            word.start,
            *np.interp(old[1:-1], [old[0], old[-1]], [word.start, word.end]).round(6).tolist(),
            word.end,
        ]
        phones = [Phone(each.phone, *span) for each, span in zip(phones, pairwise(edges), strict=True)]
    return replace(word, phones=tuple(phones))
