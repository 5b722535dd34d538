"""Whisper as a `Writer` and as a `Rescorer`."""

import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NoReturn

import numpy as np

from latticework.errors import OptionsError
from latticework.models import Precision
from latticework.models.protocol import AcousticModel, Written
from latticework.models.seams import Scored
from latticework.models.whisper.network import STRIDE, Listening, Network
from latticework.models.whisper.search import Draft, best_draft, token_edges
from latticework.models.windows import Window, Windowing
from latticework.search.attention_tree import token_tree
from latticework.text import chinese, is_han, is_unspaced, word_spans
from latticework.text.tags import code_of
from latticework.transcript import FrameWord

# Whisper goes on in the style of the text before. Without one it seldom punctuates Chinese, and has
# digits for numbers that were said as words.
_SIMPLIFIED, _TRADITIONAL = "以下是普通话的句子，一共一百二十五句。", "以下是台灣的句子，一共一百二十五句。"
_NO_SPEECH = 0.6  # as in Radford et al., section 4.5
_UNCLEAR = 0.25  # of the same probability; noises get more
_HOPELESS = 0.1  # the chance of the language below which nothing is written
_NO_SCORES = "{} writes whole texts, and has no scores for frames; use it with `transcribe`"
_CROWD, _FASTEST = 6, 2  # so many characters or tokens in a row, with fewer frames for each, were not said
_QUARTILES = np.array([0.25, 0.75])  # of its attention: a token begins at the first
_THINNED_IN_GLANCE = 8  # frames of padding that one stands for
_KANA = "[\u3041-\u30fa]"
_SYLLABLE = 8  # frames after the second by which it has ended


