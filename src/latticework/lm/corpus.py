"""From text as people write it to sentences of word ids.

A kernel cuts the text at white space and numbers the tokens. Case, punctuation and the ends of sentences
are then worked out once for each distinct token, so the slow part does not grow with the text.
"""

import re
from collections.abc import Callable, Collection, Iterable
from typing import Literal, NamedTuple, get_args

import numpy as np

from latticework._jit import kernel
from latticework.errors import LatticeworkError
from latticework.lm.blocks import Texts
from latticework.lm.levels import BOS, EOS, UNK
from latticework.lm.numbering import NEWLINE, SPACE, Numbering, Table, read_word
from latticework.text import is_han, plain_words

Units = Literal["words", "characters", "verbatim"]
MARKS = (UNK, BOS, EOS)
UNK_ID, BOS_ID, EOS_ID = range(3)
WORD_END = "|"  # follows the letters of each word in a model of characters

_LINE_BREAK = -1  # among token numbers; it indexes the last entry of a table by token
_STOP = re.compile(r"[.!?…]+[\"'”’»)\]*_]*$|[。！？]+")
_ABBREVIATION = re.compile(
    r"\W*(?:mrs?|ms|dr|prof|st|mt|jr|sr|rev|gen|col|capt|lt|sgt|vs|etc|cf|fig|inc|ltd|(?:[a-z]\.)+[a-z]"
    r"|(?-i:[A-HJ-Z]))\.",
    re.IGNORECASE,
)


class Corpus(NamedTuple):
    """Sentences end to end, each as `<s>`, at least one word, and `</s>`."""

    words: list[str]  # by id, beginning with MARKS
    stream: np.ndarray  # int32 ids


def read_corpus(texts: Texts, units: Units, known: Collection[str] = ()) -> Corpus:
    """Split texts into sentences and words.

    The words are put in one case: the commoner one in the text, or that of the `known` words of a model.
    A token that is one of those words is left whole.
    """
    if units not in get_args(Units):
        raise LatticeworkError(f"units must be one of {', '.join(get_args(Units))}, not {units!r}")
    numbering = Numbering()
    files = [_tokenize(numbering, blocks, units) for blocks in texts]
    counts = np.zeros(len(numbering) + 1, np.int64)
    for tokens in files:
        np.add.at(counts, tokens, 1)
    numbers = np.flatnonzero(counts[:-1])
    spellings = numbering.spell(numbers.tolist())
    fold = _model_case(known) if known else _commoner_case(spellings, counts[numbers])

    ids = {mark: index for index, mark in enumerate(MARKS)}
    readings = [split_token(token, units, fold, known) for token in spellings] + [[EOS]]
    pieces = np.array([ids.setdefault(word, len(ids)) for words in readings for word in words], np.int32)
    lengths, widths, is_stop = np.zeros((3, len(counts)), np.int32)
    lengths[numbers], lengths[_LINE_BREAK] = [len(words) for words in readings[:-1]], 1
    widths[numbers] = [len(token) + 1 for token in spellings]
    is_stop[numbers] = [len(words) > 1 and EOS in words for words in readings[:-1]]
    if is_stop.any():
        files = [_unwrap(tokens, widths, is_stop) for tokens in files]

    # Each end of a sentence is followed by the start of the next.
    room = counts @ (lengths + np.diff(np.r_[0, np.cumsum(pieces == EOS_ID)][np.r_[0, np.cumsum(lengths)]]))
    stream, size = np.empty(room + 1, np.int32), 1
    stream[0] = BOS_ID
    for tokens in files:
        size = _expand(tokens, np.cumsum(lengths) - lengths, lengths, pieces, stream, size)
    if size == 1:
        raise LatticeworkError("the text has no words")
    return Corpus(list(ids), stream[: size - 1])


