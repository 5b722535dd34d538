"""Speakers' words that were merged by time, as from two channels, put in an order that can be read."""

from dataclasses import replace

from latticework.text import join_words
from latticework.transcript import Transcript, Word

_PAUSE = 0.5  # seconds that end an utterance


def shown_name(speaker: str) -> str:
    """A channel's speaker has only its number."""
    return f"Speaker {speaker}" if speaker.isdigit() else speaker


def labels(transcript: Transcript) -> dict[str, str]:
    """A label for each of several speakers. Empty unless the text is the bare words, and so names nobody."""
    names = {word.speaker or "" for word in transcript.words}
    if len(names) < 2 or "" in names or transcript.subtitles:
        return {}
    said = "".join(word.word for word in transcript.words if word.kind != "label")
    if "".join(said.split()) != "".join(transcript.text.split()):
        return {}
    return {name: f"{shown_name(name)}: " for name in sorted(names)}


def in_turns(transcript: Transcript) -> Transcript:
    """Where two talk at once, the one who began first finishes the utterance first."""
    if not labels(transcript):
        return transcript
    utterances: list[list[Word]] = []
    latest: dict[str | None, list[Word]] = {}
    for word in transcript.words:
        if word.speaker not in latest or not _runs_on(latest[word.speaker][-1], word):
            utterances.append([])
            latest[word.speaker] = utterances[-1]
        latest[word.speaker].append(word)
    words = tuple(word for utterance in utterances for word in utterance)
    if words == transcript.words:
        return transcript
    return replace(transcript, text=join_words(word.word for word in words), words=words)


def _runs_on(before: Word, word: Word) -> bool:
    if before.end is None or word.start is None or before.word.endswith(tuple(".?!。？！")):
        return False
    return word.start - before.end < _PAUSE
