"""Transcripts made from a text alone."""

from dataclasses import replace

import latticework as lw
from latticework.text import word_spans

UNSPOKEN = {"start": None, "end": None, "confidence": 0.0, "status": "unspoken"}


def transcript(text, seconds=0.3, pauses=None, changes=None, silence=2.0):
    """Each word takes `seconds`. `pauses` come before the words that they name, and `silence` at the end."""
    words, now = [], 0.0
    for written in (text[start:end] for start, end in word_spans(text)):
        now += (pauses or {}).get(written, 0)
        word = lw.Word(written, round(now, 3), round(now + seconds, 3), 1.0)
        words.append(word := replace(word, **(changes or {}).get(written, {})))
        now += seconds * (word.start is not None)
    return lw.Transcript("talk", round(now + silence, 3), text, tuple(words))


def merged(*speakers):
    """The words of these transcripts by time, as from the channels "1", "2" and so on."""
    words = [replace(word, speaker=str(n)) for n, said in enumerate(speakers, 1) for word in said.words]
    words.sort(key=lambda word: word.start)
    return lw.Transcript("call", 9.0, " ".join(word.word for word in words), tuple(words))


CROSSTALK = merged(transcript("we could paint it blue", 0.4), transcript("no not blue", 0.4, {"no": 0.5}))
