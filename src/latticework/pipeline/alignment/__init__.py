"""Aligning a recording with a text as people write it.

`hearing` turns emissions into slots of likely letters, and `spelling` turns the text into the same letters.
`matching` pairs the two at the prices in `costs`, and `placing` finds the times. `checks` refuses bad input.

With an HMM model the letters are phones. `recognition` does the hearing, and `forcing` then finds the
exact bounds of the words that matched, and of their phones.
"""

import math
import os
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise

import numpy as np

from latticework._runtime.files import StrPath, read_text
from latticework.io.audio import Audio, Recording, as_source
from latticework.io.formats.subtitles import parse_subtitles
from latticework.models.protocol import AcousticModel
from latticework.models.registry import load_model
from latticework.pipeline import ALIGNMENT_MODEL
from latticework.pipeline.alignment.checks import (
    check_agreement,
    check_arguments,
    check_speech,
    check_text,
    is_missed_word,
)
from latticework.pipeline.alignment.confusion_network import Heard, hear
from latticework.pipeline.alignment.matching import Match, match_nothing, match_text
from latticework.pipeline.alignment.phone_timing import force
from latticework.pipeline.alignment.recognition import Phones, listener, recognize
from latticework.pipeline.alignment.spelling import Script, letters_of, spell
from latticework.pipeline.alignment.word_timing import place
from latticework.transcript import Emissions, Gap, Phone, Transcript, Word
from latticework.vocabulary import Vocabulary


def align(
    audio: Audio,
    text: str | os.PathLike[str],
    model: StrPath | AcousticModel | None = None,
    sample_rate: int | None = None,
) -> Transcript:
    """Time each word of a text, and find where text and recording differ.

    Args:
        audio: a file of any length, or an array of samples at `sample_rate`.
        text: plain text, SRT or WebVTT, as a string or as the `Path` of a UTF-8 file.
    """
    check_arguments(audio, text)
    source = as_source(audio, sample_rate)
    content = text if isinstance(text, str) else read_text(text).strip()
    model = for_alignment(load_model(model or ALIGNMENT_MODEL))
    name = source.path.stem if isinstance(source, Recording) else "audio"
    return replace(align_chunks(name, model.emission_chunks(source), content, model), audio=source)


def for_alignment(model: AcousticModel) -> AcousticModel:
    """The model whose emissions `align_chunks` takes."""
    return listener(aligner) if (aligner := model.phone_aligner) else model


def align_chunks(
    name: str, chunks: Iterable[Emissions], text: str, model: AcousticModel | Vocabulary
) -> Transcript:
    """Align a text with the emissions of consecutive stretches. A bad text is refused before any is read.

    Of a CTC model, its vocabulary is enough.
    """
    subtitles = parse_subtitles(text)
    text = subtitles.text if subtitles else text.removeprefix("\ufeff")
    check_text(text)
    if not isinstance(model, Vocabulary) and (aligner := model.phone_aligner):
        phones = Phones(aligner, text)
        script = spell(text, phones)
        heard, sound = recognize(chunks, script, phones)
        match = force(_checked_match(heard, script), script, phones, sound)
    else:
        script = spell(text, letters_of(model if isinstance(model, Vocabulary) else model.vocabulary))
        heard = hear(chunks, script.alphabet)
        match = match_nothing(script) if is_missed_word(heard, script) else _checked_match(heard, script)
    word_spans, gap_spans = place(match, script, heard.emissions)
    gaps = (
        Gap(start, end, said) for (start, end), said in zip(gap_spans.tolist(), match.gap_texts, strict=True)
    )
    words = _words(match, script, word_spans)
    if match.phones is not None:
        words = tuple(_with_phones(word, match.phones.get(index, [])) for index, word in enumerate(words))
    return Transcript(name, heard.emissions.duration, text, words, tuple(gaps), subtitles=subtitles)


def _checked_match(heard: Heard, script: Script) -> Match:
    check_speech(heard)
    match = match_text(heard, script)
    check_agreement(match, script, heard)
    return match


def _words(match: Match, script: Script, spans: np.ndarray) -> tuple[Word, ...]:
    is_aligned = script.spelled & match.is_heard
    lengths = np.maximum(np.maximum(script.literal, match.heard_letters), 1)
    confidences = np.clip(is_aligned * match.evidence / lengths, 0, 1)
    rows = zip(script.words, spans.tolist(), confidences.tolist(), is_aligned.tolist(), strict=True)
    return tuple(
        Word(word, None, None, 0.0, "unspoken")
        if math.isnan(start)
        else Word(word, start, end, confidence, "aligned" if aligned else "estimated")
        for word, (start, end), confidence, aligned in rows
    )


def _with_phones(word: Word, phones: list[Phone]) -> Word:
    """A word gives a moment to each punctuation mark beside it, and its phones must then shrink too."""
    if (
        phones
        and word.start is not None
        and word.end is not None
        and (phones[0].start, phones[-1].end) != (word.start, word.end)
    ):
        old = [phones[0].start, *(phone.end for phone in phones)]
        edges = np.interp(old, [old[0], old[-1]], [word.start, word.end]).tolist()
        phones = [Phone(each.phone, *span) for each, span in zip(phones, pairwise(edges), strict=True)]
    return replace(word, phones=tuple(phones))


def trust(transcript: Transcript) -> float:
    """From 0 to 1: the mean confidence of the words, times their share of the speech.

    An unspoken word counts as 0. An estimated one does not count, since nothing speaks for or against it.
    """
    confidences = [word.confidence for word in transcript.words if word.status != "estimated"]
    in_words = sum((word.end or 0) - (word.start or 0) for word in transcript.words)
    in_gaps = sum(gap.end - gap.start for gap in transcript.gaps)
    return sum(confidences) / len(confidences) * in_words / (in_words + in_gaps) if confidences else 0.0
