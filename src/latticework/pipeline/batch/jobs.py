"""Transcription and alignment as corpus jobs."""

import heapq
import os
import sys
import zlib
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

from latticework import __version__
from latticework._runtime.digests import digest_values
from latticework.errors import LatticeworkError
from latticework.io.audio import as_channels
from latticework.io.corpus import Utterance
from latticework.io.formats import FORMATS, CueLimits, encode, format_of, parse_text, render
from latticework.models.protocol import AcousticModel
from latticework.models.registry import family_of
from latticework.pipeline.batch import Group, Product
from latticework.pipeline.options import AlignmentOptions, Options
from latticework.pipeline.transcription.options import TranscriptionOptions
from latticework.pipeline.transcription.transcriber import Listen, Transcriber
from latticework.transcript import Emissions, Sound, Transcript

if TYPE_CHECKING:
    from latticework.pipeline.alignment import Aligner

_MOST_RECORDINGS = 256  # of one speaker, for adaptation
_MOST_VOICED = 16  # of one speaker, for the mean spectrum
_MOST_TO_TRAIN = 1000  # of a corpus, for an HMM of its own
_TELLING = 500  # characters of each text, to tell the language


@dataclass(frozen=True)
class ModelJob(ABC):
    """A `Job` in which an acoustic model makes a transcript of each utterance. Its groups are speakers.

    Attributes:
        as_line: in place of the format, give the id and the text on one line.
        stored_settings: the keys, order and defaults with which the receipts of release 0.1 were digested.
    """

    options: Options
    format: str = "json"
    cues: CueLimits = CueLimits()  # noqa: RUF009 (frozen)
    as_line: bool = False

    stored_settings: ClassVar[dict[str, Any]]

    @abstractmethod
    def load(self) -> "Transcriber | Aligner": ...

    @abstractmethod
    def _transcript(
        self, loaded: Any, utterance: Utterance, listen: Listen, shared: Any
    ) -> tuple[Transcript, dict[str, Any]]:
        """With the findings."""

    def fingerprint(self) -> str:
        settings = self.stored_settings | self.options.digests()
        if FORMATS[self.format].has_cues:
            settings |= {name: float(limit) for name, limit in asdict(self.cues).items() if limit}
        return digest_values(__version__, type(self).__name__, self.format, settings)

    def portable(self) -> Self:
        return replace(self, options=self.options.portable())

    def text(self, utterance: Utterance) -> str:
        return ""

    def groups(self, utterances: Sequence[Utterance]) -> dict[str, Group]:
        return _speakers(utterances, _MOST_RECORDINGS) if self._has_hmm() else {}

    def _has_hmm(self) -> bool:
        model = self.options.model
        return bool(
            model.frame_scorer if isinstance(model, AcousticModel) else family_of(model).adapts_to_speakers
        )

    def threads_per_process(self) -> int | None:
        torch, model = sys.modules.get("torch"), self.options.model
        uses_gpu = self.options.device not in (None, "cpu") or (torch and torch.cuda.is_initialized())
        return None if uses_gpu or isinstance(model, AcousticModel) else family_of(model).threads_per_process

    def prepare(self, loaded: "Transcriber | Aligner", group: Group) -> Any:
        """The speaker's transform. With one recording that can be read, each utterance finds its own."""
        try:
            return loaded.model.fit_speaker(group.recordings) if len(group.recordings) > 1 else None
        except LatticeworkError as error:
            raise LatticeworkError(f"the model cannot adapt to the speaker {group.name}: {error}") from None

    def run(
        self,
        loaded: "Transcriber | Aligner",
        utterance: Utterance,
        shared: Any,
        watch: Callable[[float], None],
    ) -> Product:
        def listen(sound: Sound) -> Iterator[Emissions]:
            seconds = 0.0
            for chunk in loaded.model.emission_chunks(sound, shared if shared and self._has_hmm() else None):
                watch(seconds := seconds + chunk.duration)
                yield chunk

        if self._reads_twice() and not utterance.audio.path.is_file():
            from latticework.io.formats.page.sound import replayable

            utterance = replace(utterance, audio=replayable(utterance.audio))
        transcript, findings = self._transcript(loaded, utterance, listen, shared)
        if self.as_line:
            text = f"{'_'.join(utterance.id.split())} {' '.join(transcript.text.split())}\n"
        else:
            text = render(transcript, self.format, audio=utterance.audio, **asdict(self.cues))
        return Product(encode(text), findings)

    def _reads_twice(self) -> bool:
        return FORMATS[self.format].needs_audio


def _speakers(utterances: Sequence[Utterance], most: int) -> dict[str, Group]:
    speakers = defaultdict(list)
    for utterance in utterances:
        speakers[utterance.speaker].append(utterance)
    samples = {name: _sample(own, most, in_order=True) for name, own in speakers.items() if len(own) > 1}
    groups = {name: Group(name, [each.audio for each in sample]) for name, sample in samples.items()}
    return {each.id: group for name, group in groups.items() for each in speakers[name]}


