"""The n-gram language model that users hold."""

import functools
from collections.abc import Iterable

import numpy as np

from latticework.io.files import StrPath
from latticework.lm.arpa_reader import read_arpa
from latticework.lm.cache import Compiled, cached, checksum
from latticework.lm.levels import BOS, EOS, UNK, compile_levels
from latticework.lm.scorer import Arcs, list_arcs, walk


class NGramLM:
    """A back-off n-gram model. It is immutable, and all its scores are natural logs.

    `words` gives each id's word, and always holds `<s>`, `</s>` and `<unk>`, with the ids `bos`, `eos` and
    `unk`. `scorer` reads ids, and `start` is its state at the start of a sentence.
    """

    def __init__(self, model: Compiled) -> None:
        self.words, self.order, self.scorer = model
        self.bos, self.eos, self.unk = map(self.words.index, (BOS, EOS, UNK))
        self.start = int(self.scorer.slots["target"][self.bos])

    @classmethod
    def load(cls, path: StrPath, encoding: str = "utf-8") -> "NGramLM":
        """Read an ARPA file, plain or gzipped. Later loads map a cached copy until the file changes."""

        def build() -> Compiled:
            words, levels = read_arpa(path, encoding)
            return Compiled(words, len(levels), compile_levels(levels))

        return cls(cached(path, encoding, build))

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
        symbols = np.array([*(self.ids.get(word, self.unk) for word in words), self.eos], np.int32)
        scores = np.empty(len(symbols), np.float32)
        walk(self.scorer, self.start, self.eos, symbols, scores)
        return float(scores.sum(dtype=np.float64))
