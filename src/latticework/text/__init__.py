"""What a word is, and where a sentence ends, in spaced, unspaced and mixed text."""

import functools
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from itertools import pairwise

# Compiling all of these patterns would take 20 ms of every start, and most texts need few of them.
compiled = functools.cache(re.compile)

_HAN = "\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
_KANA = "\u3005\u3041-\u3096\u309d-\u309f\u30a1-\u30fa\u30fc-\u30ff\u31f0-\u31ff\uff66-\uff9d"
# These make no syllable of their own.
_KANA_TAILS = "ぁぃぅぇぉゃゅょゎっッァィゥェォャュョヮー\u3099\u309a\uff67-\uff70\uff9e\uff9f"
_SYLLABLES = _HAN + _KANA
_WIDE_MARKS = "\u3001-\u303f\u30fb\uff01-\uff65"
_HAN_CHARACTER = f"[{_HAN}]"
_SYLLABLE = f"[{_SYLLABLES}]"
_UNSPACED = f"[{_SYLLABLES}{_WIDE_MARKS}]"
_TIGHT = f"[{_KANA}{_WIDE_MARKS}].|.[{_KANA}{_WIDE_MARKS}]|[{_HAN}][0-9]|[0-9%][{_HAN}]"
_CHUNK = re.compile(r"\S+")
# Among Chinese characters, letters and digits form one word across the likes of "3.5", "Wi-Fi" and "it's".
_LETTERS = f"[^\\W{_SYLLABLES}]+"
_CORE = f"[{_SYLLABLES}][{_KANA_TAILS}]*|{_LETTERS}(?:[-+.,:/&@'’．\u0300-\u036f]+{_LETTERS})*"
# A straight quote opens if a colon comes before it.
_OPENER = "[“‘(\\[{（［｛〈《「『【〔〖$¥￥€£]|(?<=[:：])[\"']"
_CLOSERS = "\"'”’“‘»«›‹)]}）］｝〉》」』】〕〗*_"
_STOPS = tuple(".!?…。！？｡؟۔।॥։።။។")
_PAUSE_MARKS = tuple(",;:—–-，、；：،؛")
_TRAILING_MARKS = re.compile("[.!?…。！？,;:，；：”»)）]+")
_APOSTROPHES = str.maketrans("’‘ʼ`´", "'''''")
_PLAIN_WORD = f"[{_SYLLABLES}]|[^\\s{_SYLLABLES}']+(?:'[^\\s{_SYLLABLES}']+)*"

_TURKIC = ("tr", "az", "crh", "gag")

