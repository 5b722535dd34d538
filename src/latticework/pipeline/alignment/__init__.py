"""Aligning a recording with a text as people write it.

This file chooses the models, and `stages` takes a text through the rest.

First comes what was spoken. `reading` finds the words of the text, and `spelling` turns them into the letters
of a model's `confusion_network`. `matching` pairs the two at the prices in `costs`. Where they differ, a
`second_opinion` is asked, and `evidence` decides whether the text or the model is wrong.

Then comes when: `word_timing` roughly, `edges` and `passages` exactly and with phones, and `retiming` for
subtitles. `tiers` takes a TextGrid apart into such texts, and `checks` refuses bad input.

With an HMM model the letters are phones. `recognition` gives the network, and `phone_timing` the exact edges.
"""

import copy
import functools
import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from latticework._runtime.files import StrPath
from latticework.errors import LatticeworkError
from latticework.io.audio import Audio, Recording, Source, as_channels, as_source
from latticework.io.formats import parse_text
from latticework.io.formats.page.sound import replayable
from latticework.io.formats.textgrid import parse_tiers
from latticework.io.lexicon import Lexicon
from latticework.models.gmm_hmm.model import HmmModel
from latticework.models.phone_hmm.model import PhoneHmm
from latticework.models.phone_hmm.spectra import MeanSpectrum
from latticework.models.protocol import AcousticModel
from latticework.models.registry import load_model
from latticework.pipeline import ALIGNMENT_MODEL, TRANSCRIPTION_MODEL
from latticework.pipeline.alignment import checks
from latticework.pipeline.alignment.edges import Refiner
from latticework.pipeline.alignment.languages import Candidate, best_heard, candidates
from latticework.pipeline.alignment.passages import Take
from latticework.pipeline.alignment.recognition import listener
from latticework.pipeline.alignment.second_opinion import Second
from latticework.pipeline.alignment.stages import align_chunks
from latticework.pipeline.alignment.summary import trust
from latticework.pipeline.alignment.tiers import Tiers, align_tiers
from latticework.pipeline.options import NO_MODEL, AlignmentOptions
from latticework.transcript import Emissions, Sound, Transcript

__all__ = ["Adaptation", "Aligner", "align", "align_chunks", "trust"]


def align(
    audio: Audio,
    text: str | os.PathLike[str],
    model: StrPath | AcousticModel | None = None,
    sample_rate: int | None = None,
    **options: Any,
) -> Transcript:
    """Time each word of a text, and find where text and recording differ.

    Args:
        audio: a file of any length, or an array of samples at `sample_rate`.
        text: plain text, subtitles, a TextGrid or a JSON result, as a string or as the `Path` of a file.
        options: the fields of `AlignmentOptions`.
    """
    checks.check_arguments(audio, text)
    source = as_source(audio, sample_rate)
    chosen = AlignmentOptions(model=model or ALIGNMENT_MODEL, **options)
    content = text if isinstance(text, str) else checks.read_alignment_text(text, chosen.encoding)
    name, sound = (
        (source.path.stem, replayable(source)) if isinstance(source, Recording) else ("audio", source)
    )
    channels = (
        None if isinstance(source, Recording) or not parse_tiers(content) else as_channels(audio, sample_rate)
    )
    return replace(Aligner(chosen).align(name, sound, content, channels=channels), audio=sound)


class Adaptation(NamedTuple):
    """What a recording gains from its corpus: its speaker's `voice`, or a model that was `trained` on it.

    `drafts` holds the work of the network on the training recordings, by their sound and text.
    """

    voice: MeanSpectrum | None = None
    trained: PhoneHmm | None = None
    drafts: Mapping[tuple[Sound, str], Take | Tiers] = {}


