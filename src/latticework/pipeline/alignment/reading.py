"""A text as a row of words, each with its speaker and the ways in which it can be said."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from latticework.pipeline.alignment.pages import page_lines, without_footnote_mark
from latticework.text import breaks, is_han
from latticework.text.printed import IsWord, Kind, Token, read_printed
from latticework.text.spoken import spoken_forms

_COMMONEST = {
    "en": "the and of to is that it you with this for was have not we they she he",
    "de": "der die und das ist nicht ein ich zu den mit sie von auf wir eine",
    "fr": "le les et est pas une des du je vous dans il pour qui nous au",
    "es": "el los y las del por una con es para pero su lo al",
    "it": "il di che è non per della sono gli anche nel ho",
    "pt": "não uma os com do da em é você ao dos são",
    "nl": "het een van niet dat ik zijn op voor je te ook",
}
_SAMPLE = 20_000  # characters
_TOO_FEW_TO_TELL = 30  # words
_KANA = re.compile("[ぁ-ヿ]")
_FILLER = re.compile(r"(?i)\W*(?:(?:u+[hm]+|[aoeä]h+m?|erm?|euh|h?m[hm]+|hm|huh|yeah|yep|okay)\W*){1,2}")
_READ_IN_COMPANY = re.compile(r"[\d$€£¥₹%]|^\W*[IVXLCDM]+\b")


@dataclass(frozen=True)
class Reading:
    """The W words of a text, with those of its labels and tags.

    Attributes:
        forms: the ways to say each word, if it is not simply said as it is spelled.
        breaks: [W], the `Break` after each word.
        is_aside: bool [W], whether it is in a label or a tag, which takes no sound unless it was read aloud.
        is_filler: bool [W], whether it is a sound of hesitation or assent, as is made beneath another voice.
        language: a BCP 47 tag. If it is not known, the `forms` are English, and may well not fit.
    """

    tokens: list[Token]
    forms: list[tuple[str, ...]]
    breaks: np.ndarray
    is_aside: np.ndarray
    is_filler: np.ndarray
    language: str | None


def read(
    text: str,
    language: str | None,
    voices: Sequence[tuple[int, str | None]],
    is_word: IsWord | None,
    has_pages: bool,
) -> Reading:
    """`voices` are the speakers that a file's markup names, each with the offset at which they begin."""
    tokens = read_printed(text, is_word)
    for span in page_lines(text) if has_pages else ():
        first, stop = (bisect_left(tokens, at, key=lambda token: token.start) for at in span)
        tokens[first:stop] = [token._replace(kind=Kind.TAG) for token in tokens[first:stop]]
    if any(name for _, name in voices):
        names = [None, *(name for _, name in voices)]
        turns = np.searchsorted([at for at, _ in voices], [token.start for token in tokens], "right")
        tokens = [
            token._replace(speaker=names[turn] or token.speaker)
            for token, turn in zip(tokens, turns, strict=True)
        ]
    language = language or guess_language(text)
    is_aside = np.array([token.kind is not Kind.WORD for token in tokens])
    is_filler = np.array([_FILLER.fullmatch(token.text) is not None for token in tokens])
    partings = np.array(breaks(text, [token[:2] for token in tokens]))
    forms = forms_in_context([token.text for token in tokens], language or "en")
    return Reading(tokens, forms, partings, is_aside, is_filler, language)


def without_translations(reading: Reading, text: str, is_foreign: Callable[[str], bool]) -> Reading:
    """Set aside the lines of subtitles that are in a second script, unless nearly all are."""
    lines = np.searchsorted(
        [end.start() for end in re.finditer("\n", text)], [t.start for t in reading.tokens]
    )
    sides = [any(map(str.isalpha, token.text)) * (2 * is_foreign(token.text) - 1) for token in reading.tokens]
    is_translated = np.bincount(lines, sides)[lines] > 0
    return (
        reading if is_translated.mean() > 0.9 else replace(reading, is_aside=reading.is_aside | is_translated)
    )


def forms_in_context(words: Sequence[str], language: str) -> list[tuple[str, ...]]:
    """`spoken_forms` of each word. The neighbours are looked at only around numbers, which saves time."""
    written, words = words, [*map(without_footnote_mark, words)]
    alone = {word: spoken_forms(word, language) for word in set(words)}
    numbers = {word for word in alone if alone[word] or _READ_IN_COMPANY.search(word)}
    forms, padded = [alone[word] for word in words], ["", *words, ""]
    near = {index + step for index, word in enumerate(words) if word in numbers for step in (-1, 0, 1)}
    for index in near - {-1, len(words)}:
        forms[index] = spoken_forms(words[index], language, padded[index], padded[index + 2])
    return [
        said or (() if word == printed else (word,))
        for said, word, printed in zip(forms, words, written, strict=True)
    ]


def guess_language(text: str) -> str | None:
    sample = text[:_SAMPLE]
    words = Counter(re.findall(r"[^\W\d]+", sample.lower()))
    if 2 * sum(count for word, count in words.items() if is_han(word)) > words.total():
        return "ja" if _KANA.search(sample) else "zh"
    hits = {tag: sum(words[word] for word in commonest.split()) for tag, commonest in _COMMONEST.items()}
    best = max(hits, key=hits.__getitem__)
    is_short_english = words.total() < _TOO_FEW_TO_TELL and all(map(str.isascii, words))
    return best if 12 * hits[best] > words.total() else "en" if is_short_english else None
