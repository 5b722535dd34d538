"""The options of transcription, for the command, `transcribe`, `stream` and `transcribe_corpus`."""
# ruff: noqa: RUF009 (`option` makes a field)

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from latticework.errors import OptionsError
from latticework.models import GRANITE, WHISPER
from latticework.pipeline import TRANSCRIPTION_MODEL, Decoding
from latticework.pipeline.options import Options, option
from latticework.text.tags import check_tag, is_among

if TYPE_CHECKING:
    from latticework._runtime.files import StrPath
    from latticework.graph.decoding import DecodingGraph
    from latticework.lm.ngram import NGramLM
    from latticework.models.protocol import AcousticModel, Rescorer
    from latticework.search.hotwords import Hotwords


@dataclass(frozen=True, kw_only=True)
class TranscriptionOptions(Options):
    """All that decides a transcript, besides the audio.

    The search's numbers are those of `BeamDecoder` or, with a `graph` or an HMM model, of `GraphDecoder`.
    """

    model: "StrPath | AcousticModel" = option(
        None,
        f"A Hugging Face id, or a folder. By default {TRANSCRIPTION_MODEL}, or {WHISPER.name} for a "
        "language that it lacks.",
        "model",
    )
    language: str | None = option(None, "The spoken language, as in de, zh or zh-TW.", metavar="TAG")
    lm: "StrPath | NGramLM | None" = option(None, "An n-gram model: ARPA or ARPA.gz.", "file")
    lm_text: "StrPath | None" = option(None, "A text to train an n-gram model on.", "file")
    graph: "StrPath | DecodingGraph | None" = option(
        None, "A graph that `latticework graph` made for this model.", "file"
    )
    hotwords: "Hotwords | None" = option(
        None, "Phrases to favour: one a line, with an optional weight.", type=Path, metavar="FILE"
    )
    rescore: "StrPath | Rescorer | None" = option(
        None, "A Whisper model, to choose among the best texts.", "model"
    )
    decoding: Decoding | None = option(None, "For a model with an attention decoder. By default, joint.")
    nbest: int = option(1, "Give the N best texts (txt and json).", min=1, metavar="N")
    split_channels: bool = option(False, "Take each channel as a speaker, and merge the words by time.")
    beam: float | None = option(None, "Wider is slower and more exact.", min=1)
    lm_weight: float | None = option(None, "How much the n-gram model counts.", min=0)
    word_bonus: float | None = option(None, "Added to the score for each word.")
    rescore_weight: float | None = option(None, "How much --rescore counts.", min=0)

    def __post_init__(self) -> None:
        if not self.model:
            if self.language is not None:
                check_tag(self.language)
            is_known = self.language is None or is_among(self.language, GRANITE.languages)
            object.__setattr__(self, "model", TRANSCRIPTION_MODEL if is_known else WHISPER.name)
        if sum(each is not None for each in (self.lm, self.lm_text, self.graph)) > 1:
            raise OptionsError("give only one of --lm, --lm-text and --graph; a graph holds its own n-grams")
        if self.split_channels and self.nbest != 1:
            raise OptionsError("--split-channels gives one text, so it takes no --nbest")

    @cached_property
    def phrases(self) -> "Hotwords | None":
        """The hotwords, read only once, since they may come from a pipe or an iterator.

        A string is one phrase unless it names a file, as for `BeamDecoder`.
        """
        if isinstance(self.hotwords, str | os.PathLike):
            from latticework.search.hotwords import weighted_phrases

            return weighted_phrases(self.hotwords, self.encoding)
        given = self.hotwords.items() if isinstance(self.hotwords, Mapping) else self.hotwords
        return list(given) if isinstance(given, Iterable) else given

    def protected(self, *inputs: "StrPath | None") -> dict[str, Any]:
        return super().protected(
            *inputs, self.hotwords if isinstance(self.hotwords, str | os.PathLike) else None
        )

    def digests(self) -> dict[str, Any]:
        return super().digests() | {"hotwords": sorted(map(ascii, self.phrases or ()))}  # type: ignore[arg-type]

    def portable(self) -> Self:
        return replace(super().portable(), hotwords=self.phrases)