class Whisper(AcousticModel):
    """Any size of Whisper, or a model fine-tuned from one. Its emissions hold the sound, and no scores."""

    sample_rate, stride, longest_seconds = 16000, STRIDE, 20.0
    windowing = Windowing(8.0, 18.0, context=0, longest_window=22.0)

    def __init__(self, name: str, device: str | None = None, precision: Precision = "auto") -> None:
        self.name, self._network = name, Network(name, device, precision)
        self.on_gpu, self.languages = self._network.on_gpu, tuple(self._network.languages)

    @property
    def writer(self) -> "Whisper":
        return self

    @property
    def vocabulary(self) -> NoReturn:  # type: ignore[override]
        raise OptionsError(_NO_SCORES.format(self.name))

    def score(self, clips: Sequence[np.ndarray]) -> NoReturn:
        raise OptionsError(_NO_SCORES.format(self.name))

    def score_window(self, window: Window) -> Scored:
        return window, np.empty((0, 0), np.float32)

    def identify(self, clip: np.ndarray) -> dict[str, float]:
        listening = Listening(self._network, clip)
        return listening.languages if listening.no_speech < _NO_SPEECH else {}

    def glance(self, clip: np.ndarray) -> dict[str, float]:
        """Like `identify`, but quicker and less sure, and even for a clip that has no speech."""
        return Listening(self._network, clip, _THINNED_IN_GLANCE).languages

    def write(self, clip: np.ndarray, language: str | None) -> Written:
        network, listening = self._network, Listening(self._network, clip)
        language = language or max(listening.languages, key=listening.languages.__getitem__)
        code, prompt = code_of(language), network.prompt(code_of(language))
        # It may take a language for its neighbour, and still know that it hears speech.
        chance = max(
            listening.languages[code] * (1 - listening.no_speech), 1 - listening.no_speech / _UNCLEAR
        )
        if chance < _HOPELESS or listening.no_speech > _NO_SPEECH:
            return Written([], language, 0.0)
        if code == "zh":
            before = network.encode(_TRADITIONAL if chinese.wants_traditional(language) else _SIMPLIFIED)
            prompt = [network.mark("startofprev"), *before, *prompt]
        draft = best_draft(network, listening, prompt)
        characters = list(self._characters(draft)) if draft.tokens else []
        text = "".join(each.word for each in characters)
        if code == "zh":
            text = chinese.as_written(text, language)
        return Written(_words(text, characters), language, chance)

    def _characters(self, draft: Draft) -> Iterator[FrameWord]:
        """Each with its share of the frames that its token attends to, and of the token's probability."""
        attention, first = np.array(draft.attention), 0
        edges, pieces = token_edges(attention), []
        for stop in range(1, len(draft.tokens) + 1):
            piece = self._network.tokenizer.decode(draft.tokens[first:stop])
            if not piece.endswith("\ufffd") or stop - first > 4:  # a token may hold a part of a character
                pieces.append((piece.replace("\ufffd", ""), first, stop))
                first = stop
        starts = edges[[*(first for _, first, _ in pieces), first]]
        is_tight = starts[_CROWD:] - starts[:-_CROWD] < _CROWD * _FASTEST
        for index, (piece, first, stop) in enumerate(pieces):
            if not is_tight[max(index + 1 - _CROWD, 0) : index + 1].any():
                start, end = starts[index : index + 2].tolist()
                sums = attention[first, start : end + 1].cumsum()
                early, late = (start + sums.searchsorted(sums.max(initial=0) * _QUARTILES)).tolist()
                frames = np.linspace(early, max(min(end, late + _SYLLABLE), early), len(piece) + 1).astype(
                    int
                )
                chance = float(np.exp(sum(draft.scores[first:stop]) / max(len(piece.strip()), 1)))
                for character, span in zip(piece, itertools.pairwise(frames.tolist()), strict=True):
                    yield FrameWord(character, *span, chance)

    def score_texts(self, clip: np.ndarray, texts: Sequence[str]) -> np.ndarray:
        """The log-probability of each text given a clip of mono samples. The likeliest text comes first.

        Spaces, case and punctuation cannot be heard, so texts that differ in nothing else share the score of
        the first of them, and Whisper's own habits ("today", "to day") count for nothing. Where it has no
        choice to make, all get 0.
        """
        heard = list(map(_audible, texts))
        firsts, places = np.unique([heard.index(text) for text in heard], return_inverse=True)
        # Whisper writes no words in capitals, and puts a space before each word but in Chinese and Japanese.
        lowered = [text.lower() if text.isupper() else text for text in (texts[first] for first in firsts)]
        sequences = [
            self._network.encode(" " * bool(text and not is_unspaced(text[0])) + text) for text in lowered
        ]
        language = "ja" if re.search(_KANA, texts[0]) else "zh" if is_han(texts[0]) else "en"
        language = language if language in self._network.languages else "en"
        longest = len(self._network.prompt(language)) + max(map(len, sequences))
        if len(firsts) == 1 < len(texts) or longest > self._network.config["max_target_positions"]:
            return np.zeros(len(texts))

        listening = Listening(self._network, clip)
        chances = listening.languages
        # Whisper often takes an accent for another language, so the text has a say too.
        rivals = dict.fromkeys([language, max(chances, key=chances.__getitem__)])
        scores = {each: self._score(listening, each, sequences) for each in rivals}
        return scores[max(rivals, key=lambda each: scores[each][0] + np.log(chances[each]))][places]

    def _score(self, listening: Listening, language: str, sequences: list[list[int]]) -> np.ndarray:
        tree = token_tree(self._network.prompt(language), sequences, self._network.mark("endoftext"))
        scores, _ = listening.read(tree.tokens, tree.visible, range(len(tree.tokens)))
        return tree.totals(scores[tree.nodes, tree.targets])


def _audible(text: str) -> str:
    return "".join(each for each in text.lower() if each == "'" or unicodedata.category(each)[0] not in "PZ")


def _words(text: str, characters: list[FrameWord]) -> list[FrameWord]:
    """A word's frames and confidence are those of its letters. A lone mark goes with the word before."""
    words: list[FrameWord] = []
    for start, end in word_spans(text):
        if said := [each for each in characters[start:end] if each.word.isalnum()]:
            confidence = float(np.prod([each.confidence for each in said]))
            words.append(FrameWord(text[start:end], said[0].start, said[-1].end, confidence))
        elif words:
            last = words.pop()
            words.append(FrameWord(f"{last.word} {text[start:end]}", last.start, last.end, last.confidence))
    return words
