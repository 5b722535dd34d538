"""A corpus as a network learns from it. Only so much audio stays in memory, and the rest is read again.

Samples are kept and not features, which cost a few percent of a step, so that speed and noise can change.
"""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from latticework._runtime.files import StrPath
from latticework.errors import FileError
from latticework.io.audio import Recording, read_audio
from latticework.text import case_language, lower_case, plain_words, upper_case
from latticework.text.printed import words_alone
from latticework.train.data import Report, read_usable

LONGEST_SECONDS = 60  # attention needs memory in the square of the length

_KEPT_BYTES = 1 << 30
_HELD_OUT_EVERY, _MOST_HELD_OUT = 25, 500
_BARS_TO_SPACES = str.maketrans("|▁", "  ")  # in vocabularies they mark the ends of words


class Example(NamedTuple):
    """One utterance of `length` samples. `name` is for messages, and `words` have no punctuation."""

    name: str
    words: list[str]
    length: int
    audio: Recording | np.ndarray

    def samples(self, sample_rate: int) -> np.ndarray:
        return read_audio(self.audio, sample_rate) if isinstance(self.audio, Recording) else self.audio


def read_examples(
    corpus: StrPath, encoding: str, report: Report, sample_rate: int | None
) -> tuple[list[Example], int]:
    """The usable utterances, all in one case, and their rate: by default the one that suits them."""
    room, lock = _KEPT_BYTES, threading.Lock()

    def load(recording: Recording, rate: int) -> tuple[int, Recording | np.ndarray]:
        nonlocal room
        samples = _read_checked(recording, rate)
        with lock:
            room -= samples.nbytes
            return len(samples), samples if room >= 0 else recording

    usable, sample_rate = read_usable(corpus, encoding, report, load, sample_rate)
    texts = [words_alone(each.text).translate(_BARS_TO_SPACES) for each in usable]
    in_case = upper_case if all(text == text.upper() for text in texts) else lower_case
    language = case_language("".join(texts))
    examples = [
        Example(each.name, [in_case(word, language) for word in plain_words(text)], *each.loaded)
        for each, text in zip(usable, texts, strict=True)
    ]
    return examples, sample_rate


def _read_checked(recording: Recording, sample_rate: int) -> np.ndarray:
    samples = np.empty(0, np.float32)
    for block in recording.blocks(sample_rate):
        samples = np.concatenate([samples, block])
        if len(samples) > LONGEST_SECONDS * sample_rate:
            raise FileError(recording.path, f"it is longer than {LONGEST_SECONDS} s; cut it into sentences")
    if (samples == samples[:1]).all():
        raise FileError(recording.path, "it is silent")
    return samples


def hold_out(examples: Sequence[Example]) -> tuple[list[Example], list[Example]]:
    """The examples to learn from, and a few to measure with. A tiny corpus can spare none."""
    count = min(len(examples) // _HELD_OUT_EVERY, _MOST_HELD_OUT)
    order = np.random.default_rng(0).permutation(len(examples))
    return [examples[i] for i in sorted(order[count:])], [examples[i] for i in order[:count]]
