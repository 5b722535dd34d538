"""The n-gram language model that users hold."""

import functools
from collections.abc import Iterable
from itertools import pairwise, repeat
from typing import Any, NamedTuple

import numpy as np

from latticework._runtime.files import StrPath
from latticework._runtime.threads import parallel_map
from latticework.lm.arpa_reader import read_arpa
from latticework.lm.arpa_writer import write_arpa
from latticework.lm.cache import Compiled, cached, checksum
from latticework.lm.corpus import (
    BOS_ID,
    Orthography,
    Paths,
    Sentences,
    Texts,
    Units,
    file_texts,
    split_sentences,
    string_texts,
)
from latticework.lm.kneser_ney import Training, estimate
from latticework.lm.levels import BOS, EOS, UNK, Level, compile_levels, recover_levels
from latticework.lm.scorer import Arcs, list_arcs, walk
from latticework.lm.sentences import score_sentence, word_slots

_BATCH = 500  # sentences that one thread scores


class Perplexity(NamedTuple):
    """How well a model predicts a text. The end of each sentence counts as a prediction, as in KenLM."""

    value: float  # unknown words score as <unk>
    known_only: float  # unknown words are left out
    sentences: int
    words: int
    unknown_words: int


class NGramLM:
    """A back-off n-gram model. It is immutable, and all its scores are natural logs.

    `words` gives each id's word, and always holds `<s>`, `</s>` and `<unk>`, with the ids `bos`, `eos` and
    `unk`. `scorer` reads ids, and `start` is its state at the start of a sentence.
    """

    def __init__(self, model: Compiled) -> None:
        self.words, self.order, self.scorer, self.source = model
        self.bos, self.eos, self.unk = map(self.words.index, (BOS, EOS, UNK))
        self.start = int(self.scorer.slots["target"][self.bos])

    @classmethod
    def load(cls, path: StrPath, encoding: str = "utf-8") -> "NGramLM":
        """Read an ARPA file, plain or gzipped. Later loads map a cached copy until the file changes."""
        return cls(cached(path, encoding, lambda: _compile(*read_arpa(path, encoding))))

    @classmethod
    def train(cls, sentences: Sentences, **options: Any) -> "NGramLM":
        """Train a Kneser-Ney model on strings, each a sentence or a passage. `Training` has the options."""
        return cls._train(string_texts(sentences), Training(**options))

    @classmethod
    def train_on_files(
        cls, paths: Paths, encoding: str = "utf-8", pronouncer: Orthography | None = None, **options: Any
    ) -> "NGramLM":
        """The same as `train`, on text files, plain or gzipped. A `pronouncer` says what a word is."""
        return cls._train(file_texts(paths, encoding), Training(**options), pronouncer)

    @classmethod
    def _train(cls, texts: Texts, training: Training, pronouncer: Orthography | None = None) -> "NGramLM":
        return cls(_compile(*estimate(split_sentences(texts, training.units, (), pronouncer), training)))

    def save(self, path: StrPath) -> None:
        """Write an ARPA file, gzipped if the name ends in .gz."""
        write_arpa(path, self.words, recover_levels(self.scorer, self.order))

    @functools.cached_property
    def ids(self) -> dict[str, int]:
        """Each word's id."""
        return {word: index for index, word in enumerate(self.words)}

    @functools.cached_property
    def unigrams(self) -> np.ndarray:
        """Each id's score with no history, as float32. That of `<s>` means nothing."""
        return self.scorer.slots["score"][: len(self.words)].copy()

    @functools.cached_property
    def fingerprint(self) -> str:
        """A short string that follows the model's content, to name tables that are derived from it."""
        return checksum(Compiled(self.words, self.order, self.scorer))

    def arcs(self) -> Arcs:
        """Every n-gram as an arc, by source state. Back-off arcs are in `scorer.states`."""
        return list_arcs(self.scorer)

    def score(self, words: Iterable[str]) -> float:
        """The log probability of a sentence, with `<s>` and `</s>`. Unknown words score as `<unk>`."""
        if isinstance(words, str):
            return score_sentence(self.scorer, self._word_slots, self.start, self.eos, self.unk, words)
        symbols = np.array([*map(self.ids.get, words, repeat(self.unk)), self.eos], np.int32)
        return walk(self.scorer, self.start, self.eos, symbols, np.empty(len(symbols), np.float32))

    def perplexity(self, sentences: Sentences, units: Units = "words") -> Perplexity:
        """The perplexity on strings, which are split as for training and put in the model's case."""
        return self._perplexity(string_texts(sentences), units)

    def perplexity_on_files(
        self, paths: Paths, encoding: str = "utf-8", units: Units = "words"
    ) -> Perplexity:
        """The same as `perplexity`, on text files, plain or gzipped."""
        return self._perplexity(file_texts(paths, encoding), units)

    @functools.cached_property
    def _word_slots(self) -> np.ndarray:
        return word_slots(self.words)

    def _perplexity(self, texts: Texts, units: Units) -> Perplexity:
        words, stream = split_sentences(texts, units, self.ids)
        ids = np.array([self.ids.get(word, self.unk) for word in words], np.int32)
        symbols = ids[stream[stream != BOS_ID]]
        scores, known = np.empty(len(symbols), np.float32), symbols != self.unk
        cuts = [0, *(np.flatnonzero(symbols == self.eos)[_BATCH::_BATCH] + 1), len(symbols)]
        parallel_map(
            lambda span: walk(self.scorer, self.start, self.eos, symbols[span], scores[span]),
            [slice(*pair) for pair in pairwise(cuts)],
        )
        with np.errstate(over="ignore"):
            value, known_only = (
                float(np.exp(-part.mean(dtype=np.float64))) for part in (scores, scores[known])
            )
        sentences = len(stream) - len(symbols)
        return Perplexity(value, known_only, sentences, len(symbols) - sentences, int((~known).sum()))


def _compile(words: list[str], levels: list[Level]) -> Compiled:
    return Compiled(words, len(levels), compile_levels(levels))
