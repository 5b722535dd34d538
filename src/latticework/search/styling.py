"""The case and punctuation of results. Searches compare plain words; here they get their writing."""

import bisect
import functools
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import accumulate, groupby, zip_longest
from operator import attrgetter
from typing import NamedTuple

from latticework.text import fold_case, join_words, plain_words, word_spans
from latticework.transcript import FrameWord

_CLITICS = re.compile(r"(?is)(\W*(?:(?:[cdjlmnst]|qu)['’])?)(.*?)((?:['’]s)?\W*)")


def is_mixed_case(text: str) -> bool:
    return text != text.lower() and any(map(str.islower, text))


@functools.lru_cache(1 << 16)
def _plain(word: str) -> tuple[str, ...]:
    return tuple(plain_words(fold_case(word)))


def _parts(word: str) -> tuple[str, str, str]:
    """The punctuation before a word, the word, and the punctuation after it."""
    said = [index for index, character in enumerate(word) if plain_words(character)] or [0, len(word) - 1]
    return word[: said[0]], word[said[0] : said[-1] + 1], word[said[-1] + 1 :]


def _merged(words: Sequence[FrameWord], text: str) -> FrameWord:
    return FrameWord(text, words[0].start, words[-1].end, math.prod(word.confidence for word in words))


class UserSpellings:
    """Writes the phrases that are in mixed case, such as "iPhone" or "Wi-Fi 6", as their user did.

    Attributes:
        longest: the most plain words in one of them.
    """

    def __init__(self, phrases: Iterable[str]) -> None:
        written = {_plain(phrase): phrase for phrase in phrases if is_mixed_case(phrase) and _plain(phrase)}
        self._words = {key: _spoken_words(phrase) for key, phrase in written.items()}
        self._beginnings = {key[:size] for key in written for size in range(1, len(key) + 1)}
        self.longest = max(map(len, written), default=0)

    def apply(self, words: list[FrameWord]) -> list[FrameWord]:
        """Respell the longest phrase that begins at each word. The model's punctuation around it stays."""
        if not self._words:
            return words
        result, first = [], 0
        while first < len(words):
            key: tuple[str, ...] = ()
            end, spellings = first + 1, []
            for index in range(first, min(first + self.longest, len(words))):
                key += _plain(words[index].word)
                if key not in self._beginnings:
                    break
                if key in self._words:
                    end, spellings = index + 1, self._words[key]
            result += _respelled(words[first:end], spellings) if spellings else [self._host(words[first])]
            first = end
        return result

    def _host(self, word: FrameWord) -> FrameWord:
        """Respell a word that is joined to another by an apostrophe, as in "iPhone's" and "l'iPhone"."""
        before, host, after = _CLITICS.fullmatch(word.word).groups()  # type: ignore[union-attr]
        spellings = self._words.get(_plain(host))
        return replace(word, word=before + join_words(spellings) + after) if spellings else word


def _spoken_words(phrase: str) -> list[str]:
    """A phrase's words, cut as a decoder cuts them."""
    words = [_parts(phrase[start:end])[1] for start, end in word_spans(phrase)]
    return list(filter(_plain, words))


def _respelled(words: list[FrameWord], spellings: list[str]) -> list[FrameWord]:
    """Both lists hold the same plain words. Each shortest run that they cut alike becomes one word."""
    sizes = list(accumulate(len(_plain(word.word)) for word in words))
    result, first, done = [], 0, 0
    for index, size in enumerate(accumulate(map(len, map(_plain, spellings))), 1):
        if size in sizes:
            run, text = words[first : sizes.index(size) + 1], join_words(spellings[done:index])
            before, heard, _ = _parts(run[0].word)
            if not first and text.islower() and heard.istitle():  # it may begin a sentence: "the Hague"
                text = heard[0] + text[1:]
            result.append(_merged(run, before + text + _parts(run[-1].word)[2]))
            first, done = first + len(run), index
    return result


class ModelStyle(NamedTuple):
    """Gives a graph's plain words the case and punctuation of what the model itself writes at those frames.

    Attributes:
        heard: the words of the model's best path.
        keeps_mixed_case: a word of the graph such as "iPhone" stays as it is.
    """

    heard: Sequence[FrameWord]
    keeps_mixed_case: bool

    def apply(self, words: Sequence[FrameWord]) -> list[FrameWord]:
        groups = [(first, list(group)) for first, group in groupby(words, self._first_overlap)]
        result: list[FrameWord] = []
        for (first, group), following in zip_longest(groups, groups[1:]):
            if first is None:
                result += group
                continue
            end = bisect.bisect_left(self.heard, group[-1].end, first, key=attrgetter("start"))
            if following and following[0] is not None:  # a mark is written once
                end = min(end, following[0])
            result += self._styled(group, self.heard[first:end])
        return result

    def _first_overlap(self, word: FrameWord) -> int | None:
        index = bisect.bisect_right(self.heard, word.start, key=attrgetter("end"))
        return index if index < len(self.heard) and self.heard[index].start < word.end else None

    def _styled(self, words: list[FrameWord], heard: Sequence[FrameWord]) -> list[FrameWord]:
        """The graph's words over the same frames as these of the model."""
        texts, plain = [word.word for word in words], _plain(" ".join(word.word for word in heard))
        if plain == _plain(" ".join(texts)) and not (
            self.keeps_mixed_case and any(map(is_mixed_case, texts))
        ):
            # The graph may have several words for one ("3.5", "well-known"), or one for a Japanese clause.
            return [_merged(words, heard[0].word)] if len(heard) == 1 else list(heard)
        before, first, _ = _parts(heard[0].word)
        if first[:1].isupper() and texts[0].islower() and plain[:1] != ("i",):  # "I" always has its capital
            texts[0] = texts[0][0].title() + texts[0][1:]
        texts[0] = before + texts[0]
        texts[-1] += _parts(heard[-1].word)[2]
        return [replace(word, word=text) for word, text in zip(words, texts, strict=True)]
