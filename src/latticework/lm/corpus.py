"""From text as people write it to sentences of word ids.

A kernel cuts the text at white space and numbers the tokens. Case, punctuation and the ends of sentences
are then worked out once for each distinct token, so the slow part does not grow with the text.
"""

import functools
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Literal, NamedTuple, Protocol, get_args

import numpy as np

from latticework._kernels.containers import KeyTable
from latticework._kernels.jit import kernel
from latticework._kernels.scanning import NEWLINE, SPACE, Spellings, as_bytes, read_word
from latticework._runtime.files import StrPath, blame, read_blocks, read_text
from latticework._runtime.memory import require_memory
from latticework._runtime.threads import read_ahead
from latticework.errors import FileError, LatticeworkError
from latticework.io.lexicon import Lexicon
from latticework.lm.levels import BOS, EOS, MAX_NGRAMS, UNK
from latticework.text import case_language, is_abbreviation, is_unspaced, lower_case, plain_words, upper_case
from latticework.text.printed import HYPHENS, IsWord, words_alone

Paths = StrPath | Iterable[StrPath]
Sentences = Iterable[str | Iterable[str]]
Units = Literal["words", "characters", "verbatim"]
MARKS = (UNK, BOS, EOS)
UNK_ID, BOS_ID, EOS_ID = range(3)
WORD_END = "|"  # follows the letters of each word in a model of characters

_LINE_BREAK = -1  # among token numbers, so it indexes the last entry of a table by token
_STOP = re.compile(r"(?<![.!?…])[.!?…]++[\"'”’»)\]*_]*+$|[。！？]+")
_TIME_STAMP = re.compile(
    r":\d\d(?:[.,]\d|\])|:\d\d *-+>|^WEBVTT|^\[Script Info"
)  # spares other texts an import
_LONGEST_HEADER = 1 << 14  # characters
_BYTES_A_TOKEN, _BYTES_A_SPELLING = 12, 400  # the least that any use of a text takes, beyond its numbers
_NARROWEST_WRAP = 30  # columns
_SENTENCES_A_BLOCK = 10_000
_FIRST_TOKENS = 1 << 12


class Orthography(Protocol):
    """What says which marks and capitals are letters, such as an HMM model's `Pronouncer`."""

    @property
    def lexicon(self) -> Lexicon: ...
    def is_word(self, chunk: str) -> bool: ...
    def words(self, text: str) -> list[str]: ...


class Texts(NamedTuple):
    """Text that is yet to be read."""

    name: str  # for messages
    parts: list[Iterable[str]]  # each in blocks of whole lines


class Corpus(NamedTuple):
    """Sentences end to end, each as `<s>`, at least one word, and `</s>`."""

    words: list[str]  # by id, beginning with MARKS
    stream: np.ndarray  # int32 ids


class _Readings(NamedTuple):
    """By token number: what each token stands for."""

    ids: np.ndarray  # of all the readings, end to end
    first: np.ndarray  # where its ids begin
    length: np.ndarray  # how many there are
    stops: np.ndarray  # how many of them are </s>
    width: np.ndarray  # its characters, and a space


def file_texts(paths: Paths, encoding: str) -> Texts:
    """The text of one file or of several. A file that is missing is reported before any is read."""
    names = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    for name in names:
        with blame(name):
            Path(name).stat()
    return Texts(", ".join(map(str, names)), [read_ahead(_file_blocks(name, encoding)) for name in names])


def _file_blocks(path: StrPath, encoding: str) -> Iterator[str]:
    """A file's text, or the words of its cues if it holds subtitles."""
    blocks = read_blocks(path, encoding)
    head = list(islice(blocks, 1))
    if not (
        head and _TIME_STAMP.search(head[0], 0, _LONGEST_HEADER) and _cue_text(path, head[0]) is not None
    ):
        yield from chain(head, blocks)
        return
    text = words_alone(_cue_text(path, read_text(path, encoding) if next(blocks, "") else head[0]) or "")
    # Where there are stops, they end the sentences, and the ends of cues do not.
    lines = text.split("\n")
    is_punctuated = 10 * sum(bool(_STOP.search(line.rstrip())) for line in lines) > sum(map(bool, lines))
    yield (" ".join(lines) if is_punctuated else text) + "\n"


def _cue_text(path: StrPath, document: str) -> str | None:
    from latticework.io.formats.subtitles import parse_subtitles

    try:
        subtitles = parse_subtitles(document)
    except LatticeworkError as error:
        raise FileError(path, str(error)) from error
    return None if subtitles is None else subtitles.text


