"""How a language model's words meet an acoustic model's tokens."""

import functools
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from latticework.errors import LatticeworkError
from latticework.lm.ngram import NGramLM
from latticework.text import case_language, fold_case, is_unspaced, plain_words
from latticework.vocabulary import Vocabulary

SPACE_WORDS = ("|", "<space>", "▁")
"""What models of letters put after each word."""

_LEAST_COVERAGE, _LEAST_PIECE_COVERAGE = 0.5, 0.95
_HALF_BREADTH = 5000  # words
_LONGEST_WORD = 200  # characters. Tries are built a level at a time, and nobody says a longer one.
_PIECE_MARKS = "▁", "##"
_NEMO_OFFSET = 100  # NeMo writes token i as the character i + 100
_BYTES = 0xDC00  # a byte is written as the lone surrogate that Python's "surrogateescape" makes of it


class PlainTokens:
    """A vocabulary in the form in which it meets the words of language models, grammars and hotwords.

    Attributes:
        language: by which case is folded.
        pieces: what each token writes, with its case folded, a space for each mark that `plain_words` takes
            as a break, and a stand-in for a byte.
        starts_word: that of the vocabulary, and the first bytes of Chinese characters.
        alphabet: the symbols of the pieces, less the space.
    """

    def __init__(self, vocabulary: Vocabulary, language: str) -> None:
        self.vocabulary, self.language = vocabulary, language
        folded = [fold_case(piece, language) for piece in vocabulary.pieces]
        marks = {ord(mark): " " for mark in set("".join(folded)) if mark != "'" and not plain_words(mark)}
        self.pieces = with_bytes([piece.translate(marks) for piece in folded], vocabulary)
        for token in np.flatnonzero(vocabulary.is_mark & vocabulary.starts_word).tolist():
            self.pieces[token] = " "  # an apostrophe is a letter only inside a word
        self.starts_word = vocabulary.starts_word.copy()
        self.starts_word[[token for token, byte in vocabulary.bytes.items() if 0xE4 <= byte <= 0xE9]] = True
        self.alphabet = frozenset("".join(self.pieces)) - {" "}

    def fold(self, text: str) -> str:
        return fold_case(text, self.language)

    def spell(self, word: str) -> str:
        """A folded word in the alphabet, with bytes for the letters that it lacks. Empty if it cannot be."""
        if self.alphabet.issuperset(word):
            return word
        if not self.vocabulary.bytes:
            return ""
        spelled = "".join(
            letter
            if letter in self.alphabet or not plain_words(letter)
            else letter.encode(errors="replace").decode("ascii", "surrogateescape")
            for letter in word
        )
        return spelled if self.alphabet.issuperset(spelled) else ""


_plain_tokens = functools.lru_cache(16)(PlainTokens)


def plain_tokens(vocabulary: Vocabulary, words: Iterable[str] = ()) -> PlainTokens:
    """The tokens as they meet these words."""
    return _plain_tokens(vocabulary, vocabulary.case_language("".join(words)))


def with_bytes(pieces: Sequence[str], vocabulary: Vocabulary) -> list[str]:
    """A text for each token, with a stand-in for each that is a byte."""
    texts = list(pieces)
    for token, byte in vocabulary.bytes.items():
        texts[token] = chr(_BYTES + byte)
    return texts


def from_bytes(text: str) -> str:
    """Turn the stand-ins of `with_bytes` into the characters that they spell."""
    return text.encode(errors="surrogateescape").decode(errors="ignore")


def breadth(lm: NGramLM) -> float:
    """From 0 for a model of a few sentences to 1 for one that knows nearly every word that is said."""
    return len(lm.words) / (len(lm.words) + _HALF_BREADTH)


def is_of_pieces(lm: NGramLM) -> bool:
    """Whether the model's words are word pieces: as they are spelled, or in NeMo's code."""
    marked = sum(word.startswith(_PIECE_MARKS) and word not in _PIECE_MARKS for word in lm.words)
    return marked > len(lm.words) / 10 or _is_in_nemos_code(lm)


def _is_in_nemos_code(lm: NGramLM) -> bool:
    """Some of the commonest tokens then come out as control characters, which no text has."""
    return _has_single_characters(lm) and any(chr(code) in lm.ids for code in range(0x7F, 0xA0))