# Abbreviations that lead into the next word, those that can end a sentence, and those that are also words.
_LEADING = (
    "mrs?|ms|mx|messrs|prof|mt|capt|lt|sgt|cpl|cmdr|adm|maj|gov|pres|supt|insp|vs|cf|viz|approx|e\\.g|i\\.e"
    "|mme|mlle|mgr|sra|srta|dra|dott|hr|hrn|bzw|vgl|ggf|evtl|inkl|z\\.b|d\\.h"
    "|dhr|mevr|dña|msgr|asst|atty|проф|акад|тов|ул|св"
)
_TRAILING = (
    "dr|st|jr|sr|esq|ph\\.d|etc|inc|ltd|corp|bros|dept|univ|assn|ave|blvd|rd|hwy|lbs?|oz|ft|hrs|pp?|vol|nr|núm"
    "|feb|apr|aug|sept?|oct|nov|dec|usw|str|mio|mrd|uds?|avda|pág|calif|fla|г|д|т|стр|рис|др"
)
_TITLES = "Sen|Rep|Gen|Col|Rev|Hon|Fr|Co|Ste|Sta|Sto|Brig|Amb|Lic|Arq|Av|Sig|Dipl|(?:Dipl.-|Dr.-)?Ing"
_CONSONANTS = (
    "(?![HM][hm]|Sh|Ps|Pf|Ts|[BG]rr|Zz)[B-DF-HJ-NP-TV-XZ][b-df-hj-np-tv-xz]{1,3}"  # Wm., but not Hmm.
)
_ABBREVIATION = (
    rf"\W*(?:(?P<leading>(?i:{_LEADING}))|(?i:{_TRAILING})|{_TITLES}|{_TITLES.upper()}|{_CONSONANTS}"
    r"|(?:[^\W\d]\.-?)+[^\W\d]|[A-HJ-ZÀ-ÞČĐİŁŘŚŞŠŹŻŽΑ-ΩЀ-Ю]|EE|UU)\."
)
# A letter that is also a word is an initial before another, as in "z. B.", or after a name, as in "John I."
_SPACED_INITIALS = r"[^\w\s]*(?:[a-zа-я]|[IЯ](?=\.\s\w\.\s[^\W\d]{2}))\.\s[^\W\d]\."
_MIDDLE_INITIAL = r"\b(?!And|But|Nor|Not|[AD][im]|Do|Was|Or)[A-ZА-Я](?:\.|[a-zа-я]+\.?) [IЯ]\.$"
_BEFORE_NUMBER = r"(?i)\W*(?:nos?|art|figs?|chap|ch|sec|para|eq|op|ca?|tel|ext|apt|est|jan|mar|ju[nl])\."
_ORDINAL = r"(?i)\b(?:[aiv]o?m|zu[mr]|beim|de[mnrs]|das|die|seine?[mnr]?|ihre?[mnr]?) \d{1,3}\.$"
_DAY_AND_MONTH = (
    r"\d\d?\. (?:Januar|Februar|März|April|Mai|Ju[nl]i|August|September|Oktober|November|Dezember)\b"
)
# Capitalised, these begin a sentence and are seldom part of a name.
_SENTENCE_OPENER = (
    r"\W*(?=[A-ZÀ-Þ])(?i:the|an?|i|you|he|she|it|we|they|my|your|his|her|its|our|their|this|that|these|those"
    r"|there|then|but|and|so|yet|if|when|while|what|who|why|how|where|in|on|at|as|for|after|before|now|yes|no"
    r"|not|nobody|every(?:one|body)|some|many|most|all|however|is|are|was|were|did|do|does|please|let"
    r"|der|die|das|ich|er|sie|es|wir|aber|dann|je|il|elle|nous|vous|ils|mais|pero|yo|ella)(?![\w.-])"
)
_STOP_AND_LETTER = re.compile(r"[.!?]\s+(\w)")


def primary_language(tag: str) -> str:
    """The language of a BCP 47 tag, without its script and region."""
    return re.split("[-_]", tag)[0].lower()


def case_language(sample: str) -> str:
    """ "tr" if the text is in an alphabet that pairs I with ı and İ with i, and else ""."""
    turkic = sample.count("ı") + sample.count("İ")
    return "tr" if turkic and 10 * turkic > sample.count("i") + sample.count("I") else ""


def lower_case(text: str, language: str = "") -> str:
    """The text as it is written in lower case. `str.lower` would leave a second dot on the i of İ."""
    if language and primary_language(language) in _TURKIC:
        text = unicodedata.normalize("NFC", text).replace("I", "ı")
    return text.replace("İ", "i").lower()


def upper_case(text: str, language: str = "") -> str:
    """The text as it is written in capitals."""
    return (text.replace("i", "İ") if language and primary_language(language) in _TURKIC else text).upper()


def fold_case(text: str, language: str = "") -> str:
    """A key that is the same for texts that differ only in case, or in how Unicode composes them.

    This is compatibility caseless matching (the Unicode Standard, section 3.13), with Turkic I by `language`.
    """
    if text.isascii() and not language:
        return text.lower()
    folded = lower_case(unicodedata.normalize("NFKC", text), language).casefold()
    return unicodedata.normalize("NFKC", folded).replace("i\u0307", "i").replace("’", "'")


def is_han(text: str) -> bool:
    """Whether the text holds a Chinese character."""
    return not text.isascii() and compiled(_HAN_CHARACTER).search(text) is not None


def is_unspaced(text: str) -> bool:
    """Whether the text holds a Chinese character, a kana or a wide mark, which take no space beside them."""
    return not text.isascii() and compiled(_UNSPACED).search(text) is not None


def is_abbreviation(word: str) -> bool:
    """Whether the word ends in a full stop that need not end a sentence."""
    return compiled(_ABBREVIATION).fullmatch(word) is not None


def word_spans(text: str) -> list[tuple[int, int]]:
    """The offsets of each word as written. Only white space is left out.

    A Chinese character or a kana is a word. Opening marks go with the word after them, and others with the
    one before.
    """
    chunks = [match.span() for match in _CHUNK.finditer(text)]
    if not is_unspaced(text):
        return chunks
    return [span for start, end in chunks for span in pairwise([start, *_cuts(text, start, end), end])]


