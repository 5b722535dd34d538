"""Audio to words with times."""

from collections.abc import Iterable
from dataclasses import replace

from latticework.acoustic.load import load_model
from latticework.acoustic.model import AcousticModel, join_emissions
from latticework.io.audio import Audio, Recording, as_source
from latticework.io.files import StrPath
from latticework.lm.ngram import NGramLM
from latticework.pipeline import TRANSCRIPTION_MODEL
from latticework.pipeline.boundaries import timed_words
from latticework.search.beam import BeamDecoder
from latticework.search.hotwords import Hotwords
from latticework.transcript import Emissions, Transcript


def transcribe(
    audio: Audio,
    model: StrPath | AcousticModel | None = None,
    lm: StrPath | NGramLM | None = None,
    hotwords: Hotwords | None = None,
    *,
    sample_rate: int | None = None,
    nbest: int = 1,
    beam: float | None = None,
    lm_weight: float | None = None,
    word_bonus: float | None = None,
) -> Transcript:
    """Transcribe an audio or video file of any length, or an array of samples at `sample_rate`.

    `model` is as for `load_model`, and the search's arguments are those of `BeamDecoder`. With `nbest`
    above 1, the result's `alternatives` hold that many texts at most.
    """
    source = as_source(audio, sample_rate)
    model = load_model(model or TRANSCRIPTION_MODEL)
    decoder = BeamDecoder(model.vocabulary, lm, hotwords, beam, lm_weight, word_bonus)
    name = source.path.stem if isinstance(source, Recording) else "audio"
    return decode_chunks(name, model.emission_chunks(source), decoder, nbest)


def decode_chunks(name: str, chunks: Iterable[Emissions], decoder: BeamDecoder, nbest: int = 1) -> Transcript:
    """Search the emissions as they arrive. Only the loudness of past chunks is kept."""
    stream, past = decoder.stream(), []
    for chunk in chunks:
        stream.advance(chunk.log_probs)
        past.append(replace(chunk, log_probs=chunk.log_probs[:0].copy()))
    alternatives = tuple((each.text, each.score) for each in stream.nbest(nbest)) if nbest > 1 else ()
    best, whole = stream.finish(), join_emissions(past)
    words = tuple(timed_words(best.words, whole))
    return Transcript(name, whole.duration, best.text, words, alternatives=alternatives)