class Aligner:
    """The models of some options. The default ones are loaded when a text first needs them."""

    def __init__(self, options: AlignmentOptions) -> None:
        self.options, self._loading = options, threading.Lock()
        self._load = functools.partial(load_model, device=options.device, precision=options.precision)
        given = options.lexicon
        self._lexicon = given if isinstance(given, Lexicon | None) else Lexicon.load(given, options.encoding)
        self._refiner = Refiner(options, self._lexicon)
        self._models: dict[StrPath | AcousticModel, AcousticModel] = {}
        self._is_default = options.model == ALIGNMENT_MODEL
        is_usual = self._is_default or self.model.name == ALIGNMENT_MODEL
        self._second = options.second_model or (TRANSCRIPTION_MODEL if is_usual else NO_MODEL)

    @property
    def model(self) -> AcousticModel:
        return self._model(self.options.model)

    def align(
        self,
        name: str,
        sound: Source,
        text: str,
        chunks: Iterable[Emissions] | None = None,
        adaptation: Adaptation | None = None,
        channels: Sequence[Sound] | None = None,
    ) -> Transcript:
        """`chunks` are `model`'s emissions for the sound, if the caller makes them.

        `channels` are for a TextGrid's speakers, where the sound is already a mix.
        """
        voice, trained, drafts = adaptation or Adaptation()
        draft = (drafts and drafts.get((sound, text))) or self._draft(name, sound, text, chunks, channels)
        refined = self._refiner.refine(_takes(draft), voice, trained)
        return replace(draft.merged(refined) if isinstance(draft, Tiers) else refined[0], id=name)

    def train(self, recordings: Sequence[Recording], texts: Sequence[str]) -> Adaptation:
        """Train an HMM for the edges on a corpus's recordings. Faults are left for `align` to report."""
        drafts: dict[tuple[Sound, str], Take | Tiers] = {}
        for sound, text in zip(recordings, texts, strict=True):
            with suppress(LatticeworkError):
                drafts[sound, text] = self._draft("", sound, text)
        takes = [take for draft in drafts.values() for take in _takes(draft)]
        return Adaptation(trained=self._refiner.train(takes), drafts=drafts)

    def _draft(
        self,
        name: str,
        sound: Source,
        text: str,
        chunks: Iterable[Emissions] | None = None,
        channels: Sequence[Sound] | None = None,
    ) -> Take | Tiers:
        """The words that were spoken, with the model's own times."""
        if (tiers := parse_tiers(text)) is None:
            return Take(self._match(name, sound, text, chunks=chunks), sound)
        return align_tiers(
            name, tiers, sound, channels or as_channels(sound), functools.partial(self._match, name)
        )

    def _match(
        self,
        name: str,
        sound: Sound,
        text: str,
        trust_text: bool = False,
        chunks: Iterable[Emissions] | None = None,
    ) -> Transcript:
        def with_model(choice: Candidate) -> Transcript:
            model, is_own = self._model(choice[0]), choice[0] == self.options.model
            if self._lexicon and not model.phone_aligner:  # one in other phones is refused at once
                self._refiner.packaged(parse_text(text)[0])
            return align_chunks(
                name,
                chunks if is_own and chunks is not None else model.emission_chunks(sound),
                text,
                model,
                language=choice[1],
                trust_text=self.options.trust_text or trust_text,
                second=Second(sound, self._second_model) if is_own and self._second != NO_MODEL else None,
                refine=refine,
            )

        def refine(rough: Transcript) -> Transcript:
            """A model of the recording itself is not worth training twice."""
            is_packaged = self._refiner.packaged(rough.text)
            return self._refiner.refine([Take(rough, sound)])[0] if is_packaged else rough

        given: Any = self.options.model, self.options.language
        return best_heard(candidates(text, given[1]) if self._is_default else [given], with_model)

    def preloaded(self, known: AcousticModel) -> "Aligner":
        """Load now whatever any text may need. `known` is loaded already, and may be among that."""
        if known.name == TRANSCRIPTION_MODEL:
            self._models[known.name] = known
        for tag in ("en", "zh", "ja"):
            self._model(candidates("", tag)[0][0] if self._is_default else self.options.model)
        if self._second != NO_MODEL:
            self._second = self._model(self._second)
        self.asked(language="en")._refiner.packaged("")
        return self

    def asked(self, **options: Any) -> "Aligner":
        """With the same models, and another `language` or `trust_text`."""
        other = copy.copy(self)
        other.options = replace(self.options, **options)
        other._refiner = replace(self._refiner, options=other.options)
        return other

    def _model(self, name: StrPath | AcousticModel) -> AcousticModel:
        with self._loading:
            if name not in self._models:
                model = self._load(name, language=self.options.language)
                self._models[name] = (
                    listener(self._with_lexicon(model.phone_aligner)) if model.phone_aligner else model
                )
            return self._models[name]

    def _with_lexicon(self, hmm: HmmModel) -> HmmModel:
        if self._lexicon is None:
            return hmm
        extended = copy.copy(hmm)
        extended.pronouncer = hmm.pronouncer.with_lexicon(self._lexicon)
        return extended

    def _second_model(self) -> AcousticModel:
        with self._loading:
            try:
                self._second = model = self._load(self._second)
            except LatticeworkError as error:
                raise LatticeworkError(f"{error}; --second-model {NO_MODEL} aligns without it") from error
        return model


def _takes(draft: Take | Tiers) -> list[Take]:
    return draft.takes if isinstance(draft, Tiers) else [draft]