def _cuts(text: str, start: int, end: int) -> Iterator[int]:
    """Where new words begin inside a stretch of text that has no white space."""
    if compiled(_SYLLABLE).search(text, start, end):
        for before, after in pairwise(compiled(_CORE).finditer(text, start, end)):
            opener = compiled(_OPENER).search(text, before.end(), after.start())
            yield (opener or after).start()


class Break(IntEnum):
    """How firmly a text parts two words."""

    NONE = 0
    CLAUSE = 1
    SENTENCE = 2


def breaks(text: str, spans: Sequence[tuple[int, int]]) -> list[Break]:
    """The break after each of these words. An empty line ends a sentence, and a line's end a clause."""
    initials = _STOP_AND_LETTER.findall(text)
    is_cased = text != text.lower() and 2 * sum(map(str.isupper, initials)) >= len(initials) - 1
    found = [
        Break.NONE
        if text[word[1] - 1 : following[0]].rstrip(" ").isalnum()
        else _break(text, word, following, is_cased)
        for word, following in pairwise(spans)
    ]
    return [*found, Break.SENTENCE][: len(spans)]


def _break(text: str, span: tuple[int, int], next_span: tuple[int, int], is_cased: bool) -> Break:
    (start, end), (next_start, next_end) = span, next_span
    word, space, following = text[start:end], text[end:next_start], text[next_start:next_end]
    if space.count("\n") > 1:
        return Break.SENTENCE
    if _TRAILING_MARKS.fullmatch(following):  # as in "Quoi ?"
        return Break.NONE
    bare = word.rstrip(_CLOSERS) or text[max(start - 2, 0) : start].rstrip()  # as in "Quoi ? »"
    if not bare.endswith(_STOPS):
        return Break.CLAUSE if "\n" in space or bare.endswith(_PAUSE_MARKS) else Break.NONE
    if compiled(_SPACED_INITIALS).match(text, start):
        return Break.NONE
    abbreviation = compiled(_ABBREVIATION).fullmatch(word)
    if abbreviation or (len(word) == 2 and compiled(_MIDDLE_INITIAL).search(text, max(start - 20, 0), end)):
        ends = not (abbreviation and abbreviation["leading"]) and compiled(_SENTENCE_OPENER).match(following)
        return Break.SENTENCE if ends else Break.CLAUSE if "\n" in space else Break.NONE
    is_ordinal = compiled(_DAY_AND_MONTH).match(text, start) or compiled(_ORDINAL).search(
        text, max(start - 8, 0), end
    )
    if is_ordinal or (following[0].isdigit() and compiled(_BEFORE_NUMBER).fullmatch(word)):
        return Break.NONE
    if following[0].islower() and not is_unspaced(word):
        if bare != word or bare.endswith(("..", "…")):  # "Why?" he said
            return Break.CLAUSE
        # Where sentences begin with capitals, this is an abbreviation that no list has.
        if is_cased and word.endswith(".") and following.islower() and "\n" not in space:
            return Break.NONE
    return Break.SENTENCE


def join_words(words: Iterable[str]) -> str:
    """Put spaces between words, except in Chinese and Japanese. Chinese keeps those beside Latin letters."""
    parts: list[str] = []
    for word in words:
        parts += [" ", word] if parts and _takes_space(parts[-1], word) else [word]
    return "".join(parts)


def _takes_space(before: str, after: str) -> bool:
    if before.isascii() and after.isascii():
        return True
    return not (is_unspaced(before) and is_unspaced(after)) and not compiled(_TIGHT).match(
        before[-1:] + after[:1]
    )


class _PunctuationToSpace(dict[int, int]):
    """A table for `str.translate` that fills itself."""

    def __missing__(self, code: int) -> int:
        kind = unicodedata.category(chr(code))
        self[code] = ord(" ") if kind[0] == "P" and chr(code) not in "'%&@#" else code
        return self[code]


_PUNCTUATION_TO_SPACE = _PunctuationToSpace({0xAD: None, 0x200B: None, 0xFEFF: None})  # type: ignore[dict-item]


def plain_words(text: str) -> list[str]:
    """The words without punctuation, in their own case. Apostrophes inside a word stay, as straight ones."""
    text = unicodedata.normalize("NFKC", text.translate(_APOSTROPHES))
    return compiled(_PLAIN_WORD).findall(text.translate(_PUNCTUATION_TO_SPACE))
