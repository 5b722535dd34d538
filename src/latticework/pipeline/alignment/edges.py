"""Choosing the `PhoneHmm` and the pronunciations that give words their exact edges, and their phones.

The model is a packaged one, or is trained on the recordings themselves. The network has decided which words
were spoken, and nothing here changes that.
"""

import functools
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.resources import as_file, files

import numpy as np

from latticework.errors import LatticeworkError
from latticework.io.audio.samples import excerpts
from latticework.io.lexicon import Lexicon
from latticework.models.phone_hmm.model import PhoneHmm
from latticework.models.phone_hmm.spectra import SAMPLE_RATE, MeanSpectrum, spectra_of
from latticework.phones.english import english_lexicon
from latticework.phones.g2p import spelled_lexicon
from latticework.phones.phone_set import NOISE, SILENCE, SPECIAL_PHONES, PhoneSet, stem
from latticework.phones.pronouncer import Pronouncer
from latticework.pipeline.alignment.passages import (
    LONGEST_PASSAGE,
    Take,
    Ways,
    numbered_ways,
    passages_of,
    refined_take,
    with_spectra,
)
from latticework.pipeline.alignment.reading import forms_in_context, guess_language
from latticework.pipeline.alignment.recognition import pronounce
from latticework.pipeline.options import AlignmentOptions
from latticework.text import is_han, plain_words, primary_language
from latticework.train.phone_hmm import Example, train_phone_hmm
from latticework.transcript import Sound, Transcript, Word

PACKAGED: dict[str, tuple[str, Callable[[], Lexicon]]] = {"en": ("english.bin", english_lexicon)}
"""For each language, its file in `models/packaged`, and its lexicon."""

LEAST_TRAINING, MOST_TRAINING = 90, 480
"""The seconds of words that a model of the recordings needs, and that are enough."""

_SHORTEST_PHONE = 0.03  # seconds
_DIGITS = ("", *"012345")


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
        self, takes: Sequence[Take], voice: MeanSpectrum | None = None, trained: PhoneHmm | None = None
    ) -> list[Transcript]:
        """The takes of one recording. Its corpus may give the speaker's `voice`, or a `trained` model."""
        if self.options.edges == "network" or any(map(_has_phones, takes)):
            return [take.transcript for take in takes]
        if found := self.packaged(" ".join(take.transcript.text for take in takes)):
            return [refined_take(take, self._ways(take, found[1]), found[0], voice, True) for take in takes]
        is_short = takes[0].transcript.duration < MOST_TRAINING
        if model := trained if trained and is_short else self.train(takes):
            pronouncer = self._own_pronouncer(model.phones)
            return [
                refined_take(take, self._ways(take, pronouncer), model, None, bool(self.lexicon))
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
        passages = [[*passages_of(*pair)] for pair in zip(takes, ways, strict=True)]
        seconds = sum(np.diff(each.spans).sum() for found in passages for each in found)
        if seconds < LEAST_TRAINING:
            return None
        turns, step = iter(range(sum(map(len, passages)))), int(np.ceil(seconds / MOST_TRAINING))
        examples = [
            Example(spectra, numbered_ways(passage, own, names), passage.rough)
            for take, own, found in zip(takes, ways, passages, strict=True)
            for passage, spectra in with_spectra(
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


def voice_of(recordings: Sequence[Sound]) -> MeanSpectrum | None:
    """A speaker's voice, from the beginning of each recording. Faults are left for `align` to report."""
    voices = []
    for sound in recordings:
        with suppress(LatticeworkError):
            [samples] = excerpts(sound, SAMPLE_RATE, [(0, round(LONGEST_PASSAGE * SAMPLE_RATE))])
            if samples.any():
                voices.append(MeanSpectrum.of(spectra_of(samples)))
    return MeanSpectrum.pooled(voices) if voices else None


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
