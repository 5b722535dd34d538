"""Audio to words with times."""

import logging
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from latticework._runtime.files import StrPath
from latticework.errors import OptionsError
from latticework.graph.decoding import DecodingGraph
from latticework.io.audio import Audio, Recording, as_source
from latticework.lm.ngram import NGramLM
from latticework.models.protocol import AcousticModel, Decoder, Rescorer, join_emissions
from latticework.models.registry import load_model
from latticework.models.rescorer import load_judge
from latticework.pipeline import TRANSCRIPTION_MODEL, Decoding
from latticework.pipeline.transcription.decoders import has_grammar, prepare_search
from latticework.pipeline.transcription.rescoring import SegmentSearch, prepare_attention
from latticework.pipeline.word_timing import timed_words
from latticework.search.hotwords import Hotwords
from latticework.transcript import Emissions, Hypothesis, Transcript


@dataclass(frozen=True, kw_only=True)
class TranscriptionJob:
    """All that decides a transcript, besides the audio. The fields are the arguments of `transcribe`.

    With names and paths in place of loaded objects it is small, and can be sent to another machine.

    Attributes:
        lm_text: a text to train `lm` on.
        encoding: of `lm` and `lm_text`.
        device: as for `load_model`.
    """

    model: StrPath | AcousticModel = TRANSCRIPTION_MODEL
    lm: StrPath | NGramLM | None = None
    lm_text: StrPath | None = None
    hotwords: Hotwords | None = None
    graph: StrPath | DecodingGraph | None = None
    rescore: StrPath | Rescorer | None = None
    decoding: Decoding | None = None
    nbest: int = 1
    beam: float | None = None
    lm_weight: float | None = None
    word_bonus: float | None = None
    rescore_weight: float | None = None
    encoding: str = "utf-8"
    device: str | None = None

    def __post_init__(self) -> None:
        if sum(each is not None for each in (self.lm, self.lm_text, self.graph)) > 1:
            raise OptionsError("give only one of lm, lm_text and graph; a graph holds its own language model")

    def load(self) -> "Transcriber":
        """Read the models and prepare the search. This is the slow step, to be taken once."""
        lm = self._ngrams()  # first, so that a fault in it shows before the acoustic model has loaded
        model = load_model(self.model, device=self.device)
        judge = None if self.rescore is None else load_judge(self.rescore, device=self.device)
        model, decoder = prepare_search(
            model, lm, self.hotwords, self.graph, self.beam, self.lm_weight, self.word_bonus
        )
        is_guided = lm is not None or self.graph is not None or bool(self.hotwords)
        attention = prepare_attention(
            model, decoder, is_guided, self.decoding, judge, self.rescore_weight, self.beam
        )
        return Transcriber(model, decoder, attention, self.nbest)

    def _ngrams(self) -> NGramLM | None:
        if self.lm_text is not None:
            return NGramLM.train_on_files(self.lm_text, encoding=self.encoding)
        if isinstance(self.lm, str | os.PathLike):
            return NGramLM.load(self.lm, encoding=self.encoding)
        return self.lm


@dataclass(frozen=True)
class Transcriber:
    """A loaded job, which threads may share. Of an HMM model, `model` is the `AdaptingModel` around it."""

    model: AcousticModel
    decoder: Decoder
    attention: SegmentSearch | None
    nbest: int

    def transcript(self, name: str, chunks: Iterable[Emissions]) -> Transcript:
        return decode_chunks(name, chunks, self.decoder, self.nbest, self.attention)


def transcribe(
    audio: Audio,
    model: StrPath | AcousticModel | None = None,
    lm: StrPath | NGramLM | None = None,
    hotwords: Hotwords | None = None,
    *,
    graph: StrPath | DecodingGraph | None = None,
    rescore: StrPath | Rescorer | None = None,
    decoding: Decoding | None = None,
    sample_rate: int | None = None,
    nbest: int = 1,
    beam: float | None = None,
    lm_weight: float | None = None,
    word_bonus: float | None = None,
    rescore_weight: float | None = None,
) -> Transcript:
    """Transcribe an audio or video file of any length, or an array of samples at `sample_rate`.

    `model` is as for `load_model`. The search's arguments are those of `BeamDecoder` or, with a `graph` or an
    HMM model, of `GraphDecoder`. With `nbest` above 1, the result's `alternatives` hold up to that many.

    `rescore` is an attention model, as for `load_judge`, that chooses among the search's best texts.
    `decoding` says how a model that has an attention decoder of its own uses it.
    """
    source = as_source(audio, sample_rate)
    transcriber = TranscriptionJob(
        model=model or TRANSCRIPTION_MODEL,
        lm=lm,
        hotwords=hotwords,
        graph=graph,
        rescore=rescore,
        decoding=decoding,
        nbest=nbest,
        beam=beam,
        lm_weight=lm_weight,
        word_bonus=word_bonus,
        rescore_weight=rescore_weight,
    ).load()
    name = source.path.stem if isinstance(source, Recording) else "audio"
    return replace(transcriber.transcript(name, transcriber.model.emission_chunks(source)), audio=source)


def decode_chunks(
    name: str,
    chunks: Iterable[Emissions],
    decoder: Decoder,
    nbest: int = 1,
    attention: SegmentSearch | None = None,
) -> Transcript:
    """Search the emissions as they arrive. Only the loudness of past chunks is kept."""
    past = []

    def remembered() -> Iterator[Emissions]:
        for chunk in chunks:
            past.append(chunk.without_scores())
            yield chunk

    found = attention.nbest(remembered(), nbest) if attention else _search(remembered(), decoder, nbest)
    alternatives = tuple((each.text, each.score) for each in found) if nbest > 1 else ()
    best, whole = found[0], join_emissions(past)
    if not best.is_complete and has_grammar(decoder):
        logging.getLogger("latticework").warning("%s: the speech ends where the grammar does not", name)
    words = tuple(timed_words(best.words, whole))
    return Transcript(name, whole.duration, best.text, words, alternatives=alternatives)


def _search(chunks: Iterable[Emissions], decoder: Decoder, n: int) -> list[Hypothesis]:
    stream = decoder.stream()
    for chunk in chunks:
        stream.advance(chunk.log_probs)
    return stream.nbest(n) if n > 1 else [stream.finish()]
