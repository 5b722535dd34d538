"""Reading a lexicon file. A line is a word, then none, one or four numbers, then phones.

No line alone says where its columns part: a word may hold spaces, and a digit may be a phone, as in X-SAMPA.
So each step of `read_entries` settles one question from the whole file, and refuses a line that could still
be read in two ways. In the examples, → is a tab.
"""

import functools
import itertools
import re
import sys
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from latticework._runtime.files import StrPath
from latticework.errors import FileError
from latticework.io.lists import cells, read_list
from latticework.text import is_han

_VARIANT = re.compile(r"(?<=.)\(\d+\)$")
_COMMENT = re.compile(r"(^;;;|\s(#|;;;)).*")
_NUMBER = re.compile(r"[-+]?(\d++[.,．]?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"^\d+(\s\d{3})+\b")
_DECIMAL_MARKS = str.maketrans(",．", "..")
_MFA_NUMBERS = 4  # the probability, that of silence after the word, and two corrections
_TITLE_LINES = 3
_FEWEST_PHONES = 4  # to judge a title by
_USE_TABS = "put a tab after the word, and another after any probability"


class Pronunciation(NamedTuple):
    phones: tuple[str, ...]
    probability: float = 1.0


@dataclass(slots=True)
class _Line:
    """The steps move fields between its three columns. In a row, tabs mark where those part."""

    number: int
    word: str
    middle: tuple[str, ...]  # at first cells, and in the end only numbers
    phones: tuple[str, ...]
    is_row: bool
    is_indented: bool


class _LineError(Exception):
    """Takes the line and the cause."""


def read_entries(path: StrPath, encoding: str) -> dict[str, list[Pronunciation]]:
    lines = _without_comments([*_split(read_list(path, encoding))])
    if not lines:
        raise FileError(path, "the lexicon has no entries")
    entries: dict[str, list[Pronunciation]] = {}
    try:
        _refuse_other_layouts(lines)
        _refuse_missing_words(lines)
        _settle_tabs(lines)
        _settle_spaces_in_words(lines)
        _settle_text_in_the_middle(lines)
        _refuse_titles(lines)
        _settle_leading_numbers(lines)
        for line in lines:
            word = _VARIANT.sub("", line.word) if line.word.endswith(")") else line.word
            entries.setdefault(word if word.isascii() else normalized(word), []).append(_pronunciation(line))
    except _LineError as error:
        raise FileError(path, error.args[1], error.args[0].number) from None
    return entries


def normalized(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("’", "'").replace("‘", "'")


def _split(texts: list[str]) -> Iterator[_Line]:
    """At the first and the last tab or, with none, at the first plain space."""
    for number, given in enumerate(texts, 1):
        text = given.strip()
        if "#" in text or ";" in text:
            text = _COMMENT.sub("", text).rstrip()
        if is_row := "\t" in text and len(row := cells(text, "\t")) > 1:
            word, *middle, phones = row
            if len(middle) == _MFA_NUMBERS and "" in middle and all(map(_is_number, filter(None, middle))):
                middle = [middle[0] or "1"]
        else:
            middle, (word, _, phones) = [], text.partition(" ")
        if text:
            yield _Line(number, word, tuple(middle), _fields(phones), is_row, given[0] in " \t")


def _without_comments(lines: list[_Line]) -> list[_Line]:
    """`#tag T AE G` is an entry, since other words have its phones. `#a remark` is not."""
    if not any(line.word.startswith("#") for line in lines):
        return lines
    known = _phone_set(line for line in lines if not line.word.startswith("#"))

    def is_entry(line: _Line) -> bool:
        phones = [field for field in line.phones if not _is_fraction(field)]
        return line.word.partition(" ")[0].strip("#") != "" and bool(phones) and known.issuperset(phones)

    return [line for line in lines if not line.word.startswith("#") or is_entry(line)]


def _refuse_other_layouts(lines: list[_Line]) -> None:
    """`read,R IY D`, `R IY D→read` and `read→R IY D→checked`."""
    for mark, name in (",", "commas"), (";", "semicolons"), ("|", "bars"):
        if _are_most(marked := [line for line in lines if mark in line.word[1:]], lines):
            cause = f"a word and its phones must have a space or a tab between them, and these have {name}"
            raise _LineError(marked[0], cause)
    # The phones are the column with spaces in it.
    misplaced = [
        line for line in lines if len(line.phones) == 1 and " " in "".join((line.word, *line.middle))
    ]
    if len(misplaced) > 2 and _are_most(misplaced, lines):
        raise _LineError(misplaced[0], "the columns must be the word, any probability, and last the phones")


def _refuse_missing_words(lines: list[_Line]) -> None:
    """In `→R EH D` or `→0.4→R EH D`, the first field would pass for the word. All lines may be indented."""
    indented = [line for line in lines if line.is_indented]
    suspects = [line for line in lines if not line.word]
    if 0 < len(indented) < len(lines):
        known, has_tabs = _phone_set(lines), any(line.is_row for line in lines)
        suspects += [
            line
            for line in indented
            if line.word in known or _is_fraction(line.word) or (has_tabs and not line.is_row)
        ]
    if suspects:
        raise _LineError(suspects[0], "it seems to lack its word; begin the line with one")


def _settle_tabs(lines: list[_Line]) -> None:
    """Where tabs part the phones too, as in `read→R→IY→D`, they mark no columns."""
    for line in (rows := [line for line in lines if line.middle]):
        line.middle = _fields(" ".join(line.middle))
    if crowded := [line for line in rows if _middle_text(line)]:
        lasts = {phone for line in lines if line.is_row for phone in line.phones}
        text = [field for line in crowded for field in _middle_text(line)]
        are_phones = _are_most([field for field in text if field in lasts], text)
        if are_phones or _are_most([line for line in crowded if len(line.phones) == 1], crowded):
            for line in lines:
                line.middle, line.phones, line.is_row = (), line.middle + line.phones, False


def _settle_spaces_in_words(lines: list[_Line]) -> None:
    """A space before the first tab, or a no-break space, belongs to the word or else ends it."""
    if not (spaced := [(line, more) for line in lines if (more := _after_first_word(line.word))]):
        return
    numbers = [more[-1] for line, more in spaced if line.is_row and _could_be_probability(more[-1])]
    numbers_follow_spaces = _are_most(numbers, [line for line in lines if line.is_row]) and numbers != ["1"]
    is_weighted = any(line.middle for line in lines) or any(number.startswith("0") for number in numbers)
    is_usual, known = len(spaced) > 1 and _are_most(spaced, lines), _phone_set(lines)
    for line, more in spaced:
        if line.is_row:  # `read 1.0→R IY D`, or `Web 1.0→W EH B`
            ends = numbers_follow_spaces and all(map(_is_number, more))
            may_end = is_weighted and not line.middle and _could_be_probability(more[-1])
        else:  # `read R IY D` as copied from a web page, or `vitamin B V AY T`
            ends = is_usual or not line.phones or all(map(_is_fraction, more))
            may_end = known.issuperset(more) or _could_be_probability(more[-1])
        if ends:
            line.word, line.is_row = line.word.rsplit(None, len(more))[0], False
            line.middle, line.phones = (), (*more, *line.middle, *line.phones)
        elif may_end:
            raise _LineError(line, f"{more[-1]!r} may be part of the word, or not; {_USE_TABS}")


def _after_first_word(text: str) -> list[str]:
    """`10 000` is one word."""
    return (_THOUSANDS.sub("0", text) if text[0].isdecimal() else text).split()[1:]


def _settle_text_in_the_middle(lines: list[_Line]) -> None:
    """In some MFA files it is more of the word: `độc→giả→ɗ o`. A column such as `read→verb→R IY D` is not."""
    phrases = [(line, text) for line in lines if line.middle and (text := _middle_text(line))]
    for line, text in phrases:
        line.word, line.middle = " ".join([line.word, *text]), line.middle[len(text) :]
    is_weighted = _are_most([line for line in lines if line.middle], lines)
    repeats = 2 * len({text[-1] for _, text in phrases}) < len(phrases)
    is_column = len(phrases) > 2 and (repeats or len(phrases) == len(lines))
    for line, text in phrases:
        if is_weighted and not line.middle:
            raise _LineError(line, f"{text[-1]!r} stands where other lines have a probability")
        if is_column or _middle_text(line):
            raise _LineError(line, f"{text[-1]!r} stands in a column that is no word, probability or phones")


def _refuse_titles(lines: list[_Line]) -> None:
    """A title shares no field with the entries below it, and has one that no phone is like."""
    below = _phone_set(lines[_TITLE_LINES:])
    for line in reversed(lines[:_TITLE_LINES]):
        phones = [field for field in below if not _is_fraction(field)]
        if len(phones) > _FEWEST_PHONES and line.word[0].isalnum() and below.isdisjoint(line.phones):
            for field in line.phones:
                if not _is_like_a_phone(field, line.word, phones):
                    cause = f"it looks like a title, since no other word has a phone like {field[:40]!r}"
                    raise _LineError(line, f"{cause}; delete the line, or begin it with #")
        below.update(line.phones)


def _is_like_a_phone(field: str, word: str, phones: list[str]) -> bool:
    if _is_fraction(field) or field.strip("▁").lower() in word.lower():  # `hello ▁hello`
        return True
    if is_han(field) and not is_han("".join(phones)):
        return False
    return is_han(word) or len(field) <= max(3, *map(len, phones))  # pinyin's syllables can be long


def _settle_leading_numbers(lines: list[_Line]) -> None:
    """For numbers with no cell of their own. A fraction is never a phone, and a whole number may be one."""
    led = [line for line in lines if not line.middle and line.phones and _is_number(line.phones[0])]
    is_column = len(led) == len(lines) and all(line.phones[1:] for line in led)
    is_weighted = any(_is_fraction(line.phones[0]) for line in led)
    is_certain = is_column and all(_could_be_probability(line.phones[0]) for line in led)
    digit_phones = _digit_phones(lines, firsts_count=not (is_weighted or is_column)) if led else set()
    longest = max(map(len, digit_phones), default=0)
    for line in led:
        field, *rest = line.phones
        lacks_phones = not rest and not digit_phones and _could_be_probability(field)  # `a→1→`
        if field.isdecimal() and not is_certain and not lacks_phones:
            has_own_cell = line.is_row and not (is_weighted or is_column)
            can_be_phone = has_own_cell or len(field) <= longest
            can_be_probability = is_weighted and _could_be_probability(field)
            if can_be_phone == can_be_probability:
                cause = f"{field} may be a phone, a probability or part of the word; {_USE_TABS}"
                raise _LineError(line, cause)
            if can_be_phone:
                continue
        count = _count_numbers(line.phones)
        line.middle, line.phones = line.phones[:count], line.phones[count:]


def _digit_phones(lines: list[_Line], firsts_count: bool) -> set[str]:
    """The whole numbers that are surely phones: later fields and, if `firsts_count`, a first of 2 to 9."""
    found: set[str] = set()
    for line in lines:
        is_first_a_phone = line.middle or (firsts_count and "".join(line.phones[:1]) in set("23456789"))
        found.update(line.phones[0 if is_first_a_phone else _count_numbers(line.phones) :])
    return set(filter(str.isdecimal, found))


def _count_numbers(fields: tuple[str, ...]) -> int:
    """How many fields come before the phones, if a number at the start is a probability."""
    count = len([*itertools.takewhile(_is_number, fields[:-1][:_MFA_NUMBERS] or fields)])
    silence = fields[1:count]
    is_mfa = count == _MFA_NUMBERS and (any(map(_is_fraction, silence)) or set(silence) <= {"0", "1"})
    return count if is_mfa else min(count, 1)


def _pronunciation(line: _Line) -> Pronunciation:
    probability = float(line.middle[0].translate(_DECIMAL_MARKS)) if line.middle else 1.0
    if not 0 <= probability <= 1:
        raise _LineError(line, f"the probability of {line.word!r} is {probability:g}, not from 0 to 1")
    if not line.phones:
        raise _LineError(line, f"{line.word[:60]!r} has no phones after it")
    if len(line.middle) not in (0, 1, _MFA_NUMBERS) or any(map(_is_fraction, line.phones)):
        raise _LineError(line, "expected a word, then none, one or four numbers, then phones")
    return Pronunciation(line.phones, probability)


def _fields(text: str) -> tuple[str, ...]:
    return tuple(map(sys.intern, text.split()))


def _middle_text(line: _Line) -> list[str]:
    return [field for field in line.middle if not _is_number(field)]


def _phone_set(lines: Iterable[_Line]) -> set[str]:
    return set().union(*(line.middle + line.phones for line in lines))


def _are_most(some: list, whole: list) -> bool:
    return 2 * len(some) > len(whole)


@functools.lru_cache(1024)
def _is_number(field: str) -> bool:
    return _NUMBER.fullmatch(field) is not None


@functools.lru_cache(1024)
def _is_fraction(field: str) -> bool:
    return _is_number(field) and not field.isdecimal()


def _could_be_probability(field: str) -> bool:
    return field in ("0", "1") or _is_fraction(field)