def split_token(
    token: str, units: Units, fold: Callable[[str], str], known: Collection[str] = ()
) -> list[str]:
    """What a run of text without spaces stands for: any number of words, and `</s>` where a sentence ends."""
    if token[0] == "<" and token.lower() in MARKS:
        return [UNK] if token.lower() == UNK else [EOS]
    if units == "verbatim":
        return [token]
    token_in_case = fold(token)
    if (token.isascii() and token.isalpha()) or token_in_case in known:
        words = [token_in_case]
    else:
        words = []
        for part in [token] if _ABBREVIATION.fullmatch(token) else _STOP.split(token):
            words += [fold(word) for word in plain_words(part) if any(map(str.isalnum, word))] + [EOS]
        words.pop()
    if units == "characters":
        return [
            unit for word in words for unit in ([word] if word == EOS or is_han(word) else word + WORD_END)
        ]
    return words


def _commoner_case(tokens: list[str], counts: np.ndarray) -> Callable[[str], str]:
    leaning = np.array([1 if token.isupper() else -(token != token.upper()) for token in tokens], np.int64)
    return str.upper if leaning @ counts > 0 else str.lower


def _model_case(words: Collection[str]) -> Callable[[str], str]:
    """The change of case that gives a model's words. A model that has both cases gets the text as it is."""
    text = " ".join(word for word in words if word[0] not in "<[!")  # such as <unk>, [noise] and !SIL
    return next((fold for fold in (str.lower, str.upper) if fold(text) == text), str)


def _tokenize(numbering: Numbering, blocks: Iterable[str], units: Units) -> np.ndarray:
    parts = [np.empty(0, np.int32)]
    for block in blocks:
        text = np.frombuffer(bytearray(block, "utf-8", "replace"), np.uint8)
        if units != "verbatim" and not block.isascii():
            # Unspaced Chinese would make each line a distinct token. These bytes begin U+4000 to U+9FFF.
            text = np.insert(text, np.flatnonzero((text >= 0xE4) & (text <= 0xE9)), SPACE)
        tokens = np.empty(len(text), np.int32)
        parts.append(tokens[: _number_tokens(text, numbering.reserve(len(text) // 2), tokens)].copy())
    return np.concatenate(parts)


def _unwrap(tokens: np.ndarray, widths: np.ndarray, is_stop: np.ndarray) -> np.ndarray:
    """Drop the line breaks that only wrap prose: those after a line that is nearly full.

    Text with few stops has a sentence a line, and is left alone.
    """
    breaks = np.flatnonzero(tokens == _LINE_BREAK)
    lines = np.diff(np.cumsum(widths[tokens])[breaks], prepend=0)
    written = lines[lines > 0]
    if not len(written) or is_stop[tokens].sum() < len(written) / 10:
        return tokens
    wraps = (lines[:-1] >= 0.7 * np.quantile(written, 0.75)) & (lines[1:] > 0)
    return np.delete(tokens, breaks[:-1][wraps])


@kernel(_nrt=False)
def _number_tokens(text: np.ndarray, spellings: Table, tokens: np.ndarray) -> int:
    """Fill `tokens` from `text`, whose last byte is a newline, and return how many there are."""
    at = count = np.int64(0)
    while at < len(text):
        if text[at] > SPACE:
            tokens[count], at = read_word(spellings, text, at)
            count += 1
        if text[at] == NEWLINE:
            tokens[count] = _LINE_BREAK
            count += 1
        at += 1
    return count


@kernel(_nrt=False)
def _expand(
    tokens: np.ndarray,
    starts: np.ndarray,
    lengths: np.ndarray,
    pieces: np.ndarray,
    stream: np.ndarray,
    size: int,
) -> int:
    """Append each token's ids to `stream[:size]`, leaving out empty sentences. Return the new size."""
    for token in tokens:
        for piece in range(starts[token], starts[token] + lengths[token]):
            if pieces[piece] != EOS_ID:
                stream[size] = pieces[piece]
                size += 1
            elif stream[size - 1] != BOS_ID:
                stream[size], stream[size + 1] = EOS_ID, BOS_ID
                size += 2
    return size
