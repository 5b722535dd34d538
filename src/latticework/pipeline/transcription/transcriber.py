"""Audio to words with times."""

import logging
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

from latticework._runtime.files import StrPath
from latticework.errors import LatticeworkError, OptionsError
from latticework.io.audio import Audio, Recording, as_channels, as_source
from latticework.models import WHISPER
from latticework.models.protocol import AcousticModel, Decoder, Search, join_emissions
from latticework.models.registry import load_model
from latticework.models.rescorer import load_judge
from latticework.pipeline import TRANSCRIPTION_MODEL
from latticework.pipeline.transcription.cleaning import cleaned
from latticework.pipeline.transcription.code_switching import OtherLanguages
from latticework.pipeline.transcription.decoders import fitting_graph, has_grammar, prepare_search
from latticework.pipeline.transcription.foreign import in_known_language
from latticework.pipeline.transcription.options import TranscriptionOptions
from latticework.pipeline.word_timing import timed_words
from latticework.text import chinese
from latticework.text.tags import NAMES, check_tag, code_of, is_among
from latticework.transcript import Emissions, Hypothesis, Sound, Transcript

# What an option needs is imported when that option is given: a short clip takes less time than the imports.
if TYPE_CHECKING:
    from latticework.lm.ngram import NGramLM
    from latticework.pipeline.transcription.rescoring import SegmentSearch
    from latticework.search.hotwords import Hotwords

Listen = Callable[[Sound], Iterable[Emissions]]

_loading = threading.Lock()

_MANY_LANGUAGES = 20
_OF_THE_SEARCH = {"lm", "lm_text", "graph", "hotwords", "rescore", "decoding", "nbest", "beam"}
_OF_THE_SEARCH |= {"lm_weight", "word_bonus", "rescore_weight"}


@dataclass(frozen=True)
class Transcriber:
    """Loaded options, which threads may share. Of an HMM model, `model` is the `AdaptingModel` around it.

    A model with a `writer` has no `decoder`. Unless the `language` is given, or `checks_language` is off,
    speech that begins in one that the model does not know is refused. Later speech in such a language goes to
    the model that `other_writer` loads.
    """

    model: AcousticModel
    decoder: "Decoder | None"
    attention: "SegmentSearch | None"
    nbest: int
    language: str | None = None
    checks_language: bool = True
    other_writer: Callable[[], AcousticModel] | None = None

    @classmethod
    def load(cls, options: TranscriptionOptions) -> "Transcriber":
        """Read the models and prepare the search. This is the slow step, to be taken once."""
        lm, hotwords = _ngrams(options), options.phrases  # first, so that a fault in them shows at once
        _require_extra(options.language)
        machine: dict[str, Any] = {"device": options.device, "precision": options.precision}
        model = load_model(options.model, language=options.language, **machine)
        if model.writer:
            _refuse_search(options, model)
            return cls(model, None, None, 1).in_language(options.language)
        if options.lm_text is not None:
            from latticework.lm.ngram import NGramLM

            pronouncer = model.phone_aligner.pronouncer if model.phone_aligner else None
            lm = NGramLM.train_on_files(options.lm_text, options.encoding, pronouncer)
        rescorer = None if options.rescore is None else load_judge(options.rescore, **machine)
        graph = None if options.graph is None else fitting_graph(options.graph, model)
        second_pass, attention = (options.decoding, rescorer, options.rescore_weight), None
        has_second_pass = bool(model.attention_decoder) or any(each is not None for each in second_pass)
        weights = options.beam, options.lm_weight, options.word_bonus
        search = Search(lm, hotwords, graph, *weights, needs_rivals=has_second_pass or options.nbest != 1)
        model, decoder = prepare_search(model, search)
        if has_second_pass:
            from latticework.pipeline.transcription.rescoring import prepare_attention

            is_guided = lm is not None or options.graph is not None or bool(hotwords)
            attention = prepare_attention(model, decoder, is_guided, *second_pass, options.beam)
        return cls(model, decoder, attention, options.nbest).in_language(options.language)

    def with_other_writer(self, options: TranscriptionOptions) -> "Transcriber":
        """For a caller that can wait for a download. A grammar or an n-best list takes no other's words."""
        if options.model != TRANSCRIPTION_MODEL or options.graph is not None or options.nbest != 1:
            return self

        def load() -> AcousticModel:
            with _loading:
                return load_model(WHISPER.name, device=options.device, precision=options.precision)

        return replace(self, other_writer=load)

    def in_language(self, tag: str | None) -> "Transcriber":
        """For speech in the language with this BCP 47 tag, which the model must know."""
        if tag is not None and (known := self.model.languages):
            check_tag(tag)
            if not is_among(tag, known):
                only = f", only {', '.join(known)}" * (len(known) < _MANY_LANGUAGES)
                advice = (
                    "openai/whisper-large-v3-turbo does" if code_of(tag) == "yue" else "leave out --model"
                )
                raise OptionsError(f"{self.model.name} cannot write {NAMES[code_of(tag)]}{only}; {advice}")
        _require_extra(tag)
        return replace(self, language=tag)

    @property
    def minds_language(self) -> bool:
        """Whether to look out for languages that the model does not know."""
        return self.checks_language and self.language is None and bool(self.model.languages)

    def transcript(self, name: str, chunks: Iterable[Emissions]) -> Transcript:
        if self.decoder is None:
            from latticework.pipeline.transcription.writing import write_transcript

            return write_transcript(name, chunks, self.model, self.language)
        others = OtherLanguages(name, self.model, self.other_writer)
        if self.minds_language:
            chunks = others.watch(in_known_language(chunks, self.model))
        found = decode_chunks(name, cleaned(chunks, self.model), self.decoder, self.nbest, self.attention)
        found = others.mended(found)
        return _in_script(found, self.language) if self.language and code_of(self.language) == "zh" else found

    def by_channel(self, name: str, channels: Iterable[Any], listen: Listen) -> Transcript:
        """With each channel as a speaker."""
        from latticework.pipeline.transcription.channels import transcribe_channels

        return transcribe_channels(channels, lambda channel: self.transcript(name, listen(channel)))