def string_texts(sentences: Sentences) -> Texts:
    """Strings or lists of words as one text. A blank line after each keeps it apart from the next."""
    items = [sentences] if isinstance(sentences, str) else sentences
    remaining = (item if isinstance(item, str) else " ".join(item) for item in items)
    batches = iter(lambda: list(islice(remaining, _SENTENCES_A_BLOCK)), [])
    return Texts("the text", [("\n\n".join(batch) + "\n\n" for batch in batches)])


def split_sentences(
    texts: Texts, units: Units, known: Collection[str] = (), pronouncer: Orthography | None = None
) -> Corpus:
    """Split texts into sentences and words.

    The words are put in the text's commoner case. Given the `known` words of a model, they take the case
    that they have there, and a token that is one of them is left whole. Given an HMM model's
    `pronouncer`, its lexicon decides which marks and capitals are letters.
    """
    if units not in get_args(Units):
        raise LatticeworkError(f"units must be one of {', '.join(get_args(Units))}, not {units!r}")
    numbering = Spellings(_FIRST_TOKENS)
    is_word = pronouncer.is_word if pronouncer else lambda token: _known_case(known, token) in known
    parts = texts.parts if units == "verbatim" else [_spoken(blocks, is_word) for blocks in texts.parts]
    tokenized = [_tokenize(numbering, blocks, units, texts.name) for blocks in parts]
    counts = np.zeros(len(numbering) + 1, np.int64)
    for tokens in tokenized:
        np.add.at(counts, tokens, 1)
    numbers = np.flatnonzero(counts[:_LINE_BREAK]).tolist()
    require_memory(_BYTES_A_SPELLING * len(numbers), f"reading {texts.name}")
    spellings = dict(zip(numbers, numbering.spell(numbers), strict=True))
    fold = functools.partial(_known_case, known) if known else _commoner_case(spellings, counts)
    words, readings = _read_tokens(
        spellings,
        len(counts),
        lambda token: _as_listed(token, pronouncer, fold) or split_token(token, units, fold, known),
    )

    # Each end of a sentence is followed by the start of the next.
    room = 1 + counts @ (readings.length + readings.stops)
    if room > MAX_NGRAMS:
        raise LatticeworkError(f"there are over {MAX_NGRAMS:,} words and sentence marks in {texts.name}")
    require_memory(_BYTES_A_TOKEN * room, f"reading {texts.name}")
    stream, size = np.empty(room, np.int32), 1
    stream[0] = BOS_ID
    for tokens in tokenized:
        size = _expand(_unwrap(tokens, readings), readings, stream, size)
    if size == 1:
        raise LatticeworkError(f"there are no words in {texts.name}")
    return Corpus(words, stream[: size - 1])


def split_token(
    token: str, units: Units, fold: Callable[[str], str], known: Collection[str] = ()
) -> list[str]:
    """What a run of text without spaces stands for: any number of words, and `</s>` where a sentence ends."""
    if token[0] == "<" and token.lower() in MARKS:
        return [UNK] if token.lower() == UNK else [EOS]
    if units == "verbatim":
        return [token]
    if units == "words" and ((token.isascii() and token.isalpha()) or fold(token) in known):
        return [fold(token)]
    reading: list[str] = []
    for part in [token] if is_abbreviation(token) else _STOP.split(token):
        for word in plain_words(part):
            if any(map(str.isalnum, word)) and word.lower() not in MARKS:
                is_whole = units == "words" or is_unspaced(word)
                reading += [fold(word)] if is_whole else [*"".join(map(fold, fold(word))), WORD_END]
        reading.append(EOS)
    return reading[:-1]


def _as_listed(token: str, pronouncer: Orthography | None, fold: Callable[[str], str]) -> list[str]:
    """The token as one word of a lexicon, if it is one. It changes case only where it stays the same word."""
    if pronouncer is None or token.lower() in MARKS or len(words := pronouncer.words(token)) != 1:
        return []
    [word], lexicon = words, pronouncer.lexicon
    if not (ways := lexicon.lookup(word)) or (word.endswith(".") and lexicon.lookup(word[:-1])):  # "I."
        return []
    ends = not is_abbreviation(token) and _STOP.search(token.partition(word)[2])
    return [fold(word) if lexicon.lookup(fold(word)) == ways else word] + [EOS] * bool(ends)


def _commoner_case(spellings: dict[int, str], counts: np.ndarray) -> Callable[[str], str]:
    leaning = [1 if token.isupper() else -(token != token.upper()) for token in spellings.values()]
    votes = counts[list(spellings)] * [token not in MARKS for token in spellings.values()]
    is_upper, sample = votes @ leaning > 0, "".join(spellings.values())
    if "İ" not in sample and "ı" not in sample:
        return str.upper if is_upper else str.lower
    return functools.partial(upper_case if is_upper else lower_case, language=case_language(sample))