def _sample(spoken: Sequence[Utterance], most: int, in_order: bool = False) -> list[Utterance]:
    """Of many recordings, one more or fewer seldom changes it. It has no pipe, which cannot be reread."""
    if len(spoken) > most or not in_order:
        spoken = heapq.nsmallest(most, spoken, lambda each: zlib.crc32(ascii(each.id).encode()))
    return [each for each in spoken if os.path.isfile(each.audio.path)]  # noqa: PTH113 (never raises)


def _said(content: str) -> str:
    """The words of any text that `align` takes."""
    from latticework.io.formats.textgrid import parse_tiers

    with suppress(LatticeworkError):
        if (tiers := parse_tiers(content)) is None:
            return parse_text(content)[0]
        return " ".join(text for tier in tiers for _, _, text in tier.intervals)
    return ""


class TranscriptionJob(ModelJob):
    options: TranscriptionOptions
    stored_settings: ClassVar = {
        **dict.fromkeys(["model", "lm", "lm_text", "hotwords", "graph", "rescore", "decoding"]),
        "nbest": 1.0,
        **dict.fromkeys(["beam", "lm_weight", "word_bonus", "rescore_weight"]),
        "encoding": "utf-8",
    }

    def load(self) -> Transcriber:
        return Transcriber.load(self.options).with_other_writer(self.options)

    def groups(self, utterances: Sequence[Utterance]) -> dict[str, Group]:
        return {} if self.options.split_channels else super().groups(utterances)

    def _transcript(
        self, loaded: Transcriber, utterance: Utterance, listen: Listen, shared: Any
    ) -> tuple[Transcript, dict[str, Any]]:
        if self.options.split_channels:
            return loaded.by_channel(utterance.id, as_channels(utterance.audio), listen), {}
        return loaded.transcript(utterance.id, listen(utterance.audio)), {}

    def _reads_twice(self) -> bool:
        return self.options.split_channels or super()._reads_twice()


class AlignmentJob(ModelJob):
    options: AlignmentOptions
    stored_settings: ClassVar = {"model": None, "encoding": "utf-8", "hotwords": []}

    def load(self) -> "Aligner":
        from latticework.pipeline.alignment import Aligner

        return Aligner(self.options)

    def groups(self, utterances: Sequence[Utterance]) -> dict[str, Group]:
        """Speakers, or else the whole corpus, if an HMM for the edges must be trained on it."""
        from latticework.pipeline.alignment.edges import LEAST_TRAINING, MOST_TRAINING, packaged_language
        from latticework.pipeline.alignment.reading import guess_language

        if self._has_hmm() or self.options.edges == "network" or len(utterances) < 2:
            return super().groups(utterances)
        sample, texts = _sample(utterances, _MOST_TO_TRAIN), {}
        for utterance in sample:
            with suppress(LatticeworkError):
                texts[utterance] = self.text(utterance)
        said = "\n".join(_said(text)[:_TELLING] for text in texts.values())
        if packaged_language(self.options, said):
            alone = [each for each in utterances if format_of(each.text_file or "") != "textgrid"]
            return _speakers(alone, _MOST_VOICED)
        if guess_language(said) == "zh" and not self.options.lexicon:  # it has no letters to learn
            return {}
        chosen, seconds = [], 0.0
        for utterance in texts:
            with suppress(LatticeworkError):  # a longer recording trains its own
                if seconds < MOST_TRAINING > (length := utterance.audio.expected_duration() or MOST_TRAINING):
                    chosen.append(utterance)
                    seconds += length
        group = Group("the corpus", [each.audio for each in chosen], [texts[each] for each in chosen])
        return {each.id: group for each in utterances if seconds >= LEAST_TRAINING}

    def prepare(self, loaded: Any, group: Group) -> Any:
        from latticework.pipeline.alignment import Adaptation
        from latticework.pipeline.alignment.edges import voice_of

        if self._has_hmm():
            return super().prepare(loaded, group)
        if group.texts:
            return loaded.train(group.recordings, group.texts)
        return Adaptation(voice_of(group.recordings))

    def text(self, utterance: Utterance) -> str:
        from latticework.pipeline.alignment.checks import read_alignment_text

        if utterance.text is None and utterance.text_file:
            return read_alignment_text(utterance.text_file, self.options.encoding)
        return utterance.read_text().strip()

    def _transcript(
        self, loaded: "Aligner", utterance: Utterance, listen: Listen, shared: Any
    ) -> tuple[Transcript, dict[str, Any]]:
        from latticework.pipeline.alignment import Adaptation
        from latticework.pipeline.alignment.summary import differences, trust

        audio, adaptation = utterance.audio, shared if isinstance(shared, Adaptation) else None
        transcript = loaded.align(utterance.id, audio, self.text(utterance), listen(audio), adaptation)
        return transcript, {"trust": trust(transcript), "differences": differences(transcript)}

    def _reads_twice(self) -> bool:
        return True
