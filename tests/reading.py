"""A stand-in for a reader and a model: emissions for any words, with the true time of each."""

import functools
import string
from dataclasses import dataclass, replace

import numpy as np

import latticework as lw
from latticework.pipeline.alignment import align_chunks

RATE, TICK = 16000, 80
LETTERS = lw.Vocabulary(["<pad>", "|", "'", *string.ascii_uppercase])
PIECES = lw.Vocabulary(
    [
        mark + piece
        for mark in ("▁", "")
        for piece in [*string.ascii_lowercase, "th", "the", "in", "ing", "er"]
    ]
    + ["'", "<blank>"],
    blank=-1,
)
CHARACTERS = lw.Vocabulary(
    ["<blank>", *map(chr, range(0x4E00, 0x9FA6, 7)), *"他说我国的增长了百分之三点五你好吗"]
)


def tokens_of(word, vocabulary):
    rest = vocabulary.match_case("▁" * (vocabulary is PIECES) + word)
    while rest:
        piece = next(rest[:n] for n in range(4, 0, -1) if rest[:n] in vocabulary.tokens)
        yield vocabulary.tokens.index(piece)
        rest = rest[len(piece) :]


@dataclass
class Reading:
    vocabulary: lw.Vocabulary
    emissions: lw.Emissions
    spans: np.ndarray

    def align(self, text, chunk_frames=None, **options):
        whole, chunks = self.emissions, []
        step, ticks = chunk_frames or len(whole.log_probs), whole.stride // TICK
        for start in range(0, len(whole.log_probs), step):
            frames = whole.log_probs[start : start + step]
            loudness = whole.loudness[start * ticks : (start + step) * ticks]
            chunks.append(
                replace(whole, log_probs=frames, loudness=loudness, samples=len(frames) * whole.stride)
            )
        return align_chunks("reading", chunks, text, self.vocabulary, **options)

    def drowned(self, start=0.0, end=np.inf, kept=0.0):
        """The same with a noise between these seconds, in which the model is unsure and loses tokens."""
        whole, rng = self.emissions, np.random.default_rng(0)
        log_probs, loudness = whole.log_probs.copy(), whole.loudness.copy()
        seconds = np.arange(len(log_probs)) * whole.stride / RATE
        frames = np.flatnonzero((start <= seconds) & (seconds < end))
        lost = frames[rng.random(len(frames)) >= kept]
        log_probs[lost] = -16
        log_probs[lost, self.vocabulary.blank] = 0
        log_probs[frames, self.vocabulary.blank] = np.maximum(log_probs[frames, self.vocabulary.blank], -0.5)
        loudness.reshape(len(log_probs), -1)[frames] = -22
        return replace(self, emissions=replace(whole, log_probs=log_probs, loudness=loudness))


def read(speech, vocabulary=LETTERS, errors=0.0):
    """Read words aloud. "2s" is a pause, "2s!" a sound that the model misses, and "." a pause of 0.6 s.

    `errors` is the share of tokens that are heard as another.
    """
    rng, blank = np.random.default_rng(0), vocabulary.blank
    stride = 1280 if vocabulary is PIECES else 320
    hold = {LETTERS: [1, 0, 0], PIECES: [1, 0], CHARACTERS: [0] * 4 + [1] * 2 + [0] * 4}[vocabulary]
    is_letter = np.array([piece.isalpha() for piece in vocabulary.pieces])

    def misheard(token):
        return rng.choice(
            np.flatnonzero(is_letter & (vocabulary.starts_word == vocabulary.starts_word[token]))
        )

    path, loud, spans = [], [], []
    for item in f". {speech} .".replace(".", " . ").split():
        if item == "." or item[0].isdigit():
            frames = [blank] * round((0.6 if item == "." else int(item.strip("s!"))) * RATE / stride)
        else:
            heard = [
                misheard(token) if rng.random() < errors else token for token in tokens_of(item, vocabulary)
            ]
            frames = [token if spike else blank for token in heard for spike in hold]
            frames = [blank, blank, *frames[:-1], 1] if vocabulary is LETTERS else frames
        is_sound = item[0].isalpha() or item.endswith("!")
        spans += [(len(path), len(path) + len(frames))] * is_sound
        path += frames
        loud += [is_sound] * len(frames)
    log_probs = np.full((len(path), len(vocabulary)), -16, np.float32)
    log_probs[np.arange(len(path)), path] = 0
    loudness = np.where(loud, -25, -70).astype(np.float32).repeat(stride // TICK)
    emissions = lw.Emissions(log_probs, loudness, len(path) * stride, stride, RATE)
    return Reading(vocabulary, emissions, np.array(spans) * stride / RATE)


@functools.cache
def _words():
    letters = list("eeettaaooiinnsshhrrdlucmwfgypb")
    return ["".join(np.random.default_rng(n).choice(letters, 2 + n % 7)) for n in range(2000)]


def sentences(count, seed=0):
    """Sentences of made-up words, some far more common than others."""
    rng, words = np.random.default_rng(seed), _words()
    return [" ".join(words[n % 2000] for n in rng.zipf(1.2, rng.integers(6, 20))) + "." for _ in range(count)]


def times(items):
    return np.array([(item.start, item.end) for item in items], float).reshape(-1, 2)


def statuses(transcript):
    """A letter for each word: a, e or u."""
    return "".join(word.status[0] for word in transcript.words)


def assert_in_order(transcript):
    spans = times(transcript.words)
    spans = spans[~np.isnan(spans[:, 0])]
    assert (np.diff(spans.ravel()) >= 0).all()
    everything = np.vstack([spans, times(transcript.gaps)])
    everything = everything[everything[:, 0].argsort()]
    assert (np.diff([0, *everything.ravel(), transcript.duration]) >= 0).all()
    assert (everything[:, 0] < everything[:, 1]).all()