def _known_case(known: Collection[str], word: str) -> str:
    if word in known:
        return word
    forms = (in_case(word, language) for language in ("", "tr") for in_case in (lower_case, upper_case))
    return next((form for form in forms if form in known), word)


def _spoken(blocks: Iterable[str], is_known: IsWord) -> Iterator[str]:
    """The blocks without labels and tags. A line that may end inside a word waits for the next block."""

    def is_word(token: str) -> bool:
        return token.lower() in MARKS or is_known(token)

    rest = ""
    for block in blocks:
        block = rest + block
        cut = block.rfind("\n", 0, -1) + 1 if block[-80:].rstrip().endswith(tuple(HYPHENS)) else 0
        block, rest = (block[:cut], block[cut:]) if cut else (block, "")
        yield words_alone(block, is_word)
    if rest:
        yield words_alone(rest, is_word)


def _tokenize(numbering: Spellings, blocks: Iterable[str], units: Units, name: str) -> np.ndarray:
    parts, count = [np.empty(0, np.int32)], 0
    for block in blocks:
        text = as_bytes(block)
        if units != "verbatim" and not block.isascii():
            # Unspaced Chinese would make each line a distinct token. These bytes begin U+4000 to U+9FFF.
            text = np.insert(text, np.flatnonzero((text >= 0xE4) & (text <= 0xE9)), SPACE)
            text.flags.writeable = False  # or the kernel would be compiled again
        tokens = np.empty(len(text), np.int32)
        parts.append(tokens[: numbering.call(_number_tokens, text, tokens)].copy())
        count += len(parts[-1])
        if len(parts) % 8 == 0:
            require_memory(_BYTES_A_TOKEN * count, f"reading {name}")
    return np.concatenate(parts)


def _read_tokens(
    spellings: dict[int, str], size: int, split: Callable[[str], list[str]]
) -> tuple[list[str], _Readings]:
    """Split each distinct token, and give ids to the words that come of it."""
    readings = [*map(split, spellings.values()), [EOS]]
    words = {mark: index for index, mark in enumerate(MARKS)}
    ids = np.array([words.setdefault(word, len(words)) for reading in readings for word in reading], np.int32)
    numbers, (length, stops, width) = np.array([*spellings, _LINE_BREAK]), np.zeros((3, size), np.int32)
    length[numbers] = [len(reading) for reading in readings]
    stops[numbers] = [reading.count(EOS) for reading in readings]
    width[numbers[:-1]] = [len(token) + 1 for token in spellings.values()]
    return list(words), _Readings(ids, np.cumsum(length) - length, length, stops, width)


def _unwrap(tokens: np.ndarray, readings: _Readings) -> np.ndarray:
    """Drop the line breaks that only wrap prose: those after a line that is nearly full.

    Wrapped prose shows itself by stops within its lines and before its blank lines. Other text has a
    sentence a line, and is left alone.
    """
    ends_sentence = (readings.stops > 0) & (readings.length > readings.stops)
    if not ends_sentence.any():
        return tokens
    is_break = np.append(tokens == _LINE_BREAK, [True, True])
    stops = np.flatnonzero(ends_sentence[tokens])
    prose_stops = np.count_nonzero(~is_break[stops + 1] | is_break[stops + 2])
    breaks = np.flatnonzero(is_break[:-2])
    lines = np.diff(np.cumsum(readings.width[tokens])[breaks], prepend=0)
    if prose_stops <= np.count_nonzero(lines) / 10:
        return tokens
    width = max(np.quantile(lines[lines > 0], 0.75), _NARROWEST_WRAP)
    return np.delete(tokens, breaks[:-1][(lines[:-1] >= 0.7 * width) & (lines[1:] > 0)])


@kernel(_nrt=False)
def _number_tokens(spellings: KeyTable, text: np.ndarray, tokens: np.ndarray) -> int:
    """Fill `tokens` from `text`, whose last byte is a newline, and return how many there are."""
    at = count = 0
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
def _expand(tokens: np.ndarray, readings: _Readings, stream: np.ndarray, size: int) -> int:
    """Append each token's ids to `stream[:size]`, leaving out empty sentences. Return the new size."""
    for token in tokens:
        for index in range(readings.first[token], readings.first[token] + readings.length[token]):
            if readings.ids[index] != EOS_ID:
                stream[size] = readings.ids[index]
                size += 1
            elif stream[size - 1] != BOS_ID:
                stream[size], stream[size + 1] = EOS_ID, BOS_ID
                size += 2
    return size
