"""How well a text and its recording agree, as a figure and in words."""

from collections.abc import Sequence

from latticework.pipeline.alignment.matching import SURE
from latticework.transcript import Gap, Transcript, Word


def trust(transcript: Transcript) -> float:
    """From 0 to 1: the mean confidence of the words, times their share of the speech.

    An unspoken word counts as 0. An estimated one does not count, since nothing speaks for or against it.
    """
    judged = [word for word in transcript.words if word.status != "estimated" and not word.kind]
    return mean_confidence(judged) * share_of_speech(transcript.words, transcript.gaps)


def mean_confidence(words: Sequence[Word]) -> float:
    return sum(word.confidence for word in words) / max(len(words), 1)


def share_of_speech(words: Sequence[Word], gaps: Sequence[Gap]) -> float:
    in_words = sum((word.end or 0) - (word.start or 0) for word in words)
    return in_words / (in_words + sum(gap.end - gap.start for gap in gaps)) if in_words else 0.0


def differences(transcript: Transcript) -> str:
    """How the text differs from the recording, in a few words. Empty if it does not."""
    found, words = [], [word for word in transcript.words if not word.kind]
    if unspoken := sum(word.status == "unspoken" for word in words):
        found.append(f"{unspoken} of {len(words)} words unspoken")
    if doubted := sum(word.status == "aligned" and word.confidence < SURE for word in words):
        found.append(f"{doubted} of {len(words)} words in doubt")
    if transcript.gaps:
        seconds = sum(gap.end - gap.start for gap in transcript.gaps)
        found.append(f"{seconds:.1f} s of speech not in the text, first at {transcript.gaps[0].start:.1f} s")
    return "; ".join(found)