def _require_extra(tag: str | None) -> None:
    """So that a missing one is named before a model is downloaded, or any audio is read."""
    if tag is not None and code_of(tag) == "zh":
        chinese.converter()


def _refuse_search(options: TranscriptionOptions, model: AcousticModel) -> None:
    for each in fields(options):
        if each.name in _OF_THE_SEARCH and getattr(options, each.name) != each.default:
            raise OptionsError(
                f"--{each.name.replace('_', '-')} guides a search through scores for each frame, and "
                f"{model.name} has none: it writes whole texts"
            )


def _in_script(transcript: Transcript, tag: str) -> Transcript:
    """With the Chinese characters that the tag asks for."""
    convert = chinese.traditional if chinese.wants_traditional(tag) else chinese.simplified
    text, spans = convert(transcript.text), transcript.word_spans()
    words = tuple(replace(word, word=text[a:b]) for word, (a, b) in zip(transcript.words, spans, strict=True))
    others = tuple((convert(other), score) for other, score in transcript.alternatives)
    return replace(transcript, text=text, words=words, alternatives=others)


def _ngrams(options: TranscriptionOptions) -> "NGramLM | None":
    if options.lm is None:
        return None
    from latticework.lm.ngram import NGramLM

    if isinstance(options.lm, str | os.PathLike):
        return NGramLM.load(options.lm, encoding=options.encoding)
    if not isinstance(options.lm, NGramLM):
        kind = type(options.lm).__name__
        raise LatticeworkError(f"lm must be an NGramLM or the path of an ARPA file, not {kind}")
    return options.lm


def transcribe(
    audio: Audio,
    model: StrPath | AcousticModel | None = None,
    lm: "StrPath | NGramLM | None" = None,
    hotwords: "Hotwords | None" = None,
    *,
    sample_rate: int | None = None,
    **options: Any,
) -> Transcript:
    """Transcribe an audio or video file of any length, or an array of samples at `sample_rate`.

    `options` are those of the command, by the same names: the fields of `TranscriptionOptions`. Models and
    graphs may be loaded ones. With `nbest` above 1, the result's `alternatives` hold up to that many.
    """
    source = as_source(audio, sample_rate)
    name = source.path.stem if isinstance(source, Recording) else "audio"
    chosen = TranscriptionOptions(model=model or "", lm=lm, hotwords=hotwords, **options)
    transcriber = Transcriber.load(chosen).with_other_writer(chosen)
    listen = transcriber.model.emission_chunks
    if chosen.split_channels:
        transcript = transcriber.by_channel(name, as_channels(audio, sample_rate), listen)
    else:
        transcript = transcriber.transcript(name, listen(source))
    return replace(transcript, audio=source)


def decode_chunks(
    name: str,
    chunks: Iterable[Emissions],
    decoder: Decoder,
    nbest: int = 1,
    attention: "SegmentSearch | None" = None,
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
