"""Transcription and alignment as corpus jobs."""

import heapq
import os
import sys
import zlib
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

from latticework import __version__
from latticework._runtime.digests import digest_values
from latticework.errors import LatticeworkError
from latticework.io.audio import Recording, as_channels
from latticework.io.corpus import Utterance
from latticework.io.formats import FORMATS, CueLimits, encode, render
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
        self, loaded: Any, utterance: Utterance, listen: Listen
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
        model, speakers = self.options.model, defaultdict(list)
        if model.frame_scorer if isinstance(model, AcousticModel) else family_of(model).adapts_to_speakers:
            for utterance in utterances:
                speakers[utterance.speaker].append(utterance)
        groups = {name: Group(name, _sample(spoken)) for name, spoken in speakers.items() if len(spoken) > 1}
        return {each.id: group for name, group in groups.items() for each in speakers[name]}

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
            for chunk in loaded.model.emission_chunks(sound, shared):
                watch(seconds := seconds + chunk.duration)
                yield chunk

        if self._reads_twice() and not utterance.audio.path.is_file():
            from latticework.io.formats.page.sound import replayable

            utterance = replace(utterance, audio=replayable(utterance.audio))
        transcript, findings = self._transcript(loaded, utterance, listen)
        if self.as_line:
            text = f"{'_'.join(utterance.id.split())} {' '.join(transcript.text.split())}\n"
        else:
            text = render(transcript, self.format, audio=utterance.audio, **asdict(self.cues))
        return Product(encode(text), findings)

    def _reads_twice(self) -> bool:
        return FORMATS[self.format].needs_audio


def _sample(spoken: list[Utterance]) -> list[Recording]:
    """Of many recordings, one more or fewer seldom changes it. It has no pipe, which cannot be reread."""
    if len(spoken) > _MOST_RECORDINGS:
        spoken = heapq.nsmallest(_MOST_RECORDINGS, spoken, lambda each: zlib.crc32(ascii(each.id).encode()))
    return [each.audio for each in spoken if os.path.isfile(each.audio.path)]  # noqa: PTH113 (never raises)


class TranscriptionJob(ModelJob):
    options: TranscriptionOptions
    stored_settings: ClassVar = {
        **dict.fromkeys(["model", "lm", "lm_text", "hotwords", "graph", "rescore", "decoding"]),
        "nbest": 1.0,
        **dict.fromkeys(["beam", "lm_weight", "word_bonus", "rescore_weight"]),
        "encoding": "utf-8",
    }

    def load(self) -> Transcriber:
        return Transcriber.load(self.options)

    def groups(self, utterances: Sequence[Utterance]) -> dict[str, Group]:
        return {} if self.options.split_channels else super().groups(utterances)

    def _transcript(
        self, loaded: Transcriber, utterance: Utterance, listen: Listen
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

    def text(self, utterance: Utterance) -> str:
        from latticework.pipeline.alignment.checks import read_alignment_text

        if utterance.text is None and utterance.text_file:
            return read_alignment_text(utterance.text_file, self.options.encoding).strip()
        return utterance.read_text().strip()

    def _transcript(
        self, loaded: "Aligner", utterance: Utterance, listen: Listen
    ) -> tuple[Transcript, dict[str, Any]]:
        from latticework.pipeline.alignment import differences, trust

        transcript = loaded.align(
            utterance.id, utterance.audio, self.text(utterance), listen(utterance.audio)
        )
        return transcript, {"trust": trust(transcript), "differences": differences(transcript)}

    def _reads_twice(self) -> bool:
        return True
