"""One text and one model's emissions, through each stage of alignment."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from latticework.io.formats import parse_text
from latticework.models.protocol import AcousticModel
from latticework.pipeline.alignment import checks
from latticework.pipeline.alignment.confusion_network import ConfusionNetwork, confusion_network
from latticework.pipeline.alignment.evidence import force_text, settle
from latticework.pipeline.alignment.matching import SURE, Match, match_text
from latticework.pipeline.alignment.passages import with_phones
from latticework.pipeline.alignment.phone_timing import time_phones
from latticework.pipeline.alignment.reading import Reading, read, without_translations
from latticework.pipeline.alignment.recognition import Phones, recognize, with_readings
from latticework.pipeline.alignment.retiming import retime
from latticework.pipeline.alignment.second_opinion import Second, hear_again, merge, open_questions
from latticework.pipeline.alignment.spelling import Alphabet, Script, letters_of, spell
from latticework.pipeline.alignment.word_timing import time_words
from latticework.text.printed import Kind
from latticework.transcript import Emissions, Gap, Transcript, Word
from latticework.vocabulary import Vocabulary


def align_chunks(
    name: str,
    chunks: Iterable[Emissions],
    text: str,
    model: AcousticModel | Vocabulary,
    *,
    language: str | None = None,
    trust_text: bool = False,
    second: Second | None = None,
    refine: Callable[[Transcript], Transcript] | None = None,
) -> Transcript:
    """Align a text with the emissions of consecutive stretches. A bad text is refused before any is read.

    Of a CTC model, its vocabulary is enough. Subtitles are re-timed by the words as `refine` moves them.
    """
    text, subtitles, voices = parse_text(text)
    checks.check_text(text)
    hmm = None if isinstance(model, Vocabulary) else model.phone_aligner
    reading = read(text, language, voices, hmm.pronouncer.is_word if hmm else None, has_pages=not subtitles)
    reading = with_readings(reading, hmm.pronouncer) if hmm else reading
    alphabet: Alphabet = (
        Phones(hmm, reading)
        if hmm
        else letters_of(model if isinstance(model, Vocabulary) else model.vocabulary)
    )
    if subtitles:
        reading = without_translations(reading, text, alphabet.lacks)
    script = spell(reading, alphabet)
    if isinstance(alphabet, Phones):
        heard, scored = recognize(chunks, script, alphabet)
    else:
        heard = confusion_network(chunks, alphabet, script, reading.language)

    def transcript(match: Match, drops_asides: bool) -> Transcript:
        word_spans, gap_spans = time_words(match, script, heard.emissions)
        words = tuple(_words(match, reading, word_spans, drops_asides))
        gaps = map(Gap, *gap_spans.T.tolist(), match.gaps["text"])
        return Transcript(name, heard.emissions.duration, text, words, tuple(gaps), subtitles=subtitles)

    def spans(match: Match) -> np.ndarray:
        rough = transcript(match, False)
        words = (refine(rough) if refine and not hmm else rough).words
        return np.array([(word.start, word.end) for word in words], float)

    match = _what_was_spoken(heard, script, reading, second, trust_text, subtitles is not None)
    if subtitles:
        subtitles, match = retime(subtitles, reading, match, script, heard, spans)
    match = settle(match, heard, script, trust_text)
    if isinstance(alphabet, Phones):
        match = time_phones(match, script, alphabet, scored)
    return transcript(match, trust_text)


def _what_was_spoken(
    heard: ConfusionNetwork,
    script: Script,
    reading: Reading,
    second: Second | None,
    trust_text: bool,
    has_times: bool,
) -> Match:
    """Match the text with one model's help or two, and refuse it if it is another recording's."""
    checks.check_sound(heard)
    if trust_text:
        checks.check_fit(script, heard.emissions.duration)
    match, witness = match_text(heard, script), heard
    agrees = checks.agrees(match, heard, script)
    if second and len(questions := open_questions(match, heard, script)):
        opinion = hear_again(second, questions, match, reading, heard.emissions.duration)
        witness, agrees = opinion.heard, agrees or checks.agrees(opinion.match, opinion.heard, opinion.script)
        match = merge(force_text(match, heard, script, trust_text), heard, opinion, trust_text)
    elif agrees or trust_text:
        match = force_text(match, heard, script, trust_text)
    # Subtitles that no model can hear are as good as they were.
    if not (agrees or trust_text or (has_times and not checks.is_heard_well(witness))):
        raise checks.refusal(witness)
    return match


def _words(match: Match, reading: Reading, spans: np.ndarray, trust_text: bool) -> Iterable[Word]:
    fields = (match.words[name].tolist() for name in ("confidence", "aligned", "heard"))
    rows = zip(reading.tokens, spans.tolist(), *fields, strict=True)
    for index, (token, (start, end), confidence, is_aligned, heard) in enumerate(rows):
        if math.isnan(start):
            kind = None if token.kind is Kind.WORD else token.kind.value
            word = Word(token.text, None, None, 0.0, "unspoken", speaker=token.speaker, kind=kind)
            if trust_text:
                continue
        else:
            status: Any = "aligned" if is_aligned else "estimated"
            heard = heard if confidence < SURE else None
            word = Word(token.text, start, end, confidence, status, speaker=token.speaker, heard=heard)
        yield word if match.phones is None else with_phones(word, match.phones.get(index, []))
