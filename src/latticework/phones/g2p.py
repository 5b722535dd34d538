"""Grapheme-to-phoneme conversion (G2P) where there is no lexicon: a word's letters, or pinyin."""

import functools
import unicodedata
from collections import Counter
from collections.abc import Container, Sequence
from types import ModuleType

from latticework.errors import needs_extra
from latticework.io.lexicon import Lexicon, Pronunciation
from latticework.text import is_han

Phones = tuple[str, ...]

_TONES = "12345"
_COMMON_SHARE = 0.1


def spell(word: str, known: Container[str]) -> Phones:
    """A plain word in the known phones; empty if they do not suffice. An unknown accent is dropped."""
    bare = "".join(c for c in unicodedata.normalize("NFD", word) if not unicodedata.combining(c))
    spellings = (_usual_phones(each, "zh" in known, in_full="iou1" in known) for each in (word, bare))
    return next((phones for phones in spellings if all(phone in known for phone in phones)), ())


def spelled_lexicon(sentences: Sequence[Sequence[str]]) -> tuple[Lexicon, list[str]]:
    """A lexicon of these sentences' plain words, and the phones that other words will need too.

    A Chinese character gets its usual reading, and those that it has in these sentences. Digits say little
    of how a number sounds, and so do the letters of a foreign name in Chinese. Such words are spelled
    only where they are common enough to learn from.
    """
    counts = Counter(word for sentence in sentences for word in sentence)
    chinese = [found for sentence in sentences if (found := list(filter(is_han, sentence)))]
    others = {word for word in counts if not is_han(word)}
    for kind in ({word for word in others if any(map(str.isnumeric, word))}, others):
        if sum(counts[word] for word in kind) <= _COMMON_SHARE * counts.total():
            counts = Counter({word: count for word, count in counts.items() if word not in kind})

    spoken = {word.lower(): [_usual_phones(word, beside_pinyin=bool(chinese))] for word in counts}
    for characters in chinese:
        for character, reading in zip(characters, _readings(characters), strict=True):
            spoken[character].append(syllable(reading))
    entries = {
        word: [Pronunciation(way) for way in ways if way] for word, ways in spoken.items() if any(ways)
    }
    lexicon = Lexicon(entries)
    return lexicon, sorted({*lexicon.phones, *(_pinyin_phones() if chinese else ())})


def _usual_phones(word: str, beside_pinyin: bool, in_full: bool = False) -> Phones:
    """Hangul syllables come apart into their letters. Beside pinyin's initials, letters are capitals."""
    if is_han(word):
        return syllable(_readings([word])[0], in_full)
    cased = word.upper() if beside_pinyin else word.lower()
    letters = "".join(unicodedata.normalize("NFD", c) if "가" <= c <= "힣" else c for c in cased)
    return tuple(c for c in letters if unicodedata.category(c)[0] in "LMN")


def _pypinyin() -> ModuleType:
    with needs_extra("zh"):
        import pypinyin.contrib.tone_convert
    return pypinyin


def _readings(characters: Sequence[str]) -> list[str]:
    """Each character's reading among the others, with a tone mark; empty if it has none."""
    pypinyin = _pypinyin()
    return pypinyin.lazy_pinyin("".join(characters), pypinyin.TONE, errors=lambda run: [""] * len(run))


@functools.cache
def syllable(reading: str, in_full: bool = False) -> Phones:
    """The initial and the toned final, as pinyin spells them: "y" and "ou3". The neutral tone is 5.

    Models of release 0.1 have their finals `in_full`: "y" and "iou3".
    """
    convert = _pypinyin().contrib.tone_convert
    full = convert.to_finals_tone3(reading, strict=True, neutral_tone_with_five=True)
    if not full:  # a hum such as "ń"
        return tuple(convert.to_normal(reading)[:1])
    initial = convert.to_initials(reading, strict=False)
    final = convert.to_normal(reading, v_to_u=True).removeprefix(initial) + full[-1]
    return tuple(filter(None, (initial, full if in_full else final)))


def _pinyin_phones() -> set[str]:
    """Every initial, and every final in every tone."""
    usual = {readings.partition(",")[0] for readings in _pypinyin().constants.PINYIN_DICT.values()}
    phones = {phone for reading in usual for phone in syllable(reading)}
    return phones | {phone[:-1] + tone for phone in phones if phone[-1] in _TONES for tone in _TONES}