def _has_single_characters(lm: NGramLM) -> bool:
    return all(len(word) == 1 or word[0] == "<" for word in lm.words)


@functools.lru_cache(2)  # rescoring asks for each lattice
def require_words(lm: NGramLM, user: str) -> None:
    """Refuse a model of letters or of word pieces."""
    of_letters = _has_single_characters(lm) and any(word in lm.ids for word in SPACE_WORDS)
    if of_letters or is_of_pieces(lm):
        units = "letters" if of_letters else "word pieces"
        raise LatticeworkError(
            f"{user} needs a model of words, and this one is of {units}; the beam search takes it"
        )


def piece_ids(lm: NGramLM, vocabulary: Vocabulary) -> np.ndarray:
    """For a model of word pieces: each token's id in it, which may be that of `<unk>`."""
    if _is_in_nemos_code(lm):
        names = [chr(_NEMO_OFFSET + token - (token > vocabulary.blank)) for token in range(len(vocabulary))]
    else:
        names = list(vocabulary.tokens)
    ids = lm_ids(lm, names)
    ids[vocabulary.blank] = lm.unk
    frequencies = np.exp(lm.unigrams.astype(np.float64))
    frequencies[[lm.bos, lm.eos, lm.unk]] = 0
    coverage = frequencies[np.unique(ids)].sum() / max(frequencies.sum(), 1e-300)
    if coverage < _LEAST_PIECE_COVERAGE:
        raise LatticeworkError(
            f"the language model is of another tokenizer's word pieces: its coverage is {coverage:.0%}"
        )
    return ids


def lm_ids(lm: NGramLM, words: Sequence[str]) -> np.ndarray:
    """int32: the id of each word as it is written, or else in any case, or else that of `<unk>`."""
    ids = [lm.ids[word] if word in lm.ids else _caseless_ids(lm)(word) for word in words]
    return np.array(ids, np.int32)


@functools.lru_cache(2)
def _caseless_ids(lm: NGramLM) -> Callable[[str], int]:
    """Of words that differ only in case, the commonest stands."""
    fold = functools.partial(fold_case, language=case_language("".join(lm.words)))
    ids = {fold(lm.words[index]): index for index in np.argsort(lm.unigrams, kind="stable").tolist()}
    return lambda word: ids.get(fold(word), lm.unk)


def spellable_words(lm: NGramLM, tokens: PlainTokens) -> dict[str, int]:
    """Spelling -> id, with the rarest first. Of words that differ only in case, the commonest stands."""
    marks = [lm.bos, lm.eos, lm.unk, *(lm.ids[word] for word in SPACE_WORDS if word in lm.ids)]
    order = np.argsort(lm.unigrams, kind="stable")
    order = order[~np.isin(order, marks)]
    folded = tokens.fold("\n".join([lm.words[index] for index in order.tolist()]))
    words = list(map(tokens.spell, folded.split("\n")[: len(order)]))
    spellable = np.array([0 < len(word) <= _LONGEST_WORD for word in words], bool)

    frequencies = np.exp(lm.unigrams[order].astype(np.float64) - lm.unigrams[order].max(initial=-np.inf))
    coverage = frequencies[spellable].sum() / max(frequencies.sum(), 1)
    if coverage < _LEAST_COVERAGE:
        example = f", and not {lm.words[order[~spellable][-1]]!r}" if len(order) else ""
        raise LatticeworkError(
            f"the language model does not fit the acoustic model: its coverage is {coverage:.0%} "
            f"(the tokens spell {spellable.sum():,} of its {len(order):,} words{example})"
        )
    if tokens.vocabulary.ends_word.mean() > 0.8 and not is_unspaced(folded):
        raise LatticeworkError(
            "the language model does not fit the acoustic model: its coverage of Chinese characters is 0%"
        )
    return {word: index for word, index, ok in zip(words, order.tolist(), spellable, strict=True) if ok}


def some_of(names: Sequence[str]) -> str:
    """A list for a message."""
    return ", ".join(map(repr, names[:10])) + (f" and {len(names) - 10:,} more" if len(names) > 10 else "")
